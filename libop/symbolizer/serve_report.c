// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Serves a report, which works through one image at a time. What the sandbox forbids, or the
 * symbolizer's account may not do, is asked of the report: to open, to download, to run objdump.
 */
#include <limits.h>

#include "libop/base/file.h"
#include "libop/base/table.h"
#include "libop/symbolizer/remote_image.h"
#include "libop/symbolizer/server.h"

static struct op_image *image;
/* The addresses of the image's source files that the report has been told of. */
static struct op_table source_files;
/* A server that is down would otherwise cost its timeout for each of the image's files. */
static bool has_download_failed;

static struct op_error *ask_report(const struct op_buffer *request, int fd,
				   struct op_protocol_message *answer)
{
	OP_TRY(op_protocol_send(OP_PROTOCOL_SOCKET, request, fd));
	OP_TRY(op_protocol_receive(OP_PROTOCOL_SOCKET, true, answer));
	return op_protocol_take_error(answer);
}

static struct op_error *open_file(int folder, const char *name, int *fd)
{
	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(OP_PROTOCOL_OPEN_FILE);
	OP_AUTO_MESSAGE struct op_protocol_message answer = OP_PROTOCOL_MESSAGE_INIT;

	op_buffer_append_varint(&request, folder != AT_FDCWD);
	op_buffer_append_string(&request, name);
	OP_TRY(ask_report(&request, -1, &answer));
	*fd = op_steal_fd(&answer.fd);
	return NULL;
}

static struct op_error *download(const char *build_id, bool executable, int *fd,
				 struct op_buffer *path)
{
	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(OP_PROTOCOL_DOWNLOAD);
	OP_AUTO_MESSAGE struct op_protocol_message answer = OP_PROTOCOL_MESSAGE_INIT;

	if (has_download_failed)
		return op_error_create(OP_ERROR_NOT_FOUND, "there is no debuginfod server");
	op_buffer_append_string(&request, build_id);
	op_buffer_append_varint(&request, executable);

	struct op_error *error = ask_report(&request, -1, &answer);

	/* An executable may just be too large, and the debug file is tried after it in any case. */
	has_download_failed = error && error->kind != OP_ERROR_NOT_FOUND && !executable;
	if (error)
		return error;
	op_buffer_append_text(path, op_cursor_string(&answer.fields));
	*fd = op_steal_fd(&answer.fd);
	return NULL;
}

static struct op_error *run_objdump(const char *const *command, int input, struct op_buffer *output,
				    int *status)
{
	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(OP_PROTOCOL_OBJDUMP);
	OP_AUTO_MESSAGE struct op_protocol_message answer = OP_PROTOCOL_MESSAGE_INIT;

	while (*command)
		op_buffer_append_string(&request, *command++);
	OP_TRY(ask_report(&request, input, &answer));
	*status = (int)op_cursor_varint(&answer.fields);
	op_buffer_append_text(output, op_cursor_string(&answer.fields));
	return op_buffer_check(output);
}

static struct op_error *open_installed(struct op_image_source *source, struct op_buffer *answer)
{
	OP_AUTO_CLOSE int fd = -1;
	char path[PATH_MAX];

	OP_TRY(op_debug_file_find_copy(&source->search, source->identity, &fd));

	ssize_t size = readlink(op_file_link_of(fd).path, path, sizeof(path) - 1);

	path[OP_MAX(size, 0)] = '\0';
	op_buffer_append_string(answer, path);
	source->fd = fd;
	source->search.folder = -1;
	return op_image_open(source, &image);
}

static struct op_error *serve_open(struct job *job)
{
	/* The image's search for debug files points into these two. */
	static struct op_buffer request_bytes;
	static const char **roots;
	struct op_cursor *request = &job->request.fields;
	/* Only the report can reach the image's folder, so any descriptor stands for the folder. */
	struct op_image_source source = {
		.fd = job->request.fd, .search = { .folder = STDOUT_FILENO, .open_file = open_file }
	};
	struct op_segment segments[OP_MAX_SEGMENTS];

	op_image_destroy(op_steal(image));
	free(op_steal(roots));
	op_buffer_deinit(&request_bytes);
	request_bytes = job->request.bytes;
	job->request.bytes = (struct op_buffer){ 0 };
	op_table_deinit(&source_files);
	source_files = OP_TABLE_INIT_SET(uintptr_t);
	has_download_failed = false;

	source.search.path = op_cursor_string(request);
	source.identity = op_cursor_string(request);
	source.origin = (enum op_image_origin)op_cursor_varint(request);
	source.embedded_offset = op_cursor_varint(request);
	source.search.download = op_cursor_varint(request) ? download : NULL;

	uint64_t size = op_cursor_varint(request);
	const void *bytes = op_cursor_take(request, size);

	if (!bytes || size > sizeof(segments))
		return op_error_create(OP_ERROR_INVALID, "%s has too many segments",
				       source.search.path);
	source.segments = memcpy(segments, bytes, (size_t)size);
	source.segment_count = (size_t)size / sizeof(*segments);
	OP_TRY(op_protocol_take_texts(request, &roots));
	source.search.roots = roots;
	return source.fd < 0 ? open_installed(&source, &job->answer) :
			       op_image_open(&source, &image);
}

static struct op_error *serve_debug_info(struct job *job)
{
	op_buffer_append_varint(&job->answer, op_image_has_debug_info(image));
	if (op_cursor_varint(&job->request.fields))
		op_image_units(image);
	return NULL;
}

static struct op_error *serve_symbols(struct job *job)
{
	struct op_symbols *symbols = op_image_symbols(image);

	while (op_cursor_left(&job->request.fields)) {
		uint64_t offset = op_cursor_varint(&job->request.fields), address = offset;
		struct op_symbol symbol;

		if (!symbols || !op_symbols_find(symbols, offset, &symbol))
			symbol = (struct op_symbol){ .name = "" };
		op_segments_address(image->layout.segments.items, image->layout.segments.count,
				    offset, &address);
		op_buffer_append_varint(&job->answer, address);
		op_buffer_append_string(&job->answer, symbol.name);
		op_buffer_append_varint(&job->answer, symbol.offset);
		op_buffer_append_varint(&job->answer, symbol.size);
		op_buffer_append_varint(&job->answer, symbol.synthetic);
	}
	return NULL;
}

static struct op_error *append_line(struct op_buffer *answer, const struct op_source_line *line)
{
	const struct op_source_file *file = line->file;
	bool is_new;

	if (!file || !*file->path) {
		op_buffer_append_varint(answer, 0);
		return NULL;
	}

	uint32_t number;

	OP_TRY(op_table_number(&source_files, &file, &number, &is_new));
	op_buffer_append_varint(answer, number + 1);
	if (is_new) {
		op_buffer_append_string(answer, file->path);
		op_buffer_append_string(answer, file->compilation_folder);
		op_buffer_append_varint(answer, file->md5 != NULL);
		if (file->md5)
			op_buffer_append(answer, file->md5, OP_MD5_SIZE);
	}
	op_buffer_append_varint(answer, line->line);
	return NULL;
}

/* Innermost first. Returns how many there are. */
static size_t find_frames(uint64_t offset, uint64_t detail,
			  struct op_source_frame frames[OP_MAX_INLINE_DEPTH])
{
	size_t depth =
		detail == OP_FRAMES_INNERMOST ? 0 : op_image_find_frames(image, offset, frames);

	if (detail == OP_FRAMES_ALL)
		return depth;

	struct op_source_frame only = { .function = "" };

	if (depth > 1)
		only.position = frames[depth - 1].position;
	else if (!op_image_find_line(image, offset, &only.position))
		return 0;
	frames[0] = only;
	return 1;
}

static struct op_error *serve_frames(struct job *job)
{
	struct op_source_frame frames[OP_MAX_INLINE_DEPTH];

	while (op_cursor_left(&job->request.fields)) {
		uint64_t offset = op_cursor_varint(&job->request.fields);
		size_t depth = find_frames(offset, op_cursor_varint(&job->request.fields), frames);

		op_buffer_append_varint(&job->answer, depth);
		while (depth--) {
			op_buffer_append_string(&job->answer, frames[depth].function);
			OP_TRY(append_line(&job->answer, &frames[depth].declaration));
			OP_TRY(append_line(&job->answer, &frames[depth].position));
			op_buffer_append_varint(&job->answer, frames[depth].position.discriminator);
		}
	}
	return NULL;
}

static struct op_error *serve_code(struct job *job)
{
	uint64_t offset = op_cursor_varint(&job->request.fields);
	uint64_t size = op_cursor_varint(&job->request.fields);
	const unsigned char *bytes = op_image_code(image, offset, size);

	if (bytes)
		op_buffer_append(&job->answer, bytes, (size_t)size);
	return NULL;
}

static struct op_error *serve_listing(struct job *job)
{
	OP_SCOPED(op_listing_deinit) struct op_listing listing = { 0 };
	OP_AUTO_FREE const char **words = NULL;
	uint64_t offset = op_cursor_varint(&job->request.fields);
	uint64_t size = op_cursor_varint(&job->request.fields);
	enum op_demangling demangling = (enum op_demangling)op_cursor_varint(&job->request.fields);

	OP_TRY(op_protocol_take_texts(&job->request.fields, &words));
	OP_TRY(op_image_disassemble(image, offset, size,
				    &(struct op_listing_options){ demangling, words, run_objdump },
				    &listing));
	op_buffer_append_string(&job->answer, listing.format);
	op_buffer_append_string(&job->answer, listing.section);
	op_vector_for_each(instruction, &listing.instructions) {
		op_buffer_append_varint(&job->answer, instruction->offset);
		op_buffer_append_varint(&job->answer, instruction->address);
		op_buffer_append_string(&job->answer, instruction->text);
	}
	return NULL;
}

struct op_error *serve_report(struct job *job)
{
	static job_server *const servers[] = {
		[OP_PROTOCOL_OPEN_IMAGE] = serve_open, [OP_PROTOCOL_DEBUG_INFO] = serve_debug_info,
		[OP_PROTOCOL_SYMBOLS] = serve_symbols, [OP_PROTOCOL_FRAMES] = serve_frames,
		[OP_PROTOCOL_CODE] = serve_code,       [OP_PROTOCOL_LISTING] = serve_listing,
	};
	uint64_t kind = job->request.kind;

	if (kind >= OP_COUNT_OF(servers) || !servers[kind] ||
	    (!image && kind != OP_PROTOCOL_OPEN_IMAGE))
		return op_error_create(OP_ERROR_INVALID,
				       "the symbolizer cannot serve that request");

	struct op_error *error = servers[kind](job);

	job->warning = image ? op_steal(image->warning.first) : NULL;
	return error;
}
