// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/commit/kernel_map.h"

/*
 * A snapshot is a line "part NAME START SIZE IDENTITY" for the kernel, then for each module
 * and each BPF function, followed by /proc/kallsyms.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "daemon/attribute/image.h"
#include "daemon/opener.h"
#include "libop/base/file.h"
#include "libop/base/table.h"
#include "libop/base/text.h"
#include "libop/base/vector.h"

/* A BPF function is a part of its own, which takes its name from kallsyms. */
#define BPF_TAG "[bpf]"
#define LARGEST_SNAPSHOT ((size_t)256 << 20)

struct kernel_symbol {
	uint64_t address;
	const char *name;
	/* OP_NONE for a symbol that only ends the one before it. */
	uint32_t part;
	bool is_global;
};

struct kernel_map {
	/* Holds the names. */
	struct op_buffer text;
	OP_VECTOR(struct kernel_part) parts;
	OP_VECTOR(struct kernel_symbol) symbols;
	bool is_live;
	uint64_t modules_hash;
};

static void append_part(struct op_buffer *text, const char *name, uint64_t start, uint64_t size,
			const char *notes_path)
{
	OP_AUTO_BUFFER struct op_buffer notes = { 0 };
	char identity[OP_IDENTITY_SIZE];
	bool known = notes_path && op_succeeds(op_file_read(AT_FDCWD, notes_path, 65536, &notes)) &&
		     op_identity_from_notes(notes.bytes, notes.size, identity);

	op_buffer_printf(text, "part %s %" PRIx64 " %" PRIx64 " %s\n", name, start, size,
			 known ? identity : "-");
}

static void append_bpf_function(void *text, uint64_t address, uint32_t size)
{
	append_part(text, BPF_TAG, address, size, NULL);
}

/* Returns a hash of the modules' names and places, and describes them if `text` is not NULL. */
static uint64_t list_modules(struct op_buffer *text)
{
	OP_AUTO_BUFFER struct op_buffer modules = { 0 };
	uint64_t hash = 0, start, size;
	char name[64];

	/* A kernel without modules has no such file. */
	op_error_destroy(opener_read_proc(&modules, "modules"));
	for (char *rest = modules.bytes; rest;) {
		if (sscanf(strsep(&rest, "\n"), "%63s %" SCNu64 " %*s %*s %*s %" SCNx64, name,
			   &size, &start) != 3)
			continue;
		hash = hash * 31 + op_hash_bytes(name, strlen(name)) + start;
		if (text) {
			OP_AUTO_FREE char *notes =
				op_text_format("/sys/module/%s/notes/.note.gnu.build-id", name);

			append_part(text, name, start, size, notes);
		}
	}
	return hash + opener_list_bpf_functions(text ? append_bpf_function : NULL, text);
}

static struct op_error *take_snapshot(struct op_buffer *text, uint64_t *modules_hash)
{
	OP_AUTO_BUFFER struct op_buffer kallsyms = { 0 };

	append_part(text, KERNEL_LABEL, 0, 0, "/sys/kernel/notes");
	*modules_hash = list_modules(text);
	OP_TRY(opener_read_proc(&kallsyms, "kallsyms"));
	op_buffer_append(text, op_buffer_text(&kallsyms), kallsyms.size);
	return op_buffer_check(text);
}

struct op_error *kernel_map_snapshot(struct op_buffer *text)
{
	return take_snapshot(text, &(uint64_t){ 0 });
}

bool kernel_map_is_stale(const struct kernel_map *map)
{
	return map->is_live && list_modules(NULL) != map->modules_hash;
}

static struct op_error *parse_part(struct kernel_map *map, char *fields)
{
	struct kernel_part part = { .name = strsep(&fields, " "), .is_module = map->parts.count };
	uint64_t size;

	_Static_assert(OP_IDENTITY_SIZE > 143, "the width below");
	if (!fields ||
	    sscanf(fields, "%" SCNx64 " %" SCNx64 " %143s", &part.start, &size, part.identity) != 3)
		return op_error_create(OP_ERROR_INVALID, "the line for %s is damaged", part.name);
	if (*part.identity == '-')
		*part.identity = '\0';
	part.end = part.start + size;
	return op_vector_push(&map->parts, part);
}

/* A module's symbols are listed together, so the last answer is nearly always the next. */
static uint32_t find_module(const struct kernel_map *map, char *tag, uint32_t *last)
{
	const char *name = tag + strspn(tag, "[");

	tag[strcspn(tag, "]")] = '\0';
	for (size_t i = 0; i < map->parts.count; i++) {
		uint32_t part = (uint32_t)((*last + i) % map->parts.count);

		if (part && strcmp(map->parts.items[part].name, name) == 0)
			return *last = part;
	}
	return OP_NONE;
}

static uint32_t adopt_bpf_function(struct kernel_map *map, const struct kernel_symbol *symbol)
{
	op_vector_for_each(part, &map->parts) {
		if (part->start == symbol->address && strcmp(part->name, BPF_TAG) == 0) {
			part->name = symbol->name;
			return (uint32_t)(part - map->parts.items);
		}
	}
	return OP_NONE;
}

/* "ADDRESS TYPE NAME", and for a module a tab and "[MODULE]". */
static struct op_error *parse_symbol(struct kernel_map *map, char *line, uint32_t *last_module)
{
	char *rest;
	struct kernel_symbol symbol = { .address = strtoull(line, &rest, 16) };

	if (!map->parts.count || strnlen(rest, 4) < 4 || rest[1] == 'a' || rest[1] == 'A')
		return NULL;

	char type = rest[1];

	rest += 3;
	symbol.name = strsep(&rest, "\t");
	symbol.is_global = type == 'T';
	if (rest)
		symbol.part = strcmp(rest, BPF_TAG) == 0 ? adopt_bpf_function(map, &symbol) :
							   find_module(map, rest, last_module);
	/* ARM's mapping symbols and assemblers' local labels are no functions. */
	if (*symbol.name == '$' || op_text_after(symbol.name, ".L"))
		return NULL;
	if (!rest && strcmp(symbol.name, "_stext") == 0)
		map->parts.items[0].start = symbol.address;
	if (!rest && strcmp(symbol.name, "_etext") == 0)
		map->parts.items[0].end = symbol.address;
	if (!strchr("tTwW", type))
		symbol.part = OP_NONE;
	return op_vector_push(&map->symbols, symbol);
}

static bool is_section_mark(const char *name)
{
	return strcmp(name, "_stext") == 0 || strcmp(name, "_text") == 0 ||
	       op_text_ends_with(name, "_text_start") || op_text_ends_with(name, "_text_end");
}

/* Of the names for one address, the one that people know comes last. */
static int compare_symbols(const void *left, const void *right)
{
	const struct kernel_symbol *a = left, *b = right;

	if (a->address != b->address)
		return OP_COMPARE(a->address, b->address);
	if ((a->part == OP_NONE) != (b->part == OP_NONE))
		return a->part == OP_NONE ? -1 : 1;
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

static struct op_error *parse(struct kernel_map *map)
{
	uint32_t last_module = 0;

	for (char *rest = map->text.bytes; rest;) {
		char *line = strsep(&rest, "\n");

		if (op_text_after(line, "part "))
			OP_TRY(parse_part(map, line + strlen("part ")));
		else
			OP_TRY(parse_symbol(map, line, &last_module));
	}
	if (!map->parts.count || map->parts.items[0].start >= map->parts.items[0].end)
		return op_error_create(
			OP_ERROR_PERMISSION,
			"the kernel hides its addresses; record as root, with kernel.kptr_restrict at 1 or less");
	op_vector_sort(&map->symbols, compare_symbols);
	return NULL;
}

struct op_error *kernel_map_load(int snapshot, struct kernel_map **result)
{
	OP_AUTO(kernel_map_destroy) struct kernel_map *map = calloc(1, sizeof(*map));

	if (!map)
		return op_error_no_memory();
	map->is_live = snapshot < 0;
	OP_TRY(snapshot >= 0 ? op_file_read_fd(snapshot, "the kernel's symbols", LARGEST_SNAPSHOT,
					       &map->text) :
			       take_snapshot(&map->text, &map->modules_hash));
	OP_TRY(parse(map));
	*result = op_steal(map);
	return NULL;
}

void kernel_map_destroy(struct kernel_map *map)
{
	if (!map)
		return;
	op_buffer_deinit(&map->text);
	op_vector_deinit(&map->parts);
	op_vector_deinit(&map->symbols);
	free(map);
}

const struct kernel_part *kernel_map_core(const struct kernel_map *map)
{
	return map->parts.items;
}

/* kallsyms has no sizes: a function reaches to the next symbol, or to the end of its part. */
bool kernel_map_find(const struct kernel_map *map, uint64_t address, struct kernel_place *place)
{
	const struct kernel_symbol *symbols = map->symbols.items;
	size_t low = 0, high = map->symbols.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (symbols[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return false;

	const struct kernel_symbol *symbol = &symbols[low - 1];
	const struct kernel_part *part =
		&map->parts.items[symbol->part == OP_NONE ? 0 : symbol->part];
	uint64_t end =
		low < map->symbols.count ? OP_MIN(symbols[low].address, part->end) : part->end;

	if (symbol->address < part->start || address >= end)
		return false;
	*place = (struct kernel_place){ part, symbol->part == OP_NONE ? NULL : symbol->name,
					symbol->address - part->start, end - symbol->address };
	return true;
}
