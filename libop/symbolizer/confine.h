/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef OP_SYMBOLIZER_CONFINE_H
#define OP_SYMBOLIZER_CONFINE_H

#include <stdint.h>

#include "libop/base/error.h"

/* Leaves this process no privilege, no network, nothing to write to, and that much more memory. */
OP_MUST_CHECK struct op_error *op_symbolizer_confine(uint64_t most_bytes);

#endif
