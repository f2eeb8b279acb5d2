/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A stream gives one CPU's samples after another's, and the tally ends a second at the first sample
 * of a later one. So what lies beyond the tally's open second waits here, until every CPU's samples
 * of that second have come.
 */
#ifndef OP_DAEMON_SOURCE_MODULE_STREAM_ORDER_H
#define OP_DAEMON_SOURCE_MODULE_STREAM_ORDER_H

#include "daemon/aggregate/aggregator.h"

/* All zeros, but for `tally`, is an empty queue. */
struct stream_order {
	struct tally *tally;
	OP_VECTOR(struct queued_record *) records;
	size_t bytes;
	uint64_t next_serial;
};

/* What still waits is dropped. */
void stream_order_deinit(struct stream_order *order);

/* Whether the time, on CLOCK_MONOTONIC, is after the tally's open second. */
bool stream_order_is_early(const struct stream_order *order, int64_t time_ns);

/* As tally_sample() and tally_loss(). */
OP_MUST_CHECK struct op_error *stream_order_sample(struct stream_order *order,
						   const struct sample *sample);
OP_MUST_CHECK struct op_error *stream_order_loss(struct stream_order *order, int64_t time_ns,
						 uint32_t event, const char *cause,
						 uint64_t samples);

/* Counts, in order of time, what is not later than `time_ns`. */
OP_MUST_CHECK struct op_error *stream_order_release(struct stream_order *order, int64_t time_ns);

#endif
