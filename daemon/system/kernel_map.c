// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/system/kernel_map.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "daemon/system/broker.h"
#include "libop/base/file.h"
#include "libop/base/string_pool.h"
#include "libop/base/text.h"
#include "libop/base/vector.h"
#include "libop/symbols/kallsyms.h"

/* A BPF function is a part of its own. The part has this name until kallsyms gives it another. */
#define BPF_PART "[bpf]"
#define KERNEL_NOTES "/sys/kernel/notes"
#define LACKS_SYMBOLS "unnamed"
#define LARGEST_KALLSYMS ((size_t)256 << 20)

/* The answer to a question about one address, kept since each search reads the file. */
struct verdict {
	uint64_t address;
	bool holds;
};

struct kernel_map {
	/* Lines of "part NAME START SIZE IDENTITY", for the kernel, modules and BPF functions. */
	struct op_buffer listing;
	/* Of the modules' names and places, and of which BPF programs are loaded. */
	uint64_t hash;
	/* The kernel proper comes first. The names lie in `listing` or in `names`. */
	OP_VECTOR(struct kernel_part) parts;
	struct op_kallsyms *symbols;
	struct op_string_pool names;
	/* Of struct verdict. */
	struct op_table return_labels, interrupt_entries;
	uint64_t exec_start, exec_end;
	bool is_live;
};

void kernel_part_format(const struct kernel_part *part, struct op_buffer *listing)
{
	op_buffer_printf(listing, "part %s %" PRIx64 " %" PRIx64 " %s%s\n", part->name, part->start,
			 part->end - part->start, *part->identity ? part->identity : "-",
			 part->lacks_symbols ? " " LACKS_SYMBOLS : "");
}

bool kernel_part_parse(char *line, struct kernel_part *part)
{
	char *fields = (char *)op_text_after(line, "part ");
	uint64_t size;

	*part = (struct kernel_part){ .name = strsep(&fields, " ") };
	_Static_assert(OP_IDENTITY_SIZE > 143, "the width below");
	if (!fields || sscanf(fields, "%" SCNx64 " %" SCNx64 " %143s", &part->start, &size,
			      part->identity) != 3)
		return false;
	if (*part->identity == '-')
		*part->identity = '\0';
	part->end = part->start + size;
	part->lacks_symbols = op_text_ends_with(fields, " " LACKS_SYMBOLS);
	return true;
}

static void read_identity(const char *notes_path, char identity[OP_IDENTITY_SIZE])
{
	OP_AUTO_BUFFER struct op_buffer notes = { 0 };

	if (!notes_path || !op_succeeds(op_file_read(AT_FDCWD, notes_path, 65536, &notes)) ||
	    !op_notes_identity(op_cursor_over(notes.bytes, notes.size, OP_HOST_BIG_ENDIAN), 4,
			       identity))
		*identity = '\0';
}

void kernel_running_identity(char identity[OP_IDENTITY_SIZE])
{
	read_identity(KERNEL_NOTES, identity);
}

static void append_part(struct op_buffer *text, const char *name, uint64_t start, uint64_t size,
			const char *notes_path)
{
	struct kernel_part part = { .name = name, .start = start, .end = start + size };

	read_identity(notes_path, part.identity);
	kernel_part_format(&part, text);
}

static void append_bpf_parts(struct op_buffer *text)
{
	OP_AUTO_BUFFER struct op_buffer functions = { 0 };

	broker_list_bpf(false, &functions);
	for (struct op_cursor list = op_cursor_over(functions.bytes, functions.size, false);
	     op_cursor_left(&list);) {
		uint64_t address = op_cursor_varint(&list);
		uint64_t size = op_cursor_varint(&list);

		if (address && size)
			append_part(text, BPF_PART, address, size, NULL);
	}
}

/* Returns a hash of the modules. `listing` may be NULL, which saves reading the build ids. */
static uint64_t list_modules(struct op_buffer *listing)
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
		if (listing) {
			OP_AUTO_FREE char *notes =
				op_text_format("/sys/module/%s/notes/.note.gnu.build-id", name);

			append_part(listing, name, start, size, notes);
		}
	}
	return hash;
}

uint64_t kernel_modules_hash(void)
{
	return list_modules(NULL);
}

static uint64_t bpf_programs_hash(void)
{
	OP_AUTO_BUFFER struct op_buffer programs = { 0 };

	broker_list_bpf(true, &programs);
	return op_hash_bytes(op_buffer_text(&programs), programs.size);
}

/* Lists the running kernel's parts, and opens a copy of kallsyms that goes with them. */
static struct op_error *open_running_kernel(struct op_buffer *listing, uint64_t *hash,
					    int *kallsyms)
{
	append_part(listing, KERNEL_LABEL, 0, 0, KERNEL_NOTES);

	size_t modules_at = listing->size;

	*hash = list_modules(listing) + bpf_programs_hash();

	/* A module without a build id looks the same after a rebuild, so no kept copy will do. */
	bool lacks_identity = strstr(op_buffer_text(listing) + modules_at, " -\n");

	append_bpf_parts(listing);
	OP_TRY(op_buffer_check(listing));
	return broker_kernel_symbols(
		lacks_identity ? 0 : *hash + op_hash_bytes(listing->bytes, listing->size),
		kallsyms);
}

struct op_error *kernel_map_snapshot(struct op_buffer *text)
{
	OP_AUTO_BUFFER struct op_buffer copy = { 0 };
	OP_AUTO_CLOSE int kallsyms = -1;

	OP_TRY(open_running_kernel(text, &(uint64_t){ 0 }, &kallsyms));
	lseek(kallsyms, 0, SEEK_SET);
	OP_TRY(op_file_read_fd(kallsyms, "the kernel's symbols", LARGEST_KALLSYMS, &copy));

	const char *heading_end = strchr(op_buffer_text(&copy), '\n');

	op_buffer_append_text(text, heading_end ? heading_end + 1 : "");
	return op_buffer_check(text);
}

bool kernel_map_is_stale(const struct kernel_map *map)
{
	return map->is_live && list_modules(NULL) + bpf_programs_hash() != map->hash;
}

/* Reads the start of a snapshot, up to and beyond the end of its listing. */
static struct op_error *read_listing(int snapshot, struct op_buffer *text)
{
	const char *line;
	char piece[4096];

	do {
		ssize_t size = pread(snapshot, piece, sizeof(piece), (off_t)text->size);

		if (size <= 0)
			return size ? op_error_from_errno(errno,
							  "cannot read the kernel's symbols") :
				      NULL;
		op_buffer_append(text, piece, (size_t)size);
		OP_TRY(op_buffer_check(text));
		line = memmem(piece, (size_t)size, "\npart ", strlen("\npart "));
	} while (line && text->size < LARGEST_KALLSYMS);
	return NULL;
}

static struct op_error *add_part(struct kernel_map *map, char *line)
{
	struct kernel_part part;

	if (!kernel_part_parse(line, &part))
		return op_error_create(OP_ERROR_INVALID, "the line for %s is damaged", part.name);
	part.is_module = map->parts.count;
	return op_vector_push(&map->parts, part);
}

static void find_exec(struct kernel_map *map)
{
	struct op_kernel_symbol symbol;

	map->exec_start = op_kallsyms_exec_start(map->symbols);
	if (map->exec_start && op_kallsyms_find(map->symbols, map->exec_start, &symbol))
		map->exec_end = symbol.end;
}

struct op_error *kernel_map_load(int snapshot, struct kernel_map **result)
{
	OP_AUTO(kernel_map_destroy) struct kernel_map *map = calloc(1, sizeof(*map));
	OP_AUTO_CLOSE int copy = -1;
	uint64_t start, end;

	if (!map)
		return op_error_no_memory();
	map->return_labels = map->interrupt_entries = OP_TABLE_INIT_KEYED(struct verdict, address);
	map->is_live = snapshot < 0;
	OP_TRY(map->is_live ? open_running_kernel(&map->listing, &map->hash, &copy) :
			      read_listing(snapshot, &map->listing));
	for (char *rest = map->listing.bytes; rest && op_text_after(rest, "part ");)
		OP_TRY(add_part(map, strsep(&rest, "\n")));
	OP_TRY(op_kallsyms_open(map->is_live ? copy : snapshot, &map->symbols));
	op_kallsyms_text(map->symbols, &start, &end);
	if (!map->parts.count || (start >= end && !map->parts.items[0].lacks_symbols))
		return op_error_create(
			OP_ERROR_PERMISSION,
			"the kernel hides its addresses; record as root, with kernel.kptr_restrict at 1 or less");
	map->parts.items[0].start = start;
	map->parts.items[0].end = end;
	find_exec(map);
	*result = op_steal(map);
	return NULL;
}

void kernel_map_destroy(struct kernel_map *map)
{
	if (!map)
		return;
	op_buffer_deinit(&map->listing);
	op_vector_deinit(&map->parts);
	op_kallsyms_destroy(map->symbols);
	op_string_pool_deinit(&map->names);
	op_table_deinit(&map->return_labels);
	op_table_deinit(&map->interrupt_entries);
	free(map);
}

const struct kernel_part *kernel_map_core(const struct kernel_map *map)
{
	return map->parts.items;
}

/* A copy that lives as long as the map, or NULL without memory. */
static const char *keep_name(struct kernel_map *map, const char *name)
{
	uint32_t id;

	return op_succeeds(op_string_pool_add(&map->names, name, &id)) ?
		       op_string_pool_text(&map->names, id) :
		       NULL;
}

/* The part that kallsyms puts a symbol in, or NULL. */
static struct kernel_part *find_part(struct kernel_map *map, const struct op_kernel_symbol *symbol)
{
	bool is_bpf = strcmp(symbol->module, "bpf") == 0;

	op_vector_for_each(part, &map->parts) {
		if (is_bpf ? part->start == symbol->address :
			     strcmp(part->is_module ? part->name : "", symbol->module) == 0)
			return part;
	}
	return NULL;
}

bool kernel_map_find(struct kernel_map *map, uint64_t address, struct kernel_place *place)
{
	for (size_t i = 1; !map->is_live && i < map->parts.count; i++) {
		*place = (struct kernel_place){ .part = &map->parts.items[i] };
		if (place->part->lacks_symbols && address >= place->part->start &&
		    address < place->part->end)
			return true;
	}

	struct op_kernel_symbol symbol;
	struct kernel_part *part =
		op_kallsyms_find(map->symbols, address, &symbol) ? find_part(map, &symbol) : NULL;

	if (!part || symbol.address < part->start || address >= part->end ||
	    (part->is_module && !symbol.is_function))
		return false;

	const char *name = symbol.is_function ? keep_name(map, symbol.name) : NULL;

	if (name && strcmp(part->name, BPF_PART) == 0)
		part->name = name;
	*place = (struct kernel_place){ part, name, symbol.address - part->start,
					OP_MIN(symbol.end, part->end) - symbol.address };
	return true;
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

/* The assembly code that saves the registers. In a call chain, the interrupted PC comes next. */
static bool is_in_interrupt_entry(struct kernel_map *map, uint64_t address)
{
	static const char *const patterns[] = {
		/* x86 */
		"asm_sysvec_*", "asm_exc_*", "asm_*_interrupt", "asm_fred_entrypoint_kernel",
		/* AArch64 */
		"el1h_64_irq", "el1h_64_fiq", "el1h_64_sync", "el1h_64_error",
		/* ARM */
		"__irq_svc", "__dabt_svc", "__pabt_svc",
		/* RISC-V */
		"handle_exception"
	};
	struct op_kernel_symbol symbol;

	if (!op_kallsyms_find(map->symbols, address, &symbol))
		return false;
	for (size_t i = 0; i < OP_COUNT_OF(patterns); i++)
		if (fnmatch(patterns[i], symbol.name, 0) == 0)
			return true;
	return false;
}

static bool ask_once(struct kernel_map *map, struct op_table *verdicts, uint64_t address,
		     bool (*question)(struct kernel_map *map, uint64_t address))
{
	bool is_new;
	struct verdict *verdict = op_table_insert(verdicts, &address, &is_new);

	if (verdict && is_new)
		verdict->holds = question(map, address);
	return verdict && verdict->holds;
}

uint64_t kernel_map_frame_address(struct kernel_map *map, uint64_t address)
{
	/* Thumb's return addresses are odd, so the address before one is the label itself. */
	if (kernel_map_core(map)->end > UINT32_MAX || address % 4 != 3)
		return address;
	return address + ask_once(map, &map->return_labels, address + 1, starts_return_label);
}

bool kernel_map_is_interrupt_entry(struct kernel_map *map, uint64_t address)
{
	const struct kernel_part *core = kernel_map_core(map);

	return address >= core->start && address < core->end &&
	       ask_once(map, &map->interrupt_entries, address, is_in_interrupt_entry);
}

bool kernel_map_is_in_exec(const struct kernel_map *map, uint64_t address)
{
	return address >= map->exec_start && address < map->exec_end;
}
