/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The ring of words that the reader of `buffer` gets.
 *
 * The one writer, which holds the sync lock, adds any number of records and then commits them. If
 * they did not all fit, none of them is kept, so the reader never sees part of a record.
 */
#ifndef OP_EVENT_BUFFER_H
#define OP_EVENT_BUFFER_H

#include <linux/poll.h>

#include "oprofile_abi.h"

struct module;

/* Call it again to make room for `size` words beyond those held. None may have been read. */
int op_event_buffer_init(unsigned long size, unsigned long watershed);
void op_event_buffer_deinit(void);

void op_event_buffer_add(unsigned long word);
/* The start of a classic record; its payload words follow. */
void op_event_buffer_add_code(enum oprofile_code code);
void op_event_buffer_add_extended(enum oprofile_code code, const void *payload, size_t size,
				  const void *tail, size_t tail_size);
bool op_event_buffer_commit(void);

/* Checks, adds and commits another driver's words, as oprofile_add_records() describes. */
int op_event_buffer_add_foreign(const unsigned long *words, size_t count);

bool op_event_buffer_is_empty(void);

/* Whether so many bytes leave a quarter of the buffer free, which is for samples without stacks. */
bool op_event_buffer_can_spare(size_t bytes);

/* Makes 0 of each held address in the module's code. No reader may be running. */
void op_event_buffer_erase_addresses(const struct module *module);

/* Ends the reader's wait, however little there is to read. */
void op_event_buffer_wake(void);

ssize_t op_event_buffer_read(char __user *data, size_t size, bool may_block);
__poll_t op_event_buffer_poll(struct file *file, struct poll_table_struct *table);

#endif
