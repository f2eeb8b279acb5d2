// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/profile.h"

#include "libop/store/counts.h"
#include "libop/store/database.h"
#include "libop/store/logs.h"
#include "libop/store/periods.h"
#include "libop/store/rows.h"
#include "libop/store/totals.h"

void op_profile_destroy(struct op_profile *profile)
{
	if (!profile)
		return;
	op_vector_deinit(&profile->runs);
	op_vector_deinit(&profile->events);
	op_vector_deinit(&profile->images);
	op_vector_deinit(&profile->contexts);
	op_vector_deinit(&profile->frames);
	op_vector_deinit(&profile->stacks);
	op_vector_deinit(&profile->names);
	op_vector_deinit(&profile->frame_names);
	op_vector_deinit(&profile->periods);
	op_vector_deinit(&profile->counts);
	op_vector_deinit(&profile->losses);
	op_vector_deinit(&profile->dropped);
	op_arena_deinit(&profile->arena);
	free(profile);
}

/* Of two ranges with one start the longer comes first, as it encloses the other. */
static int compare_names(const void *left, const void *right)
{
	const struct op_name *a = left, *b = right;

	if (a->image != b->image)
		return OP_COMPARE(a->image, b->image);
	return a->offset != b->offset ? OP_COMPARE(a->offset, b->offset) :
					OP_COMPARE(b->size, a->size);
}

/* From the name `index`, outwards through those that enclose it, to one that holds the offset. */
static uint32_t find_holder(const struct op_name *names, const uint32_t *enclosing, uint32_t index,
			    uint32_t image, uint64_t offset)
{
	if (index == OP_NONE || names[index].image != image)
		return OP_NONE;
	while (index != OP_NONE && offset - names[index].offset >= names[index].size)
		index = enclosing[index];
	return index;
}

/* The last of the names from `first` up to `end` that starts by the offset, or the one before. */
static uint32_t last_name_up_to(const uint64_t *starts, uint32_t first, uint32_t end,
				uint64_t offset)
{
	/* Without a branch on the comparison, which could not be predicted. */
	for (uint32_t count = end - first; count; count /= 2)
		first += starts[first + count / 2] <= offset ? count - count / 2 : 0;
	return first - 1;
}

struct op_error *op_profile_link_names(struct op_profile *profile)
{
	OP_AUTO_FREE uint32_t *enclosing = calloc(profile->names.count + 1, sizeof(*enclosing));
	OP_AUTO_FREE uint64_t *starts = calloc(profile->names.count + 1, sizeof(*starts));
	/* By image, where its names begin. */
	OP_AUTO_FREE uint32_t *firsts = calloc(profile->images.count + 1, sizeof(*firsts));
	const struct op_name *names = profile->names.items;

	if (!enclosing || !starts || !firsts)
		return op_error_no_memory();
	op_vector_sort(&profile->names, compare_names);
	for (uint32_t i = 0; i < profile->names.count; i++) {
		enclosing[i] =
			find_holder(names, enclosing, i - 1, names[i].image, names[i].offset);
		starts[i] = names[i].offset;
		firsts[names[i].image + 1]++;
	}
	for (size_t i = 0; i < profile->images.count; i++)
		firsts[i + 1] += firsts[i];
	profile->frame_names.count = 0;
	op_vector_for_each(frame, &profile->frames) {
		uint32_t last = last_name_up_to(starts, firsts[frame->image],
						firsts[frame->image + 1], frame->offset);

		OP_TRY(op_vector_push(
			&profile->frame_names,
			find_holder(names, enclosing, last, frame->image, frame->offset)));
	}
	return NULL;
}

struct op_error *op_profile_take_loss(void *state, struct op_sql_row *row)
{
	struct op_profile *profile = state;
	struct op_loss loss = { .event = (uint32_t)op_sql_int(row) };

	loss.cause = op_arena_strdup(&profile->arena, op_sql_text(row));
	loss.samples = (uint64_t)op_sql_int(row);
	return loss.cause ? op_vector_push(&profile->losses, loss) : op_error_no_memory();
}

static struct op_error *load_totals(sqlite3 *database, struct op_profile *profile)
{
	OP_TRY(op_totals_list(database, &profile->counts));
	/* total() cannot overflow, and is exact up to 2^53. */
	return op_sql_query(database,
			    "SELECT coalesce(event, -1), cause, total(samples) FROM losses"
			    " GROUP BY event, cause ORDER BY 3 DESC",
			    OP_SQL_NO_VALUES, op_profile_take_loss, profile);
}

struct op_error *op_profile_check_counts(const struct op_profile *profile)
{
	op_vector_for_each(count, &profile->counts) {
		if (count->event >= profile->events.count || !profile->runs.count ||
		    count->context >= profile->contexts.count || count->stack < OP_STACK_ROOTS ||
		    count->stack >= profile->stacks.count)
			return op_sql_damaged("a count refers to something that is missing");
	}
	op_vector_for_each(loss, &profile->losses) {
		if (loss->event != OP_NONE && loss->event >= profile->events.count)
			return op_sql_damaged("losses");
	}
	return NULL;
}

static struct op_error *read_session(const char *folder, const struct op_period_plan *plan,
				     struct op_profile *profile)
{
	OP_AUTO(sqlite3_close) sqlite3 *database = NULL;

	OP_TRY(op_database_begin_reading(folder, &database));
	OP_TRY(op_rows_load(database, profile));
	OP_TRY(op_logs_load(database, profile));
	OP_TRY(plan ? op_periods_load(database, plan, profile) : load_totals(database, profile));
	return op_profile_check_counts(profile);
}

static struct op_error *load(const char *folder, const char *label,
			     const struct op_period_plan *plan, struct op_profile **result)
{
	OP_AUTO(op_profile_destroy) struct op_profile *profile = calloc(1, sizeof(*profile));

	if (!profile)
		return op_error_no_memory();

	struct op_error *error = read_session(folder, plan, profile);

	if (error)
		return op_error_prefix(error, "cannot read the session %s", label);
	OP_TRY(op_profile_link_names(profile));
	*result = op_steal(profile);
	return NULL;
}

struct op_error *op_profile_load(const char *folder, struct op_profile **profile)
{
	return load(folder, folder, NULL, profile);
}

struct op_error *op_profile_load_as(const char *folder, const char *label,
				    struct op_profile **profile)
{
	return load(folder, label, NULL, profile);
}

struct op_error *op_profile_load_periods(const char *folder, const struct op_period_plan *plan,
					 struct op_profile **profile)
{
	return load(folder, folder, plan, profile);
}
