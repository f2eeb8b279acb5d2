// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The image reader: the only part of the recorder that parses object files, which any user can
 * craft. It has no privilege, is given each file as a descriptor, and can be killed at any time.
 */
#include <sys/stat.h>

#include "cli/message.h"
#include "libop/base/clock.h"
#include "libop/base/cursor.h"
#include "libop/base/memory.h"
#include "libop/elf/identity.h"
#include "libop/symbolizer/confine.h"
#include "libop/symbolizer/protocol.h"
#include "libop/symbolizer/rules.h"
#include "libop/symbols/symbols.h"

#define MOST_LOADED 256
#define SPARE_BYTES (256 << 10)

struct loaded {
	struct op_identity identity;
	/* A stripped copy has the same identity, and another size. */
	struct stat status;
	uint32_t names_hash;
	uint64_t embedded_offset;
	struct op_symbols *symbols;
	uint64_t last_use;
};

static struct loaded shelf[MOST_LOADED];
static uint64_t uses;

static struct loaded *use(struct loaded *loaded)
{
	loaded->last_use = ++uses;
	return loaded;
}

static struct loaded *find_by_identity(const char *identity, uint64_t size, uint64_t names_hash,
				       uint64_t offset)
{
	for (struct loaded *each = shelf; each < shelf + MOST_LOADED; each++)
		if (each->last_use && (uint64_t)each->status.st_size == size &&
		    each->names_hash == names_hash && each->embedded_offset == offset &&
		    strcmp(each->identity.text, identity) == 0)
			return use(each);
	return NULL;
}

/* Saves hashing a file that has no build id again. */
static struct loaded *find_by_version(const struct stat *status, uint64_t offset)
{
	for (struct loaded *each = shelf; each < shelf + MOST_LOADED; each++)
		if (each->last_use && each->status.st_dev == status->st_dev &&
		    each->status.st_ino == status->st_ino && each->embedded_offset == offset &&
		    each->status.st_size == status->st_size &&
		    op_timespec_ns(each->status.st_ctim) == op_timespec_ns(status->st_ctim))
			return use(each);
	return NULL;
}

static struct loaded *vacate_coldest(void)
{
	struct loaded *coldest = shelf;

	for (struct loaded *each = shelf; each < shelf + MOST_LOADED; each++)
		if (each->last_use < coldest->last_use)
			coldest = each;
	op_symbols_destroy(op_steal(coldest->symbols));
	return use(coldest);
}

/* Can give both an image and an error, which then concerns its symbols. */
static struct op_error *load(int fd, const char *path, uint64_t offset, struct loaded **loaded)
{
	struct op_identity identity;
	struct stat status = { 0 };

	if (fstat(fd, &status) == 0 && (*loaded = find_by_version(&status, offset)))
		return NULL;
	OP_TRY(op_identity_read_at(fd, path, offset, &identity));

	uint32_t names_hash = op_identity_hash_names(fd);

	if ((*loaded =
		     find_by_identity(identity.text, (uint64_t)status.st_size, names_hash, offset)))
		return NULL;
	*loaded = vacate_coldest();
	(*loaded)->identity = identity;
	(*loaded)->status = status;
	(*loaded)->names_hash = names_hash;
	(*loaded)->embedded_offset = offset;
	OP_TRY(op_symbols_load(fd, path, offset, &(*loaded)->symbols));
	op_memory_return_spare();
	return op_symbols_take_warning((*loaded)->symbols);
}

static void answer_load(struct op_cursor *request, int fd, struct op_buffer *answer)
{
	uint64_t offset = op_cursor_varint(request);
	struct loaded *loaded = NULL;
	OP_AUTO(op_error_destroy)
	struct op_error *error = load(fd, op_cursor_string(request), offset, &loaded);

	op_buffer_append_varint(answer, !loaded		? READER_UNREADABLE :
					loaded->symbols ? READER_DONE :
							  READER_NO_NAMES);
	op_buffer_append_string(answer, error ? error->message : "");
	if (!loaded)
		return;
	op_buffer_append_string(answer, loaded->identity.text);
	op_buffer_append_varint(answer, loaded->names_hash);
	op_buffer_append_string(answer, loaded->identity.name);
	op_buffer_append_varint(answer, loaded->identity.segment_count);
	op_buffer_append(answer, loaded->identity.segments,
			 loaded->identity.segment_count * sizeof(struct op_segment));
}

static void answer_name(struct op_cursor *request, struct op_buffer *answer)
{
	const char *identity = op_cursor_string(request);
	uint64_t size = op_cursor_varint(request);
	uint64_t names_hash = op_cursor_varint(request);
	struct loaded *loaded =
		find_by_identity(identity, size, names_hash, op_cursor_varint(request));
	struct op_symbol symbol, last = { 0 };

	op_buffer_append_varint(answer, loaded ? READER_DONE : READER_NOT_LOADED);
	while (loaded && loaded->symbols && op_cursor_left(request)) {
		if (!op_symbols_find(loaded->symbols, op_cursor_varint(request), &symbol) ||
		    (symbol.offset == last.offset && symbol.size == last.size))
			continue;
		op_buffer_append_varint(answer, symbol.offset);
		op_buffer_append_varint(answer, symbol.size);
		op_buffer_append_string(answer, symbol.name);
		last = symbol;
	}
}

static bool serve_request(void)
{
	OP_AUTO_BUFFER struct op_buffer message = { 0 };
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };
	OP_AUTO_CLOSE int fd = -1;

	rules_await_request();
	if (!op_succeeds(reader_message_receive(READER_SOCKET, &message, &fd)))
		return false;

	struct op_cursor request = op_cursor_over(message.bytes, message.size, false);
	uint64_t kind = op_cursor_varint(&request);

	/* In case those who would end us have been killed. */
	alarm(2 * READER_PATIENCE_SECONDS);
	if (kind == READER_LOAD)
		answer_load(&request, fd, &answer);
	else if (kind == READER_RULES || kind == READER_BRIEFS)
		rules_answer(&request, kind == READER_BRIEFS, fd, &answer);
	else
		answer_name(&request, &answer);
	op_close(&fd);
	alarm(0);
	return op_succeeds(reader_message_send(READER_SOCKET, &answer, -1));
}

int main(void)
{
	struct op_error *error = reader_confine();

	op_memory_keep_spare(SPARE_BYTES);
	while (!error && serve_request())
		;
	/* There is nothing to tidy up, and a sanitizer's search for leaks would be refused. */
	_exit(cli_finish(error, 1));
}
