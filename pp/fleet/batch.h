/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Turns slices of a session into rows for the fleet's tables. */
#ifndef OP_PP_FLEET_BATCH_H
#define OP_PP_FLEET_BATCH_H

#include "libop/base/table.h"
#include "libop/store/backlog.h"
#include "pp/fleet/tables.h"
#include "pp/model/list.h"

struct pp_batch {
	const struct op_backlog *backlog;
	/* The session's name. */
	const char *name;
	/* "KEY=VALUE". */
	const struct pp_list *labels;
	/* The hashes of the dictionary rows that were sent. Encoding adds the new ones. */
	struct op_table *sent;
	/* The results, which start as zeros. */
	struct op_buffer rows[PP_TABLES];
};

void pp_batch_deinit(struct pp_batch *batch);

/* The slices, if there are any, are of one run and one day. */
OP_MUST_CHECK struct op_error *pp_batch_encode(struct pp_batch *batch);

/* Differs between two copies of a session from where each went on by itself. */
OP_MUST_CHECK struct op_error *pp_run_key(const struct op_profile *profile, uint32_t run,
					  uint64_t *key);

uint16_t pp_day_of(int64_t time_ns);

#endif
