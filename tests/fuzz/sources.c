// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The two sources' records, as far as the slices. The linker puts the functions below in place of
 * the committer and of the opener, so that no input can reach the machine's processes or files.
 */
#include <stdio.h>

#include "daemon/source/module/stream.h"
#include "daemon/source/perf/records.h"
#include "tests/fuzz/fuzz.h"

#define RING_SIZE 4096
#define EVENTS 2

static uint64_t committed;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
__typeof__(committer_prepare) __wrap_committer_prepare;
__typeof__(committer_submit) __wrap_committer_submit;
__typeof__(committer_backlog) __wrap_committer_backlog;
__typeof__(committer_is_failing) __wrap_committer_is_failing;
__typeof__(broker_read_proc) __wrap_broker_read_proc;
__typeof__(broker_mapped_file) __wrap_broker_mapped_file;
FILE *__wrap_setmntent(const char *path, const char *mode);

struct op_error *__wrap_committer_prepare(struct committer *committer OP_UNUSED,
					  struct image *image OP_UNUSED)
{
	return NULL;
}

struct op_error *__wrap_committer_submit(struct committer *committer OP_UNUSED, struct slice *slice)
{
	uint32_t id = OP_STACK_ROOTS;

	op_table_for_each(struct slice_stack, stack, &slice->stacks)
		FUZZ_ASSERT(stack->parent < id++ && stack->image < slice->images.count);
	op_table_for_each(struct slice_context, context, &slice->contexts)
		FUZZ_ASSERT(context->application < slice->images.count);
	op_table_for_each(struct op_count, count, &slice->counts) {
		FUZZ_ASSERT(count->event < EVENTS && count->context < slice->contexts.count);
		FUZZ_ASSERT(count->stack >= OP_STACK_ROOTS && count->stack < id);
		committed += count->samples;
	}
	FUZZ_ASSERT(slice->start_ns <= slice->end_ns);
	slice_destroy(slice);
	return NULL;
}

unsigned int __wrap_committer_backlog(struct committer *committer OP_UNUSED)
{
	return 0;
}

bool __wrap_committer_is_failing(const struct committer *committer OP_UNUSED)
{
	return false;
}

struct op_error *__wrap_broker_read_proc(struct op_buffer *content OP_UNUSED,
					 const char *format OP_UNUSED, ...)
{
	return op_error_create(OP_ERROR_NOT_FOUND, "it has exited");
}

struct op_error *__wrap_broker_mapped_file(const struct mapped_file *file OP_UNUSED,
					   int *fd OP_UNUSED,
					   struct mapped_status *status OP_UNUSED)
{
	return op_error_create(OP_ERROR_NOT_FOUND, "it was deleted");
}

FILE *__wrap_setmntent(const char *path OP_UNUSED, const char *mode OP_UNUSED)
{
	return NULL;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

struct recording {
	struct settings settings;
	struct tally tally;
	struct source source;
};

/* The first event has a fixed count, and the second a rate. */
static void recording_init(struct recording *recording, uint8_t separation)
{
	*recording = (struct recording){
		.settings = { .separation = separation & 15 },
		.tally = { .settings = &recording->settings, .replays = true },
		.source = { .tally = &recording->tally, .settings = &recording->settings },
	};
	for (uint64_t i = 0; i < EVENTS; i++)
		FUZZ_MUST(op_vector_push(&recording->source.events,
					 (struct op_stored_event){ .count = i ? 0 : 1000 }));
	FUZZ_MUST(tally_begin_run(&recording->tally,
				  &(struct op_run){ .wall_start_ns = 1700000000123456789,
						    .monotonic_start_ns = 1000 }));
	committed = 0;
}

static void recording_deinit(struct recording *recording)
{
	FUZZ_MUST(tally_cut(&recording->tally));
	FUZZ_ASSERT(committed == recording->tally.counted);
	tally_deinit(&recording->tally);
	op_vector_deinit(&recording->source.events);
}

static struct op_error *open_cookie(struct source *source OP_UNUSED,
				    const struct stream_cookie *cookie, struct image **image)
{
	return image_create(OP_IMAGE_FILE, cookie->path ? cookie->path : "/program", image);
}

struct outcome {
	uint64_t counted;
	uint64_t lost;
	/* Where the last good record ends. */
	size_t end;
};

static struct outcome feed(uint8_t form, struct op_cursor bytes, size_t piece)
{
	OP_SCOPED(recording_deinit) struct recording recording;
	struct stream_origin origin = { .source = &recording.source,
					.word_size = form & 1 ? 8 : 4,
					.big_endian = form & 2,
					.first_time_ns = form & 4 ? 1000 : 0,
					.open_cookie = open_cookie };
	struct stream *stream;
	size_t end = 0, used = 0;
	bool sound = true;

	recording_init(&recording, form >> 4);
	stream_origin_clear_counters(&origin);
	for (uint32_t i = 0; i < EVENTS; i++) {
		origin.counters[i].event = i;
		origin.counters[i].period = 1000;
	}
	FUZZ_MUST(stream_create(&origin, &stream));
	for (size_t read = 0; sound && read < bytes.size; end += used) {
		read = OP_MIN(read + piece, bytes.size);
		sound = fuzz_accepts(stream_feed(stream, bytes.bytes + end, read - end, &used));
	}
	FUZZ_MUST(stream_finish(stream));
	stream_sweep(stream);
	stream_destroy(stream);
	return (struct outcome){ recording.tally.counted, recording.tally.lost, end };
}

/* A stream means the same however its reads cut it. */
bool fuzz_stream(struct op_cursor input)
{
	uint8_t form = op_cursor_u8(&input);
	size_t piece = op_cursor_u8(&input) + 1U;
	struct op_cursor bytes = fuzz_take_up_to(&input, SIZE_MAX);
	struct outcome whole = feed(form, bytes, bytes.size), pieces = feed(form, bytes, piece);

	FUZZ_ASSERT(whole.counted == pieces.counted && whole.lost == pieces.lost);
	FUZZ_ASSERT(whole.end == pieces.end);
	return whole.counted && whole.end == bytes.size;
}

/* Puts the input in the ring, from its tail on and around its end. */
static void fill_ring(struct perf_ring *ring, char *data, struct op_cursor input)
{
	for (ring->head = ring->tail;
	     op_cursor_left(&input) && ring->head - ring->tail < RING_SIZE;)
		data[ring->head++ % RING_SIZE] = (char)op_cursor_u8(&input);
}

static void take_records(struct perf_records *records, struct perf_ring *ring)
{
	struct perf_event_header header;

	while (perf_ring_peek(ring, &header)) {
		OP_AUTO_FREE void *scratch = malloc(header.size);
		struct perf_queued queued = { ring, ring->tail, header };

		FUZZ_ASSERT(scratch);
		FUZZ_MUST(perf_records_take(records, &queued,
					    perf_ring_record(ring, header.size, scratch)));
	}
}

/* The counters have the ids 1 and 2, of which 2 may be off-CPU time, and the account has 3. */
bool fuzz_perf_records(struct op_cursor input)
{
	OP_SCOPED(recording_deinit) struct recording recording;
	OP_AUTO_FREE struct perf_records *records = calloc(1, sizeof(*records));
	OP_AUTO_FREE char *data = calloc(1, RING_SIZE);
	uint8_t form = op_cursor_u8(&input);
	struct perf_counters counters = { .by_id = OP_TABLE_INIT_KEYED(struct perf_counter, id),
					  .counts_losses = form & 1,
					  .has_cgroups = form & 2 };
	struct perf_event_mmap_page control;
	struct perf_ring ring = { .control = &control,
				  .data = data,
				  .size = RING_SIZE,
				  .tail = op_cursor_u8(&input) * UINT64_C(16) };

	FUZZ_ASSERT(records && data);
	recording_init(&recording, form >> 4);
	recording.settings.off_cpu = form & 0x10;
	recording.source.requested.count = EVENTS;
	records->stacks.most_callers = records->stacks.chain_limit = form & 4 ? 8 : 0;
	records->stacks.has_copies = form & 8;
	records->stacks.kernel.has_tried_loading = true;
	records->stacks.counters = &counters.by_id;
	FUZZ_MUST(rule_cache_create(&recording.tally, &records->stacks.rules));
	waits_init(&records->waits);
	for (uint64_t id = 1; id <= EVENTS + 1; id++) {
		struct perf_counter *counter = op_table_insert(&counters.by_id, &id, NULL);

		FUZZ_ASSERT(counter);
		counter->event = id <= EVENTS ? (uint32_t)id - 1 : OP_NONE;
		counter->gives_period = id == EVENTS;
	}
	records->source = &recording.source;
	records->counters = &counters;
	FUZZ_MUST(processes_create(&recording.tally, &records->processes));
	fill_ring(&ring, data, input);
	take_records(records, &ring);
	FUZZ_MUST(waits_settle(&records->waits, records->processes, INT64_C(1) << 40));
	waits_deinit(&records->waits);
	perf_stacks_deinit(&records->stacks);
	processes_sweep(records->processes, INT64_C(1) << 40);
	processes_destroy(records->processes);
	cgroups_deinit(&records->cgroups);
	op_table_deinit(&counters.by_id);
	return recording.tally.counted && ring.tail == ring.head;
}
