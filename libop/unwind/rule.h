/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A rule says how to get from the frame at one address to its caller. Every kind of unwind table is
 * reduced to rules, which are plain data: the symbolizer makes them, and the recorder only follows
 * them. Registers have their DWARF numbers.
 */
#ifndef OP_UNWIND_RULE_H
#define OP_UNWIND_RULE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define OP_UNWIND_REGISTERS 32
/* As a base: the canonical frame address, which is the caller's stack pointer. */
#define OP_UNWIND_CFA OP_UNWIND_REGISTERS
#define OP_UNWIND_MOST_SAVED 16
/* A rule is reported for at most this many bytes of code at once. */
#define OP_UNWIND_LONGEST_STRETCH 4096

/* base + offset, or with `loads` the word there plus `addend`. */
struct op_unwind_value {
	int32_t offset;
	int16_t addend;
	uint8_t base;
	uint8_t loads;
};

enum op_rule_kind {
	/* No table covers the code, so a frame pointer is the only hope. */
	OP_RULE_FRAME_POINTER,
	OP_RULE_STEP,
	/* The thread's entry point. */
	OP_RULE_ROOT,
	/* The table gives a way to the caller that a rule cannot express. */
	OP_RULE_CUT,
};

enum op_rule_flag {
	/* The "caller" was interrupted by a signal, and made no call. */
	OP_RULE_SIGNAL = 1,
	/* Just after the clone system call. If the call returned 0, this is a new thread's root. */
	OP_RULE_CLONE = 2,
	/* A PLT stub, which a call passes through on its way to any function. */
	OP_RULE_STUB = 4,
	/* Inferred from the instructions, so the return address must be seen to follow a call. */
	OP_RULE_INFERRED = 8,
	/* Holds only for an interrupted PC, and not for the byte before a return address. */
	OP_RULE_AT_PC = 16,
	/* All the image's code keeps frame pointers, so one of 0 marks the root. */
	OP_RULE_CHAINED = 32,
	/* The code has no table, and is seen not to set the frame pointer either. */
	OP_RULE_FRAMELESS = 64,
	/* Expanded from a compact row, which restores only the stack and frame pointers. */
	OP_RULE_COMPACT = 128,
};

/* Has no padding, and is zero where unused, so rules compare as bytes. */
struct op_unwind_rule {
	uint8_t kind;
	uint8_t flags;
	uint16_t saved_count;
	struct op_unwind_value cfa;
	struct op_unwind_value return_address;
	/* The registers that had other values in the caller. */
	struct op_unwind_saved {
		uint32_t number;
		struct op_unwind_value value;
	} saved[OP_UNWIND_MOST_SAVED];
};

/* The bytes of code for which a rule holds. */
struct op_unwind_stretch {
	uint64_t start;
	uint64_t size;
};

/* How many of a rule's bytes are in use. */
static inline size_t op_unwind_rule_size(size_t saved_count)
{
	return offsetof(struct op_unwind_rule, saved) +
	       saved_count * sizeof(struct op_unwind_saved);
}

static inline void op_unwind_rule_save(struct op_unwind_rule *rule, uint32_t number,
				       struct op_unwind_value value)
{
	if (rule->saved_count < OP_UNWIND_MOST_SAVED)
		rule->saved[rule->saved_count++] = (struct op_unwind_saved){ number, value };
}

static inline struct op_unwind_value op_unwind_word_at(uint8_t base, int32_t offset)
{
	return (struct op_unwind_value){ .offset = offset, .base = base, .loads = true };
}

static inline bool op_unwind_is_slot(struct op_unwind_value value)
{
	return value.base == OP_UNWIND_CFA && value.loads && !value.addend;
}

/* Whether a rule from another process is safe to follow. */
static inline bool op_unwind_rule_is_sound(const struct op_unwind_rule *rule)
{
	bool sound = rule->kind <= OP_RULE_CUT && rule->saved_count <= OP_UNWIND_MOST_SAVED &&
		     rule->cfa.base < OP_UNWIND_CFA && rule->return_address.base <= OP_UNWIND_CFA;

	for (size_t i = 0; sound && i < rule->saved_count; i++)
		sound = rule->saved[i].number < OP_UNWIND_REGISTERS &&
			rule->saved[i].value.base <= OP_UNWIND_CFA;
	return sound;
}

#endif
