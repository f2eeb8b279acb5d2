/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Brings a process's mappings back in step with /proc, after records were lost or code was moved.
 * /proc shows a later moment than the samples that are being placed. So until the records reach
 * that moment, only mappings on which the records and /proc agree are used, and the rest is
 * unknown.
 */
#ifndef OP_DAEMON_PROCESS_RESYNC_H
#define OP_DAEMON_PROCESS_RESYNC_H

#include "daemon/process/process_table.h"

/* What the records had said of a process. */
struct resync_belief {
	struct address_space space;
	bool reuses_addresses;
	uint32_t parent_tgid;
};

/* Leaves the process, which may be NULL, with no mappings and no application. */
struct resync_belief resync_take_belief(struct process *process);
void resync_belief_deinit(struct resync_belief *belief);

/* For a process that has just been read from /proc: holds back what the records do not confirm. */
OP_MUST_CHECK struct op_error *resync_begin(struct process *process,
					    const struct resync_belief *belief);

/* Takes a mapping's record while the process is resyncing. */
OP_MUST_CHECK struct op_error *resync_map(struct process *process, const struct mapped_file *file);

/* Ends the resync, if the records have reached the moment at which /proc was read. */
void resync_advance(struct process *process, int64_t time_ns);

/* Whether a mapping that /proc shows is what the records have said of those addresses. */
bool resync_is_as_recorded(const struct process *process, const struct mapped_file *shown);

/* Whether a record that is still to be taken explains why /proc shows that mapping. */
bool resync_record_explains(const struct record *record, const struct mapped_file *shown);

/* No record tells of munmap, so mappings pile up until it is time to read /proc again. */
bool resync_is_overgrown(const struct process *process);

/* About how many samples could be placed in the time that a comparison with /proc takes. */
int64_t resync_comparison_cost(const struct process *process);

#endif
