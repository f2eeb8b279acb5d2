// SPDX-License-Identifier: GPL-2.0-or-later
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/resource.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/store/profile.h"
#include "libop/store/writer.h"
#include "tests/unit/unit.h"

#define DAY_SECONDS INT64_C(86400)
/* On a whole hour. */
#define WALL_START_NS (INT64_C(1800000000) * OP_NS_PER_SECOND)

static char folder[64];
static struct op_store *store;
static struct op_profile *profile;
static uint32_t event, image, context;

static void begin_run(void)
{
	const struct op_segment segment = { 0x1000, 0x2000, 0x401000 };

	assert_ok(op_store_open(folder, &store));
	assert_ok(op_store_begin_run(
		store, &(struct op_run){ .source = "perf", .wall_start_ns = WALL_START_NS },
		&(struct op_stored_event){ .name = "E", .count = 10 }, 1, &event));
	assert_ok(op_store_image(store,
				 &(struct op_stored_image){ .identity = "build-id:ab",
							    .path = "/a'\n\xff",
							    .segments = &segment,
							    .segment_count = 1 },
				 &image));
	assert_ok(op_store_context(store, &(struct op_context){ image, "t", "", OP_NONE, 7, 0 },
				   &context));
}

static int set_up(void **state OP_UNUSED)
{
	snprintf(folder, sizeof(folder), "/tmp/opscope-test-?#%%XXXXXX");
	assert_non_null(mkdtemp(folder));
	begin_run();
	return 0;
}

static int tear_down(void **state OP_UNUSED)
{
	op_store_close(op_steal(store));
	op_profile_destroy(op_steal(profile));
	assert_ok(op_file_remove_tree(AT_FDCWD, folder));
	return 0;
}

static uint32_t push(uint32_t parent, uint64_t offset)
{
	uint32_t frame, stack;

	assert_ok(op_store_frame(store, (struct op_frame){ image, offset }, &frame, NULL));
	assert_ok(op_store_stack(store, (struct op_stack){ parent, frame }, &stack));
	return stack;
}

static void count(uint32_t stack, uint64_t samples, uint64_t weight)
{
	assert_ok(op_store_count(store,
				 &(struct op_count){ event, context, stack, samples, weight }));
}

static void commit(int64_t second)
{
	assert_ok(
		op_store_commit(store, second * OP_NS_PER_SECOND, (second + 1) * OP_NS_PER_SECOND));
}

/* Loads the session, and returns its samples. */
static uint64_t load(void)
{
	uint64_t samples = 0;

	op_profile_destroy(op_steal(profile));
	assert_ok(op_profile_load(folder, &profile));
	op_vector_for_each(each, &profile->counts)
		samples += each->samples;
	return samples;
}

static int64_t query(const char *sql)
{
	char path[128];
	sqlite3 *database;
	sqlite3_stmt *statement;

	snprintf(path, sizeof(path), "%s/profile.db", folder);
	assert_int_equal(sqlite3_open(path, &database), SQLITE_OK);
	assert_int_equal(sqlite3_prepare_v2(database, sql, -1, &statement, NULL), SQLITE_OK);

	int64_t number =
		sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : -1;

	assert_int_equal(sqlite3_finalize(statement), SQLITE_OK);
	sqlite3_close(database);
	return number;
}

UNIT_TEST(everything_comes_back)
{
	uint32_t outer = push(OP_STACK_COMPLETE, 0x1100);

	push(OP_STACK_CUT, 0x1100);

	uint32_t inner = push(outer, UINT64_MAX);

	count(inner, 1ULL << 40, (1ULL << 63) + 5);
	assert_ok(op_store_loss(store, &(struct op_loss){ OP_NONE, "ring-full", 3 }));
	assert_ok(op_store_note(store, "a note"));
	commit(0);
	assert_int_equal(load(), 1ULL << 40);
	assert_int_equal(strlen(profile->uuid), 36);
	assert_false(profile->runs.items[0].finished);
	assert_string_equal(profile->runs.items[0].notes, "a note");
	assert_string_equal(profile->images.items[0].path, "/a'\n\xff");
	assert_int_equal(profile->images.items[0].segments[0].address, 0x401000);
	assert_int_equal(profile->contexts.items[0].tgid, OP_NONE);
	assert_int_equal(profile->contexts.items[0].cpu, 0);
	assert_int_equal(profile->counts.items[0].weight, (1ULL << 63) + 5);
	assert_int_equal(profile->stacks.items[inner].parent, outer);
	assert_int_equal(profile->stacks.items[outer].parent, OP_STACK_COMPLETE);
	assert_int_equal(profile->frames.items[profile->stacks.items[inner].frame].offset,
			 UINT64_MAX);
	assert_int_equal(profile->losses.items[0].event, OP_NONE);
	assert_int_equal(profile->losses.items[0].samples, 3);
}

UNIT_TEST(the_innermost_range_names_a_frame)
{
	const uint64_t offsets[] = { 99, 100, 125, 130, 199, 200 };
	const char *expected[] = { "none", "outer", "inner", "outer", "outer", "none" };

	assert_ok(op_store_name(store, &(struct op_name){ image, 120, 10, "inner" }));
	assert_ok(op_store_name(store, &(struct op_name){ image, 100, 100, "outer" }));
	for (size_t i = 0; i < OP_COUNT_OF(offsets); i++)
		push(OP_STACK_FLAT, offsets[i]);
	commit(0);
	load();
	for (size_t i = 0; i < OP_COUNT_OF(offsets); i++) {
		uint32_t name = profile->frame_names.items[i];

		assert_string_equal(name == OP_NONE ? "none" : profile->names.items[name].text,
				    expected[i]);
	}
}

UNIT_TEST(a_second_run_adds_to_the_first)
{
	count(push(OP_STACK_FLAT, 1), 2, 20);
	assert_ok(op_store_end_run(store, 1));
	op_store_close(op_steal(store));
	begin_run();
	count(push(OP_STACK_FLAT, 1), 3, 31);
	commit(0);
	assert_int_equal(load(), 5);
	assert_int_equal(profile->runs.count, 2);
	assert_true(profile->runs.items[0].finished);
	assert_int_equal(profile->counts.count, 1);
	assert_int_equal(profile->counts.items[0].weight, 51);
}

UNIT_TEST(slices_merge_on_a_grid_and_keep_their_sum)
{
	for (int64_t second = 0; second < 150; second++) {
		count(push(OP_STACK_FLAT, (uint64_t)second), 1, 10);
		commit(second);
	}
	assert_int_equal(load(), 150);
	assert_int_equal(query("SELECT count(*) FROM slices"), 150);
	assert_ok(op_store_end_run(store, 3 * DAY_SECONDS * OP_NS_PER_SECOND));
	assert_int_equal(query("SELECT count(*) FROM slices"), 3);
	assert_int_equal(query("SELECT last_sequence FROM slices WHERE first_sequence = 61"), 120);
	assert_ok(op_store_end_run(store, 31 * DAY_SECONDS * OP_NS_PER_SECOND));
	assert_int_equal(query("SELECT samples FROM slices WHERE grid_seconds = 3600"), 150);
	assert_int_equal(query("SELECT count(*) FROM logs WHERE kind = 'frames'"), 1);
	assert_int_equal(load(), 150);
	assert_int_equal(profile->frames.items[149].offset, 149);
}

UNIT_TEST(a_failed_commit_is_made_up_for)
{
	struct rlimit usual, none;

	count(push(OP_STACK_FLAT, 1), 1, 1);
	commit(0);
	getrlimit(RLIMIT_FSIZE, &usual);
	none = (struct rlimit){ 0, usual.rlim_max };
	signal(SIGXFSZ, SIG_IGN);
	count(push(OP_STACK_FLAT, 2), 2, 2);
	setrlimit(RLIMIT_FSIZE, &none);

	struct op_error *error = op_store_commit(store, 1, 2);

	setrlimit(RLIMIT_FSIZE, &usual);
	assert_fails(error, "cannot write the session");
	assert_int_equal(load(), 1);
	count(push(OP_STACK_FLAT, 3), 4, 4);
	commit(2);
	assert_int_equal(load(), 7);
}

UNIT_TEST(newer_and_damaged_sessions_are_refused)
{
	count(push(OP_STACK_FLAT, 1), 1, 1);
	commit(0);
	op_store_close(op_steal(store));
	query("DELETE FROM logs WHERE kind = 'frames'");
	assert_fails(op_profile_load(folder, &profile), "damaged");
	assert_fails(op_store_open(folder, &store), "damaged");
	query("PRAGMA user_version = 2");
	assert_fails(op_profile_load(folder, &profile), "format version 2");
	assert_fails(op_store_open(folder, &store), "format version 2");
}

UNIT_TEST(only_what_has_not_been_seen_lately_is_forgotten)
{
	struct op_context hot = { image, "hot", "", 1, 1, 0 },
			  cold = { image, "cold", "", 2, 2, 0 };
	uint32_t stack = push(OP_STACK_FLAT, 1), first_hot, first_cold;

	assert_ok(op_store_context(store, &hot, &first_hot));
	assert_ok(op_store_context(store, &cold, &first_cold));
	for (uint32_t tid = 10; tid < 30010; tid++) {
		assert_ok(op_store_context(
			store, &(struct op_context){ image, "", "", tid, tid, 0 }, &context));
		count(stack, 1, 1);
		if (tid % 1000)
			continue;
		assert_ok(op_store_context(store, &hot, &context));
		assert_int_equal(context, first_hot);
		commit(tid / 1000);
	}
	assert_ok(op_store_context(store, &cold, &context));
	assert_int_not_equal(context, first_cold);
	assert_ok(op_store_end_run(store, 31 * OP_NS_PER_SECOND));
	assert_int_equal(load(), 30000);
	assert_string_equal(profile->contexts.items[context].thread_name, "cold");
	op_store_close(op_steal(store));
	begin_run();
}

UNIT_TEST(totals_in_pieces_hold_each_count_once)
{
	const uint32_t threads = 40000, per_slice = 400, lasting = context;
	uint32_t stack = push(OP_STACK_FLAT, 1);

	for (uint32_t tid = 1; tid <= threads; tid++) {
		assert_ok(op_store_context(
			store, &(struct op_context){ image, "", "", tid, tid, 0 }, &context));
		count(stack, tid, tid);
		context = lasting;
		count(stack, 1, 1);
		if (tid % per_slice == 0)
			commit(tid / per_slice);
	}
	assert_int_equal(query("SELECT max(through_sequence) FROM totals"), 64);
	for (int round = 0; round < 2; round++) {
		load();
		assert_int_equal(profile->counts.count, threads + 1);
		op_vector_for_each(each, &profile->counts)
			assert_int_equal(each->samples,
					 each->context == lasting ?
						 threads :
						 profile->contexts.items[each->context].tid);
		assert_ok(op_store_end_run(store, 101 * OP_NS_PER_SECOND));
	}
	/* The threads that had gone by the first update were not read or written again. */
	assert_int_equal(query("SELECT count(*) FROM totals WHERE through_sequence = 64"),
			 64 * per_slice / 256 - 1);
	assert_ok(op_store_loss(store, &(struct op_loss){ OP_NONE, "ring-full", 3 }));
	assert_ok(op_store_end_run(store, 102 * OP_NS_PER_SECOND));
	assert_int_equal(query("SELECT max(through_sequence) FROM totals"), 101);
}

UNIT_TEST(flat_stacks_keep_their_numbers_in_later_runs)
{
	uint32_t ids[30];

	for (uint64_t offset = 0; offset < 10; offset++)
		push(OP_STACK_COMPLETE, offset);
	for (uint64_t offset = 10; offset < 20; offset++)
		ids[offset] = push(OP_STACK_FLAT, offset);
	for (uint64_t offset = 0; offset < 10; offset++)
		ids[offset] = push(OP_STACK_FLAT, offset);
	for (uint64_t offset = 20; offset < 30; offset++)
		ids[offset] = push(OP_STACK_FLAT, offset);
	for (int run = 0; run < 2; run++) {
		for (uint64_t offset = 0; offset < 30; offset++)
			assert_int_equal(push(OP_STACK_FLAT, offset), ids[offset]);
		assert_ok(op_store_end_run(store, OP_NS_PER_SECOND));
		op_store_close(op_steal(store));
		begin_run();
	}
	load();
	assert_int_equal(profile->stacks.count, OP_STACK_ROOTS + 40);
	for (uint64_t offset = 0; offset < 30; offset++) {
		struct op_stack stack = profile->stacks.items[ids[offset]];

		assert_int_equal(stack.parent, OP_STACK_FLAT);
		assert_int_equal(profile->frames.items[stack.frame].offset, offset);
	}
}

UNIT_TEST(names_in_clusters_and_far_apart_find_their_frames)
{
	static const uint64_t starts[] = { 50, 0x100000, 0x7f0000000000, UINT64_MAX - 4000 };
	unsigned int seed = 9;

	for (int i = 0; i < 400; i++) {
		uint64_t start = starts[i % 4] + (uint64_t)rand_r(&seed) % 3000;

		assert_ok(op_store_name(
			store, &(struct op_name){ image, start, 1 + (uint64_t)i % 23, "f" }));
		for (uint64_t near = start - 40; near < start + 40; near += 3)
			push(OP_STACK_FLAT, near);
	}
	commit(0);
	load();
	for (size_t i = 0; i < profile->frames.count; i++) {
		uint64_t offset = profile->frames.items[i].offset;
		uint32_t innermost = OP_NONE;

		op_vector_for_each(name, &profile->names)
			if (offset - name->offset < name->size)
				innermost = (uint32_t)(name - profile->names.items);
		assert_int_equal(profile->frame_names.items[i], innermost);
	}
}

#define STORE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORE_TEST(everything_comes_back),
		STORE_TEST(the_innermost_range_names_a_frame),
		STORE_TEST(names_in_clusters_and_far_apart_find_their_frames),
		STORE_TEST(flat_stacks_keep_their_numbers_in_later_runs),
		STORE_TEST(a_second_run_adds_to_the_first),
		STORE_TEST(slices_merge_on_a_grid_and_keep_their_sum),
		STORE_TEST(a_failed_commit_is_made_up_for),
		STORE_TEST(only_what_has_not_been_seen_lately_is_forgotten),
		STORE_TEST(totals_in_pieces_hold_each_count_once),
		STORE_TEST(newer_and_damaged_sessions_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
