// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/analyze/ratio.h"

#include "libop/base/clock.h"

/* With fewer, chance alone changes a ratio by more than half. */
#define LEAST_SAMPLES 10
#define MOST_LISTED 10

bool pp_ratio_is_obvious(const struct pp_model *model)
{
	const struct pp_column *columns = model->columns.items;

	return model->columns.count == 2 && model->axes == PP_AXIS_EVENT &&
	       strcmp(columns[0].event->stored->name, columns[1].event->stored->name) != 0 &&
	       !pp_event_is_waiting(columns[0].event) && !pp_event_is_waiting(columns[1].event);
}

/* How well an event serves to divide by. A miss or a stall is a part of something else. */
static int rank_as_whole(const struct pp_event *event)
{
	const char *name = event->stored->name;

	if (pp_event_is_waiting(event) || strcasestr(name, "mis") || strcasestr(name, "stall") ||
	    strcasestr(name, "refill"))
		return 0;
	if (event->stored->timed)
		return 4;
	if (strcasestr(name, "cycle") || strcasestr(name, "clk"))
		return 3;
	return strcasestr(name, "inst") == name ? 2 : 1;
}

/* False unless exactly one column has the name. */
static bool find_column(const struct pp_model *model, const char *name, size_t length,
			size_t *index)
{
	size_t found = 0;

	for (size_t i = 0; i < model->columns.count; i++) {
		const char *own = model->columns.items[i].event->stored->name;

		if (strlen(own) == length && !strncasecmp(own, name, length)) {
			*index = i;
			found++;
		}
	}
	return found == 1;
}

static bool find_columns(const struct pp_model *model, const char *text, struct pp_ratio *ratio)
{
	const struct pp_column *columns = model->columns.items;

	if ((!*text || !strcmp(text, "/")) && model->columns.count == 2) {
		ratio->below = rank_as_whole(columns[1].event) > rank_as_whole(columns[0].event);
		ratio->above = !ratio->below;
		return true;
	}
	/* An event's name can have slashes of its own. */
	for (const char *slash = text; (slash = strchr(slash, '/')); slash++) {
		if (find_column(model, text, (size_t)(slash - text), &ratio->above) &&
		    find_column(model, slash + 1, strlen(slash + 1), &ratio->below))
			return true;
	}
	return false;
}

struct op_error *pp_ratio_choose(const struct pp_model *model, const char *text,
				 struct pp_ratio *ratio)
{
	OP_SCOPED(pp_list_deinit) struct pp_list events = { 0 };
	OP_AUTO_BUFFER struct op_buffer known = { 0 };

	if (find_columns(model, text, ratio)) {
		ratio->numerator = &model->columns.items[ratio->above];
		ratio->denominator = &model->columns.items[ratio->below];
		return NULL;
	}
	op_vector_for_each(column, &model->columns)
		OP_TRY(pp_list_add(&events, column->event->stored->name));
	pp_list_join(&events, ", ", MOST_LISTED, &known);
	if (events.words.count < 2)
		return op_error_create(
			OP_ERROR_INVALID,
			"--ratio needs two events, and the samples are all of %s; record two, as with 'operf -e cycles,instructions'",
			op_buffer_text(&known));
	return op_error_create(OP_ERROR_INVALID,
			       "--ratio takes EVENT/EVENT, each the name of one column: %s",
			       op_buffer_text(&known));
}

static double in_units(const struct pp_column *column, struct pp_amount amount)
{
	return (double)amount.weight / (column->event->stored->timed ? (double)OP_NS_PER_MS : 1);
}

bool pp_ratio_of(const struct pp_ratio *ratio, const struct pp_amount *amounts, double *value)
{
	struct pp_amount below = amounts[ratio->below];

	if (!below.weight ||
	    (below.samples < LEAST_SAMPLES && !pp_event_is_waiting(ratio->denominator->event)))
		return false;
	*value = in_units(ratio->numerator, amounts[ratio->above]) /
		 in_units(ratio->denominator, below);
	return true;
}
