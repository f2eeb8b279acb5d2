/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Whole events directories: which CPU types they hold, and whether their files are sound. */
#ifndef OP_EVENTS_DIRECTORY_H
#define OP_EVENTS_DIRECTORY_H

#include "libop/base/vector.h"
#include "libop/events/data_file.h"

typedef OP_VECTOR(const char *) op_names;

/* Appends the sorted names in a directory, but for hidden ones. One that cannot be read has none.
 */
OP_MUST_CHECK struct op_error *op_directory_names(const char *directory, struct op_arena *arena,
						  op_names *names);

/* Appends each CPU type that has an `events` file in the directory, unless `types` has it. */
OP_MUST_CHECK struct op_error *op_directory_cpu_types(const char *directory, struct op_arena *arena,
						      op_names *types);

struct op_directory_reviewer {
	struct op_reviewer problems;
	/* Called after each CPU type's problems, with the number of its events that are sound. */
	void (*checked)(struct op_directory_reviewer *reviewer, const char *cpu_type,
			size_t events);
};

/* Checks an events directory, or one architecture or CPU type within one. */
OP_MUST_CHECK struct op_error *op_directory_check(const char *directory,
						  struct op_directory_reviewer *reviewer);

#endif
