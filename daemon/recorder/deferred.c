// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/recorder/deferred.h"

#include "daemon/system/jobs.h"
#include "libop/store/loss.h"
#include "libop/store/notes.h"

/* Near this limit samples give up their stacks, and at the limit they are lost. */
#define MOST_BYTES ((size_t)(sizeof(long) == 8 ? 64 : 32) << 20)
#define MOST_BYTES_WITH_STACKS (MOST_BYTES / 8 * 7)
/* The loss of any other record costs more, so those have some room of their own. */
#define MOST_BYTES_WITH_SIDEBAND (MOST_BYTES / 8 * 9)
/* Each keeps one of the module's files in memory. */
#define MOST_FILE_ENDS 40960
/* A retry stops after so much, which takes about a millisecond, so that the rings can be read. */
#define RETRY_BYTES ((size_t)2 << 20)
#define LEAST_COST_OF_RECORD 2048

struct deferred_record {
	STAILQ_ENTRY(deferred_record) link;
	enum record_kind kind;
	struct sample_id id;
	size_t size;
	char bytes[];
};

struct queue_of_process {
	uint32_t tgid;
	struct deferred_queue *queue;
};

enum order {
	/* The record depends on no other, and never has to wait. */
	ORDER_NONE,
	ORDER_IN_PROCESS,
	ORDER_BARRIER,
};

static enum order order_of(const struct record *record)
{
	switch (record->kind) {
	case RECORD_SAMPLE:
	case RECORD_MAPPING:
	case RECORD_NAME:
	case RECORD_FORK:
	case RECORD_EXIT:
	case RECORD_SWITCH:
		return ORDER_IN_PROCESS;
	case RECORD_KERNEL_SYMBOL:
	case RECORD_MODULE_LOADED:
	case RECORD_START:
	case RECORD_GAP:
		return ORDER_BARRIER;
	case RECORD_PROGRESS:
		return record->flush ? ORDER_BARRIER : ORDER_NONE;
	default:
		return ORDER_NONE;
	}
}

/* A flush waits for these, so they must neither wait for the flush nor be dropped. */
static bool is_found_sample(const struct record *record)
{
	return record->kind == RECORD_SAMPLE && (record->sample.flags & SAMPLE_FOUND_BLOCKED);
}

void deferred_init(struct deferred *deferred, struct record_sink handler)
{
	*deferred =
		(struct deferred){ handler,
				   .by_tgid = OP_TABLE_INIT_KEYED(struct queue_of_process, tgid) };
	STAILQ_INIT(&deferred->behind_barrier);
}

static void drop_first(struct deferred *deferred, struct deferred_queue *queue)
{
	struct deferred_record *first = STAILQ_FIRST(queue);

	STAILQ_REMOVE_HEAD(queue, link);
	deferred->bytes -= sizeof(*first) + first->size;
	free(first);
}

void deferred_deinit(struct deferred *deferred)
{
	op_vector_for_each(queue, &deferred->queues) {
		while (!STAILQ_EMPTY(*queue))
			drop_first(deferred, *queue);
		free(*queue);
	}
	while (!STAILQ_EMPTY(&deferred->behind_barrier))
		drop_first(deferred, &deferred->behind_barrier);
	op_vector_deinit(&deferred->queues);
	op_vector_deinit(&deferred->file_ends);
	op_table_deinit(&deferred->by_tgid);
	op_buffer_deinit(&deferred->encoded);
	record_reader_deinit(&deferred->reader);
}

static struct op_error *lose_sample(const struct deferred *deferred, const struct record *record)
{
	return record_put_loss(deferred->handler, record->id.time_ns, record->sample.event,
			       OP_LOSS_STALLED, 1);
}

/* Leaves the queue as it is if the record is a sample that has to be counted as lost. */
static struct op_error *append(struct deferred *deferred, struct deferred_queue *queue,
			       const struct record *original)
{
	struct record record = *original;
	bool is_sample = record.kind == RECORD_SAMPLE;

	if (is_sample && deferred->bytes > MOST_BYTES && !is_found_sample(&record))
		return lose_sample(deferred, &record);
	if (is_sample && deferred->bytes > MOST_BYTES_WITH_STACKS && record.sample.stack_size) {
		record.sample.stack_size = record.sample.piece_count = 0;
		OP_TRY(record_put_note(
			deferred->handler,
			"the recorder fell behind, and kept some samples without their callers; lower the rate with --frequency, or --stack-size"));
	}
	op_buffer_truncate(&deferred->encoded, 0);
	record_encode(&record, &deferred->encoded);
	OP_TRY(op_buffer_check(&deferred->encoded));

	struct deferred_record *copy = malloc(sizeof(*copy) + deferred->encoded.size);

	if (!copy)
		return op_error_no_memory();
	*copy = (struct deferred_record){ { 0 }, record.kind, record.id, deferred->encoded.size };
	memcpy(copy->bytes, deferred->encoded.bytes, copy->size);
	STAILQ_INSERT_TAIL(queue, copy, link);
	deferred->bytes += sizeof(*copy) + copy->size;
	deferred->latest_ns = OP_MAX(deferred->latest_ns, record.id.time_ns);
	return NULL;
}

static struct deferred_queue *queue_of(const struct deferred *deferred, uint32_t tgid)
{
	const struct queue_of_process *entry = op_table_find(&deferred->by_tgid, &tgid);

	return entry ? entry->queue : NULL;
}

static struct op_error *take_in_process(struct deferred *deferred, const struct record *record)
{
	struct deferred_queue *queue = queue_of(deferred, record->id.tgid);

	if (!queue && record->kind == RECORD_FORK)
		queue = queue_of(deferred, record->parent.tgid);
	if (!queue) {
		struct op_error *error = record_put(deferred->handler, record);

		if (!job_is_pending(error))
			return error;
		OP_TRY(op_vector_reserve(&deferred->queues, deferred->queues.count + 1));
		queue = malloc(sizeof(*queue));
		if (!queue)
			return op_error_no_memory();
		STAILQ_INIT(queue);
		deferred->queues.items[deferred->queues.count++] = queue;
	}

	/* A fork must see its parent as it was then, so the parent's later records wait too. */
	const uint32_t tgids[] = { record->id.tgid, record->parent.tgid };

	for (size_t i = 0; i < (record->kind == RECORD_FORK ? 2U : 1U); i++) {
		struct queue_of_process *entry =
			op_table_insert(&deferred->by_tgid, &tgids[i], NULL);

		if (!entry)
			return op_error_no_memory();
		if (!entry->queue)
			entry->queue = queue;
	}
	return append(deferred, queue, record);
}

static struct op_error *note_lost_track(const struct deferred *deferred)
{
	return record_put_note(
		deferred->handler,
		"while the recorder was held up, " OP_NOTE_LOST_TRACK
		", so some of their samples are unknown or missing; see 'dmesg' for a disk or a network file system that does not answer");
}

/* No record passes meanwhile, since what is known of its process may be out of date. */
static struct op_error *widen_gap(struct deferred *deferred, const struct record *record)
{
	int64_t end_ns = OP_MIN(record->id.time_ns + 1, LATEST_TIME_NS);

	if (!deferred->is_in_gap) {
		deferred->is_in_gap = true;
		deferred->gap = (struct record){ RECORD_GAP, .id.time_ns = record->id.time_ns,
						 .gap.has_lost_sideband = true };
		OP_TRY(note_lost_track(deferred));
	}
	if (record->kind == RECORD_GAP)
		end_ns = OP_MAX(end_ns, record->gap.end_ns);
	deferred->gap.id.time_ns = OP_MIN(deferred->gap.id.time_ns, record->id.time_ns);
	deferred->gap.gap.end_ns = OP_MAX(deferred->gap.gap.end_ns, end_ns);
	deferred->has_lost_module |= record->kind == RECORD_MODULE_LOADED;
	return record->kind == RECORD_SAMPLE ? lose_sample(deferred, record) : NULL;
}

static struct op_error *close_gap(struct deferred *deferred)
{
	bool has_lost_module = deferred->has_lost_module;

	if (!deferred->is_in_gap)
		return NULL;
	deferred->is_in_gap = deferred->has_lost_module = false;
	OP_TRY(append(deferred, &deferred->behind_barrier, &deferred->gap));
	if (!has_lost_module)
		return NULL;
	return append(deferred, &deferred->behind_barrier,
		      &(struct record){ RECORD_MODULE_LOADED, .id = deferred->gap.id });
}

/* The module's times are in order only for each CPU, so the end's own time would not do. */
static struct op_error *defer_file_end(struct deferred *deferred, const struct record *record)
{
	if (deferred->file_ends.count < MOST_FILE_ENDS)
		return op_vector_push(
			&deferred->file_ends,
			(struct file_end){ record->file.number, deferred->latest_ns });
	OP_TRY(note_lost_track(deferred));
	return record_put(deferred->handler, record);
}

static struct op_error *retry_file_ends(struct deferred *deferred)
{
	struct file_end *ends = deferred->file_ends.items;
	int64_t oldest_ns = deferred_oldest_ns(deferred);
	size_t done = 0;

	for (; done < deferred->file_ends.count && ends[done].after_ns < oldest_ns; done++)
		OP_TRY(record_put(
			deferred->handler,
			&(struct record){ RECORD_FILE_END, .file.number = ends[done].number }));
	deferred->file_ends.count -= done;
	if (done)
		memmove(ends, ends + done, deferred->file_ends.count * sizeof(*ends));
	return NULL;
}

struct op_error *deferred_take(struct deferred *deferred, const struct record *record)
{
	enum order order = order_of(record);

	if (record->kind == RECORD_FILE_END && !deferred_is_empty(deferred))
		return defer_file_end(deferred, record);
	/* A flush and a start come from the user's commands, so they are few. */
	if (order == ORDER_BARRIER &&
	    (record->kind == RECORD_PROGRESS || record->kind == RECORD_START))
		OP_TRY(close_gap(deferred));
	else if (order != ORDER_NONE && !is_found_sample(record) &&
		 (deferred->is_in_gap || deferred->bytes > MOST_BYTES_WITH_SIDEBAND))
		return widen_gap(deferred, record);
	/* New code can only take the place of code whose end, a barrier, has been taken. */
	if (record->kind == RECORD_KERNEL_SYMBOL && *record->kernel_symbol.name &&
	    STAILQ_EMPTY(&deferred->behind_barrier))
		order = ORDER_NONE;
	if (order == ORDER_NONE)
		return record_put(deferred->handler, record);
	if (order == ORDER_IN_PROCESS &&
	    (STAILQ_EMPTY(&deferred->behind_barrier) || is_found_sample(record)))
		return take_in_process(deferred, record);

	struct op_error *error =
		deferred_is_empty(deferred) ? record_put(deferred->handler, record) : job_pending();

	return job_is_pending(error) ? append(deferred, &deferred->behind_barrier, record) : error;
}

static bool decode(struct record_reader *reader, const struct deferred_record *kept,
		   struct record *record)
{
	reader->bytes = op_cursor_over(kept->bytes, kept->size, false);
	return record_read(reader, record);
}

/* Takes the queue's records until one has to wait, or `*budget` is used up. */
static struct op_error *retry_queue(struct deferred *deferred, struct deferred_queue *queue,
				    size_t *budget)
{
	bool is_behind_barrier = queue == &deferred->behind_barrier;

	for (const struct deferred_record *first; *budget && (first = STAILQ_FIRST(queue));) {
		struct op_error *error;
		struct record record;

		if (!decode(&deferred->reader, first, &record))
			error = op_error_no_memory();
		else if (is_behind_barrier && order_of(&record) == ORDER_IN_PROCESS)
			error = take_in_process(deferred, &record);
		else if (is_behind_barrier && deferred->queues.count)
			error = job_pending();
		else
			error = record_put(deferred->handler, &record);
		if (job_is_pending(error))
			break;
		*budget -= OP_MIN(*budget, OP_MAX(first->size, LEAST_COST_OF_RECORD));
		drop_first(deferred, queue);
		OP_TRY(error);
	}
	return NULL;
}

static void remove_empty_queues(struct deferred *deferred)
{
	size_t kept = 0;

	for (size_t i = deferred->by_tgid.count; i-- > 0;) {
		struct queue_of_process *entry = op_table_at(&deferred->by_tgid, i);

		if (STAILQ_EMPTY(entry->queue))
			op_table_remove(&deferred->by_tgid, entry);
	}
	op_vector_for_each(queue, &deferred->queues) {
		if (STAILQ_EMPTY(*queue))
			free(*queue);
		else
			deferred->queues.items[kept++] = *queue;
	}
	deferred->queues.count = kept;
}

struct op_error *deferred_retry(struct deferred *deferred, bool *has_more)
{
	size_t budget = RETRY_BYTES;

	for (size_t i = 0; i < deferred->queues.count; i++)
		OP_TRY(retry_queue(deferred, deferred->queues.items[i], &budget));
	remove_empty_queues(deferred);
	if (deferred->bytes <= MOST_BYTES_WITH_STACKS)
		OP_TRY(close_gap(deferred));
	OP_TRY(retry_queue(deferred, &deferred->behind_barrier, &budget));
	*has_more = !budget;
	return retry_file_ends(deferred);
}

static int64_t first_time(const struct deferred_queue *queue)
{
	return STAILQ_EMPTY(queue) ? INT64_MAX : STAILQ_FIRST(queue)->id.time_ns;
}

int64_t deferred_oldest_ns(const struct deferred *deferred)
{
	int64_t oldest_ns = first_time(&deferred->behind_barrier);

	op_vector_for_each(queue, &deferred->queues)
		oldest_ns = OP_MIN(oldest_ns, first_time(*queue));
	return oldest_ns;
}

bool deferred_any(const struct deferred *deferred, uint32_t tgid,
		  bool (*test)(const struct record *record, const struct mapped_file *file),
		  const struct mapped_file *file)
{
	const struct deferred_queue *queues[] = { queue_of(deferred, tgid),
						  &deferred->behind_barrier };
	OP_SCOPED(record_reader_deinit) struct record_reader reader = { 0 };
	struct record record;

	for (size_t i = !queues[0]; i < OP_COUNT_OF(queues); i++)
		for (const struct deferred_record *kept = STAILQ_FIRST(queues[i]); kept;
		     kept = STAILQ_NEXT(kept, link))
			if (kept->id.tgid == tgid && kept->kind != RECORD_SAMPLE &&
			    decode(&reader, kept, &record) && test(&record, file))
				return true;
	return false;
}
