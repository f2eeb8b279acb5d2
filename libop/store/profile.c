// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/profile.h"

#include "libop/store/counts.h"
#include "libop/store/database.h"
#include "libop/store/logs.h"
#include "libop/store/periods.h"
#include "libop/store/recording.h"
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
	op_buffer_deinit(&profile->name_log);
	op_arena_deinit(&profile->arena);
	free(profile);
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

	OP_TRY(op_recording_begin_reading(folder, profile, &database));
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
