// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/image/lines.h"

#include <dwarf.h>

#include "libop/image/digest.h"
#include "libop/image/scopes.h"

/* DW_AT_GNU_discriminator, which older headers lack. */
#define CALL_DISCRIMINATOR 0x2136

bool op_image_has_lines(struct op_image *image)
{
	return op_image_units(image);
}

/* Leaves an unknown position when the table has none. */
static bool find_position(const struct op_unit *unit, uint64_t address, struct op_source_line *line)
{
	static const struct op_line_row unknown = { .file = UINT32_MAX };
	const struct op_line_row *found = op_line_table_find(&unit->lines, address);
	const struct op_line_row *row = found ? found : &unknown;

	*line = (struct op_source_line){ op_line_table_file(&unit->lines, row->file), row->line,
					 row->column, row->discriminator };
	return found;
}

bool op_image_find_line(struct op_image *image, uint64_t offset, struct op_source_line *line)
{
	struct op_units *units = op_image_units(image);
	uint64_t address;
	struct op_unit *unit = units ? op_units_find(units, offset, &address) : NULL;

	return unit && find_position(unit, address, line);
}

static uint32_t number_of(Dwarf_Attribute *attribute)
{
	Dwarf_Word value;

	return dwarf_formudata(attribute, &value) ? 0 : (uint32_t)value;
}

static const char *function_name(Dwarf_Die *die)
{
	const char *name = op_die_text(die, DW_AT_linkage_name);

	if (!*name)
		name = op_die_text(die, DW_AT_MIPS_linkage_name);
	return *name ? name : op_die_text(die, DW_AT_name);
}

static struct op_source_line declaration_of(struct op_units *units, struct op_unit *unit,
					    Dwarf_Die *die)
{
	Dwarf_Attribute file, line;

	return (struct op_source_line){
		.file = op_units_file(units, unit,
				      dwarf_attr_integrate(die, DW_AT_decl_file, &file)),
		.line = number_of(dwarf_attr_integrate(die, DW_AT_decl_line, &line)),
	};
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
	struct op_units *units = op_image_units(image);
	uint64_t address;
	struct op_unit *unit = units ? op_units_find(units, offset, &address) : NULL;

	if (!unit)
		return 0;

	Dwarf_Die *chain[OP_MAX_INLINE_DEPTH];
	size_t depth = op_scopes_find(units, unit, address, chain);
	struct op_source_line position;

	if (find_position(unit, address, &position) && !depth) {
		frames[0] = (struct op_source_frame){
			"", position, { .file = op_line_table_file(&unit->lines, UINT64_MAX) }
		};
		return 1;
	}
	for (size_t i = 0; i < depth; i++) {
		Dwarf_Die *die = chain[depth - 1 - i];

		frames[i] = (struct op_source_frame){ function_name(die), position,
						      declaration_of(units, unit, die) };
		position = call_of(units, unit, die);
	}
	return depth;
}

bool op_source_file_matches(const struct op_source_file *file, const void *content, size_t size)
{
	uint32_t digest[OP_MD5_SIZE / sizeof(uint32_t)];

	return !file->md5 || !memcmp(md5_buffer(content, size, digest), file->md5, OP_MD5_SIZE);
}
