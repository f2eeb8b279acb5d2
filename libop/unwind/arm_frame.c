// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/unwind/arm_frame.h"

#define WORD 4
#define FIRST_PRESERVED 4

static const struct op_unwind_value unknown = { .base = OP_NO_REGISTER };

void op_arm_frame_init(struct op_arm_frame *frame)
{
	for (unsigned int number = 0; number < OP_ARM_PC; number++)
		frame->registers[number] = (struct op_unwind_value){ .base = (uint8_t)number };
	frame->registers[OP_ARM_PC] = unknown;
	frame->store_count = 0;
}

static struct op_unwind_value plus(struct op_unwind_value value, int64_t amount)
{
	if (value.loads && amount)
		return unknown;
	value.offset = (int32_t)(uint32_t)(value.offset + amount);
	return value;
}

void op_arm_frame_add(struct op_arm_frame *frame, unsigned int to, unsigned int from,
		      int64_t amount)
{
	frame->registers[to] = plus(frame->registers[from], amount);
}

void op_arm_frame_forget(struct op_arm_frame *frame, unsigned int number)
{
	frame->registers[number] = unknown;
}

static struct op_unwind_value word_at(const struct op_arm_frame *frame,
				      struct op_unwind_value place)
{
	if (place.loads)
		return unknown;
	for (size_t i = frame->store_count; i-- > 0;)
		if (frame->stores[i].place.base == place.base &&
		    frame->stores[i].place.offset == place.offset)
			return frame->stores[i].value;
	return op_unwind_word_at(place.base, place.offset);
}

void op_arm_frame_load(struct op_arm_frame *frame, unsigned int number, int32_t offset)
{
	frame->registers[number] = word_at(frame, plus(frame->registers[OP_ARM_SP], offset));
}

void op_arm_frame_store(struct op_arm_frame *frame, unsigned int number, int32_t offset)
{
	if (number < FIRST_PRESERVED)
		return;
	if (frame->store_count == OP_COUNT_OF(frame->stores))
		op_arm_frame_forget(frame, OP_ARM_SP);
	else
		frame->stores[frame->store_count++] =
			(struct op_arm_store){ plus(frame->registers[OP_ARM_SP], offset),
					       frame->registers[number] };
}

void op_arm_frame_push(struct op_arm_frame *frame, uint32_t mask)
{
	for (unsigned int number = OP_ARM_REGISTERS; number-- > 0;) {
		if (!(mask >> number & 1))
			continue;
		op_arm_frame_add(frame, OP_ARM_SP, OP_ARM_SP, -WORD);
		op_arm_frame_store(frame, number, 0);
	}
}

void op_arm_frame_pop(struct op_arm_frame *frame, uint32_t mask)
{
	struct op_unwind_value place = frame->registers[OP_ARM_SP];

	for (unsigned int number = 0; number < OP_ARM_REGISTERS; number++) {
		if (!(mask >> number & 1))
			continue;
		frame->registers[number] = word_at(frame, place);
		place = plus(place, WORD);
	}
	if (!(mask >> OP_ARM_SP & 1))
		frame->registers[OP_ARM_SP] = place;
}

bool op_arm_frame_rule(const struct op_arm_frame *frame, struct op_unwind_rule *rule)
{
	const struct op_unwind_value *registers = frame->registers;
	bool has_pc = registers[OP_ARM_PC].base != OP_NO_REGISTER;
	/* Only a signal's frame holds all the registers. */
	bool is_signal = has_pc && registers[OP_ARM_SP].loads;
	struct op_unwind_rule found = { .kind = OP_RULE_STEP,
					.flags = is_signal ? OP_RULE_SIGNAL : OP_RULE_INFERRED,
					.cfa = registers[OP_ARM_SP],
					.return_address =
						registers[has_pc ? OP_ARM_PC : OP_ARM_LR] };

	for (unsigned int number = FIRST_PRESERVED; number <= (is_signal ? OP_ARM_LR : OP_ARM_FP);
	     number++)
		if (number != OP_ARM_SP && registers[number].loads &&
		    registers[number].base != OP_NO_REGISTER)
			op_unwind_rule_save(&found, number, registers[number]);
	/* No frame keeps its return address outside itself, so this was not the code it seemed. */
	if (!is_signal && found.return_address.loads &&
	    found.return_address.base == found.cfa.base &&
	    found.return_address.offset >= found.cfa.offset)
		return false;
	if (!op_unwind_rule_is_sound(&found))
		return false;
	*rule = found;
	return true;
}

bool op_arm_frame_rule_from_entry(const struct op_arm_frame *frame, struct op_unwind_rule *rule)
{
	static const uint8_t bases[] = { OP_ARM_SP, OP_ARM_THUMB_FP, OP_ARM_FP };
	struct op_unwind_rule found = { .kind = OP_RULE_STEP,
					.flags = OP_RULE_INFERRED,
					.cfa = unknown,
					.return_address = { .base = OP_ARM_LR } };

	for (size_t i = OP_COUNT_OF(bases); i-- > 0;) {
		struct op_unwind_value value = frame->registers[bases[i]];

		if (value.base == OP_ARM_SP && !value.loads && value.offset != INT32_MIN)
			found.cfa = (struct op_unwind_value){ -value.offset, .base = bases[i] };
	}
	/* Backwards, so that of two stores of a register the prologue's counts. */
	for (size_t i = frame->store_count; i-- > 0;) {
		const struct op_arm_store *store = &frame->stores[i];
		struct op_unwind_value slot = op_unwind_word_at(OP_UNWIND_CFA, store->place.offset);

		if (store->place.base != OP_ARM_SP || store->value.loads || store->value.offset)
			continue;
		if (store->place.offset >= 0)
			return false;
		if (store->value.base == OP_ARM_LR)
			found.return_address = slot;
		else if (store->value.base <= OP_ARM_FP)
			op_unwind_rule_save(&found, store->value.base, slot);
	}
	if (!op_unwind_rule_is_sound(&found))
		return false;
	*rule = found;
	return true;
}
