// SPDX-License-Identifier: GPL-2.0-or-later
/* The recorder's tables and queues under loads that never end, on a made-up machine. */
#include <fcntl.h>

#include "daemon/commit/image_cache.h"
#include "daemon/recorder/pipeline.h"
#include "daemon/source/module/stream.h"
#include "daemon/source/perf/records.h"
#include "libop/base/clock.h"
#include "module/oprofile_abi.h"
#include "tests/unit/unit.h"

#define CODE 0x10000
/* The one process that the machine shows. All other threads have gone. */
#define SURVIVOR 100
/* Of this process it shows a thread, but no mappings. */
#define CLOSED 200

static struct source_options options = { .off_cpu = true };
static struct source source;
static struct host host;
static struct pipeline *pipeline;
static int64_t now_ns;
/* While a test holds this, the files under /nfs cannot be opened. */
static pthread_mutex_t server = PTHREAD_MUTEX_INITIALIZER;
static uint64_t counted, counted_in_old_cgroup, resyncs, notes;

static void await_server(const char *path)
{
	if (strncmp(path, "/nfs", 4) != 0)
		return;
	pthread_mutex_lock(&server);
	pthread_mutex_unlock(&server);
}

static struct op_error *open_mapping(struct host *self OP_UNUSED, const struct mapped_file *file,
				     const uint32_t ancestors[HOST_ANCESTORS] OP_UNUSED,
				     struct image **image)
{
	await_server(file->path);
	return image_create(OP_IMAGE_FILE, file->path, image);
}

static struct op_error *open_cookie(struct host *self OP_UNUSED, const struct record_file *file,
				    struct image **image)
{
	await_server(file->path);
	return host_create_cookie_image(file, file->path, image);
}

static struct op_error *open_kernel(struct host *self OP_UNUSED, unsigned int loads OP_UNUSED,
				    struct image **image)
{
	return image_create(OP_IMAGE_KERNEL, "vmlinux", image);
}

static struct record mapping(uint32_t tgid, uint64_t start, const char *path)
{
	return (struct record){ RECORD_MAPPING,
				{ tgid, tgid, 0 },
				.mapping.file = { .start = start,
						  .end = start + 0x1000,
						  .inode = *path == '/',
						  .path = path } };
}

static int64_t answer(struct host *self OP_UNUSED, enum question question, struct sample_id id,
		      struct op_buffer *items)
{
	if (question == QUESTION_GONE && id.tid != SURVIVOR)
		record_encode(&(struct record){ RECORD_EXIT, .id = id }, items);
	if (question == QUESTION_RESYNC && id.tgid == SURVIVOR)
		record_encode((struct record[]){ mapping(SURVIVOR, CODE, "/program") }, items);
	if (question == QUESTION_RESYNC && id.tgid == CLOSED)
		record_encode(&(struct record){ RECORD_NAME, id, .name.text = "program" }, items);
	resyncs += question == QUESTION_RESYNC;
	return id.time_ns;
}

static void sweep(struct host *self OP_UNUSED)
{
}

static struct op_error *submit(void *state OP_UNUSED, struct slice *slice)
{
	slice_for_each_count(count, slice) {
		const struct slice_context *context = op_table_at(&slice->contexts, count->context);

		counted += count->samples;
		if (strcmp(op_string_pool_text(&slice->texts, context->cgroup), "/old") == 0)
			counted_in_old_cgroup += count->samples;
	}
	notes += op_string_pool_count(&slice->notes);
	slice_destroy(slice);
	return NULL;
}

static bool has_room(void *state OP_UNUSED)
{
	return true;
}

static struct op_error *ignore_image(void *state OP_UNUSED, struct image *image OP_UNUSED)
{
	return NULL;
}

static void put(struct record record)
{
	record.id.time_ns = ++now_ns;
	assert_ok(record_put(source.sink, &record));
}

static void pass_second(void)
{
	now_ns += OP_NS_PER_SECOND;
	put((struct record){ .kind = RECORD_PROGRESS });
}

static void finish(void)
{
	assert_ok(pipeline_finish(pipeline));
}

static void flush(void)
{
	pass_second();
	assert_ok(pipeline_flush(pipeline, 1, 0));
	finish();
}

static void start_process(uint32_t tgid)
{
	put((struct record){ RECORD_NAME, { tgid, tgid, 0 }, .name = { "program", true } });
}

static void put_sample(uint32_t tgid, uint32_t flags, uint64_t cgroup_id)
{
	put((struct record){ RECORD_SAMPLE,
			     { tgid, tgid, 0 },
			     .sample = { .flags = flags,
					 .frames = &(struct record_frame){ .address = CODE },
					 .depth = 1,
					 .cgroup_id = cgroup_id } });
}

static int set_up(void **state OP_UNUSED)
{
	static const struct host_ops ops = { open_mapping, open_cookie, open_kernel, answer,
					     .sweep = sweep };

	source = (struct source){ .options = &options, .kind = SOURCE_OF_MODULE };
	host = (struct host){ &ops, .idle_label = IDLE_LABEL };
	now_ns = 0;
	counted = counted_in_old_cgroup = resyncs = notes = 0;
	assert_ok(op_vector_push(&source.events, (struct op_stored_event){ .count = 1 }));
	assert_ok(pipeline_create(&source, &host, NULL, (struct aggregator_options){ 0 },
				  (struct slice_sink){ submit, has_room, ignore_image, NULL },
				  &pipeline));
	start_process(SURVIVOR);
	put(mapping(SURVIVOR, CODE, "/program"));
	finish();
	return 0;
}

/* A test that fails may still hold the server. */
static int tear_down(void **state OP_UNUSED)
{
	if (pthread_mutex_trylock(&server) != 0)
		print_message("the server was left hanging\n");
	pthread_mutex_unlock(&server);
	pipeline_destroy(pipeline);
	op_vector_deinit(&source.events);
	return 0;
}

UNIT_TEST(cgroups_that_have_gone_are_forgotten_while_a_wait_is_open)
{
	uint64_t id = 2;

	put((struct record){ RECORD_CGROUP, .cgroup = { id, "/old" } });
	put_sample(SURVIVOR, SAMPLE_BEGINS_WAIT, id);
	for (int second = 0; second < 10; second++) {
		for (int i = 0; i < 1000; i++)
			put((struct record){ RECORD_CGROUP, .cgroup = { ++id, "/new" } });
		pass_second();
		assert_in_range(pipeline->tracker.cgroups.count, 0, 1024);
	}
	flush();
	assert_in_range(counted, 10, 12);
	assert_int_equal(counted_in_old_cgroup, counted);
}

UNIT_TEST(threads_whose_exits_were_lost_are_let_go)
{
	uint32_t tgid = 1000;

	for (int second = 0; second < 20; second++) {
		for (int i = 0; i < 500; i++)
			start_process(tgid++);
		pass_second();
		finish();
		assert_in_range(pipeline->tracker.table.by_tid.count, 1, 3000);
	}
	assert_non_null(process_table_process(&pipeline->tracker.table, SURVIVOR));
}

UNIT_TEST(the_live_host_tells_which_threads_have_gone)
{
	OP_AUTO_BUFFER struct op_buffer items = { 0 };

	live_host_answer(NULL, QUESTION_GONE, (struct sample_id){ .tid = (uint32_t)gettid() },
			 &items);
	assert_int_equal(items.size, 0);
	live_host_answer(NULL, QUESTION_GONE, (struct sample_id){ .tid = INT32_MAX }, &items);
	assert_true(items.size);
}

static void *await_nfs(void *state OP_UNUSED)
{
	await_server("/nfs");
	return NULL;
}

UNIT_TEST(the_live_host_dates_a_thread_no_earlier_than_its_start)
{
	OP_AUTO_BUFFER struct op_buffer items = { 0 };
	OP_SCOPED(record_reader_deinit) struct record_reader reader = { 0 };
	struct host *live;
	pthread_t thread;
	int64_t started_ns = 0;

	assert_ok(live_host_create((struct live_host_options){ .module_buffer = -1 }, &live));
	pthread_mutex_lock(&server);

	int64_t before_ns = op_clock_ns(CLOCK_MONOTONIC);

	assert_int_equal(pthread_create(&thread, NULL, await_nfs, NULL), 0);

	int64_t read_ns = live_host_answer(
		live, QUESTION_RESYNC, (struct sample_id){ .tgid = (uint32_t)getpid() }, &items);

	pthread_mutex_unlock(&server);
	pthread_join(thread, NULL);
	live->ops->destroy(live);
	reader.bytes = op_cursor_over(items.bytes, items.size, false);
	for (struct record item; record_read(&reader, &item);)
		if (item.kind == RECORD_NAME)
			started_ns += item.id.time_ns;
	assert_in_range(started_ns, before_ns, read_ns + OP_NS_PER_SECOND);
}

UNIT_TEST(code_that_was_unmapped_is_forgotten)
{
	for (uint64_t i = 1; i <= 20000; i++) {
		put(mapping(SURVIVOR, CODE + i * 0x2000, ""));
		finish();
	}

	const struct process *process = process_table_process(&pipeline->tracker.table, SURVIVOR);

	assert_in_range(process->space.mappings.count, 1, 16384);
	assert_string_equal(address_space_find(&process->space, CODE)->image->path, "/program");
}

static void map_pages(uint32_t tgid, uint64_t first, uint64_t count)
{
	for (uint64_t page = first; page < first + count; page++) {
		put(mapping(tgid, CODE + page * 0x2000, ""));
		if (!deferred_is_empty(&pipeline->deferred))
			finish();
	}
}

UNIT_TEST(a_thread_that_ends_while_its_process_is_read_keeps_its_mappings)
{
	struct record sample = { RECORD_SAMPLE, .id = { SURVIVOR, SURVIVOR + 1, 0 } };
	struct task task;

	put((struct record){ RECORD_FORK, sample.id, .parent = { SURVIVOR, SURVIVOR, 0 } });
	map_pages(SURVIVOR, 1, 16384);
	sample.id.time_ns = now_ns;
	while (job_is_pending(tracker_find_task(&pipeline->tracker, &sample, &task)))
		finish();
	assert_non_null(address_space_find(task.space, CODE));
}

UNIT_TEST(mappings_stay_where_the_host_shows_none)
{
	for (uint32_t tgid = CLOSED; tgid <= CLOSED + 1; tgid++) {
		resyncs = 0;
		start_process(tgid);
		put(mapping(tgid, CODE, "/program"));
		map_pages(tgid, 1, 20000);

		const struct process *process =
			process_table_process(&pipeline->tracker.table, tgid);

		assert_int_equal(resyncs, 1);
		assert_int_equal(process->space.mappings.count, 20001);
		assert_string_equal(process->application->path, "/program");
	}
}

UNIT_TEST(mappings_that_the_host_never_shows_are_dropped_in_the_end_with_a_note)
{
	/* The host is asked at 16,384, 49,152 and 114,688 mappings, and at this many. */
	const uint64_t most = 245760;

	start_process(CLOSED + 1);
	map_pages(CLOSED + 1, 0, most + 10);
	assert_int_equal(resyncs, 4);
	assert_int_equal(
		process_table_process(&pipeline->tracker.table, CLOSED + 1)->space.mappings.count,
		10);
	flush();
	assert_int_equal(notes, 1);
}

UNIT_TEST(a_process_that_is_stalled_keeps_no_other_from_being_let_go)
{
	uint32_t tgid = 1000;

	pthread_mutex_lock(&server);
	put(mapping(SURVIVOR, CODE, "/nfs/library"));
	put_sample(SURVIVOR, 0, 0);
	for (int second = 0; second < 100; second++) {
		for (int i = 0; i < 50; i++, tgid++) {
			start_process(tgid);
			put((struct record){ RECORD_EXIT, .id = { tgid, tgid, 0 } });
		}
		pass_second();
		assert_in_range(pipeline->tracker.table.by_tid.count, 1, 50 * 14);
	}
	pthread_mutex_unlock(&server);
	flush();
	assert_int_equal(counted, 1);
}

UNIT_TEST(files_that_wait_to_be_opened_go_to_the_backlog)
{
	struct image *image;

	pthread_mutex_lock(&server);
	for (int i = 0; i < 16384; i++)
		put(mapping(SURVIVOR, CODE, "/nfs/library"));
	assert_true(deferred_is_empty(&pipeline->deferred));
	put(mapping(SURVIVOR, CODE, "/nfs/library"));
	assert_false(deferred_is_empty(&pipeline->deferred));
	/* One of the module's files cannot wait there, and goes without names. */
	put((struct record){ RECORD_FILE, .file = { .number = 7, .path = "/nfs/program" } });
	assert_ok(images_file(&pipeline->images, 7, &image));
	assert_non_null(image->file.error);
	put_sample(SURVIVOR, 0, 0);
	pthread_mutex_unlock(&server);
	flush();
	assert_int_equal(counted, 1);
}

UNIT_TEST(a_gap_ends_what_only_a_lost_record_would_have_ended)
{
	static struct perf_records records = { .source = &source };

	records.claims = OP_TABLE_INIT_KEYED(struct perf_claim, key);
	assert_non_null(op_table_insert(&records.claims, &(struct perf_claim_key){ 0 }, NULL));
	put((struct record){ RECORD_KERNEL_SYMBOL, .kernel_symbol = { 0x9000, 16, "bpf_prog" } });
	assert_int_equal(pipeline->images.kernel_code.mappings.count, 1);
	assert_ok(perf_records_put_gap(&records, now_ns, false));
	assert_int_equal(pipeline->images.kernel_code.mappings.count, 0);
	assert_int_equal(records.claims.count, 0);
}

static void sample_cookie(struct stream *stream, uint64_t cookie)
{
	const uint64_t words[] = { UINT64_MAX, OPROFILE_KERNEL_EXIT,
				   UINT64_MAX, OPROFILE_COOKIE_SWITCH,
				   cookie,     CODE,
				   0 };

	assert_ok(stream_feed(stream, words, sizeof(words), &(size_t){ 0 }));
}

UNIT_TEST(a_file_that_the_module_has_forgotten_is_let_go)
{
	struct stream_form form = { 8, OP_HOST_BIG_ENDIAN, .counters[0].is_used = true };
	const uint64_t cookies = 62000;
	struct stream *stream;
	struct image *image;

	assert_ok(stream_create(&source, &form, &stream));
	for (uint64_t cookie = 1; cookie <= cookies; cookie++) {
		sample_cookie(stream, cookie);
		/* Just often enough for the module to remember it. */
		if (cookie % 16383 == 0)
			sample_cookie(stream, 1);
		if (cookie % 1000 == 0) {
			finish();
			assert_int_equal(pipeline->deferred.file_ends.count, 0);
		}
		assert_in_range(pipeline->images.files.count - pipeline->deferred.file_ends.count,
				1, 40960);
	}
	stream_destroy(stream);
	flush();
	assert_int_equal(counted, cookies + cookies / 16383);
	assert_ok(images_file(&pipeline->images, 0, &image));
	assert_int_equal(image->cookie, 1);
}

UNIT_TEST(files_without_unwind_rules_are_not_listed_for_ever)
{
	struct op_table *failed = &pipeline->unwinder.cache.failed;

	for (uint64_t cookie = 0; cookie < 5000; cookie++)
		assert_non_null(op_table_insert(failed, &cookie, NULL));
	pass_second();
	assert_in_range(failed->count, 0, 4096);
}

UNIT_TEST(a_temporary_copy_that_was_pruned_is_forgotten)
{
	char folder[] = "/tmp/opscope-copies-XXXXXX";
	struct session_dir dir = SESSION_DIR_INIT;
	struct image_cache cache;

	dir.images = open(mkdtemp(folder), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	close(openat(dir.images, "there", O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
	image_cache_init(&cache, &dir, (struct op_store_limits){ 0 });
	assert_ok(op_vector_push(&cache.temporary, (struct temporary_copy){ "pruned", 1 }));
	assert_ok(op_vector_push(&cache.temporary, (struct temporary_copy){ "there", 1 }));
	image_cache_take_stock(&cache);
	assert_int_equal(cache.temporary.count, 1);
	image_cache_deinit(&cache);
	close(dir.images);
	assert_int_equal(rmdir(folder), 0);
}

#define RECORDING(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		RECORDING(cgroups_that_have_gone_are_forgotten_while_a_wait_is_open),
		RECORDING(threads_whose_exits_were_lost_are_let_go),
		cmocka_unit_test(the_live_host_tells_which_threads_have_gone),
		cmocka_unit_test(the_live_host_dates_a_thread_no_earlier_than_its_start),
		RECORDING(code_that_was_unmapped_is_forgotten),
		RECORDING(a_thread_that_ends_while_its_process_is_read_keeps_its_mappings),
		RECORDING(mappings_stay_where_the_host_shows_none),
		RECORDING(mappings_that_the_host_never_shows_are_dropped_in_the_end_with_a_note),
		RECORDING(a_process_that_is_stalled_keeps_no_other_from_being_let_go),
		RECORDING(files_that_wait_to_be_opened_go_to_the_backlog),
		RECORDING(a_gap_ends_what_only_a_lost_record_would_have_ended),
		RECORDING(a_file_that_the_module_has_forgotten_is_let_go),
		RECORDING(files_without_unwind_rules_are_not_listed_for_ever),
		cmocka_unit_test(a_temporary_copy_that_was_pruned_is_forgotten),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
