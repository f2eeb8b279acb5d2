// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbolizer/client.h"

#include <stdio.h>
#include <sys/stat.h>

#include "libop/base/clock.h"
#include "libop/base/cursor.h"
#include "libop/base/message.h"
#include "libop/base/table.h"
#include "libop/symbolizer/protocol.h"

void op_symbolizer_deinit(struct op_symbolizer *symbolizer)
{
	if (!symbolizer->pid)
		return;
	close(symbolizer->socket);
	symbolizer->launcher->end(symbolizer->pid);
	symbolizer->pid = 0;
}

static struct op_error *start(struct op_symbolizer *symbolizer)
{
	OP_TRY(symbolizer->launcher->start(&symbolizer->pid, &symbolizer->socket));
	op_message_set_timeout(symbolizer->socket, symbolizer->timeout_seconds ?
							   symbolizer->timeout_seconds :
							   READER_PATIENCE_SECONDS);
	return NULL;
}

static struct op_error *converse(struct op_symbolizer *symbolizer, const struct op_buffer *request,
				 int fd, struct op_buffer *answer)
{
	struct op_error *error = reader_message_send(symbolizer->socket, request, fd);

	if (!error)
		error = reader_message_receive(symbolizer->socket, answer, NULL);
	if (error)
		op_symbolizer_deinit(symbolizer);
	return error;
}

static uint64_t version_of(int fd)
{
	struct stat status = { 0 };

	fstat(fd, &status);

	const uint64_t version[] = { status.st_dev, status.st_ino, (uint64_t)status.st_size,
				     (uint64_t)op_timespec_ns(status.st_mtim),
				     (uint64_t)op_timespec_ns(status.st_ctim) };

	return op_hash_bytes(version, sizeof(version)) | 1;
}

static bool has_offended(const struct op_symbolizer *symbolizer, int fd)
{
	uint64_t version = fd >= 0 && symbolizer->bad_file_count ? version_of(fd) : 0;

	for (size_t i = 0; version && i < OP_COUNT_OF(symbolizer->bad_files); i++)
		if (symbolizer->bad_files[i] == version)
			return true;
	return false;
}

/* Replaces `message` with the answer. */
static struct op_error *ask(struct op_symbolizer *symbolizer, struct op_buffer *message, int fd)
{
	OP_AUTO_BUFFER struct op_buffer request = *message;
	OP_AUTO(op_error_destroy) struct op_error *error = NULL;

	*message = (struct op_buffer){ 0 };
	if (has_offended(symbolizer, fd))
		return op_error_create(OP_ERROR_INVALID,
				       "it has crashed or stalled the image reader before");
	/* A reader may have been killed, or filled up by other files, so this one has two tries. */
	for (int tries = 0; tries < 2 && (!error || error->kind != OP_ERROR_BUSY); tries++) {
		if (!symbolizer->pid)
			OP_TRY(start(symbolizer));
		op_error_destroy(error);
		error = converse(symbolizer, &request, fd, message);
		if (!error)
			return NULL;
	}
	if (fd >= 0)
		symbolizer->bad_files[symbolizer->bad_file_count++ %
				      OP_COUNT_OF(symbolizer->bad_files)] = version_of(fd);
	return op_steal(error);
}

static struct op_error *garbled(void)
{
	return op_error_create(OP_ERROR_INVALID, "the image reader's answer makes no sense");
}

static struct op_error *take_identity(struct op_cursor *answer, struct op_loaded_image *image)
{
	const char *identity = op_cursor_string(answer);
	uint32_t names_hash = (uint32_t)op_cursor_varint(answer);
	const char *name = op_cursor_string(answer);
	uint64_t count = op_cursor_varint(answer);
	size_t size = (size_t)OP_MIN(count, OP_MAX_SEGMENTS) * sizeof(struct op_segment);
	const void *segments = op_cursor_take(answer, size);

	if (!segments || count > OP_MAX_SEGMENTS || strlen(identity) >= sizeof(image->identity))
		return garbled();
	if (*image->identity && strcmp(image->identity, identity) != 0)
		return op_error_create(OP_ERROR_INVALID,
				       "the file there is another build (%s, not %s)", identity,
				       image->identity);
	if (image->names_hash && names_hash && image->names_hash != names_hash)
		return op_error_create(OP_ERROR_INVALID,
				       "the file there has the same code under other names");
	image->names_hash = names_hash;
	snprintf(image->identity, sizeof(image->identity), "%s", identity);
	snprintf(image->name, sizeof(image->name), "%s", name);
	free(image->segments);
	image->segments = malloc(size + 1);
	image->segment_count = image->segments ? (uint32_t)count : 0;
	if (!image->segments)
		return op_error_no_memory();
	memcpy(image->segments, segments, size);
	return NULL;
}

struct op_error *op_symbolizer_load(struct op_symbolizer *symbolizer, int fd, const char *path,
				    struct op_loaded_image *image)
{
	OP_AUTO_BUFFER struct op_buffer message = { 0 };

	image->has_names = false;
	op_buffer_append_varint(&message, READER_LOAD);
	op_buffer_append_varint(&message, image->embedded_offset);
	op_buffer_append_string(&message, path);
	OP_TRY(ask(symbolizer, &message, fd));

	struct op_cursor answer = op_cursor_over(message.bytes, message.size, false);
	uint64_t outcome = op_cursor_varint(&answer);
	const char *complaint = op_cursor_string(&answer);

	if (outcome != READER_UNREADABLE)
		OP_TRY(take_identity(&answer, image));
	image->has_names = outcome == READER_DONE;
	return *complaint ? op_error_create(OP_ERROR_INVALID, "%s", complaint) : NULL;
}

struct op_error *op_symbolizer_name(struct op_symbolizer *symbolizer,
				    const struct op_loaded_image *image, const uint64_t *offsets,
				    size_t count, op_name_visitor *visit, void *state)
{
	OP_AUTO_BUFFER struct op_buffer message = { 0 };

	op_buffer_append_varint(&message, READER_NAME);
	op_buffer_append_string(&message, image->identity);
	op_buffer_append_varint(&message, image->size);
	op_buffer_append_varint(&message, image->names_hash);
	op_buffer_append_varint(&message, image->embedded_offset);
	for (size_t i = 0; i < count; i++)
		op_buffer_append_varint(&message, offsets[i]);
	OP_TRY(ask(symbolizer, &message, -1));

	struct op_cursor answer = op_cursor_over(message.bytes, message.size, false);

	if (op_cursor_varint(&answer) == READER_NOT_LOADED)
		return op_error_create(OP_ERROR_NOT_FOUND, "the image reader does not have it");
	while (op_cursor_left(&answer)) {
		struct op_name name = { .offset = op_cursor_varint(&answer) };

		name.size = op_cursor_varint(&answer);
		name.text = op_cursor_string(&answer);
		if (answer.failed)
			return garbled();
		OP_TRY(visit(state, &name));
	}
	return NULL;
}

/* Sends a request about unwind tables. `answer` lies in `message`, behind the error text. */
static struct op_error *ask_of_tables(struct op_symbolizer *symbolizer, enum reader_request request,
				      const struct op_code_file *file, uint64_t number,
				      struct op_buffer *message, struct op_cursor *answer)
{
	op_buffer_append_varint(message, request);
	op_buffer_append_varint(message, file->version);
	op_buffer_append_string(message, file->path);
	op_buffer_append_varint(message, number);
	OP_TRY(ask(symbolizer, message, file->fd));
	*answer = op_cursor_over(message->bytes, message->size, false);

	const char *complaint = op_cursor_string(answer);

	return *complaint ? op_error_create(OP_ERROR_INVALID, "%s", complaint) : NULL;
}

struct op_error *op_symbolizer_rule(struct op_symbolizer *symbolizer,
				    const struct op_code_file *file, uint64_t offset,
				    struct op_unwind_stretch *stretch, struct op_unwind_rule *rule)
{
	OP_AUTO_BUFFER struct op_buffer message = { 0 };
	struct op_cursor answer = { 0 };

	OP_TRY(ask_of_tables(symbolizer, READER_RULES, file, offset, &message, &answer));
	stretch->start = op_cursor_varint(&answer);
	stretch->size = op_cursor_varint(&answer);

	size_t size = op_cursor_left(&answer);

	if (answer.failed || size > sizeof(*rule) || stretch->size > OP_UNWIND_LONGEST_STRETCH ||
	    stretch->start > INT64_MAX || offset - stretch->start >= stretch->size)
		return garbled();
	memset(rule, 0, sizeof(*rule));
	memcpy(rule, op_cursor_take(&answer, size), size);
	return op_unwind_rule_is_sound(rule) ? NULL : garbled();
}

struct op_error *op_symbolizer_compact_rows(struct op_symbolizer *symbolizer,
					    const struct op_code_file *file, uint64_t chunk,
					    struct op_compact_table **table)
{
	OP_AUTO_BUFFER struct op_buffer message = { 0 };
	struct op_cursor answer = { 0 };

	OP_TRY(ask_of_tables(symbolizer, READER_BRIEFS, file, chunk, &message, &answer));

	size_t size = op_cursor_left(&answer);
	OP_AUTO_FREE struct op_compact_table *copy = size ? malloc(size) : NULL;

	if (size && !copy)
		return op_error_no_memory();
	if (size &&
	    !op_compact_table_is_sound(memcpy(copy, answer.bytes + answer.offset, size), size))
		return garbled();
	*table = op_steal(copy);
	return NULL;
}
