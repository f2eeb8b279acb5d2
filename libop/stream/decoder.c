// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/stream/decoder.h"

#include <inttypes.h>

struct shape {
	uint64_t code;
	size_t size;
};

#define WORDS_OF(name, code, words) { code, words },
#define BYTES_OF(name, code, type) { code, sizeof(type) },
static const struct shape classic_shapes[] = { OPROFILE_CLASSIC_RECORDS(WORDS_OF) };
static const struct shape extended_shapes[] = { OPROFILE_EXTENDED_RECORDS(BYTES_OF) };

static const struct shape *find_shape(const struct shape *shapes, size_t count, uint64_t code)
{
	for (size_t i = 0; i < count; i++)
		if (shapes[i].code == code)
			return &shapes[i];
	return NULL;
}

static struct op_error *take_tgid(struct op_cursor *at, unsigned int word_size, uint64_t *tgid)
{
	uint64_t escape = op_cursor_uint(at, word_size);
	uint64_t code = op_cursor_uint(at, word_size);

	if (!at->failed && (escape != op_stream_all_ones(word_size) || code != OPROFILE_CTX_TGID))
		return op_error_create(OP_ERROR_INVALID, "a context switch lacks its tgid record");
	*tgid = op_cursor_uint(at, word_size);
	return NULL;
}

static struct op_error *take_classic(struct op_cursor *at, unsigned int word_size,
				     struct op_stream_record *record)
{
	const struct shape *shape =
		find_shape(classic_shapes, OP_COUNT_OF(classic_shapes), record->code);

	if (!shape)
		return op_error_create(OP_ERROR_INVALID, "no record has the code %" PRIu64,
				       record->code);
	if (record->code == OPROFILE_CTX_TGID)
		return op_error_create(OP_ERROR_INVALID, "a tgid record follows no context switch");
	for (size_t i = 0; i < shape->size; i++)
		record->words[i] = op_cursor_uint(at, word_size);
	if (record->code == OPROFILE_CTX_SWITCH)
		return take_tgid(at, word_size, &record->words[OPROFILE_CTX_SWITCH_WORDS]);
	return NULL;
}

static struct op_error *take_extended(struct op_cursor *at, unsigned int word_size,
				      struct op_stream_record *record)
{
	const struct shape *shape =
		find_shape(extended_shapes, OP_COUNT_OF(extended_shapes), record->code);
	uint64_t words = op_cursor_uint(at, word_size);

	if (at->failed)
		return NULL;
	if (words > OPROFILE_MAX_PAYLOAD_BYTES / word_size ||
	    (shape && words * word_size < shape->size))
		return op_error_create(OP_ERROR_INVALID,
				       "a record of code %" PRIu64 " cannot be %" PRIu64
				       " words long",
				       record->code, words);

	size_t size = (size_t)words * word_size;

	record->payload = op_cursor_over(op_cursor_take(at, size), size, at->big_endian);
	return NULL;
}

struct op_error *op_stream_next(struct op_cursor *stream, unsigned int word_size,
				struct op_stream_record *record, bool *whole)
{
	struct op_cursor at = *stream;
	uint64_t first = op_cursor_uint(&at, word_size);
	uint64_t second = op_cursor_uint(&at, word_size);

	if (at.failed || first != op_stream_all_ones(word_size)) {
		record->code = OP_STREAM_SAMPLE;
		record->words[0] = first;
		record->words[1] = second;
	} else {
		record->code = second;
		OP_TRY(second < OPROFILE_FIRST_EXTENDED_CODE ?
			       take_classic(&at, word_size, record) :
			       take_extended(&at, word_size, record));
	}
	*whole = !at.failed;
	if (*whole)
		*stream = at;
	return NULL;
}

bool op_stream_next_word_sample(struct op_cursor *stream, struct op_stream_record *record)
{
	struct op_cursor at = *stream;

	record->code = OP_STREAM_SAMPLE;
	record->words[0] = op_cursor_u64(&at);
	if (at.failed || record->words[0] == UINT64_MAX)
		return false;
	*stream = at;
	return true;
}

uint64_t op_stream_number_at(const struct op_stream_record *record, size_t offset, size_t size)
{
	struct op_cursor payload = record->payload;

	op_cursor_seek(&payload, offset);
	return op_cursor_uint(&payload, size);
}

void op_stream_text_at(const struct op_stream_record *record, size_t offset, char *text,
		       size_t size)
{
	struct op_cursor payload = record->payload;

	op_cursor_seek(&payload, offset);

	size_t length = OP_MIN(op_cursor_left(&payload), size - 1);

	if (length)
		memcpy(text, payload.bytes + offset, length);
	text[length] = '\0';
}

#define NAME_OF(name, number, text) [number] = (text),

const char *op_stream_loss_cause(uint64_t cause)
{
	static const char *const names[] = { OPROFILE_LOSS_CAUSES(NAME_OF) };

	return cause < OP_COUNT_OF(names) ? names[cause] : NULL;
}
