// SPDX-License-Identifier: GPL-2.0-or-later
/* The source that reads a capture, or a bare stream. Its first read takes all of the file. */
#include "daemon/source/file/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "module/oprofile_abi.h"

#define PIECE_SIZE ((size_t)1 << 20)
#define LARGEST_RECORD ((size_t)256 << 20)

struct replay_source {
	struct source source;
	const char *path;
	int fd;
	/* It is a file of records, not a stream. */
	bool has_records;
	struct manifest manifest;
	/* NULL for a file of records. */
	struct stream *stream;
	bool has_escape;
	struct record_reader reader;
	/* Every recording ends with a flush, and samples have come since the last. */
	bool lacks_end;
};

static struct replay_source *replay_of(const struct source *source)
{
	return OP_CONTAINER_OF(source, struct replay_source, source);
}

const struct manifest *replay_source_manifest(const struct source *source)
{
	return &replay_of(source)->manifest;
}

static struct op_error *feed_records(struct replay_source *replay, const struct op_buffer *held,
				     size_t *used)
{
	struct record_reader *reader = &replay->reader;
	struct record record;

	reader->bytes = op_cursor_over(held->bytes, held->size, false);
	for (*used = 0; record_read(reader, &record); *used = reader->bytes.offset) {
		replay->lacks_end |= record.kind == RECORD_SAMPLE;
		if (record.kind == RECORD_PROGRESS && record.flush) {
			record.flush = CAPTURED_FLUSH;
			replay->lacks_end = false;
		}
		OP_TRY(record_put(replay->source.sink, &record));
	}
	if (reader->bytes.failed || held->size - *used > LARGEST_RECORD)
		return op_error_create(OP_ERROR_INVALID, "a record is damaged");
	return NULL;
}

static struct op_error *feed_stream(struct replay_source *replay, const struct op_buffer *held,
				    size_t *used)
{
	struct op_error *error = stream_feed(replay->stream, held->bytes, held->size, used);

	replay->has_escape =
		replay->has_escape ||
		memmem(held->bytes, *used, &(uint64_t){ UINT64_MAX }, replay->source.run.word_size);
	return error;
}

static struct op_error *feed_all(struct replay_source *replay, int fd, uint64_t *offset)
{
	OP_AUTO_BUFFER struct op_buffer held = { 0 };

	for (ssize_t got = 1; got;) {
		size_t before = held.size, used = 0;
		char *room = op_buffer_extend(&held, PIECE_SIZE);

		if (!room)
			return op_error_no_memory();
		got = TEMP_FAILURE_RETRY(read(fd, room, PIECE_SIZE));
		if (got < 0)
			return op_error_from_errno(errno, "cannot read on");
		op_buffer_truncate(&held, before + (size_t)got);

		struct op_error *error = replay->stream ? feed_stream(replay, &held, &used) :
							  feed_records(replay, &held, &used);

		*offset += used;
		OP_TRY(error);
		memmove(held.bytes, held.bytes + used, held.size - used);
		op_buffer_truncate(&held, held.size - used);
	}
	if (held.size)
		return op_error_create(OP_ERROR_INVALID, "the stream is cut off inside a record");
	if (replay->stream && *offset && !replay->has_escape)
		return op_error_create(OP_ERROR_INVALID,
				       "it ends without one escape code, so it is no event stream");
	if (!replay->lacks_end)
		return NULL;
	return record_put_note(
		replay->source.sink,
		"the capture ends before its recording did: the recorder was killed or still runs, or the copy is not whole");
}

static struct op_error *replay_read(struct source *source, enum read_extent extent OP_UNUSED)
{
	struct replay_source *replay = replay_of(source);
	OP_AUTO_CLOSE int fd = op_steal_fd(&replay->fd);
	uint64_t offset = 0;
	struct op_error *error = fd < 0 ? NULL : feed_all(replay, fd, &offset);

	if (error) {
		error = op_error_prefix(error, "%s, at byte offset %" PRIu64, replay->path, offset);
		error = op_error_advise(
			error, "all that came before is in the session%s",
			replay->manifest.folder ?
				"" :
				" (if that is little, check --word-size and --big-endian)");
	}
	if (!replay->stream)
		return error;
	error = op_error_first(error, stream_end_trace(replay->stream));
	return op_error_first(error, stream_put_notes(replay->stream));
}

static void replay_deinit(struct source *source)
{
	struct replay_source *replay = replay_of(source);

	op_close(&replay->fd);
	op_close(&source->grants.capture);
	stream_destroy(replay->stream);
	record_reader_deinit(&replay->reader);
	manifest_deinit(&replay->manifest);
}

static struct op_error *path_in(struct replay_source *replay, const char *folder, const char *name,
				const char **path)
{
	OP_AUTO_FREE char *joined = op_text_format("%s/%s", folder, name);

	return joined ? op_arena_keep(&replay->source.texts, joined, path) : op_error_no_memory();
}

/* A manifest speaks only for the stream or the records that were captured beside it. */
static struct op_error *find_manifest(struct replay_source *replay)
{
	OP_AUTO_FREE char *copy = strdup(replay->path);
	bool is_stream = strcmp(op_file_base_name(replay->path), CAPTURE_STREAM) == 0;
	const char *path;

	if (!copy)
		return op_error_no_memory();

	const char *folder = dirname(copy);

	OP_TRY(path_in(replay, folder, CAPTURE_MANIFEST, &path));
	if (!(is_stream || replay->has_records) || access(path, F_OK) < 0)
		return NULL;
	OP_TRY(manifest_read(&replay->manifest, path));
	replay->source.grants.capture = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return op_arena_keep(&replay->source.texts, folder, &replay->manifest.folder);
}

static struct op_error *open_files(struct replay_source *replay,
				   const struct replay_request *request)
{
	struct manifest *manifest = &replay->manifest;
	const char *list = request->cookies;
	struct stat status;

	replay->path = request->path;
	if (stat(request->path, &status) == 0 && S_ISDIR(status.st_mode)) {
		OP_TRY(path_in(replay, request->path, CAPTURE_RECORDS, &replay->path));
		if (access(replay->path, F_OK) < 0)
			OP_TRY(path_in(replay, request->path, CAPTURE_STREAM, &replay->path));
		if (access(replay->path, F_OK) < 0 && errno == ENOENT)
			return op_error_create(OP_ERROR_NOT_FOUND,
					       "%s has neither of the files " CAPTURE_STREAM
					       " and " CAPTURE_RECORDS
					       "; name the whole folder that --capture wrote",
					       request->path);
	}
	replay->fd = open(replay->path, O_RDONLY | O_CLOEXEC);
	if (replay->fd < 0)
		return op_error_from_errno(errno, "cannot open %s", replay->path);
	replay->has_records = strcmp(op_file_base_name(replay->path), CAPTURE_RECORDS) == 0;
	OP_TRY(find_manifest(replay));
	manifest->has_users_cookies = list;
	if (!list && manifest->folder && !replay->has_records)
		OP_TRY(path_in(replay, manifest->folder, CAPTURE_COOKIES, &list));
	if (list)
		OP_TRY(manifest_read_cookies(manifest, list));
	if (!manifest->folder || !replay->has_records)
		return NULL;
	OP_TRY(path_in(replay, manifest->folder, CAPTURE_MAPPINGS, &list));
	return manifest_read_mappings(manifest, list);
}

/* A boot's samples may be of the same event as the later ones. */
static void merge_boot_counter(const struct manifest *manifest, struct source *source,
			       struct stream_form *form)
{
	const struct manifest_counter *counters = manifest->counters.items;

	for (size_t last = manifest->counters.count - 1, i = 0; i < last; i++) {
		if (counters[last].number != OPROFILE_BOOT_COUNTER ||
		    strcmp(counters[i].spec, counters[last].spec) != 0)
			continue;
		form->counters[OPROFILE_BOOT_COUNTER].event = (uint32_t)i;
		source->requested.count = source->events.count = last;
	}
}

/* Events on the command line are counters 0, 1, ... in their order. */
static struct op_error *label_counters(struct replay_source *replay, struct stream_form *form)
{
	const struct manifest *manifest = &replay->manifest;
	struct source *source = &replay->source;
	const char *cpu_type = source->run.cpu_type;

	if (!cpu_type || !op_succeeds(op_catalog_create(cpu_type, &source->catalog)))
		OP_TRY(op_catalog_create("generic", &source->catalog));
	if (source->options->events.count || !manifest->counters.count)
		OP_TRY(source_parse_events(source, OP_TIMER_EVENT, OP_SPEC_FOREIGN));
	for (size_t i = 0; !source->options->events.count && i < manifest->counters.count; i++) {
		struct op_event event;

		OP_TRY(op_catalog_parse(source->catalog, manifest->counters.items[i].spec,
					OP_SPEC_FOREIGN, &event));
		OP_TRY(op_vector_push(&source->requested, event));
	}
	if (source->requested.count > MOST_COUNTERS)
		return op_error_create(OP_ERROR_INVALID, "a stream has at most %d counters",
				       MOST_COUNTERS);
	OP_TRY(source_store_events(source));
	for (uint32_t i = 0; i < source->events.count; i++) {
		struct op_stored_event *event = &source->events.items[i];
		uint64_t counter =
			i < manifest->counters.count ? manifest->counters.items[i].number : i;

		/* Without a count, all that is known is that each sample weighs the same. */
		event->frequency = 0;
		event->timed = event->timed && event->count;
		form->counters[counter] =
			(struct stream_counter){ true, i, OP_MAX(event->count, 1) };
	}
	if (manifest->counters.count && !source->options->events.count)
		merge_boot_counter(manifest, source, form);
	return NULL;
}

static struct op_error *describe_run(struct replay_source *replay,
				     const struct replay_request *request, struct stream_form *form)
{
	struct op_run *run = &replay->source.run;

	*run = replay->manifest.run;
	if (!replay->manifest.folder) {
		run->word_size = request->word_size ? request->word_size : sizeof(long);
		run->big_endian = request->big_endian;
		run->wall_start_ns = op_clock_ns(CLOCK_REALTIME);
		run->monotonic_start_ns = form->first_time_ns = op_clock_ns(CLOCK_MONOTONIC);
	} else if ((request->word_size && request->word_size != run->word_size) ||
		   (request->big_endian && !run->big_endian)) {
		return op_error_create(
			OP_ERROR_INVALID,
			"the manifest in %s has %u-byte, %s-endian words; leave out --word-size and --big-endian",
			replay->manifest.folder, run->word_size,
			run->big_endian ? "big" : "little");
	}
	run->source = "replay";
	form->word_size = run->word_size;
	form->big_endian = run->big_endian;
	return NULL;
}

static struct op_error *take_events_of_records(struct replay_source *replay)
{
	if (!replay->manifest.events.count)
		return op_error_create(
			OP_ERROR_INVALID,
			"%s needs the manifest that was captured beside it, which names its events",
			replay->path);
	if (replay->source.options->events.count)
		return op_error_create(
			OP_ERROR_INVALID,
			"a capture of perf_event names its events; leave out --event");
	op_vector_for_each(event, &replay->manifest.events)
		OP_TRY(op_vector_push(&replay->source.events, *event));
	return NULL;
}

struct op_error *replay_source_open(const struct source_options *options,
				    const struct replay_request *request, struct source **result)
{
	static const struct source_ops ops = { .read = replay_read, .deinit = replay_deinit };
	OP_AUTO(source_destroy)
	struct source *source = source_allocate(sizeof(struct replay_source), &ops, options);
	struct stream_form form = { 0 };

	if (!source)
		return op_error_no_memory();

	struct replay_source *replay = replay_of(source);

	source->kind = SOURCE_OF_FILE;
	replay->fd = -1;
	manifest_init(&replay->manifest);
	OP_TRY(open_files(replay, request));
	OP_TRY(describe_run(replay, request, &form));
	if (replay->has_records) {
		OP_TRY(take_events_of_records(replay));
	} else {
		OP_TRY(label_counters(replay, &form));
		OP_TRY(stream_create(source, &form, &replay->stream));
	}
	*result = op_steal(source);
	return NULL;
}
