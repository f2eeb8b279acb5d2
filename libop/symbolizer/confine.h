/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef OP_SYMBOLIZER_CONFINE_H
#define OP_SYMBOLIZER_CONFINE_H

#include "libop/base/error.h"

/* Leaves the image reader no privilege, no network, nothing to write to, and bounded memory. */
OP_MUST_CHECK struct op_error *reader_confine(void);

#endif
