/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Removes the images, contexts, frames, stacks and names that no count needs any more. */
#ifndef OP_STORE_COLLECT_H
#define OP_STORE_COLLECT_H

#include "libop/store/profile.h"
#include "libop/store/sql.h"

/*
 * Call it inside a transaction. It rewrites the whole session, so it acts only if a quarter is of
 * no use, or if any is and `insists`. Then `*kept` gets what is left, by the new numbers.
 */
OP_MUST_CHECK struct op_error *op_collect(sqlite3 *database, bool insists,
					  struct op_profile **kept);

#endif
