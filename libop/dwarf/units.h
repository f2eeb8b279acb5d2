/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An image's compilation units, found by address from their own ranges and read when first hit. */
#ifndef OP_DWARF_UNITS_H
#define OP_DWARF_UNITS_H

#include "libop/base/table.h"
#include "libop/dwarf/line_table.h"

/* A unit, a function or an inlined call, with its direct children indexed by address. */
struct op_scope {
	Dwarf_Die die;
	OP_VECTOR(struct op_scope) children;
	op_spans spans;
	bool indexed;
};

struct op_unit {
	Dwarf_Die die;
	struct op_line_table lines;
	bool has_rows;
	/* Its DIE is the one in the .dwo file where DWARF is split. */
	struct op_scope root;
};

struct op_units {
	const char *path;
	struct op_warning *warning;
	struct op_dwarf dwarf;
	/* The file of DWARF that dwz shares between debug files. */
	struct op_dwarf shared;
	struct op_elf *shared_file;
	op_live_code code;
	/* A span's item is an index in `known`. */
	op_spans spans;
	struct op_table known;
	struct op_arena arena;
};

/* NULL when the image has no usable DWARF. The result is the image's. */
struct op_units *op_image_units(struct op_image *image);
void op_units_destroy(struct op_units *units);
OP_DEFINE_AUTO(struct op_units, op_units_destroy)

/* What DWARF has for one address. The last two may be NULL. */
struct op_code_place {
	uint64_t address;
	struct op_unit *unit;
	/* One of the spans of the unit's line table. */
	const struct op_span *sequence;
	/* Set only in an overlay, where the address does not tell the function. */
	struct op_scope *function;
};

/* Looks a stored offset up. False when no unit is known to hold it. */
bool op_units_find(struct op_image *image, uint64_t offset, struct op_code_place *place);

/* The unit of one of `spans`, with its rows read, or NULL. */
struct op_unit *op_units_at(struct op_units *units, const struct op_span *span);

/* The file that an attribute numbers. It may be of another unit than `unit`, the one being read. */
const struct op_source_file *op_units_file(struct op_units *units, struct op_unit *unit,
					   Dwarf_Attribute *number);

/* Adds the DIE's live ranges as `item`. */
OP_MUST_CHECK struct op_error *op_units_add_ranges(struct op_units *units, Dwarf_Die *die,
						   size_t item, op_spans *spans);

/* Takes over `error`, which may be NULL, as the image's warning. */
void op_units_check(struct op_units *units, struct op_error *error);

/* libdw's last error. */
OP_NEW_ERROR struct op_error *op_dwarf_error(void);

/* Never NULL. */
const char *op_die_text(Dwarf_Die *die, unsigned int attribute);
const char *op_die_function_name(Dwarf_Die *die);

struct op_source_line op_die_declaration(struct op_units *units, struct op_unit *unit,
					 Dwarf_Die *die);

/* 0 for NULL and for what is no number. */
uint32_t op_attribute_number(Dwarf_Attribute *attribute);

/* Scopes (scopes.c). A function's children are indexed only when the function is hit. */

void op_scope_deinit(struct op_scope *scope);

/* The unit's own scope, whose children are its functions. */
struct op_scope *op_scopes_root(struct op_units *units, struct op_unit *unit);

/* The function at the place and the inlined calls in it, outermost first. Returns their number. */
size_t op_scopes_find(struct op_units *units, const struct op_code_place *place,
		      Dwarf_Die *chain[OP_MAX_INLINE_DEPTH]);

/* Overlays (overlays.c). */

/* Whether other code was linked at that address too. */
bool op_code_is_overlaid(const op_live_code *code, uint64_t address);

/* Fills in the rest of `place` from its address. False unless exactly one answer fits. */
bool op_overlay_find(struct op_image *image, struct op_units *units, uint64_t offset,
		     struct op_code_place *place);

#endif
