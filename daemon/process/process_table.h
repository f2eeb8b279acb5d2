/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The processes and threads that are known, by number, until a little after their end. */
#ifndef OP_DAEMON_PROCESS_PROCESS_TABLE_H
#define OP_DAEMON_PROCESS_PROCESS_TABLE_H

#include "daemon/process/processes.h"

/* One program's life in a process: an exec starts another. */
struct process {
	uint32_t tgid;
	/* Or 0. */
	uint32_t parent_tgid;
	unsigned int threads;
	int64_t birth_ns;
	/* What happened before this is in `space` already. */
	int64_t scanned_ns;
	struct image *application;
	/* Between an exec and its first mapping, which is the program. */
	bool awaits_program;
	/* Another has its number now. */
	bool superseded;
	/* Its mappings may be out of date, although no record of its own time was lost. */
	bool needs_resync;
	/* It has mapped one file where another was. */
	bool reuses_addresses;
	/* When it last mapped code, and when it was last compared with /proc. */
	int64_t mapped_ns;
	int64_t compared_ns;
	struct address_space space;
	/* What /proc showed at `scanned_ns`, while the records have not reached that time. */
	bool is_resyncing;
	struct address_space scanned_space;
	struct image *scanned_application;
};

struct thread {
	struct task task;
	struct process *process;
	int64_t exit_ns;
};

/* Threads own their processes. */
struct process_table {
	struct op_table by_tgid, by_tid;
};

void process_table_init(struct process_table *table);
void process_table_deinit(struct process_table *table);

/* Or NULL. */
struct process *process_table_process(const struct process_table *table, uint32_t tgid);
struct thread *process_table_thread(const struct process_table *table, uint32_t tid);

/* Replaces any thread that had the number. */
OP_MUST_CHECK struct op_error *process_table_add_thread(struct process_table *table,
							struct process *process, uint32_t tid,
							const char *name, struct thread **thread);

/* Replaces any process that had the number. It starts with the one thread `actor`. */
OP_MUST_CHECK struct op_error *process_table_add_process(struct process_table *table,
							 struct actor actor, const char *name,
							 struct thread **thread);

/* Frees the process's number. Its threads go with a later sweep. */
void process_table_retire(struct process_table *table, struct process *process);

/* Or NULL past the last. */
struct process *process_table_at(const struct process_table *table, size_t index);

/* Lets go of the threads that exited a while ago, and of their processes. */
void process_table_sweep(struct process_table *table, int64_t now_ns);

void thread_rename(struct thread *thread, const char *name);

#endif
