/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The text of /proc/kallsyms. The kernel's own lines come first and in order of address, so they
 * are searched in place: a recording needs few of them. The modules' lines follow in no order.
 */
#ifndef OP_SYMBOLS_KALLSYMS_H
#define OP_SYMBOLS_KALLSYMS_H

#include <stdbool.h>
#include <stdint.h>

#define KALLSYMS_LONGEST_LINE 640

/* Whole lines. They need not end in a zero byte. */
struct kallsyms_text {
	const char *start;
	const char *end;
};

struct kallsyms_symbol {
	uint64_t address;
	const char *name;
	/* Anything else only ends the function before it. */
	bool is_function;
	bool is_global;
};

/* Points into itself, and so must not be copied. */
struct kallsyms_line {
	struct kallsyms_symbol symbol;
	/* "[MODULE]", or NULL. */
	const char *tag;
	char text[KALLSYMS_LONGEST_LINE];
};

/* Takes the next line that stands for a place in memory off the text. False at the end. */
bool kallsyms_next(struct kallsyms_text *text, struct kallsyms_line *line);

/* Leaves the kernel's own lines in `text`, and returns the others. */
struct kallsyms_text kallsyms_split(struct kallsyms_text *text);

/* Or 0. */
uint64_t kallsyms_address_of(struct kallsyms_text text, const char *name);

/* Among ordered lines, the last symbol up to the address, and where the next is or UINT64_MAX. */
bool kallsyms_find(struct kallsyms_text text, uint64_t address, struct kallsyms_line *line,
		   uint64_t *next);

/* By address. Of the names for one address, the one that people know comes last. */
int kallsyms_compare(const void *left, const void *right);

#endif
