// SPDX-License-Identifier: LGPL-2.1-or-later
#define OP_DEFINES_ERRORS
#include "libop/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static struct op_error no_memory = { OP_ERROR_NO_MEMORY, ENOMEM, "out of memory" };

struct op_error *op_error_no_memory(void)
{
	return &no_memory;
}

OP_PRINTF(1, 0) static char *format_text(const char *format, va_list arguments)
{
	char *text;

	return vasprintf(&text, format, arguments) < 0 ? NULL : text;
}

#define FORMAT_ARGUMENTS(text, format)                   \
	do {                                             \
		va_list arguments;                       \
		va_start(arguments, format);             \
		(text) = format_text(format, arguments); \
		va_end(arguments);                       \
	} while (0)

/* The message shares the error's allocation. A part is NULL when memory ran out. */
static struct op_error *join(enum op_error_kind kind, int number, const char *first,
			     const char *separator, const char *second)
{
	if (!first || !second)
		return &no_memory;

	size_t size = strlen(first) + strlen(separator) + strlen(second) + 1;
	struct op_error *error = malloc(sizeof(*error) + size);

	if (!error)
		return &no_memory;

	char *message = (char *)(error + 1);

	snprintf(message, size, "%s%s%s", first, separator, second);
	*error = (struct op_error){ kind, number, message };
	return error;
}

struct op_error *op_error_create(enum op_error_kind kind, const char *format, ...)
{
	OP_AUTO_FREE char *text = NULL;

	FORMAT_ARGUMENTS(text, format);
	return join(kind, 0, text, "", "");
}

static enum op_error_kind kind_of_errno(int number)
{
	switch (number) {
	case ENOMEM:
		return OP_ERROR_NO_MEMORY;
	case ENOENT:
	case ESRCH:
		return OP_ERROR_NOT_FOUND;
	case EACCES:
	case EPERM:
		return OP_ERROR_PERMISSION;
	case EOPNOTSUPP:
	case ENOSYS:
		return OP_ERROR_UNSUPPORTED;
	case EBUSY:
		return OP_ERROR_BUSY;
	default:
		return OP_ERROR_SYSTEM;
	}
}

struct op_error *op_error_from_errno(int number, const char *format, ...)
{
	OP_AUTO_FREE char *text = NULL;
	char meaning[128];

	FORMAT_ARGUMENTS(text, format);
	return join(kind_of_errno(number), number, text, ": ",
		    strerror_r(number, meaning, sizeof(meaning)));
}

struct op_error *op_error_prefix(struct op_error *cause, const char *format, ...)
{
	OP_AUTO_FREE char *text = NULL;

	FORMAT_ARGUMENTS(text, format);

	struct op_error *error = join(cause->kind, cause->number, text, ": ", cause->message);

	op_error_destroy(cause);
	return error;
}

struct op_error *op_error_advise(struct op_error *cause, const char *format, ...)
{
	OP_AUTO_FREE char *text = NULL;

	FORMAT_ARGUMENTS(text, format);

	struct op_error *error = join(cause->kind, cause->number, cause->message, "; ", text);

	op_error_destroy(cause);
	return error;
}

void op_error_destroy(struct op_error *error)
{
	if (error != &no_memory)
		free(error);
}
