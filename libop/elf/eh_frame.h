/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The entries (FDEs) of .eh_frame, one for each function. libdw parses all but their addresses. */
#ifndef OP_ELF_EH_FRAME_H
#define OP_ELF_EH_FRAME_H

#include <elfutils/libdw.h>

#include "libop/elf/elf_file.h"

struct op_eh_frame {
	const struct op_elf *elf;
	Elf_Data data;
	uint64_t address;
	/* The linker's list of the entries, by address. It may be empty. */
	struct op_cursor index;
	uint64_t index_base;
	size_t index_count;
	/* The common entry (CIE) of the last function that was read, and its offset. */
	Dwarf_CIE common;
	Dwarf_Off common_offset;
	uint8_t encoding;
};

struct op_eh_function {
	uint64_t address;
	uint64_t size;
	/* Augmentation data, if the common entry says so, and then the instructions. */
	struct op_cursor rest;
};

/* The result is empty if the image has no .eh_frame. */
struct op_eh_frame op_eh_frame_of(const struct op_elf *elf);

/* The first function from `*offset` on, which moves past it. False at the end. */
bool op_eh_frame_next(struct op_eh_frame *frame, Dwarf_Off *offset,
		      struct op_eh_function *function);

/* Where the function at that place in the index starts. */
uint64_t op_eh_frame_start_of(const struct op_eh_frame *frame, size_t place);

/* Reads the function at that place in the index. False if the index and the entry disagree. */
bool op_eh_frame_at(struct op_eh_frame *frame, size_t place, struct op_eh_function *function);

#endif
