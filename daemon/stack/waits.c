// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/stack/waits.h"

#include "libop/base/clock.h"

#define MOST_QUESTIONS_AT_ONCE 32

struct wait {
	uint32_t tid;
	uint32_t tgid;
	enum {
		WAIT_SURE,
		/* Its thread's waking may have been lost. */
		WAIT_UNSURE,
		WAIT_LINED_UP,
		WAIT_ASKED,
	} state;
	/* When its stack was taken. Until then, since when no switch was lost, or 0. */
	int64_t began_ns;
	/*
	 * NULL until the thread is known to be blocked. It holds its images, and its frames and
	 * texts lie behind it. Its time is how far the wait has been counted.
	 */
	struct sample *sample;
};

static struct sample *sample_copy(const struct sample *sample)
{
	size_t frames = sample->depth * sizeof(*sample->frames);
	size_t name = strlen(sample->task.name) + 1, cgroup = strlen(sample->task.cgroup) + 1;
	struct sample *copy = malloc(sizeof(*copy) + frames + name + cgroup);

	if (!copy)
		return NULL;
	*copy = *sample;
	copy->frames = memcpy(copy + 1, sample->frames, frames);
	copy->task.name = memcpy(copy->frames + copy->depth, sample->task.name, name);
	copy->task.cgroup = memcpy((char *)copy->task.name + name, sample->task.cgroup, cgroup);
	copy->task.space = NULL;
	image_hold(copy->task.application);
	for (size_t i = 0; i < copy->depth; i++)
		image_hold(copy->frames[i].image);
	return copy;
}

/* Leaves an empty wait of the same thread. */
static void wait_clear(struct waits *waits, struct wait *wait)
{
	struct sample *sample = wait->sample;

	for (size_t i = 0; sample && i < sample->depth; i++)
		image_release(sample->frames[i].image);
	if (sample)
		image_release(sample->task.application);
	free(sample);
	waits->asking -= wait->state == WAIT_ASKED;
	*wait = (struct wait){ .tid = wait->tid };
}

void waits_init(struct waits *waits)
{
	waits->by_tid = OP_TABLE_INIT_KEYED(struct wait, tid);
}

void waits_deinit(struct waits *waits)
{
	op_table_for_each(struct wait, wait, &waits->by_tid)
		wait_clear(waits, wait);
	op_table_deinit(&waits->by_tid);
	op_vector_deinit(&waits->to_ask);
}

/* `found` has only the user side, since that is all that the host can show. */
static bool is_same_place(const struct sample *known, const struct sample *found)
{
	size_t first = 0;

	while (first < known->depth && (known->frames[first].image->kind == OP_IMAGE_KERNEL ||
					known->frames[first].image->kind == OP_IMAGE_MODULE))
		first++;
	if (known->depth - first != found->depth)
		return false;
	for (size_t i = 0; i < found->depth; i++)
		if (known->frames[first + i].offset != found->frames[i].offset)
			return false;
	return true;
}

bool waits_expect_found(const struct waits *waits, uint32_t tid)
{
	const struct wait *wait = op_table_find(&waits->by_tid, &tid);

	/* A replay asks nothing: its capture has only the answers that were expected. */
	return !waits->tracker->images->host->ops->answer || (wait && wait->state == WAIT_ASKED);
}

struct op_error *waits_begin(struct waits *waits, const struct sample *sample, bool was_found)
{
	struct wait *wait = op_table_find(&waits->by_tid, &sample->task.tid);
	struct sample begun = *sample;

	if (was_found && wait && wait->sample && is_same_place(wait->sample, sample)) {
		waits->asking -= wait->state == WAIT_ASKED;
		wait->state = WAIT_SURE;
		return NULL;
	}
	if (was_found && wait && wait->sample)
		begun.task.cgroup = wait->sample->task.cgroup;
	if (was_found)
		begun.time_ns -= (int64_t)OP_MIN(sample->weight, (uint64_t)sample->time_ns);
	wait = op_table_insert(&waits->by_tid, &sample->task.tid, NULL);

	struct sample *copy = wait ? sample_copy(&begun) : NULL;

	if (!copy)
		return op_error_no_memory();
	wait_clear(waits, wait);
	*wait = (struct wait){ wait->tid, sample->task.tgid, WAIT_SURE, sample->time_ns, copy };
	return NULL;
}

void waits_cancel(struct waits *waits, uint32_t tid)
{
	struct wait *wait = op_table_find(&waits->by_tid, &tid);

	if (!wait)
		return;
	wait_clear(waits, wait);
	op_table_remove(&waits->by_tid, wait);
}

static struct op_error *count_until(const struct waits *waits, struct wait *wait, int64_t time_ns)
{
	if (wait->state != WAIT_SURE || !wait->sample || time_ns <= wait->sample->time_ns)
		return NULL;

	struct sample piece = *wait->sample;

	piece.weight = (uint64_t)(time_ns - piece.time_ns);
	piece.time_ns = time_ns;
	OP_TRY(waits->count(waits->state, &piece, wait->began_ns));
	wait->sample->time_ns = time_ns;
	return NULL;
}

struct op_error *waits_end(struct waits *waits, struct sample_id id)
{
	struct wait *wait = op_table_find(&waits->by_tid, &id.tid);

	/* A thread that ran before it was found blocked may have been waiting elsewhere. */
	if (wait && id.time_ns >= wait->began_ns)
		OP_TRY(count_until(waits, wait, id.time_ns));
	waits_cancel(waits, id.tid);
	return NULL;
}

void waits_mark_unsure(struct waits *waits)
{
	op_table_for_each(struct wait, wait, &waits->by_tid) {
		if (wait->state == WAIT_SURE)
			wait->state = WAIT_UNSURE;
		if (!wait->sample)
			wait->began_ns = 0;
	}
}

static struct op_error *line_up(struct waits *waits, struct wait *wait)
{
	OP_TRY(op_vector_push(&waits->to_ask, wait->tid));
	wait->state = WAIT_LINED_UP;
	return NULL;
}

struct op_error *waits_suspect_all(struct waits *waits)
{
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	const struct thread *thread;

	for (size_t i = 0; (thread = process_table_thread_at(&waits->tracker->table, i)); i++) {
		/* A kernel thread has no mappings, and no user stack to show. */
		if (!thread->process->space.mappings.count)
			continue;

		struct wait *wait = op_table_insert(&waits->by_tid, &thread->tid, NULL);

		if (!wait)
			return op_error_no_memory();
		wait->tgid = thread->process->tgid;
		wait->began_ns = now_ns;
		OP_TRY(line_up(waits, wait));
	}
	return NULL;
}

struct op_error *waits_count_until(struct waits *waits, int64_t time_ns)
{
	bool is_live = waits->tracker->images->host->ops->answer;
	bool has_lined_up = false, has_left_out = false;

	op_table_for_each(struct wait, wait, &waits->by_tid) {
		if (wait->state == WAIT_UNSURE && is_live) {
			OP_TRY(line_up(waits, wait));
			has_lined_up = true;
		}

		struct op_error *error = count_until(waits, wait, time_ns);

		if (error && !job_is_pending(error))
			return error;
		has_left_out |= error || wait->state >= WAIT_LINED_UP;
	}
	if (has_lined_up)
		OP_TRY(record_put_note(
			waits->tracker->sink,
			"records were lost, so waits that began or ended meanwhile may be short or missing; lower --stack-size, or raise --cpu-buffer-size"));
	return has_left_out ? job_pending() : NULL;
}

struct op_error *waits_ask(struct waits *waits)
{
	while (waits->to_ask.count && waits->asking < MOST_QUESTIONS_AT_ONCE) {
		struct wait *wait =
			op_table_find(&waits->by_tid, &waits->to_ask.items[--waits->to_ask.count]);

		if (!wait || wait->state != WAIT_LINED_UP)
			continue;
		wait->state = WAIT_ASKED;
		waits->asking++;

		struct op_error *error =
			tracker_ask(waits->tracker, QUESTION_BLOCKED,
				    (struct sample_id){ .tgid = wait->tgid, .tid = wait->tid });

		if (!job_is_pending(error))
			return error;
	}
	return NULL;
}

struct op_error *waits_take_answer(struct waits *waits, const struct record *record)
{
	const struct wait *wait = op_table_find(&waits->by_tid, &record->id.tid);
	OP_SCOPED(record_reader_deinit)
	struct record_reader items = { .bytes = op_cursor_over(record->answer.items,
							       record->answer.size, false) };
	struct record found;

	if (!wait || wait->state != WAIT_ASKED)
		return NULL;
	if (!record_read(&items, &found) || !tracker_is_member(waits->tracker, record->id)) {
		waits_cancel(waits, record->id.tid);
		return NULL;
	}
	if (!wait->sample && wait->began_ns)
		found.sample.weight = (uint64_t)(found.id.time_ns - wait->began_ns);
	found.sample.event = source_off_cpu_event(waits->tracker->source);
	return record_put(waits->tracker->sink, &found);
}
