// SPDX-License-Identifier: GPL-2.0-or-later
/* Usage: spinner MILLISECONDS. Spends them in the function NAME. As a library, it offers run(). */
#include "spin.h"

#ifndef NAME
#define NAME spin
#endif

void run(double milliseconds);

__attribute__((noinline)) static void NAME(double milliseconds)
{
	spin_for(milliseconds);
}

void run(double milliseconds)
{
	NAME(milliseconds);
}

int main(int argc, char **argv)
{
	run(argc > 1 ? strtod(argv[1], NULL) : 100);
	return 0;
}
