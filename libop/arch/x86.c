// SPDX-License-Identifier: GPL-2.0-or-later
/* x86-64 and i386, which share their instruction encodings. */
#include "libop/arch/machines.h"
#include "libop/base/macros.h"

#define ENDBR64 0xfa1e0ff3
#define ENDBR32 0xfb1e0ff3
#define BND_PREFIX 0xf2
#define JUMP_INDIRECT 0x25ff
#define JUMP_BY_EBX 0xa3ff
#define PUSH 0x68
#define LAZY_STUB_SIZE 16
#define LARGEST_FUNCTION 65536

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

static bool decode_stub(struct op_stub_code *stub, uint64_t *slot)
{
	struct op_cursor *code = &stub->code;
	size_t start = code->offset;
	bool wide = op_code_accept(code, 4, ENDBR64) || op_code_accept(code, 4, ENDBR32);

	op_code_accept(code, 1, BND_PREFIX);

	uint16_t jump = op_cursor_u16(code);

	*slot = (uint64_t)(int32_t)op_cursor_u32(code);
	if (jump == JUMP_BY_EBX)
		*slot += stub->got;
	else if (jump != JUMP_INDIRECT)
		return false;
	else if (stub->word == 8)
		*slot += stub->base + code->offset;
	wide |= op_code_accept(code, 1, PUSH);
	op_cursor_seek(code, start + (wide ? 16 : 8));
	return true;
}

/* Each stub pushes its number and jumps to the first stub, which pushes one more word. */
static int plt_words_pushed(uint64_t distance)
{
	if (distance < LAZY_STUB_SIZE)
		return distance < 6 ? 1 : 2;
	return distance % LAZY_STUB_SIZE >= 11;
}

/* syscall, or int $0x80 */
static bool follows_system_call(struct op_code_site site)
{
	return CODE_IS(site, -2, "\x0f\x05") || CODE_IS(site, -2, "\xcd\x80");
}

/* Searches backwards for mov %esp, %ebp in either encoding, which REX.W makes a 64-bit move. */
static bool find_prologue(struct op_code_site site, uint8_t word, uint64_t *distance)
{
	bool needs_rex = word == 8;

	for (*distance = 2U + needs_rex; *distance <= OP_MIN(site.offset, LARGEST_FUNCTION);
	     ++*distance) {
		const uint8_t *code = site.file + site.offset - *distance;
		uint32_t move = op_instruction_at(code + needs_rex, 2);

		if ((move == 0xe589 || move == 0xec8b) && (!needs_rex || code[0] == 0x48))
			return true;
	}
	return false;
}

/* push %rbp; mov %rsp, %rbp */
static bool is_prologue(struct op_code_site site, int distance)
{
	return CODE_IS(site, distance, "\x55\x48\x89\xe5") ||
	       CODE_IS(site, distance, "\x55\x89\xe5");
}

static bool is_function_edge(struct op_code_site site, int *pushed, bool *follows_clone)
{
	bool returns = CODE_IS(site, 0, "\xc3") || CODE_IS(site, 0, "\xc2");
	bool is_endbr = CODE_IS(site, 0, "\xf3\x0f\x1e");

	*pushed = is_prologue(site, -1);
	*follows_clone = false;
	return returns || is_endbr || is_prologue(site, 0) || *pushed;
}

/* glibc ends clone()'s table before the system call, since parent and child then differ. */
static bool is_frameless_64(struct op_code_site site, int *pushed, bool *follows_clone)
{
	/* syscall; test %rax, %rax; jl; jz; ret */
	for (int start = 0; start > -10; start--) {
		if (CODE_IS(site, start, "\x0f\x05\x48\x85\xc0\x7c") &&
		    CODE_IS(site, start + 7, "\x74\x01\xc3")) {
			*pushed = 0;
			*follows_clone = start != 0;
			return true;
		}
	}
	return is_function_edge(site, pushed, follows_clone);
}

const struct op_arch op_arch_x86_64 = {
	.elf_machine = EM_X86_64,
	.uname_patterns = { "x86_64" },
	.word = 8,
	.compat = &op_arch_i386,
	.address_bits = UINT64_MAX,

	/* ax, bx, cx, dx, si, di, bp, sp and ip; then, past flags and segments, r8 to r15. */
	.arguments = { 5, 4, 1, 2, 8, 9 },
	.argument_count = 6,
	.perf_register_mask = 0xff01ff,
	.perf_registers = { 0, 3, 2, 1, 4, 5, 6, 7, 16, [9 ... 15] = OP_NO_REGISTER, 8, 9, 10, 11,
			    12, 13, 14, 15, [24 ... 63] = OP_NO_REGISTER },
	.chain_continues_copy = true,
	.has_precise_ip = true,

	.decode_stub = decode_stub,
	.stub_alignment = 8,
	.irelative = R_X86_64_IRELATIVE,
	.bfd_targets = { { 8, false, "i386:x86-64", "elf64-x86-64" },
			 { 4, false, "i386:x64-32", "elf32-x86-64" } },
	.objdumps = { { "x86_64-linux-gnu-objdump", "binutils-x86-64-linux-gnu" } },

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
	.idioms = { .plt_words_pushed = plt_words_pushed,
		    .follows_system_call = follows_system_call,
		    .find_prologue = find_prologue,
		    .is_frameless = is_frameless_64 },
};

const struct op_arch op_arch_i386 = {
	.elf_machine = EM_386,
	.uname_patterns = { "i[3-6]86" },
	.word = 4,
	.address_bits = UINT32_MAX,

	.perf_register_mask = 0x1ff,
	.perf_registers = { 0, 3, 1, 2, 6, 7, 5, 4, 8, [9 ... 63] = OP_NO_REGISTER },
	.chain_continues_copy = true,
	.has_precise_ip = true,

	.decode_stub = decode_stub,
	.stub_alignment = 8,
	.irelative = R_386_IRELATIVE,
	.bfd_targets = { { 4, false, "i386", "elf32-i386" } },
	.objdumps = { { "i686-linux-gnu-objdump", "binutils-i686-linux-gnu" } },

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
	.idioms = { .plt_words_pushed = plt_words_pushed,
		    .follows_system_call = follows_system_call,
		    .find_prologue = find_prologue,
		    .is_frameless = is_function_edge },
};
