/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Rules from DWARF's call-frame information, .eh_frame and .debug_frame, through libdw. */
#ifndef OP_UNWIND_CFI_H
#define OP_UNWIND_CFI_H

#include "libop/arch/arch.h"
#include "libop/elf/elf_file.h"
#include "libop/unwind/rule.h"

struct op_cfi;

/* `elf` must outlive it. An image without any table is no error. */
OP_MUST_CHECK struct op_error *op_cfi_open(const struct op_elf *elf, const struct op_arch *arch,
					   struct op_cfi **cfi);
void op_cfi_destroy(struct op_cfi *cfi);

/* False where no table has the link-time address. */
bool op_cfi_find(struct op_cfi *cfi, uint64_t address, struct op_unwind_rule *rule);

/*
 * Also gives a range of addresses around `address` that share the rule. It may not be the widest.
 */
bool op_cfi_find_stretch(struct op_cfi *cfi, uint64_t address, struct op_unwind_rule *rule,
			 struct op_unwind_stretch *stretch);

#endif
