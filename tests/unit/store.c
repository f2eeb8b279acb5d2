// SPDX-License-Identifier: GPL-2.0-or-later
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/resource.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/store/internal.h"
#include "libop/store/records.h"
#include "tests/unit/unit.h"

#define DAY_SECONDS INT64_C(86400)
/* On a whole hour. */
#define WALL_START_NS (INT64_C(1800000000) * OP_NS_PER_SECOND)

static char folder[64];
static struct op_store *store;
static struct op_profile *profile;
static uint32_t event, image, context;

static const struct op_segment layout = { 0x1000, 0x2000, 0x401000 };
static const struct op_stored_image program = {
	.identity = "build-id:ab", .path = "/a'\n\xff", .segments = &layout, .segment_count = 1
};

static void intern_program(void)
{
	assert_ok(op_store_image(store, &program, &image));
	assert_ok(op_store_context(
		store, &(struct op_context){ image, "t", "", OP_NONE, 7, .cpu = 0 }, &context));
}

static void begin_run(void)
{
	assert_ok(op_store_open(folder, &store));
	assert_ok(op_store_begin_run(
		store, &(struct op_run){ .source = "perf", .wall_start_ns = WALL_START_NS },
		&(struct op_stored_event){ .name = "E", .count = 10 }, 1, &event));
	intern_program();
}

static void begin_another_run(void)
{
	assert_ok(op_store_end_run(store, 0));
	op_store_close(op_steal(store));
	begin_run();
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

/* Commits as the recorder does. Returns whether another segment has begun. */
static bool commit_and_trim(int64_t second, struct op_store_limits limits)
{
	struct op_trim trim;

	commit(second);
	assert_ok(op_store_trim(store, limits, &trim));
	if (trim.renumbered)
		intern_program();
	return trim.renumbered;
}

/* Returns the samples that were loaded. */
static uint64_t load_part(struct op_load_plan plan)
{
	uint64_t samples = 0;

	op_profile_destroy(op_steal(profile));
	assert_ok(op_profile_load_part(folder, &plan, &profile));
	op_vector_for_each(each, &profile->counts)
		samples += each->samples;
	return samples;
}

static uint64_t load(void)
{
	return load_part((struct op_load_plan){ 0 });
}

/* Seconds from the start. `offered` gets the number of slices that the plan had to look at. */
struct window {
	int64_t from, to;
	size_t offered;
};

static void bound_window(void *state, const struct op_profile *runs OP_UNUSED, int64_t *start_ns,
			 int64_t *end_ns)
{
	const struct window *window = state;

	*start_ns = WALL_START_NS + window->from * OP_NS_PER_SECOND + 1;
	*end_ns = WALL_START_NS + window->to * OP_NS_PER_SECOND - 1;
}

static struct op_error *take_all(void *state, const struct op_profile *runs OP_UNUSED,
				 struct op_slice_span *slices, size_t count)
{
	((struct window *)state)->offered = count;
	for (size_t i = 0; i < count; i++)
		slices[i].period = 0;
	return NULL;
}

static uint64_t load_window(struct window *window)
{
	return load_part((struct op_load_plan){ OP_DETAIL_STACKS, take_all, bound_window, window });
}

static struct op_frame leaf_of(const struct op_count *each)
{
	return profile->frames.items[profile->stacks.items[each->stack].frame];
}

static const char *name_of(const struct op_count *each)
{
	uint32_t name = profile->frame_names.items[profile->stacks.items[each->stack].frame];

	return name == OP_NONE ? "none" : profile->names.items[name].text;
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
		count(push(OP_STACK_FLAT, offsets[i]), 1, 1);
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
	assert_int_equal(query("SELECT count(*) FROM pieces WHERE kind = 'stacks'"), 1);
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
	query("DELETE FROM pieces WHERE kind = 'stacks'");
	assert_fails(op_profile_load_part(folder, &(struct op_load_plan){ 0 }, &profile),
		     "damaged");
	assert_fails(op_store_open(folder, &store), "damaged");
	query("PRAGMA user_version = 3");
	assert_fails(op_profile_load_part(folder, &(struct op_load_plan){ 0 }, &profile),
		     "format version 3");
	assert_fails(op_store_open(folder, &store), "format version 3");
}

/* Each second has 30 samples on a stack that recurs, and as many as its number on its own. */
static void record_seconds(int64_t first, int64_t end, int64_t step, struct op_store_limits limits)
{
	for (int64_t second = first; second < end; second += step) {
		assert_ok(op_store_name(store, &(struct op_name){ image, 0, 100, "lasting" }));
		count(push(push(OP_STACK_COMPLETE, 1), 2), 30, 30);
		count(push(push(OP_STACK_COMPLETE, 1), 1000 + (uint64_t)second),
		      (uint64_t)second + 1, 1);
		commit_and_trim(second, limits);
	}
}

static void assert_seconds_are_whole(int64_t first, int64_t end, int64_t step)
{
	uint64_t seconds = (uint64_t)((end - first) / step);

	assert_int_equal(profile->counts.count, seconds + 1);
	op_vector_for_each(each, &profile->counts) {
		uint64_t offset = leaf_of(each).offset;
		struct op_stack caller =
			profile->stacks.items[profile->stacks.items[each->stack].parent];

		assert_int_equal(caller.parent, OP_STACK_COMPLETE);
		assert_int_equal(profile->frames.items[caller.frame].offset, 1);
		assert_int_equal(each->samples, offset == 2 ? 30 * seconds : offset - 999);
		assert_string_equal(name_of(each), offset == 2 ? "lasting" : "none");
		if (offset != 2)
			assert_in_range(offset - 1000, first, end - 1);
	}
}

UNIT_TEST(old_segments_merge_and_every_range_keeps_its_counts)
{
	record_seconds(0, 12000, 60, (struct op_store_limits){ 0 });
	assert_int_equal(query("SELECT count(*) FROM segments"), 4);
	assert_true(query("SELECT max(id) FROM segments") > 15);
	load();
	assert_seconds_are_whole(0, 12000, 60);
	for (int64_t from = 0; from < 11000; from += 1260) {
		load_window(&(struct window){ from, from + 900, 0 });
		assert_seconds_are_whole(from, from + 900, 60);
	}
}

UNIT_TEST(a_recent_window_and_a_restart_read_no_old_segment)
{
	struct window window = { 11880, 12000, 0 };

	record_seconds(0, 12000, 60, (struct op_store_limits){ 0 });
	op_store_close(op_steal(store));
	query("UPDATE pieces SET data = x'00' WHERE segment = 1");
	query("UPDATE slices SET data = x'00' WHERE first_sequence < 150");
	assert_fails(op_profile_load_part(folder, &(struct op_load_plan){ 0 }, &profile),
		     "damaged");
	begin_run();
	load_window(&window);
	assert_seconds_are_whole(11880, 12000, 60);
	assert_int_equal(window.offered, 2);

	OP_SCOPED(op_backlog_deinit) struct op_backlog backlog = { 0 };

	assert_ok(op_backlog_load(folder, 198, 200, &backlog));
	assert_int_equal(backlog.slices.count, 2);
	assert_int_equal(backlog.profile->frames.count, 4);
}

UNIT_TEST(slices_that_overlap_are_damage)
{
	struct op_load_plan plan = { .assign = take_all, .state = &(struct window){ 0 } };
	OP_SCOPED(op_backlog_deinit) struct op_backlog backlog = { 0 };

	record_seconds(0, 3, 1, (struct op_store_limits){ 0 });
	query("UPDATE slices SET last_sequence = 3 WHERE first_sequence = 1");
	assert_fails(op_profile_load_part(folder, &plan, &profile), "overlap");
	assert_fails(op_backlog_list(folder, 0, INT64_MAX, &backlog), "overlap");
}

UNIT_TEST(short_runs_are_merged_too)
{
	for (int64_t run = 0; run < 25; run++) {
		struct op_trim trim;

		record_seconds(run, run + 1, 1, (struct op_store_limits){ 0 });
		assert_ok(op_store_end_run(store, 0));
		assert_ok(op_store_trim(store, (struct op_store_limits){ 0 }, &trim));
		op_store_close(op_steal(store));
		begin_run();
	}
	assert_in_range(query("SELECT count(*) FROM segments"), 3, 11);
	load();
	assert_seconds_are_whole(0, 25, 1);
}

UNIT_TEST(what_is_dropped_leaves_nothing_behind)
{
	record_seconds(0, 12000, 60, (struct op_store_limits){ .seconds = 3000 });

	int64_t first =
		(query("SELECT min(start_ns) FROM slices") - WALL_START_NS) / OP_NS_PER_SECOND;

	assert_in_range(first, 8700, 9000);
	load();
	assert_seconds_are_whole(first, 12000, 60);
	op_store_close(op_steal(store));

	sqlite3 *database;
	OP_SCOPED(op_vector_deinit) op_segment_list segments = { 0 };
	OP_SCOPED(op_profile_deinit) struct op_profile oldest = { 0 };

	assert_ok(op_schema_begin_reading(folder, OP_READ_SAMPLES, &database));
	assert_ok(op_segments_list(database, 0, &segments));
	assert_ok(op_segment_load(database, segments.items, OP_PIECE_STACKS, &oldest));
	sqlite3_close(database);
	op_vector_for_each(frame, &oldest.frames)
		assert_true(frame->offset <= 2 || frame->offset >= 1000 + (uint64_t)first);
}

static int64_t database_bytes(void)
{
	return 1024 * query("PRAGMA page_count");
}

/* About 1 KB on disk. */
static void count_noise(void)
{
	static unsigned int seed;

	for (int i = 0; i < 200; i++)
		count(push(OP_STACK_FLAT, (uint64_t)rand_r(&seed)), 1, 1);
}

UNIT_TEST(a_damaged_segment_does_not_keep_the_size_limit_from_working)
{
	const struct op_store_limits limits = { .bytes = 300000 };

	count_noise();
	commit(0);
	begin_another_run();
	count_noise();
	commit(1);
	begin_another_run();
	query("UPDATE pieces SET data = x'00' WHERE segment = 1");
	for (int64_t second = 2; second < 300; second++) {
		struct op_trim trim;

		count_noise();
		commit(second);
		op_error_destroy(op_store_trim(store, limits, &trim));
		if (trim.renumbered)
			intern_program();
	}
	assert_in_range(database_bytes(), 100000, 170000);
	assert_true(load() > 0);
}

UNIT_TEST(a_large_segment_is_cut_back_while_there_is_room_to_rewrite_it)
{
	const struct op_store_limits limits = { .bytes = 600000 };
	int64_t second = 0;

	for (; database_bytes() < 230000; second++) {
		count_noise();
		commit(second);
	}
	for (; !query("SELECT count(*) FROM dropped"); second++) {
		assert_true(database_bytes() <= 240000);
		count_noise();
		commit_and_trim(second, limits);
	}
	assert_in_range(database_bytes(), 140000, 180000);
}

UNIT_TEST(many_processes_fill_a_segment)
{
	int segments = 1;

	for (uint32_t second = 0; second < 40; second++) {
		for (uint32_t tid = second * 1000; tid < (second + 1) * 1000; tid++) {
			assert_ok(op_store_context(
				store, &(struct op_context){ image, "", "", tid, tid, .cpu = 0 },
				&context));
			count(push(OP_STACK_FLAT, 1), tid + 1, 1);
		}
		segments += commit_and_trim(second, (struct op_store_limits){ 0 });
		assert_true(store->segment.dictionary.contexts.count < 18000);
	}
	assert_int_equal(segments, 3);
	load();
	assert_int_equal(profile->counts.count, 40000);
	op_vector_for_each(each, &profile->counts)
		assert_int_equal(each->samples, profile->contexts.items[each->context].tid + 1);
}

UNIT_TEST(sums_by_function_spare_the_stacks_and_the_addresses)
{
	assert_ok(op_store_name(store, &(struct op_name){ image, 100, 100, "one" }));
	assert_ok(op_store_name(store, &(struct op_name){ image, 200, 100, "two" }));
	for (uint64_t offset = 100; offset <= 300; offset++)
		count(push(push(offset % 2 ? OP_STACK_CUT : OP_STACK_COMPLETE, offset), offset), 1,
		      offset);
	assert_ok(op_store_end_run(store, OP_NS_PER_SECOND));
	query("UPDATE pieces SET data = x'00' WHERE kind = 'stacks'");
	assert_int_equal(load_part((struct op_load_plan){ .detail = OP_DETAIL_FUNCTIONS }), 201);
	assert_true(profile->is_summed);
	assert_int_equal(profile->counts.count, 5);
	op_vector_for_each(each, &profile->counts) {
		bool is_cut = profile->stacks.items[each->stack].parent == OP_STACK_CUT;
		uint64_t first = !strcmp(name_of(each), "one") ? 100 : 200;

		if (!strcmp(name_of(each), "none"))
			assert_int_equal(leaf_of(each).offset, 300);
		else
			assert_int_equal(each->weight, 50 * (first + 49 + is_cut));
	}
}

static void count_generated_code(const char *name, bool is_rename, uint64_t samples)
{
	struct op_stored_image memory = { OP_IMAGE_ANONYMOUS, .path = "anon", .tgid = 5 };

	assert_ok(op_store_image(store, &memory, &image));
	assert_ok((is_rename ? op_store_rename :
			       op_store_name)(store, &(struct op_name){ image, 70, 1, name }));
	if (samples)
		count(push(OP_STACK_FLAT, 70), samples, samples);
}

UNIT_TEST(a_late_name_reaches_the_segments_before_it)
{
	struct window first = { 0, 1, 0 };

	count_generated_code("early", false, 3);
	commit(0);
	begin_another_run();
	count_generated_code("late", true, 0);
	commit(5);
	assert_int_equal(load_window(&first), 3);
	assert_string_equal(name_of(profile->counts.items), "late");
	begin_another_run();
	count_generated_code("", true, 0);
	commit(9);
	assert_ok(op_store_end_run(store, 0));
	for (int round = 0; round < 3; round++) {
		bool merged;

		assert_int_equal(load_window(&first), 3);
		assert_string_equal(name_of(profile->counts.items), "none");
		assert_ok(op_store_begin(store));
		assert_ok(op_store_end(
			store,
			op_segments_merge(store->database,
					  (struct op_merging){ .least = 1, .bytes = 1 << 20 },
					  &merged)));
		assert_int_equal(merged, round < 2);
	}
}

UNIT_TEST(an_image_that_can_no_longer_be_read_inherits_its_names)
{
	record_seconds(0, 1, 1, (struct op_store_limits){ 0 });
	begin_another_run();
	assert_ok(op_store_inherit_names(store, &program, image));
	count(push(OP_STACK_FLAT, 50), 1, 1);
	commit(5);
	assert_int_equal(load_window(&(struct window){ 5, 6, 0 }), 1);
	assert_string_equal(name_of(profile->counts.items), "lasting");
}

UNIT_TEST(a_commit_can_hold_several_slices)
{
	for (int64_t tenth = 0; tenth < 10; tenth++) {
		if (tenth % 2)
			count(push(OP_STACK_FLAT, 1), (uint64_t)tenth, 1);
		if (tenth > 6)
			assert_ok(op_store_loss(store, &(struct op_loss){ OP_NONE, "other", 2 }));
		assert_ok(op_store_end_slice(store, tenth * 100 * OP_NS_PER_MS,
					     (tenth + 1) * 100 * OP_NS_PER_MS));
	}
	commit(0);
	assert_int_equal(query("SELECT count(*) FROM slices"), 6);
	assert_int_equal(
		query("SELECT sum(samples * 100000000 = start_ns % 1000000000) FROM slices"), 5);
	assert_int_equal(query("SELECT count(*) FROM losses WHERE samples = 2"), 3);
}

static struct op_error *add_unknown_record(void *unused OP_UNUSED, const struct op_buffer *blob,
					   struct op_buffer *changed)
{
	op_record_append(changed, 99, blob);
	op_buffer_append(changed, blob->bytes, blob->size);
	return NULL;
}

UNIT_TEST(a_reader_passes_over_what_a_later_writer_has_added)
{
	record_seconds(0, 3, 1, (struct op_store_limits){ 0 });
	assert_ok(op_sql_change_blobs(store->database, "UPDATE pieces SET data = changed(data)",
				      OP_SQL_NO_VALUES, add_unknown_record, NULL));
	assert_ok(op_sql_change_blobs(store->database, "UPDATE slices SET data = changed(data)",
				      OP_SQL_NO_VALUES, add_unknown_record, NULL));
	assert_ok(op_sql_script(
		store->database,
		"INSERT INTO features VALUES ('branches', 0);"
		"INSERT INTO pieces SELECT NULL, segment, 'branches', data FROM pieces;"
		"ALTER TABLE slices ADD COLUMN branches; CREATE TABLE targets (id)"));
	op_store_close(op_steal(store));
	load();
	assert_seconds_are_whole(0, 3, 1);
	assert_fails(op_store_open(folder, &store), "feature 'branches'");
	query("UPDATE features SET needed_to_read = 1");
	assert_fails(op_profile_load_part(folder, &(struct op_load_plan){ 0 }, &profile),
		     "feature 'branches'");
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
			count(push(OP_STACK_FLAT, near), 1, 1);
	}
	commit(0);
	load();
	assert_true(profile->frames.count > 1000);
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
		STORE_TEST(a_second_run_adds_to_the_first),
		STORE_TEST(slices_merge_on_a_grid_and_keep_their_sum),
		STORE_TEST(a_failed_commit_is_made_up_for),
		STORE_TEST(old_segments_merge_and_every_range_keeps_its_counts),
		STORE_TEST(a_recent_window_and_a_restart_read_no_old_segment),
		STORE_TEST(short_runs_are_merged_too),
		STORE_TEST(what_is_dropped_leaves_nothing_behind),
		STORE_TEST(a_damaged_segment_does_not_keep_the_size_limit_from_working),
		STORE_TEST(a_large_segment_is_cut_back_while_there_is_room_to_rewrite_it),
		STORE_TEST(slices_that_overlap_are_damage),
		STORE_TEST(many_processes_fill_a_segment),
		STORE_TEST(sums_by_function_spare_the_stacks_and_the_addresses),
		STORE_TEST(a_late_name_reaches_the_segments_before_it),
		STORE_TEST(an_image_that_can_no_longer_be_read_inherits_its_names),
		STORE_TEST(a_commit_can_hold_several_slices),
		STORE_TEST(a_reader_passes_over_what_a_later_writer_has_added),
		STORE_TEST(newer_and_damaged_sessions_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
