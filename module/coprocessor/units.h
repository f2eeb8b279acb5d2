/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Each unit has a ring of switches and samples, in the order in which its driver reported them. The
 * sync step moves them to the event buffer, so no sample can pass the switch before or after it.
 */
#ifndef OP_COPROCESSOR_UNITS_H
#define OP_COPROCESSOR_UNITS_H

#include "oprofile_coprocessor.h"

/* These pairs nest, and are called under the run lock. */

int op_units_init(const struct oprofile_coprocessor *driver);
void op_units_deinit(void);

int op_units_open(unsigned long capacity);
/* Writes what still fits, and counts the rest as lost. */
void op_units_close(void);

void op_units_start(void);
void op_units_stop(void);

/* For the sync step, under its lock. Returns whether nothing is left waiting for room. */
bool op_units_drain(bool may_drop);

/* For a new reader. */
void op_units_forget_losses(void);

#endif
