/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Retention: keeps a session within a size and an age, by merging and then dropping old slices. */
#ifndef OP_STORE_TRIM_H
#define OP_STORE_TRIM_H

#include "libop/base/buffer.h"
#include "libop/store/writer.h"

/* 0 is no limit. */
struct op_store_limits {
	/* For the session's files together, also while they are rewritten. */
	uint64_t bytes;
	uint64_t seconds;
};

struct op_trim {
	/* What the age limit and the size limit dropped. Where nothing, `option` is NULL. */
	struct op_dropped dropped[2];
	/* All ids but those of events have changed, so the caller must intern everything again. */
	bool renumbered;
};

/*
 * Call it straight after a commit that went through. It is cheap when there is nothing to do.
 * `trim` tells what was done, also after an error.
 */
OP_MUST_CHECK struct op_error *op_store_trim(struct op_store *store, struct op_store_limits limits,
					     struct op_trim *trim);

void op_dropped_add(struct op_dropped *sum, const struct op_dropped *later);

/* Appends one sentence that tells the user what was dropped. */
void op_dropped_describe(const struct op_dropped *dropped, struct op_buffer *text);

#endif
