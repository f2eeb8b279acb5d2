// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/fleet/queue.h"

#include <inttypes.h>

#include "cli/message.h"
#include "libop/base/file.h"
#include "pp/fleet/batch.h"
#include "pp/load/spec.h"

/* A batch ends with the slice that reaches either. */
#define BATCH_SAMPLES 250000
#define BATCH_SLICES 4096
/* Bounds the memory of a sender that runs for months. Forgetting only costs bytes. */
#define MOST_REMEMBERED 2000000

struct run_entry {
	uint64_t key;
	int64_t reached;
};

void pp_queue_deinit(struct pp_queue *queue)
{
	free(queue->uuid);
	op_vector_deinit(&queue->reached);
	*queue = (struct pp_queue){ 0 };
}

static struct op_error *take_run(void *runs, void *row)
{
	struct run_entry *entry = op_table_find(runs, row);

	if (entry)
		*entry = *(struct run_entry *)row;
	return NULL;
}

static struct op_error *ask_about_new_runs(struct pp_queue *queue, struct pp_server *server,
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

/* A second copy of any other table's row changes nothing. */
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

/* Every batch brings late names along, but a run can end without one. */
static struct op_error *send_late_names(struct pp_queue *queue, struct pp_sender *sender,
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
static void pass_over_gap(struct pp_queue *queue, const char *folder,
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

struct op_error *pp_queue_drain(struct pp_queue *queue, struct pp_sender *sender,
				const char *folder)
{
	OP_SCOPED(op_backlog_deinit) struct op_backlog list = { 0 };

	OP_TRY(op_backlog_list(folder, queue->done, &list));
	/* The session was reset, and numbers its slices anew. */
	if (queue->uuid && strcmp(queue->uuid, list.profile->uuid) != 0) {
		pp_queue_deinit(queue);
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
