// SPDX-License-Identifier: GPL-2.0-or-later
/* 32-bit ARM, with Thumb. */
#include "libop/arch/arm_instruction.h"
#include "libop/arch/machines.h"
#include "libop/base/macros.h"

#define THUMB_BX_PC 0x4778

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

/* [bx pc; nop;] add ip, pc, #A; add ip, ip, #B, once or twice; ldr pc, [ip, #C]! */
static bool decode_stub(struct op_stub_code *stub, uint64_t *slot)
{
	struct op_cursor *code = &stub->code;

	if (op_code_accept(code, 2, THUMB_BX_PC))
		op_cursor_u16(code);
	*slot = stub->base + code->offset + 8;

	uint32_t word = op_cursor_u32(code);

	if (word >> 12 != 0xe28fc)
		return false;
	do {
		*slot += op_arm_rotate_right(word & 0xff, word >> 7 & 0x1e);
		word = op_cursor_u32(code);
	} while (word >> 12 == 0xe28cc);
	*slot += word & 0xfff;
	return word >> 12 == 0xe5bcf;
}

bool op_arm_is_mapping_symbol(const char *name)
{
	return name[0] == '$' && name[1] && strchr("atxd", name[1]) && (!name[2] || name[2] == '.');
}

/* Only the first stub, which enters the dynamic loader, pushes anything. */
static int plt_words_pushed(uint64_t distance)
{
	return distance >= 4 && distance < 20;
}

/* The call is followed by mov r7, #__NR_exit; svc #0, in one of three encodings. */
static bool ends_thread(struct op_code_site site)
{
	return site.address % 2 && (CODE_IS(site, 1, "\x4f\xf0\x01\x07\x00\xdf") ||
				    CODE_IS(site, 1, "\x01\x27\x00\xdf") ||
				    CODE_IS(site, 1, "\x01\x70\xa0\xe3\0\0\0\xef"));
}

/* Thumb's mov r7, #__NR_clone; svc #0; and then a comparison. */
static bool follows_clone(struct op_code_site site)
{
	static const char call[] = "\x4f\xf0\x78\x07\x00\xdf";

	return CODE_IS(site, -6, call) || CODE_IS(site, -8, call);
}

/* Ruling out a system call would take knowing the instruction set. */
static bool may_override(struct op_code_site site OP_UNUSED, uint64_t size OP_UNUSED)
{
	return true;
}

const struct op_arch op_arch_arm = {
	.elf_machine = EM_ARM,
	.uname_patterns = { "arm", "armv*" },
	.word = 4,
	.address_bits = UINT32_MAX - 1,

	/* r0 to r15. A 64-bit kernel gives a 32-bit program's PC at index 32. */
	.arguments = { 0, 1, 2, 3 },
	.argument_count = 4,
	.perf_register_mask = 0xffff,
	.perf_registers = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
			    [16 ... 31] = OP_NO_REGISTER, 15, [33 ... 63] = OP_NO_REGISTER },

	.decode_stub = decode_stub,
	.stub_alignment = 4,
	.irelative = R_ARM_IRELATIVE,
	.is_mapping_symbol = op_arm_is_mapping_symbol,
	.has_thumb = true,
	.has_exidx = true,
	.has_data_in_code = true,
	.bfd_targets = { { 4, false, "arm", "elf32-littlearm" } },
	.objdumps = { { "arm-linux-gnueabihf-objdump", "binutils-arm-linux-gnueabihf" },
		      { "arm-linux-gnueabi-objdump", "binutils-arm-linux-gnueabi" } },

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
	.idioms = { .plt_words_pushed = plt_words_pushed,
		    .plt_pushes_link = true,
		    .ends_thread = ends_thread,
		    .follows_clone = follows_clone,
		    .may_override = may_override },
};
