/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Sessions that OProfile wrote: a tree of sample files, read in place. */
#ifndef OP_LEGACY_LEGACY_H
#define OP_LEGACY_LEGACY_H

#include "libop/store/profile.h"

/* `folder` is SESSION_DIR/samples/NAME. */
bool op_legacy_is_session(const char *folder);

/*
 * The profile has one run, and no names, identities or segments, since the files have none. They
 * know calls but no stacks: a call is a cut stack of two frames with no samples, whose weight is
 * that of the samples that it was seen in. A damaged file is left out and named in the run's notes.
 */
OP_MUST_CHECK struct op_error *op_legacy_load(const char *folder, struct op_profile **profile);

#endif
