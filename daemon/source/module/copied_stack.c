// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/module/copied_stack.h"

#include "daemon/source/source.h"

void copied_stack_deinit(struct copied_stack *stack)
{
	op_vector_deinit(&stack->code);
	op_vector_deinit(&stack->pieces);
	op_buffer_deinit(&stack->bytes);
}

void copied_stack_begin(struct copied_stack *stack, const struct op_stream_record *record)
{
	struct record_registers *registers = &stack->registers;
	uint64_t count = OP_STREAM_FIELD(record, oprofile_user_registers, count);
	struct op_cursor values = record->payload;

	*registers = (struct record_registers){
		.elf_machine =
			(uint32_t)OP_STREAM_FIELD(record, oprofile_user_registers, elf_machine),
		.unknown = UINT32_MAX,
		.address_bits = OP_STREAM_FIELD(record, oprofile_user_registers, address_bits),
		.pc = OP_STREAM_FIELD(record, oprofile_user_registers, pc),
	};
	op_cursor_seek(&values, sizeof(struct oprofile_user_registers));
	count = OP_MIN(count, op_cursor_left(&values) / sizeof(uint64_t));
	for (size_t i = 0; i < count && i < OP_COUNT_OF(registers->values); i++) {
		registers->values[i] = op_cursor_u64(&values);
		registers->unknown &= ~(UINT32_C(1) << i);
	}
	stack->has_registers = true;
	stack->code.count = stack->pieces.count = 0;
	op_buffer_truncate(&stack->bytes, 0);
}

struct op_error *copied_stack_add_code(struct copied_stack *stack, struct record_code_range code)
{
	if (code.start >= code.end || stack->code.count == MOST_CODE_RANGES)
		return NULL;
	OP_TRY(op_vector_push(&stack->code, code));

	struct record_code_range *place = &stack->code.items[stack->code.count - 1];

	for (; place > stack->code.items && place[-1].start > code.start; place--)
		*place = place[-1];
	*place = code;
	return NULL;
}

struct op_error *copied_stack_add_bytes(struct copied_stack *stack,
					const struct op_stream_record *record)
{
	struct op_stack_piece *last =
		stack->pieces.count ? &stack->pieces.items[stack->pieces.count - 1] : NULL;
	struct op_stack_piece piece = { OP_STREAM_FIELD(record, oprofile_user_stack, address),
					record->payload.size - sizeof(struct oprofile_user_stack) };

	if ((last && piece.address < last->address + last->size) ||
	    stack->pieces.count == MOST_STACK_PIECES ||
	    stack->bytes.size + piece.size > LARGEST_STACK_SIZE)
		return NULL;
	op_buffer_append(&stack->bytes, record->payload.bytes + sizeof(struct oprofile_user_stack),
			 piece.size);
	OP_TRY(op_buffer_check(&stack->bytes));
	if (!last || piece.address != last->address + last->size)
		return op_vector_push(&stack->pieces, piece);
	last->size += piece.size;
	return NULL;
}

static bool is_in_user_space(const struct record_frame *frame)
{
	return frame->space >= FRAME_FILE && frame->space <= FRAME_VDSO_64;
}

/* The trace ends where user space was interrupted, and the unwinder begins there anew. */
void copied_stack_attach(struct copied_stack *stack, struct record_frame *frames,
			 struct record_sample *sample)
{
	bool has_registers = stack->has_registers;

	stack->has_registers = false;
	if (!has_registers || !is_in_user_space(&frames[sample->depth - 1]))
		return;
	if (sample->depth > 1)
		sample->depth--;
	else
		frames[0] = (struct record_frame){ .address = stack->registers.pc,
						   .space = FRAME_USER };
	sample->flags |= SAMPLE_NEEDS_UNWINDING;
	sample->registers = &stack->registers;
	sample->code = stack->code.items;
	sample->code_count = stack->code.count;
	sample->pieces = stack->pieces.items;
	sample->piece_count = stack->pieces.count;
	sample->stack = stack->bytes.bytes;
	sample->stack_size = stack->bytes.size;
}
