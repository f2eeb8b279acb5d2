/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef OP_ELF_WARNING_H
#define OP_ELF_WARNING_H

#include <stdbool.h>

#include "libop/base/error.h"

/* Keeps the first trouble with a file and drops the rest: one bad file costs one line. */
struct op_warning {
	struct op_error *first;
	bool raised;
};

/* Takes over `error`, which may be NULL, and tells whether there was none. */
static inline bool op_warning_check(struct op_warning *warning, struct op_error *error)
{
	if (!error || warning->raised)
		return op_succeeds(error);
	*warning = (struct op_warning){ error, true };
	return false;
}

#endif
