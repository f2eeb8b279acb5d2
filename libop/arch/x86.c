// SPDX-License-Identifier: GPL-2.0-or-later
/* x86-64 and i386, which share their instruction encodings. */
#include "libop/arch/machines.h"

/* The size of `call r/m` from its opcode on, given its ModRM and SIB bytes. */
static unsigned int indirect_call_size(uint8_t operand, uint8_t index)
{
	unsigned int mode = operand >> 6, memory = operand & 7;
	bool indexed = mode != 3 && memory == 4;
	bool absolute = mode == 0 && (indexed ? index & 7 : memory) == 5;

	return 2U + indexed + (mode == 1 ? 1 : mode == 2 || absolute ? 4 : 0);
}

static bool ends_in_call(const uint8_t code[OP_CALL_BYTES], uint64_t end, uint64_t *callee)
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
		    indirect_call_size(call[1], size > 2 ? call[2] : 0) == size)
			return true;
	}
	return false;
}

const struct op_arch op_arch_x86_64 = {
	.elf_machine = EM_X86_64,
	.uname_patterns = { "x86_64" },
	.word = 8,
	.compat = &op_arch_i386,
	.address_bits = UINT64_MAX,

	/* ax, bx, cx, dx, si, di, bp, sp and ip; then, past flags and segments, r8 to r15. */
	.perf_register_mask = 0xff01ff,
	.perf_registers = { 0, 3, 2, 1, 4, 5, 6, 7, 16, [9 ... 15] = OP_NO_REGISTER, 8, 9, 10, 11,
			    12, 13, 14, 15, [24 ... 63] = OP_NO_REGISTER },
	.chain_continues_copy = true,

	.can_unwind = true,
	.walker = OP_FRAME_X86_64,
	.sp = 7,
	.fp = 6,
	.link = OP_NO_REGISTER,
	.pc = 16,
	.general = 0xffff,
	.preserved = 0xf048,
	.frame_gives_sp = true,
	.ends_in_call = ends_in_call,
};

const struct op_arch op_arch_i386 = {
	.elf_machine = EM_386,
	.uname_patterns = { "i[3-6]86" },
	.word = 4,
	.address_bits = UINT32_MAX,

	.perf_register_mask = 0x1ff,
	.perf_registers = { 0, 3, 1, 2, 6, 7, 5, 4, 8, [9 ... 63] = OP_NO_REGISTER },
	.chain_continues_copy = true,

	.can_unwind = true,
	.walker = OP_FRAME_I386,
	.sp = 4,
	.fp = 5,
	.link = OP_NO_REGISTER,
	.pc = 8,
	.general = 0xff,
	.preserved = 0xe8,
	.frame_gives_sp = true,
	.ends_in_call = ends_in_call,
};
