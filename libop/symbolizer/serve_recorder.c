// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Serves a recorder, which comes back to the same images again and again. Their symbol tables are
 * kept, which holds no file open. Their unwind tables do hold files, and are kept only while in
 * use.
 */
#include <poll.h>
#include <sys/stat.h>

#include "libop/base/clock.h"
#include "libop/base/memory.h"
#include "libop/elf/identity.h"
#include "libop/symbolizer/server.h"
#include "libop/symbols/symbols.h"
#include "libop/unwind/tables.h"

#define MOST_LOADED 256
/* An eighth of the process's own limit, which leaves room to parse the next image. */
#define MOST_SYMBOL_BYTES OP_MIN(op_memory_installed() / 16, UINT64_C(256) << 20)
#define MOST_OPEN 64
#define IDLE_MS 1000

struct loaded {
	/* NULL in a free slot. */
	struct op_identity *identity;
	/* A stripped copy has the same identity, and another size. */
	struct stat status;
	uint32_t names_hash;
	uint64_t embedded_offset;
	uint64_t owner;
	/* NULL if they could not be read. */
	struct op_symbols *symbols;
	uint64_t last_use;
};

struct open_file {
	uint64_t version;
	/* NULL in a free slot. */
	struct op_unwind_tables *tables;
	int64_t used_ns;
};

static struct loaded images[MOST_LOADED];
static uint64_t uses;
static struct open_file files[MOST_OPEN];

static struct loaded *use(struct loaded *loaded)
{
	loaded->last_use = ++uses;
	return loaded;
}

static struct loaded *find_by_identity(const char *identity, uint64_t size, uint64_t names_hash,
				       uint64_t offset, uint64_t owner)
{
	for (struct loaded *each = images; each < images + MOST_LOADED; each++)
		if (each->identity && (uint64_t)each->status.st_size == size &&
		    each->names_hash == names_hash && each->embedded_offset == offset &&
		    each->owner == owner && strcmp(each->identity->text, identity) == 0)
			return use(each);
	return NULL;
}

/* Saves hashing the content of a file without a build id again. */
static struct loaded *find_by_status(const struct stat *status, uint64_t offset, uint64_t owner)
{
	for (struct loaded *each = images; each < images + MOST_LOADED; each++)
		if (each->identity && each->status.st_dev == status->st_dev &&
		    each->status.st_ino == status->st_ino && each->embedded_offset == offset &&
		    each->owner == owner && each->status.st_size == status->st_size &&
		    op_timespec_ns(each->status.st_ctim) == op_timespec_ns(status->st_ctim))
			return use(each);
	return NULL;
}

/* Lets go of the coldest images until the others are within both limits, and gives a free slot. */
static struct loaded *make_room(void)
{
	for (;;) {
		struct loaded *coldest = NULL, *vacant = NULL;
		uint64_t bytes = 0;

		for (struct loaded *each = images; each < images + MOST_LOADED; each++) {
			bytes += op_symbols_bytes(each->symbols);
			if (!each->identity)
				vacant = each;
			else if (!coldest || each->last_use < coldest->last_use)
				coldest = each;
		}
		if (!coldest || (vacant && bytes <= MOST_SYMBOL_BYTES))
			return vacant;
		free(op_steal(coldest->identity));
		op_symbols_destroy(op_steal(coldest->symbols));
	}
}

/* An image whose symbols cannot be read is loaded all the same, with a warning. */
static struct op_error *load(struct job *job, struct loaded **result)
{
	uint64_t offset = op_cursor_varint(&job->request.fields);
	uint64_t owner = op_cursor_varint(&job->request.fields);
	const char *path = op_cursor_string(&job->request.fields);
	OP_AUTO_FREE struct op_identity *identity = malloc(sizeof(*identity));
	struct loaded fresh = { .embedded_offset = offset, .owner = owner };
	int fd = job->request.fd;

	if (fstat(fd, &fresh.status) == 0 &&
	    (*result = find_by_status(&fresh.status, offset, owner)))
		return NULL;
	OP_TRY(identity ? op_identity_read(fd, path, offset, identity) : op_error_no_memory());
	fresh.names_hash = op_identity_hash_names(fd);
	*result = find_by_identity(identity->text, (uint64_t)fresh.status.st_size, fresh.names_hash,
				   offset, owner);
	if (*result)
		return NULL;
	fresh.identity = op_steal(identity);
	*result = make_room();
	**result = fresh;
	use(*result);

	struct op_warning warning = { 0 };
	struct op_error *error = op_symbols_load(fd, path, offset, &warning, &(*result)->symbols);

	job->warning = op_error_first(error, warning.first);
	op_memory_return_spare();
	return NULL;
}

struct op_error *serve_load(struct job *job)
{
	struct loaded *loaded = NULL;

	OP_TRY(load(job, &loaded));
	op_buffer_append_varint(&job->answer, loaded->symbols != NULL);
	op_buffer_append_string(&job->answer, loaded->identity->text);
	op_buffer_append_varint(&job->answer, loaded->names_hash);
	op_buffer_append_string(&job->answer, loaded->identity->name);
	op_buffer_append(&job->answer, loaded->identity->segments,
			 loaded->identity->segment_count * sizeof(struct op_segment));
	return NULL;
}

struct op_error *serve_name(struct job *job)
{
	struct op_cursor *request = &job->request.fields;
	const char *identity = op_cursor_string(request);
	uint64_t size = op_cursor_varint(request);
	uint64_t names_hash = op_cursor_varint(request);
	uint64_t offset = op_cursor_varint(request);
	struct loaded *loaded =
		find_by_identity(identity, size, names_hash, offset, op_cursor_varint(request));
	struct op_symbol symbol, last = { 0 };

	if (!loaded)
		return op_error_create(OP_ERROR_NOT_FOUND, "the symbolizer does not have it");
	while (loaded->symbols && op_cursor_left(request)) {
		if (!op_symbols_find(loaded->symbols, op_cursor_varint(request), &symbol) ||
		    (symbol.offset == last.offset && symbol.size == last.size))
			continue;
		op_buffer_append_varint(&job->answer, symbol.offset);
		op_buffer_append_varint(&job->answer, symbol.size);
		op_buffer_append_string(&job->answer, symbol.name);
		last = symbol;
	}
	return NULL;
}

/* The slot that has that version open, or else the coldest slot, emptied for it. */
static struct open_file *find_file(uint64_t version)
{
	struct open_file *coldest = files;

	for (struct open_file *file = files; file < files + MOST_OPEN; file++) {
		if (file->tables && file->version == version)
			return file;
		if (file->used_ns < coldest->used_ns)
			coldest = file;
	}
	op_unwind_tables_destroy(coldest->tables);
	*coldest = (struct open_file){ .version = version };
	return coldest;
}

static void append_rule(struct op_unwind_tables *tables, uint64_t offset, struct op_buffer *answer)
{
	struct op_unwind_rule rule;
	struct op_unwind_stretch stretch = op_unwind_tables_find(tables, offset, &rule);

	op_buffer_append_varint(answer, stretch.start);
	op_buffer_append_varint(answer, stretch.size);
	op_buffer_append(answer, &rule, op_unwind_rule_size(rule.saved_count));
}

struct op_error *serve_unwind_tables(struct job *job)
{
	struct open_file *file = find_file(op_cursor_varint(&job->request.fields));
	const char *path = op_cursor_string(&job->request.fields);
	uint64_t number = op_cursor_varint(&job->request.fields);

	if (!file->tables)
		OP_TRY(op_unwind_tables_open(job->request.fd, path, &file->tables));
	if (job->request.kind == OP_PROTOCOL_RULE)
		append_rule(file->tables, number, &job->answer);
	else
		op_unwind_tables_append_compact(file->tables, number, &job->answer);
	file->used_ns = op_clock_ns(CLOCK_MONOTONIC);
	return NULL;
}

/* Returns whether any file stays open. */
static bool close_idle_files(void)
{
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	bool any = false;

	for (struct open_file *file = files; file < files + MOST_OPEN; file++) {
		if (now_ns - file->used_ns >= IDLE_MS * OP_NS_PER_MS)
			op_unwind_tables_destroy(op_steal(file->tables));
		any |= file->tables != NULL;
	}
	return any;
}

void await_request(void)
{
	while (close_idle_files() &&
	       poll(&(struct pollfd){ OP_PROTOCOL_SOCKET, POLLIN, 0 }, 1, IDLE_MS) == 0)
		;
}
