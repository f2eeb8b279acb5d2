// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Makes compact rows from .eh_frame, in one pass over each function's call-frame instructions.
 * libdw would run those instructions again for every address. Code whose instructions are not
 * understood here gets no row, and so is left to libdw.
 */
#include "libop/unwind/sources.h"

#include <dwarf.h>

#define MOST_REMEMBERED 16
#define SHORT_OPERAND 0x3f
/* Two special values of `places`: still in its register, and not in a stack slot either. */
#define UNCHANGED 0
#define ELSEWHERE 1
#define NO_BASE UINT64_MAX
/* Older assemblers for RISC-V begin with DW_CFA_def_cfa_register, and mean an offset of 0. */
#define NO_BASE_YET (UINT64_MAX - 1)

enum followed {
	LINK,
	FP,
	SP,
	OTHER,
};

struct row {
	uint64_t cfa_base;
	int64_t cfa_offset;
	/* Where each register is saved, in bytes from the CFA. */
	int64_t places[OTHER + 1];
};

struct program {
	const struct op_unwind_tables *tables;
	const struct op_arch *arch;
	const Dwarf_CIE *common;
	struct op_compact_writer *writer;
	/* The file offset less the address, in the segment that is being read. */
	uint64_t bias;
	/* The addresses to write rows for, and where `row` starts. */
	uint64_t start, end, address;
	struct row row, initial;
	size_t depth;
	struct row remembered[MOST_REMEMBERED];
};

static enum followed role_of(const struct program *program, uint64_t number)
{
	if (number == program->common->return_address_register)
		return LINK;
	return number == program->arch->fp ? FP : number == program->arch->sp ? SP : OTHER;
}

static int64_t scaled(const struct program *program, uint64_t factor)
{
	return (int64_t)(factor * (uint64_t)program->common->data_alignment_factor);
}

static void advance_to(struct program *program, uint64_t address)
{
	const struct row *row = &program->row;
	uint64_t first = OP_MAX(program->address, program->start);
	uint64_t end = OP_MIN(address, program->end);

	program->address = address;
	if (first >= end || row->places[SP] != UNCHANGED)
		return;

	struct op_compact_row compact = op_compact_make(
		program->arch, row->cfa_base, row->cfa_offset, row->places[LINK], row->places[FP]);
	const struct op_elf *elf = program->tables->elf;
	struct op_code_site site = { elf->bytes, elf->size, first + program->bias, first };

	if (compact.cfa_offset && op_unwind_is_left_to_table(program->tables, site, end - first))
		op_compact_writer_add(program->writer, (uint32_t)(site.offset % OP_COMPACT_CHUNK),
				      (uint32_t)(end - first), compact);
}

static bool advance(struct program *program, uint64_t steps)
{
	uint64_t address = program->address + steps * program->common->code_alignment_factor;

	if (address < program->address)
		return false;
	advance_to(program, address);
	return true;
}

static void save(struct program *program, uint64_t number, int64_t offset)
{
	program->row.places[role_of(program, number)] = offset < 0 ? offset : ELSEWHERE;
}

static void restore(struct program *program, uint64_t number)
{
	enum followed role = role_of(program, number);

	program->row.places[role] = program->initial.places[role];
}

/* Executes an instruction whose first operand is a register. False for an unknown one. */
static bool move_register(struct program *program, uint8_t code, struct op_cursor *operands)
{
	uint64_t number = op_cursor_varint(operands);

	switch (code) {
	case DW_CFA_offset_extended:
		save(program, number, scaled(program, op_cursor_varint(operands)));
		return true;
	case DW_CFA_offset_extended_sf:
		save(program, number, scaled(program, op_cursor_signed_varint(operands)));
		return true;
	case DW_CFA_restore_extended:
		restore(program, number);
		return true;
	case DW_CFA_same_value:
		program->row.places[role_of(program, number)] = UNCHANGED;
		return true;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		op_cursor_take(operands, op_cursor_varint(operands));
		break;
	case DW_CFA_register:
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		op_cursor_varint(operands);
		break;
	case DW_CFA_undefined:
		break;
	default:
		return false;
	}
	program->row.places[role_of(program, number)] = ELSEWHERE;
	return true;
}

static bool execute(struct program *program, uint8_t code, struct op_cursor *operands)
{
	struct row *row = &program->row;

	switch (code > SHORT_OPERAND ? code & ~SHORT_OPERAND : code) {
	case DW_CFA_nop:
		return true;
	case DW_CFA_advance_loc:
		return advance(program, code & SHORT_OPERAND);
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		return advance(program,
			       op_cursor_uint(operands, (size_t)1 << (code - DW_CFA_advance_loc1)));
	case DW_CFA_offset:
		save(program, code & SHORT_OPERAND, scaled(program, op_cursor_varint(operands)));
		return true;
	case DW_CFA_restore:
		restore(program, code & SHORT_OPERAND);
		return true;
	case DW_CFA_def_cfa:
		row->cfa_base = op_cursor_varint(operands);
		row->cfa_offset = (int64_t)op_cursor_varint(operands);
		return true;
	case DW_CFA_def_cfa_register:
		if (row->cfa_base == NO_BASE)
			return false;
		row->cfa_base = op_cursor_varint(operands);
		return true;
	case DW_CFA_def_cfa_offset:
		row->cfa_offset = (int64_t)op_cursor_varint(operands);
		return row->cfa_base != NO_BASE;
	case DW_CFA_def_cfa_expression:
		row->cfa_base = NO_BASE;
		op_cursor_take(operands, op_cursor_varint(operands));
		return true;
	case DW_CFA_remember_state:
		if (program->depth == MOST_REMEMBERED)
			return false;
		program->remembered[program->depth++] = *row;
		return true;
	case DW_CFA_restore_state:
		if (!program->depth)
			return false;
		*row = program->remembered[--program->depth];
		return true;
	case DW_CFA_GNU_args_size:
		op_cursor_varint(operands);
		return true;
	case DW_CFA_GNU_window_save:
		/* Signatures are stripped from every return address anyway. */
		return program->arch->signs_return_addresses;
	default:
		return move_register(program, code, operands);
	}
}

static bool run(struct program *program, struct op_cursor instructions)
{
	while (op_cursor_left(&instructions))
		if (!execute(program, op_cursor_u8(&instructions), &instructions))
			return false;
	return !instructions.failed;
}

/* Runs the CIE to get the initial row. Refuses a signal frame, whose augmentation has an S. */
static bool begin_with(struct program *program, const struct op_eh_frame *frame)
{
	const struct op_arch *arch = program->arch;
	const Dwarf_CIE *common = program->common = &frame->common;
	const char *letters = common->augmentation;

	if ((*letters && (*letters != 'z' || letters[strspn(letters, "zPLRB")])) ||
	    common->return_address_register !=
		    (arch->link == OP_NO_REGISTER ? arch->pc : arch->link))
		return false;
	program->row = program->initial = (struct row){ .cfa_base = NO_BASE_YET };
	program->address = program->end = program->depth = 0;
	if (!run(program, op_cursor_over(common->initial_instructions,
					 (size_t)(common->initial_instructions_end -
						  common->initial_instructions),
					 op_elf_big_endian(frame->elf))))
		return false;
	program->initial = program->row;
	return !program->address && !program->depth;
}

/* The index of the last function that starts at or before the address, or 0. */
static size_t find_place(const struct op_eh_frame *frame, uint64_t address)
{
	size_t low = 0, high = frame->index_count;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (op_eh_frame_start_of(frame, middle) <= address)
			low = middle;
		else
			high = middle;
	}
	return low;
}

/* Runs the functions that lie between the program's start and the address `end`. */
static void run_functions(struct program *program, struct op_eh_frame *frame, uint64_t end)
{
	Dwarf_Off begun = (Dwarf_Off)-1;
	struct op_eh_function function;
	bool can_run = false;

	for (size_t place = find_place(frame, program->start);
	     place < frame->index_count && op_eh_frame_start_of(frame, place) < end; place++) {
		if (!op_eh_frame_at(frame, place, &function))
			continue;
		if (begun != frame->common_offset)
			can_run = begin_with(program, frame);
		begun = frame->common_offset;
		if (!can_run)
			continue;
		if (*frame->common.augmentation)
			op_cursor_take(&function.rest, op_cursor_varint(&function.rest));
		program->row = program->initial;
		program->depth = 0;
		program->address = function.address;
		program->end = function.address + OP_MIN(function.size, end - function.address);
		if (place + 1 < frame->index_count)
			program->end = OP_MIN(program->end, op_eh_frame_start_of(frame, place + 1));
		if (run(program, function.rest))
			advance_to(program, program->end);
	}
}

void op_unwind_tables_append_compact(struct op_unwind_tables *tables, uint64_t chunk,
				     struct op_buffer *table)
{
	struct op_eh_frame frame = op_eh_frame_of(tables->elf);
	struct op_compact_writer writer = { 0 };
	struct program program = { tables, tables->arch, .writer = &writer };
	uint64_t offset = chunk * OP_COMPACT_CHUNK;
	uint64_t end = OP_MIN(offset + OP_COMPACT_CHUNK, tables->elf->size);

	if (tables->is_go || offset >= tables->elf->size)
		return;
	for (uint32_t i = 0; i < tables->segment_count; i++) {
		struct op_segment segment = tables->segments[i];
		uint64_t first = OP_MAX(offset, segment.offset), skipped = first - segment.offset;

		if (first >= end || skipped >= segment.size)
			continue;
		program.bias = segment.offset - segment.address;
		program.start = segment.address + skipped;

		uint64_t stop = program.start + OP_MIN(end - first, segment.size - skipped);

		if (tables->code_end) {
			program.start = OP_MAX(program.start, tables->code_start);
			stop = OP_MIN(stop, tables->code_end);
		}
		run_functions(&program, &frame, stop);
	}
	op_compact_writer_finish(&writer, table);
	op_elf_release_pages(tables->elf);
}
