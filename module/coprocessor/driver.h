/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The co-processor driver's part in a run. All but the first are called under the run lock, and do
 * nothing unless a driver was registered and enabled when `buffer` was opened.
 */
#ifndef OP_COPROCESSOR_DRIVER_H
#define OP_COPROCESSOR_DRIVER_H

#include <linux/types.h>

struct dentry;

int op_coprocessor_create_files(struct dentry *root);

int op_coprocessor_open(void);
void op_coprocessor_close(void);
bool op_coprocessor_takes_part(void);

/* After a failure, nothing is left started. */
int op_coprocessor_start(bool *wants_cpus);
/* Stops in any case, and returns the sync hook's error. */
int op_coprocessor_stop(void);
void op_coprocessor_flush(void);

#endif
