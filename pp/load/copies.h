/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Copies of a session have one uuid. Each may since have gained runs, and merged or dropped old
 * slices, so what they have in common is found slice by slice.
 */
#ifndef OP_PP_LOAD_COPIES_H
#define OP_PP_LOAD_COPIES_H

#include "pp/load/periods.h"

/* Leaves each slice in one of the loaded sessions, and removes a copy that has none of its own. */
OP_MUST_CHECK struct op_error *pp_copies_count_once(struct pp_sessions *sessions,
						    struct pp_period_request *request);

#endif
