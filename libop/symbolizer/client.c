// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbolizer/client.h"

#include <stdio.h>
#include <sys/stat.h>

#include "libop/base/clock.h"
#include "libop/base/message.h"
#include "libop/base/table.h"
#include "libop/symbolizer/protocol.h"

struct op_error *op_symbolizer_start(struct op_symbolizer *symbolizer)
{
	int timeout = symbolizer->timeout_seconds;

	if (symbolizer->pid)
		return NULL;
	OP_TRY(symbolizer->launcher->start(&symbolizer->pid, &symbolizer->socket));
	op_message_set_timeout(symbolizer->socket, timeout ? timeout : OP_PROTOCOL_TIMEOUT_SECONDS);
	return NULL;
}

void op_symbolizer_deinit(struct op_symbolizer *symbolizer)
{
	if (!symbolizer->pid)
		return;
	close(symbolizer->socket);
	symbolizer->launcher->end(symbolizer->pid);
	symbolizer->pid = 0;
}

/* Never 0, which marks a free slot among the bad files. */
static uint64_t version_of(int fd)
{
	struct stat status = { 0 };

	fstat(fd, &status);

	const uint64_t version[] = { status.st_dev, status.st_ino, (uint64_t)status.st_size,
				     (uint64_t)op_timespec_ns(status.st_mtim),
				     (uint64_t)op_timespec_ns(status.st_ctim) };

	return op_hash_bytes(version, sizeof(version)) | 1;
}

static bool is_bad_file(const struct op_symbolizer *symbolizer, int fd)
{
	uint64_t version = fd >= 0 && symbolizer->bad_file_count ? version_of(fd) : 0;

	for (size_t i = 0; version && i < OP_COUNT_OF(symbolizer->bad_files); i++)
		if (symbolizer->bad_files[i] == version)
			return true;
	return false;
}

static struct op_error *ask(struct op_symbolizer *symbolizer, const struct op_buffer *request,
			    int fd, struct op_protocol_message *answer)
{
	OP_AUTO(op_error_destroy) struct op_error *error = NULL;

	if (is_bad_file(symbolizer, fd))
		return op_error_create(OP_ERROR_INVALID,
				       "it has crashed or stalled the symbolizer before");
	/* A crash gets a retry, since a kill or other files' memory may have caused it. */
	for (int tries = 0; tries < 2 && (!error || error->kind != OP_ERROR_BUSY); tries++) {
		OP_TRY(op_symbolizer_start(symbolizer));
		op_error_destroy(error);
		error = op_protocol_send(symbolizer->socket, request, fd);
		if (!error)
			error = op_protocol_receive(symbolizer->socket, false, answer);
		if (!error)
			return op_protocol_take_error(answer);
		op_symbolizer_deinit(symbolizer);
	}
	if (fd >= 0) {
		size_t slot = symbolizer->bad_file_count++ % OP_COUNT_OF(symbolizer->bad_files);

		symbolizer->bad_files[slot] = version_of(fd);
	}
	return op_steal(error);
}

static struct op_error *take_identity(struct op_cursor *answer, struct op_loaded_image *image)
{
	const char *identity = op_cursor_string(answer);
	uint32_t names_hash = (uint32_t)op_cursor_varint(answer);
	const char *name = op_cursor_string(answer);
	size_t size = op_cursor_left(answer), count = size / sizeof(struct op_segment);
	const void *segments = op_cursor_take(answer, size);

	if (!segments || count > OP_MAX_SEGMENTS || strlen(identity) >= sizeof(image->identity))
		return op_protocol_garbled();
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
	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(OP_PROTOCOL_LOAD);
	OP_AUTO_MESSAGE struct op_protocol_message answer = OP_PROTOCOL_MESSAGE_INIT;

	image->has_names = false;
	op_buffer_append_varint(&request, image->embedded_offset);
	op_buffer_append_varint(&request, image->owner);
	op_buffer_append_string(&request, path);
	OP_TRY(ask(symbolizer, &request, fd, &answer));

	bool has_names = op_cursor_varint(&answer.fields);

	OP_TRY(take_identity(&answer.fields, image));
	image->has_names = has_names;
	return *answer.warning ? op_error_create(OP_ERROR_INVALID, "%s", answer.warning) : NULL;
}

struct op_error *op_symbolizer_find_function(struct op_symbolizer *symbolizer, int fd,
					     const char *path, const char *name,
					     unsigned int *elf_machine, op_function_visitor *visit,
					     void *state)
{
	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(OP_PROTOCOL_FIND_FUNCTION);
	OP_AUTO_MESSAGE struct op_protocol_message answer = OP_PROTOCOL_MESSAGE_INIT;

	op_buffer_append_string(&request, path);
	op_buffer_append_string(&request, name);
	OP_TRY(ask(symbolizer, &request, fd, &answer));
	*elf_machine = (unsigned int)op_cursor_varint(&answer.fields);
	while (op_cursor_left(&answer.fields)) {
		uint64_t fit = op_cursor_varint(&answer.fields);
		struct op_found_function function = { .fit = (enum op_function_fit)fit };

		function.offset = op_cursor_varint(&answer.fields);
		function.address = op_cursor_varint(&answer.fields);
		function.name = op_cursor_string(&answer.fields);
		if (answer.fields.failed || fit > OP_FUNCTION_IS_SIMILAR)
			return op_protocol_garbled();
		OP_TRY(visit(state, &function));
	}
	return NULL;
}

struct op_error *op_symbolizer_identify(struct op_symbolizer *symbolizer, int fd, const char *path,
					uint32_t *elf_machine, char identity[OP_IDENTITY_SIZE])
{
	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(OP_PROTOCOL_IDENTIFY);
	OP_AUTO_MESSAGE struct op_protocol_message answer = OP_PROTOCOL_MESSAGE_INIT;

	op_buffer_append_string(&request, path);
	OP_TRY(ask(symbolizer, &request, fd, &answer));
	*elf_machine = (uint32_t)op_cursor_varint(&answer.fields);
	snprintf(identity, OP_IDENTITY_SIZE, "%s", op_cursor_string(&answer.fields));
	return NULL;
}

struct op_error *op_symbolizer_kallsyms(struct op_symbolizer *symbolizer, int fd, const char *path,
					struct op_buffer *text)
{
	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(OP_PROTOCOL_KALLSYMS);
	OP_AUTO_MESSAGE struct op_protocol_message answer = OP_PROTOCOL_MESSAGE_INIT;

	op_buffer_append_string(&request, path);
	OP_TRY(ask(symbolizer, &request, fd, &answer));
	op_buffer_append_text(text, op_cursor_string(&answer.fields));
	return op_buffer_check(text);
}

struct op_error *op_symbolizer_name(struct op_symbolizer *symbolizer,
				    const struct op_loaded_image *image, const uint64_t *offsets,
				    size_t count, op_name_visitor *visit, void *state)
{
	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(OP_PROTOCOL_NAME);
	OP_AUTO_MESSAGE struct op_protocol_message answer = OP_PROTOCOL_MESSAGE_INIT;

	op_buffer_append_string(&request, image->identity);
	op_buffer_append_varint(&request, image->size);
	op_buffer_append_varint(&request, image->names_hash);
	op_buffer_append_varint(&request, image->embedded_offset);
	op_buffer_append_varint(&request, image->owner);
	for (size_t i = 0; i < count; i++)
		op_buffer_append_varint(&request, offsets[i]);
	OP_TRY(ask(symbolizer, &request, -1, &answer));
	while (op_cursor_left(&answer.fields)) {
		struct op_name name = { .offset = op_cursor_varint(&answer.fields) };

		name.size = op_cursor_varint(&answer.fields);
		name.text = op_cursor_string(&answer.fields);
		if (answer.fields.failed)
			return op_protocol_garbled();
		OP_TRY(visit(state, &name));
	}
	return NULL;
}

static struct op_error *ask_of_tables(struct op_symbolizer *symbolizer, enum op_protocol_kind kind,
				      const struct op_code_file *file, uint64_t number,
				      struct op_protocol_message *answer)
{
	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(kind);

	op_buffer_append_varint(&request, file->version);
	op_buffer_append_string(&request, file->path);
	op_buffer_append_varint(&request, number);
	return ask(symbolizer, &request, file->fd, answer);
}

struct op_error *op_symbolizer_rule(struct op_symbolizer *symbolizer,
				    const struct op_code_file *file, uint64_t offset,
				    struct op_unwind_stretch *stretch, struct op_unwind_rule *rule)
{
	OP_AUTO_MESSAGE struct op_protocol_message answer = OP_PROTOCOL_MESSAGE_INIT;

	OP_TRY(ask_of_tables(symbolizer, OP_PROTOCOL_RULE, file, offset, &answer));
	stretch->start = op_cursor_varint(&answer.fields);
	stretch->size = op_cursor_varint(&answer.fields);

	size_t size = op_cursor_left(&answer.fields);
	const void *bytes = op_cursor_take(&answer.fields, size);

	if (!bytes || size > sizeof(*rule) || stretch->size > OP_UNWIND_LONGEST_STRETCH ||
	    stretch->start > INT64_MAX || offset - stretch->start >= stretch->size)
		return op_protocol_garbled();
	memset(rule, 0, sizeof(*rule));
	memcpy(rule, bytes, size);
	return op_unwind_rule_is_sound(rule) ? NULL : op_protocol_garbled();
}

struct op_error *op_symbolizer_compact_rows(struct op_symbolizer *symbolizer,
					    const struct op_code_file *file, uint64_t chunk,
					    struct op_compact_table **table)
{
	OP_AUTO_MESSAGE struct op_protocol_message answer = OP_PROTOCOL_MESSAGE_INIT;

	OP_TRY(ask_of_tables(symbolizer, OP_PROTOCOL_COMPACT_ROWS, file, chunk, &answer));

	size_t size = op_cursor_left(&answer.fields);
	const void *bytes = op_cursor_take(&answer.fields, size);
	OP_AUTO_FREE struct op_compact_table *copy = size ? malloc(size) : NULL;

	if (size && !copy)
		return op_error_no_memory();
	if (size && !op_compact_table_is_sound(memcpy(copy, bytes, size), size))
		return op_protocol_garbled();
	*table = op_steal(copy);
	return NULL;
}
