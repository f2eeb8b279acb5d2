// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/arch/arch.h"

#include <elf.h>

#include "libop/base/macros.h"

/* Of `call r/m`, from its opcode on. */
static unsigned int x86_indirect_call_size(uint8_t operand, uint8_t index)
{
	unsigned int mode = operand >> 6, memory = operand & 7;
	bool indexed = mode != 3 && memory == 4;
	bool absolute = mode == 0 && (indexed ? index & 7 : memory) == 5;

	return 2U + indexed + (mode == 1 ? 1 : mode == 2 || absolute ? 4 : 0);
}

static bool x86_ends_in_call(const uint8_t code[OP_CALL_BYTES], uint64_t end, uint64_t *callee)
{
	const uint8_t *after = code + OP_CALL_BYTES;

	*callee = 0;
	if (after[-5] == 0xe8) {
		*callee = end + (uint64_t)(int32_t)op_instruction_at(after - 4, 4);
		return true;
	}
	for (unsigned int size = 2; size < OP_CALL_BYTES; size++) {
		const uint8_t *call = after - size;

		if (call[0] == 0xff && (call[1] & 0x38) == 0x10 &&
		    x86_indirect_call_size(call[1], size > 2 ? call[2] : 0) == size)
			return true;
	}
	return false;
}

static bool aarch64_ends_in_call(const uint8_t code[OP_CALL_BYTES], uint64_t end, uint64_t *callee)
{
	uint32_t last = op_instruction_at(code + 4, 4);
	bool is_direct = (last & 0xfc000000) == 0x94000000;

	*callee = is_direct ? end - 4 + (uint64_t)op_signed_field(last, 26) * 4 : 0;
	return is_direct || (last & 0xfefff000) == 0xd63f0000;
}

/* BL or BLX, in either instruction set. */
static bool arm_ends_in_call(const uint8_t code[OP_CALL_BYTES], uint64_t end, uint64_t *callee)
{
	uint32_t last = op_instruction_at(code + 4, 4);

	*callee = 0;
	if ((last & 0xc000f800) == 0xc000f000 || (last & 0xff870000) == 0x47800000)
		return true;
	return end % 4 == 0 && ((last & 0x0f000000) == 0x0b000000 || last >> 25 == 0x7d ||
				(last & 0x0ffffff0) == 0x012fff30);
}

static const struct op_arch machines[] = {
	{ .elf_machine = EM_X86_64,
	  .walker = OP_FRAME_X86_64,
	  .word = 8,
	  .sp = 7,
	  .fp = 6,
	  .link = OP_NO_REGISTER,
	  .pc = 16,
	  .general = 0xffff,
	  .preserved = 0xf048,
	  .address_bits = UINT64_MAX,
	  .frame_gives_sp = true,
	  .ends_in_call = x86_ends_in_call },
	{ .elf_machine = EM_386,
	  .walker = OP_FRAME_I386,
	  .word = 4,
	  .sp = 4,
	  .fp = 5,
	  .link = OP_NO_REGISTER,
	  .pc = 8,
	  .general = 0xff,
	  .preserved = 0xe8,
	  .address_bits = UINT32_MAX,
	  .frame_gives_sp = true,
	  .ends_in_call = x86_ends_in_call },
	{ .elf_machine = EM_AARCH64,
	  .walker = OP_FRAME_AARCH64,
	  .word = 8,
	  .sp = 31,
	  .fp = 29,
	  .link = 30,
	  .pc = 32,
	  .general = 0xffffffff,
	  .preserved = 0x3ff80000,
	  .address_bits = (UINT64_C(1) << 52) - 1,
	  .ends_in_call = aarch64_ends_in_call },
	{ .elf_machine = EM_ARM,
	  .walker = OP_FRAME_ARM,
	  .word = 4,
	  .sp = 13,
	  .fp = 11,
	  .link = 14,
	  .pc = 15,
	  .general = 0x7fff,
	  .preserved = 0x0ff0,
	  .address_bits = UINT32_MAX - 1,
	  .frame_gives_sp = true,
	  .ends_in_call = arm_ends_in_call },
};

/*
 * A signature starts at bit 39, 42, 47, 48 or 52, as the kernel was built. XPACLRI clears it from
 * the link register, and does nothing on a CPU that cannot sign.
 */
static uint64_t without_signature(uint64_t address)
{
#ifdef __aarch64__
	register uint64_t link __asm__("x30") = address;

	__asm__("hint #7" : "+r"(link));
	address = link;
#endif
	return address;
}

struct op_arch op_unwind_machine_here(unsigned int elf_machine)
{
	struct op_arch machine = *op_arch_by_machine(elf_machine);

	if (elf_machine == EM_AARCH64)
		machine.address_bits = without_signature(machine.address_bits);
	return machine;
}

const struct op_arch *op_arch_by_machine(unsigned int elf_machine)
{
	for (size_t i = 0; i < OP_COUNT_OF(machines); i++)
		if (machines[i].elf_machine == elf_machine)
			return &machines[i];
	return NULL;
}
