/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds the file or anonymous memory that a user address lay in when its sample was taken. */
#ifndef OP_MAPPING_H
#define OP_MAPPING_H

#include <linux/mm.h>

struct op_cpu_buffer;
struct op_entry;

/* Takes the module parameter watch_mappings. */
int op_mapping_choose_watch(const char *policy);

/* False where every user sample would be lost: it needs the watch, and there is none. */
bool op_mapping_can_look_up(void);

/*
 * Takes the current task's mmap lock if that needs no waiting. Releasing the lock may wake a
 * waiter, which takes a spinlock that an NMI could have interrupted. On PREEMPT_RT, the lock is
 * built on one that sleeps. mmap_read_trylock()'s tracepoints would cost more than a whole sample.
 */
static inline bool op_mapping_try_lock(void)
{
	return !in_nmi() && !IS_ENABLED(CONFIG_PREEMPT_RT) &&
	       down_read_trylock(&current->mm->mmap_lock);
}

/*
 * Looks up the user addresses of the current task's sample and releases the lock, or without the
 * lock leaves them pending. For the handler; NMI-safe.
 */
void op_mapping_look_up(struct op_cpu_buffer *buffer, struct op_entry *sample, bool is_locked);

/* The rest is for the sync step, under its lock. */

/* Leaves no sample pending before `head`. Gives up on those that are still locked at `deadline`. */
void op_mapping_settle(struct op_cpu_buffer *buffer, unsigned long head, unsigned long deadline);

void op_mapping_start_watch(void);
/* Starts or stops the watch as needed, given the number of samples since the last call. */
void op_mapping_adapt_watch(unsigned long samples);
/* Settles every pending sample first. */
void op_mapping_stop_watch(void);
/* After a stop, a probe may still be looking at the CPU buffers. This waits until none is. */
void op_mapping_await_probes(void);

#endif
