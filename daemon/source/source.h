/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Where records come from: perf_event, the kernel module, or a file. A source can start, stop, give
 * the next batch of records, and be destroyed. It knows nothing of what becomes of the records.
 */
#ifndef OP_DAEMON_SOURCE_SOURCE_H
#define OP_DAEMON_SOURCE_SOURCE_H

#include "daemon/source/record.h"
#include "daemon/system/jobs.h"
#include "libop/base/arena.h"
#include "libop/events/catalog.h"

#define DEFAULT_FREQUENCY 997
#define DEEPEST_CALL_GRAPH (MAX_STACK_DEPTH - 1)
#define LARGEST_STACK_SIZE (1 << 20)

/* What to sample. All zeros is the defaults. */
struct source_options {
	OP_VECTOR(const char *) events;
	uint32_t frequency;
	/* "0" to "3", "best", or NULL. */
	const char *precise;
	/* The most callers. */
	uint32_t callgraph;
	/* --unwind=fp */
	bool trusts_frame_pointers;
	uint32_t stack_size;
	bool off_cpu;
	uint32_t buffer_size;
	uint32_t buffer_watershed;
	uint32_t cpu_buffer_size;
};

/* --off-cpu implies stacks: without its callers, every wait would be in the scheduler. */
static inline uint32_t source_callgraph(const struct source_options *options)
{
	return options->callgraph || !options->off_cpu ? options->callgraph : DEEPEST_CALL_GRAPH;
}

/* Whom to sample. All zeros is the whole system. */
struct source_target {
	enum {
		TARGET_SYSTEM,
		/* Running processes with all their threads and descendants. */
		TARGET_PROCESSES,
		/* A child that has yet to exec. It is sampled from its exec on. */
		TARGET_COMMAND,
	} kind;
	/* A command has one. They must outlive the source. */
	const uint32_t *pids;
	size_t pid_count;
	/* With TARGET_PROCESSES: `pids` are this user's, whose later processes are sampled too. */
	bool has_user;
	uid_t user;
	/* With TARGET_SYSTEM: unless NULL, only this cgroup and those below it are sampled. */
	const char *cgroup;
	/* Events follow the tasks even where they could be opened on the CPUs. */
	bool per_task;
	/* For the session, or NULL. */
	const char *description;
};

enum read_extent {
	READ_AT_HAND,
	/* The same, but once the sink `has_backlog`, the read may end with job_pending(). */
	READ_UNTIL_BACKLOG,
	/* Every sample that has been taken so far, or its loss. */
	READ_EVERYTHING,
};

struct source;

struct source_ops {
	/* A file is neither started nor stopped, and leaves these two NULL. */
	struct op_error *(*start)(struct source *source);
	/* What was sampled until then can still be read. */
	struct op_error *(*stop)(struct source *source);
	/* Puts the next batch of records into `sink`, without waiting for more. */
	struct op_error *(*read)(struct source *source, enum read_extent extent);
	/* Releases all but the common part, which source_destroy() then frees. */
	void (*deinit)(struct source *source);
	/* Optional. Describes the source from bytes that anyone can craft, once root is given up.
	 */
	struct op_error *(*prepare)(struct source *source);
};

/* The first member of each source's own structure. */
struct source {
	const struct source_ops *ops;
	const struct source_options *options;
	struct source_target target;

	/* Its user sets these three before the first start. */
	struct record_sink sink;
	/* Takes the sink's state, and tells whether the sink has to keep copies of records. */
	bool (*has_backlog)(const void *state);
	struct jobs *jobs;

	/* What the source has to say of itself, once it is open. */
	enum {
		SOURCE_OF_PERF_EVENT,
		SOURCE_OF_MODULE,
		SOURCE_OF_FILE
	} kind;
	/* The machine. Start times of zero mean now. */
	struct op_run run;
	/* Unless 0: it holds samples from this time on, which were taken before its first start. */
	int64_t backlog_since_ns;
	/* The events as they were asked for, and as the session describes them. */
	op_event_list requested;
	OP_VECTOR(struct op_stored_event) events;
	/* What it needs of the broker. */
	struct broker_grants grants;
	/* Its records have the bytes of stacks. */
	bool copies_stacks;
	/* Records of processes that are not the target's come too. */
	bool sees_other_programs;
	/* Some events are inherited from task to task, and the kernel can take those away. */
	bool follows_tasks;
	/* Readable when there is something to read soon, or -1. */
	int poll_fd;
	/* Its buffers fill within milliseconds, as they do with copies of stacks. */
	bool is_urgent;
	/* For how long after a read `poll_fd` may be ignored. */
	int rest_ms;

	/* During a read: a buffer is filling up, so the sink had better copy now and work later. */
	bool is_behind;

	/* The rest is the source's own. The frequency is that of the events without a count. */
	uint32_t frequency;
	struct op_catalog *catalog;
	struct op_arena texts;
};

/* module/module.h and file/manifest.h have the other two sources. */
OP_MUST_CHECK struct op_error *perf_source_open(const struct source_options *options,
						const struct source_target *target,
						struct source **source);

/*
 * Call it before each start. In between, the pipeline reads the running processes from the host,
 * so that no change to a process falls between that reading and the first sample.
 */
OP_MUST_CHECK struct op_error *perf_source_start_sideband(struct source *source);

/* Tells the source what wait4() gave for its command. Call it before the source is stopped. */
void perf_source_set_command_time(struct source *source, int64_t cpu_ns);

void source_destroy(struct source *source);
OP_DEFINE_AUTO(struct source, source_destroy)

/* Such as "module (armv7 back end)". */
void source_describe(const struct source *source, struct op_buffer *text);

/* Such as "CPU_CLOCK at 997 Hz, page-faults:1000:0:1:1". */
void source_describe_events(const struct source *source, struct op_buffer *text);

/* The place of OFF_CPU in a live source's list of events, or OP_NONE. */
static inline uint32_t source_off_cpu_event(const struct source *source)
{
	return source->options->off_cpu ? (uint32_t)source->events.count - 1 : OP_NONE;
}

/* The rest is for the sources themselves. */

/* Returns a zeroed structure of `size` bytes that starts with a struct source, or NULL. */
void *source_allocate(size_t size, const struct source_ops *ops,
		      const struct source_options *options);

/* Parses the options' events, or `fallback` when there are none, into `requested`. */
OP_MUST_CHECK struct op_error *source_parse_events(struct source *source, const char *fallback,
						   unsigned int flags);

/* Fills `events` from `requested`. An event without a count has `frequency`. */
OP_MUST_CHECK struct op_error *source_store_events(struct source *source);

/* Fills in `run` for the machine that we run on, and for the catalogue's CPU type. */
OP_MUST_CHECK struct op_error *source_describe_machine(struct source *source);

/* Puts a RECORD_PROGRESS. */
OP_MUST_CHECK struct op_error *source_put_progress(const struct source *source, int64_t time_ns);

#endif
