// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/system/split.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/system/oprofilefs.h"
#include "libop/base/message.h"
#include "libop/sandbox/sandbox.h"

#define BROKER "the broker"

/* The recorder sends the far end of each new link through this. */
static int switchboard = -1;
static pid_t broker_pid;
/* For a recorder that has no broker, and serves its own requests. */
static struct broker_grants own_grants = { .session_dir = -1, .capture = -1 };

static _Thread_local int own_link = -1;
static _Thread_local int own_timeout;

struct op_error *split_privilege(const struct broker_grants *grants)
{
	const int folders[] = { grants->session_dir,
				grants->writes_capture ? grants->capture : -1 };

	if (!op_privilege_is_held()) {
		own_grants = *grants;
		prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
		return op_sandbox_limit_calls(OP_SANDBOX_LONE_RECORDER);
	}
	OP_TRY(broker_fork(grants, &broker_pid, &switchboard));
	op_sandbox_leave_network();
	OP_TRY(op_privilege_become(grants->access.owner));
	OP_TRY(op_sandbox_confine_to(
		(const char *const[]){ "/proc", "/sys", "/dev/urandom", OPROFILEFS, NULL }, folders,
		OP_COUNT_OF(folders)));
	return op_sandbox_limit_calls(OP_SANDBOX_RECORDER);
}

bool split_has_broker(void)
{
	return broker_pid;
}

void split_leave_thread(void)
{
	op_close(&own_link);
}

void split_end(void)
{
	split_leave_thread();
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
		return op_error_from_errno(errno, "cannot connect to " BROKER);

	OP_AUTO_CLOSE int ours = ends[0];
	OP_AUTO_CLOSE int theirs = ends[1];

	OP_TRY(op_message_send(switchboard, BROKER, &(struct op_buffer){ 0 }, theirs));
	own_link = op_steal_fd(&ours);
	own_timeout = 0;
	return NULL;
}

static struct op_error *exchange_messages(const struct op_buffer *request, int given_fd,
					  int seconds, struct op_buffer *answer, int *fd)
{
	if (own_link < 0)
		OP_TRY(connect_thread());
	if (own_timeout != seconds)
		op_message_set_timeout(own_link, seconds);
	own_timeout = seconds;

	struct op_error *error = op_message_send(own_link, BROKER, request, given_fd);

	if (!error)
		error = op_message_receive(own_link, BROKER, answer, fd);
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
	struct exchange exchange = {
		&own_grants, false,  op_cursor_over(request->bytes, request->size, false),
		given_fd,    answer, -1
	};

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
