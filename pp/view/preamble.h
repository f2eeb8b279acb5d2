/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The lines that say what was sampled, and what each column is. */
#ifndef OP_PP_VIEW_PREAMBLE_H
#define OP_PP_VIEW_PREAMBLE_H

#include "pp/model/model.h"

/* Appends whole lines, each behind `prefix`, with users' text inert. */
void pp_preamble_append(const struct pp_model *model, const char *prefix, struct op_buffer *page);

/* Such as "CPU_CYCLES:100000" or "tid:100 cpu:1". Not escaped. */
void pp_column_title(const struct pp_model *model, const struct pp_column *column,
		     struct op_buffer *title);

/* The title of what pp_column_amount() gives: "samples" or "ms". */
const char *pp_column_unit(const struct pp_column *column);

bool pp_event_has_column(const struct pp_model *model, const struct pp_event *event);

/* OProfile's timer mode, which has no count. */
bool pp_event_is_timer(const struct pp_event *event);

#endif
