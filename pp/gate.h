/* SPDX-License-Identifier: GPL-2.0-or-later */
/* opreport --fail-on-regression. */
#ifndef OP_PP_GATE_H
#define OP_PP_GATE_H

#include "pp/model/report.h"

/* These are exit statuses. */
enum pp_verdict {
	PP_VERDICT_PASS = 0,
	PP_VERDICT_REGRESSION = 2,
	PP_VERDICT_UNDECIDED = 3,
};

OP_MUST_CHECK struct op_error *pp_gate_parse(const char *text, double *points);

/* Judges a differential with all its rows, and gives the reasons on stderr. */
enum pp_verdict pp_gate_judge(const struct pp_report *report, double points);

#endif
