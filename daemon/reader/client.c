// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/reader/client.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/reader/protocol.h"
#include "libop/base/cursor.h"
#include "libop/base/file.h"

#define READER_PROGRAM OP_LIBEXECDIR "/opscope-reader"
#define PATIENCE_SECONDS 20

void reader_deinit(struct reader *reader)
{
	if (!reader->pid)
		return;
	close(reader->socket);
	kill(reader->pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(reader->pid, NULL, 0));
	reader->pid = 0;
}

static int spawn(char *program, int socket, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, socket, READER_SOCKET);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
	posix_spawnattr_init(&attributes);
	/* Out of reach of the terminal, and of its Ctrl-C. */
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

	int failure = posix_spawn(pid, program, &actions, &attributes, (char *[]){ program, NULL },
				  environ);

	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return failure;
}

static struct op_error *start(struct reader *reader)
{
	const struct timeval patience = { .tv_sec = reader->patience_seconds ?
							    reader->patience_seconds :
							    PATIENCE_SECONDS };
	OP_AUTO_FREE char *program = NULL;
	int ends[2];

	OP_TRY(op_file_installed_path(READER_PROGRAM, &program));
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_error_from_errno(errno, "cannot connect to the image reader");

	OP_AUTO_CLOSE int ours = ends[0];
	OP_AUTO_CLOSE int theirs = ends[1];
	pid_t pid;
	int failure = spawn(program, theirs, &pid);

	if (failure)
		return op_error_create(OP_ERROR_SYSTEM, "cannot run %s: %s; is opscope installed?",
				       program, strerror(failure));
	setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	reader->pid = pid;
	reader->socket = op_steal_fd(&ours);
	return NULL;
}

/* Replaces `message` with the answer. */
static struct op_error *ask(struct reader *reader, struct op_buffer *message, int fd)
{
	/* One that died while idle is no file's fault. */
	if (reader->pid && recv(reader->socket, &(char){ 0 }, 1, MSG_DONTWAIT) == 0)
		reader_deinit(reader);
	if (!reader->pid)
		OP_TRY(start(reader));

	struct op_error *error = reader_message_send(reader->socket, message, fd);

	if (!error)
		error = reader_message_receive(reader->socket, message, NULL);
	if (error)
		reader_deinit(reader);
	return error;
}

static struct op_error *garbled(void)
{
	return op_error_create(OP_ERROR_INVALID, "the image reader's answer makes no sense");
}

static struct op_error *take_identity(struct op_cursor *answer, struct image *image)
{
	const char *identity = op_cursor_string(answer);
	uint64_t count = op_cursor_varint(answer);
	size_t size = (size_t)OP_MIN(count, OP_MAX_SEGMENTS) * sizeof(struct op_segment);
	const void *segments = op_cursor_take(answer, size);

	if (!segments || count > OP_MAX_SEGMENTS || strlen(identity) >= sizeof(image->identity))
		return garbled();
	if (*image->identity && strcmp(image->identity, identity) != 0)
		return op_error_create(OP_ERROR_INVALID,
				       "the file there is another build (%s, not %s)", identity,
				       image->identity);
	snprintf(image->identity, sizeof(image->identity), "%s", identity);
	free(image->segments);
	image->segments = malloc(size + 1);
	image->segment_count = image->segments ? (uint32_t)count : 0;
	if (!image->segments)
		return op_error_no_memory();
	memcpy(image->segments, segments, size);
	return NULL;
}

struct op_error *reader_load(struct reader *reader, struct image *image, int fd)
{
	OP_AUTO_BUFFER struct op_buffer message = { 0 };

	image->has_names = false;
	op_buffer_append_varint(&message, READER_LOAD);
	op_buffer_append_string(&message, image->path);
	OP_TRY(ask(reader, &message, fd));

	struct op_cursor answer = op_cursor_over(message.bytes, message.size, false);
	uint64_t outcome = op_cursor_varint(&answer);
	const char *complaint = op_cursor_string(&answer);

	if (outcome != READER_UNREADABLE)
		OP_TRY(take_identity(&answer, image));
	image->has_names = outcome == READER_DONE;
	return *complaint ? op_error_create(OP_ERROR_INVALID, "%s", complaint) : NULL;
}

struct op_error *reader_name(struct reader *reader, const struct image *image,
			     const uint64_t *offsets, size_t count, reader_name_visitor *visit,
			     void *state)
{
	OP_AUTO_BUFFER struct op_buffer message = { 0 };

	op_buffer_append_varint(&message, READER_NAME);
	op_buffer_append_string(&message, image->identity);
	op_buffer_append_varint(&message, image->size);
	for (size_t i = 0; i < count; i++)
		op_buffer_append_varint(&message, offsets[i]);
	OP_TRY(ask(reader, &message, -1));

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

struct op_error *reader_rules(struct reader *reader, const struct image *image, uint64_t offset,
			      reader_rule_visitor *visit, void *state)
{
	OP_AUTO_BUFFER struct op_buffer message = { 0 };

	op_buffer_append_varint(&message, READER_RULES);
	op_buffer_append_varint(&message, image->code_key);
	op_buffer_append_varint(&message, offset);
	op_buffer_append_string(&message, image->path);
	OP_TRY(ask(reader, &message, image->code_fd));

	struct op_cursor answer = op_cursor_over(message.bytes, message.size, false);
	const char *complaint = op_cursor_string(&answer);

	if (*complaint)
		return op_error_create(OP_ERROR_INVALID, "%s", complaint);
	for (uint32_t end = 0; end < READER_RULE_BLOCK;) {
		struct op_unwind_rule rule = { 0 };
		uint64_t length = op_cursor_varint(&answer);
		uint64_t size = op_cursor_varint(&answer);
		const void *bytes = op_cursor_take(&answer, size);

		if (!bytes || size > sizeof(rule) || !length || length > READER_RULE_BLOCK - end)
			return garbled();
		memcpy(&rule, bytes, (size_t)size);
		if (!op_unwind_rule_is_sound(&rule))
			return garbled();
		end += (uint32_t)length;
		OP_TRY(visit(state, end, &rule));
	}
	return NULL;
}
