// SPDX-License-Identifier: GPL-2.0-or-later
/* RISC-V. 32-bit images are named and disassembled too, but only 64-bit stacks are unwound. */
#include "libop/arch/machines.h"
#include "libop/arch/riscv_instruction.h"
#include "libop/base/macros.h"

#define LANDING_PAD 0x00000017
#define JALR_T1_T3 0x000e0367
#define NOP 0x00000013
#define ECALL "\x73\0\0\0"
#define SHORT_NOP "\x01\0"
/* li a7, __NR_rt_sigreturn; ecall */
#define SIGNAL_RETURN "\x93\x08\xb0\x08" ECALL
/* slli a1, t1, 1; mv a0, t0: glibc's resolver takes its arguments from the first PLT stub. */
#define RESOLVER_MARK "\x93\x15\x13\x00\x16\x85"
#define RESOLVER_REACH 80
#define LARGEST_FUNCTION 65536

static bool ends_in_call(const uint8_t code[OP_CALL_BYTES], uint64_t end, uint64_t *callee)
{
	struct op_riscv_instruction first = op_riscv_decode(op_instruction_at(code, 4));
	struct op_riscv_instruction last = op_riscv_decode(op_instruction_at(code + 4, 4));
	struct op_riscv_instruction half = op_riscv_decode(op_instruction_at(code + 6, 2));
	bool links = last.size == 4 && last.rd == OP_RISCV_RA;

	*callee = 0;
	if (links && last.operation == OP_RISCV_JAL) {
		*callee = end - 4 + (uint64_t)last.immediate;
		return true;
	}
	if (links && last.operation == OP_RISCV_JALR) {
		if (first.operation == OP_RISCV_AUIPC && first.rd == last.rs1)
			*callee = end - 8 + (uint64_t)first.immediate + (uint64_t)last.immediate;
		return true;
	}
	return half.size == 2 && half.operation == OP_RISCV_JALR && half.rd == OP_RISCV_RA;
}

/* [lpad 0;] auipc t3, HIGH; ld or lw t3, LOW(t3); jalr t1, t3; [nop] */
static bool decode_stub(struct op_stub_code *stub, uint64_t *slot)
{
	struct op_cursor *code = &stub->code;

	op_code_accept(code, 4, LANDING_PAD);

	uint64_t address = stub->base + code->offset;
	struct op_riscv_instruction high = op_riscv_decode(op_cursor_u32(code));
	uint32_t load = op_cursor_u32(code);

	if (high.operation != OP_RISCV_AUIPC || high.rd != OP_RISCV_T3 ||
	    (load & 0xfefff) != 0xe2e03 || !op_code_accept(code, 4, JALR_T1_T3))
		return false;
	op_code_accept(code, 4, NOP);
	*slot = address + (uint64_t)high.immediate + (uint64_t)op_signed_field(load >> 20, 12);
	return true;
}

/* "$x" may go on with the name of an instruction set, as in "$xrv64i2p1_m2p0". */
static bool is_mapping_symbol(const char *name)
{
	return name[0] == '$' && (name[1] == 'x' || name[1] == 'd');
}

/* A return address is looked up in the byte before. During the call, the PC is at the padding. */
static bool is_signal_return(struct op_code_site site)
{
	return CODE_IS(site, 1, SIGNAL_RETURN) || CODE_IS(site, 0, SIGNAL_RETURN) ||
	       CODE_IS(site, -4, SIGNAL_RETURN) || CODE_IS(site, -8, SIGNAL_RETURN SHORT_NOP);
}

/* li a7, __NR_clone or __NR_clone3; ecall; bltz a0; c.beqz a0. vfork() returns in both tasks. */
static bool follows_clone(struct op_code_site site)
{
	for (int start = -8; start >= -12; start -= 4) {
		const uint8_t *branch = op_code_near(site, start + 12, 2);

		if (branch && (op_instruction_at(branch, 2) & 0xe383) == 0xc101 &&
		    (CODE_IS(site, start, "\x93\x08\xc0\x0d" ECALL) ||
		     CODE_IS(site, start, "\x93\x08\x30\x1b" ECALL)))
			return true;
	}
	return false;
}

/* Whether the bytes lie within `reach` of the `size` bytes from the site on. */
static bool is_near(struct op_code_site site, uint64_t size, uint64_t reach, const char *bytes,
		    size_t length)
{
	uint64_t start = site.offset - OP_MIN(site.offset, reach);
	uint64_t end = OP_MIN(site.offset + size + reach, site.file_size);

	return start < end && memmem(site.file + start, (size_t)(end - start), bytes, length);
}

static bool is_near_resolver(struct op_code_site site, uint64_t size)
{
	return is_near(site, size, RESOLVER_REACH, RESOLVER_MARK, sizeof(RESOLVER_MARK) - 1);
}

/* The table of glibc's resolver for lazy binding has no rows. */
static bool has_untold_frame(struct op_code_site site)
{
	return is_near_resolver(site, 1);
}

static bool may_override(struct op_code_site site, uint64_t size)
{
	return is_near(site, size, 16, ECALL, 4) || is_near_resolver(site, size);
}

/* Searches backwards for addi s0, sp, N in either size. */
static bool find_prologue(struct op_code_site site, uint8_t word OP_UNUSED, uint64_t *distance)
{
	for (*distance = 2 - site.address % 2; *distance <= LARGEST_FUNCTION; *distance += 2) {
		const uint8_t *code = op_code_near(site, -(int64_t)*distance, 4);

		if (!code)
			break;

		struct op_riscv_instruction add = op_riscv_decode(op_instruction_at(code, 4));

		if (add.operation == OP_RISCV_ADD && add.rd == OP_RISCV_S0 &&
		    add.rs1 == OP_RISCV_SP && add.immediate > 0 && add.immediate % 16 == 0)
			return true;
	}
	return false;
}

const struct op_arch op_arch_riscv = {
	.elf_machine = EM_RISCV,
	.uname_patterns = { "riscv64" },
	.word = 8,
	.address_bits = UINT64_MAX,

	/* The PC, in the place of the zero register, and x1 to x31. */
	.arguments = { 10, 11, 12, 13, 14, 15, 16, 17 },
	.argument_count = 8,
	.perf_register_mask = 0xffffffff,
	/* clang-format off */
	.perf_registers = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
			    16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31,
			    [32 ... 63] = OP_NO_REGISTER },
	/* clang-format on */
	.chain_continues_copy = true,
	.chain_starts_with_link = true,

	.decode_stub = decode_stub,
	.stub_alignment = 16,
	.irelative = R_RISCV_IRELATIVE,
	.is_mapping_symbol = is_mapping_symbol,
	.bfd_targets = { { 8, false, "riscv:rv64", "elf64-littleriscv" },
			 { 4, false, "riscv:rv32", "elf32-littleriscv" } },
	.objdumps = { { "riscv64-linux-gnu-objdump", "binutils-riscv64-linux-gnu" } },

	.can_unwind = true,
	.walker = OP_FRAME_RISCV64,
	.sp = OP_RISCV_SP,
	.fp = OP_RISCV_S0,
	.link = OP_RISCV_RA,
	/* DWARF has no number for the PC. The kernel saves it in the place of the zero register. */
	.pc = OP_RISCV_ZERO,
	.general = 0xfffffffe,
	.preserved = OP_RISCV_PRESERVED,
	.record_offset = -16,
	.go_lacks_frame_pointer = true,
	.frame_gives_sp = true,
	.ends_in_call = ends_in_call,
	.idioms = { .is_signal_return = is_signal_return,
		    .follows_clone = follows_clone,
		    .has_untold_frame = has_untold_frame,
		    .may_override = may_override,
		    /* In the kernel's struct rt_sigframe. */
		    .signal_registers = 304,
		    .signal_restores = OP_RISCV_PRESERVED | 1U << OP_RISCV_RA | 1U << OP_RISCV_T0 |
				       1U << OP_RISCV_A0,
		    .system_call_result = OP_RISCV_A0,
		    .trace_to_return = op_riscv_trace_to_return,
		    .find_prologue = find_prologue },
};
