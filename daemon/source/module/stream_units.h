/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A co-processor's units as a stream describes them, and the counting of their samples. */
#ifndef OP_DAEMON_SOURCE_MODULE_STREAM_UNITS_H
#define OP_DAEMON_SOURCE_MODULE_STREAM_UNITS_H

#include "daemon/source/module/stream.h"
#include "daemon/source/module/stream_order.h"
#include "libop/stream/decoder.h"

struct unit {
	/* Holds its application, which is NULL until the unit's first context. */
	struct task task;
	/* NULL for a context that has none. */
	struct image *image;
};

/* All zeros, but for `origin` and `order`, is a stream without a co-processor. */
struct stream_units {
	const struct stream_origin *origin;
	struct stream_order *order;
	uint32_t counter;
	/* Samples come in records of their own. */
	bool shares_run;
	/* Each sample is one word, and there are none of the CPUs. */
	bool has_word_samples;
	OP_VECTOR(struct unit) all;
};

void stream_units_deinit(struct stream_units *units);

/* Takes UNIT_FORM and SPU_PROFILING. */
OP_MUST_CHECK struct op_error *stream_units_describe(struct stream_units *units,
						     const struct op_stream_record *record);

/* NULL if the stream has announced no such unit. */
struct unit *stream_units_find(struct stream_units *units, uint64_t number);

/* Holds the two images. */
void unit_switch(struct unit *unit, struct task task, struct image *image);

/* Takes UNIT_SAMPLES and one-word samples. */
OP_MUST_CHECK struct op_error *stream_units_count(struct stream_units *units, int64_t time_ns,
						  const struct op_stream_record *record);

#endif
