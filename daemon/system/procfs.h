/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What /proc says of running processes. One that has gone, or is closed to us, has nothing. */
#ifndef OP_DAEMON_SYSTEM_PROCFS_H
#define OP_DAEMON_SYSTEM_PROCFS_H

#include "daemon/system/broker.h"

#define THREAD_NAME_SIZE 16

enum procfs_state {
	PROCFS_GONE,
	PROCFS_KERNEL_THREAD,
	PROCFS_RUNNING
};

/* A process whose threads have all exited has gone, whether or not it has been waited for. */
enum procfs_state procfs_process_state(uint32_t tgid);

/* The process is past running its own code, but may still hold its files. */
bool procfs_is_exiting(uint32_t tgid);

/* Whether a signal or a debugger has stopped the process. */
bool procfs_is_stopped(uint32_t tgid);
bool procfs_thread_is_blocked(uint32_t tgid, uint32_t tid);

/* 0 for a process that has gone, or has no parent in our pid namespace. */
uint32_t procfs_parent_of(uint32_t tgid);

/* A time on CLOCK_BOOTTIME by which the thread had started, or 0 if it has gone. */
int64_t procfs_thread_start_ns(uint32_t tgid, uint32_t tid);

bool procfs_thread_name(uint32_t tgid, uint32_t tid, char name[THREAD_NAME_SIZE]);

struct procfs_identity {
	/* The process's number in its own pid namespace. */
	uint32_t own_pid;
	/* Who owns the files that it creates. */
	uid_t user;
	/* When it started, since boot. This tells it from a later process with the same number. */
	uint64_t start_ticks;
};

/* False when the process has gone. */
bool procfs_identity_of(uint32_t tgid, struct procfs_identity *identity);

/* The process that a thread belongs to. */
OP_MUST_CHECK struct op_error *procfs_tgid_of(uint32_t tid, uint32_t *tgid);

typedef struct op_error *procfs_id_visitor(void *state, uint32_t id);
typedef struct op_error *procfs_mapping_visitor(void *state, const struct mapped_file *file,
						bool is_program);

OP_MUST_CHECK struct op_error *procfs_each_process(procfs_id_visitor *visit, void *state);
OP_MUST_CHECK struct op_error *procfs_each_thread(uint32_t tgid, procfs_id_visitor *visit,
						  void *state);
/* Visits `tgids` and all their descendants, parents first. The recorder's own are left out. */
OP_MUST_CHECK struct op_error *procfs_each_descendant(const uint32_t *tgids, size_t count,
						      procfs_id_visitor *visit, void *state);

/* Visits the process's executable mappings. `is_program` needs `finds_program`. */
OP_MUST_CHECK struct op_error *procfs_each_mapping(uint32_t tgid, bool finds_program,
						   procfs_mapping_visitor *visit, void *state);

/* In any other pid namespace, every task outside it has the idle task's number, 0. */
bool procfs_is_initial_pid_namespace(void);

#endif
