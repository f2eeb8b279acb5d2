/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Gives the records of the module's stream their meaning, whether it is live or replayed. */
#ifndef OP_DAEMON_SOURCE_MODULE_STREAM_H
#define OP_DAEMON_SOURCE_MODULE_STREAM_H

#include "daemon/source/source.h"

struct stream;

#define MOST_COUNTERS 64

struct stream_cookie {
	uint64_t value;
	/* It stands for a co-processor's image, which starts at that offset in the file. */
	bool is_for_unit;
	uint64_t embedded_offset;
	/* The file's path, inode and change time, where the stream has defined the cookie. */
	const char *path;
	uint64_t inode;
	int64_t changed_ns;
};

/* What differs between a live stream and a replayed one. */
struct stream_origin {
	struct source *source;
	unsigned int word_size;
	bool big_endian;
	/* It comes from the kernel that we run on. */
	bool is_live;
	/* The first time in the stream is put off to this one, unless it is 0. */
	int64_t first_time_ns;
	/* For each counter: its place in the source's list of events or OP_NONE, and its period. */
	struct {
		uint32_t event;
		uint64_t period;
	} counters[MOST_COUNTERS];

	/* Makes a cookie's image, starting with stream_cookie_create_image(). */
	struct op_error *(*open_cookie)(struct source *source, const struct stream_cookie *cookie,
					struct image **image);
	/* Optional. Sets up a kernel image: one at first, and another after each module load. */
	struct op_error *(*describe_kernel)(struct source *source, struct image *image);
};

/* Leaves no counter with an event. */
void stream_origin_clear_counters(struct stream_origin *origin);

/* Any number will do; the answer may be OP_NONE. */
uint32_t stream_origin_event(const struct stream_origin *origin, uint64_t counter);

OP_MUST_CHECK struct op_error *stream_cookie_create_image(const struct stream_cookie *cookie,
							  const char *path, struct image **image);

OP_MUST_CHECK struct op_error *stream_create(const struct stream_origin *origin,
					     struct stream **stream);
void stream_destroy(struct stream *stream);

/*
 * Takes the whole records at the start of `bytes`, and says in `used` how far they reach. After an
 * error, that is where the bad record starts.
 */
OP_MUST_CHECK struct op_error *stream_feed(struct stream *stream, const void *bytes, size_t size,
					   size_t *used);

/* No more callers will come for the last sample. */
OP_MUST_CHECK struct op_error *stream_end_trace(struct stream *stream);

/* Samples after the open second wait, since another CPU may still have some within it. */

/* Whether the open second is over at that time on CLOCK_MONOTONIC. */
bool stream_needs_drain(const struct stream *stream, int64_t time_ns);

/* Every CPU's samples up to that time have been fed, so they are counted. */
OP_MUST_CHECK struct op_error *stream_advance(struct stream *stream, int64_t time_ns);

/* Counts all that has been fed. */
OP_MUST_CHECK struct op_error *stream_finish(struct stream *stream);

/* Lets go of the anonymous memory that has not been sampled lately. */
void stream_sweep(struct stream *stream);

#endif
