/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef OP_SYMBOLS_DEMANGLE_H
#define OP_SYMBOLS_DEMANGLE_H

#include "libop/base/buffer.h"

enum op_demangling {
	OP_DEMANGLE_NONE,
	OP_DEMANGLE_NORMAL,
	/* Also shortens the standard library's names to what people write. */
	OP_DEMANGLE_SMART,
};

/*
 * Appends a C++ or Rust name as its source spells it, keeping a suffix such as "@plt". Any other
 * name, and one that is too deep or would grow too long, is appended as it is. Nothing is escaped.
 */
void op_demangle(struct op_buffer *text, const char *name, enum op_demangling style);

#endif
