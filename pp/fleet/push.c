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
#include "pp/fleet/server.h"
#include "pp/load/session.h"

#define TIMEOUT_SECONDS 120
#define FIRST_PAUSE_NS (250 * OP_NS_PER_MS)
#define LONGEST_RETRY_PAUSE_NS (4 * OP_NS_PER_SECOND)
#define LONGEST_FOLLOWING_PAUSE_NS (60 * OP_NS_PER_SECOND)

/* What all sessions of one push share. */
struct sender {
	struct pp_server server;
	const struct pp_list *labels;
	/* The hashes of the dictionary rows that the server has been sent. */
	struct op_table sent;
	uint64_t slices;
	uint64_t samples;
};

/* How far one session has been sent. If it is all zeros, the server is asked. */
struct queue {
	char *uuid;
	/* No slice up to this sequence number is left to send. */
	int64_t done;
	/* For each run, the last sequence number that the server has. */
	OP_VECTOR(int64_t) reached;
	/* How many runs had finished when names were last sent, plus one. */
	size_t named_runs;
};

/* A session, held by its open folder, so that its last slices are found after a rename. */
struct source {
	int folder;
	dev_t device;
	ino_t inode;
	/* Whether the specification still names it. */
	bool named;
	struct queue queue;
};

struct pusher {
	const struct pp_push *push;
	struct sender sender;
	OP_VECTOR(struct source) sources;
	/* Whether the server has accepted us: since its last failure, and ever. */
	bool checked;
	bool accepted;
	/* The last warning, which is not repeated while its cause lasts. */
	char *warning;
};

/* A batch ends with the slice that reaches either of these limits. */
#define BATCH_SAMPLES 250000
#define BATCH_SLICES 4096
/* Bounds the memory of a sender that runs for months. A forgotten row is just sent again. */
#define MOST_REMEMBERED 2000000

struct run_entry {
	uint64_t key;
	int64_t reached;
};

static void queue_deinit(struct queue *queue)
{
	free(queue->uuid);
	op_vector_deinit(&queue->reached);
	*queue = (struct queue){ 0 };
}

static struct op_error *take_run(void *runs, void *row)
{
	struct run_entry *entry = op_table_find(runs, row);

	if (entry)
		*entry = *(struct run_entry *)row;
	return NULL;
}

static struct op_error *ask_about_new_runs(struct queue *queue, struct pp_server *server,
					   const struct op_profile *profile)
{
	static const struct pp_field fields[] = { PP_FIELD(run_entry, key, U64),
						  PP_FIELD(run_entry, reached, I64),
						  { 0 } };
	OP_SCOPED(op_table_deinit) struct op_table runs = OP_TABLE_INIT(struct run_entry, reached);
	struct pp_selection selection = { .sets = { { "runs", &runs } },
					  .fields = fields,
					  .row = &(struct run_entry){ 0 },
					  .visit = take_run,
					  .state = &runs };

	for (size_t run = queue->reached.count; run < profile->runs.count; run++) {
		uint64_t key;

		OP_TRY(pp_run_key(profile, (uint32_t)run, &key));
		if (!op_table_insert(&runs, &key, NULL))
			return op_error_no_memory();
	}
	if (!runs.count)
		return NULL;
	OP_TRY(pp_server_select(
		server, &selection,
		"SELECT run, max(last_sequence) FROM `%s`.slices%s WHERE run IN runs GROUP BY run",
		server->access.database, server->suffix));
	op_table_for_each(struct run_entry, run, &runs)
		OP_TRY(op_vector_push(&queue->reached, run->reached));
	return NULL;
}

/* Whether a row would count twice if it arrived twice. */
static bool is_summed(enum pp_table table)
{
	return table >= PP_DICTIONARIES && table != PP_TABLE_SLICES;
}

static struct op_error *insert_all(struct pp_server *server, struct pp_batch *batch)
{
	OP_TRY(pp_batch_encode(batch));
	for (enum pp_table table = 0; table < PP_TABLES; table++) {
		const struct op_buffer *rows = &batch->rows[table];

		OP_TRY(op_buffer_check(rows));
		if (rows->size)
			OP_TRY(pp_server_insert(server, pp_tables[table].name,
						pp_tables[table].fields, rows, is_summed(table)));
	}
	return NULL;
}

/* The recorder may have merged or dropped some of these slices since they were listed. */
static struct op_error *send_batch(struct queue *queue, struct sender *sender, const char *folder,
				   int64_t after, int64_t through)
{
	OP_SCOPED(op_backlog_deinit) struct op_backlog backlog = { 0 };
	OP_SCOPED(pp_batch_deinit)
	struct pp_batch batch = { .backlog = &backlog,
				  .name = op_file_base_name(folder),
				  .labels = sender->labels,
				  .sent = &sender->sent };

	OP_TRY(op_backlog_load(folder, after, through, &backlog));
	if (strcmp(backlog.profile->uuid, queue->uuid) != 0)
		return op_error_create(OP_ERROR_BUSY, "%s was replaced while it was being sent",
				       folder);

	struct op_error *error = insert_all(&sender->server, &batch);

	if (error || sender->sent.count > MOST_REMEMBERED)
		op_table_deinit(&sender->sent);
	if (error)
		return error;
	op_vector_for_each(slice, &backlog.slices) {
		if (slice->run < queue->reached.count)
			queue->reached.items[slice->run] = slice->last_sequence;
		sender->slices++;
		sender->samples += slice->samples;
	}
	return NULL;
}

/*
 * The rows for `slices` of one run and one day land in one part of one shard, so all of them arrive
 * or none. That makes the highest sequence number there proof of all that are lower.
 */
static const struct op_backlog_slice *end_of_batch(const struct op_backlog_slice *first,
						   const struct op_backlog_slice *end)
{
	const struct op_backlog_slice *next = first;

	for (uint64_t samples = 0; samples < BATCH_SAMPLES; samples += next++->samples) {
		if (next == end || next - first == BATCH_SLICES || next->run != first->run ||
		    pp_day_of(next->start_ns) != pp_day_of(first->start_ns))
			break;
	}
	return next;
}

/* Every batch carries the JIT names that came late, but a run can end without a new batch. */
static struct op_error *send_late_names(struct queue *queue, struct sender *sender,
					const char *folder, const struct op_profile *profile)
{
	size_t named_runs = 1;
	bool has_anonymous = false;

	op_vector_for_each(run, &profile->runs)
		named_runs += run->finished;
	op_vector_for_each(image, &profile->images)
		has_anonymous |= image->kind == OP_IMAGE_ANONYMOUS;
	if (has_anonymous && named_runs != queue->named_runs)
		OP_TRY(send_batch(queue, sender, folder, INT64_MAX, 0));
	queue->named_runs = named_runs;
	return NULL;
}

/* Sequence numbers have no gaps, and the recorder drops only the oldest slices. */
static void pass_over_gap(struct queue *queue, const char *folder,
			  const struct op_backlog_slice *oldest)
{
	OP_AUTO_BUFFER struct op_buffer when = { 0 };
	int64_t sent = queue->done;

	op_vector_for_each(reached, &queue->reached)
		sent = OP_MAX(sent, *reached);
	if (oldest->first_sequence - 1 <= sent)
		return;
	pp_time_span_describe((struct pp_time_span){ oldest->start_ns, oldest->end_ns }, &when);
	cli_warn(
		"the fleet lacks the %" PRId64
		" slices of %s before that of %s, as --keep or --max-size dropped them before they were sent; raise that limit, or push more often",
		oldest->first_sequence - 1 - sent, folder, op_buffer_text(&when));
	queue->done = oldest->first_sequence - 1;
}

static struct op_error *queue_drain(struct queue *queue, struct sender *sender, const char *folder)
{
	OP_SCOPED(op_backlog_deinit) struct op_backlog list = { 0 };

	OP_TRY(op_backlog_list(folder, queue->done, &list));
	/* The session was reset, and numbers its slices anew. */
	if (queue->uuid && strcmp(queue->uuid, list.profile->uuid) != 0) {
		queue_deinit(queue);
		op_backlog_deinit(&list);
		OP_TRY(op_backlog_list(folder, 0, &list));
	}
	if (!queue->uuid && !(queue->uuid = strdup(list.profile->uuid)))
		return op_error_no_memory();
	OP_TRY(ask_about_new_runs(queue, &sender->server, list.profile));
	if (list.slices.count)
		pass_over_gap(queue, folder, list.slices.items);
	for (size_t at = 0; at < list.slices.count;) {
		const struct op_backlog_slice *first = &list.slices.items[at];
		const struct op_backlog_slice *last = first;

		if (first->last_sequence > queue->reached.items[first->run]) {
			last = end_of_batch(first, list.slices.items + list.slices.count) - 1;
			OP_TRY(send_batch(queue, sender, folder, first->first_sequence - 1,
					  last->last_sequence));
		}
		queue->done = last->last_sequence;
		at += (size_t)(last - first) + 1;
	}
	return send_late_names(queue, sender, folder, list.profile);
}

static void source_deinit(struct source *source)
{
	op_close(&source->folder);
	queue_deinit(&source->queue);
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

	struct op_error *error = queue_drain(&source->queue, &pusher->sender, folder);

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
			queue_deinit(&source->queue);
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

static void tell_progress(struct sender *sender)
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
	struct sender *sender = &pusher->sender;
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
	struct sender *sender = &pusher.sender;

	OP_TRY(pp_server_init(&sender->server, push->options));
	sender->server.timeout_seconds = TIMEOUT_SECONDS;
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
