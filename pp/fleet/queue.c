// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/fleet/queue.h"

#include <inttypes.h>

#include "cli/message.h"
#include "libop/base/file.h"
#include "pp/fleet/sums.h"
#include "pp/load/session.h"

/* A batch ends with the slice that reaches either of these limits. */
#define BATCH_SAMPLES 250000
#define BATCH_SLICES 4096
/* Bounds the memory of a sender that runs for months. A forgotten row is just sent again. */
#define MOST_REMEMBERED 2000000
#define RUNS_AT_ONCE 100
/* By which the time grows in which the server is asked for a run's last slice. */
#define LOOKBACK_FACTOR 16

void pp_queue_deinit(struct pp_queue *queue)
{
	free(queue->uuid);
	op_vector_deinit(&queue->runs);
	*queue = (struct pp_queue){ 0 };
}

static struct op_error *take_run(void *state, void *record)
{
	struct pp_queue *queue = state;
	const struct pp_sent_run *row = record;

	op_vector_for_each(run, &queue->runs) {
		if (run->key == row->key)
			*run = *row;
	}
	return NULL;
}

static int64_t last_second_of(const struct op_run *run)
{
	return run->wall_start_ns / OP_NS_PER_SECOND + run->duration_ns / OP_NS_PER_SECOND;
}

static bool has_expired(const struct pp_server *server, int64_t second)
{
	return second / PP_SECONDS_PER_DAY < server->first_day;
}

/*
 * Asks for the last slice of each of some runs, in a time before the run's end that grows until it
 * has one. So a long run's older slices are not read. An answer that is too low, as after a clock
 * step, only has slices sent twice.
 */
static struct op_error *ask_about_runs(struct pp_queue *queue, struct pp_server *server,
				       const struct op_profile *profile, size_t first)
{
	static const struct pp_field fields[] = { PP_FIELD(pp_sent_run, key, U64),
						  PP_FIELD(pp_sent_run, reached, I64),
						  PP_FIELD(pp_sent_run, last_second, U32),
						  { 0 } };
	struct pp_selection selection = { .fields = fields,
					  .row = &(struct pp_sent_run){ 0 },
					  .visit = take_run,
					  .state = queue };
	OP_AUTO_BUFFER struct op_buffer where = { 0 };

	for (int64_t tried = -1, back = PP_SECONDS_PER_HOUR;;
	     tried = back, back *= LOOKBACK_FACTOR) {
		op_buffer_truncate(&where, 0);
		for (size_t i = first; i < queue->runs.count; i++) {
			const struct op_run *run = &profile->runs.items[i];
			int64_t end = last_second_of(run);

			if (queue->runs.items[i].reached || has_expired(server, end) ||
			    (tried >= 0 && tried > run->duration_ns / OP_NS_PER_SECOND))
				continue;
			op_buffer_printf(&where, "%s(run = %" PRIu64 " AND ",
					 where.size ? " OR " : "", queue->runs.items[i].key);
			pp_append_seconds(&where, end - back, UINT32_MAX);
			op_buffer_append_text(&where, ")");
		}
		OP_TRY(op_buffer_check(&where));
		if (!where.size)
			return NULL;
		OP_TRY(pp_server_select(
			server, &selection,
			"SELECT run, max(last_sequence), max(second) FROM `%s`.slices%s WHERE %s GROUP BY run",
			server->access.database, server->suffix, where.bytes));
	}
}

static struct op_error *ask_about_new_runs(struct pp_queue *queue, struct pp_server *server,
					   const struct op_profile *profile)
{
	while (queue->runs.count < profile->runs.count) {
		size_t first = queue->runs.count;

		for (size_t i = first; i < OP_MIN(first + RUNS_AT_ONCE, profile->runs.count); i++) {
			struct pp_sent_run run = { 0 };

			OP_TRY(pp_run_key(profile, (uint32_t)i, &run.key));
			OP_TRY(op_vector_push(&queue->runs, run));
		}
		OP_TRY(ask_about_runs(queue, server, profile, first));
	}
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

static struct op_error *replaced(const char *folder)
{
	return op_error_create(OP_ERROR_BUSY, "%s was replaced while it was being sent", folder);
}

/* The recorder may have merged or dropped some of these slices since they were listed. */
static struct op_error *send_batch(struct pp_queue *queue, struct pp_sender *sender,
				   const char *folder, int64_t after, int64_t through)
{
	OP_SCOPED(op_backlog_deinit) struct op_backlog backlog = { 0 };
	OP_SCOPED(pp_batch_deinit)
	struct pp_batch batch = { .backlog = &backlog,
				  .name = op_file_base_name(folder),
				  .labels = sender->labels,
				  .sent = &sender->sent };

	OP_TRY(op_backlog_load(folder, after, through, &backlog));
	if (strcmp(backlog.profile->uuid, queue->uuid) != 0)
		return replaced(folder);

	struct op_error *error = insert_all(&sender->server, &batch);

	if (error || sender->sent.count > MOST_REMEMBERED)
		op_table_deinit(&sender->sent);
	if (error)
		return error;
	op_vector_for_each(slice, &backlog.slices) {
		if (slice->run < queue->runs.count) {
			struct pp_sent_run *run = &queue->runs.items[slice->run];

			run->reached = slice->last_sequence;
			run->last_second = (uint32_t)(slice->start_ns / OP_NS_PER_SECOND);
		}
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
static struct op_error *send_late_names(struct pp_queue *queue, struct pp_sender *sender,
					const char *folder, const struct op_profile *profile)
{
	size_t named_runs = 1;

	op_vector_for_each(run, &profile->runs)
		named_runs += run->finished;
	if (named_runs != queue->named_runs)
		OP_TRY(send_batch(queue, sender, folder, INT64_MAX, 0));
	queue->named_runs = named_runs;
	return NULL;
}

/* Sequence numbers have no gaps, and the recorder drops only the oldest slices. */
static void pass_over_gap(struct pp_queue *queue, const char *folder,
			  const struct op_backlog_slice *oldest)
{
	OP_AUTO_BUFFER struct op_buffer when = { 0 };
	int64_t sent = queue->done;

	op_vector_for_each(run, &queue->runs)
		sent = OP_MAX(sent, run->reached);
	if (oldest->first_sequence - 1 <= sent)
		return;
	pp_time_span_describe((struct pp_time_span){ oldest->start_ns, oldest->end_ns }, &when);
	cli_warn(
		"the fleet lacks the %" PRId64
		" slices of %s before that of %s, as --keep or --max-size dropped them before they were sent; raise that limit, or push more often",
		oldest->first_sequence - 1 - sent, folder, op_buffer_text(&when));
	queue->done = oldest->first_sequence - 1;
}

/*
 * Has the server sum the hours of a run that are over. Reports are right without those sums, so a
 * failure costs only a warning.
 */
static void sum_run(struct pp_queue *queue, struct pp_sender *sender,
		    const struct op_profile *profile, size_t number)
{
	struct pp_sent_run *run = &queue->runs.items[number];
	const struct op_run *stored = &profile->runs.items[number];
	bool over = stored->finished || number + 1 < profile->runs.count;
	int64_t start = stored->wall_start_ns / OP_NS_PER_SECOND;
	uint32_t until =
		over ? UINT32_MAX : run->last_second - run->last_second % PP_SECONDS_PER_HOUR;

	if (!sender->server.has_sums || until <= run->summed_until ||
	    run->reached < PP_FEWEST_SUMMED_SLICES)
		return;
	run->summed_until = until;

	struct op_error *error = pp_sums_make_for_run(&sender->server, run->key, start, until);

	if (error)
		cli_warn(
			"the samples have arrived, but long reports on them stay slow until they are summed, which 'opexport --init-fleet' does: %s",
			error->message);
	op_error_destroy(error);
	sender->server.failed = false;
}

/* Gives the run of the session's first slice past `after`, or OP_NONE. */
static struct op_error *find_next_run(const char *folder, int64_t after, uint32_t *run)
{
	OP_SCOPED(op_backlog_deinit) struct op_backlog next = { 0 };

	OP_TRY(op_backlog_list(folder, after, 1, &next));
	*run = next.slices.count ? next.slices.items->run : OP_NONE;
	return NULL;
}

/*
 * Runs are sent in order, so all is there up to the last slice that the server has of the last run
 * before the first one that it lacks, and that the session has slices of. Gives that, or OP_NONE.
 */
static struct op_error *find_current_run(const struct pp_queue *queue,
					 const struct pp_server *server, const char *folder,
					 const struct op_profile *profile, uint32_t *current)
{
	int64_t reached = 0;
	uint32_t next = 0;

	*current = OP_NONE;
	for (uint32_t i = 0; i < profile->runs.count; i++) {
		if (queue->runs.items[i].reached > 0) {
			*current = i;
			reached = queue->runs.items[i].reached;
		} else if (i >= next &&
			   !has_expired(server, last_second_of(&profile->runs.items[i]))) {
			OP_TRY(find_next_run(folder, reached, &next));
			if (next <= i)
				break;
		}
	}
	return NULL;
}

/* Lists a session that the queue has not seen yet, without the slices that were sent long ago. */
static struct op_error *list_first(struct pp_queue *queue, struct pp_server *server,
				   const char *folder, struct op_backlog *list)
{
	uint32_t current;

	OP_TRY(op_backlog_list(folder, INT64_MAX, 0, list));
	queue->uuid = strdup(list->profile->uuid);
	if (!queue->uuid)
		return op_error_no_memory();
	OP_TRY(ask_about_new_runs(queue, server, list->profile));
	OP_TRY(find_current_run(queue, server, folder, list->profile, &current));
	op_backlog_deinit(list);
	if (current != OP_NONE) {
		OP_TRY(op_backlog_list(folder, queue->runs.items[current].reached - 1, INT64_MAX,
				       list));
		/* In a copy of a session that went on, that number can belong to a later run. */
		if (list->slices.count && list->slices.items->run == current)
			return NULL;
		op_backlog_deinit(list);
	}
	return op_backlog_list(folder, 0, INT64_MAX, list);
}

static struct op_error *list_unsent(struct pp_queue *queue, struct pp_server *server,
				    const char *folder, struct op_backlog *list)
{
	if (queue->uuid) {
		OP_TRY(op_backlog_list(folder, queue->done, INT64_MAX, list));
		/* The session was reset, and numbers its slices anew. */
		if (strcmp(queue->uuid, list->profile->uuid) != 0) {
			pp_queue_deinit(queue);
			op_backlog_deinit(list);
		}
	}
	if (!queue->uuid)
		OP_TRY(list_first(queue, server, folder, list));
	if (strcmp(queue->uuid, list->profile->uuid) != 0)
		return replaced(folder);
	return ask_about_new_runs(queue, server, list->profile);
}

struct op_error *pp_queue_drain(struct pp_queue *queue, struct pp_sender *sender,
				const char *folder)
{
	OP_SCOPED(op_backlog_deinit) struct op_backlog list = { 0 };

	OP_TRY(list_unsent(queue, &sender->server, folder, &list));
	for (size_t at = 0; at < list.slices.count;) {
		const struct op_backlog_slice *first = &list.slices.items[at];
		const struct op_backlog_slice *last = first;
		bool expired = has_expired(&sender->server, first->start_ns / OP_NS_PER_SECOND);

		if (!at && !expired)
			pass_over_gap(queue, folder, first);
		if (first->run != queue->run && queue->run < list.profile->runs.count &&
		    queue->done)
			sum_run(queue, sender, list.profile, queue->run);
		queue->run = first->run;
		if (expired) {
			sender->expired += first->samples;
		} else if (first->last_sequence > queue->runs.items[first->run].reached) {
			last = end_of_batch(first, list.slices.items + list.slices.count) - 1;
			OP_TRY(send_batch(queue, sender, folder, first->first_sequence - 1,
					  last->last_sequence));
		}
		queue->done = last->last_sequence;
		at += (size_t)(last - first) + 1;
	}
	OP_TRY(send_late_names(queue, sender, folder, list.profile));
	if (queue->run < list.profile->runs.count)
		sum_run(queue, sender, list.profile, queue->run);
	return NULL;
}
