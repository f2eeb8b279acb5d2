/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Counts by (event, context, stack): their sums in memory, and their form in a blob. */
#ifndef OP_STORE_COUNTS_H
#define OP_STORE_COUNTS_H

#include "libop/base/table.h"
#include "libop/store/model.h"
#include "libop/store/sql.h"

/* An empty table of struct op_count. */
#define OP_COUNTS_INIT                                             \
	((struct op_table){ .entry_size = sizeof(struct op_count), \
			    .key_size = 3 * sizeof(uint32_t) })

OP_MUST_CHECK struct op_error *op_counts_add(struct op_table *counts, const struct op_count *count);

/* Moves the table's counts into a list, and leaves the table empty. */
op_count_list op_counts_take_list(struct op_table *counts);

/* Sorts the list, and leaves one count of each key. */
void op_counts_sum(op_count_list *counts);

/* Sums the counts, and appends their records to `blob`. */
void op_counts_encode(op_count_list *counts, struct op_buffer *blob);

/* Appends the counts among the blob's records. Their numbers are not checked. */
OP_MUST_CHECK struct op_error *op_counts_decode(const struct op_buffer *blob,
						op_count_list *counts);

/* An op_sql_visitor that adds the row's next column to the table `counts`. */
OP_MUST_CHECK struct op_error *op_counts_add_packed(void *counts, struct op_sql_row *row);
/* An op_sql_visitor that appends the row's next column to an op_count_list, without summing. */
OP_MUST_CHECK struct op_error *op_counts_append_packed(void *list, struct op_sql_row *row);

#endif
