// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/cmd/opreport.h"
#include "cli/message.h"
#include "pp/analyze/diff.h"
#include "pp/analyze/tree.h"
#include "pp/load/session.h"
#include "pp/view/html/html.h"
#include "pp/view/views.h"

static void opreport_deinit(struct opreport *tool)
{
	for (size_t i = 0; i < OP_COUNT_OF(tool->models); i++) {
		pp_paths_deinit(&tool->paths[i]);
		op_vector_deinit(&tool->arcs[i]);
		pp_report_destroy(tool->reports[i]);
		pp_model_destroy(tool->models[i]);
	}
	pp_command_deinit(&tool->command);
}

static struct op_error *load_side(struct opreport *tool, size_t side, struct pp_spec *spec)
{
	const struct pp_query *query = &tool->command.query;
	const bool *given = tool->command.given;

	OP_TRY(pp_command_load(&tool->command, spec, &tool->arcs[side], &tool->models[side]));
	if (query->detail.depth == PP_DEPTH_STACKS && !tool->arcs[side].count &&
	    !pp_model_has_callers(tool->models[side]))
		cli_warn("these samples have no callers; record with %s",
			 pp_model_callers_remedy(tool->models[side]));
	if (given[HTML] || given[CONFIDENCE] || given[FAIL_ON_REGRESSION])
		pp_noise_explain(tool->models[side]);
	return NULL;
}

static struct op_error *load_old(struct opreport *tool)
{
	const bool *given = tool->command.given;
	struct op_error *error = load_side(tool, PP_OLD, &tool->command.specs.old);

	if (error)
		return op_error_prefix(error, "the old profile");
	/* A gate's points are of the old total, so it needs samples of every event there. */
	if (given[FAIL_ON_REGRESSION])
		return NULL;
	OP_TRY(pp_columns_align(tool->models[PP_CURRENT], tool->models[PP_OLD],
				&tool->arcs[PP_OLD]));
	/* The page shows one event at a time, and warns beside it. */
	if (given[HTML])
		return NULL;
	OP_TRY(pp_columns_require_recorded(tool->models[PP_OLD], "old"));
	return pp_columns_require_recorded(tool->models[PP_CURRENT], "new");
}

static struct op_error *build_side(struct opreport *tool, size_t side)
{
	const struct pp_query *query = &tool->command.query;
	bool global = tool->command.given[GLOBAL_PERCENT];

	if (tool->command.given[TOTAL]) {
		OP_TRY(pp_report_create_empty(tool->models[side], tool->grouping, global,
					      &tool->reports[side]));
		return pp_totals_count(tool->reports[side], false);
	}
	OP_TRY(pp_report_create(tool->models[side], tool->grouping, global, &tool->reports[side]));
	if (tool->grouping == PP_BY_CALL)
		return pp_calls_add_arcs(tool->reports[side], &tool->arcs[side]);
	return query->detail.depth == PP_DEPTH_STACKS ?
		       pp_paths_init_with_rows(&tool->paths[side], tool->reports[side]) :
		       NULL;
}

static struct op_error *compare_with_old(struct opreport *tool)
{
	struct pp_report *report = tool->reports[PP_CURRENT];

	OP_TRY(build_side(tool, PP_OLD));
	OP_TRY(pp_report_compare(report, tool->reports[PP_OLD]));
	pp_report_count_comparisons(report);
	if (tool->command.given[FAIL_ON_REGRESSION]) {
		OP_TRY(pp_costs_measure(tool->reports, &tool->command.specs, tool->most_growth));
		pp_gate_judge(report);
	}
	if (tool->command.given[DIFF] && !tool->command.given[HTML])
		OP_TRY(pp_diff_measure(tool->reports, &tool->command.specs));
	return tool->paths[PP_OLD].all.count ?
		       pp_paths_merge(&tool->paths[PP_CURRENT], report, &tool->paths[PP_OLD]) :
		       NULL;
}

static struct op_error *grow_tree(struct opreport *tool)
{
	struct pp_report *report = tool->reports[PP_CURRENT];
	struct pp_tree_shape shape = {
		.grouping = tool->inverts_tree ? PP_BY_CALLER_TREE : PP_BY_CALLEE_TREE,
		.percent = tool->command.threshold,
		.depth = tool->command.given[DEPTH] ? (uint32_t)tool->depth : UINT32_MAX,
		.is_focused = tool->command.given[PP_OPTION_FOCUS],
	};
	bool pruned;

	OP_TRY(pp_tree_grow(report, &tool->paths[PP_CURRENT], shape, &pruned));
	pp_report_count_comparisons(report);
	if (pruned && !tool->command.given[PP_OPTION_THRESHOLD])
		cli_note("branches below %g%% are hidden; --threshold=0 shows all", TREE_THRESHOLD);
	return NULL;
}

static struct op_error *build(struct opreport *tool)
{
	struct pp_command *command = &tool->command;

	OP_TRY(load_side(tool, PP_CURRENT, &command->specs.current));
	if (command->specs.differential)
		OP_TRY(load_old(tool));
	OP_TRY(build_side(tool, PP_CURRENT));

	struct pp_report *report = tool->reports[PP_CURRENT];

	if (command->specs.differential)
		OP_TRY(compare_with_old(tool));
	if (report->has_totals)
		pp_totals_hide_excluded(report);
	if (command->given[TREE])
		OP_TRY(grow_tree(tool));
	else if (report->diff)
		pp_diff_apply_threshold(report, command->threshold);
	else if (!command->given[XML])
		pp_report_apply_threshold(report, command->threshold);
	if (!report->rows.all.count && !report->diff)
		cli_warn("--threshold=%g hides every row", command->threshold);
	if (command->given[DEBUG_INFO] || pp_order_has(&tool->order, PP_SORT_DEBUG))
		OP_TRY(pp_lines_resolve(report));
	pp_report_sort(report, &tool->order);
	if (report->diff && !command->given[SORT])
		OP_TRY(pp_diff_sort(report, 0, command->given[REVERSE_SORT]));
	if (command->given[TREE])
		pp_tree_arrange(report);
	pp_view_hints(report);
	return NULL;
}

static struct pp_style style_of(const bool *given)
{
	return (struct pp_style){
		.header = !given[NO_HEADER],
		.long_names = given[LONG_FILENAMES],
		.addresses = given[SHOW_ADDRESS] || given[DETAILS],
		.accumulated = given[ACCUMULATED],
		.lines = given[DEBUG_INFO],
		.confidence = given[CONFIDENCE] || given[FAIL_ON_REGRESSION],
		.sorts_changes = !given[SORT] && !given[TREE],
		.reverse = given[REVERSE_SORT],
	};
}

static struct op_error *show(struct opreport *tool)
{
	const bool *given = tool->command.given;
	struct pp_report *report = tool->reports[PP_CURRENT];
	struct pp_command *command = &tool->command;
	const char *command_line = op_buffer_text(&command->line);
	struct pp_xml_options xml = { .command_line = command_line,
				      .spec = &command->specs.current,
				      .filter = &command->query.filter,
				      .merged = &command->merged,
				      .threshold = command->threshold,
				      .lines = given[DEBUG_INFO] };
	struct pp_style style = style_of(given);

	style.least_change = command->threshold;
	if (given[RATIO])
		OP_TRY(pp_ratio_choose(report->model,
				       command->values[RATIO] ? command->values[RATIO] : "",
				       &style.ratio));
	if (given[HTML])
		return pp_page_write(&(struct pp_page){
			command_line, &command->output, report, &tool->paths[PP_CURRENT],
			given[NO_CODE] ? NULL : &command->sources });
	if (given[XML] && given[DETAILS])
		OP_TRY(pp_code_load(report, &(struct pp_code_request){ .bytes = true }, &xml.code));
	OP_TRY(pp_output_begin(&command->output));
	if (given[XML])
		return pp_view_xml(report, &xml);
	if (given[JSON])
		return pp_view_json(report, &style);
	if (report->diff)
		return pp_view_diff(report, &style);
	/* Scripts read the columns of a pipe by their position. */
	if (!given[RATIO] && !command->output.has_width && pp_output_width() &&
	    pp_ratio_is_obvious(report->model))
		OP_TRY(pp_ratio_choose(report->model, "", &style.ratio));
	return tool->grouping == PP_BY_IMAGE ? pp_view_images(report, &style) :
					       pp_view_symbols(report, &style);
}

static struct op_error *show_live(struct opreport *tool)
{
	struct pp_command *command = &tool->command;
	struct op_error *error = pp_command_check_spec(command, &command->specs.current);

	if (error)
		return op_error_prefix(error, PP_LIVE_NEEDS_RECORDER);
	return pp_view_live(
		&(struct pp_live_options){ .query = &command->query,
					   .spec = &command->specs.current,
					   .output = command->output,
					   .order = &tool->order,
					   .style = style_of(tool->command.given),
					   .threshold = command->threshold,
					   .starts_with_groups = tool->grouping == PP_BY_GROUP });
}

static struct op_error *show_timeline(struct opreport *tool)
{
	struct pp_style style = style_of(tool->command.given);

	OP_TRY(load_side(tool, PP_CURRENT, &tool->command.specs.current));
	OP_TRY(pp_output_begin(&tool->command.output));
	return pp_view_timeline(tool->models[PP_CURRENT], &style);
}

static struct op_error *show_sessions(struct pp_command *command)
{
	OP_SCOPED(pp_sessions_deinit) struct pp_sessions sessions = { .folders_only = true };
	struct pp_spec *spec = &command->specs.current;
	struct pp_style style = style_of(command->given);

	for (enum pp_tag tag = PP_TAG_HOST; tag < PP_TAGS; tag++)
		if (spec->terms[tag].values.count)
			return op_error_create(
				OP_ERROR_INVALID,
				"--sessions takes only the terms session:, session-exclude: and archive:");
	if (!spec->terms[PP_TAG_SESSION].values.count)
		OP_TRY(pp_specs_parse(&command->specs, (const char *[]){ "session:*", NULL }));
	OP_TRY(pp_sessions_load(&sessions, &command->query, spec));
	OP_TRY(pp_inputs_add_sessions(&sessions));
	OP_TRY(pp_output_begin(&command->output));
	return pp_view_sessions(&sessions, &style);
}

static struct op_error *run(int argc, char **argv, enum pp_verdict *verdict)
{
	OP_SCOPED(opreport_deinit) struct opreport tool = { 0 };

	OP_TRY(opreport_parse(&tool, argc, argv));
	if (tool.command.given[PP_OPTION_VERSION])
		return NULL;
	if (tool.command.given[LIVE])
		return show_live(&tool);
	if (tool.command.given[TIMELINE])
		return show_timeline(&tool);
	if (tool.command.given[SESSIONS])
		return show_sessions(&tool.command);
	OP_TRY(build(&tool));
	if (tool.command.given[FAIL_ON_REGRESSION])
		*verdict = tool.reports[PP_CURRENT]->costs->verdict;
	return show(&tool);
}

int main(int argc, char **argv)
{
	enum pp_verdict verdict = PP_VERDICT_PASS;
	int status = pp_output_finish(run(argc, argv, &verdict));

	return status ? status : (int)verdict;
}
