/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef OP_PP_VIEW_GZIP_H
#define OP_PP_VIEW_GZIP_H

#include "libop/base/buffer.h"

/* Replaces the content of `packed`. Fails if `plain` ran out of memory. */
OP_MUST_CHECK struct op_error *pp_gzip(const struct op_buffer *plain, struct op_buffer *packed);

#endif
