/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The table of architectures. Whatever varies by machine is a field of struct op_arch, chosen at
 * run time from an ELF header or a recording. To add a machine, write a file like aarch64.c and
 * list its row in machines.h and arch.c. Registers have their DWARF numbers.
 */
#ifndef OP_ARCH_ARCH_H
#define OP_ARCH_ARCH_H

#include <stdint.h>

#include "module/frame_walk.h"

#define OP_NO_REGISTER 0xff
/* How many bytes of code before a return address are enough to recognize the call. */
#define OP_CALL_BYTES 8
#define OP_PERF_REGISTERS 64

struct op_arch {
	uint16_t elf_machine;
	/* Shell patterns for what `uname -m` prints, up to a NULL. */
	const char *uname_patterns[3];
	/* The size of an address, in bytes. */
	uint8_t word;
	/* The 32-bit machine whose programs this machine's kernel also runs, or NULL. */
	const struct op_arch *compat;
	/* The bits of a code address that locate it. The rest are a signature or the Thumb bit. */
	uint64_t address_bits;
	/* Optional. Clears a signature as the running CPU would. See op_arch_address_bits_here().
	 */
	uint64_t (*strip_signature)(uint64_t address);

	/* For perf_event_attr.sample_regs_user. 0 if stacks are not copied on this machine. */
	uint64_t perf_register_mask;
	/*
	 * From perf_event's register index, which is a bit number in the mask, to the DWARF number
	 * or OP_NO_REGISTER. A 64-bit kernel samples a 32-bit program by the kernel's own mask, and
	 * the table of `compat` decodes the result.
	 */
	uint8_t perf_registers[OP_PERF_REGISTERS];
	/* The kernel's call chain includes the link register, which may be stale. */
	bool chain_has_link_register;
	/* The kernel's call chain can extend a stack beyond the end of its copy. */
	bool chain_continues_copy;

	/* Whether copied stacks can be unwound. The fields below are set only if so. */
	bool can_unwind;
	enum op_frame_machine walker;
	/* `link` is OP_NO_REGISTER where a call pushes its return address. */
	uint8_t sp, fp, link, pc;
	/* Bit masks of the integer registers, and of those that a callee must preserve. */
	uint32_t general;
	uint32_t preserved;
	/* A step by the frame pointer also yields the caller's exact stack pointer. */
	bool frame_gives_sp;
	/* Whether `code` ends in a call. `*callee` is 0 unless the instruction gives the target. */
	bool (*ends_in_call)(const uint8_t code[OP_CALL_BYTES], uint64_t end, uint64_t *callee);
};

/* By ELF's number, such as EM_ARM. NULL if unknown. */
const struct op_arch *op_arch_by_machine(unsigned int elf_machine);

/* By the output of `uname -m`, such as "armv7l". NULL if unknown. */
const struct op_arch *op_arch_by_name(const char *uname_machine);

/* The machine that this program was built for. NULL if unknown. */
const struct op_arch *op_arch_of_program(void);

/* `address_bits` under the running kernel, which decides how wide AArch64's addresses are. */
uint64_t op_arch_address_bits_here(const struct op_arch *arch);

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
