/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the kernel forbids the recorder and the symbolizer, beyond what their accounts lack. Each
 * call binds the calling thread and those that it starts later, and needs op_privilege_become()
 * first. A kernel without Landlock or seccomp leaves that part out.
 */
#ifndef OP_SANDBOX_SANDBOX_H
#define OP_SANDBOX_SANDBOX_H

#include "libop/base/error.h"

/* Each role is also refused all that the roles before it are refused. */
enum op_sandbox_role {
	/* A recorder without a broker: no network, new namespaces or typing into the terminal. */
	OP_SANDBOX_LONE_RECORDER,
	/* No new programs or counters, since the broker starts and opens those. */
	OP_SANDBOX_RECORDER,
	/* No signals, debugging, or changes to the permissions of files. */
	OP_SANDBOX_SYMBOLIZER,
};

OP_MUST_CHECK struct op_error *op_sandbox_limit_calls(enum op_sandbox_role role);

/* Enters an empty network namespace if there is no seccomp. Call it before giving up root. */
void op_sandbox_leave_network(void);

/*
 * Allows only reading below the paths in `readable`, which NULL ends, and writing to /dev/null and
 * below the open folders. A folder may be -1.
 */
OP_MUST_CHECK struct op_error *op_sandbox_confine_to(const char *const *readable,
						     const int *folders, size_t count);

OP_MUST_CHECK struct op_error *op_sandbox_forbid_writing(void);

/* Leaves this process no privilege, no network, nothing to write to, and that much more memory. */
OP_MUST_CHECK struct op_error *op_sandbox_confine_symbolizer(uint64_t most_bytes);

#endif
