/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Writes samples to the event buffer, with whatever context the reader does not have yet. For the
 * sync step, under its lock. What returns false found the buffer too full, and can be tried again.
 */
#ifndef OP_ENCODER_H
#define OP_ENCODER_H

#include "cpu_buffer.h"

/* For a new reader. */
void op_encoder_init(void);

/* The next sample starts a batch, and so states its whole context. */
void op_encoder_begin_batch(void);
void op_encoder_task_changed(void);

/* The sample at the tail, with that many callers. Their files must have become cookies. */
bool op_encoder_write_sample(const struct op_cpu_buffer *buffer, unsigned int callers);
bool op_encoder_write_losses(struct op_cpu_buffer *buffer);
bool op_encoder_write_module_loaded(void);

#endif
