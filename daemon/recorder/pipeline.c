// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/recorder/pipeline.h"

#include <poll.h>

#include "daemon/process/resync.h"
#include "daemon/stack/unwinder.h"
#include "libop/base/clock.h"
#include "libop/store/loss.h"

/* Open waits are counted step by step, unless the records leap further ahead than this. */
#define LONGEST_LEAP_NS (600 * OP_NS_PER_SECOND)
/* Deferred records hold up the sweeping of all processes for at most this long. */
#define LONGEST_SWEEP_DELAY_NS (10 * OP_NS_PER_SECOND)

/* `code_ns` is when the sample's frames were in their code. For a wait, that is its beginning. */
static struct op_error *count(struct pipeline *pipeline, const struct sample *sample,
			      int64_t code_ns)
{
	OP_TRY(jits_place(&pipeline->jits, code_ns, sample->frames, sample->depth));
	return aggregator_add(&pipeline->aggregator, sample);
}

/* Every step can return job_pending(), and then the whole is done again later. */
static struct op_error *take_sample(struct pipeline *pipeline, const struct record *record,
				    bool *is_wanted)
{
	struct record_sample raw = record->sample;
	struct sample sample = { .time_ns = record->id.time_ns,
				 .event = raw.event,
				 .weight = raw.weight,
				 .cpu = raw.cpu,
				 .is_on_unit = raw.flags & SAMPLE_ON_UNIT,
				 .frames = pipeline->frames };

	if ((raw.flags & SAMPLE_FOUND_BLOCKED) &&
	    !waits_expect_found(&pipeline->waits, record->id.tid)) {
		*is_wanted = false;
		return NULL;
	}
	OP_TRY(tracker_find_task(&pipeline->tracker, record, &sample.task));
	*is_wanted = sample.task.application;
	if (!*is_wanted) {
		if (raw.flags & SAMPLE_FOUND_BLOCKED)
			waits_cancel(&pipeline->waits, record->id.tid);
		return NULL;
	}
	/* Copying the sample takes less time than unwinding it. */
	if (pipeline->source->is_behind)
		return job_pending();
	if (raw.flags & SAMPLE_NEEDS_UNWINDING) {
		OP_TRY(drop_released_stack(&pipeline->unwinder, &sample.task, &raw));
		OP_TRY(unwinder_unwind(&pipeline->unwinder, sample.task.space, &raw));
	}
	if ((raw.flags & SAMPLE_IS_CALL) && raw.depth > 1) {
		raw.frames++;
		raw.depth--;
	}
	sample.root = raw.root;
	OP_TRY(locate_frames(&pipeline->images, &raw, &sample));
	if (raw.flags & (SAMPLE_BEGINS_WAIT | SAMPLE_FOUND_BLOCKED))
		return waits_begin(&pipeline->waits, &sample, raw.flags & SAMPLE_FOUND_BLOCKED);
	return count(pipeline, &sample, sample.time_ns);
}

static struct op_error *count_wait(void *state, const struct sample *piece, int64_t began_ns)
{
	struct pipeline *pipeline = state;
	struct sample copy = *piece;

	copy.frames =
		memcpy(pipeline->frames, piece->frames, piece->depth * sizeof(*piece->frames));
	return count(pipeline, &copy, began_ns);
}

static struct op_error *sweep(struct pipeline *pipeline, int64_t time_ns)
{
	unwind_cache_trim(&pipeline->unwinder.cache);
	OP_TRY(jits_sweep(&pipeline->jits, time_ns));
	return tracker_sweep(&pipeline->tracker, time_ns);
}

/* The source has yielded all records up to that time. Some of them may still be deferred. */
static struct op_error *advance(struct pipeline *pipeline, int64_t time_ns)
{
	struct aggregator *aggregator = &pipeline->aggregator;
	int64_t deferred_ns = deferred_oldest_ns(&pipeline->deferred);

	if (time_ns - deferred_ns > LONGEST_SWEEP_DELAY_NS)
		OP_TRY(sweep(pipeline, time_ns - LONGEST_SWEEP_DELAY_NS));
	time_ns = OP_MIN(time_ns, deferred_ns);
	if (time_ns <= pipeline->taken_ns)
		return NULL;
	/* The waits that are open at the end of a step of the time line are counted in that step.
	 */
	for (int64_t end_ns = aggregator_end_of_step(aggregator, pipeline->taken_ns);
	     pipeline->waits.by_tid.count && end_ns <= time_ns &&
	     time_ns - end_ns < LONGEST_LEAP_NS;
	     end_ns = aggregator_end_of_step(aggregator, end_ns)) {
		struct op_error *error = waits_count_until(&pipeline->waits, end_ns - 1);

		/* A wait that was left out is counted in full the next time. */
		if (!job_is_pending(error))
			OP_TRY(error);
		OP_TRY(aggregator_advance(aggregator, end_ns));
	}
	pipeline->taken_ns = time_ns;
	capture_add(pipeline->capture, &(struct record){ RECORD_PROGRESS, .id.time_ns = time_ns });
	OP_TRY(sweep(pipeline, time_ns));
	return aggregator_advance(aggregator, time_ns);
}

static struct op_error *take_progress(struct pipeline *pipeline, const struct record *record)
{
	int64_t time_ns = record->id.time_ns;

	pipeline->source_ns = OP_MAX(pipeline->source_ns, time_ns);
	pipeline->tracker.source_ns = OP_MAX(pipeline->tracker.source_ns, time_ns);
	OP_TRY(advance(pipeline, time_ns));
	if (!record->flush)
		return NULL;
	OP_TRY(waits_count_until(&pipeline->waits, time_ns));
	if (record->flush == CAPTURED_FLUSH)
		return NULL;
	OP_TRY(jits_read_all(&pipeline->jits, time_ns));
	OP_TRY(capture_sync(pipeline->capture, record));
	OP_TRY(aggregator_flush(&pipeline->aggregator, record->flush));
	pipeline->aggregator.wall_offset_ns = pipeline->next_wall_offset_ns;
	return NULL;
}

static struct op_error *take_switch(struct pipeline *pipeline, const struct record *record,
				    bool *is_wanted)
{
	int64_t time_ns = record->id.time_ns;

	*is_wanted = tracker_is_member(&pipeline->tracker, record->id);
	if (record->switch_kind == SWITCH_PREEMPTED)
		waits_cancel(&pipeline->waits, record->id.tid);
	if (record->switch_kind != SWITCH_IN)
		return NULL;
	/*
	 * The part of the wait that lies in an earlier step belongs there. A capture has deferred
	 * records out of order, so only its own records of progress say how far it has come.
	 */
	if (pipeline->source->kind != SOURCE_OF_FILE &&
	    time_ns >= aggregator_end_of_step(&pipeline->aggregator, pipeline->taken_ns))
		OP_TRY(advance(pipeline, time_ns));
	return waits_end(&pipeline->waits, record->id);
}

static struct op_error *take_answer(struct pipeline *pipeline, const struct record *record,
				    bool *is_wanted)
{
	enum question question = record->answer.question;

	/* These lead to another record if they matter, and a replay needs only that one. */
	*is_wanted = question != QUESTION_MAPPINGS && question != QUESTION_ANCESTORS &&
		     question != QUESTION_CGROUPS && question != QUESTION_BLOCKED &&
		     question != QUESTION_USER;
	return question == QUESTION_BLOCKED ? waits_take_answer(&pipeline->waits, record) :
					      tracker_take_answer(&pipeline->tracker, record);
}

static struct op_error *take_record(void *state, const struct record *record)
{
	return deferred_take(&((struct pipeline *)state)->deferred, record);
}

static bool has_backlog(const void *state)
{
	return !deferred_is_empty(&((const struct pipeline *)state)->deferred);
}

static bool is_announced(void *state, uint32_t tgid, const struct mapped_file *shown)
{
	return deferred_any(&((struct pipeline *)state)->deferred, tgid, resync_record_explains,
			    shown);
}

static void reset_tracker(struct pipeline *pipeline)
{
	waits_deinit(&pipeline->waits);
	tracker_deinit(&pipeline->tracker);
	pipeline->tracker = (struct tracker){ .source = pipeline->source,
					      .images = &pipeline->images,
					      .sink = { take_record, pipeline },
					      .is_announced = is_announced };
	tracker_init(&pipeline->tracker);
}

static bool is_known_event(const struct pipeline *pipeline, uint32_t event)
{
	return event < pipeline->source->events.count;
}

/* `*is_wanted` is cleared for a record that a replay does not need, such as another program's. */
static struct op_error *dispatch(struct pipeline *pipeline, const struct record *record,
				 bool *is_wanted)
{
	struct op_loss loss = { OP_NONE, OP_LOSS_UNKNOWN_COUNTER, 1 };

	switch (record->kind) {
	case RECORD_SAMPLE:
		return is_known_event(pipeline, record->sample.event) ?
			       take_sample(pipeline, record, is_wanted) :
			       aggregator_add_loss(&pipeline->aggregator, record->id.time_ns, loss);
	case RECORD_SWITCH:
		return take_switch(pipeline, record, is_wanted);
	case RECORD_GAP:
		waits_mark_unsure(&pipeline->waits);
		OP_TRY(images_take(&pipeline->images, record));
		return tracker_take(&pipeline->tracker, record, is_wanted);
	case RECORD_EXIT:
		waits_cancel(&pipeline->waits, record->id.tid);
		/* fall through */
	case RECORD_MAPPING:
	case RECORD_NAME:
	case RECORD_FORK:
	case RECORD_CGROUP:
		return tracker_take(&pipeline->tracker, record, is_wanted);
	case RECORD_FILE:
	case RECORD_FILE_END:
	case RECORD_KERNEL_SYMBOL:
	case RECORD_MODULE_LOADED:
		return images_take(&pipeline->images, record);
	case RECORD_START:
		reset_tracker(pipeline);
		return NULL;
	case RECORD_PROGRESS:
		*is_wanted = false;
		return take_progress(pipeline, record);
	case RECORD_LOSS:
		loss = record->loss;
		loss.event = is_known_event(pipeline, loss.event) ? loss.event : OP_NONE;
		return aggregator_add_loss(&pipeline->aggregator, record->id.time_ns, loss);
	case RECORD_NOTE:
		return aggregator_add_note(&pipeline->aggregator, record->note);
	case RECORD_ANSWER:
		return take_answer(pipeline, record, is_wanted);
	case RECORD_CODE:
		/* In a live recording it only passes through here on its way into the capture. */
		return pipeline->jits.jobs ? NULL : jits_take_code(&pipeline->jits, record);
	default:
		return NULL;
	}
}

static struct op_error *handle_record(void *state, const struct record *record)
{
	struct pipeline *pipeline = state;
	bool is_wanted = true;

	/* These two lead to jobs. Unlike the queues of jobs, the backlog can count what it loses.
	 */
	if ((record->kind == RECORD_SAMPLE || record->kind == RECORD_MAPPING) &&
	    jobs_are_congested(pipeline->jobs))
		return job_pending();
	OP_TRY(dispatch(pipeline, record, &is_wanted));
	if (is_wanted)
		capture_add(pipeline->capture, record);
	return NULL;
}

static struct op_error *take_deferred(struct pipeline *pipeline, bool *has_more)
{
	OP_TRY(jobs_finish(pipeline->jobs));
	OP_TRY(deferred_retry(&pipeline->deferred, has_more));
	OP_TRY(waits_ask(&pipeline->waits));
	return capture_write(pipeline->capture, pipeline->jobs);
}

struct op_error *pipeline_work(struct pipeline *pipeline, bool *has_more)
{
	OP_TRY(take_deferred(pipeline, has_more));
	return jits_follow(&pipeline->jits);
}

struct op_error *pipeline_finish(struct pipeline *pipeline)
{
	/* No more records are to come that a comparison with /proc could wait for. */
	pipeline->tracker.source_ns = INT64_MAX;
	for (bool has_more = true; has_more || !jobs_are_idle(pipeline->jobs);) {
		if (!has_more)
			poll(&(struct pollfd){ jobs_poll_fd(pipeline->jobs), POLLIN, 0 }, 1, -1);
		OP_TRY(take_deferred(pipeline, &has_more));
	}
	pipeline->tracker.source_ns = pipeline->source_ns;
	return deferred_is_empty(&pipeline->deferred) ?
		       NULL :
		       op_error_create(OP_ERROR_SYSTEM,
				       "some records wait for nothing, which is a bug in opscope");
}

/* A replay takes each record in full before the next, so its result depends on no timing. */
static struct op_error *take_replayed_record(void *state, const struct record *record)
{
	struct pipeline *pipeline = state;

	OP_TRY(take_record(pipeline, record));
	return jobs_are_idle(pipeline->jobs) ? NULL : pipeline_finish(pipeline);
}

struct op_error *pipeline_flush(struct pipeline *pipeline, uint64_t flush, int64_t wall_offset_ns)
{
	pipeline->next_wall_offset_ns = wall_offset_ns;
	return take_record(pipeline,
			   &(struct record){ RECORD_PROGRESS, .id.time_ns = pipeline->source_ns,
					     .flush = flush });
}

static struct op_error *ask_for_process(void *tracker, uint32_t tgid)
{
	struct op_error *error = tracker_ask(tracker, QUESTION_PROCESS,
					     (struct sample_id){ .tgid = tgid, .tid = tgid });

	return job_is_pending(error) ? NULL : error;
}

struct op_error *pipeline_start(struct pipeline *pipeline)
{
	struct source *source = pipeline->source;
	const struct source_target *target = &source->target;

	OP_TRY(pipeline_finish(pipeline));
	OP_TRY(take_record(pipeline, &(struct record){ .kind = RECORD_START }));
	if (source->kind != SOURCE_OF_PERF_EVENT)
		return NULL;
	OP_TRY(perf_source_start_sideband(source));
	if (target->kind == TARGET_COMMAND)
		return NULL;
	OP_TRY(target->kind == TARGET_SYSTEM ?
		       procfs_each_process(ask_for_process, &pipeline->tracker) :
		       procfs_each_descendant(target->pids, target->pid_count, ask_for_process,
					      &pipeline->tracker));
	OP_TRY(pipeline_finish(pipeline));
	/* The host is asked about them from the next pipeline_work() on, when switches are seen. */
	return source->options->off_cpu ? waits_suspect_all(&pipeline->waits) : NULL;
}

static struct op_error *rename_code(void *state, struct location location)
{
	return aggregator_rename(&((struct pipeline *)state)->aggregator, location);
}

OP_DEFINE_AUTO(struct pipeline, pipeline_destroy)

struct op_error *pipeline_create(struct source *source, struct host *host, struct capture *capture,
				 struct aggregator_options options, struct slice_sink slices,
				 struct pipeline **result)
{
	OP_AUTO(pipeline_destroy) struct pipeline *pipeline = calloc(1, sizeof(*pipeline));
	const struct record_sink sink = { take_record, pipeline };
	bool is_live = source->kind != SOURCE_OF_FILE;

	if (!pipeline)
		return op_error_no_memory();
	pipeline->source = source;
	pipeline->capture = capture;
	pipeline->aggregator = (struct aggregator){ .options = options, .sink = slices };
	deferred_init(&pipeline->deferred, (struct record_sink){ handle_record, pipeline });
	OP_TRY(jobs_create(is_live, &pipeline->jobs));
	OP_TRY(images_init(&pipeline->images, host, pipeline->jobs));
	/* The module keeps a file's mount busy until the file has been opened, and closed again. */
	if (is_live) {
		pipeline->images.on_file = slices.offer_image;
		pipeline->images.state = slices.state;
	}
	pipeline->waits = (struct waits){ .tracker = &pipeline->tracker,
					  .count = count_wait,
					  .state = pipeline };
	waits_init(&pipeline->waits);
	reset_tracker(pipeline);
	unwinder_init(&pipeline->unwinder, &pipeline->images, sink, &source->run);
	pipeline->jits =
		(struct jits){ .jobs = is_live ? pipeline->jobs : NULL,
			       .host = host,
			       .sink = sink,
			       .most_code_bytes = capture ? CAPTURE_MOST_UNWRITTEN_BYTES : 0,
			       .rename = rename_code };
	jits_init(&pipeline->jits);
	source->sink = is_live ? sink : (struct record_sink){ take_replayed_record, pipeline };
	source->has_backlog = has_backlog;
	source->jobs = pipeline->jobs;
	*result = op_steal(pipeline);
	return NULL;
}

void pipeline_destroy(struct pipeline *pipeline)
{
	if (!pipeline)
		return;
	/* First, since running jobs use the rest. */
	jobs_destroy(pipeline->jobs);
	deferred_deinit(&pipeline->deferred);
	aggregator_deinit(&pipeline->aggregator);
	waits_deinit(&pipeline->waits);
	jits_deinit(&pipeline->jits);
	unwinder_deinit(&pipeline->unwinder);
	tracker_deinit(&pipeline->tracker);
	images_deinit(&pipeline->images);
	free(pipeline);
}
