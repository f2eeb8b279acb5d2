/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What unwinding must know of each machine. Registers have their DWARF numbers. */
#ifndef OP_ARCH_ARCH_H
#define OP_ARCH_ARCH_H

#include <stdint.h>

#include "module/frame_walk.h"

#define OP_NO_REGISTER 0xff
/* How much of the code before a return address shows the call. */
#define OP_CALL_BYTES 8

struct op_arch {
	uint16_t elf_machine;
	enum op_frame_machine walker;
	uint8_t word;
	uint8_t sp, fp, link, pc;
	/* Those that hold addresses or integers, and those of them that survive a call. */
	uint32_t general;
	uint32_t preserved;
	/* The rest of a return address is a signature, or marks Thumb code. */
	uint64_t address_bits;
	/* A frame pointer tells the caller's stack pointer too. */
	bool frame_gives_sp;
	/* Whether `code` ends in a call. `*callee` is 0 unless the instruction gives it. */
	bool (*ends_in_call)(const uint8_t code[OP_CALL_BYTES], uint64_t end, uint64_t *callee);
};

/* By ELF's number, such as EM_ARM. NULL for a machine that cannot be unwound. */
const struct op_arch *op_arch_by_machine(unsigned int elf_machine);

/*
 * The same for the processes of the running kernel, which decides how many bits AArch64's addresses
 * have. The machine must be one that can be unwound.
 */
struct op_arch op_unwind_machine_here(unsigned int elf_machine);

/* Instructions are little-endian on all of them. */
static inline uint32_t op_instruction_at(const uint8_t *code, unsigned int size)
{
	uint32_t value = 0;

	while (size--)
		value = value << 8 | code[size];
	return value;
}

static inline int32_t op_signed_field(uint32_t value, unsigned int bits)
{
	uint32_t sign = UINT32_C(1) << (bits - 1);

	return (int32_t)(((value & (2 * sign - 1)) ^ sign) - sign);
}

#endif
