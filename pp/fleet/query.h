/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The two ends of a report's query. The scope says which slices the server sums. The resolver
 * fetches what the keys in the sums stand for, and numbers it in a profile as a session would.
 */
#ifndef OP_PP_FLEET_QUERY_H
#define OP_PP_FLEET_QUERY_H

#include "pp/fleet/server.h"

struct pp_origins {
	/* Of struct pp_origin_row, by key. */
	struct op_table chosen;
	/* The keys of their runs. */
	struct op_table runs;
	/* Whether none was left out. */
	bool all;
};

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

/* A row of summed samples. `thread` and `callers` are 0 where they were summed over. */
struct pp_sum {
	uint64_t period;
	uint64_t program;
	uint64_t thread;
	uint64_t frame;
	uint64_t callers;
	uint64_t samples;
	uint64_t weight;
};

struct pp_resolver {
	struct pp_server *server;
	struct op_profile *profile;
	/* Each dictionary's rows by key, and the keys that are still to be fetched. */
	struct op_table rows[PP_DICTIONARIES];
	struct op_table wanted[PP_DICTIONARIES];
	struct op_table numbers;
	struct op_table stacks;
};

/* `resolver` starts as zeros, and needs pp_resolver_deinit() even after a failure. */
OP_MUST_CHECK struct op_error *pp_resolver_init(struct pp_resolver *resolver,
						struct pp_server *server,
						struct op_profile *profile);
void pp_resolver_deinit(struct pp_resolver *resolver);

/* Notes a key, or a sum's keys, for the next pp_resolver_fetch(). */
OP_MUST_CHECK struct op_error *pp_resolver_want(struct pp_resolver *resolver, enum pp_table table,
						uint64_t key);
OP_MUST_CHECK struct op_error *pp_resolver_want_sum(struct pp_resolver *resolver,
						    const struct pp_sum *sum);

/* Also fetches all that those rows refer to. */
OP_MUST_CHECK struct op_error *pp_resolver_fetch(struct pp_resolver *resolver);

/* For keys that have been fetched. They add to the profile what it lacks, but not the count. */
OP_MUST_CHECK struct op_error *pp_resolver_event(struct pp_resolver *resolver, uint64_t key,
						 uint32_t *number);
OP_MUST_CHECK struct op_error *pp_resolver_count(struct pp_resolver *resolver,
						 const struct pp_sum *sum, struct op_count *count);

#endif
