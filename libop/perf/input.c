// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/perf/input.h"

#include <errno.h>
#include <zstd.h>

#include "libop/perf/decoder.h"

#define WINDOW_SIZE (4 * OP_PERF_LARGEST_RECORD)
/* No kernel and no perf has a type of record near this. Text and most other bytes are above it. */
#define MOST_TYPES 256
/* What perf prints as it ends, which lands in the data if the user has redirected stderr too. */
#define CLOSING_WORDS "[ perf r"

/* Bytes that have come in. Those from `start` to `end` have not been taken. */
struct window {
	size_t start, end;
	unsigned char bytes[WINDOW_SIZE];
};

struct op_perf_input {
	int fd;
	bool big_endian;
	bool is_seekable;
	/* Of the first byte in `plain` that has not been taken, and of the end of the records. */
	uint64_t offset, end;
	/* How much trace data is still to be passed over. */
	uint64_t trace_bytes;
	bool has_ended;
	enum op_perf_ending ending;
	struct window plain;

	/* All compressed records are one stream, and a record can reach from one into the next. */
	ZSTD_DStream *stream;
	/* The rest of the latest compressed record, in `plain`. */
	ZSTD_inBuffer packed;
	bool may_unpack_more;
	struct window unpacked;
};

struct op_error *op_perf_input_create(int fd, uint64_t start, uint64_t end, bool big_endian,
				      struct op_perf_input **result)
{
	struct op_perf_input *input = calloc(1, sizeof(*input));

	if (!input)
		return op_error_no_memory();
	input->fd = fd;
	input->big_endian = big_endian;
	input->is_seekable = lseek(fd, 0, SEEK_CUR) == (off_t)start;
	input->offset = start;
	input->end = end;
	*result = input;
	return NULL;
}

void op_perf_input_destroy(struct op_perf_input *input)
{
	if (input)
		ZSTD_freeDStream(input->stream);
	free(input);
}

enum op_perf_ending op_perf_input_ending(const struct op_perf_input *input, uint64_t *offset)
{
	*offset = input->offset;
	return input->ending;
}

static void end_as(struct op_perf_input *input, enum op_perf_ending ending)
{
	input->has_ended = true;
	input->ending = ending;
}

static size_t held(const struct window *window)
{
	return window->end - window->start;
}

static void make_room(struct window *window)
{
	memmove(window->bytes, window->bytes + window->start, held(window));
	window->end = held(window);
	window->start = 0;
}

/* False if the window does not hold a whole record. */
static bool take_record(struct op_perf_input *input, struct window *window,
			struct op_perf_raw_record *record)
{
	struct op_cursor bytes =
		op_cursor_over(window->bytes + window->start, held(window), input->big_endian);
	struct op_cursor header = bytes;

	record->type = op_cursor_u32(&header);
	op_cursor_u16(&header);
	bytes.size = op_cursor_u16(&header);
	if (header.failed)
		return false;
	if (record->type >= MOST_TYPES || bytes.size < header.offset)
		end_as(input, memcmp(bytes.bytes, CLOSING_WORDS, header.offset) != 0 ?
				      OP_PERF_DAMAGED :
				      OP_PERF_WHOLE);
	if (input->has_ended || bytes.size > header.size)
		return false;
	window->start += bytes.size;
	record->bytes = bytes;
	return true;
}

static void unpack(struct op_perf_input *input)
{
	struct window *window = &input->unpacked;

	make_room(window);

	ZSTD_outBuffer room = { window->bytes, sizeof(window->bytes), window->end };

	if (ZSTD_isError(ZSTD_decompressStream(input->stream, &room, &input->packed)))
		end_as(input, OP_PERF_DAMAGED);
	window->end = room.pos;
	input->may_unpack_more = input->packed.pos < input->packed.size || room.pos == room.size;
}

static struct op_error *read_on(struct op_perf_input *input)
{
	struct window *window = &input->plain;

	make_room(window);

	size_t wanted = (size_t)OP_MIN(sizeof(window->bytes) - window->end,
				       input->end - input->offset - window->end);
	ssize_t got = TEMP_FAILURE_RETRY(read(input->fd, window->bytes + window->end, wanted));

	if (got < 0)
		return op_error_from_errno(errno, "cannot read on");
	window->end += (size_t)got;
	if (!got)
		end_as(input, held(window) || held(&input->unpacked) || input->trace_bytes ||
					      (wanted && input->end != UINT64_MAX) ?
				      OP_PERF_CUT_OFF :
				      OP_PERF_WHOLE);
	return NULL;
}

static struct op_error *start_unpacking(struct op_perf_input *input, uint32_t type,
					struct op_cursor fields)
{
	/* The second type is padded, and so says how much of it is data. */
	uint64_t size = type == OP_PERF_RECORD_COMPRESSED2 ? op_cursor_u64(&fields) : UINT64_MAX;

	input->packed = (ZSTD_inBuffer){ .size = (size_t)OP_MIN(size, op_cursor_left(&fields)) };
	input->packed.src = op_cursor_take(&fields, input->packed.size);
	input->may_unpack_more = input->packed.size;
	if (!input->stream)
		input->stream = ZSTD_createDStream();
	return input->stream ? NULL : op_error_no_memory();
}

/* Leaves the record empty if it only holds others. */
static struct op_error *follow_plain(struct op_perf_input *input, struct op_perf_raw_record *record)
{
	struct op_cursor fields = record->bytes;

	record->offset = input->is_seekable ? input->offset : OP_PERF_NO_OFFSET;
	input->offset += fields.size;
	op_cursor_seek(&fields, sizeof(struct perf_event_header));
	if (record->type == OP_PERF_RECORD_TRACING_DATA)
		input->trace_bytes = op_cursor_u32(&fields);
	if (record->type == OP_PERF_RECORD_AUXTRACE)
		input->trace_bytes = op_cursor_u64(&fields);
	if (record->type != OP_PERF_RECORD_COMPRESSED && record->type != OP_PERF_RECORD_COMPRESSED2)
		return NULL;
	record->bytes.size = 0;
	return start_unpacking(input, record->type, fields);
}

struct op_error *op_perf_input_next(struct op_perf_input *input, struct op_perf_raw_record *record)
{
	*record = (struct op_perf_raw_record){ 0 };
	while (!input->has_ended && !record->bytes.size) {
		size_t skipped = (size_t)OP_MIN(input->trace_bytes, held(&input->plain));

		input->plain.start += skipped;
		input->offset += skipped;
		input->trace_bytes -= skipped;
		if (take_record(input, &input->unpacked, record))
			record->offset = OP_PERF_NO_OFFSET;
		else if (input->may_unpack_more)
			unpack(input);
		else if (take_record(input, &input->plain, record))
			OP_TRY(follow_plain(input, record));
		else if (!input->has_ended)
			OP_TRY(read_on(input));
	}
	return NULL;
}
