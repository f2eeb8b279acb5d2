/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The two ends of a report's query. The scope says which slices the server sums. The resolver
 * fetches what the keys in the sums stand for, and numbers it in a profile as a session would.
 */
#ifndef OP_PP_FLEET_QUERY_H
#define OP_PP_FLEET_QUERY_H

#include "pp/fleet/sums.h"

struct pp_origins {
	/* Of struct pp_origin_row, by key. */
	struct op_table chosen;
	/* The keys of their runs. */
	struct op_table runs;
	/* Whether none was left out. */
	bool all;
};

/* Matches host:, label:, session: and session-exclude:. An empty choice is an error. */
OP_MUST_CHECK struct op_error *pp_origins_choose(struct pp_origins *origins,
						 struct pp_server *server, struct pp_spec *spec,
						 struct op_arena *arena);

/* A run has several origins if its notes or labels changed while it was sent. */
struct pp_keyed_run {
	struct op_run run;
	uint64_t key;
};

/* The slices of one run that start in one hour, as far as they reach into the report's ranges. */
struct pp_hour {
	uint64_t run;
	uint32_t first_second;
	uint32_t last_second;
	uint64_t mark;
	/* The sums that can stand for it, alone and with the rest of its day. Each may be NULL. */
	const struct pp_sums_row *sums;
	const struct pp_sums_row *day_sums;
};

struct pp_scope {
	struct pp_server *server;
	struct pp_origins origins;
	/* The ranges of time:, or none for all time. */
	OP_VECTOR(struct pp_time_span) spans;
	/* By run, then time. */
	OP_VECTOR(struct pp_hour) hours;
	/* Of struct pp_sums_row, by mark. */
	struct op_table known_sums;
	/* The plan: the numbers of the sums to read, and the hours and runs to read as slices. */
	struct op_table sums;
	struct op_table open_hours;
	struct op_table open_runs;
	/* WHERE clauses, each empty if it would take nothing. This one is for the sums. */
	struct op_buffer by_sum;
	/* For `slices`: all rows of the open hours, also those that do not count. */
	struct op_buffer candidates;
	/* For `slices`, `samples`, `functions` and `losses`. */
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

/* Finds the hours that have slices in `spans`, and their sums, and plans to use all of those. */
OP_MUST_CHECK struct op_error *pp_scope_survey(struct pp_scope *scope);

/* Makes the conditions anew, with no sums over more than `longest` seconds. */
OP_MUST_CHECK struct op_error *pp_scope_plan(struct pp_scope *scope, uint32_t longest);

/* Whether a time: range has the middle of each of the summed slices, and cuts none. */
bool pp_span_holds_sums(struct pp_time_span span, const struct pp_sums_row *sums);

/* Appends the condition that a time: range takes a row of `slices`. */
void pp_append_in_span(struct op_buffer *sql, struct pp_time_span span);

/* With the sets that `condition`, one of the scope's, refers to. `more` may have no name. */
struct pp_selection pp_scope_selection(const struct pp_scope *scope,
				       const struct op_buffer *condition, struct pp_key_set more);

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
