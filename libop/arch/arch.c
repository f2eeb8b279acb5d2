// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/arch/arch.h"

#include <fnmatch.h>

#include "libop/arch/machines.h"
#include "libop/base/macros.h"

static const struct op_arch *const machines[] = {
	&op_arch_x86_64, &op_arch_i386,	 &op_arch_aarch64, &op_arch_arm, &op_arch_ppc64,
	&op_arch_ppc,	 &op_arch_riscv, &op_arch_s390,	   &op_arch_spu,
};

const struct op_arch *op_arch_by_machine(unsigned int elf_machine)
{
	for (size_t i = 0; i < OP_COUNT_OF(machines); i++)
		if (machines[i]->elf_machine == elf_machine)
			return machines[i];
	return NULL;
}

const struct op_arch *op_arch_by_name(const char *uname_machine)
{
	for (size_t i = 0; i < OP_COUNT_OF(machines); i++)
		for (const char *const *pattern = machines[i]->uname_patterns; *pattern; pattern++)
			if (fnmatch(*pattern, uname_machine, 0) == 0)
				return machines[i];
	return NULL;
}

const struct op_arch *op_arch_of_program(void)
{
#if defined(__x86_64__)
	return &op_arch_x86_64;
#elif defined(__i386__)
	return &op_arch_i386;
#elif defined(__aarch64__)
	return &op_arch_aarch64;
#elif defined(__arm__)
	return &op_arch_arm;
#elif defined(__powerpc64__)
	return &op_arch_ppc64;
#elif defined(__powerpc__)
	return &op_arch_ppc;
#elif defined(__riscv) && __riscv_xlen == 64
	return &op_arch_riscv;
#else
	return NULL;
#endif
}

uint64_t op_arch_address_bits_here(const struct op_arch *arch)
{
	return arch->strip_signature ? arch->strip_signature(arch->address_bits) :
				       arch->address_bits;
}
