/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Fetches what the fleet's keys stand for, and numbers it in a profile as a session would. */
#ifndef OP_PP_FLEET_RESOLVER_H
#define OP_PP_FLEET_RESOLVER_H

#include "libop/store/profile.h"
#include "pp/fleet/server.h"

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
