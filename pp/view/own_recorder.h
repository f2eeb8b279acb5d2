/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The recorder that opreport --live starts where none is running: an operf that records into a
 * temporary directory. A process in between ends operf and removes the directory once the report
 * has ended, in whatever way.
 */
#ifndef OP_PP_VIEW_OWN_RECORDER_H
#define OP_PP_VIEW_OWN_RECORDER_H

#include <sys/types.h>

#include "libop/base/error.h"

/* All zeros is none. */
struct pp_own_recorder {
	/* The session directory. */
	char *directory;
	/* Such as "the whole system". */
	const char *subject;
	/* The process in between, and the pipe whose closing it waits for. */
	pid_t keeper;
	int lifeline;
};

/* Returns once sampling is on. It needs pp_own_recorder_deinit() even after a failure. */
OP_MUST_CHECK struct op_error *pp_own_recorder_start(struct pp_own_recorder *recorder,
						     int kept_seconds);
void pp_own_recorder_deinit(struct pp_own_recorder *recorder);

#endif
