/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Names the code that running processes generate. An address gets a new generation, and so a new
 * frame, whenever its code may have changed. A frame is named at once from what the runtime has
 * written so far, and named again if what it writes later shows otherwise.
 */
#ifndef OP_DAEMON_RUNTIME_JITS_H
#define OP_DAEMON_RUNTIME_JITS_H

#include "daemon/process/sample.h"

struct jits;
struct tally;

OP_MUST_CHECK struct op_error *jits_create(struct tally *tally, struct jits **jits);
void jits_destroy(struct jits *jits);

/* Moves a location in plain anonymous memory to the generation that it had at that time. */
OP_MUST_CHECK struct op_error *jits_place(struct jits *jits, int64_t time_ns,
					  struct location *location);

/* Reads on in the runtimes' files. With `everything`, also those whose turn it is not. */
OP_MUST_CHECK struct op_error *jits_follow(struct jits *jits, bool everything);

#endif
