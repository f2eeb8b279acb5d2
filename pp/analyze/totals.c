// SPDX-License-Identifier: GPL-2.0-or-later
/* Total costs: a sample counts for each row that its stack passes through, and once for each. */
#include "pp/analyze/report.h"

/* A place's rows, for samples like the one that last passed through it. */
struct known_place {
	const struct pp_image *application;
	uint32_t group;
	/* The number of its source line, where lines are counted. */
	uint32_t line;
	struct pp_row *row;
	struct pp_row *part;
};

struct line_key {
	uint64_t path_hash;
	uint64_t line;
};

struct counter {
	struct pp_report *report;
	bool by_line;
	struct known_place *places;
	struct op_table lines;
	/* By a row's id and by a line's number: the last sample that it has counted, or NULL. */
	OP_VECTOR(const struct pp_sample *) row_counted;
	OP_VECTOR(const struct pp_sample *) line_counted;
};

static void counter_deinit(struct counter *counter)
{
	free(counter->places);
	op_table_deinit(&counter->lines);
	op_vector_deinit(&counter->row_counted);
	op_vector_deinit(&counter->line_counted);
}

static struct op_error *prepare_row(struct counter *counter, struct pp_row *row)
{
	if (!row->own)
		row->own = pp_report_new_amounts(counter->report);
	while (counter->row_counted.count <= row->id)
		OP_TRY(op_vector_push(&counter->row_counted, NULL));
	return row->own ? NULL : op_error_no_memory();
}

static struct op_error *number_line(struct counter *counter, struct pp_position position,
				    uint32_t *number)
{
	const char *path = position.file ? position.file->path : "";
	bool added;

	OP_TRY(op_table_number(
		&counter->lines,
		&(struct line_key){ op_hash_bytes(path, strlen(path)), position.line }, number,
		&added));
	return added ? op_vector_push(&counter->line_counted, NULL) : NULL;
}

static struct op_error *find_rows(struct counter *counter, struct pp_sample sample,
				  struct pp_place *place, struct known_place *known)
{
	struct pp_report *report = counter->report;

	known->application = pp_sample_application(&sample, place->symbol->image);
	known->group = sample.group;
	OP_TRY(pp_groups_find(report->model, place, &sample.group));
	OP_TRY(pp_report_row(report, &report->rows, &sample, place->symbol, false, &known->row));
	OP_TRY(prepare_row(counter, known->row));
	if (report->grouping != PP_BY_ADDRESS)
		return NULL;
	OP_TRY(pp_report_part(report, known->row, place, &known->part));
	OP_TRY(prepare_row(counter, known->part));
	return counter->by_line ? number_line(counter, place->position, &known->line) : NULL;
}

/* Returns false if the row, or the line that it is part of, has the sample already. */
static bool count_once(const struct pp_model *model, const struct pp_sample *sample, bool is_own,
		       struct pp_row *row, const struct pp_sample **counted)
{
	if (*counted == sample)
		return false;
	*counted = sample;
	pp_amounts_add(model, row->amounts, sample);
	if (is_own)
		pp_amounts_add(model, row->own, sample);
	return true;
}

static struct op_error *add_stack(struct counter *counter, const struct pp_sample *sample)
{
	const struct pp_model *model = counter->report->model;

	pp_amounts_add(model, counter->report->rows.totals, sample);
	for (uint32_t frame = sample->frame; frame; frame = pp_frame_caller(model, frame)) {
		struct pp_place *place = pp_frame_place(model, frame);
		struct known_place *known = &counter->places[place->id];
		bool is_own = frame == sample->frame;

		if (!known->row || known->group != sample->group ||
		    known->application != pp_sample_application(sample, place->symbol->image))
			OP_TRY(find_rows(counter, *sample, place, known));
		if (count_once(model, sample, is_own, known->row,
			       &counter->row_counted.items[known->row->id]) &&
		    known->part)
			pp_amounts_add(model, known->row->below[PP_PARTS].totals, sample);
		if (known->part)
			count_once(model, sample, is_own, known->part,
				   counter->by_line ? &counter->line_counted.items[known->line] :
						      &counter->row_counted.items[known->part->id]);
	}
	return NULL;
}

struct op_error *pp_totals_count(struct pp_report *report, bool by_line)
{
	const struct pp_model *model = report->model;
	OP_SCOPED(counter_deinit)
	struct counter counter = { report, by_line,
				   calloc(model->places.count, sizeof(struct known_place)),
				   .lines = OP_TABLE_INIT_SET(struct line_key) };

	if (!counter.places)
		return op_error_no_memory();
	report->has_totals = true;
	op_vector_for_each(sample, &model->samples)
		OP_TRY(add_stack(&counter, sample));
	return NULL;
}

void pp_totals_hide_excluded(struct pp_report *report)
{
	op_vector_keep_if(row, &report->rows.all, !(*row)->symbol->excluded);
}
