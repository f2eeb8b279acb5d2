// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/runtime/jits.h"

#include "daemon/runtime/code_file.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"

#define FIRST_SEARCH_PAUSE_NS (50 * OP_NS_PER_MS)
#define LONGEST_SEARCH_PAUSE_NS (5 * OP_NS_PER_SECOND)
/* A perf map has no times, so the pause between two readings is how well its changes are dated. */
#define READING_PAUSE_NS (50 * OP_NS_PER_MS)
#define LIFE_CHECK_NS OP_NS_PER_SECOND
/*
 * A jitdump can be written long after its code ran, and a frame that spans a change of code then
 * has to stay unnamed. So a frame spans at most a sixteenth of the time for which we have known the
 * process, which bounds both that loss and the number of generations.
 */
#define SHORTEST_SPAN_NS (50 * OP_NS_PER_MS)
#define SPANS_PER_AGE 16

/* One address of generated code, over a span of time. */
struct frame {
	uint64_t address;
	int64_t first_ns;
	int64_t last_ns;
	uint32_t generation;
	uint32_t name;
	/* The index plus one of the frame before it in its block, or 0. */
	uint32_t older;
};

/* The index plus one of the newest frame for an address, or in a block. */
struct newest {
	uint64_t key;
	uint32_t frame;
};

/* One process's generated code. */
struct jit {
	uint32_t tgid;
	/* When the process was first known, or 0; and whether that was its fork or exec. */
	int64_t birth_ns;
	bool saw_birth;
	int64_t created_ns;
	/* The time of the last flush for which its file has been read. */
	int64_t flushed_ns;
	/* A job has all that follows to itself. */
	bool is_busy;

	struct runtime runtime;
	struct code_file file;
	struct code_map map;
	/* Its file is not to be trusted, or is damaged. */
	bool given_up;
	/* When the file was last looked for, and last read. */
	int64_t searched_ns;
	int64_t read_ns;
	/* When we last checked whether the process lives, and for how many checks it has not. */
	int64_t checked_ns;
	unsigned int checks_gone;

	OP_VECTOR(struct image *) generations;
	OP_VECTOR(struct frame) frames;
	struct op_table by_address, by_block;
	/* The frames whose new names are yet to be told, and the ranges that have been yielded. */
	OP_VECTOR(uint32_t) renamed;
	size_t yielded_ranges;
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
	code_map_deinit(&jit->map);
	op_vector_for_each(image, &jit->generations)
		image_release(*image);
	op_vector_deinit(&jit->generations);
	op_vector_deinit(&jit->frames);
	op_vector_deinit(&jit->renamed);
	op_table_deinit(&jit->by_address);
	op_table_deinit(&jit->by_block);
	free(jit);
}

void jits_init(struct jits *jits)
{
	jits->by_process = OP_TABLE_INIT_KEYED(struct slot, key);
}

void jits_deinit(struct jits *jits)
{
	op_table_for_each(struct slot, slot, &jits->by_process)
		jit_destroy(slot->jit);
	op_table_deinit(&jits->by_process);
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
		*jit = (struct jit){ tgid,
				     birth_ns,
				     saw_birth,
				     time_ns,
				     .runtime.temporary_folder = -1,
				     .checked_ns = time_ns };
		code_file_init(&jit->file);
		code_map_init(&jit->map);
		jit->by_address = jit->by_block = OP_TABLE_INIT_KEYED(struct newest, key);
		slot->jit = op_steal(jit);
	}
	*result = slot->jit;
	return NULL;
}

static const char *name_text(const struct jit *jit, uint32_t name)
{
	return name == OP_NONE ? "" : op_string_pool_text(&jit->map.names, name);
}

/* Names the frames again in whose blocks code has been added. */
static struct op_error *rename_changed(struct jit *jit)
{
	op_table_for_each(uint64_t, number, &jit->map.changed_blocks) {
		const struct newest *block = op_table_find(&jit->by_block, number);

		for (uint32_t link = block ? block->frame : 0; link;
		     link = jit->frames.items[link - 1].older) {
			struct frame *frame = &jit->frames.items[link - 1];
			uint32_t name = code_map_name(&jit->map, frame->address, frame->first_ns,
						      frame->last_ns);

			if (name != frame->name)
				OP_TRY(op_vector_push(&jit->renamed, link - 1));
			frame->name = name;
		}
	}
	op_table_deinit(&jit->map.changed_blocks);
	return NULL;
}

static struct op_error *tell_renamed(const struct jits *jits, struct jit *jit)
{
	op_vector_for_each(index, &jit->renamed) {
		const struct frame *frame = &jit->frames.items[*index];

		OP_TRY(jits->rename(jits->sink.state,
				    (struct location){ jit->generations.items[frame->generation],
						       frame->address,
						       name_text(jit, frame->name) }));
	}
	op_vector_deinit(&jit->renamed);
	return NULL;
}

static struct op_error *yield_code(const struct jits *jits, struct jit *jit)
{
	while (jits->yields_code && jit->yielded_ranges < jit->map.ranges.count) {
		const struct code_range *range = &jit->map.ranges.items[jit->yielded_ranges++];
		struct record record = { RECORD_CODE,
					 { jit->tgid, jit->tgid, jit->created_ns },
					 .code = { jit->birth_ns, range->start, range->size,
						   range->earliest_ns, range->latest_ns,
						   name_text(jit, range->name),
						   jit->file.is_jitdump } };

		OP_TRY(record_put(jits->sink, &record));
	}
	return NULL;
}

struct op_error *jits_take_code(struct jits *jits, const struct record *record)
{
	const struct record_code *code = &record->code;
	struct code_range range = { code->start, code->size, code->earliest_ns, code->latest_ns,
				    OP_NONE };
	struct jit *jit;

	OP_TRY(find_jit(jits, record->id.tgid, code->birth_ns, false, record->id.time_ns, &jit));
	jit->file.is_jitdump = code->is_from_jitdump;
	if (*code->name)
		OP_TRY(op_string_pool_add(&jit->map.names, code->name, &range.name));
	OP_TRY(code_map_add(&jit->map, range));
	OP_TRY(rename_changed(jit));
	return tell_renamed(jits, jit);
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
		OP_TRY(code_file_read(file, &jit->map));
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
	return file->fd < 0 ? NULL : code_file_read(file, &jit->map);
}

struct reading_job {
	struct job job;
	struct jits *jits;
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
	if (!jit->given_up)
		reading->flaw = read_on(jit, now_ns, reading->flush_ns || jit->checks_gone);
	job->error = rename_changed(jit);
}

static struct op_error *reading_finish(struct job *job)
{
	struct reading_job *reading = (struct reading_job *)job;
	struct jit *jit = reading->jit;

	jit->is_busy = false;
	jit->flushed_ns = OP_MAX(jit->flushed_ns, reading->flush_ns);
	jit->given_up |= reading->flaw != NULL;
	OP_TRY(op_steal(job->error));
	if (reading->flaw)
		OP_TRY(record_put_note(
			reading->jits->sink,
			"generated code of process %u stays unnamed, since its %s cannot be used: %s",
			jit->tgid, jit->file.is_jitdump ? "jitdump" : "map",
			reading->flaw->message));
	OP_TRY(yield_code(reading->jits, jit));
	return tell_renamed(reading->jits, jit);
}

static void reading_deinit(struct job *job)
{
	op_error_destroy(((struct reading_job *)job)->flaw);
}

static struct op_error *start_reading(struct jits *jits, struct jit *jit, int64_t flush_ns)
{
	static const struct job_ops ops = { sizeof(struct reading_job), reading_run, reading_finish,
					    reading_deinit };
	struct reading_job reading = { .jits = jits, .jit = jit, .flush_ns = flush_ns };

	jit->is_busy = true;
	return jobs_submit(jits->jobs, JOBS_HOST, &ops, &reading);
}

/* Whether a reading now could tell anything. */
static bool has_news(const struct jit *jit, int64_t now_ns)
{
	return !jit->given_up && (jit->file.fd >= 0 || is_time_to_search(jit, now_ns));
}

static struct op_error *add_generation(struct jit *jit, const struct image *memory)
{
	OP_AUTO(image_release) struct image *image = NULL;

	OP_TRY(image_create(OP_IMAGE_ANONYMOUS, memory->path, &image));
	image->tgid = memory->tgid;
	image->mtime_ns = jit->created_ns;
	image->generation = (uint32_t)jit->generations.count;
	OP_TRY(op_vector_push(&jit->generations, image));
	op_steal(image);
	return NULL;
}

static struct op_error *add_frame(struct jit *jit, const struct location *location, uint32_t name,
				  struct newest *at_address, int64_t time_ns)
{
	struct newest *block = op_table_insert(
		&jit->by_block, &(uint64_t){ location->offset >> CODE_BLOCK_BITS }, NULL);
	uint32_t generation =
		at_address->frame ? jit->frames.items[at_address->frame - 1].generation + 1 : 0;

	if (!block)
		return op_error_no_memory();
	if (generation == jit->generations.count)
		OP_TRY(add_generation(jit, location->image));
	OP_TRY(op_vector_push(&jit->frames, (struct frame){ location->offset, time_ns, time_ns,
							    generation, name, block->frame }));
	at_address->frame = block->frame = (uint32_t)jit->frames.count;
	return NULL;
}

static bool can_take(const struct jit *jit, const struct frame *frame, uint32_t name,
		     int64_t time_ns)
{
	int64_t span_ns = OP_MAX((time_ns - jit->created_ns) / SPANS_PER_AGE, SHORTEST_SPAN_NS);

	return frame->name == name &&
	       (!jit->file.is_jitdump || time_ns - frame->first_ns < span_ns);
}

static struct op_error *place(struct jits *jits, int64_t time_ns, struct location *location)
{
	const struct image *memory = location->image;
	struct jit *jit;

	OP_TRY(find_jit(jits, memory->tgid, memory->mtime_ns, memory->saw_birth, time_ns, &jit));
	if (jits->jobs && !jit->is_busy && time_ns > jit->read_ns &&
	    has_news(jit, op_clock_ns(CLOCK_MONOTONIC)))
		OP_TRY(start_reading(jits, jit, 0));
	if (jit->is_busy)
		return job_pending();

	uint32_t name = code_map_name(&jit->map, location->offset, time_ns, time_ns);
	struct newest *at_address = op_table_insert(&jit->by_address, &location->offset, NULL);

	if (!at_address)
		return op_error_no_memory();
	if (!at_address->frame ||
	    !can_take(jit, &jit->frames.items[at_address->frame - 1], name, time_ns))
		OP_TRY(add_frame(jit, location, name, at_address, time_ns));

	struct frame *frame = &jit->frames.items[at_address->frame - 1];

	frame->first_ns = OP_MIN(frame->first_ns, time_ns);
	frame->last_ns = OP_MAX(frame->last_ns, time_ns);
	location->image = jit->generations.items[frame->generation];
	location->name = name == OP_NONE ? NULL : name_text(jit, name);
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
	return jobs_submit(jits->jobs, JOBS_HOST, &ops, &ending);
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
