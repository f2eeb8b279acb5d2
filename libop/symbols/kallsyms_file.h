/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A file with the text of /proc/kallsyms, searched piece by piece. Searching it through a mapping
 * would soon bring all its megabytes into the recorder's memory.
 */
#ifndef OP_SYMBOLS_KALLSYMS_FILE_H
#define OP_SYMBOLS_KALLSYMS_FILE_H

#include "libop/base/buffer.h"
#include "libop/base/vector.h"
#include "libop/symbols/kallsyms.h"

/* Where a piece starts: with the first of the lines for that address. */
struct kallsyms_mark {
	uint64_t address;
	size_t offset;
};

struct kallsyms_file {
	int fd;
	void *mapping;
	size_t size;
	/* The last only ends the kernel's own lines. */
	OP_VECTOR(struct kallsyms_mark) marks;
	struct op_buffer piece;
	/* Of _stext and _etext, or 0. */
	uint64_t text_start, text_end;
	/* In the mapping. */
	struct kallsyms_text modules;
};

/* `fd` stays the caller's. The file's first line is skipped. */
OP_MUST_CHECK struct op_error *kallsyms_file_open(int fd, struct kallsyms_file **file);
void kallsyms_file_destroy(struct kallsyms_file *file);
OP_DEFINE_AUTO(struct kallsyms_file, kallsyms_file_destroy)

/* As kallsyms_find(), among the kernel's own lines. */
bool kallsyms_file_find(struct kallsyms_file *file, uint64_t address, struct kallsyms_line *line,
			uint64_t *next);

#endif
