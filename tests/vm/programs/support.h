/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef OP_TESTS_VM_SUPPORT_H
#define OP_TESTS_VM_SUPPORT_H

#include <err.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define OPROFILEFS "/dev/oprofile/"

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

/* A function, not a macro, would hide from the profile whose loop this is. */
#define BURN(turns)                                         \
	for (unsigned long turn_ = (turns); turn_; turn_--) \
	__asm__ volatile("" : "+r"(turn_))

#endif
