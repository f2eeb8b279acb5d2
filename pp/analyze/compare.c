// SPDX-License-Identifier: GPL-2.0-or-later
/* Differentials. Rows pair by names, since a rebuild changes identities and addresses. */

#include "libop/base/file.h"
#include "pp/analyze/report.h"

/* Where each side has one application, those two are the same whatever their paths. */
struct pairing {
	const struct pp_image *old_application;
	const struct pp_image *new_application;
	const struct pp_report *report;
	/* Of struct file_name. */
	struct op_table *file_names;
};

/* Builds in two folders pair by the last part of their paths, unless one side has it twice. */
struct file_name {
	uint64_t hash;
	const char *paths[2];
	bool is_ambiguous;
};

static uint64_t hash_file_name(const char *path)
{
	const char *name = op_file_base_name(path);

	return op_hash_bytes(name, strlen(name));
}

static struct op_error *note_file_names(struct pairing *pairing, const struct pp_model *model,
					size_t side)
{
	op_vector_for_each(image, &model->images) {
		const char *path = (*image)->stored->path;
		struct file_name *name = op_table_insert(pairing->file_names,
							 &(uint64_t){ hash_file_name(path) }, NULL);

		if (!name)
			return op_error_no_memory();
		name->is_ambiguous |= name->paths[side] && strcmp(name->paths[side], path) != 0;
		name->paths[side] = path;
	}
	return NULL;
}

static const struct pp_image *sole_application(const struct pp_report *report)
{
	const struct pp_image *sole = NULL;

	/* The rows of groups have no application. */
	if (report->model->keys.count) {
		sole = report->model->samples.items->program;
		op_vector_for_each(sample, &report->model->samples)
			sole = sample->program == sole ? sole : NULL;
		return sole;
	}
	op_vector_for_each(row, &report->rows.all) {
		if ((*row)->symbol->truncated)
			continue;
		if (sole && sole != (*row)->application)
			return NULL;
		sole = (*row)->application;
	}
	return sole;
}

static const char *path_of(const struct pairing *pairing, const struct pp_image *image)
{
	if (image == pairing->old_application || image == pairing->new_application)
		return "";

	const char *path = image->stored->path;
	const struct file_name *name =
		op_table_find(pairing->file_names, &(uint64_t){ hash_file_name(path) });

	return name && !name->is_ambiguous ? op_file_base_name(path) : path;
}

static int compare_names(const struct pairing *pairing, const struct pp_row *a,
			 const struct pp_row *b)
{
	const char *a_name = a->image->stored->name, *b_name = b->image->stored->name;

	return OP_ORDER_BY(
		strcmp(a->symbol->raw_name, b->symbol->raw_name),
		a->group ? strcmp(a->group->symbol.name, b->group->symbol.name) : 0,
		strcmp(path_of(pairing, a->image), path_of(pairing, b->image)),
		a_name && b_name ? strcmp(a_name, b_name) : 0,
		strcmp(path_of(pairing, a->application), path_of(pairing, b->application)),
		a->self - b->self);
}

/* Functions of one name pair in the order of their addresses. */
static int compare_rows(const void *left, const void *right, void *pairing)
{
	const struct pp_row *a = *(struct pp_row *const *)left;
	const struct pp_row *b = *(struct pp_row *const *)right;

	return OP_ORDER_BY(compare_names(pairing, a, b),
			   a->group ? strcmp(a->group->long_label, b->group->long_label) : 0,
			   OP_COMPARE(a->symbol->address, b->symbol->address));
}

static void sort_by_name(struct pairing *pairing, struct pp_rows *rows)
{
	if (rows->all.count > 1)
		qsort_r(rows->all.items, rows->all.count, sizeof(struct pp_row *), compare_rows,
			pairing);
}

static void mark_gone(struct pp_row *row)
{
	row->gone = true;
	for (size_t role = 0; role < PP_ROLES; role++) {
		op_vector_for_each(nested, &row->below[role].all)
			(*nested)->gone = true;
	}
}

static struct op_error *pair_rows(struct pairing *pairing, struct pp_rows *rows,
				  struct pp_rows *old)
{
	const struct pp_report *report = pairing->report;
	size_t count = rows->all.count;
	size_t next = 0;

	sort_by_name(pairing, rows);
	sort_by_name(pairing, old);
	op_vector_for_each(row, &rows->all)
		(*row)->other_whole = report->global ? report->old->rows.totals : old->totals;
	op_vector_for_each(before, &old->all) {
		(*before)->other_whole = report->global ? report->rows.totals : rows->totals;
		while (next < count && compare_names(pairing, rows->all.items[next], *before) < 0)
			next++;
		if (next < count && !compare_names(pairing, rows->all.items[next], *before)) {
			rows->all.items[next++]->before = *before;
		} else {
			mark_gone(*before);
			OP_TRY(op_vector_push(&rows->all, *before));
		}
	}
	return NULL;
}

/* The first `count` of `rows`, and all of `old`, are in the order of their names. */
static void number_names(const struct pairing *pairing, struct pp_report *report, size_t count,
			 const struct pp_rows *old)
{
	struct pp_row *const *rows = report->rows.all.items;

	for (size_t i = 0; i < count; i++) {
		report->names += !i || compare_names(pairing, rows[i - 1], rows[i]);
		rows[i]->name_id = report->names;
		if (rows[i]->before)
			rows[i]->before->name_id = report->names;
	}
	op_vector_for_each(row, &old->all) {
		if (!(*row)->gone)
			continue;
		if (row > old->all.items && !compare_names(pairing, row[-1], *row))
			(*row)->name_id = row[-1]->name_id;
		else
			(*row)->name_id = ++report->names;
	}
}

/* Fails unless the columns of the two sides can be laid over each other. */
static struct op_error *require_alike_columns(const struct pp_model *old,
					      const struct pp_model *current)
{
	if (old->columns.count != current->columns.count)
		return op_error_create(
			OP_ERROR_INVALID,
			"the old profile has %zu columns and the new one %zu; use --merge=all and event: to make them alike",
			old->columns.count, current->columns.count);
	for (size_t i = 0; i < old->columns.count; i++) {
		const char *was = old->columns.items[i].event->stored->name;
		const char *is = current->columns.items[i].event->stored->name;

		/* One event against another is what the user asked for; mixed columns are not. */
		if (old->columns.count > 1 && strcmp(was, is) != 0)
			return op_error_create(
				OP_ERROR_INVALID,
				"column %zu is %s in the old profile and %s in the new one; choose one with event:",
				i + 1, was, is);
	}
	return NULL;
}

struct op_error *pp_report_compare(struct pp_report *report, struct pp_report *old)
{
	OP_SCOPED(op_table_deinit)
	struct op_table file_names = OP_TABLE_INIT_KEYED(struct file_name, hash);
	struct pairing pairing = { sole_application(old), sole_application(report), report,
				   &file_names };

	OP_TRY(require_alike_columns(old->model, report->model));
	if (!pairing.old_application || !pairing.new_application)
		pairing.old_application = pairing.new_application = NULL;
	OP_TRY(note_file_names(&pairing, old->model, 0));
	OP_TRY(note_file_names(&pairing, report->model, 1));
	report->old = old;

	size_t count = report->rows.all.count;

	OP_TRY(pair_rows(&pairing, &report->rows, &old->rows));
	number_names(&pairing, report, count, &old->rows);
	op_vector_for_each(row, &report->rows.all) {
		for (size_t role = 0; (*row)->before && role < PP_ROLES; role++)
			OP_TRY(pair_rows(&pairing, &(*row)->below[role],
					 &(*row)->before->below[role]));
	}
	return NULL;
}

bool pp_row_change(const struct pp_row *row, size_t column, double *change)
{
	double was = row->before ? pp_row_share(row->before, column) : 0;
	double is = pp_row_share(row, column);

	if (was > 0)
		*change = 100 * (is - was) / was;
	else if (row->before && is <= 0)
		*change = 0;
	else
		return false;
	return true;
}
