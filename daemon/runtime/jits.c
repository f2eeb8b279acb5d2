// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/runtime/jits.h"

#include "daemon/runtime/code_file.h"
#include "daemon/runtime/code_frames.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"

#define FIRST_SEARCH_PAUSE_NS (50 * OP_NS_PER_MS)
#define LONGEST_SEARCH_PAUSE_NS (5 * OP_NS_PER_SECOND)
/* A perf map has no times, so the pause between two readings is how well its changes are dated. */
#define READING_PAUSE_NS (50 * OP_NS_PER_MS)
#define LIFE_CHECK_NS OP_NS_PER_SECOND
/* Reading a file again takes at most a twentieth of a worker's time. */
#define SHORTEST_REREADING_PAUSE_NS OP_NS_PER_SECOND
#define PAUSE_PER_REREADING 20

#define MOST_BYTES ((size_t)(sizeof(long) == 8 ? 128 : 32) << 20)
#define SMALLEST_SHARE ((size_t)8 << 10)
#define MOST_PROCESSES 4096
#define IDLE_NS (60 * OP_NS_PER_SECOND)

/* One process's generated code. */
struct jit {
	struct jits *jits;
	uint32_t tgid;
	/* When the process was first known, or 0; and whether that was its fork or exec. */
	int64_t birth_ns;
	bool saw_birth;
	int64_t created_ns;
	/* The time of its latest sample or RECORD_CODE. */
	int64_t used_ns;
	/* The time of the last flush for which its file has been read. */
	int64_t flushed_ns;
	/* A job has all that follows to itself. */
	bool is_busy;

	struct runtime runtime;
	struct code_file file;
	struct code_frames code;
	/* Its part of the `bytes` of all. */
	size_t bytes;
	/* The user has been told of this much. */
	enum code_loss noted_loss;
	/* Its file is not to be trusted, or is damaged. */
	bool given_up;
	/* When the file was last looked for, and last read. */
	int64_t searched_ns;
	int64_t read_ns;
	/* When we last checked whether the process lives, and for how many checks it has not. */
	int64_t checked_ns;
	unsigned int checks_gone;
	/* A sample has needed names that were given up; and when the file may next be read again.
	 */
	bool lacks_names;
	int64_t rereading_ns;
	/* The encoded RECORD_CODEs that are yet to be yielded. */
	struct op_buffer unyielded;
};

struct slot {
	struct slot_key {
		int64_t tgid;
		int64_t birth_ns;
	} key;
	struct jit *jit;
};

static void jit_destroy(struct jit *jit)
{
	if (!jit)
		return;
	runtime_deinit(&jit->runtime);
	code_file_deinit(&jit->file);
	code_frames_deinit(&jit->code);
	op_buffer_deinit(&jit->unyielded);
	jit->jits->bytes -= jit->bytes;
	free(jit);
}

void jits_init(struct jits *jits)
{
	/* A replay has no file to read again, so whatever it gives up is lost for good. */
	jits->most_bytes = jits->jobs ? MOST_BYTES : 8 * MOST_BYTES;
	jits->by_process = OP_TABLE_INIT_KEYED(struct slot, key);
}

void jits_deinit(struct jits *jits)
{
	op_table_for_each(struct slot, slot, &jits->by_process)
		jit_destroy(slot->jit);
	op_table_deinit(&jits->by_process);
}

static size_t free_bytes(const struct jits *jits)
{
	size_t bytes = jits->bytes;

	return jits->most_bytes - OP_MIN(bytes, jits->most_bytes);
}

static void count_bytes(struct jit *jit)
{
	size_t bytes = code_frames_bytes(&jit->code);

	if (bytes != jit->bytes)
		jit->jits->bytes += bytes - jit->bytes;
	jit->bytes = bytes;
}

/* As in a switch's shared buffer, one process can have half of the whole, and two a third each. */
static struct op_error *keep_within_share(struct jit *jit)
{
	for (count_bytes(jit); jit->bytes > OP_MAX(free_bytes(jit->jits), SMALLEST_SHARE);
	     count_bytes(jit))
		OP_TRY(code_frames_shrink(&jit->code, CODE_LOST_HISTORY));
	return NULL;
}

static struct op_error *take_range(void *state, struct code_range range, const char *name)
{
	struct jit *jit = state;
	struct record record = { RECORD_CODE,
				 { jit->tgid, jit->tgid, jit->created_ns },
				 .code = { jit->birth_ns, range.start, range.size,
					   range.earliest_ns, range.latest_ns, name,
					   jit->file.is_jitdump } };

	if (jit->unyielded.size < jit->jits->most_code_bytes)
		record_encode(&record, &jit->unyielded);
	return keep_within_share(jit);
}

static struct op_error *find_jit(struct jits *jits, uint32_t tgid, int64_t birth_ns, bool saw_birth,
				 int64_t time_ns, struct jit **result)
{
	struct slot_key key = { tgid, birth_ns };
	struct slot *slot = op_table_find(&jits->by_process, &key);

	if (!slot) {
		OP_AUTO_FREE struct jit *jit = malloc(sizeof(*jit));

		if (!jit || !(slot = op_table_insert(&jits->by_process, &key, NULL)))
			return op_error_no_memory();
		*jit = (struct jit){ jits,
				     tgid,
				     birth_ns,
				     saw_birth,
				     time_ns,
				     .runtime.temporary_folder = -1,
				     .checked_ns = time_ns };
		code_file_init(&jit->file);
		code_frames_init(&jit->code, time_ns);
		jit->code.map.on_range = take_range;
		jit->code.map.state = jit;
		jit->code.map.is_partial = birth_ns < jits->forgotten_ns;
		slot->jit = op_steal(jit);
	}
	slot->jit->used_ns = OP_MAX(slot->jit->used_ns, time_ns);
	*result = slot->jit;
	return NULL;
}

/* Passes on all that has come of reading and of shrinking. */
static struct op_error *tell(struct jit *jit)
{
	const struct jits *jits = jit->jits;
	OP_SCOPED(record_reader_deinit)
	struct record_reader ranges = { .bytes = op_cursor_over(jit->unyielded.bytes,
								jit->unyielded.size, false) };

	OP_TRY(op_buffer_check(&jit->unyielded));
	for (struct record record; record_read(&ranges, &record);)
		OP_TRY(record_put(jits->sink, &record));
	op_buffer_deinit(&jit->unyielded);
	if (jit->code.loss > jit->noted_loss)
		OP_TRY(record_put_note(
			jits->sink,
			"memory for generated code ran short, so the names of %s code of process %u were given up; some of its samples may stay unnamed",
			jit->code.loss == CODE_LOST_IDLE ? "the idle" : "all", jit->tgid));
	jit->noted_loss = jit->code.loss;
	return code_frames_tell(&jit->code, jits->rename, jits->sink.state);
}

struct op_error *jits_take_code(struct jits *jits, const struct record *record)
{
	const struct record_code *code = &record->code;
	struct code_range range = { code->start, code->size, code->earliest_ns,
				    .latest_ns = code->latest_ns };
	struct jit *jit;

	OP_TRY(find_jit(jits, record->id.tgid, code->birth_ns, false, record->id.time_ns, &jit));
	jit->used_ns = OP_MAX(jit->used_ns, code->latest_ns);
	jit->file.is_jitdump = code->is_from_jitdump;
	OP_TRY(code_map_add(&jit->code.map, range, code->name));
	OP_TRY(code_frames_rename(&jit->code));
	return tell(jit);
}

/* Looking for a file reads the process's mappings, so it is done less and less often. */
static bool is_time_to_search(const struct jit *jit, int64_t now_ns)
{
	int64_t pause_ns = OP_MIN(OP_MAX((now_ns - jit->created_ns) / 4, FIRST_SEARCH_PAUSE_NS),
				  LONGEST_SEARCH_PAUSE_NS);

	return now_ns - jit->searched_ns >= pause_ns;
}

static struct op_error *read_on(struct jit *jit, int64_t now_ns, bool must_search)
{
	struct code_file *file = &jit->file;

	if (file->fd >= 0) {
		OP_TRY(code_file_read(file, &jit->code.map));
		if (!file->is_removed || file->is_jitdump)
			return NULL;
		/* The runtime may have written another map in place of the removed one. */
		op_close(&file->fd);
		file->offset = 0;
	} else if (!must_search && !is_time_to_search(jit, now_ns)) {
		return NULL;
	}
	jit->searched_ns = now_ns;
	OP_TRY(runtime_find_file(&jit->runtime, file));
	return file->fd < 0 ? NULL : code_file_read(file, &jit->code.map);
}

struct rereading {
	struct code_map map;
	size_t most_bytes;
};

static struct op_error *check_room(void *state, struct code_range range OP_UNUSED,
				   const char *name OP_UNUSED)
{
	const struct rereading *again = state;

	return code_map_bytes(&again->map) > again->most_bytes ? op_error_no_memory() : NULL;
}

/* Gets back the blocks that were given up and have been sampled since. */
static struct op_error *read_again(struct jit *jit, int64_t began_ns)
{
	struct rereading again = { .most_bytes =
					   OP_MAX(free_bytes(jit->jits) / 2, SMALLEST_SHARE) };

	code_map_init(&again.map);
	again.map.on_range = check_room;
	again.map.state = &again;

	struct op_error *error =
		code_map_select_missing(&jit->code.map, &jit->code.by_block, &again.map);

	/* If the file fails us, the samples stay unnamed, and a later one leads to another try. */
	if (!error && op_succeeds(code_file_read_again(&jit->file, &again.map)))
		error = code_map_restore(&jit->code.map, &again.map, jit->file.rewritten_ns);
	code_map_deinit(&again.map);
	jit->lacks_names = false;
	jit->rereading_ns =
		began_ns + OP_MAX((op_clock_ns(CLOCK_MONOTONIC) - began_ns) * PAUSE_PER_REREADING,
				  SHORTEST_REREADING_PAUSE_NS);
	return error;
}

struct reading_job {
	struct job job;
	struct jit *jit;
	/* Unless 0, the time of the flush that it is for. */
	int64_t flush_ns;
	/* Why the file cannot be used. */
	struct op_error *flaw;
};

static void reading_run(struct job *job)
{
	struct reading_job *reading = (struct reading_job *)job;
	struct jit *jit = reading->jit;
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);

	if (!jit->read_ns) {
		int64_t known_since_ns =
			jit->birth_ns ? jit->birth_ns : jit->created_ns - OP_NS_PER_SECOND;

		runtime_init(&jit->runtime, jit->tgid,
			     op_clock_ns(CLOCK_REALTIME) - (now_ns - known_since_ns),
			     jit->saw_birth);
	}
	if (now_ns - jit->checked_ns >= LIFE_CHECK_NS) {
		jit->checked_ns = now_ns;
		jit->checks_gone = runtime_is_alive(&jit->runtime) ? 0 : jit->checks_gone + 1;
	}
	jit->read_ns = now_ns;

	/* Some runtimes write their map only as they exit. */
	bool is_last_chance = reading->flush_ns || jit->checks_gone;

	if (!jit->given_up)
		reading->flaw = read_on(jit, now_ns, is_last_chance);
	jit->given_up |= reading->flaw != NULL;
	if (jit->lacks_names && !jit->given_up && jit->file.fd >= 0 &&
	    (is_last_chance || now_ns >= jit->rereading_ns))
		job->error = read_again(jit, op_clock_ns(CLOCK_MONOTONIC));
	job->error = op_error_first(job->error, code_frames_rename(&jit->code));
	job->error = op_error_first(job->error, keep_within_share(jit));
}

static struct op_error *tell_of_reading(struct jit *jit, const struct op_error *flaw)
{
	if (flaw)
		OP_TRY(record_put_note(
			jit->jits->sink,
			"generated code of process %u stays unnamed, since its %s cannot be used: %s",
			jit->tgid, jit->file.is_jitdump ? "jitdump" : "map", flaw->message));
	return tell(jit);
}

static struct op_error *reading_finish(struct job *job)
{
	struct reading_job *reading = (struct reading_job *)job;
	struct jit *jit = reading->jit;

	jit->is_busy = false;
	jit->flushed_ns = OP_MAX(jit->flushed_ns, reading->flush_ns);
	OP_TRY(op_steal(job->error));
	return tell_of_reading(jit, reading->flaw);
}

static void reading_deinit(struct job *job)
{
	op_error_destroy(((struct reading_job *)job)->flaw);
}

static struct op_error *start_reading(struct jits *jits, struct jit *jit, int64_t flush_ns)
{
	static const struct job_ops ops = { sizeof(struct reading_job), reading_run, reading_finish,
					    reading_deinit };
	struct reading_job reading = { .jit = jit, .flush_ns = flush_ns };

	jit->is_busy = true;
	return jobs_submit(jits->jobs, JOBS_HOST, &ops, &reading);
}

/* Whether a reading now could tell anything. */
static bool has_news(const struct jit *jit, int64_t now_ns)
{
	return !jit->given_up && (jit->file.fd >= 0 || is_time_to_search(jit, now_ns));
}

static struct op_error *read_hosts_map(struct host *host, struct jit *jit)
{
	/* A task that was running already is given the time 0. */
	OP_AUTO(op_error_destroy)
	struct op_error *flaw = host->ops->open_perf_map(
		host, jit->tgid, jit->saw_birth && jit->birth_ns, &jit->file.fd);

	jit->read_ns = LATEST_TIME_NS;
	if (jit->file.fd >= 0)
		flaw = code_file_read_complete(&jit->file, &jit->code.map);
	op_close(&jit->file.fd);
	return tell_of_reading(jit, flaw);
}

static struct op_error *place(struct jits *jits, int64_t time_ns, struct location *location)
{
	const struct image *memory = location->image;
	struct jit *jit;

	OP_TRY(find_jit(jits, memory->tgid, memory->mtime_ns, memory->saw_birth, time_ns, &jit));
	if (jits->host && jits->host->ops->open_perf_map && !jit->read_ns)
		OP_TRY(read_hosts_map(jits->host, jit));
	if (jits->jobs && !jit->is_busy && time_ns > jit->read_ns &&
	    has_news(jit, op_clock_ns(CLOCK_MONOTONIC)))
		OP_TRY(start_reading(jits, jit, 0));
	if (jit->is_busy)
		return job_pending();
	OP_TRY(code_frames_place(&jit->code, time_ns, jit->file.is_jitdump, location));
	jit->lacks_names |= !location->name &&
			    code_map_lacks(&jit->code.map, location->offset >> CODE_BLOCK_BITS);
	return NULL;
}

struct op_error *jits_place(struct jits *jits, int64_t time_ns, struct location *frames,
			    size_t depth)
{
	for (struct location *frame = frames; frame < frames + depth; frame++) {
		const char *label = frame->image->path;

		/* Not the heap, the stack, or one of the kernel's own pages. */
		if (frame->image->kind == OP_IMAGE_ANONYMOUS &&
		    (*label != '[' || op_text_after(label, "[anon")))
			OP_TRY(place(jits, time_ns, frame));
	}
	return NULL;
}

/* Closing a process's files can wait for their file system. */
struct ending_job {
	struct job job;
	struct jit *jit;
};

static void ending_run(struct job *job)
{
	jit_destroy(op_steal(((struct ending_job *)job)->jit));
}

static struct op_error *end_jit(struct jits *jits, struct slot *slot)
{
	static const struct job_ops ops = { sizeof(struct ending_job), .run = ending_run,
					    .deinit = ending_run };
	struct ending_job ending = { .jit = slot->jit };

	op_table_remove(&jits->by_process, slot);
	if (jits->jobs)
		return jobs_submit(jits->jobs, JOBS_HOST, &ops, &ending);
	jits->forgotten_ns = OP_MAX(jits->forgotten_ns, ending.jit->birth_ns + 1);
	jit_destroy(ending.jit);
	return NULL;
}

/* Neither an exec, nor a resync, nor a process's end in a replay ends a jit in any other way. */
struct op_error *jits_sweep(struct jits *jits, int64_t time_ns)
{
	if (time_ns - jits->swept_ns < LIFE_CHECK_NS)
		return NULL;
	jits->swept_ns = time_ns;
	for (size_t i = jits->by_process.count; i-- > 0;) {
		struct slot *slot = op_table_at(&jits->by_process, i);
		struct jit *jit = slot->jit;
		bool ends =
			jits->by_process.count > MOST_PROCESSES && time_ns - jit->used_ns > IDLE_NS;

		/* In a live recording, each reading keeps its process within its share. */
		if (jit->is_busy || (jits->jobs && !ends))
			continue;
		/* Most such processes have never had a name to give up. */
		if (ends && !jit->code.map.ranges.count)
			jit->noted_loss = CODE_LOST_ALL;
		OP_TRY(jits->jobs ? code_frames_shrink(&jit->code, CODE_LOST_ALL) :
				    keep_within_share(jit));
		OP_TRY(tell(jit));
		if (ends)
			OP_TRY(end_jit(jits, slot));
	}
	return NULL;
}

struct op_error *jits_follow(struct jits *jits)
{
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);

	for (size_t i = jits->jobs ? jits->by_process.count : 0; i-- > 0;) {
		struct slot *slot = op_table_at(&jits->by_process, i);
		struct jit *jit = slot->jit;

		if (jit->is_busy)
			continue;
		/* By the second check after a process's end, its last samples have come. */
		if (jit->checks_gone > 1)
			OP_TRY(end_jit(jits, slot));
		else if (now_ns - jit->checked_ns >= LIFE_CHECK_NS ||
			 (now_ns - jit->read_ns >= READING_PAUSE_NS && has_news(jit, now_ns)))
			OP_TRY(start_reading(jits, jit, 0));
	}
	return NULL;
}

struct op_error *jits_read_all(struct jits *jits, int64_t time_ns)
{
	bool is_done = true;

	op_table_for_each(struct slot, slot, &jits->by_process) {
		struct jit *jit = slot->jit;

		if (!jits->jobs || jit->flushed_ns >= time_ns)
			continue;
		if (!jit->is_busy)
			OP_TRY(start_reading(jits, jit, time_ns));
		is_done = false;
	}
	return is_done ? NULL : job_pending();
}
