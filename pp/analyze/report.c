// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/analyze/report.h"

struct row_key {
	/* The list that the row is in. */
	struct pp_rows *list;
	const struct pp_image *application;
	const struct pp_image *image;
	struct pp_symbol *symbol;
	struct pp_place *place;
	const struct pp_group *group;
	uintptr_t tgid;
	uintptr_t tid;
	uintptr_t self;
};

struct row_entry {
	struct row_key key;
	struct pp_row *row;
};

void pp_report_destroy(struct pp_report *report)
{
	if (!report)
		return;
	op_table_for_each(struct row_entry, entry, &report->index) {
		for (size_t role = 0; entry->row && role < PP_ROLES; role++)
			op_vector_deinit(&entry->row->below[role].all);
	}
	op_vector_deinit(&report->rows.all);
	op_table_deinit(&report->index);
	op_arena_deinit(&report->arena);
	free(report);
}

struct pp_amount *pp_report_new_amounts(struct pp_report *report)
{
	return op_arena_allocate(&report->arena, pp_amounts_size(report->model));
}

static struct op_error *find_row(struct pp_report *report, const struct row_key *key,
				 struct pp_row **row)
{
	struct row_entry *entry = op_table_insert(&report->index, key, NULL);

	if (entry && !entry->row) {
		if (!key->list->totals)
			key->list->totals = pp_report_new_amounts(report);

		struct pp_row fresh = {
			.id = op_table_index(&report->index, entry),
			.application = key->application,
			.image = key->image,
			.symbol = key->symbol,
			.place = key->place,
			.group = key->group,
			.tgid = (uint32_t)key->tgid,
			.tid = (uint32_t)key->tid,
			.self = key->self,
			.amounts = pp_report_new_amounts(report),
			.whole = report->global ? report->rows.totals : key->list->totals,
		};

		if (fresh.amounts && key->list->totals)
			entry->row = op_arena_copy(&report->arena, &fresh, sizeof(fresh));
		if (entry->row)
			OP_TRY(op_vector_push(&key->list->all, entry->row));
	}
	if (!entry || !entry->row)
		return op_error_no_memory();
	*row = entry->row;
	return NULL;
}

/* Only a group's keys keep its samples apart, so its rows sum over the applications. */
static struct row_key symbol_key(const struct pp_report *report, const struct pp_sample *sample,
				 struct pp_rows *list, struct pp_symbol *symbol)
{
	struct pp_group *group = pp_sample_group(report->model, sample);

	if (group && (symbol->program || report->grouping == PP_BY_GROUP))
		symbol = &group->symbol;
	return (struct row_key){
		.list = list,
		.group = group,
		.application = group ? symbol->image : pp_sample_application(sample, symbol->image),
		.image = symbol->image,
		.symbol = symbol,
		.tgid = sample->tgid,
		.tid = sample->tid,
	};
}

struct op_error *pp_report_row(struct pp_report *report, struct pp_rows *list,
			       const struct pp_sample *sample, struct pp_symbol *symbol, bool self,
			       struct pp_row **row)
{
	struct row_key key = symbol_key(report, sample, list, symbol);

	key.self = self;
	return find_row(report, &key, row);
}

struct op_error *pp_report_part(struct pp_report *report, struct pp_row *row,
				struct pp_place *place, struct pp_row **part)
{
	return find_row(report,
			&(struct row_key){ &row->below[PP_PARTS], row->application, row->image,
					   row->symbol, place, row->group, row->tgid, row->tid,
					   false },
			part);
}

static struct op_error *count_in(struct pp_report *report, const struct row_key *key,
				 const struct pp_sample *sample, struct pp_row **row)
{
	OP_TRY(find_row(report, key, row));
	pp_amounts_add(report->model, (*row)->amounts, sample);
	pp_amounts_add(report->model, key->list->totals, sample);
	return NULL;
}

/* Counts the sample in a top row and, if the grouping has parts, in one of that row's. */
static struct op_error *add_sample(struct pp_report *report, const struct pp_sample *sample)
{
	struct pp_place *place = sample->place;
	struct row_key key = symbol_key(report, sample, &report->rows, place->symbol);
	struct pp_row *row;

	if (report->grouping == PP_BY_IMAGE) {
		key.symbol = NULL;
		key.image = NULL;
	} else if (place->symbol->excluded) {
		return NULL;
	}
	OP_TRY(count_in(report, &key, sample, &row));
	if (report->grouping != PP_BY_IMAGE && report->grouping != PP_BY_ADDRESS)
		return NULL;
	key.list = &row->below[PP_PARTS];
	key.image = place->symbol->image;
	key.place = key.symbol ? place : NULL;
	return count_in(report, &key, sample, &row);
}

struct op_error *pp_report_create_empty(struct pp_model *model, enum pp_grouping grouping,
					bool global, struct pp_report **report)
{
	OP_AUTO(pp_report_destroy) struct pp_report *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return op_error_no_memory();
	fresh->model = model;
	fresh->grouping = grouping;
	fresh->global = global;
	fresh->columns = model->columns.count;
	fresh->index = OP_TABLE_INIT(struct row_entry, row);
	fresh->rows.totals = pp_report_new_amounts(fresh);
	if (!fresh->rows.totals)
		return op_error_no_memory();
	*report = op_steal(fresh);
	return NULL;
}

struct op_error *pp_report_create(struct pp_model *model, enum pp_grouping grouping, bool global,
				  struct pp_report **report)
{
	OP_AUTO(pp_report_destroy) struct pp_report *fresh = NULL;

	OP_TRY(pp_report_create_empty(model, grouping, global, &fresh));
	op_vector_for_each(sample, &model->samples)
		OP_TRY(add_sample(fresh, sample));
	if (grouping == PP_BY_CALL)
		OP_TRY(pp_calls_count(fresh));
	*report = op_steal(fresh);
	return NULL;
}

static void hide_below(struct pp_rows *rows, double percent)
{
	/* A row that has shrunk below the threshold is still shown. */
	op_vector_keep_if(row, &rows->all,
			  (*row)->self || pp_row_share(*row, 0) >= percent ||
				  ((*row)->before && pp_row_share((*row)->before, 0) >= percent));
}

void pp_report_apply_threshold(struct pp_report *report, double percent)
{
	if (percent <= 0)
		return;
	hide_below(&report->rows, percent);
	if (report->grouping == PP_BY_ADDRESS)
		return;
	op_vector_for_each(row, &report->rows.all) {
		for (size_t role = 0; role < PP_ROLES; role++)
			hide_below(&(*row)->below[role], percent);
	}
}

struct op_error *pp_lines_resolve(struct pp_report *report)
{
	OP_SCOPED(op_vector_deinit) pp_site_list sites = { 0 };

	op_vector_for_each(row, &report->rows.all) {
		OP_TRY(pp_sites_add(&sites, (*row)->symbol, (*row)->place));
		for (size_t role = 0; role < PP_ROLES; role++) {
			op_vector_for_each(part, &(*row)->below[role].all)
				OP_TRY(pp_sites_add(&sites, (*part)->symbol, (*part)->place));
		}
	}
	return pp_sites_load_lines(report->model, &sites);
}

struct op_error *pp_code_load(struct pp_report *report, const struct pp_code_request *request,
			      const struct pp_code **code)
{
	OP_SCOPED(op_vector_deinit) pp_site_list sites = { 0 };

	op_vector_for_each(row, &report->rows.all)
		OP_TRY(pp_sites_add(&sites, (*row)->symbol, (*row)->place));
	return pp_sites_load_code(report->model, &sites, request, code);
}
