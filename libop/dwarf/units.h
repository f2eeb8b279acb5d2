/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An image's compilation units, found by address from their own ranges and read when first hit. */
#ifndef OP_DWARF_UNITS_H
#define OP_DWARF_UNITS_H

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include "libop/base/arena.h"
#include "libop/base/spans.h"
#include "libop/base/table.h"
#include "libop/dwarf/image.h"
#include "libop/elf/elf_file.h"

/* One file's DWARF, unpacked, and in a module relocated. All zeros is a closed file. */
struct op_dwarf {
	Dwarf *handle;
	/* .debug_line, .debug_line_str and .debug_str. */
	struct op_cursor lines;
	struct op_cursor line_texts;
	struct op_cursor texts;
	/* The folder that the file really lies in, where libdw looks for .dwo files too. */
	char *folder;
	/* Owns `handle` for a module. */
	Dwfl *relocator;
	OP_VECTOR(void *) unpacked;
};

bool op_elf_has_dwarf(const struct op_elf *elf);

/* `elf` must outlive `dwarf`, which needs op_dwarf_deinit() even after a failure. */
OP_MUST_CHECK struct op_error *op_dwarf_init(struct op_dwarf *dwarf, struct op_elf *elf);
void op_dwarf_deinit(struct op_dwarf *dwarf);

/* Where relocating a module put one of its sections. */
bool op_dwarf_section_address(const struct op_dwarf *dwarf, const char *name, uint64_t *address);

struct op_line_row {
	uint64_t address;
	uint32_t file;
	uint32_t line;
	uint32_t column;
	uint32_t discriminator;
};

struct op_line_sequence {
	size_t first_row;
	size_t row_count;
};

/* One compilation unit's line table. All zeros is an empty one. */
struct op_line_table {
	OP_VECTOR(struct op_source_file) files;
	OP_VECTOR(struct op_line_row) rows;
	OP_VECTOR(struct op_line_sequence) sequences;
	op_spans spans;

	/* From the header, for running the program. */
	struct op_cursor program;
	const uint8_t *operand_counts;
	uint8_t instruction_size;
	int line_base;
	uint8_t line_range;
	uint8_t first_special;
};

/* Where the code is that the linker kept, by the addresses that DWARF uses. */
typedef OP_VECTOR(struct op_segment) op_live_code;

/* How many pieces of code were linked at the address: several for overlays, 0 if discarded. */
size_t op_code_count_at(const op_live_code *code, uint64_t address);

void op_line_table_deinit(struct op_line_table *table);

/* Reads the header and its files. Paths go into `texts`. */
OP_MUST_CHECK struct op_error *op_line_table_read_files(struct op_line_table *table,
							const struct op_dwarf *dwarf,
							uint64_t offset, const char *folder,
							struct op_arena *texts);

/* Runs the program. The whole sequences before any damage stay usable. */
OP_MUST_CHECK struct op_error *op_line_table_read_rows(struct op_line_table *table,
						       const op_live_code *code);

/* `span` is one of the table's that holds the address, or NULL. On false, the line is unknown. */
bool op_line_table_find(const struct op_line_table *table, const struct op_span *span,
			uint64_t address, struct op_source_line *line);

/* Never NULL: a number that the table lacks gives a file with an empty path. */
const struct op_source_file *op_line_table_file(const struct op_line_table *table, uint64_t number);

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

/* The unit at that index in `known`, with its rows read, or NULL. */
struct op_unit *op_units_at(struct op_units *units, size_t index);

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

void op_scope_deinit(struct op_scope *scope);

/* The unit's own scope, whose children are its functions. */
struct op_scope *op_scopes_root(struct op_units *units, struct op_unit *unit);

/* For overlays: fills in `place` from its address. False unless exactly one answer fits. */
bool op_overlay_find(struct op_image *image, uint64_t offset, struct op_code_place *place);

#endif
