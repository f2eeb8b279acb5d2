/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef OP_SYMBOLS_SHORT_NAMES_H
#define OP_SYMBOLS_SHORT_NAMES_H

#include "libop/base/buffer.h"

/*
 * Appends a demangled C++ name without the standard library's inline namespaces and default
 * template arguments, and with its usual type names, such as std::string.
 */
void op_shorten_name(struct op_buffer *text, const char *name);

#endif
