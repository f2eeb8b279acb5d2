/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An image's functions, by file offset. The table keeps no file open and none mapped. */
#ifndef OP_SYMBOLS_SYMBOLS_H
#define OP_SYMBOLS_SYMBOLS_H

#include "libop/base/error.h"
#include "libop/elf/segments.h"

struct op_symbol {
	uint64_t offset;
	uint64_t size;
	/* Not demangled. Lives as long as the table, but the next search overwrites a synthetic
	 * one. */
	const char *name;
	/* Known only from the unwind table, and so named like "libz.so+0x1a0". */
	bool synthetic;
};

struct op_symbols;

/*
 * Reads the ELF file `fd`, which stays the caller's and may be one that this process could not
 * open itself. `path` is its label, and where to look for separate debug files. Offsets count
 * from `embedded_offset`, where the image starts. `warning` takes an error that costs only some
 * names, such as a debug file of another build.
 */
OP_MUST_CHECK struct op_error *op_symbols_load(int fd, const char *path, uint64_t embedded_offset,
					       struct op_warning *warning,
					       struct op_symbols **symbols);
void op_symbols_destroy(struct op_symbols *symbols);
OP_DEFINE_AUTO(struct op_symbols, op_symbols_destroy)

/* About how much memory the table takes. 0 for NULL. */
size_t op_symbols_bytes(const struct op_symbols *symbols);

/* The innermost function that holds `offset`. Never the nearest one. */
bool op_symbols_find(struct op_symbols *symbols, uint64_t offset, struct op_symbol *symbol);

#endif
