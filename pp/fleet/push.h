/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Sends the sessions that a specification names to the fleet, once or for good. */
#ifndef OP_PP_FLEET_PUSH_H
#define OP_PP_FLEET_PUSH_H

#include "pp/model/model.h"

struct pp_push {
	/* For its server, its session directory and `verbose`. */
	const struct pp_query *query;
	struct pp_spec *spec;
	/* "KEY=VALUE". */
	struct pp_list labels;
	bool follow;
	/* Between two looks at the sessions, when following. */
	uint64_t interval_seconds;
	/* How long a single push keeps trying without progress. */
	uint64_t retry_seconds;
};

OP_MUST_CHECK struct op_error *pp_push_add_label(struct pp_push *push, const char *label);

/* When following, it returns only if the server turns us away from the start. */
OP_MUST_CHECK struct op_error *pp_push_run(const struct pp_push *push);

#endif
