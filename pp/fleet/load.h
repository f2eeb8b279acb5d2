/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The fleet as one session, summed by the server no finer than the report needs. */
#ifndef OP_PP_FLEET_LOAD_H
#define OP_PP_FLEET_LOAD_H

#include "pp/model/model.h"

/* In place of pp_sessions_load(). */
OP_MUST_CHECK struct op_error *pp_fleet_load(struct pp_sessions *sessions,
					     const struct pp_query *query, struct pp_spec *spec);

#endif
