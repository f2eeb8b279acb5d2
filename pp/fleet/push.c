// SPDX-License-Identifier: GPL-2.0-or-later
/* Sends sessions to the fleet, once or continuously, and retries after failures. */
#include "pp/fleet/fleet.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "cli/message.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/legacy/legacy.h"
#include "pp/fleet/queue.h"
#include "pp/load/session.h"

#define PATIENCE_SECONDS 120
#define FIRST_PAUSE_NS (250 * OP_NS_PER_MS)
#define LONGEST_RETRY_PAUSE_NS (4 * OP_NS_PER_SECOND)
#define LONGEST_FOLLOWING_PAUSE_NS (60 * OP_NS_PER_SECOND)

/* Held by its folder, so that its last slices are found when it is saved under another name. */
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
	/* Whether the server has accepted us: since its last failure, and ever. */
	bool checked;
	bool accepted;
	/* What was last complained of, which is not said again while it lasts. */
	char *complaint;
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
	free(pusher->complaint);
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

	if (!pusher->checked)
		OP_TRY(pp_server_check(server));
	pusher->checked = pusher->accepted = true;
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
		pusher->checked = false;
		op_table_deinit(&pusher->sender.sent);
		op_vector_for_each(source, &pusher->sources)
			pp_queue_deinit(&source->queue);
	}
	return error ? error : op_steal(missing);
}

/* libcurl's texts differ only in how many milliseconds passed. */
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

static void complain(struct pusher *pusher, const struct op_error *error)
{
	if (error && pusher->complaint && reads_alike(error->message, pusher->complaint))
		return;
	if (error)
		cli_warn("%s; trying again", error->message);
	else if (pusher->complaint && pusher->push->follow)
		cli_note("caught up");
	free(pusher->complaint);
	pusher->complaint = error ? strdup(error->message) : NULL;
}

/* Up to a quarter less, so that machines which failed together do not return together. */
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

		if (!pusher->accepted && error && error->kind != OP_ERROR_BUSY)
			return op_steal(error);
		if (pusher->push->verbose)
			tell_progress(&pusher->sender);
		complain(pusher, error);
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
		if (!error || error->kind != OP_ERROR_BUSY || !pusher->accepted ||
		    now_ns >= deadline_ns)
			return op_steal(error);
		complain(pusher, error);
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
	sender->server.patience = PATIENCE_SECONDS;
	if (push->follow)
		return follow(&pusher);

	struct op_error *error = push_once(&pusher);

	if (!error && !sender->slices)
		cli_note("%s has all of these samples already%s", sender->server.access.url,
			 push->labels.words.count ? ", under the labels of that time" : "");
	tell_progress(sender);
	if (error && sender->server.failed)
		return op_error_advise(error,
				       "nothing is lost, and the next push goes on from here");
	return error;
}
