/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Who holds which counter in this program, and whose scopes may overlap. */
#ifndef OP_COUNTERS_CONFLICT_H
#define OP_COUNTERS_CONFLICT_H

#include "libop/counters/objects.h"

struct op_claim {
	/* What is counted: two names for one event have the same key. */
	struct {
		const struct opscope_monitor *monitor;
		uint64_t words[1 + OP_CONFIG_WORDS];
	} key;
	const char *counter_name;
	enum opscope_scope scope;
	/* A CPU, a process or a thread. */
	int id;
	/* For a process or a thread, its process. */
	pid_t process;
	unsigned int flags;
	struct op_claim *next;
};

/* Resolves OPSCOPE_SELF, checks that the owner exists, and fills in the scope's members. */
OP_MUST_CHECK struct op_error *op_claim_set_scope(struct op_claim *claim, enum opscope_scope scope,
						  int id);

/* The claim must not move until it is dropped. */
OP_MUST_CHECK struct op_error *op_claim_take(struct op_claim *claim);

/* Does nothing to one that was not taken. */
void op_claim_drop(struct op_claim *claim);

#endif
