// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/jit/code_file.h"

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "tests/unit/unit.h"

#define ADDRESS 0x1000
#define PATH_PATTERN "/tmp/opscope-map-XXXXXX"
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

static int64_t between_pauses_ns(void)
{
	usleep(PAUSE_US);

	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);

	usleep(PAUSE_US);
	return now_ns;
}

static void announce(const struct code_file *file, const char *line)
{
	assert_ok(op_file_write_fd(file->fd, "the map", line, strlen(line)));
}

/* The wall clock seems to have been set ahead by `step_ns` just before the second reading. */
static void tell(struct story *story, int64_t step_ns)
{
	code_file_init(&story->file);
	code_map_init(&story->map);
	memcpy(story->path, PATH_PATTERN, sizeof(story->path));
	story->file.fd = mkstemp(story->path);
	announce(&story->file, "1000 100 first\n");
	story->before_first_reading_ns = op_clock_ns(CLOCK_MONOTONIC) - 1;
	assert_ok(code_file_read(&story->file, &story->map));
	story->before_replacement_ns = between_pauses_ns();
	announce(&story->file, "1000 100 second\n");
	story->after_replacement_ns = between_pauses_ns();
	story->file.wall_lead_ns -= step_ns;
	assert_ok(code_file_read(&story->file, &story->map));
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

	tell(&story, 0);
	assert_string_equal(name_at(&story, story.before_first_reading_ns), "first");
	assert_string_equal(name_at(&story, story.before_replacement_ns), UNNAMED);
	assert_string_equal(name_at(&story, story.after_replacement_ns), "second");
}

UNIT_TEST(a_step_of_the_wall_clock_makes_the_change_later_and_never_earlier)
{
	OP_SCOPED(story_deinit) struct story story;

	tell(&story, 3600 * OP_NS_PER_SECOND);
	assert_string_equal(name_at(&story, story.after_replacement_ns), UNNAMED);
	assert_string_equal(name_at(&story, between_pauses_ns()), "second");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(new_code_is_named_from_the_maps_change_and_not_from_its_reading),
		cmocka_unit_test(a_step_of_the_wall_clock_makes_the_change_later_and_never_earlier),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
