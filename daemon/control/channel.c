// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/control/channel.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "daemon/system/procfs.h"
#include "libop/base/message.h"

#define LARGEST_PACKET 65536
#define CONNECTION_TIMEOUT_SECONDS 10
/* How long to wait for a daemon that is at work, and for one that a signal or debugger stopped. */
#define WORK_TIMEOUT_SECONDS 120
#define STOPPED_TIMEOUT_SECONDS 3

/* FNV-1a, since the name must be the same for every version of opcontrol. */
struct sockaddr_un channel_address(const char *session_dir)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	uint64_t hash = 0xcbf29ce484222325U;

	for (; *session_dir; session_dir++)
		hash = (hash ^ (unsigned char)*session_dir) * 0x100000001b3U;
	snprintf(address.sun_path, sizeof(address.sun_path), RUN_FOLDER "/%016" PRIx64 ".socket",
		 hash);
	return address;
}

static struct ucred peer_of(int fd)
{
	struct ucred peer = { .uid = (uid_t)-1 };

	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	return peer;
}

bool channel_receive(int fd, struct op_buffer *packet)
{
	op_buffer_truncate(packet, 0);

	char *room = op_buffer_extend(packet, LARGEST_PACKET);
	ssize_t size = room ? TEMP_FAILURE_RETRY(recv(fd, room, LARGEST_PACKET, 0)) : -1;

	op_buffer_truncate(packet, (size_t)OP_MAX(size, 0));
	return size > 0;
}

struct op_error *channel_listen(const char *session_dir, int *listener)
{
	struct sockaddr_un address = channel_address(session_dir);
	OP_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	OP_TRY(run_folder_make());
	unlink(address.sun_path);
	/* Anyone may connect: the daemon decides by who asks. */
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    chmod(address.sun_path, 0666) < 0 || listen(fd, SOMAXCONN) < 0)
		return op_error_from_errno(errno, "cannot listen on %s", address.sun_path);
	*listener = op_steal_fd(&fd);
	return NULL;
}

int channel_accept(int listener, uid_t *user)
{
	int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	*user = peer_of(client).uid;
	return client;
}

void channel_answer(int client, const struct op_error *error, const struct op_buffer *text)
{
	OP_AUTO_BUFFER struct op_buffer packet = { 0 };

	op_buffer_printf(&packet, "%c%s", error ? '-' : '+',
			 error ? error->message : op_buffer_text(text));
	send(client, packet.bytes, OP_MIN(packet.size, LARGEST_PACKET), MSG_NOSIGNAL);
}

static int connect_to(const struct sockaddr_un *address)
{
	OP_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	op_message_set_timeout(fd, CONNECTION_TIMEOUT_SECONDS);
	if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0)
		return -1;
	/* Only root can have put a daemon there, unless the folder's rights have been changed. */
	errno = EPERM;
	return peer_of(fd).uid == 0 ? op_steal_fd(&fd) : -1;
}

static struct op_error *await_answer(int fd)
{
	pid_t pid = peer_of(fd).pid;
	int waited = 0, stopped = 0;

	while (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 1000) <= 0) {
		stopped = procfs_is_stopped((uint32_t)pid) ? stopped + 1 : 0;
		if (++waited == WORK_TIMEOUT_SECONDS || stopped == STOPPED_TIMEOUT_SECONDS)
			return op_error_create(
				OP_ERROR_BUSY,
				"the daemon, pid %d, has not answered in %d s; %s 'opcontrol --shutdown' ends it",
				pid, waited,
				stopped ? "it is stopped, so 'kill -CONT' wakes it and" :
					  "if it hangs,");
	}
	return NULL;
}

pid_t channel_daemon_pid(const char *session_dir)
{
	struct sockaddr_un address = channel_address(session_dir);
	OP_AUTO_CLOSE int fd = connect_to(&address);

	return fd < 0 ? 0 : peer_of(fd).pid;
}

static struct op_error *ask_at(const struct sockaddr_un *address, const char *request,
			       struct op_buffer *answer)
{
	OP_AUTO_BUFFER struct op_buffer packet = { 0 };
	OP_AUTO_CLOSE int fd = connect_to(address);

	if (fd < 0 || send(fd, request, strlen(request), MSG_NOSIGNAL) < 0)
		return op_error_from_errno(errno, "cannot reach the daemon");
	OP_TRY(await_answer(fd));
	if (!channel_receive(fd, &packet))
		return op_error_create(
			OP_ERROR_SYSTEM,
			"the daemon ended before it answered; see samples/oprofiled.log in the session directory");
	if (*packet.bytes != '+')
		return op_error_create(OP_ERROR_SYSTEM, "%s", packet.bytes + 1);
	if (answer) {
		op_buffer_truncate(answer, 0);
		op_buffer_append_text(answer, packet.bytes + 1);
	}
	return NULL;
}

struct op_error *channel_ask(const char *session_dir, const char *request, struct op_buffer *answer)
{
	struct sockaddr_un address = channel_address(session_dir);

	return ask_at(&address, request, answer);
}

bool channel_find_only_daemon(struct op_buffer *session_dir)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	glob_t sockets = { 0 };
	int daemons = 0;

	glob(RUN_FOLDER "/*.socket", 0, NULL, &sockets);
	for (size_t i = 0; i < sockets.gl_pathc; i++) {
		snprintf(address.sun_path, sizeof(address.sun_path), "%s", sockets.gl_pathv[i]);
		daemons += op_succeeds(ask_at(&address, "session-dir", session_dir));
	}
	globfree(&sockets);
	return daemons == 1;
}
