// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/system/split.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <pwd.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/broker/requests.h"
#include "daemon/system/oprofilefs.h"
#include "libop/base/message.h"
#include "libop/sandbox/sandbox.h"

#define OPENER "the opener"
#define MOST_LINKS 64
#define LINK_STACK_SIZE ((size_t)512 << 10)

/* The recorder sends the far end of each new link through this. */
static int switchboard = -1;
static pid_t broker_pid;
static _Thread_local int own_link = -1;
static _Thread_local int own_patience;

static atomic_int served_links;

/* An answer ends in a byte that tells whether it is an error: its kind, number and message. */
static bool serve_one(int link)
{
	OP_AUTO_BUFFER struct op_buffer request = { 0 };
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };
	OP_AUTO_CLOSE int given = -1;

	if (!op_succeeds(op_message_receive(link, "the recorder", &request, &given)))
		return false;

	struct exchange exchange = { op_cursor_over(request.bytes, request.size, false), given,
				     &answer, -1 };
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

static void *serve_link(void *owned)
{
	OP_AUTO_FREE int *link = owned;

	while (serve_one(*link))
		;
	close(*link);
	served_links--;
	return NULL;
}

static void add_link(int fd)
{
	int *link = fd >= 0 && served_links < MOST_LINKS ? malloc(sizeof(*link)) : NULL;
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, LINK_STACK_SIZE);
	if (link)
		*link = fd;
	served_links++;
	if (!link || pthread_create(&thread, &attributes, serve_link, link) != 0) {
		served_links--;
		free(link);
		op_close(&fd);
	}
	pthread_attr_destroy(&attributes);
}

/* Above all the session's lock and the module's buffer, which must end with the recorder. */
static void close_all_but(int link)
{
	int highest = OP_MAX(link, OP_MAX(broker_grants.session_dir, broker_grants.capture));
	int null = open("/dev/null", O_RDWR);

	for (int fd = STDIN_FILENO; fd <= highest; fd++) {
		if (fd == link || fd == broker_grants.session_dir || fd == broker_grants.capture)
			continue;
		if (fd <= STDERR_FILENO)
			dup2(null, fd);
		else
			close(fd);
	}
	closefrom(OP_MAX(highest, STDERR_FILENO) + 1);
}

static void join_guests_groups(void)
{
	const struct passwd *guest = broker_grants.access.is_private && geteuid() == 0 &&
						     broker_grants.access.guest != NO_USER ?
					     getpwuid(broker_grants.access.guest) :
					     NULL;

	broker_grants.knows_guest = guest && initgroups(guest->pw_name, guest->pw_gid) == 0;
	broker_grants.guest_group = guest ? guest->pw_gid : 0;
}

static _Noreturn void be_opener(int link)
{
	OP_AUTO_BUFFER struct op_buffer nothing = { 0 };
	sigset_t all;

	/* It ends with the recorder, which may have work for it after a signal to the whole group.
	 */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_NAME, "opscope-opener");
	close_all_but(link);
	join_guests_groups();
	if (chdir("/") == 0)
		for (int fd; op_succeeds(op_message_receive(link, "the recorder", &nothing, &fd));)
			add_link(fd);
	symbolizers_end_all();
	_exit(0);
}

static struct op_error *fork_opener(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_error_from_errno(errno, "cannot connect to " OPENER);

	OP_AUTO_CLOSE int ours = ends[0];
	OP_AUTO_CLOSE int theirs = ends[1];

	broker_grants.is_apart = true;

	pid_t pid = fork();

	if (pid < 0)
		return op_error_from_errno(errno, "cannot start " OPENER);
	if (pid == 0)
		be_opener(theirs);
	broker_pid = pid;
	switchboard = op_steal_fd(&ours);
	return NULL;
}

struct op_error *split_privilege(void)
{
	const int folders[] = { broker_grants.session_dir,
				broker_grants.writes_capture ? broker_grants.capture : -1 };

	if (!op_privilege_is_held()) {
		prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
		return op_sandbox_limit_calls(OP_SANDBOX_LONE_RECORDER);
	}
	OP_TRY(fork_opener());
	op_sandbox_leave_network();
	OP_TRY(op_privilege_become(broker_grants.access.owner));
	OP_TRY(op_sandbox_confine_to(
		(const char *const[]){ "/proc", "/sys", "/dev/urandom", OPROFILEFS, NULL }, folders,
		OP_COUNT_OF(folders)));
	return op_sandbox_limit_calls(OP_SANDBOX_RECORDER);
}

void split_end(void)
{
	op_close(&own_link);
	op_close(&switchboard);
	if (broker_pid)
		TEMP_FAILURE_RETRY(waitpid(broker_pid, NULL, WUNTRACED));
	broker_pid = 0;
}

int split_watch_fd(void)
{
	return switchboard;
}

static struct op_error *connect_thread(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_error_from_errno(errno, "cannot connect to " OPENER);

	OP_AUTO_CLOSE int ours = ends[0];
	OP_AUTO_CLOSE int theirs = ends[1];

	OP_TRY(op_message_send(switchboard, OPENER, &(struct op_buffer){ 0 }, theirs));
	own_link = op_steal_fd(&ours);
	own_patience = 0;
	return NULL;
}

static struct op_error *exchange_messages(const struct op_buffer *request, int given_fd,
					  int seconds, struct op_buffer *answer, int *fd)
{
	if (own_link < 0)
		OP_TRY(connect_thread());
	if (own_patience != seconds)
		op_message_set_timeout(own_link, seconds);
	own_patience = seconds;

	struct op_error *error = op_message_send(own_link, OPENER, request, given_fd);

	if (!error)
		error = op_message_receive(own_link, OPENER, answer, fd);
	if (error)
		op_close(&own_link);
	if (error && error->kind == OP_ERROR_BUSY)
		error->number = ETIMEDOUT;
	return error;
}

static struct op_error *unpack_outcome(struct op_buffer *answer)
{
	struct op_cursor fields = op_cursor_over(answer->bytes, answer->size, false);

	if (answer->size && !answer->bytes[answer->size - 1]) {
		op_buffer_truncate(answer, answer->size - 1);
		return NULL;
	}

	enum op_error_kind kind = (enum op_error_kind)op_cursor_varint(&fields);
	int number = (int)op_cursor_varint(&fields);
	struct op_error *error = op_error_create(kind, "%s", op_cursor_string(&fields));

	if (error->kind != OP_ERROR_NO_MEMORY)
		error->number = number;
	return error;
}

struct op_error *split_ask(const struct op_buffer *request, int given_fd, int seconds,
			   struct op_buffer *answer, int *result_fd)
{
	struct exchange exchange = { op_cursor_over(request->bytes, request->size, false), given_fd,
				     answer, -1 };

	op_buffer_truncate(answer, 0);
	OP_TRY(op_buffer_check(request));

	struct op_error *error = broker_pid ? exchange_messages(request, given_fd, seconds, answer,
								&exchange.result_fd) :
					      requests_serve(&exchange);
	OP_AUTO_CLOSE int fd = exchange.result_fd;

	if (!error && broker_pid)
		error = unpack_outcome(answer);
	if (!error && result_fd && fd < 0)
		error = op_error_from_errno(EMFILE, "cannot open it");
	if (error) {
		op_buffer_truncate(answer, 0);
		return error->number == EMFILE ?
			       op_error_advise(error, "raise the limit that 'ulimit -Hn' shows") :
			       error;
	}
	if (result_fd)
		*result_fd = op_steal_fd(&fd);
	return NULL;
}
