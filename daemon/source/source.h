/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where samples come from. Nothing after the tally knows which source ran. */
#ifndef OP_DAEMON_SOURCE_SOURCE_H
#define OP_DAEMON_SOURCE_SOURCE_H

#include "daemon/aggregate/aggregator.h"
#include "libop/events/catalog.h"

struct source;

enum read_extent {
	READ_AT_HAND,
	/* Every sample that has been taken so far, or its loss. */
	READ_EVERYTHING,
};

struct source_ops {
	/* Optional. Privilege is gone, so threads may start. A command has not been let go yet. */
	struct op_error *(*confined)(struct source *source);
	struct op_error *(*start)(struct source *source);
	/* What was sampled until then can still be read. */
	struct op_error *(*stop)(struct source *source);
	/* Passes samples to the tally in time order, without waiting for more. */
	struct op_error *(*read)(struct source *source, enum read_extent extent);
	/* Optional. All that was read has been committed, and the committer is idle. */
	struct op_error *(*flushed)(struct source *source);
	/* Frees the structure around this one, too. */
	void (*destroy)(struct source *source);
};

/* The first member of each source's own structure. */
struct source {
	const struct source_ops *ops;
	struct tally *tally;
	const struct settings *settings;
	/* Of the events without a count. */
	uint32_t frequency;
	/* Readable when there is something to read soon, or -1. */
	int poll_fd;
	/* Unless 0, when on CLOCK_MONOTONIC it is to be read all the same. */
	int64_t due_ns;
	/* Samples come from the moment that a command runs, and do not wait for `start`. */
	bool starts_by_itself;

	struct op_catalog *catalog;
	/* The events as they were asked for, and as the session describes them. */
	op_event_list requested;
	OP_VECTOR(struct op_stored_event) events;
	/* The machine and the source. Start times of zero mean now. */
	struct op_run run;
	struct op_arena texts;
};

/* For the daemon: the module or perf_event, as the settings and this machine allow. */
OP_MUST_CHECK struct op_error *source_open_system_wide(struct tally *tally, struct source **source);

void source_destroy(struct source *source);
OP_DEFINE_AUTO(struct source, source_destroy)

/* Such as "module (armv7 back end)". */
void source_describe(const struct source *source, struct op_buffer *text);
/* Such as "CPU_CLOCK at 997 Hz, page-faults:1000:0:1:1". */
void source_describe_events(const struct source *source, struct op_buffer *text);

/* The rest is for the sources themselves. */

/* Returns a zeroed structure of `size` bytes that starts with a struct source, or NULL. */
void *source_allocate(size_t size, const struct source_ops *ops, struct tally *tally);

/* Parses the settings' events, or `fallback` when there are none, into `requested`. */
OP_MUST_CHECK struct op_error *source_parse_events(struct source *source, const char *fallback,
						   unsigned int flags);

/* Fills `events` from `requested`. An event without a count has `frequency`. */
OP_MUST_CHECK struct op_error *source_store_events(struct source *source);

OP_MUST_CHECK struct op_error *source_keep(struct source *source, const char *text,
					   const char **kept);

/* Fills in `run` for the machine that we run on, and for the catalogue's CPU type. */
OP_MUST_CHECK struct op_error *source_describe_machine(struct source *source);

#endif
