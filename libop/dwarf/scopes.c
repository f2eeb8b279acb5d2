// SPDX-License-Identifier: GPL-2.0-or-later
/* A unit's functions and inlined calls, which are indexed when hit, and their source positions. */
#include "libop/dwarf/units.h"

#include <dwarf.h>
#include <sys/stat.h>

#include "libop/base/text.h"

#define MAX_NESTING 128
/* DW_AT_GNU_discriminator, which older headers lack. */
#define CALL_DISCRIMINATOR 0x2136

/* NOLINTNEXTLINE(misc-no-recursion): no scope is indexed below OP_MAX_INLINE_DEPTH. */
void op_scope_deinit(struct op_scope *scope)
{
	op_vector_for_each(child, &scope->children)
		op_scope_deinit(child);
	op_vector_deinit(&scope->children);
	op_vector_deinit(&scope->spans);
}

static bool may_hold(int wanted, Dwarf_Die *die)
{
	switch (dwarf_tag(die)) {
	case DW_TAG_lexical_block:
	case DW_TAG_try_block:
	case DW_TAG_catch_block:
		return true;
	case DW_TAG_namespace:
	case DW_TAG_module:
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_enumeration_type:
	case DW_TAG_inlined_subroutine:
	/* For lambdas, local classes and nested functions. */
	case DW_TAG_subprogram:
		return wanted == DW_TAG_subprogram;
	default:
		return false;
	}
}

static struct op_error *add_child(struct op_units *units, struct op_scope *scope, Dwarf_Die *die)
{
	size_t span_count = scope->spans.count;

	if (!dwarf_hasattr(die, DW_AT_low_pc) && !dwarf_hasattr(die, DW_AT_ranges))
		return NULL;
	OP_TRY(op_vector_push(&scope->children, (struct op_scope){ .die = *die }));
	op_units_check(units,
		       op_units_add_ranges(units, die, scope->children.count - 1, &scope->spans));
	if (scope->spans.count == span_count)
		scope->children.count--;
	return NULL;
}

/* Walks the DIEs below the scope's. Each step must move on, so damage cannot make it circle. */
static struct op_error *collect(struct op_units *units, struct op_scope *scope, int wanted)
{
	Dwarf_Die path[MAX_NESTING];
	const void *last = scope->die.addr;
	size_t depth = 0;
	int status = dwarf_child(&scope->die, &path[0]);

	while (status >= 0) {
		if (status > 0 && !depth)
			return NULL;
		if (status > 0) {
			depth--;
			status = dwarf_siblingof(&path[depth], &path[depth]);
			continue;
		}

		Dwarf_Die *die = &path[depth];

		if (die->addr <= last)
			return op_error_create(OP_ERROR_INVALID, "its entries overlap");
		last = die->addr;
		if (dwarf_tag(die) == wanted)
			OP_TRY(add_child(units, scope, die));
		if (depth + 1 < MAX_NESTING && may_hold(wanted, die))
			status = dwarf_child(die, &path[++depth]);
		else
			status = dwarf_siblingof(die, die);
	}
	return op_dwarf_error();
}

/* libdw opens .dwo files itself, and would wait for ever at a FIFO. */
static bool is_special_file(const char *folder, const char *name)
{
	OP_AUTO_FREE char *path =
		*name == '/' ? strdup(name) : op_text_format("%s/%s", folder, name);
	struct stat status;

	return !path || (!stat(path, &status) && !S_ISREG(status.st_mode));
}

static struct op_error *find_root(struct op_units *units, struct op_unit *unit)
{
	const char *folder = op_die_text(&unit->die, DW_AT_comp_dir);
	const char *name = op_die_text(&unit->die, DW_AT_dwo_name);
	uint8_t type = 0;

	unit->root.die = unit->die;
	dwarf_cu_info(unit->die.cu, NULL, &type, NULL, NULL, NULL, NULL, NULL);
	if (type != DW_UT_skeleton)
		return NULL;
	if (!*name)
		name = op_die_text(&unit->die, DW_AT_GNU_dwo_name);

	const char *own = units->dwarf.folder;
	OP_AUTO_FREE char *nested = op_text_format("%s/%s", *folder == '/' ? "" : own, folder);
	Dwarf_Die split = { 0 };

	if (nested && !is_special_file(nested, name) && !is_special_file(own, name))
		dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
	if (!split.cu)
		return op_error_create(OP_ERROR_NOT_FOUND,
				       "inlined functions need %s, which is missing, unreadable or "
				       "of another build; put it in %s",
				       name, folder);
	unit->root.die = split;
	return NULL;
}

static void index_scope(struct op_units *units, struct op_scope *scope, int wanted)
{
	if (scope->indexed)
		return;
	scope->indexed = true;
	op_units_check(units, collect(units, scope, wanted));
	op_spans_index(&scope->spans);
}

struct op_scope *op_scopes_root(struct op_units *units, struct op_unit *unit)
{
	if (!unit->root.indexed)
		op_units_check(units, find_root(units, unit));
	index_scope(units, &unit->root, DW_TAG_subprogram);
	return &unit->root;
}

static struct op_scope *child_at(struct op_scope *scope, uint64_t address)
{
	const struct op_span *span = op_spans_find(&scope->spans, address);

	return span ? &scope->children.items[span->item] : NULL;
}

/* The function at the place and the inlined calls in it, outermost first. Returns their number. */
static size_t find_chain(struct op_units *units, const struct op_code_place *place,
			 Dwarf_Die *chain[OP_MAX_INLINE_DEPTH])
{
	struct op_scope *scope = place->function;
	size_t depth = 0;

	if (!scope)
		scope = child_at(op_scopes_root(units, place->unit), place->address);
	for (; scope && depth < OP_MAX_INLINE_DEPTH; scope = child_at(scope, place->address)) {
		chain[depth++] = &scope->die;
		index_scope(units, scope, DW_TAG_inlined_subroutine);
	}
	return depth;
}

static uint32_t number_of(Dwarf_Attribute *attribute)
{
	Dwarf_Word value;

	return dwarf_formudata(attribute, &value) ? 0 : (uint32_t)value;
}

const char *op_die_function_name(Dwarf_Die *die)
{
	const char *name = op_die_text(die, DW_AT_linkage_name);

	if (!*name)
		name = op_die_text(die, DW_AT_MIPS_linkage_name);
	return *name ? name : op_die_text(die, DW_AT_name);
}

struct op_source_line op_die_declaration(struct op_units *units, struct op_unit *unit,
					 Dwarf_Die *die)
{
	Dwarf_Attribute file, line;

	return (struct op_source_line){
		.file = op_units_file(units, unit,
				      dwarf_attr_integrate(die, DW_AT_decl_file, &file)),
		.line = number_of(dwarf_attr_integrate(die, DW_AT_decl_line, &line)),
	};
}

bool op_image_find_line(struct op_image *image, uint64_t offset, struct op_source_line *line)
{
	struct op_code_place place;

	return op_units_find(image, offset, &place) &&
	       op_line_table_find(&place.unit->lines, place.sequence, place.address, line);
}

static struct op_source_line call_of(struct op_units *units, struct op_unit *unit, Dwarf_Die *die)
{
	Dwarf_Attribute file, line, column, discriminator;

	return (struct op_source_line){
		.file = op_units_file(units, unit, dwarf_attr(die, DW_AT_call_file, &file)),
		.line = number_of(dwarf_attr(die, DW_AT_call_line, &line)),
		.column = number_of(dwarf_attr(die, DW_AT_call_column, &column)),
		.discriminator = number_of(dwarf_attr(die, CALL_DISCRIMINATOR, &discriminator)),
	};
}

size_t op_image_find_frames(struct op_image *image, uint64_t offset,
			    struct op_source_frame frames[OP_MAX_INLINE_DEPTH])
{
	struct op_code_place place;

	if (!op_units_find(image, offset, &place))
		return 0;

	struct op_units *units = image->units;
	struct op_unit *unit = place.unit;
	Dwarf_Die *chain[OP_MAX_INLINE_DEPTH];
	size_t depth = find_chain(units, &place, chain);
	struct op_source_line position;

	if (op_line_table_find(&unit->lines, place.sequence, place.address, &position) && !depth) {
		frames[0] = (struct op_source_frame){
			"", position, { .file = op_line_table_file(&unit->lines, UINT64_MAX) }
		};
		return 1;
	}
	for (size_t i = 0; i < depth; i++) {
		Dwarf_Die *die = chain[depth - 1 - i];

		frames[i] = (struct op_source_frame){ op_die_function_name(die), position,
						      op_die_declaration(units, unit, die) };
		position = call_of(units, unit, die);
	}
	return depth;
}
