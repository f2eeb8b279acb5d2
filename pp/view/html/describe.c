// SPDX-License-Identifier: GPL-2.0-or-later
/* The page's first part: what was recorded, and the functions. */
#include <inttypes.h>

#include "pp/analyze/cost.h"
#include "pp/load/session.h"
#include "pp/view/html/html.h"
#include "pp/view/views.h"

static double seconds_between(int64_t start_ns, int64_t end_ns)
{
	return ((double)end_ns - (double)start_ns) / (double)OP_NS_PER_SECOND;
}

static void describe_side(const struct pp_model *model, struct op_buffer *json)
{
	pp_page_put(json, "{\"about\":{");
	pp_json_describe_model(model, json);
	pp_page_put(json, "},\"isShort\":%d,\"periods\":[",
		    model->sampled_sessions == 1 && model->is_short);
	op_vector_for_each(period, &model->periods) {
		int64_t origin_ns = pp_recorded_span(period->session->profile).start_ns;

		pp_page_put(json,
			    "{\"session\":%td,\"run\":%" PRIu32
			    ",\"origin\":%.3f,\"start\":%.4f,\"end\":%.4f,\"joins\":%d}",
			    period->session - model->sessions.all.items, period->time.run,
			    seconds_between(0, origin_ns),
			    seconds_between(origin_ns, period->time.start_ns),
			    seconds_between(origin_ns, period->time.end_ns),
			    period->time.joins_previous);
	}
	pp_page_put(json, "]}");
}

static const char *kind_of(const struct pp_row *row)
{
	if (row->symbol->program)
		return "program";
	if (row->symbol->truncated)
		return "truncated";
	switch (row->image->stored->kind) {
	case OP_IMAGE_FILE:
	case OP_IMAGE_VDSO:
		return row->image->is_program ? "application" : "library";
	case OP_IMAGE_KERNEL:
	case OP_IMAGE_MODULE:
		return "kernel";
	case OP_IMAGE_ANONYMOUS:
		return "jit";
	default:
		return "unknown";
	}
}

static struct op_error *put_image(struct op_table *images, const struct pp_image *image,
				  struct op_buffer *json)
{
	uint32_t number;

	OP_TRY(op_table_number(images, &image, &number, NULL));
	pp_page_put(json, "%" PRIu32, number);
	return NULL;
}

static void describe_costs(const struct pp_report *report, uint32_t name_id, struct op_buffer *json)
{
	pp_page_put(json, "[");
	for (size_t column = 0; column < report->columns; column++) {
		const struct pp_cost *cost = &report->costs->columns[column].costs[name_id];

		pp_page_put(json, "{\"change\":%.6g,\"finding\":\"%s\"}", cost->points / 100,
			    pp_finding_name(cost->finding));
	}
	pp_page_put(json, "]");
}

static void describe_gate(const struct pp_report *report, struct op_buffer *json)
{
	pp_page_put(json, "\"gate\":{\"verdict\":\"%s\",\"per\":\"%s\",\"totals\":",
		    pp_verdict_name(report->costs->verdict),
		    report->costs->per_run ? "run" : "second");
	describe_costs(report, 0, json);
	pp_page_put(json, "}");
}

/* The name, kind, image, application, code, whether it is inlined, its findings and its costs. */
static struct op_error *describe_function(const struct pp_report *report, const struct pp_row *row,
					  struct op_table *images, struct op_buffer *json)
{
	pp_page_quote(json, "[", row->symbol->name);
	pp_page_put(json, "\"%s\"", kind_of(row));
	OP_TRY(put_image(images, row->image, json));
	OP_TRY(put_image(images, row->application, json));
	if (row->gone || row->symbol->program)
		pp_page_put(json, "null");
	else
		pp_page_put(json, "\"" PP_PAGE_CODE_KEY "\"", row->symbol->id,
			    row->application->id);
	pp_page_put(json, "%d,[", row->symbol->inlined);
	for (size_t column = 0; report->old && column < report->columns; column++)
		pp_page_put(json, "\"%s\"", pp_finding_name(pp_row_finding(report, row, column)));
	pp_page_put(json, "]");
	if (report->costs)
		describe_costs(report, row->name_id, json);
	pp_page_put(json, "]");
	return NULL;
}

static bool has_waits(const struct pp_model *model)
{
	op_vector_for_each(column, &model->columns) {
		if (pp_event_is_waiting(column->event))
			return true;
	}
	return false;
}

/* For each function, the rank that decides whether a wait is charged to it. */
static struct op_error *describe_wait_ranks(const struct pp_report *report, struct op_buffer *json)
{
	OP_AUTO_FREE unsigned char *ranks = NULL;
	OP_AUTO_FREE unsigned char *old_ranks = NULL;

	OP_TRY(pp_charge_rank_symbols(report->model, &ranks));
	if (report->old)
		OP_TRY(pp_charge_rank_symbols(report->old->model, &old_ranks));
	pp_page_put(json, "\"waitRanks\":[");
	op_vector_for_each(row, &report->rows.all) {
		const struct pp_symbol *symbol = (*row)->symbol;
		const unsigned char *own = old_ranks && (*row)->gone ? old_ranks : ranks;

		pp_page_put(json, "%d", symbol->program ? 0 : own[symbol->id]);
	}
	pp_page_put(json, "]");
	return NULL;
}

struct op_error *pp_page_describe(const struct pp_page *page, struct op_buffer *json)
{
	OP_SCOPED(op_table_deinit)
	struct op_table images = OP_TABLE_INIT_SET(const struct pp_image *);
	const struct pp_report *report = page->report;

	pp_page_quote(json, "{\"command\":", page->command_line);
	pp_page_quote(json, "\"version\":", PACKAGE_STRING);
	if (report->costs)
		describe_gate(report, json);
	if (has_waits(report->model))
		OP_TRY(describe_wait_ranks(report, json));
	pp_page_put(json, "\"lostHeavily\":%d,\"mostSteps\":%d,\"mostBatches\":%d,\"limits\":[",
		    report->lost_heavily, PP_MOST_STEPS, PP_MOST_BATCHES);
	for (unsigned int freedom = 0; freedom <= PP_NORMAL_FREEDOM; freedom++)
		pp_page_put(json, "%.9g", pp_student_limit(freedom, PP_CHANCE));
	pp_page_put(json, "],\"sides\":[");
	for (size_t side = 0; side < pp_report_sides(report); side++)
		describe_side(pp_report_side(report, side)->model, json);
	pp_page_put(json, "],\"functions\":[");
	op_vector_for_each(row, &report->rows.all)
		OP_TRY(describe_function(report, *row, &images, json));
	pp_page_put(json, "],\"images\":[");
	op_table_for_each(const struct pp_image *, image, &images) {
		pp_page_quote(json, "{\"name\":", (*image)->short_name);
		pp_page_quote(json, "\"path\":", (*image)->long_name);
		pp_page_put(json, "}");
	}
	pp_page_put(json, "]}");
	return NULL;
}
