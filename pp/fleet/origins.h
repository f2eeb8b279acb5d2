/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The runs that host:, label:, session: and session-exclude: choose. These are matched here, not in
 * SQL. */
#ifndef OP_PP_FLEET_ORIGINS_H
#define OP_PP_FLEET_ORIGINS_H

#include "pp/fleet/server.h"
#include "pp/load/spec.h"

struct pp_origins {
	/* Of struct pp_origin_row, by key. */
	struct op_table chosen;
	/* The keys of their runs. */
	struct op_table runs;
	/* Whether none was left out. */
	bool all;
};

void pp_origins_deinit(struct pp_origins *origins);

/* `origins` starts as zeros, and `arena` gets its texts. An empty choice is an error. */
OP_MUST_CHECK struct op_error *pp_origins_choose(struct pp_origins *origins,
						 struct pp_server *server, struct pp_spec *spec,
						 struct op_arena *arena);

#endif
