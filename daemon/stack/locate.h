/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Turns the addresses of a sample's frames into offsets in images. */
#ifndef OP_DAEMON_STACK_LOCATE_H
#define OP_DAEMON_STACK_LOCATE_H

#include "daemon/process/images.h"
#include "daemon/process/sample.h"

/* Fills in `located->frames`, which has room for all. It can return job_pending(). */
OP_MUST_CHECK struct op_error *
locate_frames(struct images *images, const struct record_sample *sample, struct sample *located);

#endif
