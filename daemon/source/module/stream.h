/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Turns the module's event stream into records, whether the stream is live or replayed. */
#ifndef OP_DAEMON_SOURCE_MODULE_STREAM_H
#define OP_DAEMON_SOURCE_MODULE_STREAM_H

#include "daemon/source/source.h"

#define MOST_COUNTERS 64

/* What a stream does not say of itself. */
struct stream_form {
	unsigned int word_size;
	bool big_endian;
	/* The first time in the stream is put off to this one, unless this is 0. */
	int64_t first_time_ns;
	struct stream_counter {
		bool is_used;
		/* Its place in the source's list of events. */
		uint32_t event;
		uint64_t period;
	} counters[MOST_COUNTERS];
};

struct stream;

/* The records go to the source's sink. Unless that is a live source, they include its progress. */
OP_MUST_CHECK struct op_error *
stream_create(const struct source *source, const struct stream_form *form, struct stream **stream);
void stream_destroy(struct stream *stream);

/*
 * Takes the whole records at the start of `bytes`, and says in `used` how far they reach. After an
 * error, that is where the bad record starts.
 */
OP_MUST_CHECK struct op_error *stream_feed(struct stream *stream, const void *bytes, size_t size,
					   size_t *used);

/* No more callers will come for the last sample, so it can be yielded. */
OP_MUST_CHECK struct op_error *stream_end_trace(struct stream *stream);

/* That of the latest samples. */
int64_t stream_time_ns(const struct stream *stream);

/* Tells of the stacks that were lost and the periods that were stretched since the last call. */
OP_MUST_CHECK struct op_error *stream_put_notes(struct stream *stream);

#endif
