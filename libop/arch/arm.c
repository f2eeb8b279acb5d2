// SPDX-License-Identifier: GPL-2.0-or-later
/* 32-bit ARM, with Thumb. */
#include "libop/arch/machines.h"

/* BL or BLX, in either instruction set. */
static bool ends_in_call(const uint8_t code[OP_CALL_BYTES], uint64_t end, uint64_t *callee)
{
	uint32_t last = op_instruction_at(code + 4, 4);

	*callee = 0;
	if ((last & 0xc000f800) == 0xc000f000 || (last & 0xff870000) == 0x47800000)
		return true;
	return end % 4 == 0 && ((last & 0x0f000000) == 0x0b000000 || last >> 25 == 0x7d ||
				(last & 0x0ffffff0) == 0x012fff30);
}

const struct op_arch op_arch_arm = {
	.elf_machine = EM_ARM,
	.uname_patterns = { "arm", "armv*" },
	.word = 4,
	.address_bits = UINT32_MAX - 1,

	/* r0 to r15. A 64-bit kernel gives a 32-bit program's PC at index 32. */
	.perf_register_mask = 0xffff,
	.perf_registers = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
			    [16 ... 31] = OP_NO_REGISTER, 15, [33 ... 63] = OP_NO_REGISTER },

	.can_unwind = true,
	.walker = OP_FRAME_ARM,
	.sp = 13,
	.fp = 11,
	.link = 14,
	.pc = 15,
	.general = 0x7fff,
	.preserved = 0x0ff0,
	.frame_gives_sp = true,
	.ends_in_call = ends_in_call,
};
