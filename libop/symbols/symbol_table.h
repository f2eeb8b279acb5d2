/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The inside of struct op_symbols, for the files that build it and disassemble with it. */
#ifndef OP_SYMBOLS_SYMBOL_TABLE_H
#define OP_SYMBOLS_SYMBOL_TABLE_H

#include "libop/base/arena.h"
#include "libop/base/buffer.h"
#include "libop/base/spans.h"
#include "libop/base/table.h"
#include "libop/elf/layout.h"
#include "libop/symbols/symbols.h"

/* What follows in ARM code, by the letter of its mapping symbol. */
enum op_content {
	OP_CONTENT_ARM = 'a',
	OP_CONTENT_THUMB = 't',
	OP_CONTENT_AARCH64 = 'x',
	OP_CONTENT_DATA = 'd',
};

struct op_mark {
	uint64_t offset;
	enum op_content content;
};

struct op_symbols {
	/* By offset. A span's item is where its name starts among these. */
	op_spans spans;
	struct op_buffer names;
	/*
	 * The functions that only the unwind tables know, in order. They lie in the gaps between
	 * the spans. Each has its distance from `unnamed_start` in the high half, and its size in
	 * the low.
	 */
	OP_VECTOR(uint64_t) unnamed;
	uint64_t unnamed_start;
	/* The names of the unnamed functions that have been looked up. */
	struct op_table synthetic_names;
	/* A synthetic name is `label` and the address less `base`, which `segments` gives. */
	const char *label;
	uint64_t base;
	OP_VECTOR(struct op_segment) segments;
	/* Only for disassembly: marks in order, and variables by address. */
	OP_VECTOR(struct op_mark) marks;
	op_spans variables;
	OP_VECTOR(const char *) variable_names;
	struct op_arena texts;
	struct op_warning warning;
};

struct op_symbol_sources {
	const struct op_elf *image;
	/* Or NULL. */
	const struct op_elf *debug;
	const struct op_layout *layout;
	bool for_disassembly;
};

/* A table that cannot be read costs only its own names, and leaves a warning in the result. */
OP_MUST_CHECK struct op_error *op_symbols_build(const struct op_symbol_sources *sources,
						struct op_symbols **symbols);

#endif
