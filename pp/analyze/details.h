/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Source positions and code for just those rows that a report shows. */
#ifndef OP_PP_ANALYZE_DETAILS_H
#define OP_PP_ANALYZE_DETAILS_H

#include "pp/analyze/report.h"
#include "pp/load/details.h"

/* Fills in `position` for the symbols and places of the rows, and of the rows below those. */
OP_MUST_CHECK struct op_error *pp_lines_resolve(struct pp_report *report);

/* As pp_code_load_symbols(), for the rows' symbols. */
OP_MUST_CHECK struct op_error *pp_code_load(struct pp_report *report,
					    const struct pp_code_request *request,
					    const struct pp_code **code);

#endif
