/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A session as a queue: finds the slices that the server lacks, and sends them in batches. */
#ifndef OP_PP_FLEET_QUEUE_H
#define OP_PP_FLEET_QUEUE_H

#include "pp/fleet/server.h"

/* What all sessions of one push share. */
struct pp_sender {
	struct pp_server server;
	const struct pp_list *labels;
	/* The hashes of the dictionary rows that the server has been sent. */
	struct op_table sent;
	uint64_t slices;
	uint64_t samples;
	/* The samples that were passed over, as they are older than the server keeps. */
	uint64_t expired;
};

struct pp_sent_run {
	uint64_t key;
	/* The last sequence number that the server has, and the second in which its slice starts.
	 */
	int64_t reached;
	uint32_t last_second;
	/* The server has been asked to sum the hours before this second. */
	uint32_t summed_until;
};

/* How far one session has been sent. If it is all zeros, the server is asked. */
struct pp_queue {
	char *uuid;
	/* No slice up to this sequence number is left to send. That slice is of the run `run`. */
	int64_t done;
	uint32_t run;
	OP_VECTOR(struct pp_sent_run) runs;
	/* How many runs had finished when names were last sent, plus one. */
	size_t named_runs;
};

/* Leaves it all zeros. */
void pp_queue_deinit(struct pp_queue *queue);

OP_MUST_CHECK struct op_error *pp_queue_drain(struct pp_queue *queue, struct pp_sender *sender,
					      const char *folder);

#endif
