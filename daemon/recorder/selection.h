/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Whom operf's options select: --pid, --user or --cgroup. */
#ifndef OP_DAEMON_RECORDER_SELECTION_H
#define OP_DAEMON_RECORDER_SELECTION_H

#include "daemon/source/source.h"

/* All zeros selects the whole system. */
struct selection {
	OP_VECTOR(uint32_t) pids;
	/* As it was typed, or NULL. */
	const char *user_name;
	uid_t user;
	char *cgroup;
	struct op_buffer description;
};

void selection_deinit(struct selection *selection);

/* Each takes the value of its option. */
OP_MUST_CHECK struct op_error *selection_add_pids(struct selection *selection, const char *list);
OP_MUST_CHECK struct op_error *selection_set_user(struct selection *selection, const char *name);
OP_MUST_CHECK struct op_error *selection_set_cgroup(struct selection *selection, const char *path);

/* Call it once. The target borrows from the selection. */
OP_MUST_CHECK struct op_error *selection_make_target(struct selection *selection,
						     struct source_target *target);

#endif
