/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The inside of struct op_symbols, and the readers that it is built from. */
#ifndef OP_SYMBOLS_SYMBOL_TABLE_H
#define OP_SYMBOLS_SYMBOL_TABLE_H

#include "libop/base/buffer.h"
#include "libop/base/spans.h"
#include "libop/elf/elf_file.h"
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

#define OP_LONGEST_DISTANCE "+0xffffffffffffffff"

struct op_symbols {
	/* By offset. A span's item is where its name starts in `names`, as for `variables`. */
	op_spans spans;
	struct op_buffer names;
	/*
	 * The functions that only the unwind tables know, in order. They lie in the gaps between
	 * the spans. Each has its distance from `unnamed_start` in the high half, and its size in
	 * the low.
	 */
	OP_VECTOR(uint64_t) unnamed;
	uint64_t unnamed_start;
	/*
	 * The image's name and room for OP_LONGEST_DISTANCE. A search writes an unnamed function's
	 * distance there, which is its address in `segments` less `base`.
	 */
	char *synthetic_name;
	uint64_t base;
	OP_VECTOR(struct op_segment) segments;
	/* Only for disassembly: marks in order, and variables by address. */
	OP_VECTOR(struct op_mark) marks;
	op_spans variables;
};

/* `debug` may be NULL. A damaged ELF symbol table costs only its own names, and a warning. */
OP_MUST_CHECK struct op_error *op_symbols_build(const struct op_elf *image,
						const struct op_elf *debug,
						const struct op_layout *layout,
						bool for_disassembly, struct op_warning *warning,
						struct op_symbols **symbols);

/* A defined symbol of .symtab or .dynsym. Its texts last for one visit. */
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

/* A PLT stub, through which an image calls another image. */
struct op_stub {
	/* The address of the GOT slot that the stub jumps through. */
	uint64_t slot;
	uint64_t offset;
	uint64_t size;
	/* What it calls. NULL for an indirect function of this image, which `resolver` chooses. */
	const char *target;
	uint64_t resolver;
	bool is_relocated;
};

typedef OP_VECTOR(struct op_stub) op_stubs;

bool op_region_is_plt(const struct op_region *region);

OP_MUST_CHECK struct op_error *op_plt_read(const struct op_elf *elf, const struct op_layout *layout,
					   op_stubs *stubs);

/* A function's bounds according to the unwind tables, which stripping leaves in place. */
struct op_bound {
	uint64_t offset;
	uint64_t size;
};

typedef OP_VECTOR(struct op_bound) op_bounds;

/*
 * Sorted, and without overlaps. A damaged table yields what precedes the damage. ARM's table is too
 * coarse, so if the file `is_stripped` its code is read too.
 */
OP_MUST_CHECK struct op_error *op_unwind_bounds_read(const struct op_elf *elf,
						     const struct op_layout *layout,
						     bool is_stripped, op_bounds *bounds);

#endif
