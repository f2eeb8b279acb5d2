/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What images are called, and what a reader must be told about those names. */
#ifndef OP_PP_LOAD_LABELS_H
#define OP_PP_LOAD_LABELS_H

#include "pp/analyze/report.h"

/* After the last sample: gives images and unknown symbols their names. */
OP_MUST_CHECK struct op_error *pp_labels_assign(struct pp_model *model);

/* Says on stderr which build is which, and how to name JIT code, for the rows that are shown. */
void pp_labels_explain(const struct pp_report *report);

#endif
