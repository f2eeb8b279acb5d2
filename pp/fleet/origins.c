// SPDX-License-Identifier: GPL-2.0-or-later
/* Which of the fleet's runs a report takes, by host, label and session. */
#include "pp/fleet/query.h"

#include <inttypes.h>

struct choice {
	struct pp_origins *origins;
	struct pp_spec *spec;
	size_t seen;
};

static bool have_same_key(const char *label, const char *other)
{
	return !strncmp(label, other, strcspn(label, "=") + 1);
}

/* Values with one key are alternatives, and each key must be met. */
static bool has_labels(const struct pp_term *term, struct pp_texts labels)
{
	op_vector_for_each(value, &term->values) {
		bool met = false;

		op_vector_for_each(other, &term->values) {
			for (size_t i = 0; i < labels.count; i++)
				met = met || (have_same_key(value->text, other->text) &&
					      pp_pattern_matches(other->text, labels.items[i]));
		}
		if (!met)
			return false;
	}
	return true;
}

static struct op_error *judge(struct pp_spec *spec, const struct pp_origin_row *row, bool *chosen)
{
	const struct pp_term *terms = spec->terms;
	bool found[PP_TAGS] = { false };

	OP_TRY(pp_spec_offer(spec, PP_TAG_HOST, row->run.host, found));
	OP_TRY(pp_spec_offer(spec, PP_TAG_SESSION, row->session, found));
	OP_TRY(pp_spec_offer(spec, PP_TAG_SESSION_EXCLUDE, row->session, found));
	for (size_t i = 0; i < row->labels.count; i++) {
		bool asked = !op_text_after(row->labels.items[i], "host=");

		/* A thousand hosts would crowd the other labels out of an error's list. */
		op_vector_for_each(value, &terms[PP_TAG_LABEL].values)
			asked = asked || have_same_key(value->text, row->labels.items[i]);
		if (asked)
			OP_TRY(pp_spec_offer(spec, PP_TAG_LABEL, row->labels.items[i], found));
	}
	*chosen = (found[PP_TAG_HOST] || !terms[PP_TAG_HOST].values.count) &&
		  (found[PP_TAG_SESSION] || !terms[PP_TAG_SESSION].values.count) &&
		  !found[PP_TAG_SESSION_EXCLUDE] && has_labels(&terms[PP_TAG_LABEL], row->labels);
	return NULL;
}

/* Until the server has merged them, a run has a row for each state that it was sent in. */
static struct op_error *take_origin(void *state, void *record)
{
	struct choice *choice = state;
	struct pp_origins *origins = choice->origins;
	const struct pp_origin_row *row = record;
	bool chosen, added;

	choice->seen++;
	OP_TRY(judge(choice->spec, row, &chosen));
	origins->all &= chosen;
	if (!chosen)
		return NULL;

	struct pp_origin_row *known = op_table_insert(&origins->chosen, &row->entry.key, &added);

	if (!known || !op_table_insert(&origins->runs, &row->run_key, NULL))
		return op_error_no_memory();
	if (added || strlen(row->run.notes) + row->run.finished >
			     strlen(known->run.notes) + known->run.finished)
		*known = *row;
	return NULL;
}

/* The first day on which a slice in the ranges can start, or 0 unless all start at a date. */
static uint32_t find_first_day(const struct pp_term *times)
{
	uint32_t first = times->values.count ? UINT32_MAX : 0;

	op_vector_for_each(value, &times->values) {
		if (value->time.from.kind != PP_MOMENT_DATE)
			return 0;

		int64_t start_ns =
			pp_time_range_resolve(&value->time, (struct pp_time_span){ 0 }).start_ns;

		first = OP_MIN(first, OP_MAX(pp_day_of(start_ns), 1U) - 1);
	}
	return first;
}

static struct op_error *choose_since(uint32_t day, struct pp_origins *origins,
				     struct pp_server *server, struct pp_spec *spec,
				     struct op_arena *arena)
{
	static const enum pp_tag tags[] = { PP_TAG_HOST, PP_TAG_LABEL, PP_TAG_SESSION };
	struct choice choice = { origins, spec, 0 };
	struct pp_selection selection = { .row = &(struct pp_origin_row){ .run_key = 0 },
					  .arena = arena,
					  .visit = take_origin,
					  .state = &choice };
	OP_AUTO_FREE char *condition = op_text_format("day >= toDate(%" PRIu32 ")", day);

	if (!condition)
		return op_error_no_memory();
	op_table_deinit(&origins->chosen);
	op_table_deinit(&origins->runs);
	*origins = (struct pp_origins){ OP_TABLE_INIT_KEYED(struct pp_origin_row, entry.key),
					PP_KEYS_INIT, true };
	OP_TRY(pp_server_read(server, PP_TABLE_ORIGINS, condition, selection));
	if (!choice.seen)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"the fleet at %s has no samples yet; send some with 'opexport --push=URL'",
			server->access.url);
	for (size_t i = 0; i < OP_COUNT_OF(tags); i++)
		OP_TRY(pp_spec_check_term(spec, tags[i]));
	if (!origins->chosen.count)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"no run in the fleet meets host:, label: and session: together; try with fewer of them");
	return NULL;
}

struct op_error *pp_origins_choose(struct pp_origins *origins, struct pp_server *server,
				   struct pp_spec *spec, struct op_arena *arena)
{
	uint32_t day = find_first_day(&spec->terms[PP_TAG_TIME]);
	struct op_error *error = choose_since(day, origins, server, spec, arena);

	if (!error || error->kind != OP_ERROR_NOT_FOUND || !day)
		return error;
	/* The older runs tell whether it is the hosts or the time that matches nothing. */
	op_error_destroy(error);
	return choose_since(0, origins, server, spec, arena);
}
