/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Which slices count, and their sums by hour and day. A sum is a cache: its row in `sums` has a
 * mark of the slices that it was made from, and a report takes it only while the slices still have
 * that mark. So no push, however it is repeated or cut, can make a sum wrong.
 *
 * An hour can be summed by itself because the recorder merges only slices that start in one hour.
 */
#ifndef OP_PP_FLEET_SUMS_H
#define OP_PP_FLEET_SUMS_H

#include "pp/fleet/server.h"

/* A run's day with fewer slices is read as fast without sums. */
#define PP_FEWEST_SUMMED_SLICES 300

/* Tells apart the hours of all runs, since a run's key is a hash. */
#define PP_HOUR_KEY "run + intDiv(second, 3600)"

/* Appends a condition on stamps, which lets the server skip other days. Both ends are included. */
void pp_append_seconds(struct op_buffer *sql, int64_t first, int64_t last);

struct pp_contest {
	const char *database;
	/* A WHERE clause on `slices`. With any slice, it must take those that hold it. */
	const char *candidates;
	/* Empty, or " AND ..." for what a slice that counts must also meet. */
	const char *wanted;
	/* For `functions`: a batch of which all slices are taken stands for those. */
	bool batches;
};

/* Appends the condition that a row is of a slice that counts. */
void pp_append_winners(struct op_buffer *sql, struct pp_contest contest);

/* Reads the rows of `sums` that meet `where` into `rows`, by their marks. */
OP_MUST_CHECK struct op_error *pp_sums_read(struct pp_server *server, struct pp_selection selection,
					    const char *where, struct op_table *rows);

/* Makes the sums that one run lacks, of hours and days that end by `until`. */
OP_MUST_CHECK struct op_error *pp_sums_make_for_run(struct pp_server *server, uint64_t run,
						    int64_t start, uint32_t until);

/* The same for all runs, and all hours that are over. */
OP_MUST_CHECK struct op_error *pp_sums_make_all(struct pp_server *server);

#endif
