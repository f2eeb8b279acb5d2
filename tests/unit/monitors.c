// SPDX-License-Identifier: GPL-2.0-or-later
/* Monitors of the program's own, and through them the rules of reservations, without privilege. */
#include <errno.h>
#include <stdio.h>

#include "tests/unit/counters.h"

#define BOTH (OPSCOPE_MONITOR_FOLLOWS_TASKS | OPSCOPE_MONITOR_INTERRUPTS)

static struct device {
	_Atomic uint64_t ticks;
	uint64_t enabled_ns, running_ns;
	atomic_int held, started, destroyed;
	/* Posted at each release. */
	struct calls releases;
} device;

static int device_reserve(void *data OP_UNUSED, const struct opscope_request *request, void **state)
{
	uint64_t broken;

	if (opscope_config_get(request->config, "broken", &broken) == 0)
		return -EIO;
	device.held++;
	*state = &device;
	return 0;
}

static void device_release(void *data OP_UNUSED, void *state OP_UNUSED)
{
	device.held--;
	sem_post(&device.releases.made);
}

static int device_start(void *data OP_UNUSED, void *state OP_UNUSED)
{
	device.started++;
	return 0;
}

static int device_stop(void *data OP_UNUSED, void *state OP_UNUSED)
{
	device.started--;
	return 0;
}

static int device_read(void *data OP_UNUSED, void *state, struct opscope_reading *reading)
{
	const struct device *own = state;

	*reading = (struct opscope_reading){ .raw = own->ticks,
					     .enabled_ns = own->enabled_ns,
					     .running_ns = own->running_ns };
	return 0;
}

static int device_usable_on(void *data OP_UNUSED, int cpu)
{
	return cpu == 0;
}

static void device_destroy(void *data)
{
	((struct device *)data)->destroyed++;
}

static const struct opscope_monitor_methods methods = {
	sizeof(methods), device_reserve, device_release,   device_start,
	device_stop,	 device_read,	 device_usable_on, device_destroy,
};
static const char *const names[] = { "ticks", "tocks", NULL };
static struct opscope_monitor *monitor;
static struct opscope_counter *ticks;

static void plug_in(unsigned int flags)
{
	device = (struct device){ 0 };
	calls_init(&device.releases);
	assert_done(opscope_monitor_register("device", names, flags, &methods, &device, &monitor));
	assert_done(opscope_counter_find(NULL, "ticks", &ticks));
}

static int unplug(void **state OP_UNUSED)
{
	opscope_monitor_unregister(monitor);
	opscope_counter_unref(ticks);
	opscope_monitor_unref(monitor);
	return device.held != 0;
}

static int reserve(enum opscope_scope scope, int id, unsigned int flags,
		   struct opscope_reservation **reservation)
{
	return opscope_reserve(ticks, NULL, scope, id, flags, reservation);
}

static void *report_id_and_wait(void *argument)
{
	struct calls *rendezvous = argument;

	rendezvous[0].count = (unsigned int)gettid();
	sem_post(&rendezvous[0].made);
	sem_wait(&rendezvous[1].made);
	return NULL;
}

UNIT_TEST(exclusive_reservations_conflict_just_when_scopes_can_overlap)
{
	enum {
		ALL,
		CPU,
		ME,
		THREAD,
		SIBLING,
		PARENT,
		FAMILY,
		SCOPES
	};
	/* A row for each holder, and an x under each scope that it shuts out. */
	static const char *const overlaps[SCOPES] = { "xxxxxxx", "xxxxxxx", "xxxxx.x", "xxxx..x",
						      "xxx.x.x", "xx...xx", "xxxxxxx" };
	struct calls rendezvous[2];
	pthread_t sibling;

	plug_in(BOTH);
	calls_init(&rendezvous[0]);
	calls_init(&rendezvous[1]);
	pthread_create(&sibling, NULL, report_id_and_wait, rendezvous);
	await_call(&rendezvous[0]);

	const struct {
		enum opscope_scope scope;
		int id;
		unsigned int flags;
	} scopes[SCOPES] = { [ALL] = { OPSCOPE_SCOPE_SYSTEM, OPSCOPE_ALL_CPUS, 0 },
			     [CPU] = { OPSCOPE_SCOPE_SYSTEM, 0, 0 },
			     [ME] = { OPSCOPE_SCOPE_PROCESS, getpid(), 0 },
			     [THREAD] = { OPSCOPE_SCOPE_THREAD, gettid(), 0 },
			     [SIBLING] = { OPSCOPE_SCOPE_THREAD, (int)rendezvous[0].count, 0 },
			     [PARENT] = { OPSCOPE_SCOPE_PROCESS, getppid(), 0 },
			     [FAMILY] = { OPSCOPE_SCOPE_PROCESS, getppid(),
					  OPSCOPE_RESERVE_CHILDREN } };

	for (unsigned int i = 0; i < SCOPES * SCOPES * 4; i++) {
		unsigned int a = i / 4 / SCOPES, b = i / 4 % SCOPES, exclusive = i % 4;
		SCOPED_RESERVATION holder = NULL;
		SCOPED_RESERVATION other = NULL;
		char id[16] = "the system";

		assert_done(
			reserve(scopes[a].scope, scopes[a].id,
				scopes[a].flags | (exclusive & 1 ? OPSCOPE_RESERVE_EXCLUSIVE : 0),
				&holder));

		int result = reserve(
			scopes[b].scope, scopes[b].id,
			scopes[b].flags | (exclusive & 2 ? OPSCOPE_RESERVE_EXCLUSIVE : 0), &other);

		if (a > CPU)
			snprintf(id, sizeof(id), " %d", scopes[a].id);
		if (exclusive && overlaps[a][b] == 'x')
			assert_refused(result, EBUSY, id);
		else
			assert_done(result);
	}
	sem_post(&rendezvous[1].made);
	pthread_join(sibling, NULL);
}

UNIT_TEST(a_monitor_refuses_what_it_cannot_do)
{
	OP_AUTO(opscope_config_unref) struct opscope_config *config = NULL;
	SCOPED_RESERVATION own = NULL;
	struct opscope_monitor *twin;

	plug_in(0);
	assert_refused(opscope_monitor_register("device", names, 0, &methods, &device, &twin),
		       EEXIST, "device");
	assert_int_equal(device.destroyed, 0);
	assert_refused(reserve(OPSCOPE_SCOPE_THREAD, 0, 0, &own), EOPNOTSUPP, "context switches");
	assert_refused(reserve(OPSCOPE_SCOPE_PROCESS, 0, 0, &own), EOPNOTSUPP, "context switches");
	assert_true(opscope_counter_usable_on(ticks, 0) && !opscope_counter_usable_on(ticks, 1));
	assert_done(opscope_config_create(&config));
	assert_done(opscope_config_set(config, "broken", 1));
	assert_refused(opscope_reserve(ticks, config, OPSCOPE_SCOPE_SYSTEM, 0,
				       OPSCOPE_RESERVE_EXCLUSIVE, &own),
		       EIO, "the monitor device cannot reserve ticks");
	assert_done(reserve(OPSCOPE_SCOPE_SYSTEM, 0, OPSCOPE_RESERVE_EXCLUSIVE, &own));
}

UNIT_TEST(a_reservation_outlives_its_monitors_registration)
{
	struct opscope_reservation *own, *late;
	struct opscope_monitor *found;

	plug_in(BOTH);
	assert_done(reserve(OPSCOPE_SCOPE_THREAD, 0, 0, &own));
	assert_done(opscope_monitor_unregister(monitor));
	assert_refused(opscope_monitor_find("device", &found), ENOENT, "no monitor");
	assert_refused(reserve(OPSCOPE_SCOPE_THREAD, 0, 0, &late), ENODEV, "unregistered");
	opscope_counter_unref(ticks);
	opscope_monitor_unref(monitor);

	assert_done(opscope_reservation_start(own));
	assert_done(opscope_reservation_start(own));
	assert_int_equal(device.started, 1);
	device.ticks = UINT64_C(1) << 50;
	device.enabled_ns = 4000000000;
	device.running_ns = 1000000000;
	assert_int_equal(value_of(own), UINT64_C(1) << 52);
	assert_int_equal(device.destroyed, 0);
	opscope_reservation_unref(own);
	assert_true(device.held == 0 && device.started == 0 && device.destroyed == 1);
}

static void stop_and_free(struct opscope_reservation *reservation, uint64_t overflow, void *data)
{
	note_call(reservation, overflow, data);
	opscope_reservation_stop(reservation);
	opscope_reservation_unref(reservation);
}

UNIT_TEST(a_callback_may_stop_and_free_its_reservation)
{
	OP_AUTO(opscope_config_unref) struct opscope_config *config = NULL;
	struct opscope_reservation *own;
	static struct calls calls;

	plug_in(BOTH);
	assert_done(opscope_config_create(&config));
	assert_done(opscope_config_set_threshold(config, 10, stop_and_free, &calls));
	calls_init(&calls);
	assert_done(opscope_reserve(ticks, config, OPSCOPE_SCOPE_THREAD, 0, 0, &own));
	device.ticks = 50;
	opscope_reservation_notify(own);
	await_call(&device.releases);
	assert_int_equal(calls.count, 1);
}

static void *use_everything(void *shared)
{
	for (int round = 0; round < 2000; round++) {
		SCOPED_RESERVATION kept = opscope_reservation_ref(shared);
		SCOPED_RESERVATION own = NULL;
		OP_AUTO(opscope_counter_unref) struct opscope_counter *counter = NULL;

		device.ticks++;
		opscope_reservation_notify(kept);
		if (opscope_counter_find(monitor, "tocks", &counter) ||
		    opscope_reserve(counter, NULL, OPSCOPE_SCOPE_THREAD, OPSCOPE_SELF,
				    OPSCOPE_RESERVE_EXCLUSIVE, &own) ||
		    opscope_reservation_start(kept) || opscope_reservation_stop(kept))
			abort();
	}
	return NULL;
}

UNIT_TEST(objects_are_shared_between_threads)
{
	OP_AUTO(opscope_config_unref) struct opscope_config *config = NULL;
	struct calls calls;
	SCOPED_RESERVATION shared = NULL;
	pthread_t threads[4];

	plug_in(BOTH);
	calls_init(&calls);
	assert_done(opscope_config_create(&config));
	assert_done(opscope_config_set_threshold(config, 10, note_call, &calls));
	assert_done(opscope_reserve(ticks, config, OPSCOPE_SCOPE_PROCESS, 0, 0, &shared));
	for (size_t i = 0; i < OP_COUNT_OF(threads); i++)
		pthread_create(&threads[i], NULL, use_everything, shared);
	for (size_t i = 0; i < OP_COUNT_OF(threads); i++)
		pthread_join(threads[i], NULL);
	assert_true(calls.count == 800 && !calls.out_of_order);
	assert_true(device.held == 1 && device.started == 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(
			exclusive_reservations_conflict_just_when_scopes_can_overlap, unplug),
		cmocka_unit_test_teardown(a_monitor_refuses_what_it_cannot_do, unplug),
		cmocka_unit_test(a_reservation_outlives_its_monitors_registration),
		cmocka_unit_test_teardown(objects_are_shared_between_threads, unplug),
		/* Last, as the library's thread may still be letting go of the monitor afterwards.
		 */
		cmocka_unit_test_teardown(a_callback_may_stop_and_free_its_reservation, unplug),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
