/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads a session's slices in the groups that a report asks for. Private to the store. */
#ifndef OP_STORE_PERIODS_H
#define OP_STORE_PERIODS_H

#include "libop/store/profile.h"
#include "libop/store/sql.h"

/* Fills in the profile's periods, counts and losses, none of which is checked for its range yet. */
OP_MUST_CHECK struct op_error *op_periods_load(sqlite3 *database, const struct op_period_plan *plan,
					       struct op_profile *profile);

#endif
