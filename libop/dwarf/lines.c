// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/dwarf/lines.h"

#include <dwarf.h>

#include "libop/dwarf/units.h"

/* DW_AT_GNU_discriminator, which older headers lack. */
#define CALL_DISCRIMINATOR 0x2136

bool op_image_has_lines(struct op_image *image)
{
	return op_image_units(image);
}

/* Leaves an unknown position when the table has none. */
static bool find_position(const struct op_code_place *place, struct op_source_line *line)
{
	static const struct op_line_row unknown = { .file = UINT32_MAX };
	const struct op_unit *unit = place->unit;
	const struct op_line_row *found =
		op_line_table_find(&unit->lines, place->sequence, place->address);
	const struct op_line_row *row = found ? found : &unknown;

	*line = (struct op_source_line){ op_line_table_file(&unit->lines, row->file), row->line,
					 row->column, row->discriminator };
	return found;
}

bool op_image_find_line(struct op_image *image, uint64_t offset, struct op_source_line *line)
{
	struct op_code_place place;

	return op_units_find(image, offset, &place) && find_position(&place, line);
}

static struct op_source_line call_of(struct op_units *units, struct op_unit *unit, Dwarf_Die *die)
{
	Dwarf_Attribute file, line, column, discriminator;

	return (struct op_source_line){
		.file = op_units_file(units, unit, dwarf_attr(die, DW_AT_call_file, &file)),
		.line = op_attribute_number(dwarf_attr(die, DW_AT_call_line, &line)),
		.column = op_attribute_number(dwarf_attr(die, DW_AT_call_column, &column)),
		.discriminator =
			op_attribute_number(dwarf_attr(die, CALL_DISCRIMINATOR, &discriminator)),
	};
}

size_t op_image_find_frames(struct op_image *image, uint64_t offset,
			    struct op_source_frame frames[OP_MAX_INLINE_DEPTH])
{
	struct op_code_place place;

	if (!op_units_find(image, offset, &place))
		return 0;

	struct op_units *units = op_image_units(image);
	struct op_unit *unit = place.unit;
	Dwarf_Die *chain[OP_MAX_INLINE_DEPTH];
	size_t depth = op_scopes_find(units, &place, chain);
	struct op_source_line position;

	if (find_position(&place, &position) && !depth) {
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
