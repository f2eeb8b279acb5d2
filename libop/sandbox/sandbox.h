/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the kernel forbids the recorder and the image reader, beyond what their accounts lack. Each
 * call binds the calling thread and those that it starts later, and needs op_privilege_become()
 * first. A kernel without Landlock or seccomp leaves that part out.
 */
#ifndef OP_SANDBOX_SANDBOX_H
#define OP_SANDBOX_SANDBOX_H

#include "libop/base/error.h"

enum op_sandbox_role {
	/* No network, no new namespaces, no typing into the terminal. */
	OP_SANDBOX_LONE_RECORDER,
	/* Nor programs or counters, for which it has the opener. */
	OP_SANDBOX_RECORDER,
	/* Nor signals, debugging, or changes to the rights of files. */
	OP_SANDBOX_READER,
};

OP_MUST_CHECK struct op_error *op_sandbox_limit_calls(enum op_sandbox_role role);

/* For root, before it gives that up: takes the network away where seccomp cannot. */
void op_sandbox_leave_network(void);

/* Reading the kernel's own files, and writing below these folders, of which any may be -1. */
OP_MUST_CHECK struct op_error *op_sandbox_confine_to(const int *folders, size_t count);

OP_MUST_CHECK struct op_error *op_sandbox_forbid_writing(void);

#endif
