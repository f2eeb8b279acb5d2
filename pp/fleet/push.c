// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Sends sessions to the fleet, oldest slices first, and retries after failures. Only the server
 * remembers how far each run has come, so nothing is written here, and the process may die at any
 * point.
 */

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "cli/message.h"
#include "libop/base/file.h"
#include "libop/legacy/legacy.h"
#include "pp/fleet/queue.h"
#include "pp/load/session.h"

/* How soon a sender learns of a migration or a new --keep, and the oldest kept day moves on. */
#define RECHECK_NS (600 * OP_NS_PER_SECOND)
#define FIRST_PAUSE_NS (250 * OP_NS_PER_MS)
#define LONGEST_RETRY_PAUSE_NS (4 * OP_NS_PER_SECOND)
#define LONGEST_FOLLOWING_PAUSE_NS (60 * OP_NS_PER_SECOND)

/* A session, held by its open folder, so that its last slices are found after a rename. */
struct source {
	int folder;
	dev_t device;
	ino_t inode;
	/* Whether the specification still names it. */
	bool named;
	struct pp_queue queue;
};

struct pusher {
	const struct pp_push *push;
	struct pp_sender sender;
	OP_VECTOR(struct source) sources;
	/* When the server's schema and settings are read again. After a failure, at once. */
	int64_t next_check_ns;
	/* The last warning, which is not repeated while its cause lasts. */
	char *warning;
};

static void source_deinit(struct source *source)
{
	op_close(&source->folder);
	pp_queue_deinit(&source->queue);
}

static void pusher_deinit(struct pusher *pusher)
{
	op_vector_for_each(source, &pusher->sources)
		source_deinit(source);
	op_vector_deinit(&pusher->sources);
	op_table_deinit(&pusher->sender.sent);
	pp_server_deinit(&pusher->sender.server);
	free(pusher->warning);
}

struct op_error *pp_push_add_label(struct pp_push *push, const char *label)
{
	size_t length = strcspn(label, "=");

	if (!length || !label[length])
		return op_error_create(OP_ERROR_INVALID, "--label takes KEY=VALUE, not '%s'",
				       label);
	op_vector_for_each(other, &push->labels.words) {
		if (!strncmp(*other, label, length + 1))
			return op_error_create(OP_ERROR_INVALID,
					       "the label '%.*s' is given twice; keep one",
					       (int)length, label);
	}
	return pp_list_add(&push->labels, label);
}

static struct op_error *add_source(struct pusher *pusher, const char *path)
{
	OP_AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat status;

	if (folder < 0 || fstat(folder, &status) < 0)
		return op_error_from_errno(errno, "cannot open the session %s", path);
	op_vector_for_each(source, &pusher->sources) {
		if (source->device == status.st_dev && source->inode == status.st_ino) {
			source->named = true;
			return NULL;
		}
	}
	OP_TRY(op_vector_push(&pusher->sources, (struct source){ .folder = folder,
								 .device = status.st_dev,
								 .inode = status.st_ino,
								 .named = true }));
	op_steal_fd(&folder);
	return NULL;
}

static struct op_error *find_sources(struct pusher *pusher, bool announce)
{
	OP_SCOPED(pp_sessions_deinit) struct pp_sessions sessions = { .folders_only = true };
	struct pp_query query = { .session_dir = pusher->push->session_dir,
				  .verbosity.quiet = !announce };
	struct op_error *error = pp_sessions_load(&sessions, &query, pusher->push->spec);

	op_vector_for_each(source, &pusher->sources)
		source->named = false;
	op_vector_for_each(session, &sessions.all) {
		if (session->folder)
			error = op_error_first(error, add_source(pusher, session->folder));
	}
	return error;
}

static struct op_error *drain(struct pusher *pusher, struct source *source)
{
	struct op_descriptor_link link = op_file_link_of(source->folder);
	OP_AUTO_FREE char *folder = realpath(link.path, NULL);

	if (!folder && errno == ENOENT && !access(link.path, F_OK))
		return NULL;
	if (!folder)
		return op_error_from_errno(errno, "cannot find a session through /proc");

	struct op_error *error = pp_queue_drain(&source->queue, &pusher->sender, folder);

	if (error && !pusher->sender.server.failed && op_legacy_is_session(folder))
		return op_error_advise(
			error, "'opimport -o DIR' makes a session of OProfile's sample files");
	return error;
}

/* A session that cannot be read holds up no other. */
static struct op_error *drain_all(struct pusher *pusher)
{
	struct pp_server *server = &pusher->sender.server;
	struct op_error *first = NULL;

	if (op_clock_ns(CLOCK_MONOTONIC) >= pusher->next_check_ns) {
		OP_TRY(pp_server_check(server));
		pusher->next_check_ns = op_clock_ns(CLOCK_MONOTONIC) + RECHECK_NS;
	}
	for (size_t i = 0; i < pusher->sources.count; i++) {
		struct source *source = &pusher->sources.items[i];
		struct op_error *error = drain(pusher, source);

		if (server->failed)
			return op_error_first(error, first);

		bool may_have_more = error && error->kind == OP_ERROR_BUSY;

		first = op_error_first(first, error);
		if (!source->named && !may_have_more) {
			source_deinit(source);
			*source = pusher->sources.items[--pusher->sources.count];
			i--;
		}
	}
	return first;
}

/* After a failure nothing is taken for granted: the server may even be a new one. */
static struct op_error *make_pass(struct pusher *pusher, bool first)
{
	OP_AUTO(op_error_destroy) struct op_error *missing = find_sources(pusher, first);

	if (missing && !pusher->push->follow && !pusher->sources.count)
		return op_steal(missing);

	struct op_error *error = drain_all(pusher);

	if (pusher->sender.server.failed) {
		pusher->next_check_ns = 0;
		op_table_deinit(&pusher->sender.sent);
		op_vector_for_each(source, &pusher->sources)
			pp_queue_deinit(&source->queue);
	}
	return error ? error : op_steal(missing);
}

/* Ignores digits, since libcurl's messages for one failure differ in their milliseconds. */
static bool reads_alike(const char *a, const char *b)
{
	for (; *a && *b; a++, b++) {
		a += strspn(a, "0123456789");
		b += strspn(b, "0123456789");
		if (*a != *b || !*a)
			break;
	}
	return *a == *b;
}

static void warn_once(struct pusher *pusher, const struct op_error *error)
{
	if (error && pusher->warning && reads_alike(error->message, pusher->warning))
		return;
	if (error)
		cli_warn("%s; trying again", error->message);
	else if (pusher->warning && pusher->push->follow)
		cli_note("caught up");
	free(pusher->warning);
	pusher->warning = error ? strdup(error->message) : NULL;
}

/* Sleeps up to a quarter less than `ns`, so that machines which failed together do not return
 * together. */
static void pause_about(int64_t ns)
{
	uint64_t random = 0;

	op_succeeds(pp_random_key(&random));
	ns -= (int64_t)(random % (uint64_t)(ns / 4));
	nanosleep(&(struct timespec){ (time_t)(ns / OP_NS_PER_SECOND),
				      (long)(ns % OP_NS_PER_SECOND) },
		  NULL);
}

static void tell_progress(struct pp_sender *sender)
{
	if (sender->slices)
		cli_note("sent %" PRIu64 " samples in %" PRIu64 " slice%s to %s", sender->samples,
			 sender->slices, sender->slices == 1 ? "" : "s", sender->server.access.url);
	sender->slices = sender->samples = 0;
}

static struct op_error *follow(struct pusher *pusher)
{
	int64_t interval_ns = (int64_t)pusher->push->interval_seconds * OP_NS_PER_SECOND;
	int64_t backoff_ns = interval_ns;

	for (bool first = true;; first = false) {
		OP_AUTO(op_error_destroy) struct op_error *error = make_pass(pusher, first);

		if (!pusher->sender.server.accepted && error && error->kind != OP_ERROR_BUSY)
			return op_steal(error);
		if (pusher->push->verbose)
			tell_progress(&pusher->sender);
		warn_once(pusher, error);
		if (!pusher->sender.server.failed)
			backoff_ns = interval_ns;
		pause_about(backoff_ns);
		backoff_ns =
			OP_MAX(interval_ns, OP_MIN(2 * backoff_ns, LONGEST_FOLLOWING_PAUSE_NS));
	}
}

/* A server that never answered is more likely mistyped than restarting, so that fails at once. */
static struct op_error *push_once(struct pusher *pusher)
{
	struct pp_sender *sender = &pusher->sender;
	int64_t pause_ns = FIRST_PAUSE_NS;
	int64_t deadline_ns = 0;

	for (bool first = true;; first = false) {
		uint64_t before = sender->slices;
		OP_AUTO(op_error_destroy) struct op_error *error = make_pass(pusher, first);
		int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);

		if (first || sender->slices > before)
			deadline_ns =
				now_ns + (int64_t)pusher->push->retry_seconds * OP_NS_PER_SECOND;
		if (!error || error->kind != OP_ERROR_BUSY || !pusher->sender.server.accepted ||
		    now_ns >= deadline_ns)
			return op_steal(error);
		warn_once(pusher, error);
		pause_about(pause_ns);
		pause_ns = OP_MIN(2 * pause_ns, LONGEST_RETRY_PAUSE_NS);
	}
}

struct op_error *pp_push_run(const struct pp_push *push)
{
	OP_SCOPED(pusher_deinit)
	struct pusher pusher = { .push = push,
				 .sender = { .labels = &push->labels, .sent = PP_KEYS_INIT } };
	struct pp_sender *sender = &pusher.sender;

	OP_TRY(pp_server_init(&sender->server, push->options));
	if (push->follow)
		return follow(&pusher);

	struct op_error *error = push_once(&pusher);

	if (sender->expired)
		cli_note("%" PRIu64
			 " samples are older than the days that %s keeps, and were not sent",
			 sender->expired, sender->server.access.url);
	else if (!error && !sender->slices)
		cli_note("%s has all of these samples already%s", sender->server.access.url,
			 push->labels.words.count ? ", under the labels of that time" : "");
	tell_progress(sender);
	if (error && sender->server.failed)
		return op_error_advise(error,
				       "nothing is lost, and the next push goes on from here");
	return error;
}
