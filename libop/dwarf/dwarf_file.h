/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One file's DWARF, made ready for libdw: unpacked, and in a module relocated. */
#ifndef OP_DWARF_DWARF_FILE_H
#define OP_DWARF_DWARF_FILE_H

#include <elfutils/libdwfl.h>

#include "libop/base/vector.h"
#include "libop/elf/elf_file.h"

/* All zeros is a closed file. */
struct op_dwarf {
	Dwarf *handle;
	/* .debug_line, .debug_line_str and .debug_str. */
	struct op_cursor lines;
	struct op_cursor line_texts;
	struct op_cursor texts;
	/* The folder that the file really lies in, where libdw looks for .dwo files too. */
	char *folder;
	/* Owns `handle` for a module. */
	Dwfl *relocator;
	OP_VECTOR(void *) unpacked;
};

bool op_elf_has_dwarf(const struct op_elf *elf);

/* `elf` must outlive `dwarf`, which needs op_dwarf_deinit() even after a failure. */
OP_MUST_CHECK struct op_error *op_dwarf_init(struct op_dwarf *dwarf, struct op_elf *elf);
void op_dwarf_deinit(struct op_dwarf *dwarf);

/* Where relocating a module put one of its sections. */
bool op_dwarf_section_address(const struct op_dwarf *dwarf, const char *name, uint64_t *address);

#endif
