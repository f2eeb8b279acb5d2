/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The processes that a recording follows: some that were named, and all their descendants. */
#ifndef OP_DAEMON_PROCESS_FAMILY_H
#define OP_DAEMON_PROCESS_FAMILY_H

#include "daemon/process/processes.h"
#include "daemon/system/procfs.h"

/* Visits those that run now, parents first. The recorder and its helpers are left out. */
OP_MUST_CHECK struct op_error *family_each(const uint32_t *named, size_t count,
					   procfs_id_visitor *visit, void *state);

/* Tells members from strangers, in the records of a whole machine. A known process is a member. */
struct family {
	/* A command that becomes the first member with its exec, or 0. */
	uint32_t awaited;
	/* A member's fork may have been lost, so /proc is asked who a stranger's ancestors are. */
	bool lost_forks;
	/* The tgids of those that it was asked for since. */
	struct op_table strangers;
};

void family_init(struct family *family, uint32_t awaited);
void family_deinit(struct family *family);

void family_note_lost_forks(struct family *family);

/* Whether a sampled thread is a member's. A member whose fork was lost becomes known. */
OP_MUST_CHECK struct op_error *family_includes(struct family *family, struct processes *processes,
					       struct actor actor, bool *is_member);

#endif
