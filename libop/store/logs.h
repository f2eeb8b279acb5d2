/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The append-only lists of a session: contexts, frames, stacks and names. A record needs nothing
 * from its neighbours but its position, so blobs are compacted by joining them.
 */
#ifndef OP_STORE_LOGS_H
#define OP_STORE_LOGS_H

#include "libop/store/profile.h"
#include "libop/store/sql.h"

enum op_log {
	OP_LOG_CONTEXTS,
	OP_LOG_FRAMES,
	OP_LOG_STACKS,
	OP_LOG_NAMES,
	OP_LOG_COUNT,
};

void op_logs_encode_context(struct op_buffer *log, const struct op_context *context);
void op_logs_encode_frame(struct op_buffer *log, const struct op_frame *frame);
void op_logs_encode_stack(struct op_buffer *log, uint32_t id, const struct op_stack *stack);
void op_logs_encode_name(struct op_buffer *log, const struct op_name *name);

OP_MUST_CHECK struct op_error *op_logs_append(sqlite3 *database, enum op_log kind,
					      const struct op_buffer *records);

/* Joins the small blobs at the end of each log, where there are at least `least` of them. */
OP_MUST_CHECK struct op_error *op_logs_compact(sqlite3 *database, int64_t least);

/* The profile's images must have been loaded. */
OP_MUST_CHECK struct op_error *op_logs_load(sqlite3 *database, struct op_profile *profile);

#endif
