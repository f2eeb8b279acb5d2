/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * New sessions made from others. `folder` is SESSION_DIR/samples/NAME. Its database is replaced
 * atomically. A run that is being recorded is finished in the copy, and one that was cut short
 * stays so.
 */
#ifndef OP_STORE_COPY_H
#define OP_STORE_COPY_H

#include "libop/store/profile.h"

/* All of the session `uuid`, with its time line, as of one commit. It may be recording. */
OP_MUST_CHECK struct op_error *op_store_snapshot(const char *source, const char *uuid,
						 const char *folder);

/*
 * A profile's totals, with only the images and names that they need. `kept` has a flag for each
 * count, or is NULL for all.
 */
OP_MUST_CHECK struct op_error *op_store_save(const struct op_profile *profile, const bool *kept,
					     const char *folder);

#endif
