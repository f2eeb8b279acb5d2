// SPDX-License-Identifier: GPL-2.0-or-later
/* Counts an event through libopscope. Prints the value, and whether CPUs 0 and 1 have the event. */
#include <inttypes.h>
#include <opscope/counters.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	struct opscope_counter *counter = NULL;
	struct opscope_reservation *reservation = NULL;
	struct opscope_reading reading = { 0 };
	int result = opscope_counter_find(NULL, argv[argc - 1], &counter);

	if (!result)
		result = opscope_reserve(counter, NULL, OPSCOPE_SCOPE_THREAD, 0, 0, &reservation);
	if (!result)
		result = opscope_reservation_read(reservation, &reading);
	if (result)
		printf("error %d\n", -result);
	else
		printf("%" PRIu64 " %d %d\n", reading.value, opscope_counter_usable_on(counter, 0),
		       opscope_counter_usable_on(counter, 1));
	opscope_reservation_unref(reservation);
	opscope_counter_unref(counter);
	return 0;
}
