/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The slices of a session. A commit writes its counts once, as a slice. */
#ifndef OP_STORE_TIMELINE_H
#define OP_STORE_TIMELINE_H

#include "libop/base/table.h"
#include "libop/store/model.h"
#include "libop/store/sql.h"

struct op_slice {
	uint32_t run;
	/* On the wall clock as it stood at the run's start. */
	int64_t start_ns;
	int64_t end_ns;
	op_count_list *counts;
	const struct op_loss *losses;
	size_t loss_count;
};

OP_MUST_CHECK struct op_error *op_timeline_append(sqlite3 *database, const struct op_slice *slice);

/*
 * Brings the totals up to date, if `always` or when they have fallen behind by their own size, and
 * merges the slices that are old at `now_ns`.
 */
OP_MUST_CHECK struct op_error *op_timeline_compact(sqlite3 *database, int64_t now_ns, bool always);

/*
 * Merges some slices before their time, to save room. The last minutes stay in seconds, and the
 * last hour in minutes, while they take no more than `recent_bytes` each.
 */
OP_MUST_CHECK struct op_error *op_timeline_squeeze(sqlite3 *database, int64_t now_ns,
						   int64_t recent_bytes, bool *merged);

/* Takes the slices up to `sequence` out of the session, and fills in and records `dropped`. */
OP_MUST_CHECK struct op_error *op_timeline_drop(sqlite3 *database, int64_t sequence,
						struct op_dropped *dropped);

typedef struct op_error *op_count_changer(void *state, struct op_count *count);

/* Changes each count of each slice, and of the totals. */
OP_MUST_CHECK struct op_error *op_timeline_rewrite(sqlite3 *database, op_count_changer *change,
						   void *state);

#endif
