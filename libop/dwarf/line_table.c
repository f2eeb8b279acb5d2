// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Runs a line program of DWARF 2 to 5. libdw's own reader merges all sequences into one sorted
 * list, where those of discarded functions shadow live code, and it drops the files' checksums.
 */
#include "libop/dwarf/units.h"

#define FIRST_ROW ((struct op_line_row){ .file = 1, .line = 1 })

struct line_machine {
	struct op_line_table *table;
	const op_live_code *code;
	struct op_line_row row;
	/* Where the open sequence starts among the rows. */
	size_t first_row;
};

size_t op_code_count_at(const op_live_code *code, uint64_t address)
{
	size_t count = 0;

	op_vector_for_each(segment, code)
		count += address - segment->address < segment->size;
	return count;
}

void op_line_table_deinit(struct op_line_table *table)
{
	op_vector_deinit(&table->files);
	op_vector_deinit(&table->rows);
	op_vector_deinit(&table->sequences);
	op_vector_deinit(&table->spans);
}

static struct op_error *add_row(struct line_machine *machine)
{
	struct op_line_table *table = machine->table;

	/* Of several rows for one address, the last describes the instruction. */
	if (table->rows.count > machine->first_row &&
	    table->rows.items[table->rows.count - 1].address == machine->row.address)
		table->rows.count--;
	OP_TRY(op_vector_push(&table->rows, machine->row));
	machine->row.discriminator = 0;
	return NULL;
}

/* A linker leaves a discarded function's sequence in place, at 0 or another non-address. */
static struct op_error *end_sequence(struct line_machine *machine)
{
	struct op_line_table *table = machine->table;
	struct op_line_sequence sequence = { machine->first_row,
					     table->rows.count - machine->first_row };
	uint64_t end = machine->row.address;
	uint64_t start = sequence.row_count ? table->rows.items[sequence.first_row].address : end;

	if (start < end && op_code_count_at(machine->code, start)) {
		OP_TRY(op_vector_push(&table->sequences, sequence));
		OP_TRY(op_spans_add(&table->spans, start, end - start, table->sequences.count - 1));
		machine->first_row = table->rows.count;
	}
	table->rows.count = machine->first_row;
	machine->row = FIRST_ROW;
	return NULL;
}

static struct op_error *run_extended(struct line_machine *machine, struct op_cursor *program)
{
	uint64_t size = op_cursor_varint(program);
	struct op_cursor operands = *program;

	if (!op_cursor_take(program, size) || !size)
		return NULL;

	uint8_t opcode = op_cursor_u8(&operands);

	if (opcode == DW_LNE_end_sequence)
		return end_sequence(machine);
	if (opcode == DW_LNE_set_address && size - 1 <= sizeof(uint64_t))
		machine->row.address = op_cursor_uint(&operands, (size_t)size - 1);
	if (opcode == DW_LNE_set_discriminator)
		machine->row.discriminator = (uint32_t)op_cursor_varint(&operands);
	return NULL;
}

static void advance(struct line_machine *machine, uint64_t instructions)
{
	machine->row.address += instructions * machine->table->instruction_size;
}

static struct op_error *run_instruction(struct line_machine *machine, struct op_cursor *program)
{
	const struct op_line_table *table = machine->table;
	struct op_line_row *row = &machine->row;
	uint8_t opcode = op_cursor_u8(program);

	if (opcode >= table->first_special) {
		int special = opcode - table->first_special;

		advance(machine, (uint64_t)(special / table->line_range));
		row->line += (uint32_t)(table->line_base + special % table->line_range);
		return add_row(machine);
	}
	switch (opcode) {
	case 0:
		return run_extended(machine, program);
	case DW_LNS_copy:
		return add_row(machine);
	case DW_LNS_advance_pc:
		advance(machine, op_cursor_varint(program));
		break;
	case DW_LNS_advance_line:
		row->line += (uint32_t)op_cursor_signed_varint(program);
		break;
	case DW_LNS_set_file:
		row->file = (uint32_t)op_cursor_varint(program);
		break;
	case DW_LNS_set_column:
		row->column = (uint32_t)op_cursor_varint(program);
		break;
	case DW_LNS_const_add_pc:
		advance(machine,
			(uint64_t)((UINT8_MAX - table->first_special) / table->line_range));
		break;
	case DW_LNS_fixed_advance_pc:
		row->address += op_cursor_u16(program);
		break;
	default:
		for (unsigned int i = 0; i < table->operand_counts[opcode - 1]; i++)
			op_cursor_varint(program);
	}
	return NULL;
}

struct op_error *op_line_table_read_rows(struct op_line_table *table, const op_live_code *code)
{
	struct line_machine machine = { table, code, FIRST_ROW, 0 };
	struct op_error *error = NULL;

	while (!error && op_cursor_left(&table->program))
		error = run_instruction(&machine, &table->program);
	op_spans_index(&table->spans);
	if (!error && (table->program.failed || table->rows.count > machine.first_row))
		return op_error_create(OP_ERROR_INVALID, "a line table ends early");
	return error;
}

bool op_line_table_find(const struct op_line_table *table, const struct op_span *span,
			uint64_t address, struct op_source_line *line)
{
	*line = (struct op_source_line){ .file = op_line_table_file(table, UINT64_MAX) };
	if (!span)
		return false;

	const struct op_line_sequence *sequence = &table->sequences.items[span->item];
	const struct op_line_row *rows = table->rows.items + sequence->first_row;
	size_t count = op_count_up_to(rows, sequence->row_count, sizeof(*rows), address);

	if (!count)
		return false;

	const struct op_line_row *row = &rows[count - 1];

	*line = (struct op_source_line){ op_line_table_file(table, row->file), row->line,
					 row->column, row->discriminator };
	return true;
}
