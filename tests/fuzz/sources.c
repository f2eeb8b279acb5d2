// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The records of all sources, through the pipeline as far as the slices. The host is one
 * that has no files and no processes, so that no input can reach the machine's.
 */
#include <fcntl.h>

#include "daemon/recorder/pipeline.h"
#include "daemon/source/file/perf_data.h"
#include "daemon/source/module/stream.h"
#include "daemon/source/perf/records.h"
#include "tests/fuzz/fuzz.h"

#define RING_SIZE 4096
#define EVENTS 2

struct outcome {
	size_t events;
	uint64_t counted;
	uint64_t lost;
	bool has_losses;
	/* Where the last good record ends. */
	size_t end;
};

struct recording {
	struct source_options options;
	struct source source;
	struct host host;
	struct pipeline *pipeline;
	struct outcome outcome;
};

static struct op_error *check_slice(void *state, struct slice *slice)
{
	struct outcome *outcome = state;
	uint32_t id = OP_STACK_ROOTS;

	op_table_for_each(struct slice_stack, caller, &slice->callers)
		FUZZ_ASSERT(caller->parent < id++ && caller->image < slice->images.count);
	op_table_for_each(struct slice_context, context, &slice->contexts)
		FUZZ_ASSERT(context->application < slice->images.count);
	slice_for_each_count(count, slice) {
		FUZZ_ASSERT(count->stack.parent < id && count->stack.image < slice->images.count);
		FUZZ_ASSERT(count->event < outcome->events &&
			    count->context < slice->contexts.count);
		outcome->counted += count->samples;
	}
	op_vector_for_each(each, &slice->losses)
		outcome->lost += each->loss.samples;
	outcome->has_losses |= slice->losses.count > 0;
	FUZZ_ASSERT(slice->start_ns <= slice->end_ns);
	slice_destroy(slice);
	return NULL;
}

static bool has_room(void *state OP_UNUSED)
{
	return true;
}

static struct op_error *ignore_image(void *state OP_UNUSED, struct image *image OP_UNUSED)
{
	return NULL;
}

static struct op_error *open_mapping(struct host *host OP_UNUSED, const struct mapped_file *file,
				     const uint32_t ancestors[HOST_ANCESTORS] OP_UNUSED,
				     struct image **image)
{
	return image_create(OP_IMAGE_FILE, file->path, image);
}

static struct op_error *open_cookie(struct host *host OP_UNUSED, const struct record_file *file,
				    struct image **image)
{
	return host_create_cookie_image(file, file->path, image);
}

/* Its snapshot of the symbols cannot be read. */
static struct op_error *open_kernel(struct host *host OP_UNUSED, unsigned int loads OP_UNUSED,
				    struct image **image)
{
	OP_TRY(image_create(OP_IMAGE_KERNEL, "vmlinux", image));
	(*image)->cookie = 1;
	return NULL;
}

static void sweep(struct host *host OP_UNUSED)
{
}

static void recording_connect(struct recording *recording, struct source *source,
			      uint8_t separation)
{
	static const struct host_ops ops = { .open_mapping = open_mapping,
					     .open_cookie = open_cookie,
					     .open_kernel = open_kernel,
					     .sweep = sweep };

	recording->host = (struct host){ &ops, .idle_label = "[idle]" };
	recording->outcome.events = source->events.count;
	FUZZ_MUST(pipeline_create(
		source, &recording->host, NULL,
		(struct aggregator_options){ .separation = separation },
		(struct slice_sink){ check_slice, has_room, ignore_image, &recording->outcome },
		&recording->pipeline));
	aggregator_begin(&recording->pipeline->aggregator, 1000, 1700000000123456789);
}

/* The first event has a fixed count, and the second a rate. */
static void recording_init(struct recording *recording, uint8_t separation)
{
	*recording = (struct recording){
		.options.off_cpu = separation & 1,
		.source = { .options = &recording->options,
			    .kind = SOURCE_OF_FILE,
			    .run = { .architecture = "x86_64", .callgraph_depth = 8 } },
	};
	for (uint64_t i = 0; i < EVENTS; i++) {
		FUZZ_MUST(op_vector_push(&recording->source.events,
					 (struct op_stored_event){ .count = i ? 0 : 1000 }));
		FUZZ_MUST(op_vector_push(&recording->source.requested,
					 (struct op_event){ .count = i ? 0 : 1000 }));
	}
	recording_connect(recording, &recording->source, separation);
}

static struct outcome recording_end(struct recording *recording)
{
	FUZZ_MUST(pipeline_flush(recording->pipeline, 1, 0));
	FUZZ_MUST(pipeline_finish(recording->pipeline));
	pipeline_destroy(recording->pipeline);
	op_vector_deinit(&recording->source.events);
	op_vector_deinit(&recording->source.requested);
	return recording->outcome;
}

static struct outcome feed(uint8_t flags, struct op_cursor bytes, size_t piece)
{
	struct recording recording;
	struct stream_form form = { .word_size = flags & 1 ? 8 : 4,
				    .big_endian = flags & 2,
				    .first_time_ns = flags & 4 ? 1000 : 0 };
	struct stream *stream;
	size_t *end = &recording.outcome.end, used = 0;
	bool sound = true;

	recording_init(&recording, flags >> 4);
	for (uint32_t i = 0; i < EVENTS; i++)
		form.counters[i] = (struct stream_counter){ true, i, 1000 };
	FUZZ_MUST(stream_create(&recording.source, &form, &stream));
	for (size_t read = 0; sound && read < bytes.size; *end += used) {
		read = OP_MIN(read + piece, bytes.size);
		sound = fuzz_accepts(stream_feed(stream, bytes.bytes + *end, read - *end, &used));
	}
	FUZZ_MUST(stream_end_trace(stream));
	stream_destroy(stream);
	return recording_end(&recording);
}

/* A stream means the same however its reads cut it. */
bool fuzz_stream(struct op_cursor input)
{
	uint8_t flags = op_cursor_u8(&input);
	size_t piece = op_cursor_u8(&input) + 1U;
	struct op_cursor bytes = fuzz_take_up_to(&input, SIZE_MAX);
	struct outcome whole = feed(flags, bytes, bytes.size), pieces = feed(flags, bytes, piece);

	FUZZ_ASSERT(whole.counted == pieces.counted && whole.lost == pieces.lost);
	FUZZ_ASSERT(whole.end == pieces.end);
	return whole.counted && whole.end == bytes.size;
}

/* The counters have the ids 1 and 2, of which 2 may be off-CPU time. The sideband event has 3. */
static void add_counters(struct perf_counters *counters, uint8_t flags)
{
	union op_perf_attr common = { .attr = { .sample_type = PERF_COMMON_FIELDS,
						.sample_id_all = 1,
						.sample_max_stack = 8,
						.sample_regs_user = 0xff01ff } };

	common.attr.sample_type |= (flags & 2 ? PERF_SAMPLE_CGROUP : 0) |
				   (flags & 4 ? PERF_SAMPLE_CALLCHAIN : 0) |
				   (flags & 8 ? PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER : 0);
	for (uint64_t id = 1; id <= EVENTS + 1; id++) {
		struct perf_counter *counter = op_table_insert(&counters->by_id, &id, NULL);
		union op_perf_attr attr = common;

		FUZZ_ASSERT(counter);
		counter->attr = (uint32_t)id - 1;
		counter->event = id <= EVENTS ? counter->attr : OP_NONE;
		attr.attr.sample_type |= id == EVENTS ? PERF_SAMPLE_PERIOD : 0;
		FUZZ_MUST(op_vector_push(&counters->attrs, (struct perf_attr){ .opened = attr }));
	}
}

/* The input goes into a ring, from its tail on and around its end. */
bool fuzz_perf_records(struct op_cursor input)
{
	struct recording recording;
	OP_AUTO_FREE struct perf_records *records = calloc(1, sizeof(*records));
	OP_AUTO_FREE char *data = calloc(1, RING_SIZE);
	uint8_t flags = op_cursor_u8(&input);
	uint64_t tail = op_cursor_u8(&input) * UINT64_C(16);
	struct perf_event_mmap_page control = { .data_head = tail };
	struct perf_ring ring = {
		.control = &control, .data = data, .size = RING_SIZE, .head = tail, .tail = tail
	};
	struct perf_counters counters = { .by_id = OP_TABLE_INIT_KEYED(struct perf_counter, id),
					  .rings = { .items = &ring, .count = 1 },
					  .counts_losses = flags & 1 };

	FUZZ_ASSERT(records && data);
	while (op_cursor_left(&input) && control.data_head - tail < RING_SIZE)
		data[control.data_head++ % RING_SIZE] = (char)op_cursor_u8(&input);
	recording_init(&recording, flags >> 4);
	add_counters(&counters, flags);
	records->source = &recording.source;
	records->counters = &counters;
	FUZZ_MUST(perf_records_take_until(records, LATEST_TIME_NS, false));
	FUZZ_MUST(source_put_progress(&recording.source, INT64_C(1) << 36));
	perf_records_deinit(records);
	op_table_deinit(&counters.by_id);
	op_vector_deinit(&counters.attrs);
	free(ring.unwrapped);
	return recording_end(&recording).counted && ring.tail == ring.head;
}

/* The file `records` of a capture. A record that is accepted encodes to one that is, too. */
bool fuzz_captured_records(struct op_cursor input)
{
	struct recording recording;
	uint8_t separation = op_cursor_u8(&input) & 15;
	OP_SCOPED(record_reader_deinit)
	struct record_reader reader = { .bytes = input }, again = { 0 };
	bool is_sound = true;

	recording_init(&recording, separation);
	for (struct record record, copy; is_sound && record_read(&reader, &record);) {
		OP_AUTO_BUFFER struct op_buffer bytes = { 0 };

		record_encode(&record, &bytes);
		again.bytes = op_cursor_over(bytes.bytes, bytes.size, false);
		FUZZ_ASSERT(record_read(&again, &copy) && !op_cursor_left(&again.bytes));
		is_sound = fuzz_accepts(record_put(recording.source.sink, &copy));
	}
	return recording_end(&recording).counted && is_sound && !op_cursor_left(&reader.bytes);
}

/* How many samples the file holds, or UINT64_MAX if they stand for the counters that they read. */
static uint64_t count_samples_in(const char *path)
{
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	OP_AUTO(op_perf_file_destroy) struct op_perf_file *file = NULL;
	struct op_perf_record record;
	uint64_t count = 0;
	uint32_t event;

	FUZZ_MUST(op_perf_file_open(&fd, 1, &file));
	do {
		FUZZ_MUST(op_perf_file_next(file, &record, &event));
		if (record.header.type == PERF_RECORD_SAMPLE && record.sample.counts.size)
			return UINT64_MAX;
		count += record.header.type == PERF_RECORD_SAMPLE;
	} while (record.header.type);
	return count;
}

/* A whole file. Each of its samples is counted or lost. */
bool fuzz_perf_data(struct op_cursor input)
{
	static const struct search_places nowhere;
	struct recording recording = { 0 };
	OP_AUTO(source_destroy) struct source *source = NULL;

	fuzz_write("perf.data", input);
	FUZZ_MUST(perf_data_open(&recording.options, "perf.data", &nowhere, &source));
	if (!fuzz_accepts(source->ops->prepare(source)))
		return false;
	recording_connect(&recording, source, 0);

	bool is_sound = fuzz_accepts(source->ops->read(source, READ_EVERYTHING));
	struct outcome outcome = recording_end(&recording);
	uint64_t samples = is_sound ? count_samples_in("perf.data") : UINT64_MAX;

	FUZZ_ASSERT(samples == UINT64_MAX || samples == outcome.counted ||
		    (samples > outcome.counted && outcome.has_losses));
	return is_sound && outcome.counted;
}
