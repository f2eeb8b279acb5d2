/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Follows the system's processes and threads from a time-ordered account of their forks, execs,
 * mappings and exits, and so places an address in the image that held it at that time.
 */
#ifndef OP_DAEMON_PROCESS_PROCESSES_H
#define OP_DAEMON_PROCESS_PROCESSES_H

#include "daemon/aggregate/aggregator.h"
#include "daemon/process/address_space.h"
#include "daemon/process/image_set.h"

struct processes;

/* Who did something, and when on CLOCK_MONOTONIC. */
struct actor {
	uint32_t tgid;
	uint32_t tid;
	int64_t time_ns;
};

/* An address as a CPU saw it. */
struct raw_frame {
	uint64_t address;
	enum {
		IN_USER_SPACE,
		IN_KERNEL,
		IN_HYPERVISOR,
		IN_GUEST,
		/* It stands for work that was counted, but of which no sample was taken. */
		NOT_SAMPLED
	} where;
};

OP_MUST_CHECK struct op_error *processes_create(struct tally *tally, struct processes **processes);
void processes_destroy(struct processes *processes);

/* Takes a running process's present state from /proc. What it did earlier is then ignored. */
OP_MUST_CHECK struct op_error *processes_scan(struct processes *processes, uint32_t tgid);
OP_MUST_CHECK struct op_error *processes_scan_all(struct processes *processes);

/*
 * Records are missing from here until now. Each process is read from /proc again when it is next
 * sampled, and until that moment only the mappings that /proc confirms are used.
 */
void processes_doubt(struct processes *processes);

/* Whether a record that has not been taken yet explains why /proc shows that file there. */
typedef bool processes_change_finder(void *state, uint32_t tgid, const struct mapped_file *shown);

/* No record tells of mremap, so from now on busy processes are compared with /proc. */
void processes_watch_for_moved_code(struct processes *processes,
				    processes_change_finder *is_announced, void *state);

bool processes_is_known(const struct processes *processes, uint32_t tgid);

/* A process that is not followed has been given the number. */
void processes_forget(struct processes *processes, struct actor actor);

/* Follows a process whose beginning was lost. */
OP_MUST_CHECK struct op_error *processes_adopt(struct processes *processes, struct actor actor);

typedef void processes_visitor(void *state, uint32_t tgid, const char *name);

/* The first thread of each process that is still running. */
void processes_each_running(const struct processes *processes, processes_visitor *visit,
			    void *state);

OP_MUST_CHECK struct op_error *processes_fork(struct processes *processes, struct actor parent,
					      struct actor child);
OP_MUST_CHECK struct op_error *processes_exec(struct processes *processes, struct actor actor);
OP_MUST_CHECK struct op_error *processes_rename(struct processes *processes, struct actor actor,
						const char *name);
/* The file's path may also be the kernel's name for anonymous memory. */
OP_MUST_CHECK struct op_error *processes_map(struct processes *processes, struct actor actor,
					     const struct mapped_file *file);
/* A function that the kernel has generated, or with a NULL name, freed. */
OP_MUST_CHECK struct op_error *processes_kernel_code(struct processes *processes, uint64_t start,
						     uint32_t size, const char *name);
/*
 * The kernel also announces an exit when it takes a process's own events away, in the exec of a
 * setuid or unreadable program. Then this returns the program's name, and otherwise NULL.
 */
const char *processes_exit(struct processes *processes, struct actor actor);
bool processes_has_exited(const struct processes *processes, struct actor actor);

/* What a sampled thread has mapped, until the next call that takes a record. */
OP_MUST_CHECK struct op_error *processes_address_space(struct processes *processes,
						       struct actor actor,
						       const struct address_space **space);

/* The same if the process is known, and otherwise NULL. It may be out of date. */
const struct address_space *processes_known_space(const struct processes *processes, uint32_t tgid);

/*
 * Counts the sample, filling in its task and, from `depth` raw ones, its frames. `cgroup` is NULL,
 * or stays as it is until the slice ends.
 */
OP_MUST_CHECK struct op_error *processes_sample(struct processes *processes, struct actor actor,
						const char *cgroup, const struct raw_frame *frames,
						struct sample *sample);

/* Lets go of what has exited. Call it often: it works only now and then. */
void processes_sweep(struct processes *processes, int64_t now_ns);

#endif
