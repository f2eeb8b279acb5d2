// SPDX-License-Identifier: LGPL-2.1-or-later
#include <errno.h>
#include <stdio.h>

#include "libop/counters/objects.h"

static _Thread_local char last_message[1024];

const char *opscope_last_error(void)
{
	return last_message;
}

int op_counters_result(struct op_error *error)
{
	static const int numbers[] = {
		[OP_ERROR_NO_MEMORY] = ENOMEM,	[OP_ERROR_SYSTEM] = EIO,
		[OP_ERROR_INVALID] = EINVAL,	[OP_ERROR_NOT_FOUND] = ENOENT,
		[OP_ERROR_PERMISSION] = EACCES, [OP_ERROR_UNSUPPORTED] = EOPNOTSUPP,
		[OP_ERROR_BUSY] = EBUSY,
	};

	if (!error)
		return 0;

	int number = error->number > 0 ? error->number : numbers[error->kind];

	snprintf(last_message, sizeof(last_message), "%s", error->message);
	op_error_destroy(error);
	return -number;
}
