/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds the file in which a process names its generated code, inside that process's namespaces. */
#ifndef OP_DAEMON_RUNTIME_RUNTIME_H
#define OP_DAEMON_RUNTIME_RUNTIME_H

#include "daemon/runtime/code_file.h"

struct runtime {
	uint32_t tgid;
	/* Its number in its own pid namespace. */
	uint32_t own_pid;
	uid_t user;
	/* On the wall clock. An older file is of an earlier process with that number. */
	int64_t started_ns;
	uint64_t start_ticks;
	/* Its /tmp, which we keep, since a map may be written at the very end. */
	int temporary_folder;
};

/*
 * `known_since_ns` is when, on the wall clock, we first heard of the process. With `saw_birth`,
 * that was its fork or its latest exec.
 */
void runtime_init(struct runtime *runtime, uint32_t tgid, int64_t known_since_ns, bool saw_birth);
void runtime_deinit(struct runtime *runtime);

bool runtime_is_alive(const struct runtime *runtime);

/* Sets `file->fd` if the process has such a file by now. An error means one not to be trusted. */
OP_MUST_CHECK struct op_error *runtime_find_file(const struct runtime *runtime,
						 struct code_file *file);

#endif
