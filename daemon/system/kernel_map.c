// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/system/kernel_map.h"

/*
 * A snapshot is a line "part NAME START SIZE IDENTITY" for the kernel, then for each module
 * and each BPF function, followed by /proc/kallsyms.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "daemon/process/image.h"
#include "daemon/system/broker.h"
#include "libop/base/file.h"
#include "libop/base/string_pool.h"
#include "libop/base/text.h"
#include "libop/base/vector.h"
#include "libop/elf/sorted.h"
#include "libop/symbols/kallsyms_file.h"

/* A BPF function is a part of its own, which takes its name from kallsyms. */
#define BPF_TAG "[bpf]"
#define LARGEST_SNAPSHOT ((size_t)256 << 20)

struct module_symbol {
	struct kallsyms_symbol symbol;
	uint32_t part;
};

struct caller {
	uint64_t address;
	bool precedes_return_label;
};

struct kernel_map {
	/* The lines of the parts. Those of the symbols follow, or are in one of the next two. */
	struct op_buffer text;
	struct op_buffer own_symbols;
	struct kallsyms_file *kept;
	/* The modules' lines become `symbols` when the first is needed. */
	struct kallsyms_text core, modules;
	OP_VECTOR(struct kernel_part) parts;
	OP_VECTOR(struct module_symbol) symbols;
	struct op_string_pool names;
	/* Of struct caller. */
	struct op_table callers;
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
	op_error_destroy(broker_read_proc(&modules, "modules"));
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
	return hash + broker_list_bpf_functions(text ? append_bpf_function : NULL, text);
}

static uint64_t list_parts(struct op_buffer *text)
{
	append_part(text, KERNEL_LABEL, 0, 0, "/sys/kernel/notes");
	return list_modules(text);
}

struct op_error *kernel_map_snapshot(struct op_buffer *text)
{
	OP_AUTO_BUFFER struct op_buffer kallsyms = { 0 };

	list_parts(text);
	OP_TRY(broker_read_proc(&kallsyms, "kallsyms"));
	op_buffer_append(text, op_buffer_text(&kallsyms), kallsyms.size);
	return op_buffer_check(text);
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

/* Leaves what follows them in `core`. */
static struct op_error *parse_parts(struct kernel_map *map)
{
	char *rest = map->text.bytes;

	while (rest && op_text_after(rest, "part "))
		OP_TRY(parse_part(map, strsep(&rest, "\n") + strlen("part ")));
	map->core.start = map->core.end = op_buffer_text(&map->text) + map->text.size;
	if (rest)
		map->core.start = rest;
	return NULL;
}

/* Without an identity, a module that was built again and loaded in its old place looks the same. */
static bool are_modules_known(const struct kernel_map *map)
{
	op_vector_for_each(part, &map->parts)
		if (part->is_module && !*part->identity && strcmp(part->name, BPF_TAG) != 0)
			return false;
	return true;
}

static bool open_kept_symbols(struct kernel_map *map, uint64_t version)
{
	OP_AUTO_CLOSE int fd = -1;

	return op_succeeds(broker_kernel_symbols(version, &fd)) &&
	       op_succeeds(kallsyms_file_open(fd, &map->kept));
}

static struct op_error *read_running_kernel(struct kernel_map *map)
{
	map->modules_hash = list_parts(&map->text);
	OP_TRY(op_buffer_check(&map->text));

	uint64_t version = map->modules_hash + op_hash_bytes(map->text.bytes, map->text.size);

	OP_TRY(parse_parts(map));
	if (are_modules_known(map) && open_kept_symbols(map, version))
		return NULL;
	OP_TRY(broker_read_proc(&map->own_symbols, "kallsyms"));
	map->core.start = op_buffer_text(&map->own_symbols);
	map->core.end = map->core.start + map->own_symbols.size;
	return NULL;
}

static struct op_error *read_snapshot(struct kernel_map *map, int snapshot)
{
	OP_TRY(op_file_read_fd(snapshot, "the kernel's symbols", LARGEST_SNAPSHOT, &map->text));
	return parse_parts(map);
}

struct op_error *kernel_map_load(int snapshot, struct kernel_map **result)
{
	OP_AUTO(kernel_map_destroy) struct kernel_map *map = calloc(1, sizeof(*map));

	if (!map)
		return op_error_no_memory();
	map->callers = OP_TABLE_INIT_KEYED(struct caller, address);
	map->is_live = snapshot < 0;
	OP_TRY(map->is_live ? read_running_kernel(map) : read_snapshot(map, snapshot));
	map->modules = map->kept ? map->kept->modules : kallsyms_split(&map->core);

	uint64_t start =
		map->kept ? map->kept->text_start : kallsyms_address_of(map->core, "_stext");
	uint64_t end = map->kept ? map->kept->text_end : kallsyms_address_of(map->core, "_etext");

	if (!map->parts.count || start >= end)
		return op_error_create(
			OP_ERROR_PERMISSION,
			"the kernel hides its addresses; record as root, with kernel.kptr_restrict at 1 or less");
	map->parts.items[0].start = start;
	map->parts.items[0].end = end;
	*result = op_steal(map);
	return NULL;
}

void kernel_map_destroy(struct kernel_map *map)
{
	if (!map)
		return;
	op_buffer_deinit(&map->text);
	op_buffer_deinit(&map->own_symbols);
	kallsyms_file_destroy(map->kept);
	op_string_pool_deinit(&map->names);
	op_table_deinit(&map->callers);
	op_vector_deinit(&map->parts);
	op_vector_deinit(&map->symbols);
	free(map);
}

const struct kernel_part *kernel_map_core(const struct kernel_map *map)
{
	return map->parts.items;
}

/* NULL means no memory. */
static const char *keep_name(struct kernel_map *map, const char *name)
{
	uint32_t id;

	return op_succeeds(op_string_pool_add(&map->names, name, &id)) ?
		       op_string_pool_text(&map->names, id) :
		       NULL;
}

/* A module's symbols are listed together, so the last answer is nearly always the next. */
static uint32_t find_module(const struct kernel_map *map, const char *tag, uint32_t *last)
{
	for (size_t i = 0; i < map->parts.count; i++) {
		uint32_t part = (uint32_t)((*last + i) % map->parts.count);
		const char *rest =
			op_text_after(tag + strspn(tag, "["), map->parts.items[part].name);

		if (part && rest && *rest == ']')
			return *last = part;
	}
	return OP_NONE;
}

static uint32_t adopt_bpf_function(struct kernel_map *map, const struct kallsyms_symbol *symbol)
{
	op_vector_for_each(part, &map->parts) {
		if (part->start == symbol->address && strcmp(part->name, BPF_TAG) == 0) {
			part->name = symbol->name;
			return (uint32_t)(part - map->parts.items);
		}
	}
	return OP_NONE;
}

/* Without memory for all of them there are none, since a gap would lengthen the one before it. */
static void read_modules(struct kernel_map *map)
{
	struct kallsyms_line line;
	uint32_t last_module = 0;

	while (kallsyms_next(&map->modules, &line)) {
		struct module_symbol entry = { line.symbol, OP_NONE };

		entry.symbol.name = keep_name(map, line.symbol.name);
		if (entry.symbol.name && line.tag)
			entry.part = strcmp(line.tag, BPF_TAG) == 0 ?
					     adopt_bpf_function(map, &entry.symbol) :
					     find_module(map, line.tag, &last_module);
		entry.symbol.is_function &= entry.part != OP_NONE;
		if (!entry.symbol.name || !op_succeeds(op_vector_push(&map->symbols, entry))) {
			map->symbols.count = 0;
			map->modules.start = map->modules.end;
		}
	}
	op_vector_sort(&map->symbols, kallsyms_compare);
}

/* kallsyms has no sizes: a function reaches to the next symbol, or to the end of its part. */
static bool place_in(const struct kernel_part *part, struct kallsyms_symbol symbol, uint64_t next,
		     uint64_t address, struct kernel_place *place)
{
	uint64_t end = OP_MIN(next, part->end);

	if (symbol.address < part->start || address >= end)
		return false;
	*place = (struct kernel_place){ part, symbol.is_function ? symbol.name : NULL,
					symbol.address - part->start, end - symbol.address };
	return true;
}

static bool find_in_modules(struct kernel_map *map, uint64_t address, struct kernel_place *place)
{
	if (map->modules.start < map->modules.end)
		read_modules(map);

	const struct module_symbol *symbols = map->symbols.items;
	size_t above = op_vector_count_up_to(&map->symbols, address);

	return above && symbols[above - 1].symbol.is_function &&
	       place_in(&map->parts.items[symbols[above - 1].part], symbols[above - 1].symbol,
			above < map->symbols.count ? symbols[above].symbol.address : UINT64_MAX,
			address, place);
}

bool kernel_map_find(struct kernel_map *map, uint64_t address, struct kernel_place *place)
{
	const struct kernel_part *core = kernel_map_core(map);
	struct kallsyms_line line;
	uint64_t next;

	if (address < core->start || address >= core->end)
		return find_in_modules(map, address, place);
	if (map->kept ? !kallsyms_file_find(map->kept, address, &line, &next) :
			!kallsyms_find(map->core, address, &line, &next))
		return false;
	line.symbol.name = keep_name(map, line.symbol.name);
	return place_in(core, line.symbol, next, address, place);
}

/* ARM's entry code loads one of these into the link register, and then jumps to a function. */
static bool starts_return_label(struct kernel_map *map, uint64_t address)
{
	static const char *const labels[] = { "ret_fast_syscall", "__ret_fast_syscall",
					      "__sys_trace_return", "ret_from_exception",
					      "ret_from_fork" };
	struct kernel_place place;

	if (!kernel_map_find(map, address, &place) || !place.name ||
	    place.part->start + place.name_offset != address)
		return false;
	for (size_t i = 0; i < OP_COUNT_OF(labels); i++)
		if (strcmp(place.name, labels[i]) == 0)
			return true;
	return false;
}

uint64_t kernel_map_frame_address(struct kernel_map *map, uint64_t address)
{
	bool is_new;

	/* Thumb's return addresses are odd, so that one less is the label already. */
	if (kernel_map_core(map)->end > UINT32_MAX || address % 4 != 3)
		return address;

	struct caller *caller = op_table_insert(&map->callers, &address, &is_new);

	if (caller && is_new)
		caller->precedes_return_label = starts_return_label(map, address + 1);
	return address + (caller && caller->precedes_return_label);
}
