/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The inside of struct op_unwind_tables, and the sources from which tables.c takes its rules. */
#ifndef OP_UNWIND_SOURCES_H
#define OP_UNWIND_SOURCES_H

#include "libop/elf/eh_frame.h"
#include "libop/symbols/symbols.h"
#include "libop/unwind/compact.h"
#include "libop/unwind/tables.h"

/* DWARF's call-frame information, .eh_frame and .debug_frame, read through libdw. */
struct op_cfi {
	const struct op_elf *elf;
	/* A private view of the file that seems to have no sections, or NULL. */
	char *view;
	Elf *sectionless;
	Dwarf_CFI *eh_frame;

	bool has_sought_debug_frame;
	struct op_elf *debug_file;
	Dwarf *dwarf;
};

/* `elf` must outlive `cfi`. An image may have no table at all. */
void op_cfi_init(struct op_cfi *cfi, const struct op_elf *elf);
void op_cfi_deinit(struct op_cfi *cfi);

/*
 * False where no table has the link-time address. `stretch`, unless NULL, gets a range of addresses
 * around `address` that share the rule. It may not be the widest such range.
 */
bool op_cfi_find(struct op_cfi *cfi, uint64_t address, struct op_unwind_rule *rule,
		 struct op_unwind_stretch *stretch);

struct op_unwind_tables {
	struct op_elf *elf;
	const struct op_arch *arch;
	struct op_cfi cfi;
	struct op_segment segments[OP_MAX_SEGMENTS];
	uint32_t segment_count;
	/* From the first section of code to the last. A segment can hold data too. */
	uint64_t code_start, code_end;
	struct op_unwind_stretch entry;
	/* The sections of PLT stubs. */
	struct op_unwind_stretch stubs[8];
	size_t stub_count;
	/* .plt itself, whose stubs push a number for the dynamic loader. */
	struct op_unwind_stretch lazy_stubs;
	/* The starts of .init and .fini, where samples land as their pages are faulted in. */
	uint64_t init, fini;
	bool is_go;
	bool has_sought_symbols;
	struct op_symbols *symbols;
};

/* Whether any of the `size` bytes from `address` on is in a PLT. */
bool op_unwind_has_stub(const struct op_unwind_tables *tables, uint64_t address, uint64_t size);

/* Whether no stub, entry point or idiom overrides the table in `size` bytes from `first` on. */
bool op_unwind_is_left_to_table(const struct op_unwind_tables *tables, struct op_code_site first,
				uint64_t size);

/* For 32-bit ARM. An odd address stands for the call that ends there. May leave `rule` alone. */
void op_arm_rule(const struct op_unwind_tables *tables, struct op_code_site site,
		 struct op_unwind_rule *rule);

#endif
