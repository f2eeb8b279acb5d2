/* SPDX-License-Identifier: LGPL-2.1-or-later */
#ifndef OP_BASE_CLOCK_H
#define OP_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define OP_NS_PER_MS INT64_C(1000000)
#define OP_NS_PER_SECOND INT64_C(1000000000)

static inline int64_t op_timespec_ns(struct timespec time)
{
	/* A file's time can be anything, so this wraps rather than overflows. */
	return (int64_t)((uint64_t)time.tv_sec * OP_NS_PER_SECOND + (uint64_t)time.tv_nsec);
}

static inline struct timespec op_ns_timespec(int64_t ns)
{
	return (struct timespec){ (time_t)(ns / OP_NS_PER_SECOND), (long)(ns % OP_NS_PER_SECOND) };
}

static inline int64_t op_clock_ns(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return op_timespec_ns(now);
}

struct op_time_text {
	char text[32];
};

/* As strftime() writes it, or "?". `split` is gmtime_r or localtime_r. */
#define op_time_text(ns, split, format)                                                  \
	__extension__({                                                                  \
		struct op_time_text written_ = { "?" };                                  \
		struct tm parts_;                                                        \
		if ((split)(&(time_t){ (time_t)((ns) / OP_NS_PER_SECOND) }, &parts_))    \
			strftime(written_.text, sizeof(written_.text), format, &parts_); \
		written_;                                                                \
	})

#endif
