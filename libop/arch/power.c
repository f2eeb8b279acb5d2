// SPDX-License-Identifier: GPL-2.0-or-later
/* POWER. Its ABI keeps a back chain in every frame, so the kernel's call chain is the stack. */
#include "libop/arch/machines.h"

const struct op_arch op_arch_ppc64 = {
	.elf_machine = EM_PPC64,
	.uname_patterns = { "ppc64", "ppc64le" },
	.word = 8,
	.compat = &op_arch_ppc,
	.address_bits = UINT64_MAX,
	.chain_has_link_register = true,
};

const struct op_arch op_arch_ppc = {
	.elf_machine = EM_PPC,
	.uname_patterns = { "ppc", "ppcle" },
	.word = 4,
	.address_bits = UINT32_MAX,
	.chain_has_link_register = true,
};
