// SPDX-License-Identifier: GPL-2.0-or-later
/* Something to profile: counts the primes below a limit in a slow way and in a fast one. */
#include <stdbool.h>
#include <stdio.h>

#define LIMIT 3000000
#define SIEVE_ROUNDS 10

static bool is_crossed_out[LIMIT];

__attribute__((noinline)) static bool is_prime(unsigned int number)
{
	for (unsigned int divisor = 2; divisor * divisor <= number; divisor++)
		if (number % divisor == 0)
			return false;
	return true;
}

__attribute__((noinline)) static unsigned int count_by_sieve(void)
{
	unsigned int count = 0;

	for (unsigned int number = 2; number < LIMIT; number++) {
		if (is_crossed_out[number])
			continue;
		count++;
		for (unsigned int multiple = 2 * number; multiple < LIMIT; multiple += number)
			is_crossed_out[multiple] = true;
	}
	return count;
}

int main(void)
{
	unsigned int by_division = 0, by_sieve = 0;

	for (unsigned int number = 2; number < LIMIT; number++)
		by_division += is_prime(number);
	for (int round = 0; round < SIEVE_ROUNDS; round++)
		by_sieve = count_by_sieve();
	printf("%u primes by division, %u by the sieve\n", by_division, by_sieve);
	return 0;
}
