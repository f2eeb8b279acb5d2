// SPDX-License-Identifier: GPL-2.0-or-later
/* Generated code in little memory: what is given up, what comes back, and that no name is wrong. */
#include "daemon/runtime/jits.h"

#include <fcntl.h>
#include <stdio.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "tests/unit/unit.h"

#define MOST_BYTES ((size_t)256 << 10)
#define UNNAMED 0

/* A function's name is a number. A session keeps the last one that it is told for each frame. */
struct stored_name {
	struct frame_key {
		uint64_t tgid, created_ns, generation, address;
	} key;
	unsigned long name;
};

struct placed {
	struct frame_key key;
	unsigned long true_name;
};

static struct jits jits;
static struct op_table session;
static OP_VECTOR(struct placed) samples;
static unsigned int notes;
static char map_path[32];

static struct frame_key key_of(struct location location)
{
	return (struct frame_key){ location.image->tgid, (uint64_t)location.image->mtime_ns,
				   location.image->generation, location.offset };
}

static struct op_error *store_name(void *state OP_UNUSED, struct location location)
{
	struct frame_key key = key_of(location);
	struct stored_name *stored = op_table_insert(&session, &key, NULL);

	assert_non_null(stored);
	if (location.name)
		stored->name = strtoul(location.name, NULL, 10);
	return NULL;
}

static struct op_error *take_note(void *state OP_UNUSED, const struct record *record)
{
	assert_non_null(strstr(record->note, "were given up"));
	notes++;
	return NULL;
}

static int set_up_replay(void **state OP_UNUSED)
{
	jits = (struct jits){ .sink.take = take_note, .rename = store_name };
	jits_init(&jits);
	jits.most_bytes = MOST_BYTES;
	session = OP_TABLE_INIT_KEYED(struct stored_name, key);
	notes = 0;
	return 0;
}

/* This process is the runtime. */
static int set_up_live(void **state)
{
	set_up_replay(state);
	assert_ok(jobs_create(false, &jits.jobs));
	snprintf(map_path, sizeof(map_path), "/tmp/perf-%d.map", getpid());
	return 0;
}

static int tear_down(void **state OP_UNUSED)
{
	if (jits.jobs)
		unlink(map_path);
	jobs_destroy(jits.jobs);
	jits_deinit(&jits);
	op_table_deinit(&session);
	op_vector_deinit(&samples);
	return jits.bytes != 0;
}

static void sample(uint32_t tgid, int64_t time_ns, uint64_t address, unsigned long true_name)
{
	OP_AUTO(image_release) struct image *memory = NULL;
	struct op_error *error;
	struct location location;

	assert_ok(image_create(OP_IMAGE_ANONYMOUS, "anon", &memory));
	memory->tgid = tgid;
	do {
		if (jits.jobs)
			assert_ok(jobs_finish(jits.jobs));
		location = (struct location){ memory, address, NULL };
		error = jits_place(&jits, time_ns, &location, 1);
	} while (job_is_pending(error));
	assert_ok(error);
	assert_ok(store_name(NULL, location));
	assert_ok(op_vector_push(&samples, (struct placed){ key_of(location), true_name }));
}

static void sample_now(uint64_t address, unsigned long true_name)
{
	sample((uint32_t)getpid(), op_clock_ns(CLOCK_MONOTONIC), address, true_name);
}

static void flush(void)
{
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);

	while (job_is_pending(jits_read_all(&jits, now_ns)))
		assert_ok(jobs_finish(jits.jobs));
}

/* Also checks that no sample has a wrong name. */
static size_t count_named(void)
{
	size_t named = 0;

	op_vector_for_each(placed, &samples) {
		const struct stored_name *stored = op_table_find(&session, &placed->key);

		if (stored->name != UNNAMED)
			assert_int_equal(stored->name, placed->true_name);
		named += stored->name != UNNAMED;
	}
	return named;
}

static uint64_t address_of(unsigned long function)
{
	return 0x100000 + function * 0x180;
}

/* `how` is O_TRUNC or O_APPEND. */
static void write_map(int how, unsigned long functions, unsigned long first_name)
{
	OP_AUTO_CLOSE int fd = open(map_path, O_WRONLY | O_CREAT | O_CLOEXEC | how, 0600);
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	for (unsigned long i = 0; i < functions; i++)
		op_buffer_printf(&text, "%llx 180 %lu\n", (unsigned long long)address_of(i),
				 first_name + i);
	assert_ok(op_file_write_fd(fd, map_path, text.bytes, text.size));
}

UNIT_TEST(names_that_were_given_up_are_read_again_when_their_code_is_sampled)
{
	const unsigned long functions = 10000;

	write_map(O_TRUNC, functions, 1);
	for (unsigned long i = 0; i < functions; i += 100) {
		sample_now(address_of(i), 1 + i);
		assert_in_range(jits.bytes, 1, MOST_BYTES / 2);
	}
	flush();
	assert_int_equal(count_named(), samples.count);
	assert_int_equal(notes, 1);
}

UNIT_TEST(a_map_that_is_written_at_exit_names_all_that_was_sampled)
{
	for (unsigned long i = 0; i < 10000; i += 100)
		sample_now(address_of(i), 1 + i);
	write_map(O_TRUNC, 10000, 1);
	flush();
	assert_in_range(jits.bytes, 1, MOST_BYTES / 2);
	assert_int_equal(count_named(), samples.count);
}

UNIT_TEST(a_map_that_is_written_anew_takes_memory_only_for_what_is_new)
{
	size_t first_bytes = 0;

	for (unsigned long round = 0; round < 20; round++) {
		/* The last line differs each time, which is how a rewritten map is known. */
		write_map(O_TRUNC, 300, 1);
		write_map(O_APPEND, 1, 1000 + round);
		sample_now(address_of(200), 201);
		first_bytes = first_bytes ? first_bytes : jits.bytes;
	}
	assert_in_range(jits.bytes, 1, first_bytes + 4096);
	assert_int_equal(count_named(), samples.count);
}

UNIT_TEST(replaced_code_goes_first_and_costs_no_name)
{
	for (unsigned long round = 0; round < 100; round++) {
		write_map(O_TRUNC, 100, 1 + round * 100);
		flush();
		sample_now(address_of(round), 1 + round * 101);
		assert_in_range(jits.bytes, 1, MOST_BYTES / 2);
	}
	assert_int_equal(count_named(), samples.count);
	assert_int_equal(notes, 0);
}

UNIT_TEST(a_map_that_is_read_again_does_not_name_what_ran_before_it_was_written_anew)
{
	write_map(O_TRUNC, 5000, 1);
	/* The file is read again for the first, and the others come too soon after that. */
	sample_now(address_of(0), 1);
	sample_now(address_of(100), 101);
	sample_now(address_of(200), 201);
	write_map(O_TRUNC, 5000, 100001);
	flush();
	sample_now(address_of(200), 100201);
	flush();
	assert_in_range(count_named(), 2, samples.count);
}

static struct record code_record(uint32_t tgid, int64_t time_ns, uint64_t start, uint64_t size)
{
	return (struct record){ RECORD_CODE,
				{ tgid, tgid, 0 },
				.code = { 0, start, size, time_ns, time_ns, "", true } };
}

static void take_code(struct record record, unsigned long name)
{
	char text[32];

	snprintf(text, sizeof(text), "%lu", name);
	record.code.name = text;
	assert_ok(jits_take_code(&jits, &record));
}

/* Code of all sizes replaces other code at random, and the jitdumps tell of it late. */
UNIT_TEST(many_processes_share_the_memory_and_no_name_is_wrong)
{
	enum {
		PROCESSES = 8,
		SLOTS = 1024,
		DELAY = 40,
		STEPS = 20000
	};
	static unsigned long truth[PROCESSES][SLOTS + 8];
	static struct record late[STEPS];
	unsigned int seed = 1;

	for (unsigned long step = 0; step < STEPS + DELAY; step++) {
		int64_t time_ns = (int64_t)(step + 1) * 200 * OP_NS_PER_MS;
		uint32_t tgid = (uint32_t)rand_r(&seed) % PROCESSES;
		/* Half of the processes have little code. */
		unsigned long slots = tgid % 2 ? SLOTS : 16;
		unsigned long slot = (unsigned long)rand_r(&seed) % slots;
		unsigned long size = 1 + (unsigned long)rand_r(&seed) % 8;

		if (step >= DELAY)
			take_code(late[step - DELAY], 1 + step - DELAY);
		if (step >= STEPS)
			continue;
		late[step] = code_record(tgid, time_ns, address_of(slot), size * 0x180);
		while (size--)
			truth[tgid][slot + size] = 1 + step;
		slot = (unsigned long)rand_r(&seed) % slots;
		if (truth[tgid][slot])
			sample(tgid, time_ns + 1, address_of(slot), truth[tgid][slot]);
		assert_ok(jits_sweep(&jits, time_ns));
		assert_in_range(jits.bytes, 0, MOST_BYTES);
	}
	assert_in_range(count_named(), samples.count / 4, samples.count);
	assert_true(notes);
}

UNIT_TEST(processes_that_are_idle_are_let_go_once_there_are_too_many)
{
	jits.most_bytes = (size_t)32 << 20;
	for (uint32_t tgid = 1; tgid <= 6000; tgid++) {
		int64_t time_ns = tgid * (20 * OP_NS_PER_MS);

		take_code(code_record(tgid, time_ns, 0x1000, 0x10), tgid);
		sample(tgid, time_ns, 0x1000, tgid);
		sample(1, time_ns, 0x1000, 1);
		assert_ok(jits_sweep(&jits, time_ns));
		assert_in_range(jits.by_process.count, 1, 4096 + 50);
	}
	assert_int_equal(count_named(), samples.count);
}

#define LIVE(test) cmocka_unit_test_setup_teardown(test, set_up_live, tear_down)
#define REPLAYED(test) cmocka_unit_test_setup_teardown(test, set_up_replay, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		LIVE(names_that_were_given_up_are_read_again_when_their_code_is_sampled),
		LIVE(a_map_that_is_written_at_exit_names_all_that_was_sampled),
		LIVE(a_map_that_is_written_anew_takes_memory_only_for_what_is_new),
		LIVE(replaced_code_goes_first_and_costs_no_name),
		LIVE(a_map_that_is_read_again_does_not_name_what_ran_before_it_was_written_anew),
		REPLAYED(many_processes_share_the_memory_and_no_name_is_wrong),
		REPLAYED(processes_that_are_idle_are_let_go_once_there_are_too_many),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
