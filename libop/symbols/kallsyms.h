/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Searches a file that holds the text of /proc/kallsyms. That text has megabytes, and a recording
 * needs few of its lines. So only an index of the file's pieces is kept in memory, and each search
 * reads the piece that it needs. Lines in another form, such as a heading, are passed over.
 */
#ifndef OP_SYMBOLS_KALLSYMS_H
#define OP_SYMBOLS_KALLSYMS_H

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/error.h"

struct op_kallsyms;

struct op_kernel_symbol {
	uint64_t address;
	/* kallsyms has no sizes. This is the next symbol's address, or UINT64_MAX. */
	uint64_t end;
	/* Any other symbol only ends the function before it. */
	bool is_function;
	bool is_global;
	char name[512];
	/* Without its brackets: a module's name, or "bpf". Empty in the kernel proper. */
	char module[64];
};

/* Its texts lie in the line that was parsed. */
struct op_kallsyms_line {
	uint64_t address;
	char type;
	const char *name;
	const char *module;
};

/*
 * Cuts up "ADDRESS TYPE NAME", which for a module a tab and "[MODULE]" follow. False for any other
 * line, and for a symbol that bounds no function.
 */
bool op_kallsyms_parse_line(char *text, struct op_kallsyms_line *line);

/* `fd` stays the caller's, with its position. */
OP_MUST_CHECK struct op_error *op_kallsyms_open(int fd, struct op_kallsyms **kallsyms);
void op_kallsyms_destroy(struct op_kallsyms *kallsyms);
OP_DEFINE_AUTO(struct op_kallsyms, op_kallsyms_destroy)

/* The addresses of _stext and _etext. Each is 0 if the kernel hid it. */
void op_kallsyms_text(const struct op_kallsyms *kallsyms, uint64_t *start, uint64_t *end);

/* The address of begin_new_exec(), in which an exec gives up the old program's memory. Or 0. */
uint64_t op_kallsyms_exec_start(const struct op_kallsyms *kallsyms);

/*
 * The last symbol at or below the address, under its best-known name. Outside the kernel's own text
 * only the modules' symbols are searched.
 */
bool op_kallsyms_find(struct op_kallsyms *kallsyms, uint64_t address,
		      struct op_kernel_symbol *symbol);

#endif
