// SPDX-License-Identifier: GPL-2.0-or-later
/* Machines whose images can be named and disassembled, but whose stacks cannot be unwound. */
#include "libop/arch/machines.h"

static bool is_riscv_mapping_symbol(const char *name)
{
	return name[0] == '$' && (name[1] == 'x' || name[1] == 'd');
}

const struct op_arch op_arch_riscv = {
	.elf_machine = EM_RISCV,
	.uname_patterns = { "riscv64" },
	.word = 8,
	.address_bits = UINT64_MAX,
	.is_mapping_symbol = is_riscv_mapping_symbol,
	.objdumps = { { "riscv64-linux-gnu-objdump", "binutils-riscv64-linux-gnu" } },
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
