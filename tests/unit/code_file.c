// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/runtime/code_file.h"

#include <sys/mman.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "tests/unit/unit.h"

#define ADDRESS 0x1000
#define PATH_PATTERN "/tmp/opscope-map-XXXXXX"
#define FIRST_LINE "1000 100 first\n"
#define SECOND_LINE "1000 100 second\n"
#define MAPPED_SIZE 4096
#define PAUSE_US 50000
#define UNNAMED "(none)"

/* Code that is replaced between two readings of its map, of which the second comes late. */
struct story {
	char path[sizeof(PATH_PATTERN)];
	struct code_file file;
	struct code_map map;
	int64_t before_first_reading_ns;
	int64_t before_replacement_ns;
	int64_t after_replacement_ns;
};

static int64_t after_pause_ns(void)
{
	usleep(PAUSE_US);
	return op_clock_ns(CLOCK_MONOTONIC);
}

static void append(const struct story *story, const char *line)
{
	assert_ok(op_file_write_fd(story->file.fd, "the map", line, strlen(line)));
}

static void begin(struct story *story)
{
	code_file_init(&story->file);
	code_map_init(&story->map);
	memcpy(story->path, PATH_PATTERN, sizeof(story->path));
	story->file.fd = mkstemp(story->path);
	assert_true(story->file.fd >= 0);
	append(story, FIRST_LINE);
	story->before_first_reading_ns = op_clock_ns(CLOCK_MONOTONIC) - 1;
	assert_ok(code_file_read(&story->file, &story->map));
}

static void end(struct story *story)
{
	story->after_replacement_ns = after_pause_ns();
	assert_ok(code_file_read(&story->file, &story->map));
}

/* The wall clock seems to have been set ahead by `step_ns` just before the second reading. */
static void tell_of_appending(struct story *story, int64_t step_ns)
{
	begin(story);
	story->before_replacement_ns = after_pause_ns();
	append(story, SECOND_LINE);
	story->file.wall_lead_ns -= step_ns;
	end(story);
}

static void story_deinit(struct story *story)
{
	unlink(story->path);
	code_file_deinit(&story->file);
	code_map_deinit(&story->map);
}

static const char *name_at(const struct story *story, int64_t time_ns)
{
	uint32_t name = code_map_name(&story->map, ADDRESS, time_ns, time_ns);

	return name == OP_NONE ? UNNAMED : op_string_pool_text(&story->map.names, name);
}

UNIT_TEST(new_code_is_named_from_the_maps_change_and_not_from_its_reading)
{
	OP_SCOPED(story_deinit) struct story story;

	tell_of_appending(&story, 0);
	assert_string_equal(name_at(&story, story.before_first_reading_ns), "first");
	assert_string_equal(name_at(&story, story.before_replacement_ns), UNNAMED);
	assert_string_equal(name_at(&story, story.after_replacement_ns), "second");
}

UNIT_TEST(a_wall_clock_that_is_set_ahead_makes_the_change_later)
{
	OP_SCOPED(story_deinit) struct story story;

	tell_of_appending(&story, 3600 * OP_NS_PER_SECOND);
	assert_string_equal(name_at(&story, story.after_replacement_ns), UNNAMED);
	assert_string_equal(name_at(&story, after_pause_ns()), "second");
}

UNIT_TEST(a_wall_clock_that_is_set_back_makes_the_change_no_earlier)
{
	OP_SCOPED(story_deinit) struct story story;

	tell_of_appending(&story, -40 * OP_NS_PER_MS);
	assert_string_equal(name_at(&story, story.before_replacement_ns), UNNAMED);
}

UNIT_TEST(the_time_of_a_map_that_is_written_through_a_mapping_is_not_trusted)
{
	OP_SCOPED(story_deinit) struct story story;

	begin(&story);
	assert_int_equal(ftruncate(story.file.fd, MAPPED_SIZE), 0);

	char *text = mmap(NULL, MAPPED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, story.file.fd, 0);

	assert_ptr_not_equal(text, MAP_FAILED);
	/* Only the first write to a page changes the file's time. */
	text[strlen(FIRST_LINE)] = '\n';
	story.before_replacement_ns = after_pause_ns();
	stpcpy(text + strlen(text), SECOND_LINE);
	munmap(text, MAPPED_SIZE);
	end(&story);
	assert_string_equal(name_at(&story, story.before_replacement_ns), UNNAMED);
	assert_string_equal(name_at(&story, after_pause_ns()), "second");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(new_code_is_named_from_the_maps_change_and_not_from_its_reading),
		cmocka_unit_test(a_wall_clock_that_is_set_ahead_makes_the_change_later),
		cmocka_unit_test(a_wall_clock_that_is_set_back_makes_the_change_no_earlier),
		cmocka_unit_test(
			the_time_of_a_map_that_is_written_through_a_mapping_is_not_trusted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
