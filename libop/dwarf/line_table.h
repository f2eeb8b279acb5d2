/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * One compilation unit's line table, DWARF 2 to 5. libdw's own reader merges all sequences into one
 * sorted list, where those of discarded functions shadow live code, and it drops the checksums.
 */
#ifndef OP_DWARF_LINE_TABLE_H
#define OP_DWARF_LINE_TABLE_H

#include "libop/base/arena.h"
#include "libop/base/spans.h"
#include "libop/dwarf/dwarf_file.h"
#include "libop/dwarf/lines.h"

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

/* All zeros is an empty table. */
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

bool op_code_is_live(const op_live_code *code, uint64_t address);

void op_line_table_deinit(struct op_line_table *table);

/* Reads the header and its files. Paths go into `texts`. */
OP_MUST_CHECK struct op_error *op_line_table_read_files(struct op_line_table *table,
							const struct op_dwarf *dwarf,
							uint64_t offset, const char *folder,
							struct op_arena *texts);

/* Runs the program. The whole sequences before any damage stay usable. */
OP_MUST_CHECK struct op_error *op_line_table_read_rows(struct op_line_table *table,
						       const op_live_code *code);

/* `span` is one of the table's that holds the address, or NULL. */
const struct op_line_row *op_line_table_find(const struct op_line_table *table,
					     const struct op_span *span, uint64_t address);

/* Never NULL: a number that the table lacks gives a file with an empty path. */
const struct op_source_file *op_line_table_file(const struct op_line_table *table, uint64_t number);

#endif
