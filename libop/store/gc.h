/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Garbage collection: removes the images, contexts, frames, stacks and names that no count needs.
 */
#ifndef OP_STORE_GC_H
#define OP_STORE_GC_H

#include "libop/store/profile.h"
#include "libop/store/sql.h"

/*
 * Call it inside a transaction. A collection rewrites the whole session, so it runs only if a
 * quarter is garbage, or with `force` if anything is. `*kept` then gets what is left, renumbered.
 */
OP_MUST_CHECK struct op_error *op_gc_run(sqlite3 *database, bool force, struct op_profile **kept);

#endif
