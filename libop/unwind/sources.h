/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The sources from which tables.c takes its rules and its compact rows. */
#ifndef OP_UNWIND_SOURCES_H
#define OP_UNWIND_SOURCES_H

#include "libop/elf/eh_frame.h"
#include "libop/unwind/compact.h"

/* DWARF's call-frame information, .eh_frame and .debug_frame, read through libdw. */
struct op_cfi;

/* `elf` must outlive it. An image without any table is no error. */
OP_MUST_CHECK struct op_error *op_cfi_open(const struct op_elf *elf, struct op_cfi **cfi);
void op_cfi_destroy(struct op_cfi *cfi);

/*
 * False where no table has the link-time address. `stretch`, unless NULL, gets a range of addresses
 * around `address` that share the rule. It may not be the widest such range.
 */
bool op_cfi_find(struct op_cfi *cfi, uint64_t address, struct op_unwind_rule *rule,
		 struct op_unwind_stretch *stretch);

typedef void op_compact_row_visitor(void *state, struct op_unwind_stretch stretch,
				    struct op_compact_row row);

/* Visits the rows that fit the compact form, cut to the link-time addresses `start` to `end`. */
void op_compact_rows_visit(struct op_eh_frame *frame, uint64_t start, uint64_t end,
			   op_compact_row_visitor *visit, void *state);

struct op_arm_image {
	const struct op_elf *elf;
	bool (*is_stub)(const void *state, uint64_t address);
	const void *state;
};

/* For 32-bit ARM. An odd address stands for the call that ends there. May leave `rule` alone. */
void op_arm_rule(const struct op_arm_image *image, struct op_code_site site,
		 struct op_unwind_rule *rule);

#endif
