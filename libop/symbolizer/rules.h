/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The image reader's side of READER_RULES. */
#ifndef OP_SYMBOLIZER_RULES_H
#define OP_SYMBOLIZER_RULES_H

#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

void rules_answer(struct op_cursor *request, bool briefs, int fd, struct op_buffer *answer);

/* Waits for the next request, and meanwhile closes idle files, which would keep a mount busy. */
void rules_await_request(void);

#endif
