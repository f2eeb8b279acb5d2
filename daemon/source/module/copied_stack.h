/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Gathers the records in which the module's stream has one sample's registers, code and stack. */
#ifndef OP_DAEMON_SOURCE_MODULE_COPIED_STACK_H
#define OP_DAEMON_SOURCE_MODULE_COPIED_STACK_H

#include "daemon/source/record.h"
#include "libop/stream/decoder.h"

/* All zeros is a valid start. */
struct copied_stack {
	bool has_registers;
	struct record_registers registers;
	OP_VECTOR(struct record_code_range) code;
	OP_VECTOR(struct op_stack_piece) pieces;
	struct op_buffer bytes;
};

void copied_stack_deinit(struct copied_stack *stack);

/* Begins a new stack, from a USER_REGISTERS record. */
void copied_stack_begin(struct copied_stack *stack, const struct op_stream_record *record);

/* These two pass over what no sound stack has: parts out of order, or more than the limits. */
OP_MUST_CHECK struct op_error *copied_stack_add_code(struct copied_stack *stack,
						     struct record_code_range code);
OP_MUST_CHECK struct op_error *copied_stack_add_bytes(struct copied_stack *stack,
						      const struct op_stream_record *record);

/*
 * Gives the stack, if one was begun, to the sample whose frames are `frames`. It lasts until the
 * next is begun.
 */
void copied_stack_attach(struct copied_stack *stack, struct record_frame *frames,
			 struct record_sample *sample);

#endif
