// SPDX-License-Identifier: GPL-2.0-or-later
/* A library for churn, which loads two copies of it and runs a different loop in each. */
#include "support.h"

void first_loop(unsigned long turns);
void second_loop(unsigned long turns);

void first_loop(unsigned long turns)
{
	BURN(turns);
}

void second_loop(unsigned long turns)
{
	BURN(turns + 1);
}
