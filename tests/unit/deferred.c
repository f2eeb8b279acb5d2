// SPDX-License-Identifier: GPL-2.0-or-later
/* Records that have to wait: in which order they come out, and that they come out whole. */
#include <stdio.h>

#include "daemon/recorder/deferred.h"
#include "daemon/system/jobs.h"
#include "libop/store/notes.h"
#include "tests/unit/unit.h"

/* It stands in for the pipeline. */
struct handler {
	struct deferred deferred;
	/* The samples of this process wait for a job. */
	uint32_t waiting_tgid;
	/* The times of the records that were taken, in that order. */
	char order[256];
	uint64_t with_stack, without_stack, lost, notes, notes_of_gaps, file_ends;
	/* The last gap, and how many other records had been taken before it. */
	struct record gap;
	uint64_t switches, switches_before_gap, modules;
};

static char stack[32768];

static struct op_error *handle(void *state, const struct record *record)
{
	struct handler *handler = state;
	const struct record_sample *sample = &record->sample;
	size_t used = strlen(handler->order);

	if (record->kind == RECORD_SAMPLE && record->id.tgid == handler->waiting_tgid)
		return job_pending();
	snprintf(handler->order + used, sizeof(handler->order) - used, "%s%d", used ? " " : "",
		 (int)record->id.time_ns);
	handler->notes += record->kind == RECORD_NOTE;
	handler->notes_of_gaps +=
		record->kind == RECORD_NOTE && strstr(record->note, OP_NOTE_LOST_TRACK);
	handler->file_ends += record->kind == RECORD_FILE_END;
	if (record->kind == RECORD_LOSS)
		handler->lost += record->loss.samples;
	handler->switches += record->kind == RECORD_SWITCH;
	handler->modules += record->kind == RECORD_MODULE_LOADED;
	if (record->kind == RECORD_GAP) {
		handler->gap = *record;
		handler->switches_before_gap = handler->switches;
	}
	if (record->kind != RECORD_SAMPLE)
		return NULL;
	assert_int_equal(sample->frames[0].address, 0x1000 + record->id.time_ns);
	assert_int_equal(sample->registers->values[31], UINT64_MAX);
	assert_int_equal(sample->chain[sample->chain_length - 1], 0x2000);
	assert_true(!memcmp(sample->stack, stack, sample->stack_size));
	handler->with_stack += sample->stack_size == sizeof(stack);
	handler->without_stack += !sample->stack_size;
	return NULL;
}

static void handler_init(struct handler *handler, uint32_t waiting_tgid)
{
	*handler = (struct handler){ .waiting_tgid = waiting_tgid };
	deferred_init(&handler->deferred, (struct record_sink){ handle, handler });
	for (size_t i = 0; i < sizeof(stack); i++)
		stack[i] = (char)(i * 7);
}

static void handler_deinit(struct handler *handler)
{
	deferred_deinit(&handler->deferred);
}

static void put_sample(struct handler *handler, uint32_t tgid, int64_t time_ns)
{
	struct record record = {
		RECORD_SAMPLE,
		{ tgid, tgid, time_ns },
		.sample = { .frames =
				    &(struct record_frame){ .address = 0x1000 + (uint64_t)time_ns },
			    .depth = 1,
			    .chain = (uint64_t[]){ UINT64_MAX, 0x2000 },
			    .chain_length = 2,
			    .registers = &(struct record_registers){ .values[31] = UINT64_MAX },
			    .stack = stack,
			    .stack_size = sizeof(stack) }
	};

	assert_ok(deferred_take(&handler->deferred, &record));
}

static void put(struct handler *handler, enum record_kind kind, uint32_t tgid, int64_t time_ns)
{
	assert_ok(deferred_take(&handler->deferred,
				&(struct record){ .kind = kind, .id = { tgid, tgid, time_ns } }));
}

static void finish_job(struct handler *handler)
{
	handler->waiting_tgid = 0;
	for (bool has_more = true; has_more;)
		assert_ok(deferred_retry(&handler->deferred, &has_more));
	assert_true(deferred_is_empty(&handler->deferred));
}

UNIT_TEST(a_process_that_waits_holds_up_no_other)
{
	OP_SCOPED(handler_deinit) struct handler handler;

	handler_init(&handler, 100);
	put_sample(&handler, 100, 1);
	put_sample(&handler, 200, 2);
	put(&handler, RECORD_EXIT, 100, 3);
	put_sample(&handler, 200, 4);
	assert_string_equal(handler.order, "2 4");
	assert_int_equal(deferred_oldest_ns(&handler.deferred), 1);
	finish_job(&handler);
	assert_string_equal(handler.order, "2 4 1 3");
	assert_int_equal(handler.with_stack, 3);
}

UNIT_TEST(a_child_waits_for_the_parent_that_it_is_a_copy_of)
{
	OP_SCOPED(handler_deinit) struct handler handler;

	handler_init(&handler, 100);
	put_sample(&handler, 100, 1);
	assert_ok(deferred_take(
		&handler.deferred,
		&(struct record){ RECORD_FORK, { 101, 101, 2 }, .parent = { 100, 100, 2 } }));
	put_sample(&handler, 101, 3);
	put(&handler, RECORD_EXIT, 100, 4);
	assert_string_equal(handler.order, "");
	finish_job(&handler);
	assert_string_equal(handler.order, "1 2 3 4");
}

UNIT_TEST(no_sample_passes_a_record_that_concerns_all_processes)
{
	OP_SCOPED(handler_deinit) struct handler handler;

	handler_init(&handler, 100);
	put_sample(&handler, 100, 1);
	put_sample(&handler, 200, 2);
	put(&handler, RECORD_MODULE_LOADED, 0, 3);
	put_sample(&handler, 200, 4);
	assert_string_equal(handler.order, "2");
	finish_job(&handler);
	assert_string_equal(handler.order, "2 1 3 4");
}

UNIT_TEST(a_job_that_hangs_costs_stacks_then_samples_and_both_are_told)
{
	const int samples = 200000;
	OP_SCOPED(handler_deinit) struct handler handler;

	handler_init(&handler, 100);
	for (int i = 0; i < samples; i++)
		put_sample(&handler, 100, i);
	assert_in_range(handler.deferred.bytes, 0, (size_t)65 << 20);
	finish_job(&handler);
	assert_true(handler.with_stack && handler.without_stack && handler.lost);
	assert_int_equal(handler.notes, handler.without_stack);
	assert_int_equal(handler.with_stack + handler.without_stack + handler.lost, samples);
}

UNIT_TEST(other_records_that_outgrow_the_backlog_become_a_gap)
{
	OP_SCOPED(handler_deinit) struct handler handler;
	int64_t time_ns = 0;

	handler_init(&handler, 100);
	put_sample(&handler, 100, time_ns++);
	/* Long names fill the backlog sooner. */
	memset(stack, 'x', sizeof(stack) - 1);
	stack[sizeof(stack) - 1] = '\0';
	for (int i = 0; i < 4000; i++) {
		assert_ok(
			deferred_take(&handler.deferred, &(struct record){ RECORD_NAME,
									   { 100, 100, time_ns++ },
									   .name.text = stack }));
		put(&handler, RECORD_SWITCH, 100, time_ns++);
	}
	assert_in_range(handler.deferred.bytes, 0, (size_t)73 << 20);
	/* This process's records may be among the lost ones, so its sample cannot be placed. */
	put_sample(&handler, 200, time_ns++);
	put(&handler, RECORD_MODULE_LOADED, 0, time_ns++);
	assert_int_equal(handler.lost, 1);
	assert_int_equal(handler.notes, 1);
	assert_int_equal(handler.notes_of_gaps, 1);
	for (size_t i = 0; i < sizeof(stack); i++)
		stack[i] = (char)(i * 7);
	finish_job(&handler);
	assert_true(handler.gap.gap.has_lost_sideband);
	assert_int_equal(handler.switches_before_gap, handler.switches);
	assert_int_equal((handler.gap.id.time_ns - 1) / 2, handler.switches);
	assert_int_equal(handler.gap.gap.end_ns, time_ns);
	assert_int_equal(handler.modules, 1);
	put_sample(&handler, 200, time_ns);
	assert_int_equal(handler.with_stack, 2);
}

UNIT_TEST(the_end_of_a_file_waits_for_the_samples_before_it_and_for_no_others)
{
	OP_SCOPED(handler_deinit) struct handler handler;
	bool has_more;

	handler_init(&handler, 100);
	put(&handler, RECORD_FILE_END, 0, 1);
	assert_int_equal(handler.file_ends, 1);
	put_sample(&handler, 100, 5);
	/* The module's next CPU starts at an earlier time. */
	put(&handler, RECORD_FILE_END, 0, 2);
	assert_ok(deferred_retry(&handler.deferred, &has_more));
	assert_int_equal(handler.file_ends, 1);
	put(&handler, RECORD_MODULE_LOADED, 0, 6);
	put_sample(&handler, 200, 7);
	handler.waiting_tgid = 200;
	assert_ok(deferred_retry(&handler.deferred, &has_more));
	assert_string_equal(handler.order, "1 5 6 0");
	assert_int_equal(handler.file_ends, 2);
}

UNIT_TEST(ends_of_files_wait_within_a_limit_and_none_is_lost)
{
	const uint64_t most = 40960;
	OP_SCOPED(handler_deinit) struct handler handler;

	handler_init(&handler, 100);
	put_sample(&handler, 100, 1);
	for (uint64_t i = 0; i < most; i++)
		put(&handler, RECORD_FILE_END, 0, 2);
	assert_int_equal(handler.file_ends + handler.notes, 0);
	put(&handler, RECORD_FILE_END, 0, 2);
	assert_int_equal(handler.file_ends, 1);
	assert_int_equal(handler.notes_of_gaps, 1);
	finish_job(&handler);
	assert_int_equal(handler.file_ends, most + 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_process_that_waits_holds_up_no_other),
		cmocka_unit_test(a_child_waits_for_the_parent_that_it_is_a_copy_of),
		cmocka_unit_test(no_sample_passes_a_record_that_concerns_all_processes),
		cmocka_unit_test(a_job_that_hangs_costs_stacks_then_samples_and_both_are_told),
		cmocka_unit_test(other_records_that_outgrow_the_backlog_become_a_gap),
		cmocka_unit_test(
			the_end_of_a_file_waits_for_the_samples_before_it_and_for_no_others),
		cmocka_unit_test(ends_of_files_wait_within_a_limit_and_none_is_lost),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
