/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The processes and threads that are known, by number, until a little after their end. */
#ifndef OP_DAEMON_PROCESS_PROCESS_TABLE_H
#define OP_DAEMON_PROCESS_PROCESS_TABLE_H

#include "daemon/process/images.h"
#include "daemon/system/procfs.h"

/* One program's life in a process: an exec starts another. */
struct process {
	uint32_t tgid;
	/* Or 0. */
	uint32_t parent_tgid;
	unsigned int threads;
	/* When it was first known, and whether that was its fork or exec. */
	int64_t birth_ns;
	bool saw_birth;
	/* When the host was asked for its mappings. What happened before is in `space` already. */
	int64_t scanned_ns;
	/* The program that the host showed has run at least since this time. */
	int64_t running_since_ns;
	/* While tracker_has_missed() holds: up to when its records are whole, or 0. */
	int64_t followed_ns;
	struct image *application;
	/* It began with a fork, and not with an exec. */
	bool is_forked;
	/* Between an exec and its first mapping, which is the program. */
	bool awaits_program;
	/* Another process, or a later program of this one, has its number now. */
	bool superseded;
	/* Its mappings may be out of date, although no record of its own time was lost. */
	bool needs_resync;
	/* It has mapped one file where another was. */
	bool reuses_addresses;
	/* When it last mapped code, and when it was last compared with /proc. */
	int64_t mapped_ns;
	int64_t compared_ns;
	/* While it is being compared: the items of the host's answer, once that has come. */
	bool is_comparing;
	struct op_buffer shown;
	struct address_space space;
	/* How many mappings it had when the host was last asked for them. */
	size_t scanned_mappings;
	/* Its mappings may have placeholders, or anonymous memory that is still its parent's. */
	bool is_unsettled;
	/* What /proc showed at `scanned_ns`, while the records have not reached that time. */
	bool is_resyncing;
	struct address_space scanned_space;
	struct image *scanned_application;
};

struct thread {
	uint32_t tid;
	char name[THREAD_NAME_SIZE];
	struct process *process;
	/* Or 0. */
	int64_t exit_ns;
	/* `exit_ns` is from the kernel's record of the exit, and is no estimate. */
	bool saw_exit;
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

/* Replaces any process that had the number. It starts with the one thread `id`. */
OP_MUST_CHECK struct op_error *process_table_add_process(struct process_table *table,
							 struct sample_id id, const char *name,
							 struct thread **thread);

/* Frees the process's number. Its threads go with a later sweep. */
void process_table_retire(struct process_table *table, struct process *process);

/* Or NULL past the last. */
struct process *process_table_at(const struct process_table *table, size_t index);
struct thread *process_table_thread_at(const struct process_table *table, size_t index);

/* Lets go of the threads that exited a while ago, and of their processes. */
void process_table_sweep(struct process_table *table, int64_t now_ns);

/* The file's path may also be the kernel's name for anonymous memory. `*image` is borrowed. */
OP_MUST_CHECK struct op_error *process_map(struct process *process,
					   const struct process_table *table, struct images *images,
					   const struct mapped_file *file, struct image **image);

/* Makes the process's images final, or returns job_pending() while a file is being opened. */
OP_MUST_CHECK struct op_error *process_settle(struct process *process, struct images *images);

/* Makes it another program from that time on, with generated code of its own, unless it is younger.
 */
void process_renew(struct process *process, int64_t birth_ns, bool saw_birth);

void thread_rename(struct thread *thread, const char *name);

#endif
