/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds the file or anonymous memory that a user address lay in when its sample was taken. */
#ifndef OP_MAPPING_H
#define OP_MAPPING_H

struct op_cpu_buffer;
struct op_entry;

/* Takes the module parameter watch_mappings. */
int op_mapping_choose_watch(const char *policy);

/*
 * Looks up the user addresses of the current task's sample, or leaves them pending.
 * For the handler; NMI-safe.
 */
void op_mapping_look_up(struct op_cpu_buffer *buffer, struct op_entry *sample);

/* The rest is for the sync step, under its lock. */

/* Leaves no sample pending before `head`. Gives up on those that are still locked at `deadline`. */
void op_mapping_settle(struct op_cpu_buffer *buffer, unsigned long head, unsigned long deadline);

void op_mapping_start_watch(void);
/* Starts or stops the watch as needed, given the number of samples since the last call. */
void op_mapping_adapt_watch(unsigned long samples);
/* Settles every pending sample first. */
void op_mapping_stop_watch(void);

#endif
