/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Overlays are linked at one address, and DWARF knows code by its address alone. What tells their
 * entries apart is the symbol table, which does name each function's section.
 */
#ifndef OP_DWARF_OVERLAYS_H
#define OP_DWARF_OVERLAYS_H

#include "libop/dwarf/units.h"

/* Whether other code was linked at that address too. */
bool op_code_is_overlaid(const op_live_code *code, uint64_t address);

/* Fills in the rest of `place`, which has its address. False unless just one answer fits. */
bool op_overlay_find(struct op_image *image, struct op_units *units, uint64_t offset,
		     struct op_code_place *place);

#endif
