/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A fleet keeps the sessions of many machines on one ClickHouse server. This header is all that
 * the commands use: creating the tables, sending sessions, and loading sums for a report.
 */
#ifndef OP_PP_FLEET_FLEET_H
#define OP_PP_FLEET_FLEET_H

#include "pp/load/load.h"

#define PP_FLEET_LONGEST_TIMEOUT 86400

/* As the user gave them. Each may be NULL. */
struct pp_fleet_options {
	const char *url;
	const char *credentials;
	const char *ca_file;
	/* How long the server may stay silent, or 0 for the default. */
	uint64_t timeout_seconds;
};

/* How many days of samples a fleet keeps. */
struct pp_fleet_keep {
	/* Without this, the fleet keeps the limit that it has. */
	bool given;
	/* Or 0 for no limit. */
	uint32_t days;
};

OP_MUST_CHECK struct op_error *pp_fleet_parse_keep(const char *text, struct pp_fleet_keep *keep);

/*
 * Creates the tables that one server lacks, which also migrates an older schema, applies the
 * retention, and makes the sums that are missing. `cluster` may be NULL.
 */
OP_MUST_CHECK struct op_error *pp_fleet_create(const struct pp_fleet_options *options,
					       const char *cluster, struct pp_fleet_keep keep);

struct pp_push {
	const struct pp_fleet_options *options;
	/* These two name the sessions. `session_dir` may be NULL. */
	const char *session_dir;
	struct pp_spec *spec;
	/* Each is "KEY=VALUE". */
	struct pp_list labels;
	/* Keeps sending as the sessions grow, and looks at them every `interval_seconds`. */
	bool follow;
	uint64_t interval_seconds;
	/* How long a single push keeps trying without progress. */
	uint64_t retry_seconds;
	bool verbose;
};

OP_MUST_CHECK struct op_error *pp_push_add_label(struct pp_push *push, const char *label);

/* With `follow`, this returns only if the server rejects the very first request. */
OP_MUST_CHECK struct op_error *pp_push_run(const struct pp_push *push);

struct pp_fleet_loader {
	struct pp_loader loader;
	struct pp_fleet_options options;
};

/* For `loader.load`: gives one remote session, which the server sums as coarsely as it may. */
OP_MUST_CHECK struct op_error *pp_fleet_load(const struct pp_loader *base,
					     const struct pp_query *query, struct pp_spec *spec,
					     struct pp_sessions *sessions);

#endif
