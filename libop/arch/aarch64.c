// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/arch/machines.h"

#define BTI_C 0xd503245f
#define BR_X17 0xd61f0220
#define SVC_0 "\x01\0\0\xd4"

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

/* adrp x16, PAGE; ldr x17, [x16, #LOW]; add x16, x16, #LOW; [autia1716;] br x17 */
static bool decode_stub(struct op_stub_code *stub, uint64_t *slot)
{
	struct op_cursor *code = &stub->code;

	op_code_accept(code, 4, BTI_C);

	uint64_t page = (stub->base + code->offset) & ~UINT64_C(0xfff);
	uint32_t adrp = op_cursor_u32(code);
	uint32_t load = op_cursor_u32(code);
	uint64_t pages = (adrp >> 3 & 0x1ffffc) | (adrp >> 29 & 3);

	if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
		return false;
	*slot = page + (((pages ^ 0x100000) - 0x100000) << 12) + (uint64_t)(load >> 10 & 0xfff) * 8;
	for (int i = 0; i < 3; i++) {
		if (op_cursor_u32(code) == BR_X17)
			return true;
	}
	return false;
}

/* Only the first stub, which enters the dynamic loader, pushes anything. */
static int plt_words_pushed(uint64_t distance)
{
	return distance >= 4 && distance < 32 ? 2 : 0;
}

/* mov x8, #__NR_rt_sigreturn; svc #0. A return address is looked up in the instruction before. */
static bool is_signal_return(struct op_code_site site)
{
	for (int start = -4; start <= 4; start += 4)
		if (CODE_IS(site, start - (int)(site.address % 4), "\x68\x11\x80\xd2" SVC_0))
			return true;
	return false;
}

/* mov x8, #__NR_clone; svc #0; and then a comparison. */
static bool follows_clone(struct op_code_site site)
{
	static const char call[] = "\x88\x1b\x80\xd2" SVC_0;

	return CODE_IS(site, -8, call) || CODE_IS(site, -12, call);
}

static bool has_system_call_nearby(struct op_code_site site, uint64_t size)
{
	const size_t margin = 16;
	const uint8_t *code = op_code_near(site, -(int64_t)margin, (size_t)size + 2 * margin);

	return !code || memmem(code, (size_t)size + 2 * margin, SVC_0, 4);
}

const struct op_arch op_arch_aarch64 = {
	.elf_machine = EM_AARCH64,
	.uname_patterns = { "aarch64*", "arm64" },
	.word = 8,
	.compat = &op_arch_arm,
	.address_bits = (UINT64_C(1) << 52) - 1,
	.strip_signature = strip_signature,

	/* x0 to x30, sp and pc. */
	.arguments = { 0, 1, 2, 3, 4, 5, 6, 7 },
	.argument_count = 8,
	.perf_register_mask = UINT64_C(0x1ffffffff),
	/* clang-format off */
	.perf_registers = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19,
			    20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32,
			    [33 ... 63] = OP_NO_REGISTER },
	/* clang-format on */
	.chain_continues_copy = true,

	.decode_stub = decode_stub,
	.stub_alignment = 4,
	.irelative = R_AARCH64_IRELATIVE,
	.is_mapping_symbol = op_arm_is_mapping_symbol,
	.has_data_in_code = true,
	.bfd_targets = { { 8, false, "aarch64", "elf64-littleaarch64" } },
	.objdumps = { { "aarch64-linux-gnu-objdump", "binutils-aarch64-linux-gnu" } },

	.can_unwind = true,
	.walker = OP_FRAME_AARCH64,
	.sp = 31,
	.fp = 29,
	.link = 30,
	.pc = 32,
	.general = 0xffffffff,
	.preserved = 0x3ff80000,
	.ends_in_call = ends_in_call,
	.signs_return_addresses = true,
	.idioms = { .plt_words_pushed = plt_words_pushed,
		    .plt_bytes_untold = 16,
		    .is_signal_return = is_signal_return,
		    .follows_clone = follows_clone,
		    .may_override = has_system_call_nearby,
		    /* In the kernel's struct rt_sigframe. */
		    .signal_registers = 312,
		    .signal_restores = 0x7fff8000 },
};
