/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How large the rings and the copies of stacks are. */
#ifndef OP_DAEMON_SOURCE_PERF_SIZES_H
#define OP_DAEMON_SOURCE_PERF_SIZES_H

#include "daemon/source/perf/perf.h"

struct perf_sizes {
	/* Each CPU's rings. */
	size_t account_ring;
	size_t switch_ring;
	size_t sample_ring;
	/* Of the user stack with each sample. 0 leaves the registers out too. */
	uint32_t copy;
	/* How long a ring holds out with the largest samples, or 0 if there is no telling. */
	int64_t ring_ns;
	/* All events are timers, so it never fills faster. */
	bool is_rate_sure;
};

/* For the source's events, with the rings halved so often for want of locked memory. */
struct perf_sizes perf_sizes_choose(const struct source *source, bool is_cpu_wide, size_t cpus,
				    uint32_t stack_limit, unsigned int halvings);

/* The copy that the settings ask for. */
uint32_t perf_sizes_wanted_copy(const struct settings *settings);

#endif
