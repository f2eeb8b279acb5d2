// SPDX-License-Identifier: GPL-2.0-or-later
/* Source positions and code for just those rows that a report shows. */
#include "pp/analyze/report.h"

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
