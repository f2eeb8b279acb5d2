/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The functions and inlined calls of a unit. Only those that are hit get their insides indexed. */
#ifndef OP_DWARF_SCOPES_H
#define OP_DWARF_SCOPES_H

#include "libop/dwarf/units.h"

void op_scope_deinit(struct op_scope *scope);

/* The unit's own scope, whose children are its functions. */
struct op_scope *op_scopes_root(struct op_units *units, struct op_unit *unit);

/* The function at the place and the inlined calls in it, outermost first. Returns their number. */
size_t op_scopes_find(struct op_units *units, const struct op_code_place *place,
		      Dwarf_Die *chain[OP_MAX_INLINE_DEPTH]);

#endif
