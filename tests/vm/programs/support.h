/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef OP_TESTS_VM_SUPPORT_H
#define OP_TESTS_VM_SUPPORT_H

#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define OPROFILEFS "/dev/oprofile/"
#define MILLISECOND 1000000LL
#define LONGEST_STEP (2 * MILLISECOND)

#define CHECK(condition)                                             \
	do {                                                         \
		if (!(condition))                                    \
			err(1, "line %d: %s", __LINE__, #condition); \
	} while (0)

/* Returns what write() does, with its errno. */
static inline ssize_t write_text(const char *path, const char *text)
{
	int file = open(path, O_WRONLY | O_CLOEXEC);
	ssize_t result;

	CHECK(file >= 0);
	result = write(file, text, strlen(text));
	close(file);
	return result;
}

static inline long long nanoseconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/*
 * A guest is charged CPU time even while a busy host keeps it from running, and gets no samples
 * then. So each step of the work counts for no more than it could really have taken.
 */
struct budget {
	long long left;
	long long last;
};

static inline struct budget budget_of(long long milliseconds)
{
	return (struct budget){ milliseconds * MILLISECOND, nanoseconds(CLOCK_THREAD_CPUTIME_ID) };
}

static inline bool budget_allows_step(struct budget *budget)
{
	long long now = nanoseconds(CLOCK_THREAD_CPUTIME_ID);

	budget->left -= MIN(now - budget->last, LONGEST_STEP);
	budget->last = now;
	return budget->left > 0;
}

/* A function, not a macro, would hide from the profile whose loop this is. */
#define BURN(turns)                                         \
	for (unsigned long turn_ = (turns); turn_; turn_--) \
	__asm__ volatile("" : "+r"(turn_))

#endif
