// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The daemon's main loop: it answers opcontrol, while other threads record. A client waits in a
 * slot until its request has come. No read waits for a client, so none can stall the daemon.
 */
#include <signal.h>
#include <sys/signalfd.h>

#include "cli/message.h"
#include "daemon/control/channel.h"
#include "daemon/control/daemonrc.h"
#include "daemon/recorder/recorder.h"
#include "libop/base/clock.h"

/* Root has the first slots to itself, and other users share as many again. */
#define ROOT_SLOTS 8
#define LISTENER (ROOT_SLOTS + ROOT_SLOTS)
#define SIGNALS (LISTENER + 1)

_Static_assert(SIGNALS < MOST_OTHER_DESCRIPTORS, "recorder_wait() takes them all");

struct server {
	struct recorder *recorder;
	/* The clients' slots, where -1 is vacant, then the listener and the signalfd. */
	struct pollfd watched[SIGNALS + 1];
	unsigned int evictions;
	int64_t last_dump_ns;
	bool ending;
};

/* Each dump is a commit, which other users must not be able to flood the disk with. */
static struct op_error *dump_for_user(struct server *server)
{
	if (op_clock_ns(CLOCK_MONOTONIC) - server->last_dump_ns < OP_NS_PER_SECOND / 10)
		return op_error_create(
			OP_ERROR_BUSY,
			"other users may dump ten times a second at most; try again");

	struct op_error *error = recorder_dump(server->recorder);

	server->last_dump_ns = op_clock_ns(CLOCK_MONOTONIC);
	return error;
}

/*
 * The module does not tell when a file is unmapped, and hands over each file only once. So any
 * image that this daemon has copied may still be running, with no other way to its bytes.
 */
static int64_t first_use_to_spare(const struct recorder *recorder)
{
	if (recorder->source->kind != SOURCE_OF_MODULE)
		return INT64_MAX;
	/* File times run up to a tick behind the clock. */
	return recorder->created_ns - OP_NS_PER_SECOND;
}

static struct op_error *reset(struct recorder *recorder)
{
	OP_AUTO(op_error_destroy)
	struct op_error *unclosed = recorder_close_session(recorder);

	if (unclosed && unclosed->kind == OP_ERROR_BUSY)
		return op_steal(unclosed);
	recorder_abandon_session(recorder);

	struct op_error *error = session_dir_restore(&recorder->directory);

	if (!error)
		error = session_dir_reset(&recorder->directory, first_use_to_spare(recorder));
	return op_error_first(error, recorder_reopen_session(recorder, NULL));
}

static struct op_error *save(struct recorder *recorder, const char *name, struct op_buffer *answer)
{
	bool saved = false;

	OP_TRY(session_dir_check_name(name));

	struct op_error *error = recorder_close_session(recorder);

	if (!error)
		error = session_dir_save(&recorder->directory, name, &saved);
	op_buffer_append_text(answer, saved ? "saved" : "");
	return op_error_first(error, recorder_reopen_session(recorder, NULL));
}

/* Answers a request that changes nothing, which anyone may make. */
static struct op_error *query(struct recorder *recorder, const char *name, struct op_buffer *answer)
{
	OP_AUTO(op_error_destroy)
	struct op_error *failure = committer_last_failure(recorder->committer);

	if (strcmp(name, "settings") == 0)
		return daemonrc_format(recorder->settings, answer);
	if (strcmp(name, "session-dir") == 0)
		op_buffer_append_text(answer, settings_session_dir(recorder->settings));
	else if (strcmp(name, "state") == 0)
		op_buffer_append_text(answer, recorder->is_sampling ? "running" : "paused");
	else if (strcmp(name, "directory-removed") == 0)
		op_buffer_append_text(answer,
				      session_dir_is_gone(&recorder->directory) ? "yes" : "");
	else if (strcmp(name, "failure") == 0)
		op_buffer_append_text(answer,
				      failure && recorder->is_in_run ? failure->message : "");
	else if (strcmp(name, "source") == 0)
		source_describe(recorder->source, answer);
	else if (strcmp(name, "events") == 0)
		source_describe_events(recorder->source, answer);
	else
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"the running daemon does not know '%s'; shut it down and start it again",
			name);
	return NULL;
}

static struct op_error *dispatch(struct server *server, char *request, bool from_root,
				 struct op_buffer *answer)
{
	struct recorder *recorder = server->recorder;
	const char *name = strsep(&request, " ");
	const char *argument = request ? request : "";
	bool saves = strcmp(name, "save") == 0;
	struct op_error *(*action)(struct recorder *) =
		strcmp(name, "start") == 0    ? recorder_start :
		strcmp(name, "stop") == 0     ? recorder_stop :
		strcmp(name, "reset") == 0    ? reset :
		strcmp(name, "shutdown") == 0 ? recorder_finish :
						NULL;

	if (strcmp(name, "dump") == 0)
		return from_root ? recorder_dump(recorder) : dump_for_user(server);
	if (!action && !saves)
		return query(recorder, name, answer);
	if (!from_root)
		return op_error_create(OP_ERROR_PERMISSION,
				       "--%s needs root while the daemon runs; use sudo", name);
	cli_log("%s %s", name, argument);
	server->ending = action == recorder_finish;
	return action ? action(recorder) : save(recorder, argument, answer);
}

static void serve_client(struct server *server, size_t slot)
{
	OP_AUTO_CLOSE int client = op_steal_fd(&server->watched[slot].fd);
	OP_AUTO_BUFFER struct op_buffer request = { 0 }, answer = { 0 };

	/* A client that has hung up has told its user of a failure, so it must not be obeyed. */
	if (poll(&(struct pollfd){ .fd = client }, 1, 0) > 0 || !channel_receive(client, &request))
		return;

	struct op_error *error = dispatch(server, request.bytes, slot < ROOT_SLOTS, &answer);

	channel_answer(client, error, &answer);
	op_error_destroy(error);
}

/* Where all slots are taken, root displaces only root, and another user only another user. */
static void admit_client(struct server *server)
{
	uid_t user;
	int client = channel_accept(server->watched[LISTENER].fd, &user);
	struct pollfd *slots = &server->watched[user == 0 ? 0 : ROOT_SLOTS];
	size_t slot = 0;

	if (client < 0)
		return;
	while (slot < ROOT_SLOTS && slots[slot].fd >= 0)
		slot++;
	if (slot == ROOT_SLOTS)
		slot = server->evictions++ % ROOT_SLOTS;
	op_close(&slots[slot].fd);
	slots[slot].fd = client;
}

static struct op_error *take_signal(struct server *server)
{
	struct signalfd_siginfo signal;

	if (read(server->watched[SIGNALS].fd, &signal, sizeof(signal)) != sizeof(signal))
		return NULL;
	cli_log("signal: %s", strsignal((int)signal.ssi_signo));
	if (signal.ssi_signo != SIGHUP) {
		server->ending = true;
		return NULL;
	}
	cli_warn_of(recorder_close_session(server->recorder));
	return recorder_reopen_session(server->recorder, NULL);
}

static struct op_error *take_turn(struct server *server)
{
	size_t ready = 0;

	OP_TRY(recorder_wait(server->recorder, server->watched, OP_COUNT_OF(server->watched)));
	/* Requests come before newcomers, so that no request loses its slot. */
	while (ready < SIGNALS && !server->watched[ready].revents)
		ready++;
	if (ready < LISTENER)
		serve_client(server, ready);
	else if (ready == LISTENER)
		admit_client(server);
	return server->watched[SIGNALS].revents ? take_signal(server) : NULL;
}

struct op_error *server_run(struct recorder *recorder, int listener, int signals)
{
	struct server server = { .recorder = recorder };
	struct op_error *error = NULL;

	for (size_t i = 0; i < OP_COUNT_OF(server.watched); i++)
		server.watched[i] = (struct pollfd){ -1, POLLIN, 0 };
	server.watched[LISTENER].fd = listener;
	server.watched[SIGNALS].fd = signals;
	while (!error && !server.ending)
		error = take_turn(&server);
	for (size_t slot = 0; slot < LISTENER; slot++)
		op_close(&server.watched[slot].fd);
	return op_error_first(error, recorder_finish(recorder));
}
