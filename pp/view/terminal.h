/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The whole screen, and single keys. The terminal is given back on any exit and while stopped. */
#ifndef OP_PP_VIEW_TERMINAL_H
#define OP_PP_VIEW_TERMINAL_H

#include <stddef.h>

/* Stdout is a terminal. */
void pp_terminal_take(void);
void pp_terminal_release(void);

size_t pp_terminal_lines(void);

/* What is printed next replaces the screen's content, once flushed. Long lines are cut. */
void pp_terminal_begin_frame(void);

enum {
	PP_KEY_TIMEOUT = -1,
	/* The window has another size, or the program was continued. */
	PP_KEY_REDRAW = -2,
};

int pp_terminal_wait_for_key(int milliseconds);

#endif
