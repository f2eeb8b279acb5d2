/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Release by scope, so that an early return cannot leak. Handing something on is op_steal(). */
#ifndef OP_BASE_CLEANUP_H
#define OP_BASE_CLEANUP_H

#include <stdlib.h>
#include <unistd.h>

/* Lets a `type *` be declared OP_AUTO(destroy). */
// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses.
#define OP_DEFINE_AUTO(type, destroy)                      \
	static inline void destroy##_at_exit(type **owned) \
	{                                                  \
		if (*owned)                                \
			destroy(*owned);                   \
	}
// NOLINTEND(bugprone-macro-parentheses)

#define OP_AUTO(destroy) __attribute__((cleanup(destroy##_at_exit)))

/* For a value in the caller's storage, whose deinit function takes its address. */
#define OP_SCOPED(deinit) __attribute__((cleanup(deinit)))

static inline void op_free_at_exit(void *owned)
{
	free(*(void **)owned);
}

/* Closes a descriptor, if there is one, and leaves -1. */
static inline void op_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

#define OP_AUTO_FREE __attribute__((cleanup(op_free_at_exit)))
#define OP_AUTO_CLOSE __attribute__((cleanup(op_close)))

#define op_steal(owner)                              \
	__extension__({                              \
		__typeof__(owner) stolen_ = (owner); \
		(owner) = NULL;                      \
		stolen_;                             \
	})

static inline int op_steal_fd(int *owner)
{
	int fd = *owner;

	*owner = -1;
	return fd;
}

#endif
