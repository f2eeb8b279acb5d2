/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The plain tables of a session: runs, events and images. */
#ifndef OP_STORE_ROWS_H
#define OP_STORE_ROWS_H

#include "libop/store/profile.h"
#include "libop/store/sql.h"

/* Each appends a copy, texts included, to the profile. A NULL text becomes an empty one. */
OP_MUST_CHECK struct op_error *op_rows_keep_run(struct op_profile *profile, struct op_run run);
OP_MUST_CHECK struct op_error *op_rows_keep_event(struct op_profile *profile,
						  struct op_stored_event event);
OP_MUST_CHECK struct op_error *op_rows_keep_image(struct op_profile *profile,
						  struct op_stored_image image);

/* Writes the profile's runs and events from the given numbers on. */
OP_MUST_CHECK struct op_error *op_rows_write(sqlite3 *database, const struct op_profile *profile,
					     size_t first_run, size_t first_event);

/* Writes all the profile's images, numbered from `first_id`. */
OP_MUST_CHECK struct op_error *
op_rows_write_images(sqlite3 *database, const struct op_profile *profile, size_t first_id);

OP_MUST_CHECK struct op_error *op_rows_load(sqlite3 *database, struct op_profile *profile);

#endif
