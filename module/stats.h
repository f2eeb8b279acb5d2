/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The figures under stats/. All can be counted from any context. */
#ifndef OP_STATS_H
#define OP_STATS_H

#include <linux/atomic.h>
#include <linux/percpu.h>

#include "oprofile_abi.h"

struct dentry;

#define OP_COUNT_CAUSE(name, number, text) +1
/* Causes are numbered from 1. */
#define OP_LOSS_CAUSE_LIMIT (1 OPROFILE_LOSS_CAUSES(OP_COUNT_CAUSE))

struct op_cpu_stats {
	atomic_long_t received;
	atomic_long_t lost_overflow;
	atomic_long_t invalid_address;
	atomic_long_t backtrace_aborted;
	atomic_long_t stack_lost;
	atomic_long_t filtered;
	atomic_long_t throttled;
};

struct op_stats {
	/* The causes that op_cpu_stats does not have. */
	atomic_long_t lost[OP_LOSS_CAUSE_LIMIT];
	atomic_long_t backtrace_unmapped;
	atomic_long_t watch_searched;
};

struct op_unit_stats {
	atomic_long_t received;
	atomic_long_t lost[OP_LOSS_CAUSE_LIMIT];
	/* Since the module was loaded: a context can outlast a run. */
	atomic_long_t maps_built;
	atomic_long_t maps_freed;
};

DECLARE_PER_CPU(struct op_cpu_stats, op_cpu_stats);
extern struct op_stats op_stats;
extern struct op_unit_stats op_unit_stats;

void op_stats_count_loss(unsigned int cpu, enum oprofile_loss_cause cause);
void op_stats_reset(void);
void op_stats_report_throttling(void);
int op_stats_create_files(struct dentry *root);

#endif
