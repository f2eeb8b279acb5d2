/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Cuts the module's event stream into records, for either word size and byte order. */
#ifndef OP_STREAM_DECODER_H
#define OP_STREAM_DECODER_H

#include "libop/base/cursor.h"
#include "libop/base/error.h"
#include "module/oprofile_abi.h"

/* No record has the code 0, so it marks a sample, whose words are the address and the counter. */
#define OP_STREAM_SAMPLE 0

struct op_stream_record {
	uint64_t code;
	/* A sample's or a classic record's payload. CTX_SWITCH has the tgid as a third word. */
	uint64_t words[OPROFILE_IBS_OP_WORDS];
	/* An extended record's payload, which is at least as long as its structure. */
	struct op_cursor payload;
};

/*
 * Takes the next record. When the bytes end inside it, `*whole` is false. The cursor moves only
 * past a whole, valid record, so it shows where an error is.
 */
OP_MUST_CHECK struct op_error *op_stream_next(struct op_cursor *stream, unsigned int word_size,
					      struct op_stream_record *record, bool *whole);

/*
 * For the classic SPU form, where a sample is one word, which goes into words[0]. Returns false,
 * and leaves the cursor, unless such a word is next.
 */
bool op_stream_next_word_sample(struct op_cursor *stream, struct op_stream_record *record);

uint64_t op_stream_number_at(const struct op_stream_record *record, size_t offset, size_t size);

/* A member of an extended record's structure. */
#define OP_STREAM_FIELD(record, type, member)                      \
	op_stream_number_at(record, offsetof(struct type, member), \
			    sizeof(((struct type *)0)->member))

/* Copies the text that starts at `offset` in an extended payload, cut to fit `size`. */
void op_stream_text_at(const struct op_stream_record *record, size_t offset, char *text,
		       size_t size);

/* The name that a session stores for a LOSS record's cause, or NULL. */
const char *op_stream_loss_cause(uint64_t cause);

static inline uint64_t op_stream_all_ones(unsigned int word_size)
{
	return UINT64_MAX >> (64 - 8 * word_size);
}

#endif
