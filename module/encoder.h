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

/*
 * The sample at the tail, with that many callers, and with the stack unless that is NULL. Their
 * files must have become cookies.
 */
bool op_encoder_write_sample(const struct op_cpu_buffer *buffer, unsigned int callers,
			     const struct op_user_stack *stack);
/* About how many bytes the stack adds to its sample. */
size_t op_encoder_stack_size(const struct op_user_stack *stack);
/* A flat sample that differs only in its address and time from the one that was just written. */
bool op_encoder_write_repeat(const struct op_cpu_buffer *buffer, const struct op_entry *sample);

bool op_encoder_write_losses(struct op_cpu_buffer *buffer);
bool op_encoder_write_module_loaded(void);

#endif
