// SPDX-License-Identifier: GPL-2.0-or-later
/* Machines whose images are named and disassembled, but whose copied stacks are not unwound. */
#include "libop/arch/machines.h"
#include "libop/base/text.h"

/* POWER names a PLT stub "00000017.plt_call.puts". ELFv1 names a function's code ".puts". */
static const char *skip_symbol_prefix(const char *name, bool *is_stub)
{
	const char *callee = op_text_after(name + strspn(name, "0123456789abcdef"), ".plt_call.");

	*is_stub = callee != NULL;
	return callee ? callee : name + (name[0] == '.' && name[1]);
}

/* POWER's ABI keeps a back chain in every frame, so the kernel's call chain is the stack. */
const struct op_arch op_arch_ppc64 = {
	.elf_machine = EM_PPC64,
	.uname_patterns = { "ppc64", "ppc64le" },
	.word = 8,
	.compat = &op_arch_ppc,
	.address_bits = UINT64_MAX,
	.chain_has_link_register = true,

	.skip_symbol_prefix = skip_symbol_prefix,
	.descriptor_section = ".opd",
	.bfd_targets = { { 8, false, "powerpc:common64", "elf64-powerpcle" },
			 { 8, true, "powerpc:common64", "elf64-powerpc" } },
	.objdumps = { { "powerpc64le-linux-gnu-objdump", "binutils-powerpc64le-linux-gnu" },
		      { "powerpc64-linux-gnu-objdump", "binutils-powerpc64-linux-gnu" } },
};

const struct op_arch op_arch_ppc = {
	.elf_machine = EM_PPC,
	.uname_patterns = { "ppc", "ppcle" },
	.word = 4,
	.address_bits = UINT32_MAX,
	.chain_has_link_register = true,

	.bfd_targets = { { 4, true, "powerpc:common", "elf32-powerpc" } },
	.objdumps = { { "powerpc-linux-gnu-objdump", "binutils-powerpc-linux-gnu" } },
};

const struct op_arch op_arch_s390 = {
	.elf_machine = EM_S390,
	.uname_patterns = { "s390x" },
	.word = 8,
	.address_bits = UINT64_MAX,
	.objdumps = { { "s390x-linux-gnu-objdump", "binutils-s390x-linux-gnu" } },
};

const struct op_arch op_arch_spu = {
	.elf_machine = EM_SPU,
	.word = 4,
	.address_bits = UINT32_MAX,
	.objdumps = { { "spu-objdump" } },
};
