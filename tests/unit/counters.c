// SPDX-License-Identifier: GPL-2.0-or-later
/* Reservations of the kernel's counters, checked against page faults that the test makes. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/unit/counters.h"

/* Faults besides the pages touched: the library's own code, and a new thread's stack. */
#define SLACK 150

/* A sanitizer's shadow memory would fault too. */
__attribute__((no_sanitize("address"))) static void touch(size_t pages)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	char *memory = mmap(NULL, pages * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(memory, pages * page, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < pages; i++)
		((volatile char *)memory)[i * page] = 1;
	munmap(memory, pages * page);
}

static int reserve_faults(const char *name, enum opscope_scope scope, int id, unsigned int flags,
			  struct opscope_reservation **reservation)
{
	OP_AUTO(opscope_counter_unref) struct opscope_counter *counter = NULL;
	OP_AUTO(opscope_config_unref) struct opscope_config *config = NULL;

	if (opscope_counter_find(NULL, name, &counter) || opscope_config_create(&config) ||
	    opscope_config_set(config, "kernel", 0))
		abort();
	return opscope_reserve(counter, config, scope, id, flags, reservation);
}

struct worker {
	pthread_t thread;
	pthread_barrier_t *together;
	size_t pages;
	uint64_t counted;
};

/* Moves between the CPUs as it works, while the other does the same. */
static void *count_own_faults(void *argument)
{
	struct worker *worker = argument;
	SCOPED_RESERVATION own = NULL;
	struct opscope_reading reading;

	if (reserve_faults("page-faults", OPSCOPE_SCOPE_THREAD, OPSCOPE_SELF,
			   OPSCOPE_RESERVE_EXCLUSIVE, &own) ||
	    opscope_reservation_start(own))
		abort();
	for (int round = 0; round < 10; round++) {
		cpu_set_t one;

		CPU_ZERO(&one);
		CPU_SET(round % 2, &one);
		sched_setaffinity(0, sizeof(one), &one);
		pthread_barrier_wait(worker->together);
		touch(worker->pages / 10);
	}
	if (opscope_reservation_read(own, &reading))
		abort();
	worker->counted = reading.value;
	return NULL;
}

UNIT_TEST(two_threads_each_see_only_their_own_faults)
{
	pthread_barrier_t together;
	struct worker workers[] = { { .together = &together, .pages = 3000 },
				    { .together = &together, .pages = 1000 } };

	pthread_barrier_init(&together, NULL, 2);
	for (size_t i = 0; i < 2; i++)
		pthread_create(&workers[i].thread, NULL, count_own_faults, &workers[i]);
	for (size_t i = 0; i < 2; i++) {
		pthread_join(workers[i].thread, NULL);
		assert_in_range(workers[i].counted, workers[i].pages, workers[i].pages + SLACK);
	}
}

static void *touch_in_thread(void *pages)
{
	touch(*(size_t *)pages);
	return NULL;
}

static void touch_in_new_thread(size_t pages)
{
	pthread_t thread;

	pthread_create(&thread, NULL, touch_in_thread, &pages);
	pthread_join(thread, NULL);
}

UNIT_TEST(a_process_has_its_new_threads_and_its_children_only_on_request)
{
	SCOPED_RESERVATION alone = NULL;
	SCOPED_RESERVATION family = NULL;

	assert_done(reserve_faults("faults", OPSCOPE_SCOPE_PROCESS, OPSCOPE_SELF, 0, &alone));
	assert_done(reserve_faults("faults", OPSCOPE_SCOPE_PROCESS, OPSCOPE_SELF,
				   OPSCOPE_RESERVE_CHILDREN, &family));
	assert_done(opscope_reservation_start(alone));
	assert_done(opscope_reservation_start(family));
	touch_in_new_thread(2000);
	if (fork() == 0) {
		touch(8000);
		_exit(0);
	}
	wait(NULL);
	assert_in_range(value_of(alone), 2000, 3000);
	assert_in_range(value_of(family), 10000, 11000);
}

UNIT_TEST(start_stop_and_set)
{
	SCOPED_RESERVATION own = NULL;

	assert_done(reserve_faults("page-faults", OPSCOPE_SCOPE_THREAD, OPSCOPE_SELF, 0, &own));
	touch(500);
	assert_int_equal(value_of(own), 0);
	assert_done(opscope_reservation_start(own));
	touch(500);
	assert_done(opscope_reservation_stop(own));
	touch(500);
	assert_in_range(value_of(own), 500, 500 + SLACK);
	assert_done(opscope_reservation_set(own, 7));
	assert_int_equal(value_of(own), 7);
	assert_done(opscope_reservation_start(own));
	touch(500);
	assert_in_range(value_of(own), 507, 507 + SLACK);
}

static void check_threshold(enum opscope_scope scope)
{
	OP_AUTO(opscope_counter_unref) struct opscope_counter *counter = NULL;
	OP_AUTO(opscope_config_unref) struct opscope_config *config = NULL;
	struct calls calls;
	SCOPED_RESERVATION own = NULL;

	calls_init(&calls);
	assert_done(opscope_counter_find(NULL, "page-faults::0:1", &counter));
	assert_done(opscope_config_create(&config));
	assert_done(opscope_config_set_threshold(config, 1000, note_call, &calls));
	assert_done(opscope_reserve(counter, config, scope, OPSCOPE_SELF, 0, &own));
	assert_done(opscope_reservation_start(own));
	touch(700);
	assert_int_equal(calls.count, 0);
	if (scope == OPSCOPE_SCOPE_PROCESS)
		touch_in_new_thread(400);
	else
		touch(400);
	await_call(&calls);
	touch(6100);
	assert_done(opscope_reservation_stop(own));
	assert_int_equal(calls.count, 7);
	assert_int_equal(value_of(own) / 1000, 7);
	assert_false(calls.out_of_order);
}

UNIT_TEST(the_callback_fires_once_a_threshold)
{
	check_threshold(OPSCOPE_SCOPE_THREAD);
	check_threshold(OPSCOPE_SCOPE_PROCESS);
}

UNIT_TEST(two_names_for_one_event_conflict)
{
	SCOPED_RESERVATION holder = NULL;
	SCOPED_RESERVATION other = NULL;
	char expected[64];

	snprintf(expected, sizeof(expected), "exclusively reserved for process %d", getpid());
	assert_done(reserve_faults("page-faults", OPSCOPE_SCOPE_PROCESS, OPSCOPE_SELF,
				   OPSCOPE_RESERVE_EXCLUSIVE, &holder));
	assert_refused(
		reserve_faults("software/config=2/", OPSCOPE_SCOPE_THREAD, OPSCOPE_SELF, 0, &other),
		EBUSY, expected);
	assert_done(reserve_faults("minor-faults", OPSCOPE_SCOPE_THREAD, OPSCOPE_SELF, 0, &other));
}

UNIT_TEST(monitors_and_their_counters)
{
	OP_AUTO(opscope_monitor_unref) struct opscope_monitor *software = NULL;
	OP_AUTO(opscope_counter_unref) struct opscope_counter *counter = NULL;
	struct opscope_monitor **monitors;
	struct opscope_counter **counters;
	int found = 0;

	assert_done(opscope_monitor_find("software", &software));
	assert_done(opscope_monitor_list(&monitors));
	for (size_t i = 0; monitors[i]; i++)
		found += monitors[i] == software;
	opscope_monitor_list_free(monitors);
	assert_done(opscope_counter_list(software, &counters));
	for (size_t i = 0; counters[i]; i++)
		found += strcmp(opscope_counter_name(counters[i]), "context-switches") == 0;
	opscope_counter_list_free(counters);
	assert_int_equal(found, 2);

	assert_refused(opscope_counter_find(software, "cycles", &counter), ENOENT, "no counter");
	assert_refused(opscope_counter_find(NULL, "page-fault", &counter), ENOENT, "did you mean");
	assert_done(opscope_counter_find(software, "cs", &counter));
	assert_ptr_equal(opscope_counter_monitor(counter), software);
	assert_true(opscope_counter_usable_on(counter, sched_getcpu()));
	assert_false(opscope_monitor_usable_on(software, 8191) ||
		     opscope_monitor_usable_on(software, -1));
	assert_refused(opscope_monitor_unregister(software), EINVAL, "the kernel's");
}

UNIT_TEST(configurations_are_checked)
{
	OP_AUTO(opscope_counter_unref) struct opscope_counter *counter = NULL;
	OP_AUTO(opscope_config_unref) struct opscope_config *config = NULL;
	SCOPED_RESERVATION own = NULL;
	uint64_t value;

	assert_done(opscope_config_create(&config));
	assert_refused(opscope_config_set(config, "a=1,b", 1), EINVAL, "a key is");
	assert_refused(opscope_config_get(config, "config", &value), ENOENT, "not set");
	assert_refused(opscope_config_set_threshold(config, 5, NULL, NULL), EINVAL, "callback");
	assert_done(opscope_config_set(config, "kernel", 0));
	assert_done(opscope_config_set(config, "config", 2));
	assert_done(opscope_counter_find(NULL, "cs", &counter));
	assert_refused(opscope_reserve(counter, config, OPSCOPE_SCOPE_THREAD, 0, 0, &own), EINVAL,
		       "takes no key 'config'");
	opscope_counter_unref(op_steal(counter));

	assert_done(opscope_counter_find(NULL, "software//", &counter));
	assert_refused(opscope_reserve(counter, config, OPSCOPE_SCOPE_PROCESS, INT32_MAX, 0, &own),
		       ESRCH, "process 2147483647");
	assert_done(opscope_reserve(counter, config, OPSCOPE_SCOPE_THREAD, 0, 0, &own));
	assert_done(opscope_reservation_start(own));
	touch(500);
	assert_in_range(value_of(own), 500, 500 + SLACK);
}

UNIT_TEST(a_pmu_that_only_counts_takes_no_threshold)
{
	OP_AUTO(opscope_counter_unref) struct opscope_counter *counter = NULL;
	OP_AUTO(opscope_config_unref) struct opscope_config *config = NULL;
	SCOPED_RESERVATION own = NULL;

	if (access("/sys/bus/event_source/devices/msr", F_OK) < 0) {
		print_message("needs the msr PMU\n");
		skip();
	}
	assert_done(opscope_counter_find(NULL, "msr/tsc/", &counter));
	assert_done(opscope_config_create(&config));
	assert_done(opscope_config_set_threshold(config, 5, note_call, NULL));
	assert_refused(opscope_reserve(counter, config, OPSCOPE_SCOPE_THREAD, 0, 0, &own),
		       EOPNOTSUPP, "can only count");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(two_threads_each_see_only_their_own_faults),
		cmocka_unit_test(a_process_has_its_new_threads_and_its_children_only_on_request),
		cmocka_unit_test(start_stop_and_set),
		cmocka_unit_test(the_callback_fires_once_a_threshold),
		cmocka_unit_test(two_names_for_one_event_conflict),
		cmocka_unit_test(monitors_and_their_counters),
		cmocka_unit_test(configurations_are_checked),
		cmocka_unit_test(a_pmu_that_only_counts_takes_no_threshold),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
