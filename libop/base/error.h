/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * A function that can fail returns `struct op_error *`: NULL for success, or an error that the
 * caller owns. Its message is one sentence for the user, which names the cause and, where there is
 * one, the remedy. Results come last among the parameters and are set only on success.
 */
#ifndef OP_BASE_ERROR_H
#define OP_BASE_ERROR_H

#include <stdbool.h>

#include "libop/base/cleanup.h"
#include "libop/base/macros.h"

enum op_error_kind {
	OP_ERROR_NO_MEMORY,
	OP_ERROR_SYSTEM,
	OP_ERROR_INVALID,
	/* Something is absent, which a caller may have a fallback for. */
	OP_ERROR_NOT_FOUND,
	OP_ERROR_PERMISSION,
	OP_ERROR_UNSUPPORTED,
	OP_ERROR_BUSY,
};

struct op_error {
	enum op_error_kind kind;
	/* The errno behind it, or 0. */
	int number;
	const char *message;
};

#define OP_NEW_ERROR OP_MUST_CHECK __attribute__((returns_nonnull))

/* Needs no memory. */
OP_NEW_ERROR struct op_error *op_error_no_memory(void);

OP_NEW_ERROR OP_PRINTF(2, 3) struct op_error *op_error_create(enum op_error_kind kind,
							      const char *format, ...);

/* "MESSAGE: what the errno means", of the kind that fits it. */
OP_NEW_ERROR OP_PRINTF(2, 3) struct op_error *op_error_from_errno(int number, const char *format,
								  ...);

/* "CONTEXT: the cause's message". Takes over `cause` and keeps its kind. */
OP_NEW_ERROR OP_PRINTF(2, 3) struct op_error *op_error_prefix(struct op_error *cause,
							      const char *format, ...);

/* "The cause's message; REMEDY". Takes over `cause` and keeps its kind. */
OP_NEW_ERROR OP_PRINTF(2, 3) struct op_error *op_error_advise(struct op_error *cause,
							      const char *format, ...);

/* Clang's analyser ignores returns_nonnull, and would take each failure for a success. */
#if defined(__clang_analyzer__) && !defined(OP_DEFINES_ERRORS)
#define OP_NEVER_NULL(call)                      \
	__extension__({                          \
		struct op_error *made_ = (call); \
		if (!made_)                      \
			__builtin_unreachable(); \
		made_;                           \
	})
#define op_error_no_memory() OP_NEVER_NULL(op_error_no_memory())
#define op_error_create(...) OP_NEVER_NULL(op_error_create(__VA_ARGS__))
#define op_error_from_errno(...) OP_NEVER_NULL(op_error_from_errno(__VA_ARGS__))
#define op_error_prefix(...) OP_NEVER_NULL(op_error_prefix(__VA_ARGS__))
#define op_error_advise(...) OP_NEVER_NULL(op_error_advise(__VA_ARGS__))
#endif

void op_error_destroy(struct op_error *error);
OP_DEFINE_AUTO(struct op_error, op_error_destroy)

/* For a caller with a fallback: drops the error and tells whether there was none. */
static inline bool op_succeeds(struct op_error *error)
{
	if (!error)
		return true;
	op_error_destroy(error);
	return false;
}

/* For a step that must follow even a failure: keeps the earlier error, if there is one. */
static inline struct op_error *op_error_first(struct op_error *earlier, struct op_error *later)
{
	if (!earlier)
		return later;
	op_error_destroy(later);
	return earlier;
}

/* Returns from the calling function when `call` fails. */
#define OP_TRY(call)                                \
	do {                                        \
		struct op_error *failure_ = (call); \
		if (failure_)                       \
			return failure_;            \
	} while (0)

/* Keeps the first error with a file and drops the rest, so that one bad file costs one line. */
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
