/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The life of a run: set up when `buffer` is opened, started and stopped through `enable`. */
#ifndef OP_RUN_H
#define OP_RUN_H

#include <linux/mutex.h>

#include "backend.h"

#define OP_MAX_BACKTRACE_DEPTH 1024

/* What oprofilefs shows. It takes effect with the next run. */
struct op_settings {
	unsigned long buffer_size;
	unsigned long buffer_watershed;
	unsigned long cpu_buffer_size;
	unsigned long backtrace_depth;
	struct op_counter counters[OP_MAX_COUNTERS];
};

/* What is in effect. It changes only while no handler can run. */
struct op_run {
	const struct op_backend *backend;
	struct op_pmu pmu;
	struct op_counter counters[OP_MAX_COUNTERS];
	unsigned int backtrace_depth;
};

/* Held for each step of a run's life. It is taken before the sync lock. */
extern struct mutex op_run_lock;
extern struct op_settings op_settings;
extern struct op_run op_run;

/* Takes the back end if its hardware is there and really interrupts. */
int op_run_init(const struct op_backend *backend);
void op_run_deinit(void);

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
