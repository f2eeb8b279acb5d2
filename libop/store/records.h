/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The content of a blob: records, each with a tag and a length, so that a reader can pass over
 * those that it does not know. A record is a list of entries of one kind. An entry's number is its
 * position among all of its kind.
 */
#ifndef OP_STORE_RECORDS_H
#define OP_STORE_RECORDS_H

#include "libop/base/cursor.h"
#include "libop/store/profile.h"

/* Sessions store these numbers: add at the end. */
enum op_tag {
	OP_TAG_CONTEXTS = 1,
	OP_TAG_NAMES,
	OP_TAG_FUNCTIONS,
	OP_TAG_FRAMES,
	OP_TAG_STACKS,
	OP_TAG_COUNTS,
	OP_TAG_ARCS,
	OP_TAG_TASKS,
};

/* Appends `body` as a record, unless it is empty. */
void op_record_append(struct op_buffer *blob, enum op_tag tag, const struct op_buffer *body);

/* False at the blob's end. `blob->failed` then tells whether that was inside a record. */
bool op_record_next(struct op_cursor *blob, uint64_t *tag, struct op_cursor *body);

/* Appends the profile's contexts with their tasks, its names and its functions. */
void op_records_encode_names(const struct op_profile *profile, struct op_buffer *blob);

/* Appends the profile's frames, and its stacks from that number on. */
void op_records_encode_stacks(const struct op_profile *profile, size_t first_stack,
			      struct op_buffer *blob);

/*
 * Adds the blob's entries and counts to the profile, which must have all that they refer to. Its
 * texts then point into the blob.
 */
OP_MUST_CHECK struct op_error *op_records_decode(const struct op_buffer *blob,
						 struct op_profile *profile);

#endif
