// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/file/perf_kernel.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#include "daemon/system/kernel_map.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/symbols/kallsyms.h"

#define MOST_MODULES 4096
#define LARGEST_KALLSYMS ((size_t)256 << 20)
/* Old versions of perf let the kernel's mapping reach to the end of the address space. */
#define LARGEST_KERNEL (UINT64_C(256) << 20)
/* A kernel is moved by whole pages. */
#define SMALLEST_PAGE 4096

/* One source's symbols, at the addresses that it has for them. */
struct symbols {
	struct op_buffer text;
	/* The texts lie in `text`. */
	OP_VECTOR(struct op_kallsyms_line) core, modules;
	/* Only the running kernel lists its parts. The kernel proper is the first. */
	OP_VECTOR(struct kernel_part) parts;
};

static void symbols_deinit(struct symbols *symbols)
{
	op_buffer_deinit(&symbols->text);
	op_vector_deinit(&symbols->core);
	op_vector_deinit(&symbols->modules);
	op_vector_deinit(&symbols->parts);
}

void perf_kernel_deinit(struct perf_kernel *kernel)
{
	op_close(&kernel->given_kallsyms);
	op_vector_deinit(&kernel->modules);
}

/* perf gives a module as "[name]", or as the path of its file. False for anything else. */
static bool name_module(const char *path, struct perf_module *module)
{
	const char *name = *path == '[' ? path + 1 : op_file_base_name(path);
	const char *end = strstr(name, *path == '[' ? "]" : ".ko");

	snprintf(module->name, sizeof(module->name), "%.*s", end ? (int)(end - name) : 0, name);
	for (char *each = module->name; *each; each++)
		if (*each == '-' || (unsigned char)*each <= ' ')
			*each = '_';
	return *module->name;
}

struct op_error *perf_kernel_take_mapping(struct perf_kernel *kernel,
					  const struct op_perf_header *header,
					  const struct op_perf_mapping *mapping)
{
	const char *anchor = op_text_after(mapping->path, OP_PERF_KERNEL_PATH);
	struct perf_module module = { .start = mapping->start, .size = mapping->size };
	struct op_perf_build_id id = mapping->build_id;

	kernel->has_changed = true;
	if (anchor) {
		snprintf(kernel->anchor, sizeof(kernel->anchor), "%s", anchor);
		kernel->anchor_address = mapping->offset;
		kernel->end = mapping->start + mapping->size;
		kernel->build_id = id;
		return NULL;
	}
	if (!module.start || kernel->modules.count == MOST_MODULES ||
	    !name_module(mapping->path, &module))
		return NULL;
	if (!id.size)
		id = op_perf_header_build_id(header, mapping->path);
	op_perf_build_id_format(&id, module.identity);
	return op_vector_push(&kernel->modules, module);
}

static struct op_error *parse_symbols(struct symbols *symbols, const char *name)
{
	struct op_lines lines;

	OP_TRY(op_lines_init(&lines, &symbols->text, name));
	for (char *text; (text = op_lines_next(&lines));) {
		struct op_kallsyms_line line;
		struct kernel_part part;

		text = op_text_trim(text);
		if (kernel_part_parse(text, &part))
			OP_TRY(op_vector_push(&symbols->parts, part));
		else if (op_kallsyms_parse_line(text, &line) && line.address)
			OP_TRY(op_vector_push(*line.module ? &symbols->modules : &symbols->core,
					      line));
	}
	op_vector_sort(&symbols->core, op_compare_keys);
	return NULL;
}

static uint64_t address_of(const struct symbols *symbols, const char *name)
{
	op_vector_for_each(line, &symbols->core)
		if (!strcmp(line->name, name))
			return line->address;
	return 0;
}

/* How far the recorded kernel lay above these symbols. */
static uint64_t shift_of(const struct perf_kernel *kernel, const struct symbols *symbols)
{
	return kernel->anchor_address - address_of(symbols, kernel->anchor);
}

static struct op_error *check_marks(const struct perf_kernel *kernel, const struct symbols *symbols,
				    const char *name)
{
	if (!address_of(symbols, kernel->anchor) || !address_of(symbols, "_stext") ||
	    !address_of(symbols, "_etext"))
		return op_error_create(
			OP_ERROR_INVALID,
			"%s lacks the addresses of %s, _stext or _etext; only root can copy them from /proc/kallsyms, and a vmlinux must not be stripped",
			name, kernel->anchor);
	return NULL;
}

/* For symbols that no build id vouches for. Newer versions of perf record the kernel's size. */
static struct op_error *check_size(const struct perf_kernel *kernel, const struct symbols *symbols,
				   const char *name)
{
	uint64_t shift = shift_of(kernel, symbols), end = kernel->end - shift;
	bool is_size_known = kernel->end - kernel->anchor_address < LARGEST_KERNEL;

	op_vector_for_each(module, &kernel->modules)
		is_size_known &= module->start - kernel->end > 1;
	if (shift % SMALLEST_PAGE || (is_size_known && end != address_of(symbols, "_etext") &&
				      end != address_of(symbols, "_edata")))
		return op_error_create(OP_ERROR_INVALID, "%s is of another kernel", name);
	return NULL;
}

static struct op_error *read_kallsyms(const struct perf_kernel *kernel, int fd, const char *name,
				      struct symbols *symbols)
{
	lseek(fd, 0, SEEK_SET);
	OP_TRY(op_file_read_fd(fd, name, LARGEST_KALLSYMS, &symbols->text));
	OP_TRY(parse_symbols(symbols, name));
	return check_marks(kernel, symbols, name);
}

static struct op_error *read_vmlinux(const struct perf_kernel *kernel, struct finder *finder,
				     int fd, const char *name, struct symbols *symbols)
{
	OP_TRY(op_symbolizer_kallsyms(&finder->symbolizer, fd, name, &symbols->text));
	OP_TRY(parse_symbols(symbols, name));
	return check_marks(kernel, symbols, name);
}

/* One search for the symbols of the kernel proper. */
struct kernel_search {
	const struct perf_kernel *kernel;
	const struct op_perf_header *header;
	struct finder *finder;
	char identity[OP_IDENTITY_SIZE];
	struct symbols symbols;
	/* The symbols are of the recorded boot, and so those of its modules may be used too. */
	bool is_same_boot;
};

static struct op_error *use_given(struct kernel_search *search)
{
	const struct search_places *places = search->finder->places;
	const struct perf_kernel *kernel = search->kernel;
	const char *name = places->kallsyms ? places->kallsyms : "perf's copy of kallsyms";
	OP_AUTO_CLOSE int fd = -1;

	if (places->vmlinux) {
		name = places->vmlinux;
		OP_TRY(finder_open_named(search->finder, name, search->identity, &fd));
		OP_TRY(read_vmlinux(kernel, search->finder, fd, name, &search->symbols));
		return *search->identity ? NULL : check_size(kernel, &search->symbols, name);
	}
	OP_TRY(read_kallsyms(kernel, kernel->given_kallsyms, name, &search->symbols));
	search->is_same_boot = !shift_of(kernel, &search->symbols);
	return check_size(kernel, &search->symbols, name);
}

/* Without a build id, it must have the same release and size, and lie at the same address. */
static bool use_running(struct kernel_search *search)
{
	const struct perf_kernel *kernel = search->kernel;
	const char *release = search->header->release;
	struct symbols *symbols = &search->symbols;
	char identity[OP_IDENTITY_SIZE];
	struct utsname names = { 0 };

	uname(&names);
	kernel_running_identity(identity);
	if (*search->identity ? !op_perf_build_id_matches(search->identity, identity) :
				search->finder->is_other_host ||
					(*release && strcmp(release, names.release) != 0))
		return false;
	if (!op_succeeds(kernel_map_snapshot(&symbols->text)) ||
	    !op_succeeds(parse_symbols(symbols, "")) ||
	    !op_succeeds(check_marks(kernel, symbols, "")))
		return false;
	search->is_same_boot = !search->finder->is_other_host && !shift_of(kernel, symbols);
	if (*search->identity)
		return true;
	if (!search->is_same_boot || !op_succeeds(check_size(kernel, symbols, "")))
		return false;
	memcpy(search->identity, identity, OP_IDENTITY_SIZE);
	return true;
}

/* perf saves kallsyms once for each build, so its modules may be those of any earlier day. */
static bool use_cached(struct kernel_search *search)
{
	OP_AUTO_CLOSE int fd = finder_open_cached_kallsyms(search->finder, search->identity);

	return fd >= 0 && op_succeeds(read_kallsyms(search->kernel, fd, "", &search->symbols));
}

static bool use_installed(struct kernel_search *search)
{
	OP_AUTO_CLOSE int fd = *search->identity ?
				       finder_open_vmlinux(search->finder, search->identity,
							   search->header->release) :
				       -1;

	return fd >= 0 && op_succeeds(read_vmlinux(search->kernel, search->finder, fd, "vmlinux",
						   &search->symbols));
}

static struct op_error *find_symbols(struct kernel_search *search)
{
	static bool (*const ways[])(struct kernel_search *) = { use_running, use_cached,
								use_installed };

	if (!search->kernel->anchor_address)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"perf could not see where the kernel lay; record as root, with kernel.kptr_restrict at 1 or less");
	if (search->finder->places->vmlinux || search->kernel->given_kallsyms >= 0)
		return use_given(search);
	for (size_t i = 0; i < OP_COUNT_OF(ways); i++) {
		if (ways[i](search))
			return NULL;
		symbols_deinit(&search->symbols);
		search->is_same_boot = false;
	}
	return op_error_create(
		OP_ERROR_NOT_FOUND,
		"its symbols are not here; bring them with 'perf archive', or name them with --vmlinux or --kallsyms");
}

/* Where the symbols have that very module, or 0. */
static uint64_t place_of_module(const struct kernel_search *search,
				const struct perf_module *module)
{
	const struct symbols *symbols = &search->symbols;
	uint64_t lowest = UINT64_MAX;

	op_vector_for_each(part, &symbols->parts) {
		if (strcmp(part->name, module->name) != 0)
			continue;
		if (*module->identity)
			return op_perf_build_id_matches(module->identity, part->identity) ?
				       part->start :
				       0;
		return search->is_same_boot && part->start == module->start ? part->start : 0;
	}
	op_vector_for_each(line, &symbols->modules)
		if (strchr("tT", line->type) && !strcmp(line->module, module->name))
			lowest = OP_MIN(lowest, line->address);
	return search->is_same_boot && lowest - module->start < SMALLEST_PAGE ? module->start : 0;
}

static void append_line(struct op_buffer *text, const struct op_kallsyms_line *line, uint64_t shift)
{
	op_buffer_printf(text, "%" PRIx64 " %c %s", line->address + shift, line->type, line->name);
	if (*line->module)
		op_buffer_printf(text, "\t[%s]", line->module);
	op_buffer_append_text(text, "\n");
}

static void append_module(const struct kernel_search *search, const struct perf_module *module,
			  struct op_buffer *listing, struct op_buffer *lines)
{
	uint64_t place = place_of_module(search, module);
	struct kernel_part part = { .name = module->name,
				    .start = module->start,
				    .end = module->start + module->size,
				    .lacks_symbols = !place };

	memcpy(part.identity, module->identity, OP_IDENTITY_SIZE);
	kernel_part_format(&part, listing);
	op_vector_for_each(line, &search->symbols.modules)
		if (place && line->address - place < module->size &&
		    !strcmp(line->module, module->name))
			append_line(lines, line, module->start - place);
}

static struct op_error *write_snapshot(const struct kernel_search *search, int *result)
{
	const struct symbols *symbols = &search->symbols;
	struct kernel_part core = { .name = KERNEL_LABEL, .lacks_symbols = !symbols->core.count };
	OP_AUTO_BUFFER struct op_buffer listing = { 0 }, lines = { 0 };
	OP_AUTO_CLOSE int fd = memfd_create("kernel", MFD_CLOEXEC);
	uint64_t shift = shift_of(search->kernel, symbols);

	if (fd < 0)
		return op_error_from_errno(errno, "cannot keep its symbols");
	memcpy(core.identity, search->identity, OP_IDENTITY_SIZE);
	kernel_part_format(&core, &listing);
	op_vector_for_each(line, &symbols->core)
		append_line(&lines, line, shift);
	op_vector_for_each(module, &search->kernel->modules)
		append_module(search, module, &listing, &lines);
	OP_TRY(op_buffer_check(&listing));
	OP_TRY(op_buffer_check(&lines));
	OP_TRY(op_file_write_fd(fd, "its symbols", listing.bytes, listing.size));
	OP_TRY(op_file_write_fd(fd, "its symbols", lines.bytes, lines.size));
	*result = op_steal_fd(&fd);
	return NULL;
}

struct op_error *perf_kernel_snapshot(const struct perf_kernel *kernel,
				      const struct op_perf_header *header, struct finder *finder,
				      int *fd)
{
	struct kernel_search search = { kernel, header, .finder = finder };

	op_perf_build_id_format(kernel->build_id.size ? &kernel->build_id :
							&header->kernel_build_id,
				search.identity);

	struct op_error *error = find_symbols(&search);

	if (error)
		symbols_deinit(&search.symbols);
	error = op_error_first(write_snapshot(&search, fd), error);
	symbols_deinit(&search.symbols);
	return error;
}
