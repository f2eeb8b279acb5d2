// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbols/kallsyms.h"

#include <stdio.h>
#include <string.h>

#include "libop/base/macros.h"
#include "libop/base/text.h"

static const char *end_of_line(struct kallsyms_text text, const char *within)
{
	const char *newline = memchr(within, '\n', (size_t)(text.end - within));

	return newline ? newline + 1 : text.end;
}

static const char *start_of_line(struct kallsyms_text text, const char *within)
{
	const char *newline = memrchr(text.start, '\n', (size_t)(within - text.start));

	return newline ? newline + 1 : text.start;
}

static uint64_t address_in(struct kallsyms_text line)
{
	uint64_t address = 0;

	for (const char *digit = line.start; digit < line.end && *digit != ' '; digit++)
		address = address << 4 | (uint64_t)((*digit & 15) + (*digit > '9' ? 9 : 0));
	return address;
}

/* "ADDRESS TYPE NAME", and for a module a tab and "[MODULE]". */
static bool parse(struct kallsyms_text text, struct kallsyms_line *line)
{
	size_t size = OP_MIN((size_t)(text.end - text.start), sizeof(line->text) - 1);

	*(char *)mempcpy(line->text, text.start, size) = '\0';
	*strchrnul(line->text, '\n') = '\0';

	char *rest = strchrnul(line->text, ' ');

	if (strnlen(rest, 4) < 4 || rest[1] == 'a' || rest[1] == 'A')
		return false;
	line->symbol = (struct kallsyms_symbol){ address_in(text), rest + 3,
						 strchr("tTwW", rest[1]), rest[1] == 'T' };
	strsep(&rest, "\t");
	line->tag = rest;
	/* ARM's mapping symbols and assemblers' local labels are no functions. */
	return *line->symbol.name != '$' && !op_text_after(line->symbol.name, ".L");
}

bool kallsyms_next(struct kallsyms_text *text, struct kallsyms_line *line)
{
	while (text->start < text->end) {
		struct kallsyms_text taken = { text->start, end_of_line(*text, text->start) };

		text->start = taken.end;
		if (parse(taken, line))
			return true;
	}
	return false;
}

typedef bool line_test(struct kallsyms_text line, uint64_t address);

/* Where the lines start that pass the test, which are to be the last ones. */
static const char *bisect(struct kallsyms_text text, line_test *passes, uint64_t address)
{
	while (text.start < text.end) {
		const char *middle = text.start + (text.end - text.start) / 2;
		struct kallsyms_text line = { start_of_line(text, middle),
					      end_of_line(text, middle) };

		if (passes(line, address))
			text.end = line.start;
		else
			text.start = line.end;
	}
	return text.start;
}

static bool has_tag(struct kallsyms_text line, uint64_t address OP_UNUSED)
{
	return memchr(line.start, '\t', (size_t)(line.end - line.start));
}

static bool lies_above(struct kallsyms_text line, uint64_t address)
{
	return address_in(line) > address;
}

struct kallsyms_text kallsyms_split(struct kallsyms_text *text)
{
	struct kallsyms_text others = { bisect(*text, has_tag, 0), text->end };

	text->end = others.start;
	return others;
}

uint64_t kallsyms_address_of(struct kallsyms_text text, const char *name)
{
	char ending[64];
	size_t size = (size_t)snprintf(ending, sizeof(ending), " %s\n", name);
	const char *found = memmem(text.start, (size_t)(text.end - text.start), ending, size);

	return found ? address_in((struct kallsyms_text){ start_of_line(text, found), found }) : 0;
}

bool kallsyms_find(struct kallsyms_text text, uint64_t address, struct kallsyms_line *line,
		   uint64_t *next)
{
	struct kallsyms_text above = { bisect(text, lies_above, address), text.end };
	struct kallsyms_line other;
	bool found = false;

	text.end = above.start;
	*next = kallsyms_next(&above, &other) ? other.symbol.address : UINT64_MAX;
	while (text.start < text.end) {
		struct kallsyms_text last = { start_of_line(text, text.end - 1), text.end };

		text.end = last.start;
		if (!parse(last, &other))
			continue;
		if (found && other.symbol.address != line->symbol.address)
			break;
		if (!found || kallsyms_compare(&other.symbol, &line->symbol) > 0)
			found = parse(last, line);
	}
	return found;
}

static bool is_section_mark(const char *name)
{
	return strcmp(name, "_stext") == 0 || strcmp(name, "_text") == 0 ||
	       op_text_ends_with(name, "_text_start") || op_text_ends_with(name, "_text_end");
}

int kallsyms_compare(const void *left, const void *right)
{
	const struct kallsyms_symbol *a = left, *b = right;

	if (a->address != b->address)
		return OP_COMPARE(a->address, b->address);
	if (a->is_function != b->is_function)
		return a->is_function ? 1 : -1;
	if (is_section_mark(a->name) != is_section_mark(b->name))
		return is_section_mark(a->name) ? -1 : 1;
	/* A system call without arguments has one body for both of x86's tables. */
	if (!op_text_after(a->name, "__ia32_") != !op_text_after(b->name, "__ia32_"))
		return op_text_after(a->name, "__ia32_") ? -1 : 1;
	if (a->is_global != b->is_global)
		return a->is_global ? 1 : -1;
	if (strspn(a->name, "_") != strspn(b->name, "_"))
		return OP_COMPARE(strspn(b->name, "_"), strspn(a->name, "_"));
	return strcmp(b->name, a->name);
}
