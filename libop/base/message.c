// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/base/message.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "libop/base/text.h"

#define LARGEST_MESSAGE (UINT32_C(256) << 20)

union one_descriptor {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

void op_message_set_timeout(int socket, int seconds)
{
	const struct timeval timeout = { .tv_sec = seconds };

	setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
}

static struct op_error *broken_off(const char *peer, ssize_t result)
{
	if (result < 0 && errno == EAGAIN)
		return op_error_create(OP_ERROR_BUSY, "%s took too long", peer);
	return op_error_create(OP_ERROR_SYSTEM, "%s ended", peer);
}

/*
 * A stop signal, such as Ctrl-Z's, can cut a transfer short, so a message may come in a few parts.
 * The limit keeps a slow peer from stretching the timeout.
 */
#define MOST_PARTS 3

struct op_error *op_message_send(int socket, const char *peer, const struct op_buffer *message,
				 int fd)
{
	uint32_t size = (uint32_t)message->size;
	union one_descriptor control = { .header = { .cmsg_len = CMSG_LEN(sizeof(fd)),
						     .cmsg_level = SOL_SOCKET,
						     .cmsg_type = SCM_RIGHTS } };
	struct iovec parts[] = { { &size, sizeof(size) }, { message->bytes, size } };
	struct msghdr header = { .msg_iov = parts, .msg_iovlen = OP_COUNT_OF(parts) };

	OP_TRY(op_buffer_check(message));
	if (fd >= 0) {
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		header.msg_control = &control;
		header.msg_controllen = sizeof(control);
	}

	ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL));

	if (sent < (ssize_t)sizeof(size))
		return broken_off(peer, sent);
	for (size_t done = (size_t)sent - sizeof(size), part = 1; done < size; part++) {
		if (part == MOST_PARTS)
			return op_error_create(OP_ERROR_BUSY, "%s took too long", peer);
		sent = TEMP_FAILURE_RETRY(
			send(socket, message->bytes + done, size - done, MSG_NOSIGNAL));
		if (sent <= 0)
			return broken_off(peer, sent);
		done += (size_t)sent;
	}
	return NULL;
}

struct op_error *op_message_receive(int socket, const char *peer, struct op_buffer *message,
				    int *fd)
{
	uint32_t size;
	union one_descriptor control = { 0 };
	/* Without the padding, which would have room for a second descriptor. */
	struct msghdr header = { .msg_iov = &(struct iovec){ &size, sizeof(size) },
				 .msg_iovlen = 1,
				 .msg_control = fd ? &control : NULL,
				 .msg_controllen = fd ? CMSG_LEN(sizeof(*fd)) : 0 };
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_WAITALL | MSG_CMSG_CLOEXEC));

	if (fd) {
		*fd = -1;
		if (control.header.cmsg_type == SCM_RIGHTS &&
		    control.header.cmsg_len == CMSG_LEN(sizeof(*fd)))
			memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
	}
	if (got != sizeof(size) || size > LARGEST_MESSAGE)
		return broken_off(peer, got);
	op_buffer_truncate(message, 0);
	if (!op_buffer_extend(message, size))
		return op_error_no_memory();
	for (size_t done = 0, part = 0; done < size; done += (size_t)got, part++) {
		if (part == MOST_PARTS)
			return op_error_create(OP_ERROR_BUSY, "%s took too long", peer);
		got = TEMP_FAILURE_RETRY(
			recv(socket, message->bytes + done, size - done, MSG_WAITALL));
		if (got <= 0)
			return broken_off(peer, got);
	}
	return NULL;
}

static int spawn(char *const *command, int socket, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
	posix_spawnattr_init(&attributes);
	sigemptyset(&none);
	posix_spawnattr_setsigmask(&attributes, &none);
	/* A session of its own keeps the peer from the terminal, and from Ctrl-C. */
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

	/* Our environment may hold secrets, and the peer needs only to find its libraries. */
	char **libraries = environ;

	while (libraries && *libraries && !op_text_after(*libraries, "LD_LIBRARY_PATH="))
		libraries++;

	int failure = posix_spawn(pid, command[0], &actions, &attributes, command,
				  (char *[]){ libraries ? *libraries : NULL, NULL });

	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return failure;
}

struct op_error *op_peer_start(const char *program, const char *option, pid_t *pid, int *socket)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_error_from_errno(errno, "cannot connect to %s", program);

	OP_AUTO_CLOSE int ours = ends[0];
	OP_AUTO_CLOSE int theirs = ends[1];
	int failure = spawn((char *[]){ (char *)program, (char *)option, NULL }, theirs, pid);

	if (failure)
		return op_error_create(OP_ERROR_SYSTEM, "cannot run %s: %s; is opscope installed?",
				       program, strerror(failure));
	*socket = op_steal_fd(&ours);
	return NULL;
}

void op_peer_end(pid_t pid)
{
	if (kill(pid, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}
