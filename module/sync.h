/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The sync step moves samples from the CPU buffers to the event buffer, and owns both. */
#ifndef OP_SYNC_H
#define OP_SYNC_H

#include "run.h"

/* How long one sync waits, in all, for address spaces that are being changed. */
#define OP_SYNC_TIMEOUT HZ

/* Covers the tails of the CPUs' and units' buffers, cookies, and the event buffer's writer. */
extern struct mutex op_sync_lock;

int op_sync_init(const struct op_settings *settings);
/* For the first reader after a boot: makes the room that it has asked for. */
int op_sync_resize(const struct op_settings *settings);
/* Clears op_run.holds_boot_samples, before the first of them is read. */
void op_sync_hand_over(void);
/* No handler may run any more. */
void op_sync_deinit(void);
void op_sync_set_mode(enum oprofile_sync_answer mode);

void op_sync_start(void);
/* Drains what is left, and wakes the reader. No handler may run any more. */
void op_sync_stop(void);

/* Drains the CPU buffers now, and wakes the reader. Does nothing without a reader. */
void op_sync_dump(void);

/* For when the reader has made room: drains what did not fit before. */
void op_sync_catch_up(void);

/* Asks for a sync soon. For the handler; NMI-safe. */
void op_sync_hurry(void);

#endif
