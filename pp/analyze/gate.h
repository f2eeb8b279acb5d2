/* SPDX-License-Identifier: GPL-2.0-or-later */
/* opreport --fail-on-regression. */
#ifndef OP_PP_ANALYZE_GATE_H
#define OP_PP_ANALYZE_GATE_H

#include "pp/analyze/cost.h"

OP_MUST_CHECK struct op_error *pp_gate_parse(const char *text, double *points);

/* Judges the report's `costs`, notes the verdict there, and gives the reasons on stderr. */
enum pp_verdict pp_gate_judge(const struct pp_report *report);

#endif
