/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An image's machine code, as bytes and as assembly. */
#ifndef OP_DISASM_CODE_H
#define OP_DISASM_CODE_H

#include "libop/base/arena.h"
#include "libop/base/vector.h"
#include "libop/dwarf/image.h"
#include "libop/symbols/demangle.h"

struct op_instruction {
	/* It covers the offsets up to the next instruction's. */
	uint64_t offset;
	uint64_t address;
	/* What follows "ADDRESS:\t" in `objdump -d --no-show-raw-insn`. Has tabs; not escaped. */
	const char *text;
};

/* All zeros is an empty listing. */
struct op_listing {
	/* Such as "elf64-x86-64" and ".text". */
	const char *format;
	const char *section;
	OP_VECTOR(struct op_instruction) instructions;
	struct op_arena texts;
};

void op_listing_deinit(struct op_listing *listing);

/*
 * Runs a command, which NULL ends, with the file `input` as its standard input. All that it prints
 * goes to `output`. `status` is as waitpid() gives it. A missing program is OP_ERROR_UNSUPPORTED.
 */
typedef struct op_error *op_objdump_runner(const char *const *command, int input,
					   struct op_buffer *output, int *status);

/* Changes the environment, so a report calls it in a child process. */
OP_MUST_CHECK op_objdump_runner op_objdump_run;

struct op_listing_options {
	/* For the names of branch targets. */
	enum op_demangling demangling;
	/* Or NULL: more words, ended by NULL. With any, objdump does native code too. */
	const char *const *objdump_words;
	op_objdump_runner *run_objdump;
};

/*
 * Replaces `listing` with the code from `offset`, cut at its section's end. Foreign code needs an
 * objdump that knows the machine: without one the error is OP_ERROR_UNSUPPORTED and names the
 * package. A debug file has no code, which is OP_ERROR_NOT_FOUND.
 */
OP_MUST_CHECK struct op_error *op_image_disassemble(struct op_image *image, uint64_t offset,
						    uint64_t size,
						    const struct op_listing_options *options,
						    struct op_listing *listing);

/* The `size` bytes at `offset`, which live as long as the image, or NULL if it lacks any. */
const unsigned char *op_image_code(const struct op_image *image, uint64_t offset, uint64_t size);

#endif
