/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What opreport's command line asks for, and what is built from that. */
#ifndef OP_PP_CMD_OPREPORT_H
#define OP_PP_CMD_OPREPORT_H

#include "pp/analyze/paths.h"
#include "pp/cmd/command.h"

/* In percent. A real program's whole tree has more lines than anyone reads. */
#define TREE_THRESHOLD 0.5
/* In points of the old total, for the same reason. */
#define DIFF_THRESHOLD 0.5

enum option {
	SYMBOLS = PP_OPTION_OWN,
	DETAILS,
	CALL_GRAPH,
	DEBUG_INFO,
	SHOW_ADDRESS,
	ACCUMULATED,
	SORT,
	REVERSE_SORT,
	LONG_FILENAMES,
	NO_HEADER,
	XML,
	JSON,
	GLOBAL_PERCENT,
	INLINE,
	TREE,
	LIVE,
	CONFIDENCE,
	FAIL_ON_REGRESSION,
	HTML,
	NO_CODE,
	BY,
	TOTAL,
	DEPTH,
	DIFF,
	RATIO,
	TIMELINE,
	SESSIONS,
	OPTIONS,
};

struct opreport {
	struct pp_command command;
	struct pp_order order;
	enum pp_grouping grouping;
	bool inverts_tree;
	bool sorts_by_total;
	uint64_t depth;
	double most_growth;
	struct pp_model *models[PP_SIDES];
	pp_arc_list arcs[PP_SIDES];
	struct pp_report *reports[PP_SIDES];
	struct pp_paths paths[PP_SIDES];
};

/*
 * `tool` starts as zeros. Parses and checks the options and the specification, and settles the
 * query. After PP_OPTION_VERSION nothing is left to do.
 */
OP_MUST_CHECK struct op_error *opreport_parse(struct opreport *tool, int argc, char **argv);

#endif
