// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/perf/file.h"

#include <elf.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

/* Past this, a record that can be read again waits without its bytes. */
#define MOST_SPARE_COPIES (16 << 20)

struct queued {
	uint64_t time_ns;
	/* Keeps the records of one time in the order in which they were written. */
	uint64_t number;
	/* Owned. NULL for a record that is to be read again from `offset`. */
	void *bytes;
	uint64_t offset;
	uint16_t size;
	uint16_t input;
	uint32_t event;
};

struct input {
	int fd;
	/* NULL once it has ended. */
	struct op_perf_input *records;
	uint64_t latest_ns;
};

struct op_perf_file {
	struct op_perf_header header;
	struct op_perf_flaws flaws;
	OP_VECTOR(struct input) inputs;
	uint64_t start_ns;
	bool has_sample;

	/* The records before `next` have been given out. Those from there to `due` are in order. */
	OP_VECTOR(struct queued) queue;
	size_t next, due;
	uint64_t queued_bytes;
	uint64_t record_count;
	/* The latest time of all records so far, and of those before the current round. */
	uint64_t latest_ns, round_ns;
	/* Records up to this time were given out at a limit of the queue. */
	uint64_t forced_ns;
	/* The bytes of the record that was given out last. */
	void *given;
};

const struct op_perf_header *op_perf_file_header(const struct op_perf_file *file)
{
	return &file->header;
}

const struct op_perf_flaws *op_perf_file_flaws(const struct op_perf_file *file)
{
	return &file->flaws;
}

uint64_t op_perf_file_start_ns(const struct op_perf_file *file)
{
	return file->start_ns;
}

void op_perf_file_destroy(struct op_perf_file *file)
{
	if (!file)
		return;
	op_vector_for_each(input, &file->inputs)
		op_perf_input_destroy(input->records);
	op_vector_for_each(record, &file->queue)
		free(record->bytes);
	op_vector_deinit(&file->inputs);
	op_vector_deinit(&file->queue);
	op_perf_header_deinit(&file->header);
	free(file->given);
	free(file);
}

/* perf makes sure that all events have their id in one place. Its own records may have none. */
static uint32_t find_event(const struct op_perf_header *header, struct op_perf_raw_record raw)
{
	uint64_t id = header->events.count > 1 ?
			      op_perf_id_of(raw.bytes, &header->events.items[0].attr) :
			      0;
	uint32_t event = id ? op_perf_header_event(header, id) : 0;

	return event < header->events.count || raw.type == PERF_RECORD_SAMPLE ? event : 0;
}

static struct op_error *enqueue(struct op_perf_file *file, struct input *input,
				struct op_perf_raw_record raw)
{
	struct queued queued = { .number = file->record_count++,
				 .offset = raw.offset,
				 .size = (uint16_t)raw.bytes.size,
				 .input = (uint16_t)(input - file->inputs.items),
				 .event = find_event(&file->header, raw) };
	bool is_sample = raw.type == PERF_RECORD_SAMPLE;
	struct op_perf_record record;

	if (queued.event >= file->header.events.count ||
	    !op_perf_decode(raw.bytes, &file->header.events.items[queued.event].attr, &record)) {
		file->flaws.bad_samples += is_sample;
		file->flaws.bad_records += !is_sample;
		return NULL;
	}
	/* 'perf record --off-cpu' gives its sums a time at the end of the range. */
	queued.time_ns = record.time_ns < INT64_MAX / 2 ? record.time_ns : file->latest_ns;
	file->flaws.is_out_of_order |= queued.time_ns && queued.time_ns < file->forced_ns;
	file->latest_ns = OP_MAX(file->latest_ns, queued.time_ns);
	input->latest_ns = OP_MAX(input->latest_ns, queued.time_ns);
	file->has_sample |= is_sample;
	OP_TRY(op_vector_reserve(&file->queue, file->queue.count + 1));
	if (raw.offset == OP_PERF_NO_OFFSET || file->queued_bytes < MOST_SPARE_COPIES) {
		queued.bytes = malloc(queued.size);
		if (!queued.bytes)
			return op_error_no_memory();
		memcpy(queued.bytes, raw.bytes.bytes, queued.size);
		file->queued_bytes += queued.size;
	}
	file->queue.items[file->queue.count++] = queued;
	return NULL;
}

static int compare_queued(const void *left, const void *right)
{
	const struct queued *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(a->time_ns, b->time_ns), OP_COMPARE(a->number, b->number));
}

static void release_until(struct op_perf_file *file, uint64_t time_ns)
{
	op_vector_sort(&file->queue, compare_queued);
	file->due = op_vector_count_up_to(&file->queue, time_ns);
}

/* The input that is furthest behind, or NULL when all have ended. */
static struct input *choose_input(const struct op_perf_file *file)
{
	struct input *chosen = NULL;

	op_vector_for_each(input, &file->inputs)
		if (input->records && (!chosen || input->latest_ns < chosen->latest_ns))
			chosen = input;
	return chosen;
}

static void end_input(struct op_perf_file *file, struct input *input)
{
	uint64_t offset;
	enum op_perf_ending ending = op_perf_input_ending(input->records, &offset);

	if (ending > file->flaws.ending) {
		file->flaws.ending = ending;
		file->flaws.ending_offset = offset;
	}
	op_perf_input_destroy(op_steal(input->records));
}

static struct op_error *read_record(struct op_perf_file *file, struct input *input)
{
	struct op_perf_raw_record raw;

	OP_TRY(op_perf_input_next(input->records, &raw));
	if (!raw.bytes.size) {
		end_input(file, input);
		return NULL;
	}
	if (raw.type < OP_PERF_RECORD_ATTR)
		return raw.type ? enqueue(file, input, raw) : NULL;
	file->flaws.has_trace |= raw.type == OP_PERF_RECORD_AUXTRACE;
	if (raw.type != OP_PERF_RECORD_FINISHED_ROUND)
		return op_perf_header_take(&file->header, raw.bytes);
	if (file->inputs.count == 1 && file->has_sample)
		release_until(file, file->round_ns);
	file->round_ns = file->latest_ns;
	return NULL;
}

/* Reads until some records are due, or until all inputs have ended. */
static struct op_error *fill_queue(struct op_perf_file *file)
{
	size_t left = file->queue.count - file->due;

	if (left)
		memmove(file->queue.items, file->queue.items + file->due,
			left * sizeof(struct queued));
	file->queue.count = left;
	file->next = file->due = 0;
	while (!file->due) {
		struct input *input = choose_input(file);

		if (!input) {
			release_until(file, UINT64_MAX);
			return NULL;
		}
		OP_TRY(read_record(file, input));
		if (!file->due && (file->queue.count >= OP_PERF_MOST_QUEUED ||
				   file->queued_bytes >= OP_PERF_MOST_QUEUED_BYTES)) {
			release_until(file, 0);
			file->due = file->queue.count / 2;
			file->forced_ns = file->queue.items[file->due - 1].time_ns;
		}
	}
	return NULL;
}

struct op_error *op_perf_file_next(struct op_perf_file *file, struct op_perf_record *record,
				   uint32_t *event)
{
	free(op_steal(file->given));
	record->header.type = 0;
	if (file->next == file->due)
		OP_TRY(fill_queue(file));
	if (!file->due)
		return NULL;

	struct queued *queued = &file->queue.items[file->next++];
	bool is_held = queued->bytes;

	file->queued_bytes -= is_held ? queued->size : 0;
	file->given = is_held ? op_steal(queued->bytes) : malloc(queued->size);
	if (!file->given)
		return op_error_no_memory();
	if ((!is_held && pread(file->inputs.items[queued->input].fd, file->given, queued->size,
			       (off_t)queued->offset) != queued->size) ||
	    !op_perf_decode(op_cursor_over(file->given, queued->size, file->header.big_endian),
			    &file->header.events.items[queued->event].attr, record))
		return op_error_create(OP_ERROR_INVALID, "it was changed while it was read");
	record->time_ns = queued->time_ns;
	*event = queued->event;
	return NULL;
}

struct op_error *op_perf_file_open(const int *fds, size_t count, struct op_perf_file **result)
{
	OP_AUTO(op_perf_file_destroy) struct op_perf_file *file = calloc(1, sizeof(*file));

	if (!file)
		return op_error_no_memory();

	const struct op_perf_header *header = &file->header;

	OP_TRY(op_perf_header_read(fds[0], &file->header));
	for (size_t i = 0; i < count; i++) {
		OP_TRY(op_vector_push(&file->inputs, (struct input){ .fd = fds[i] }));
		OP_TRY(op_perf_input_create(fds[i], i ? 0 : header->data_start,
					    i ? UINT64_MAX : header->data_end, header->big_endian,
					    &file->inputs.items[i].records));
	}
	OP_TRY(fill_queue(file));
	if (!header->events.count)
		return op_error_create(OP_ERROR_INVALID, "it is cut off before its list of events");

	size_t timeless = op_vector_count_up_to(&file->queue, 0);

	file->start_ns = timeless < file->queue.count ? file->queue.items[timeless].time_ns : 0;
	*result = op_steal(file);
	return NULL;
}

bool op_perf_is_named_like_recording(const char *path)
{
	static const char *const ends[] = { ".data", ".data.gz", ".data.xz", ".data.bz2",
					    ".data.zst" };

	for (size_t i = 0; i < OP_COUNT_OF(ends); i++)
		if (op_text_ends_with(path, ends[i]))
			return true;
	return op_text_after(op_file_base_name(path), OP_PERF_USUAL_NAME);
}

bool op_perf_is_recording(const char *path)
{
	OP_AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC), fd = -1;
	char magic[OP_PERF_MAGIC_SIZE] = "";
	struct stat status;

	if (op_succeeds(folder < 0 ? op_file_open_regular(AT_FDCWD, path, &fd) :
				     op_file_open_regular(folder, "data", &fd)) &&
	    read(fd, magic, sizeof(magic)) == sizeof(magic) && op_perf_is_magic(magic))
		return true;
	return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
	       op_perf_is_named_like_recording(path) && memcmp(magic, ELFMAG, SELFMAG) != 0;
}
