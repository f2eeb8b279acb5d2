// SPDX-License-Identifier: GPL-2.0-or-later
/* What a perf_event sample weighs. Pipes stand in for counters, and give made-up readings. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "daemon/source/perf/multiplex.h"
#include "libop/base/clock.h"
#include "tests/unit/unit.h"

#define MS OP_NS_PER_MS
#define COUNTERS 4

static uint64_t period_in_kernel;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
int __wrap_ioctl(int fd, unsigned long request, ...);

int __wrap_ioctl(int fd OP_UNUSED, unsigned long request, ...)
{
	va_list arguments;

	va_start(arguments, request);
	period_in_kernel = *va_arg(arguments, uint64_t *);
	va_end(arguments);
	return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static const struct op_encoding raw = { .type = PERF_TYPE_RAW };

/* A CPU's clock, which the recorder looks at every 100 ms or so. */
UNIT_TEST(a_varied_clocks_weights_add_up_to_the_time)
{
	const int64_t end_ns = 200 * OP_NS_PER_SECOND;
	struct perf_period period;
	uint64_t weight = 0, samples = 0;
	int64_t now_ns = 0;

	perf_period_init(&period, &(struct op_event){ .nanoseconds = true, .count = MS }, 0);
	while (now_ns < end_ns) {
		int64_t start_ns = now_ns;

		perf_period_vary(&period, -1);
		period.changed_ns = start_ns + 1;
		assert_in_range(period_in_kernel, 890000, 1140000);
		assert_not_in_range(period_in_kernel, 965000, 1040000);
		now_ns += 100 * MS;
		for (int64_t at = start_ns; (at += (int64_t)period_in_kernel) < now_ns; samples++)
			weight += perf_period_weigh(&period, MS, at, true);
	}
	assert_in_range(weight, end_ns / 1000 * 999, end_ns / 1000 * 1001);
	assert_in_range(samples, end_ns / MS / 100 * 99, end_ns / MS / 100 * 101);
}

UNIT_TEST(a_task_that_inherited_a_clock_keeps_its_period_and_moves_no_other)
{
	struct perf_period period;

	perf_period_init(&period, &(struct op_event){ .nanoseconds = true }, 1000);
	perf_period_vary(&period, -1);

	uint64_t inherited = period_in_kernel;

	perf_period_vary(&period, -1);
	for (int i = 0; i < 1000; i++)
		assert_int_equal(perf_period_weigh(&period, inherited, INT64_MAX, false),
				 inherited);
	assert_false(perf_period_is_due(&period, INT64_MAX));
}

UNIT_TEST(hardware_events_vary_unless_their_count_is_small)
{
	struct op_event event = { .kind = OP_EVENT_HARDWARE,
				  .encodings = &raw,
				  .encoding_count = 1 };
	struct perf_period period;

	perf_period_init(&period, &event, 1000);
	perf_period_vary(&period, -1);
	assert_in_range(period_in_kernel, 880, 1120);
	assert_not_in_range(period_in_kernel, 961, 1039);
	assert_int_equal(perf_period_weigh(&period, 123456, INT64_MAX, true), 123456);
	event.count = 100000;
	assert_true(perf_period_can_vary(&event));
	event.count = 100;
	assert_false(perf_period_can_vary(&event));
}

/* One hardware event on two CPUs, and the sideband event of each. */
struct machine {
	struct source_options options;
	char note[256];
	struct source source;
	struct perf_counters counters;
	struct perf_multiplex multiplex;
	int feeds[COUNTERS];
};

static struct op_error *keep_note(void *state, const struct record *record)
{
	struct machine *machine = state;

	assert_int_equal(record->kind, RECORD_NOTE);
	snprintf(machine->note, sizeof(machine->note), "%s", record->note);
	return NULL;
}

static void machine_init(struct machine *machine, bool is_cpu_wide, uint32_t cpus_with_event)
{
	*machine = (struct machine){
		.source = { .options = &machine->options, .sink = { keep_note, machine } },
		.counters = { OP_TABLE_INIT_KEYED(struct perf_counter, id),
			      .is_cpu_wide = is_cpu_wide },
	};
	assert_ok(op_vector_push(&machine->source.requested,
				 (struct op_event){ .kind = OP_EVENT_HARDWARE }));
	assert_ok(op_vector_push(&machine->source.events,
				 (struct op_stored_event){ .name = "cycles" }));
	for (uint64_t id = 0; id < 2 + cpus_with_event; id++) {
		struct perf_counter *counter = op_table_insert(&machine->counters.by_id, &id, NULL);
		int ends[2];

		assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
		machine->feeds[id] = ends[1];
		*counter =
			(struct perf_counter){ id, ends[0], id < 2 ? PERF_SIDEBAND : PERF_SAMPLES,
					       id < 2 ? OP_NONE : 0, .cpu = id % 2 };
	}
	assert_ok(perf_multiplex_init(&machine->multiplex, &machine->source, &machine->counters));
}

static void machine_deinit(struct machine *machine)
{
	op_table_for_each(struct perf_counter, counter, &machine->counters.by_id) {
		close(counter->fd);
		close(machine->feeds[counter->id]);
	}
	op_table_deinit(&machine->counters.by_id);
	perf_multiplex_deinit(&machine->multiplex);
	op_vector_deinit(&machine->source.requested);
	op_vector_deinit(&machine->source.events);
}

/* Every counter has been enabled for `enabled_ms`. Returns what 1000 weigh on CPU 0 then. */
static uint64_t weigh_after(struct machine *machine, uint64_t enabled_ms,
			    const uint64_t running_ms[COUNTERS])
{
	for (size_t i = 0; i < machine->counters.by_id.count; i++) {
		struct perf_reading reading = { .enabled_ns = enabled_ms * MS,
						.running_ns = running_ms[i] * MS };

		assert_int_equal(write(machine->feeds[i], &reading, sizeof(reading)),
				 sizeof(reading));
	}
	machine->multiplex.measured_ns = 0;
	perf_multiplex_measure(&machine->multiplex, &machine->counters);
	return perf_multiplex_scale(&machine->multiplex, 0, 0, 1000);
}

static const char *last_note(struct machine *machine)
{
	assert_ok(perf_multiplex_tell(&machine->multiplex, &machine->source, true));
	return machine->note;
}

UNIT_TEST(each_stretch_is_scaled_by_its_own_share_and_the_whole_is_told)
{
	OP_SCOPED(machine_deinit) struct machine machine;

	machine_init(&machine, true, 2);
	assert_int_equal(weigh_after(&machine, 100, (uint64_t[]){ 0, 0, 100, 100 }), 1000);
	assert_string_equal(last_note(&machine), "");
	assert_int_equal(weigh_after(&machine, 200, (uint64_t[]){ 0, 0, 150, 150 }), 2000);
	/* With no turn in one stretch, the next stands for both. */
	weigh_after(&machine, 300, (uint64_t[]){ 0, 0, 150, 150 });
	assert_int_equal(weigh_after(&machine, 400, (uint64_t[]){ 0, 0, 200, 200 }), 4000);
	assert_non_null(strstr(last_note(&machine), "cycles was counted for 50% of the time"));
}

UNIT_TEST(each_cpu_is_scaled_by_its_own_share_and_an_idle_one_hides_nothing)
{
	OP_SCOPED(machine_deinit) struct machine machine;

	machine_init(&machine, true, 2);
	assert_int_equal(weigh_after(&machine, 100, (uint64_t[]){ 0, 0, 25, 100 }), 4000);
	assert_non_null(strstr(last_note(&machine), "cycles was counted for 25% of the time"));
	assert_int_equal(perf_multiplex_scale(&machine.multiplex, 0, 1, 1000), 1000);
}

UNIT_TEST(a_task_that_moves_between_cpus_is_not_taken_for_multiplexed)
{
	OP_SCOPED(machine_deinit) struct machine machine;

	machine_init(&machine, false, 2);
	assert_int_equal(weigh_after(&machine, 100, (uint64_t[]){ 70, 30, 70, 30 }), 1000);
	assert_int_equal(weigh_after(&machine, 200, (uint64_t[]){ 70, 130, 70, 55 }), 4000);
}

UNIT_TEST(time_on_a_core_that_lacks_the_event_is_not_made_up_for)
{
	OP_SCOPED(machine_deinit) struct machine machine;

	machine_init(&machine, false, 1);
	assert_int_equal(weigh_after(&machine, 100, (uint64_t[]){ 40, 60, 40, 0 }), 1000);
	assert_string_equal(last_note(&machine), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_varied_clocks_weights_add_up_to_the_time),
		cmocka_unit_test(a_task_that_inherited_a_clock_keeps_its_period_and_moves_no_other),
		cmocka_unit_test(hardware_events_vary_unless_their_count_is_small),
		cmocka_unit_test(each_stretch_is_scaled_by_its_own_share_and_the_whole_is_told),
		cmocka_unit_test(each_cpu_is_scaled_by_its_own_share_and_an_idle_one_hides_nothing),
		cmocka_unit_test(a_task_that_moves_between_cpus_is_not_taken_for_multiplexed),
		cmocka_unit_test(time_on_a_core_that_lacks_the_event_is_not_made_up_for),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
