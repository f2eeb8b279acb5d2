// SPDX-License-Identifier: GPL-2.0-or-later
/* The broker's process: how it starts, and how it takes requests. */
#include "daemon/broker/requests.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "libop/base/message.h"

#define MOST_LINKS 64
#define LINK_STACK_SIZE ((size_t)512 << 10)

static struct broker_grants granted;
static atomic_int served_links;

/* An answer's last byte tells whether it is an error, which is a kind, a number and a message. */
static bool serve_one(int link)
{
	OP_AUTO_BUFFER struct op_buffer request = { 0 };
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };
	OP_AUTO_CLOSE int given = -1;

	if (!op_succeeds(op_message_receive(link, "the recorder", &request, &given)))
		return false;

	struct op_cursor fields = op_cursor_over(request.bytes, request.size, false);
	struct exchange exchange = { &granted, true, fields, given, &answer, -1 };
	OP_AUTO(op_error_destroy) struct op_error *error = requests_serve(&exchange);
	OP_AUTO_CLOSE int result = exchange.result_fd;

	if (error) {
		op_buffer_truncate(&answer, 0);
		op_buffer_append_varint(&answer, error->kind);
		op_buffer_append_varint(&answer, (uint64_t)error->number);
		op_buffer_append_string(&answer, error->message);
	}
	op_buffer_append_varint(&answer, error != NULL);
	return op_succeeds(op_message_send(link, "the recorder", &answer, result));
}

static void *serve_link(void *number)
{
	OP_AUTO_CLOSE int link = (int)(intptr_t)number;

	while (serve_one(link))
		;
	served_links--;
	return NULL;
}

static void add_link(int fd)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, LINK_STACK_SIZE);
	if (served_links++ >= MOST_LINKS || fd < 0 ||
	    // NOLINTNEXTLINE(performance-no-int-to-ptr): the thread's argument is a descriptor.
	    pthread_create(&thread, &attributes, serve_link, (void *)(intptr_t)fd) != 0) {
		served_links--;
		op_close(&fd);
	}
	pthread_attr_destroy(&attributes);
}

/* The session's lock and the module's buffer, above all, must end with the recorder. */
static void close_other_descriptors(int socket)
{
	int highest = OP_MAX(socket, OP_MAX(granted.session_dir, granted.capture));
	int null = open("/dev/null", O_RDWR);

	for (int fd = STDIN_FILENO; fd <= highest; fd++) {
		if (fd == socket || fd == granted.session_dir || fd == granted.capture)
			continue;
		if (fd <= STDERR_FILENO)
			dup2(null, fd);
		else
			close(fd);
	}
	closefrom(OP_MAX(highest, STDERR_FILENO) + 1);
}

static _Noreturn void run(int socket)
{
	OP_AUTO_BUFFER struct op_buffer nothing = { 0 };
	sigset_t all;

	/* After a signal to the whole process group, the recorder still needs the broker. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_NAME, "opscope-opener");
	close_other_descriptors(socket);
	join_invokers_groups(&granted.access);
	if (chdir("/") == 0)
		for (int fd;
		     op_succeeds(op_message_receive(socket, "the recorder", &nothing, &fd));)
			add_link(fd);
	symbolizers_end_all();
	_exit(0);
}

struct op_error *broker_fork(const struct broker_grants *grants, pid_t *pid, int *socket)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_error_from_errno(errno, "cannot connect to the broker");

	OP_AUTO_CLOSE int ours = ends[0];
	OP_AUTO_CLOSE int theirs = ends[1];
	pid_t child = fork();

	if (child < 0)
		return op_error_from_errno(errno, "cannot start the broker");
	if (child == 0) {
		granted = *grants;
		run(theirs);
	}
	*pid = child;
	*socket = op_steal_fd(&ours);
	return NULL;
}
