/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A report has a column for each event, thread and CPU that is neither merged nor left out. */
#ifndef OP_PP_LOAD_COLUMNS_H
#define OP_PP_LOAD_COLUMNS_H

#include "pp/model/model.h"

/* Each sample comes with its event's id in `column`, and leaves with its column. */
OP_MUST_CHECK struct op_error *pp_columns_assign(struct pp_model *model);

/* Fails unless the two sides of a differential can be laid over each other. */
OP_MUST_CHECK struct op_error *pp_columns_require_alike(const struct pp_model *old,
							const struct pp_model *current);

#endif
