// SPDX-License-Identifier: GPL-2.0-or-later
/* Usage: growing PERCENT MILLISECONDS. Spends that share of that much CPU time in suspect(). */
#include <stdlib.h>
#include <time.h>

#define STEPS_PER_PERCENT 2000

/* Each has its own constant, or the compiler would make one function of them. */
#define WORK(name, factor)                                                              \
	__attribute__((noinline)) unsigned long name(unsigned long value, long percent) \
	{                                                                               \
		for (long i = 0; i < percent * STEPS_PER_PERCENT; i++)                  \
			value = value * (factor) + 1;                                   \
		return value;                                                           \
	}

WORK(suspect, 0x12345671)
WORK(large, 0x23456783)
WORK(medium, 0x34567895)
WORK(small, 0x45678907)

int main(int argc, char **argv)
{
	volatile unsigned long value = 1;

	if (argc != 3)
		return 2;

	long percent = strtol(argv[1], NULL, 10);
	clock_t end = strtol(argv[2], NULL, 10) * (CLOCKS_PER_SEC / 1000);

	while (clock() < end) {
		for (int round = 0; round < 10; round++)
			value = small(medium(large(suspect(value, percent), 70 - percent), 25), 5);
	}
	return 0;
}
