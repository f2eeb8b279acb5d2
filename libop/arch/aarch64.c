// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/arch/machines.h"

static bool ends_in_call(const uint8_t code[OP_CALL_BYTES], uint64_t end, uint64_t *callee)
{
	uint32_t last = op_instruction_at(code + 4, 4);
	bool is_direct = (last & 0xfc000000) == 0x94000000;

	*callee = is_direct ? end - 4 + (uint64_t)op_signed_field(last, 26) * 4 : 0;
	return is_direct || (last & 0xfefff000) == 0xd63f0000;
}

/*
 * A signature starts at bit 39, 42, 47, 48 or 52, as the kernel was built. XPACLRI clears it from
 * the link register, and does nothing on a CPU that cannot sign.
 */
static uint64_t strip_signature(uint64_t address)
{
#ifdef __aarch64__
	register uint64_t link __asm__("x30") = address;

	__asm__("hint #7" : "+r"(link));
	address = link;
#endif
	return address;
}

const struct op_arch op_arch_aarch64 = {
	.elf_machine = EM_AARCH64,
	.uname_patterns = { "aarch64*", "arm64" },
	.word = 8,
	.compat = &op_arch_arm,
	.address_bits = (UINT64_C(1) << 52) - 1,
	.strip_signature = strip_signature,

	/* x0 to x30, sp and pc. */
	.perf_register_mask = UINT64_C(0x1ffffffff),
	.perf_registers = { 0,	1,
			    2,	3,
			    4,	5,
			    6,	7,
			    8,	9,
			    10, 11,
			    12, 13,
			    14, 15,
			    16, 17,
			    18, 19,
			    20, 21,
			    22, 23,
			    24, 25,
			    26, 27,
			    28, 29,
			    30, 31,
			    32, [33 ... 63] = OP_NO_REGISTER },
	.chain_continues_copy = true,

	.can_unwind = true,
	.walker = OP_FRAME_AARCH64,
	.sp = 31,
	.fp = 29,
	.link = 30,
	.pc = 32,
	.general = 0xffffffff,
	.preserved = 0x3ff80000,
	.ends_in_call = ends_in_call,
};
