/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The totals are a checkpoint: the sum of the slices up to some sequence number. They are kept in
 * pieces, by context, so that adding to them takes no memory for the processes that have gone.
 */
#ifndef OP_STORE_TOTALS_H
#define OP_STORE_TOTALS_H

#include "libop/base/table.h"
#include "libop/store/model.h"
#include "libop/store/sql.h"

/* The sequence number of the last slice that is in the totals, and of the last of all. */
#define OP_SQL_TOTALLED "(SELECT coalesce(max(through_sequence), 0) FROM totals)"
#define OP_SQL_LAST_SEQUENCE "SELECT last_sequence FROM slices ORDER BY first_sequence DESC LIMIT 1"

/* Adds the whole session to `counts`: the totals, and the slices after them. */
OP_MUST_CHECK struct op_error *op_totals_sum(sqlite3 *database, struct op_table *counts);

/* Reads the whole session into an empty list. A key may be in the list more than once. */
OP_MUST_CHECK struct op_error *op_totals_list(sqlite3 *database, op_count_list *counts);

/* Adds the later slices, if `always` or when those have outgrown the totals. */
OP_MUST_CHECK struct op_error *op_totals_update(sqlite3 *database, bool always);

/* `counts` is the sum of all slices, and is left empty. */
OP_MUST_CHECK struct op_error *op_totals_replace(sqlite3 *database, struct op_table *counts);

#endif
