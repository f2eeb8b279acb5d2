/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Follows processes and threads through their sideband records, and so knows what each had mapped
 * at the time of a sample. What no record has told, it asks the host. Whatever takes a record can
 * therefore return job_pending(), and is then to get the same record again.
 */
#ifndef OP_DAEMON_PROCESS_TRACKER_H
#define OP_DAEMON_PROCESS_TRACKER_H

#include "daemon/process/process_table.h"
#include "daemon/process/sample.h"
#include "daemon/source/source.h"
#include "libop/base/arena.h"

struct tracker {
	/* Its user sets these, and then calls tracker_init(). */
	const struct source *source;
	struct images *images;
	/* For notes, and for the host's answers on their way back to tracker_take_answer(). */
	struct record_sink sink;
	/* Whether resync_record_explains() holds for a record of that process which is deferred. */
	bool (*is_announced)(void *state, uint32_t tgid, const struct mapped_file *shown);

	/* Its user keeps this up to date: the source has yielded all records up to this time. */
	int64_t source_ns;
	/* The tracker waits for `source_ns` to grow. Its user clears this. */
	bool wants_records;

	struct process_table table;
	/* The questions that the host has yet to answer. */
	struct op_table questions;
	/* Sideband records were lost up to this time, so what was known before needs a resync. */
	int64_t gap_end_ns;
	int64_t swept_ns;
	/* How many threads were alive when the host was last asked about all of them. */
	size_t checked_threads;
	/* Each sample earns one, which bounds the share of our time that comparisons take. */
	int64_t comparison_credit;

	/*
	 * Where other programs' records come too, a known process is a member of the recording. The
	 * first is the command, from its exec on, and then this is 0.
	 */
	uint32_t awaited_command;
	/* The processes that were asked about for --user, or after a gap that may have lost forks.
	 */
	struct op_table verdicts;

	/* The code that the latest of the module's samples refers to. It holds no image. */
	struct address_space described_space;

	struct op_table cgroups;
	struct op_arena cgroup_paths;
	/* How many cgroups the host listed last, and when. */
	size_t listed_cgroups;
	int64_t cgroups_listed_ns;
};

void tracker_init(struct tracker *tracker);
void tracker_deinit(struct tracker *tracker);

/*
 * Takes the records of mappings, names, forks, exits, cgroups and gaps. `*is_member` is false for
 * one of another program.
 */
OP_MUST_CHECK struct op_error *tracker_take(struct tracker *tracker, const struct record *record,
					    bool *is_member);

/* For a RECORD_SAMPLE. Leaves `task->application` NULL for a sample that is not to be counted. */
OP_MUST_CHECK struct op_error *tracker_find_task(struct tracker *tracker,
						 const struct record *record, struct task *task);

/* Whether a record with this id is of a process that the recording follows. */
bool tracker_is_member(const struct tracker *tracker, struct sample_id id);

/* Whether records of the process may have been lost since it began, or was last read. */
bool tracker_has_missed(const struct tracker *tracker, const struct process *process);

/* Lets go of what has exited. Call it often: it works only now and then. */
OP_MUST_CHECK struct op_error *tracker_sweep(struct tracker *tracker, int64_t time_ns);

/* The rest is in questions.c. */

/* Has a job ask the host, unless one is at that already. Returns job_pending() or a failure. */
OP_NEW_ERROR struct op_error *tracker_ask(struct tracker *tracker, enum question question,
					  struct sample_id id);
#ifdef OP_NEVER_NULL
#define tracker_ask(...) OP_NEVER_NULL(tracker_ask(__VA_ARGS__))
#endif

OP_MUST_CHECK struct op_error *tracker_take_answer(struct tracker *tracker,
						   const struct record *record);

/* The subject is a tid, a tgid or 0, as the question needs. */
struct question_key {
	uint32_t question;
	uint32_t subject;
};

/* Whether a process of which no fork is known descends from a member, or is the target user's. */
struct verdict {
	uint32_t tgid;
	bool is_member;
	/* When the host looked. */
	int64_t read_ns;
};

struct cgroup {
	uint64_t id;
	const char *path;
	/* A capture gets only these, since the others would tell of other programs. */
	bool is_sampled;
};

/* The first path that is given for an id stays. */
OP_MUST_CHECK struct op_error *tracker_add_cgroup(struct tracker *tracker, uint64_t id,
						  const char *path);

#endif
