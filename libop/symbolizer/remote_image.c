// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbolizer/remote_image.h"

#include <elf.h>
#include <errno.h>
#include <sys/wait.h>

#include "libop/base/file.h"
#include "libop/base/message.h"
#include "libop/base/privilege.h"
#include "libop/base/text.h"
#include "libop/elf/debuginfod.h"
#include "libop/symbolizer/protocol.h"

#define TIMEOUT_SECONDS 600
/* Of the symbolizer's requests for one of ours. That is far more than an image needs. */
#define MOST_REQUESTS 1000

/* In a build tree, the reports are in pp/ and the symbolizer is in libop/. Or NULL. */
static char *find_uninstalled(void)
{
	OP_AUTO_FREE char *own = realpath("/proc/self/exe", NULL);
	struct stat ours, theirs;

	if (!own || stat(own, &ours) < 0)
		return NULL;
	own[op_file_base_name(own) - own] = '\0';

	OP_AUTO_FREE char *path = op_text_format("%s../libop/" OP_SYMBOLIZER_PROGRAM, own);

	if (!path || !op_text_ends_with(own, "/pp/") || lstat(path, &theirs) < 0 ||
	    theirs.st_uid != ours.st_uid)
		return NULL;
	return op_steal(path);
}

static struct op_error *start(pid_t *pid, int *socket)
{
	OP_AUTO_FREE char *program = find_uninstalled();

	if (!program)
		OP_TRY(op_file_installed_path(OP_LIBEXECDIR "/" OP_SYMBOLIZER_PROGRAM, &program));
	return op_peer_start(program, OP_PROTOCOL_FOR_REPORT, pid, socket);
}

struct op_symbolizer op_symbolizer_for_report(void)
{
	static const struct op_symbolizer_launcher launcher = { start, op_peer_end };

	return (struct op_symbolizer){ .launcher = &launcher, .timeout_seconds = TIMEOUT_SECONDS };
}

void op_remote_image_deinit(struct op_remote_image *image)
{
	op_vector_deinit(&image->granted);
	op_vector_deinit(&image->source_files);
	op_arena_deinit(&image->texts);
	op_buffer_deinit(&image->answer);
}

/* The size is checked first, since reading a file of /proc can have effects. */
int op_open_elf_file(const char *path, struct stat *status)
{
	OP_AUTO_CLOSE int fd = -1;
	char magic[SELFMAG];

	if (!op_succeeds(op_file_open_regular(AT_FDCWD, path, &fd)) || fstat(fd, status) < 0 ||
	    !status->st_size || status->st_size > (off_t)1 << 40 ||
	    pread(fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
		return -1;
	return op_steal_fd(&fd);
}

static struct op_error *grant_file(struct op_remote_image *image, struct op_cursor *request,
				   int *fd)
{
	bool is_beside_image = op_cursor_varint(request) && image->folder;
	const char *name = op_cursor_string(request);
	OP_AUTO_FREE char *path =
		is_beside_image ? op_text_format("%s/%s", image->folder, name) : strdup(name);
	struct op_granted_file file;
	OP_AUTO_CLOSE int opened = path ? op_open_elf_file(path, &file.status) : -1;

	if (opened < 0)
		return op_error_create(OP_ERROR_NOT_FOUND, "%s is no ELF file", name);
	OP_TRY(op_arena_keep(&image->texts, path, &file.path));
	OP_TRY(op_arena_keep(&image->texts, name, &file.name));
	OP_TRY(op_vector_push(&image->granted, file));
	*fd = op_steal_fd(&opened);
	return NULL;
}

static struct op_error *download(struct op_cursor *request, struct op_buffer *answer, int *fd)
{
	const char *build_id = op_cursor_string(request);

	if (build_id[strspn(build_id, "0123456789abcdef")])
		return op_error_create(OP_ERROR_NOT_FOUND, "%s is no build id", build_id);
	OP_TRY(op_debuginfod_download(build_id, op_cursor_varint(request), fd, answer));
	op_buffer_append_string(answer, "");
	return NULL;
}

static struct op_error *run_objdump(struct op_protocol_message *request, struct op_buffer *answer)
{
	OP_AUTO_BUFFER struct op_buffer output = { 0 };
	OP_AUTO_FREE const char **command = NULL;
	int status = 0;

	OP_TRY(op_protocol_take_texts(&request->fields, &command));
	if (!*command || strchr(*command, '/') || !op_text_ends_with(*command, "objdump"))
		return op_protocol_garbled();
	OP_TRY(op_objdump_run(command, request->fd, &output, &status));
	op_buffer_append_varint(answer, (unsigned int)status);
	op_buffer_append_string(answer, op_buffer_text(&output));
	return NULL;
}

enum child_status {
	CHILD_SERVED,
	CHILD_SENT_ERROR,
	CHILD_SENT_NOTHING
};

/* The child answers the symbolizer itself, so the report reads nothing that the child has read. */
static enum child_status act_as_child(int socket, struct op_protocol_message *request)
{
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };
	OP_AUTO_CLOSE int fd = -1;
	OP_AUTO(op_error_destroy) struct op_error *error = op_privilege_drop();

	if (!error)
		error = request->kind == OP_PROTOCOL_DOWNLOAD ?
				download(&request->fields, &answer, &fd) :
				run_objdump(request, &answer);
	if (!op_succeeds(op_protocol_answer(socket, error, NULL, &answer, fd)))
		return CHILD_SENT_NOTHING;
	return error ? CHILD_SENT_ERROR : CHILD_SERVED;
}

static struct op_error *serve_in_child(struct op_remote_image *image,
				       struct op_protocol_message *request)
{
	bool is_download = request->kind == OP_PROTOCOL_DOWNLOAD;
	const char *job = is_download ? "a download" : "objdump";

	if (is_download)
		op_debuginfod_share_with_children();

	pid_t child = fork();
	int status = 0;

	if (child < 0)
		return op_error_from_errno(errno, "cannot start a process for %s", job);
	if (!child)
		_exit((int)act_as_child(image->symbolizer->socket, request));
	TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	if (!WIFEXITED(status) || WEXITSTATUS(status) > CHILD_SENT_ERROR)
		return op_error_create(OP_ERROR_SYSTEM, "the process for %s failed", job);
	image->has_download |= is_download && WEXITSTATUS(status) == CHILD_SERVED;
	return NULL;
}

static struct op_error *serve(struct op_remote_image *image, struct op_protocol_message *request)
{
	if (request->kind == OP_PROTOCOL_DOWNLOAD || request->kind == OP_PROTOCOL_OBJDUMP)
		return serve_in_child(image, request);
	if (request->kind != OP_PROTOCOL_OPEN_FILE)
		return op_protocol_garbled();

	OP_AUTO_CLOSE int fd = -1;
	OP_AUTO(op_error_destroy) struct op_error *error = grant_file(image, &request->fields, &fd);

	return op_protocol_answer(image->symbolizer->socket, error, NULL, &(struct op_buffer){ 0 },
				  fd);
}

/* Sends a request, and serves the symbolizer's own requests until the answer comes. */
static struct op_error *converse(struct op_remote_image *image, const struct op_buffer *request,
				 int fd, struct op_protocol_message *message)
{
	OP_TRY(op_protocol_send(image->symbolizer->socket, request, fd));
	for (int i = 0; i < MOST_REQUESTS; i++) {
		OP_TRY(op_protocol_receive(image->symbolizer->socket, true, message));
		if (message->kind == OP_PROTOCOL_ANSWER)
			return NULL;
		OP_TRY(serve(image, message));
	}
	return op_protocol_garbled();
}

/* `*answer` is valid until the next request. */
static struct op_error *ask(struct op_remote_image *image, const struct op_buffer *request, int fd,
			    struct op_cursor *answer)
{
	OP_AUTO_MESSAGE struct op_protocol_message message = OP_PROTOCOL_MESSAGE_INIT;

	OP_TRY(op_symbolizer_start(image->symbolizer));

	OP_AUTO(op_error_destroy) struct op_error *error = converse(image, request, fd, &message);

	if (error) {
		op_symbolizer_deinit(image->symbolizer);
		return op_error_create(OP_ERROR_SYSTEM, "cannot read %s, which may be damaged: %s",
				       image->label, error->message);
	}
	error = op_protocol_take_error(&message);
	if (*message.warning && !image->warning)
		OP_TRY(op_arena_keep(&image->texts, message.warning, &image->warning));
	op_buffer_deinit(&image->answer);
	image->answer = message.bytes;
	message.bytes = (struct op_buffer){ 0 };
	*answer = message.fields;
	return op_steal(error);
}

struct op_error *op_remote_image_open(struct op_remote_image *image,
				      const struct op_image_source *source, const char *path,
				      const char *folder)
{
	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(OP_PROTOCOL_OPEN_IMAGE);
	size_t segments_size = source->segment_count * sizeof(*source->segments);
	struct op_cursor answer = { 0 };

	image->folder = NULL;
	if (folder)
		OP_TRY(op_arena_keep(&image->texts, folder, &image->folder));
	OP_TRY(op_arena_keep(&image->texts, source->search.path, &image->label));
	op_buffer_append_string(&request, source->search.path);
	op_buffer_append_string(&request, source->identity);
	op_buffer_append_varint(&request, source->origin);
	op_buffer_append_varint(&request, source->embedded_offset);
	op_buffer_append_varint(&request, op_debuginfod_is_wanted());
	op_buffer_append_varint(&request, segments_size);
	if (segments_size)
		op_buffer_append(&request, source->segments, segments_size);
	for (const char *const *root = source->search.roots; root && *root; root++)
		op_buffer_append_string(&request, *root);
	OP_TRY(ask(image, &request, source->fd, &answer));
	return op_arena_keep(&image->texts, source->fd < 0 ? op_cursor_string(&answer) : path,
			     &image->path);
}

struct op_error *op_remote_image_find_debug_info(struct op_remote_image *image, bool with_dwarf,
						 bool *is_found)
{
	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(OP_PROTOCOL_DEBUG_INFO);
	struct op_cursor answer = { 0 };

	op_buffer_append_varint(&request, with_dwarf);
	OP_TRY(ask(image, &request, -1, &answer));
	*is_found = op_cursor_varint(&answer);
	return NULL;
}

struct op_error *op_remote_image_find_symbols(struct op_remote_image *image,
					      const uint64_t *offsets, size_t count,
					      op_remote_symbol_visitor *visit, void *state)
{
	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(OP_PROTOCOL_SYMBOLS);
	struct op_cursor answer = { 0 };

	for (size_t i = 0; i < count; i++)
		op_buffer_append_varint(&request, offsets[i]);
	OP_TRY(ask(image, &request, -1, &answer));
	for (size_t i = 0; i < count; i++) {
		uint64_t address = op_cursor_varint(&answer);
		struct op_symbol symbol = { .name = op_cursor_string(&answer) };

		symbol.offset = op_cursor_varint(&answer);
		symbol.size = op_cursor_varint(&answer);
		symbol.synthetic = op_cursor_varint(&answer);
		if (answer.failed || (*symbol.name && offsets[i] - symbol.offset >= symbol.size))
			return op_protocol_garbled();
		OP_TRY(visit(state, i, address, &symbol));
	}
	return NULL;
}

static struct op_error *take_source_file(struct op_remote_image *image, struct op_cursor *answer)
{
	struct op_source_file file;

	OP_TRY(op_arena_keep(&image->texts, op_cursor_string(answer), &file.path));
	OP_TRY(op_arena_keep(&image->texts, op_cursor_string(answer), &file.compilation_folder));

	const void *md5 = op_cursor_varint(answer) ? op_cursor_take(answer, OP_MD5_SIZE) : NULL;

	file.md5 = md5 ? op_arena_copy(&image->texts, md5, OP_MD5_SIZE) : NULL;
	return op_vector_push(&image->source_files, file);
}

static struct op_error *take_line(struct op_remote_image *image, struct op_cursor *answer,
				  struct op_remote_line *line)
{
	uint64_t file = op_cursor_varint(answer);

	if (file == image->source_files.count + 1)
		OP_TRY(take_source_file(image, answer));
	*line = (struct op_remote_line){ (uint32_t)file,
					 file ? (uint32_t)op_cursor_varint(answer) : 0 };
	return answer->failed || file > image->source_files.count ? op_protocol_garbled() : NULL;
}

struct op_error *op_remote_image_find_frames(struct op_remote_image *image,
					     const struct op_frame_query *queries, size_t count,
					     op_remote_frames_visitor *visit, void *state)
{
	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(OP_PROTOCOL_FRAMES);
	struct op_remote_frame frames[OP_MAX_INLINE_DEPTH];
	struct op_cursor answer = { 0 };

	for (size_t i = 0; i < count; i++) {
		op_buffer_append_varint(&request, queries[i].offset);
		op_buffer_append_varint(&request, queries[i].detail);
	}
	OP_TRY(ask(image, &request, -1, &answer));
	for (size_t i = 0; i < count; i++) {
		uint64_t depth = op_cursor_varint(&answer);

		if (depth > OP_MAX_INLINE_DEPTH)
			return op_protocol_garbled();
		for (struct op_remote_frame *frame = frames; frame < frames + depth; frame++) {
			frame->function = op_cursor_string(&answer);
			OP_TRY(take_line(image, &answer, &frame->declaration));
			OP_TRY(take_line(image, &answer, &frame->position));
			frame->discriminator = (uint32_t)op_cursor_varint(&answer);
		}
		OP_TRY(visit(state, i, frames, (size_t)depth));
	}
	return NULL;
}

struct op_error *op_remote_image_code(struct op_remote_image *image, uint64_t offset, uint64_t size,
				      const void **bytes)
{
	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(OP_PROTOCOL_CODE);
	struct op_cursor answer = { 0 };

	op_buffer_append_varint(&request, offset);
	op_buffer_append_varint(&request, size);
	OP_TRY(ask(image, &request, -1, &answer));
	*bytes = op_cursor_take(&answer, size);
	return NULL;
}

struct op_error *op_remote_image_disassemble(struct op_remote_image *image, uint64_t offset,
					     uint64_t size,
					     const struct op_listing_options *options,
					     struct op_listing *listing)
{
	OP_AUTO_BUFFER struct op_buffer request = op_protocol_request(OP_PROTOCOL_LISTING);
	struct op_cursor answer = { 0 };

	op_buffer_append_varint(&request, offset);
	op_buffer_append_varint(&request, size);
	op_buffer_append_varint(&request, options->demangling);
	for (const char *const *word = options->objdump_words; word && *word; word++)
		op_buffer_append_string(&request, *word);
	OP_TRY(ask(image, &request, -1, &answer));
	listing->format = op_cursor_string(&answer);
	listing->section = op_cursor_string(&answer);
	listing->instructions.count = 0;
	while (op_cursor_left(&answer)) {
		struct op_instruction instruction = { .offset = op_cursor_varint(&answer) };

		instruction.address = op_cursor_varint(&answer);
		instruction.text = op_cursor_string(&answer);
		OP_TRY(op_vector_push(&listing->instructions, instruction));
	}
	return NULL;
}
