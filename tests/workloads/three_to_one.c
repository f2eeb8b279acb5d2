// SPDX-License-Identifier: GPL-2.0-or-later
/* Usage: three_to_one [SECONDS]. Spends that much CPU time, three parts in heavy(), one in light().
 */
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

/* Aligned alike, so that a turn of either loop costs the same. */
#define MEASURED __attribute__((noinline, aligned(256)))

MEASURED static void heavy(unsigned long turns)
{
	unsigned long value = sink;

	for (unsigned long i = 0; i < turns; i++) /* heavy loop */
		value = value * value + 3;	  /* heavy loop */
	sink = value;
}

MEASURED static void light(unsigned long turns)
{
	unsigned long value = sink;

	for (unsigned long i = 0; i < turns; i++) /* light loop */
		value = value * value + 5;	  /* light loop */
	sink = value;
}

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 3;
	/* Under emulation, getting here can take longer than was asked for. */
	clock_t start = clock();
	unsigned int seed = 1;

	while ((double)(clock() - start) < seconds * CLOCKS_PER_SEC) {
		/* Rounds of varying length cannot fall in step with the sampling. */
		unsigned long turns = 100000 + (unsigned long)rand_r(&seed) % 100000;

		heavy(3 * turns);
		light(turns);
	}
	return 0;
}
