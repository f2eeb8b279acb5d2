/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A line on a terminal's stderr that says what is being waited for. It appears only once the
 * program has worked for a second, and is wiped when that step ends.
 */
#ifndef OP_PP_LOAD_PROGRESS_H
#define OP_PP_LOAD_PROGRESS_H

/* Steps do not nest. */
void pp_progress_begin(const char *doing, const char *subject);
void pp_progress_end(void);

/* From here on the terminal belongs to the report, or to its pager. */
void pp_progress_disable(void);

#endif
