/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The life of a run: set up when `buffer` is opened, started and stopped through `enable`. */
#ifndef OP_RUN_H
#define OP_RUN_H

#include <linux/mutex.h>
#include <linux/sizes.h>
#include <linux/time64.h>

#include "backend.h"

#define OP_MAX_BACKTRACE_DEPTH 1024
#define OP_DEFAULT_CPU_BUFFER_SIZE 8192
#define OP_LEAST_BUFFER_SIZE SZ_2K
#define OP_MOST_BUFFER_SIZE SZ_64M
#define OP_LEAST_TIMER_PERIOD (10 * NSEC_PER_USEC)
#define OP_MOST_TIMER_PERIOD NSEC_PER_SEC

/* What oprofilefs shows. It takes effect with the next run. */
struct op_settings {
	unsigned long buffer_size;
	unsigned long buffer_watershed;
	unsigned long cpu_buffer_size;
	unsigned long backtrace_depth;
	unsigned long stack_size;
	unsigned long timer_period;
	struct op_counter counters[OP_MAX_COUNTERS];
};

/* What is in effect. It changes only while no handler can run. */
struct op_run {
	const struct op_backend *backend;
	struct op_pmu pmu;
	/* A timer is counter 0, and counts nanoseconds. */
	struct op_counter counters[OP_STREAM_COUNTERS];
	unsigned int backtrace_depth;
	unsigned long stack_size;
	/* Sampling began at load, and no reader has come. */
	bool is_boot;
	/* Those samples are all still there. It changes under the sync lock, at any time. */
	bool holds_boot_samples;
	/* When they began, on CLOCK_MONOTONIC. */
	u64 boot_start_ns;
};

/* Held for each step of a run's life. It is taken before the sync lock. */
extern struct mutex op_run_lock;
extern struct op_settings op_settings;
extern struct op_run op_run;

/* Takes the back end if its hardware is there and really interrupts. */
int op_run_init(const struct op_backend *backend);
void op_run_deinit(void);

/* Starts sampling with no reader. The first that opens `buffer` gets those samples. */
int op_run_start_at_load(unsigned long count, unsigned long buffer_size);

int op_run_open(void);
void op_run_close(void);

int op_run_start(void);
/* Stops even if it returns an error. */
int op_run_stop(void);
/* Makes all earlier samples readable. */
void op_run_dump(void);
bool op_run_is_started(void);

/* Stores a setting, or returns -EBUSY while sampling. */
int op_run_change_setting(unsigned long *setting, unsigned long value);

#endif
