/* SPDX-License-Identifier: LGPL-2.1-or-later */
#ifndef OP_BASE_MACROS_H
#define OP_BASE_MACROS_H

#include <stddef.h>
#include <stdint.h>

#define OP_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define OP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define OP_MAX(a, b) ((a) > (b) ? (a) : (b))

/* -1, 0 or 1, for sorting. */
#define OP_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* The first of up to eight comparisons that is not 0. The later ones are not evaluated. */
#define OP_ORDER_BY(...) OP_FIRST_OF_EIGHT(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define OP_FIRST_OF_EIGHT(a, b, c, d, e, f, g, h, ...) \
	((a) ?: (b) ?: (c) ?: (d) ?: (e) ?: (f) ?: (g) ?: (h))

#define OP_CONTAINER_OF(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

typedef uint64_t op_unaligned_u64 __attribute__((aligned(1)));

#define OP_PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))
#define OP_MUST_CHECK __attribute__((warn_unused_result))
#define OP_UNUSED __attribute__((unused))

#endif
