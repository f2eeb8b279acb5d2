// SPDX-License-Identifier: GPL-2.0-or-later
/* opreport --json. docs/reference/report-formats.md promises its shape. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "cli/quote.h"
#include "libop/store/loss.h"
#include "pp/analyze/diff.h"
#include "pp/analyze/tree.h"
#include "pp/view/views.h"

#define FORMAT_VERSION 1

struct json {
	const struct pp_report *report;
	bool confidence;
	struct op_buffer *text;
	struct pp_ratio ratio;
};

/* `key` is NULL in an array. */
static void begin_value(struct json *json, const char *key)
{
	if (json->text->size && !strchr("[{", json->text->bytes[json->text->size - 1]))
		op_buffer_append_text(json->text, key ? ", " : ",\n");
	if (key)
		op_buffer_printf(json->text, "\"%s\": ", key);
}

static void put_text(struct json *json, const char *key, const char *text)
{
	begin_value(json, key);
	cli_quote_json(json->text, text);
}

static void close_with(struct json *json, char bracket)
{
	op_buffer_append(json->text, &bracket, 1);
}

OP_PRINTF(3, 4) static void put(struct json *json, const char *key, const char *format, ...)
{
	va_list arguments;

	begin_value(json, key);
	va_start(arguments, format);
	op_buffer_vprintf(json->text, format, arguments);
	va_end(arguments);
}

static void put_flag(struct json *json, const char *key, bool value)
{
	put(json, key, "%s", value ? "true" : "false");
}

static void put_id(struct json *json, const char *key, uint32_t id)
{
	if (id == OP_NONE)
		put(json, key, "null");
	else
		put(json, key, "%" PRIu32, id);
}

static void put_run(struct json *json, const struct op_run *run)
{
	put(json, NULL, "{");
	put_text(json, "host", run->host);
	put_text(json, "kernel", run->kernel_release);
	put_text(json, "architecture", run->architecture);
	put_text(json, "cpu_type", run->cpu_type);
	put_text(json, "cpu_name", run->cpu_name);
	put_text(json, "source", run->source);
	put_text(json, "target", run->target);
	put_text(json, "notes", run->notes);
	put(json, "start_ns", "%" PRId64, run->wall_start_ns);
	put(json, "duration_ns", "%" PRId64, run->duration_ns);
	put_flag(json, "finished", run->finished);
	close_with(json, '}');
}

static void put_session(struct json *json, const struct pp_session *session)
{
	const struct op_profile *profile = session->profile;

	put(json, NULL, "{");
	put_text(json, "folder", session->folder);
	put_text(json, "uuid", profile->uuid);
	put(json, "runs", "[");
	op_vector_for_each(run, &profile->runs)
		put_run(json, run);
	close_with(json, ']');
	put(json, "losses", "[");
	op_vector_for_each(loss, &profile->losses) {
		put(json, NULL, "{");
		if (loss->event != OP_NONE)
			put_text(json, "event", profile->events.items[loss->event].name);
		put_text(json, "cause", loss->cause);
		put_text(json, "explanation", op_loss_explain(loss->cause));
		put(json, "samples", "%" PRIu64, loss->samples);
		close_with(json, '}');
	}
	close_with(json, ']');
	close_with(json, '}');
}

static void put_amount(struct json *json, struct pp_amount amount)
{
	put(json, "samples", "%" PRIu64, amount.samples);
	put(json, "weight", "%" PRIu64, amount.weight);
}

static void put_column(struct json *json, const struct pp_column *column)
{
	const struct op_stored_event *event = column->event->stored;

	put(json, NULL, "{");
	put_text(json, "event", event->name);
	put(json, "count", "%" PRIu64, column->event->count);
	put(json, "frequency", "%" PRIu32, event->frequency);
	if (!column->event->merged_masks)
		put(json, "unit_mask", "%" PRIu64, event->unit_mask);
	put(json, "precision", "%" PRIu32, event->precise);
	put_flag(json, "kernel", event->kernel);
	put_flag(json, "user", event->user);
	put_text(json, "weight_unit", event->timed ? "nanoseconds" : "events");
	put_id(json, "tgid", column->tgid);
	put_id(json, "tid", column->tid);
	put_id(json, "cpu", column->cpu);
	put_amount(json, column->total);
	put(json, "stacks", "%" PRIu64, column->stacks);
	put(json, "complete_stacks", "%" PRIu64, column->complete_stacks);
	close_with(json, '}');
}

static void put_profile(struct json *json, const struct pp_model *model)
{
	put(json, "sessions", "[");
	op_vector_for_each(session, &model->sessions.all)
		put_session(json, session);
	close_with(json, ']');
	put(json, "columns", "[");
	op_vector_for_each(column, &model->columns)
		put_column(json, column);
	close_with(json, ']');
}

/* With `own`, of the samples that ended in the row's function. */
static void put_counts(struct json *json, const char *key, size_t side, const struct pp_row *row,
		       bool own)
{
	const struct pp_model *model = pp_report_side(json->report, side)->model;

	put(json, key, "[");
	for (size_t i = 0; row && i < json->report->columns; i++) {
		const struct pp_amount *amounts = own ? row->own : row->amounts;
		double change;

		put(json, NULL, "{");
		put_amount(json, amounts[i]);
		put(json, "percent", "%.10g", pp_share(amounts[i], row->whole[i]));
		if (json->confidence) {
			struct pp_interval interval =
				pp_share_interval(model, amounts, row->whole, i);

			put(json, "interval", "[%.10g, %.10g]", interval.low, interval.high);
		}
		if (!own && pp_row_change(row, i, &change))
			put(json, "change", "%.10g", change);
		close_with(json, '}');
	}
	close_with(json, ']');
}

static void put_differences(struct json *json, const struct pp_row *row)
{
	put(json, "differences", "[");
	for (size_t i = 0; i < json->report->columns; i++) {
		struct pp_difference difference;

		if (!pp_row_difference(json->report, row, i, &difference)) {
			put(json, NULL, "null");
			continue;
		}
		put(json, NULL, "{");
		put(json, "points", "%.10g", difference.after - difference.before);
		put(json, "noise", "%.10g", difference.noise);
		put_flag(json, "significant",
			 difference.finding == PP_GREW || difference.finding == PP_SHRANK);
		put_text(json, "finding", pp_finding_name(difference.finding));
		close_with(json, '}');
	}
	close_with(json, ']');
}

static void put_costs(struct json *json, const char *key, uint32_t name_id)
{
	put(json, key, "[");
	for (size_t i = 0; i < json->report->columns; i++) {
		const struct pp_cost *cost = &json->report->costs->columns[i].costs[name_id];

		put(json, NULL, "{");
		put(json, "old", "%.10g", cost->weight[PP_OLD]);
		put(json, "new", "%.10g", cost->weight[PP_CURRENT]);
		put(json, "points", "%.10g", cost->points);
		put(json, "noise", "%.10g", cost->noise);
		put_text(json, "finding", pp_finding_name(cost->finding));
		close_with(json, '}');
	}
	close_with(json, ']');
}

static void put_gate(struct json *json, const struct pp_costs *costs)
{
	put(json, "gate", "{");
	put_text(json, "verdict", pp_verdict_name(costs->verdict));
	put(json, "limit", "%.10g", costs->limit);
	put_text(json, "per", costs->per_run ? "run" : "second");
	put_costs(json, "totals", 0);
	close_with(json, '}');
}

/* Without a row, those of the totals. */
static void put_changes(struct json *json, const char *key, const struct pp_row *row)
{
	put(json, key, "[");
	for (size_t i = 0; i < json->report->columns; i++) {
		struct pp_change change = pp_diff_change(json->report, row, i);

		put(json, NULL, "{");
		put(json, "old", "%.10g", change.cost[PP_OLD]);
		put(json, "new", "%.10g", change.cost[PP_CURRENT]);
		put(json, "change", "%.10g", pp_change_size(&change));
		if (!isnan(change.noise))
			put(json, "noise", "%.10g", change.noise);
		if (change.is_within_noise || change.is_unproven)
			put_text(json, "doubt", change.is_unproven ? "not-proven" : "within-noise");
		close_with(json, '}');
	}
	close_with(json, ']');
}

/* `amounts` may be NULL. */
static void put_ratio(struct json *json, const char *key, const struct pp_amount *amounts)
{
	double value;

	if (amounts && pp_ratio_of(&json->ratio, amounts, &value))
		put(json, key, "%.10g", value);
	else
		put(json, key, "null");
}

/* What the rows' optional members are of. */
static void put_legends(struct json *json)
{
	const struct pp_report *report = json->report;

	if (report->diff) {
		put(json, "diff", "{");
		put_text(json, "per", report->diff->per_run ? "run" : "second");
		put_changes(json, "totals", NULL);
		close_with(json, '}');
	}
	if (json->ratio.numerator) {
		put(json, "ratio", "{");
		put(json, "numerator", "%zu", json->ratio.above);
		put(json, "denominator", "%zu", json->ratio.below);
		put_ratio(json, "total", report->rows.totals);
		close_with(json, '}');
	}
}

static void put_group(struct json *json, const struct pp_group *group)
{
	static const struct {
		const char *text;
		const char *number;
	} members[PP_KEYS] = {
		[PP_KEY_PROCESS] = { "process", "tgid" },
		[PP_KEY_THREAD] = { "thread", "tid" },
		[PP_KEY_COMM] = { "comm", NULL },
		[PP_KEY_CGROUP] = { "cgroup", NULL },
		[PP_KEY_CPU] = { NULL, "cpu" },
		[PP_KEY_HOST] = { "host", NULL },
		[PP_KEY_APPLICATION] = { "application", NULL },
		[PP_KEY_IMAGE] = { "image", NULL },
		[PP_KEY_FILE] = { "file", NULL },
		[PP_KEY_LINE] = { "file", "line" },
	};
	const struct pp_keys *keys = &json->report->model->keys;

	put(json, "group", "{");
	for (size_t i = 0; i < keys->count; i++) {
		enum pp_key key = keys->all[i];
		struct pp_key_value value = group->values[i];

		if (key == PP_KEY_FILE && pp_keys_have(keys, PP_KEY_LINE))
			continue;
		if (members[key].text && value.text)
			put_text(json, members[key].text, value.text);
		else if (members[key].text)
			put(json, members[key].text, "null");
		if (members[key].number)
			put_id(json, members[key].number, (uint32_t)value.number);
	}
	close_with(json, '}');
}

static void put_location(struct json *json, uint64_t address, struct pp_position position)
{
	put(json, "address", "\"0x%" PRIx64 "\"", address);
	if (position.file) {
		put_text(json, "file", position.file->path);
		put(json, "line", "%" PRIu32, position.line);
	}
}

/* Leaves the row's object open. */
static void begin_row(struct json *json, const struct pp_row *row)
{
	const struct pp_image *image = row->image ? row->image : row->application;
	const struct pp_row *old = row->gone ? row : row->before;

	put(json, NULL, "{");
	if (row->group && !row->place)
		put_group(json, row->group);
	if (row->place) {
		put_location(json, row->place->address, row->place->position);
	} else if (!row->group || !row->symbol->program) {
		if (!row->group)
			put_text(json, "application", row->application->long_name);
		if (row->image)
			put_text(json, "image", image->long_name);
		put_text(json, "identity", image->stored->identity);
	}
	if (row->symbol && !row->symbol->program && !row->place) {
		put_text(json, "symbol", row->symbol->name);
		put_flag(json, "unknown", row->symbol->unknown);
		if (row->symbol->inlined)
			put_flag(json, "inlined", true);
		put_location(json, row->symbol->address, row->symbol->position);
	}
	if (row->self)
		put_flag(json, "self", true);
	if (row->branch)
		put(json, "depth", "%" PRIu32, row->branch->depth);
	put_counts(json, "counts", PP_CURRENT, row->gone ? NULL : row, false);
	if (row->own)
		put_counts(json, "self_counts", PP_CURRENT, row->gone ? NULL : row, true);
	if (json->report->old)
		put_counts(json, "old_counts", PP_OLD, old, false);
	if (json->report->old && json->confidence)
		put_differences(json, row);
	if (json->report->costs)
		put_costs(json, "costs", row->name_id);
	if (json->report->diff)
		put_changes(json, "changes", row);
	if (json->ratio.numerator)
		put_ratio(json, "ratio", row->gone ? NULL : row->amounts);
	if (json->ratio.numerator && json->report->old)
		put_ratio(json, "old_ratio", old ? old->amounts : NULL);
}

static void put_nested(struct json *json, const char *key, const struct pp_rows *rows)
{
	put(json, key, "[");
	op_vector_for_each(row, &rows->all) {
		begin_row(json, *row);
		close_with(json, '}');
	}
	close_with(json, ']');
}

struct op_error *pp_view_json(const struct pp_report *report, const struct pp_style *style)
{
	static const char *const views[] = {
		[PP_BY_IMAGE] = "images",     [PP_BY_SYMBOL] = "symbols",
		[PP_BY_ADDRESS] = "details",  [PP_BY_CALL] = "callgraph",
		[PP_BY_CALLEE_TREE] = "tree", [PP_BY_CALLER_TREE] = "caller-tree",
		[PP_BY_GROUP] = "groups",
	};
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	struct json json = { report, style->confidence, &text, style->ratio };

	put(&json, NULL, "{");
	put_text(&json, "format", "opscope-report");
	put(&json, "version", "%d", FORMAT_VERSION);
	put_text(&json, "view", views[report->grouping]);
	put_profile(&json, report->model);
	if (report->old) {
		put(&json, "old", "{");
		put_profile(&json, report->old->model);
		close_with(&json, '}');
	}
	if (report->costs)
		put_gate(&json, report->costs);
	put_legends(&json);
	put(&json, "rows", "[");
	op_vector_for_each(row, &report->rows.all) {
		begin_row(&json, *row);
		if (report->grouping == PP_BY_CALL) {
			put_nested(&json, "callers", &(*row)->below[PP_CALLERS]);
			put_nested(&json, "callees", &(*row)->below[PP_CALLEES]);
		} else if (report->grouping == PP_BY_IMAGE || report->grouping == PP_BY_ADDRESS) {
			put_nested(&json, views[report->grouping], &(*row)->below[PP_PARTS]);
		}
		/* Each row is printed at once, but for its end, which tells the next to add a
		 * comma. */
		OP_TRY(op_buffer_check(&text));
		fputs(text.bytes, stdout);
		op_buffer_truncate(&text, 0);
		close_with(&json, '}');
	}
	printf("%s]}\n", op_buffer_text(&text));
	return op_buffer_check(&text);
}

void pp_json_describe_model(const struct pp_model *model, struct op_buffer *text)
{
	put_profile(&(struct json){ .text = text }, model);
}
