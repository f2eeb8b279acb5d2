/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Reads the full symbol table through BFD, which no other file but the disassembler's knows. Large
 * libraries have only a dynamic one, and libelf reads that without BFD's record for each symbol.
 */
#ifndef OP_SYMBOLS_SYMBOL_READER_H
#define OP_SYMBOLS_SYMBOL_READER_H

#include "libop/elf/elf_file.h"

/* A defined symbol. Its texts last for one visit. */
struct op_raw_symbol {
	const char *name;
	const char *section;
	uint64_t address;
	uint64_t size;
	bool in_code;
	bool function;
	/* An IFUNC: its code only chooses the implementation. */
	bool indirect;
	/* An old version, kept for old programs. */
	bool superseded;
	bool object;
	bool local;
	bool weak;
	/* From the dynamic table, which leaves out most functions. */
	bool dynamic;
};

typedef struct op_error *op_symbol_visitor(void *context, const struct op_raw_symbol *symbol);

/* Visits the full table and then the dynamic one, until a visit fails. */
OP_MUST_CHECK struct op_error *op_symbol_reader_run(const struct op_elf *elf,
						    op_symbol_visitor *visit, void *context);

#endif
