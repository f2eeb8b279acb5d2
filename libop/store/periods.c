// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/periods.h"

#include <string.h>

#include "libop/store/counts.h"

struct loading {
	struct op_profile *profile;
	OP_VECTOR(struct op_slice_span) slices;
};

static void loading_deinit(struct loading *loading)
{
	op_vector_deinit(&loading->slices);
}

static struct op_error *take_slice(void *state, struct op_sql_row *row)
{
	struct loading *loading = state;
	struct op_slice_span slice = { .period = OP_NONE };

	slice.first_sequence = op_sql_int(row);
	slice.last_sequence = op_sql_int(row);
	slice.run = (uint32_t)op_sql_int(row);
	slice.start_ns = op_sql_int(row);
	slice.end_ns = op_sql_int(row);
	if (slice.run >= loading->profile->runs.count || slice.start_ns < 0 ||
	    slice.end_ns < slice.start_ns)
		return op_sql_damaged("slices");
	return op_vector_push(&loading->slices, slice);
}

static struct op_error *take_loss(void *state, struct op_sql_row *row)
{
	struct op_profile *profile = state;
	struct op_loss loss = { .event = (uint32_t)op_sql_int(row) };
	const char *cause = op_sql_text(row);

	loss.samples = (uint64_t)op_sql_int(row);
	op_vector_for_each(known, &profile->losses) {
		if (known->event == loss.event && !strcmp(known->cause, cause)) {
			known->samples += loss.samples;
			return NULL;
		}
	}
	loss.cause = op_arena_strdup(&profile->arena, cause);
	return loss.cause ? op_vector_push(&profile->losses, loss) : op_error_no_memory();
}

/* Sums the slices from `first` up to `end` into one period. */
static struct op_error *load_period(sqlite3 *database, const struct loading *loading, size_t first,
				    size_t end)
{
	OP_SCOPED(op_table_deinit) struct op_table counts = OP_COUNTS_INIT;
	struct op_profile *profile = loading->profile;
	const struct op_slice_span *slices = loading->slices.items;
	struct op_sql_value from = OP_SQL_INT(slices[first].first_sequence);
	struct op_sql_value to =
		OP_SQL_INT(end < loading->slices.count ? slices[end].first_sequence : INT64_MAX);

	OP_TRY(op_sql_query(
		database,
		"SELECT data FROM slices WHERE first_sequence >= ? AND first_sequence < ?",
		OP_SQL_WITH(from, to), op_counts_add_packed, &counts));
	OP_TRY(op_sql_query(database,
			    "SELECT coalesce(event, -1), cause, total(samples) FROM losses"
			    " WHERE sequence >= ? AND sequence < ? GROUP BY event, cause",
			    OP_SQL_WITH(from, to), take_loss, profile));
	op_table_for_each(struct op_count, count, &counts)
		OP_TRY(op_vector_push(&profile->counts, *count));
	return op_vector_push(
		&profile->periods,
		(struct op_period){ slices[first].run, slices[first].start_ns,
				    OP_MAX(slices[first].end_ns, slices[end - 1].end_ns),
				    profile->counts.count });
}

struct op_error *op_periods_load(sqlite3 *database, const struct op_period_plan *plan,
				 struct op_profile *profile)
{
	OP_SCOPED(loading_deinit) struct loading loading = { .profile = profile };

	OP_TRY(op_sql_query(database,
			    "SELECT first_sequence, last_sequence, run, start_ns, end_ns"
			    " FROM slices ORDER BY 1",
			    OP_SQL_NO_VALUES, take_slice, &loading));

	struct op_slice_span *slices = loading.slices.items;

	OP_TRY(plan->assign(plan->state, profile, slices, loading.slices.count));
	for (size_t first = 0, end = 0; first < loading.slices.count; first = end) {
		while (end < loading.slices.count && slices[end].period == slices[first].period)
			end++;
		if (slices[first].period != OP_NONE)
			OP_TRY(load_period(database, &loading, first, end));
	}
	return NULL;
}
