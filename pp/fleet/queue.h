/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Sends one session's slices, oldest first. Only the server remembers how far each run has come, so
 * nothing is written here, and the process may die at any point.
 */
#ifndef OP_PP_FLEET_QUEUE_H
#define OP_PP_FLEET_QUEUE_H

#include "pp/fleet/server.h"
#include "pp/model/list.h"

/* What all sessions of one push share. */
struct pp_sender {
	struct pp_server server;
	const struct pp_list *labels;
	/* As in struct pp_batch. */
	struct op_table sent;
	uint64_t slices;
	uint64_t samples;
};

/* All zeros knows nothing, and asks the server. */
struct pp_queue {
	char *uuid;
	/* No slice up to this sequence number is left to send. */
	int64_t done;
	/* For each run, the last sequence number that the server has. */
	OP_VECTOR(int64_t) reached;
	/* How many runs had finished when names were last sent, plus one. */
	size_t named_runs;
};

/* Leaves all zeros. */
void pp_queue_deinit(struct pp_queue *queue);

/* Sends all that the session at `folder` has now. */
OP_MUST_CHECK struct op_error *pp_queue_drain(struct pp_queue *queue, struct pp_sender *sender,
					      const char *folder);

#endif
