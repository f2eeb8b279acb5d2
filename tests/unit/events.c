// SPDX-License-Identifier: GPL-2.0-or-later
#include <stdlib.h>

#include "libop/events/listing.h"
#include "tests/unit/unit.h"

#define COUNTERS 5
#define MAX_EVENTS 6

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool can_be_assigned(const struct op_event *events, size_t count, uint64_t taken)
{
	for (int counter = 0; count && counter < COUNTERS; counter++)
		if ((events->native.counters & ~taken) >> counter & 1 &&
		    can_be_assigned(events + 1, count - 1, taken | 1U << counter))
			return true;
	return !count;
}

UNIT_TEST(assignment_is_found_whenever_one_exists)
{
	OP_AUTO(op_catalog_destroy) struct op_catalog *catalog = NULL;
	unsigned int seed = 1, outcomes[2] = { 0 };

	assert_ok(op_catalog_create("generic", &catalog));
	for (int round = 0; round < 20000; round++) {
		struct op_event events[MAX_EVENTS];
		size_t count = 1 + (size_t)rand_r(&seed) % MAX_EVENTS;
		uint64_t taken = 0;

		for (size_t i = 0; i < count; i++)
			events[i] = (struct op_event){ .name = "E",
						       .count = i,
						       .native = { .known = true,
								   .counters = rand_r(&seed) %
									       (1 << COUNTERS) } };

		bool assigned =
			op_succeeds(op_events_assign(catalog, OP_ASSIGN_FOR_MODULE, events, count));

		assert_int_equal(assigned, can_be_assigned(events, count, 0));
		outcomes[assigned]++;
		for (size_t i = 0; assigned && i < count; i++) {
			assert_true((events[i].native.counters & ~taken) >> events[i].counter & 1);
			taken |= 1U << events[i].counter;
		}
	}
	assert_true(outcomes[false] > 1000 && outcomes[true] > 1000);
}

UNIT_TEST(every_listed_event_survives_its_canonical_spec)
{
	OP_AUTO(op_catalog_destroy) struct op_catalog *catalog = NULL;
	OP_SCOPED(op_vector_deinit) op_entries entries = { 0 };

	assert_ok(op_catalog_create("i386/arch_perfmon", &catalog));
	for (enum op_origin origin = OP_FROM_FILES; origin <= OP_FROM_SOFTWARE; origin++)
		assert_ok(op_catalog_list(catalog, origin, &entries));
	assert_true(entries.count > 40);
	op_vector_for_each(entry, &entries) {
		OP_AUTO_BUFFER struct op_buffer spec = { 0 };
		struct op_event first, second;

		assert_ok(op_catalog_parse(catalog, entry->definition.name, 0, &first));
		first.count = UINT64_C(5000000000);
		first.kernel = false;
		op_event_append_spec(&spec, &first);
		assert_ok(op_catalog_parse(catalog, op_buffer_text(&spec), 0, &second));

		struct op_event both[] = { first, second };

		assert_fails(op_events_check_distinct(both, 2), "given twice");
		assert_int_equal(first.encodings->config[0], second.encodings->config[0]);
	}
}

UNIT_TEST(the_module_gets_portable_and_raw_events_by_their_numbers)
{
	OP_AUTO(op_catalog_destroy) struct op_catalog *catalog = NULL;
	OP_SCOPED(op_vector_deinit) op_event_list events = { 0 };
	static const struct {
		uint32_t number;
		int counter;
	} expected[] = { { 0x08, 1 }, { 0xff, 0 }, { 0x11, 2 }, { 0, OP_NO_COUNTER } };

	assert_ok(op_catalog_create("arm/armv7-ca15", &catalog));
	assert_ok(op_catalog_parse_list(catalog, "instructions, cycles,r11,CPU_CLOCK", 0, &events));
	assert_ok(op_events_assign(catalog, OP_ASSIGN_FOR_MODULE, events.items, events.count));
	for (size_t i = 0; i < OP_COUNT_OF(expected); i++) {
		assert_int_equal(events.items[i].native.number, expected[i].number);
		assert_int_equal(events.items[i].counter, expected[i].counter);
	}
	assert_ok(op_catalog_parse_list(catalog, "dTLB-loads", 0, &events));
	assert_fails(op_events_assign(catalog, OP_ASSIGN_FOR_MODULE, events.items, events.count),
		     "do not have dTLB-loads");
}

UNIT_TEST(a_foreign_event_is_named_from_any_type_or_taken_as_it_is)
{
	OP_AUTO(op_catalog_destroy) struct op_catalog *catalog = NULL;
	struct op_event event;

	assert_ok(op_catalog_create("generic", &catalog));
	assert_fails(op_catalog_parse(catalog, "SPU_CYCLES:1", 0, &event), "unknown event");
	assert_ok(op_catalog_parse(catalog, "SPU_CYCLES:1", OP_SPEC_FOREIGN, &event));
	assert_non_null(strstr(event.description, "synergistic"));
	assert_ok(op_catalog_parse(catalog, "CPU_CLOCK:5", OP_SPEC_FOREIGN, &event));
	assert_true(event.nanoseconds);
	assert_ok(op_catalog_parse(catalog, "NEVER_SEEN:7:0x41:0:1", OP_SPEC_FOREIGN, &event));
	assert_string_equal(event.name, "NEVER_SEEN");
	assert_true(event.count == 7 && event.mask == 0x41 && !event.kernel && event.user);
	assert_fails(op_catalog_parse(catalog, "CPU_CYCLES:many", OP_SPEC_FOREIGN, &event),
		     "'many'");
	assert_ok(op_catalog_parse(catalog, "fs:open:1:0:1:1", OP_SPEC_FOREIGN, &event));
	assert_string_equal(event.name, "fs:open");
}

UNIT_TEST(cpu_lists)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	struct op_cpu_set set;

	assert_ok(op_cpu_set_parse("8191, 62-65,0,2,3", &set));
	op_cpu_set_append_text(&text, &set);
	assert_string_equal(op_buffer_text(&text), "0,2-3,62-65,8191");
	assert_fails(op_cpu_set_parse("8192", &set), "not a list");
	assert_fails(op_cpu_set_parse("1,,2", &set), "not a list");
	assert_fails(op_cpu_set_parse("1-", &set), "not a list");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(assignment_is_found_whenever_one_exists),
		cmocka_unit_test(every_listed_event_survives_its_canonical_spec),
		cmocka_unit_test(the_module_gets_portable_and_raw_events_by_their_numbers),
		cmocka_unit_test(a_foreign_event_is_named_from_any_type_or_taken_as_it_is),
		cmocka_unit_test(cpu_lists),
	};

	setenv("OPROFILE_EVENTS_DIR", SOURCE_EVENTS, 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
