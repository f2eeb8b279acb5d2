/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The one place that calls perf_event_open, and says in plain words why the kernel refused. */
#ifndef OP_COUNTERS_PERF_H
#define OP_COUNTERS_PERF_H

#include <linux/perf_event.h>
#include <sys/types.h>

#include "libop/events/catalog.h"

#define OP_PRECISE_BEST (-1)

/* The software event that counts nothing. */
extern const struct op_encoding op_perf_dummy;

/* Has room for config3 (Linux 6.3) behind the 128 bytes that older headers know. */
union op_perf_attr {
	struct perf_event_attr attr;
	uint64_t words[128 / sizeof(uint64_t) + 1];
};

struct op_perf_request {
	const struct op_event *event;
	/*
	 * All but the type, the configs, the exclude bits and precise_ip, which come from the
	 * event. It samples if sample_period or sample_freq is set.
	 */
	struct perf_event_attr attr;
	/* 0 to 3, or OP_PRECISE_BEST for the highest that opens. Only sampled hardware has any. */
	int precise;
	/* Set by each open that succeeds: all that the kernel was given. */
	union op_perf_attr opened;
};

/*
 * Opens the event, close-on-exec, for a thread (0 is the caller, -1 all) on one CPU. `*fd` is -1,
 * without an error, when the event is not on that CPU or the CPU is offline. A thread that has
 * gone gives an error whose number is ESRCH. The soft limit on descriptors is raised as needed.
 */
OP_MUST_CHECK struct op_error *op_perf_open(struct op_perf_request *request, pid_t thread, int cpu,
					    int *fd);

/* The one of the event's encodings that is for that CPU, or NULL. */
const struct op_encoding *op_perf_encoding_on(const struct op_event *event, int cpu);

/* Fails, with the reason, for an event that has no encodings. */
OP_MUST_CHECK struct op_error *op_perf_check_encoded(const struct op_event *event);

/* Like op_perf_open() for one of the event's encodings, where `cpu` may be -1 for any. */
OP_MUST_CHECK struct op_error *op_perf_open_encoding(struct op_perf_request *request,
						     const struct op_encoding *encoding,
						     pid_t thread, int cpu, int *fd);

/*
 * Where the caller may measure user mode only and the spec did not ask for the kernel, clears
 * `event->kernel` and returns true, so that the caller can say so.
 */
bool op_perf_drop_kernel_if_denied(struct op_event *event);

/*
 * On a machine with several kinds of core, takes out those whose driver has no code for a portable
 * event. Afterwards `event->partial` tells whether the user needs op_event_append_partial_note().
 */
OP_MUST_CHECK struct op_error *op_perf_drop_absent_cores(struct op_catalog *catalog,
							 struct op_event *event);

enum op_pmu_owner {
	OP_PMU_OF_KERNEL_OR_NONE,
	/* An ARMv7 PMU that oprofile.ko drives, and one that no driver has taken. */
	OP_PMU_OF_MODULE,
	OP_PMU_UNCLAIMED,
};

/* Whether the machine has a PMU that perf_event cannot reach. */
enum op_pmu_owner op_perf_pmu_owner(void);

/* The value of kernel.perf_event_paranoid, or 2 if it cannot be read. */
int op_perf_paranoid(void);

/* Whether the kernel lets the caller count, or sample, the event. It opens it and closes it. */
OP_MUST_CHECK struct op_error *op_perf_try(const struct op_event *event, bool sampling);

/*
 * The name of the event to sample when the user named none: cycles if their counter really
 * interrupts, which takes a fraction of a millisecond to see, and otherwise OP_CLOCK_EVENT.
 */
const char *op_perf_default_event(struct op_catalog *catalog);

#endif
