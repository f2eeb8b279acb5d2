/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which of the fleet's slices a report takes, as a condition for the server. */
#ifndef OP_PP_FLEET_SCOPE_H
#define OP_PP_FLEET_SCOPE_H

#include "libop/store/profile.h"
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

/* A run has several origins if its notes or labels changed while it was sent. */
struct pp_keyed_run {
	struct op_run run;
	uint64_t key;
};

struct pp_scope {
	struct pp_server *server;
	struct pp_origins origins;
	/* A condition for each table but the dictionaries. It needs pp_scope_selection(). */
	struct op_buffer by_slice;
	/* Takes the same samples from the rows of `functions` that sum whole batches. */
	struct op_buffer by_batch;
	bool many_sessions;
	/* For each run that the profile was given, the key that its samples have. */
	OP_VECTOR(uint64_t) run_keys;
};

void pp_scope_deinit(struct pp_scope *scope);

/*
 * `scope` starts as zeros. Gives the profile a run for each origin that has slices in it, which
 * lasts from the first of those to the last. An empty scope is an error that tells why.
 */
OP_MUST_CHECK struct op_error *pp_scope_init(struct pp_scope *scope, struct pp_server *server,
					     struct pp_spec *spec, struct op_profile *profile);

/* With the sets that the conditions refer to, and `more`, whose name may be NULL. */
struct pp_selection pp_scope_selection(const struct pp_scope *scope, struct pp_key_set more);

#endif
