// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/arch/arch.h"

#include <elf.h>
#include <endian.h>

#include "libop/base/macros.h"
#include "tests/unit/unit.h"

UNIT_TEST(machines_are_known_by_what_uname_prints)
{
	static const struct {
		const char *name;
		unsigned int machine;
	} known[] = { { "x86_64", EM_X86_64 }, { "i686", EM_386 },     { "aarch64", EM_AARCH64 },
		      { "armv7l", EM_ARM },    { "armv8l", EM_ARM },   { "ppc64le", EM_PPC64 },
		      { "ppc", EM_PPC },       { "riscv64", EM_RISCV } };

	for (size_t i = 0; i < OP_COUNT_OF(known); i++)
		assert_int_equal(op_arch_by_name(known[i].name)->elf_machine, known[i].machine);
	assert_null(op_arch_by_name("vax"));
	assert_null(op_arch_by_name(""));
	assert_null(op_arch_by_machine(EM_NONE));
}

/* The DWARF numbers that a sample with this mask gives values for. */
static uint64_t sampled_registers(const struct op_arch *arch, uint64_t mask)
{
	uint64_t numbers = 0;

	for (int i = 0; i < OP_PERF_REGISTERS; i++)
		if ((mask >> i & 1) && arch->perf_registers[i] != OP_NO_REGISTER)
			numbers |= UINT64_C(1) << arch->perf_registers[i];
	return numbers;
}

UNIT_TEST(samples_hold_the_pc_and_all_general_registers_under_either_kernel)
{
	for (unsigned int machine = 0; machine < EM_NUM; machine++) {
		const struct op_arch *kernel = op_arch_by_machine(machine);

		for (const struct op_arch *arch = kernel; arch && arch->can_unwind;
		     arch = arch->compat)
			assert_int_equal(sampled_registers(arch, kernel->perf_register_mask),
					 arch->general | UINT64_C(1) << arch->pc);
	}
}

UNIT_TEST(riscv_calls_are_told_from_jumps_in_both_sizes)
{
	static const struct {
		uint32_t first, last;
		bool is_call;
		uint64_t callee;
	} endings[] = {
		{ 0, 0xfc5ff0ef, true, 0x590 },		  /* jal ra */
		{ 0x00001097, 0xffc080e7, true, 0x15c4 }, /* auipc ra; jalr ra, -4(ra) */
		{ 0x00001097, 0x000780e7, true, 0 },	  /* auipc ra; jalr ra, a5 */
		{ 0, 0x97820001, true, 0 },		  /* c.jalr a5 */
		{ 0, 0xfc5ff06f, false, 0 },		  /* j */
		{ 0, 0x000e0367, false, 0 },		  /* jalr t1, t3 */
		{ 0, 0x87820001, false, 0 },		  /* c.jr a5 */
		{ 0, 0x90020001, false, 0 },		  /* c.ebreak */
	};

	for (size_t i = 0; i < OP_COUNT_OF(endings); i++) {
		uint32_t code[] = { htole32(endings[i].first), htole32(endings[i].last) };
		uint64_t callee;

		assert_int_equal(
			op_arch_by_machine(EM_RISCV)->ends_in_call((uint8_t *)code, 0x5d0, &callee),
			endings[i].is_call);
		assert_int_equal(callee, endings[i].callee);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(machines_are_known_by_what_uname_prints),
		cmocka_unit_test(samples_hold_the_pc_and_all_general_registers_under_either_kernel),
		cmocka_unit_test(riscv_calls_are_told_from_jumps_in_both_sizes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
