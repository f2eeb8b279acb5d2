// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbols/kallsyms.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "libop/base/text.h"
#include "libop/base/vector.h"

/* A search reads one piece, and the index is made block by block. */
#define PIECE_SIZE 1024
#define BLOCK_SIZE (32 << 10)

/* Whole lines of the file, which are in the order of their addresses. */
struct piece {
	/* Of the first symbol. */
	uint64_t address;
	uint32_t offset;
	uint32_t size;
};

/* Pieces that do not overlap, in the order of their addresses. */
typedef OP_VECTOR(struct piece) piece_index;

struct op_kallsyms {
	int fd;
	uint64_t text_start, text_end, exec_start;
	/* The kernel's own lines come first in the file, and are sorted already. */
	piece_index core;
	/* The modules' lines follow in no order, so each is a piece. Indexed when first needed. */
	piece_index modules;
	uint32_t modules_offset;
	bool has_module_index;
};

/* Of `size` bytes, the size of as many whole lines as fit into `most`. A longer line is cut. */
static uint32_t fit_lines(const char *text, uint32_t size, uint32_t most)
{
	const char *newline = size >= most ? memrchr(text, '\n', most) : NULL;

	return newline ? (uint32_t)(newline + 1 - text) : OP_MIN(size, most);
}

/* Returns the size of the whole lines that it has read. `text` has room for `most` and a zero. */
static uint32_t read_lines(int fd, uint32_t offset, uint32_t most, char *text)
{
	ssize_t got = offset < INT32_MAX ? pread(fd, text, most, (off_t)offset) : 0;
	uint32_t size = fit_lines(text, (uint32_t)OP_MAX(got, 0), most);

	text[size] = '\0';
	return size;
}

bool op_kallsyms_parse_line(char *text, struct op_kallsyms_line *line)
{
	char *rest;

	line->address = strtoull(text, &rest, 16);
	if (rest == text || rest[0] != ' ' || !rest[1] || rest[2] != ' ' || !rest[3])
		return false;
	line->type = rest[1];
	rest += 3;
	line->name = strsep(&rest, "\t ");
	line->module = "";
	rest = rest ? rest + strspn(rest, "\t ") : NULL;
	if (rest && *rest++ == '[')
		line->module = strsep(&rest, "]");
	/* Absolute symbols, ARM's mapping symbols and local labels bound no function. */
	return !strchr("aA", line->type) && *line->name != '$' && !op_text_after(line->name, ".L");
}

/* Takes the next symbol off the text, which is cut up for that. False at the end. */
static bool next_symbol(char **text, struct op_kallsyms_line *line)
{
	while (*text)
		if (op_kallsyms_parse_line(strsep(text, "\n"), line))
			return true;
	return false;
}

static const char *start_of_line(const char *text, const char *within)
{
	const char *newline = memrchr(text, '\n', (size_t)(within - text));

	return newline ? newline + 1 : text;
}

/* The address in the line with that ending, or 0. */
static uint64_t find_address(const char *text, size_t size, const char *ending)
{
	const char *found = memmem(text, size, ending, strlen(ending));

	return found ? strtoull(start_of_line(text, found), NULL, 16) : 0;
}

/* Parses only the first symbol of each piece, since this delays the end of a short recording. */
static struct op_error *index_block(piece_index *index, char *text, uint32_t size, uint32_t offset)
{
	for (uint32_t done = 0, part; done < size; done += part) {
		char *rest = text + done;
		struct op_kallsyms_line first;

		part = fit_lines(rest, size - done, PIECE_SIZE);
		rest[part - 1] = '\0';
		if (next_symbol(&rest, &first))
			OP_TRY(op_vector_push(
				index, (struct piece){ first.address, offset + done, part }));
	}
	return NULL;
}

static struct op_error *index_core(struct op_kallsyms *kallsyms)
{
	char text[BLOCK_SIZE + 1], *tab = NULL;
	uint32_t offset = 0, size;

	for (; !tab && (size = read_lines(kallsyms->fd, offset, BLOCK_SIZE, text));
	     offset += size) {
		tab = strchr(text, '\t');
		if (tab)
			size = (uint32_t)(start_of_line(text, tab) - text);
		text[size] = '\0';
		if (!kallsyms->text_start)
			kallsyms->text_start = find_address(text, size, " _stext\n");
		if (!kallsyms->text_end)
			kallsyms->text_end = find_address(text, size, " _etext\n");
		if (!kallsyms->exec_start)
			kallsyms->exec_start = find_address(text, size, " begin_new_exec\n");
		OP_TRY(index_block(&kallsyms->core, text, size, offset));
	}
	kallsyms->modules_offset = offset;
	return NULL;
}

static struct op_error *index_modules(struct op_kallsyms *kallsyms)
{
	char text[PIECE_SIZE + 1];

	for (uint32_t offset = kallsyms->modules_offset, size;
	     (size = read_lines(kallsyms->fd, offset, PIECE_SIZE, text)); offset += size) {
		for (char *rest = text, *start; (start = strsep(&rest, "\n"));) {
			struct piece piece = { .offset = offset + (uint32_t)(start - text),
					       .size = (uint32_t)strlen(start) };
			struct op_kallsyms_line line;

			if (!op_kallsyms_parse_line(start, &line))
				continue;
			piece.address = line.address;
			OP_TRY(op_vector_push(&kallsyms->modules, piece));
		}
	}
	op_vector_sort(&kallsyms->modules, op_compare_keys);
	return NULL;
}

struct op_error *op_kallsyms_open(int fd, struct op_kallsyms **result)
{
	OP_AUTO(op_kallsyms_destroy) struct op_kallsyms *kallsyms = calloc(1, sizeof(*kallsyms));

	if (!kallsyms)
		return op_error_no_memory();
	kallsyms->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (kallsyms->fd < 0)
		return op_error_from_errno(errno, "cannot keep the kernel's symbols open");
	OP_TRY(index_core(kallsyms));
	*result = op_steal(kallsyms);
	return NULL;
}

void op_kallsyms_destroy(struct op_kallsyms *kallsyms)
{
	if (!kallsyms)
		return;
	op_close(&kallsyms->fd);
	op_vector_deinit(&kallsyms->core);
	op_vector_deinit(&kallsyms->modules);
	free(kallsyms);
}

void op_kallsyms_text(const struct op_kallsyms *kallsyms, uint64_t *start, uint64_t *end)
{
	*start = kallsyms->text_start;
	*end = kallsyms->text_end;
}

uint64_t op_kallsyms_exec_start(const struct op_kallsyms *kallsyms)
{
	return kallsyms->exec_start;
}

static bool is_section_mark(const char *name)
{
	return strcmp(name, "_stext") == 0 || strcmp(name, "_text") == 0 ||
	       op_text_ends_with(name, "_text_start") || op_text_ends_with(name, "_text_end");
}

static bool is_function(const struct op_kallsyms_line *line)
{
	return strchr("tTwW", line->type);
}

/* Of two names for one address, whether the line's is the one that people know. */
static bool is_better_name(const struct op_kallsyms_line *line,
			   const struct op_kernel_symbol *other)
{
	const char *name = line->name;

	if (is_function(line) != other->is_function)
		return is_function(line);
	if (is_section_mark(name) != is_section_mark(other->name))
		return !is_section_mark(name);
	/* A system call without arguments has one body for both of x86's tables. */
	if (!op_text_after(name, "__ia32_") != !op_text_after(other->name, "__ia32_"))
		return !op_text_after(name, "__ia32_");
	if ((line->type == 'T') != other->is_global)
		return line->type == 'T';
	if (strspn(name, "_") != strspn(other->name, "_"))
		return strspn(name, "_") < strspn(other->name, "_");
	return strcmp(name, other->name) < 0;
}

static void take_line(const struct op_kallsyms_line *line, struct op_kernel_symbol *symbol)
{
	symbol->address = line->address;
	symbol->is_function = is_function(line);
	symbol->is_global = line->type == 'T';
	*stpncpy(symbol->name, line->name, strnlen(line->name, sizeof(symbol->name) - 1)) = '\0';
	*stpncpy(symbol->module, line->module, strnlen(line->module, sizeof(symbol->module) - 1)) =
		'\0';
}

static bool search(int fd, const piece_index *index, uint64_t address,
		   struct op_kernel_symbol *symbol)
{
	size_t above = op_vector_count_up_to(index, address);
	bool found = false;

	symbol->end = above < index->count ? index->items[above].address : UINT64_MAX;
	while (above--) {
		const struct piece *piece = &index->items[above];
		char text[PIECE_SIZE + 1], *rest = text;
		struct op_kallsyms_line line;
		ssize_t got = pread(fd, text, piece->size, (off_t)piece->offset);

		text[OP_MAX(got, 0)] = '\0';
		while (next_symbol(&rest, &line)) {
			if (line.address > address) {
				symbol->end = OP_MIN(symbol->end, line.address);
				break;
			}
			if (!found || line.address > symbol->address ||
			    (line.address == symbol->address && is_better_name(&line, symbol)))
				take_line(&line, symbol);
			found = true;
		}
		/* The names for a piece's first address may begin in the piece before. */
		if (!found || symbol->address != piece->address)
			break;
	}
	return found;
}

bool op_kallsyms_find(struct op_kallsyms *kallsyms, uint64_t address,
		      struct op_kernel_symbol *symbol)
{
	if (address >= kallsyms->text_start && address < kallsyms->text_end)
		return search(kallsyms->fd, &kallsyms->core, address, symbol);
	/* Half an index is dropped, since each gap would lengthen the function before the gap. */
	if (!kallsyms->has_module_index && !op_succeeds(index_modules(kallsyms)))
		kallsyms->modules.count = 0;
	kallsyms->has_module_index = true;
	return search(kallsyms->fd, &kallsyms->modules, address, symbol);
}
