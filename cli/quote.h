/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Users' text as a value in other formats. What is no UTF-8, or a control, stays harmless. */
#ifndef OP_CLI_QUOTE_H
#define OP_CLI_QUOTE_H

#include "libop/base/buffer.h"

/* With its quotes. Bytes that are no UTF-8 become U+FFFD. */
void cli_quote_json(struct op_buffer *buffer, const char *text);

/* In quotes if it needs them. What a spreadsheet would run as a formula gets an apostrophe. */
void cli_quote_csv(struct op_buffer *buffer, const char *text);

#endif
