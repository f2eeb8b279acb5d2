// SPDX-License-Identifier: GPL-2.0-or-later
/* cc count_faults.c $(pkg-config --cflags --libs opscope) */
#include <inttypes.h>
#include <opscope/counters.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGES 250

static void check(int result)
{
	if (result < 0) {
		fprintf(stderr, "%s\n", opscope_last_error());
		exit(EXIT_FAILURE);
	}
}

static void on_overflow(struct opscope_reservation *reservation, uint64_t overflow, void *data)
{
	(void)reservation;
	(void)data;
	printf("passed %" PRIu64 "00 faults\n", overflow);
}

int main(void)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	volatile char *memory =
		mmap(NULL, PAGES * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct opscope_counter *counter;
	struct opscope_config *config;
	struct opscope_reservation *reservation;
	struct opscope_reading reading;

	if (memory == MAP_FAILED)
		return EXIT_FAILURE;
	check(opscope_counter_find(NULL, "page-faults", &counter));
	check(opscope_config_create(&config));
	/* User mode alone needs no privilege. */
	check(opscope_config_set(config, "kernel", 0));
	check(opscope_config_set_threshold(config, 100, on_overflow, NULL));
	check(opscope_reserve(counter, config, OPSCOPE_SCOPE_THREAD, OPSCOPE_SELF, 0,
			      &reservation));

	check(opscope_reservation_start(reservation));
	for (size_t i = 0; i < PAGES; i++)
		memory[i * page] = 1;
	check(opscope_reservation_stop(reservation));

	check(opscope_reservation_read(reservation, &reading));
	printf("%s: %" PRIu64 "\n", opscope_counter_name(counter), reading.value);

	opscope_reservation_unref(reservation);
	opscope_config_unref(config);
	opscope_counter_unref(counter);
	return EXIT_SUCCESS;
}
