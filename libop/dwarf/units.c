// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/dwarf/units.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

struct known_unit {
	Dwarf_CU *handle;
	struct op_unit *unit;
};

struct op_error *op_dwarf_error(void)
{
	return op_error_create(OP_ERROR_INVALID, "%s", dwarf_errmsg(-1));
}

void op_units_check(struct op_units *units, struct op_error *error)
{
	if (error)
		op_warning_check(
			units->warning,
			op_error_prefix(error, "cannot read all the DWARF of %s", units->path));
}

const char *op_die_text(Dwarf_Die *die, unsigned int attribute)
{
	Dwarf_Attribute value;
	const char *text = dwarf_formstring(dwarf_attr_integrate(die, attribute, &value));

	return text ? text : "";
}

struct op_error *op_units_add_ranges(struct op_units *units, Dwarf_Die *die, size_t item,
				     op_spans *spans)
{
	Dwarf_Addr base, start, end;
	ptrdiff_t next = 0;

	while ((next = dwarf_ranges(die, next, &base, &start, &end)) > 0) {
		if (start < end && op_code_count_at(&units->code, start))
			OP_TRY(op_spans_add(spans, start, end - start, item));
	}
	return next < 0 ? op_dwarf_error() : NULL;
}

static struct known_unit *know_unit(struct op_units *units, Dwarf_CU *handle)
{
	struct known_unit *known = op_table_insert(&units->known, &handle, NULL);

	if (!known)
		op_units_check(units, op_error_no_memory());
	return known;
}

/* The unit with its files read, or NULL. */
static struct op_unit *open_unit(struct op_units *units, struct known_unit *known)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	if (!known || known->unit)
		return known ? known->unit : NULL;

	struct op_unit *unit = op_arena_allocate(&units->arena, sizeof(*unit));

	if (!unit || !dwarf_cu_die(known->handle, &unit->die, NULL, NULL, NULL, NULL, NULL, NULL))
		return NULL;

	bool shared = dwarf_cu_getdwarf(known->handle) == units->shared.handle;

	if (!dwarf_formudata(dwarf_attr(&unit->die, DW_AT_stmt_list, &attribute), &offset))
		op_units_check(units, op_line_table_read_files(
					      &unit->lines, shared ? &units->shared : &units->dwarf,
					      offset, op_die_text(&unit->die, DW_AT_comp_dir),
					      &units->arena));
	known->unit = unit;
	return unit;
}

struct op_unit *op_units_at(struct op_units *units, size_t index)
{
	struct op_unit *unit = open_unit(units, op_table_at(&units->known, index));

	if (unit && !unit->has_rows) {
		unit->has_rows = true;
		op_units_check(units, op_line_table_read_rows(&unit->lines, &units->code));
	}
	return unit;
}

static struct op_error *index_unit(struct op_units *units, Dwarf_Die *die)
{
	struct known_unit *known = know_unit(units, die->cu);

	if (!known)
		return NULL;

	size_t item = op_table_index(&units->known, known);

	if (dwarf_hasattr(die, DW_AT_ranges) || dwarf_hasattr(die, DW_AT_high_pc))
		return op_units_add_ranges(units, die, item, &units->spans);

	/* Some assemblers say where a unit's code is only in its line table. */
	struct op_unit *unit = op_units_at(units, item);

	if (unit) {
		op_vector_for_each(span, &unit->lines.spans)
			OP_TRY(op_spans_add(&units->spans, span->start, span->size, item));
	}
	return NULL;
}

/* .debug_aranges would save little, and is often absent or covers only some compilers' units. */
static void index_units(struct op_units *units)
{
	Dwarf_CU *handle = NULL;
	Dwarf_Die die;
	uint8_t type;
	int status;

	while (!(status = dwarf_get_units(units->dwarf.handle, handle, &handle, NULL, &type, &die,
					  NULL))) {
		if (!die.cu || dwarf_tag(&die) <= 0)
			op_units_check(units,
				       op_error_create(OP_ERROR_INVALID, "a unit is damaged"));
		else if (type == DW_UT_compile || type == DW_UT_skeleton)
			op_units_check(units, index_unit(units, &die));
	}
	if (status < 0)
		op_units_check(units, op_dwarf_error());
	op_spans_index(&units->spans);
}

/* Left to itself, libdw would open whatever the link names, without checking its build. */
static struct op_error *attach_shared(struct op_units *units, const struct op_debug_search *search,
				      const struct op_elf *owner)
{
	char identity[OP_IDENTITY_SIZE];
	const char *link;
	const void *build_id;
	ssize_t size = dwelf_dwarf_gnu_debugaltlink(units->dwarf.handle, &link, &build_id);

	if (!size)
		return NULL;
	if (size < 0 || !op_identity_format(OP_BUILD_ID_PREFIX, build_id, (size_t)size, identity))
		return op_error_create(OP_ERROR_INVALID, "%s has a damaged .gnu_debugaltlink",
				       owner->path);
	units->shared_file = op_debug_file_find_shared(search, owner, link, identity);
	if (!units->shared_file)
		return op_error_create(OP_ERROR_NOT_FOUND,
				       "the DWARF of %s needs %s, which is missing; install it",
				       owner->path, link);
	OP_TRY(op_dwarf_init(&units->shared, units->shared_file));
	dwarf_setalt(units->dwarf.handle, units->shared.handle);
	return NULL;
}

static struct op_error *create_units(struct op_image *image, struct op_elf *elf)
{
	OP_AUTO(op_units_destroy) struct op_units *units = calloc(1, sizeof(*units));

	if (!units)
		return op_error_no_memory();
	units->path = elf->path;
	units->warning = &image->warning;
	units->known = OP_TABLE_INIT(struct known_unit, unit);
	OP_TRY(op_dwarf_init(&units->dwarf, elf));
	OP_TRY(attach_shared(units, &image->search, elf));
	op_vector_for_each(region, &image->layout.regions) {
		struct op_segment place = region->place;

		if (!units->dwarf.relocator ||
		    op_dwarf_section_address(&units->dwarf, region->name, &place.address))
			OP_TRY(op_vector_push(&units->code, place));
	}
	index_units(units);
	image->units = op_steal(units);
	return NULL;
}

struct op_units *op_image_units(struct op_image *image)
{
	if (!image->tried_units) {
		struct op_elf *elf = op_image_debug_file(image) ? image->debug : image->elf;

		image->tried_units = true;
		if (op_elf_has_dwarf(elf))
			op_warning_check(&image->warning, create_units(image, elf));
	}
	return image->units;
}

void op_units_destroy(struct op_units *units)
{
	if (!units)
		return;
	op_table_for_each(struct known_unit, known, &units->known) {
		if (known->unit) {
			op_line_table_deinit(&known->unit->lines);
			op_scope_deinit(&known->unit->root);
		}
	}
	op_table_deinit(&units->known);
	op_vector_deinit(&units->spans);
	op_vector_deinit(&units->code);
	op_arena_deinit(&units->arena);
	op_dwarf_deinit(&units->dwarf);
	op_dwarf_deinit(&units->shared);
	op_elf_destroy(units->shared_file);
	free(units);
}

bool op_units_find(struct op_image *image, uint64_t offset, struct op_code_place *place)
{
	struct op_units *units = op_image_units(image);

	*place = (struct op_code_place){ 0 };
	if (!units ||
	    !op_segments_address(units->code.items, units->code.count, offset, &place->address))
		return false;
	if (op_code_count_at(&units->code, place->address) > 1)
		return op_overlay_find(image, offset, place);

	const struct op_span *span = op_spans_find(&units->spans, place->address);

	place->unit = span ? op_units_at(units, span->item) : NULL;
	if (place->unit)
		place->sequence = op_spans_find(&place->unit->lines.spans, place->address);
	return place->unit;
}

const struct op_source_file *op_units_file(struct op_units *units, struct op_unit *unit,
					   Dwarf_Attribute *number)
{
	Dwarf_Word value;

	if (dwarf_formudata(number, &value))
		return op_line_table_file(&unit->lines, UINT64_MAX);

	/* A split unit uses its skeleton's table. */
	Dwarf *holder = dwarf_cu_getdwarf(number->cu);
	bool split = holder != units->dwarf.handle && holder != units->shared.handle;
	struct op_unit *owner = split ? unit : open_unit(units, know_unit(units, number->cu));

	return op_line_table_file(owner ? &owner->lines : &unit->lines, owner ? value : UINT64_MAX);
}
