// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/file/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define FIRST_LINE "opscope-capture 1"
#define LARGEST_MANIFEST ((size_t)64 << 20)
#define LARGEST_LIST ((size_t)256 << 20)

/* The members of struct op_run that a manifest has, under their own names. */
/* clang-format off */
#define RUN_KEYS(TEXT, NUMBER)								\
	TEXT(architecture) TEXT(kernel_release) TEXT(host) TEXT(boot_id) TEXT(cpu_type)	\
	TEXT(cpu_name) TEXT(backend) TEXT(target) NUMBER(word_size) NUMBER(big_endian)	\
	NUMBER(cpu_count) NUMBER(cpu_khz) NUMBER(callgraph_depth) NUMBER(wall_start_ns)	\
	NUMBER(monotonic_start_ns) NUMBER(separation)
/* clang-format on */

void manifest_init(struct manifest *manifest)
{
	*manifest = (struct manifest){
		.files = OP_TABLE_INIT_KEYED(struct manifest_file, cookie),
		.mappings = OP_TABLE_INIT_KEYED(struct manifest_mapping, key),
	};
}

void manifest_deinit(struct manifest *manifest)
{
	op_vector_deinit(&manifest->counters);
	op_vector_deinit(&manifest->events);
	op_table_deinit(&manifest->files);
	op_table_deinit(&manifest->mappings);
	op_arena_deinit(&manifest->texts);
}

static void format_text(struct op_buffer *text, const char *before, const char *value)
{
	op_buffer_append_text(text, before);
	op_text_append_escaped(text, value ? value : "");
}

static void format_counters(const struct source *source, const struct stream_form *form,
			    struct op_buffer *text)
{
	for (size_t counter = 0; counter < MOST_COUNTERS; counter++) {
		if (!form->counters[counter].is_used)
			continue;

		struct op_event event = source->requested.items[form->counters[counter].event];

		event.count = form->counters[counter].period;
		op_buffer_printf(text, "\nevent %zu ", counter);
		op_event_append_spec(text, &event);
	}
}

/* perf_event's events may be known to no catalogue where the capture is read, so all is said. */
static void format_events(const struct source *source, struct op_buffer *text)
{
	op_vector_for_each(event, &source->events) {
		op_buffer_printf(text, "\nperf_event %" PRIu64 " %u %" PRIu64 " %u %d %d %d",
				 event->count, event->frequency, event->unit_mask, event->precise,
				 event->kernel, event->user, event->timed);
		format_text(text, "\t", event->name);
		format_text(text, "\t", event->description);
		format_text(text, "\t", event->mask_description);
	}
}

#define FORMAT_TEXT(key) format_text(text, "\n" #key " ", run.key);
#define FORMAT_NUMBER(key) op_buffer_printf(text, "\n" #key " %" PRIu64, (uint64_t)run.key);

void manifest_format_head(const struct source *source, const struct stream_form *form,
			  struct op_buffer *text)
{
	struct op_run run = source->run;

	run.callgraph_depth = source_callgraph(source->options);
	/* For the module's stream, only the replay's own --separate counts. */
	run.separation = form ? 0 : run.separation;
	run.wall_start_ns = op_clock_ns(CLOCK_REALTIME);
	run.monotonic_start_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (source->backlog_since_ns) {
		run.wall_start_ns -= run.monotonic_start_ns - source->backlog_since_ns;
		run.monotonic_start_ns = source->backlog_since_ns;
	}
	op_buffer_append_text(text, FIRST_LINE);
	RUN_KEYS(FORMAT_TEXT, FORMAT_NUMBER)
	if (form)
		format_counters(source, form, text);
	else
		format_events(source, text);
	op_buffer_append_text(text, "\n");
}

void manifest_format_image(uint64_t cookie, const char *identity, struct op_buffer *text)
{
	op_buffer_printf(text, "image %" PRIx64 " %s\n", cookie, identity);
}

void manifest_format_mapping(const struct mapped_file *file, uint64_t cookie,
			     struct op_buffer *text)
{
	op_buffer_printf(text, "%x %" PRIx64 " %" PRIx64 " %" PRIx64 "\n", file->tid, file->start,
			 (uint64_t)file->mapped_ns, cookie);
}

static struct op_error *parse_number(const char *text, int base, uint64_t below, uint64_t *number)
{
	if (text && op_text_to_u64(text, base, number) && *number < below)
		return NULL;
	return op_error_create(OP_ERROR_INVALID, "'%s' is not a valid number there",
			       text ? text : "");
}

static struct op_error *parse_event(struct manifest *manifest, char *rest)
{
	char *numbers = strsep(&rest, "\t");
	uint64_t values[7];

	for (size_t i = 0; i < OP_COUNT_OF(values); i++)
		OP_TRY(parse_number(strsep(&numbers, " "), 10, UINT64_MAX, &values[i]));

	struct op_stored_event event = { .count = values[0],
					 .frequency = (uint32_t)values[1],
					 .unit_mask = values[2],
					 .precise = (uint32_t)values[3],
					 .kernel = values[4],
					 .user = values[5],
					 .timed = values[6] };

	OP_TRY(op_arena_keep(&manifest->texts, strsep(&rest, "\t"), &event.name));
	OP_TRY(op_arena_keep(&manifest->texts, strsep(&rest, "\t"), &event.description));
	OP_TRY(op_arena_keep(&manifest->texts, rest, &event.mask_description));
	return op_vector_push(&manifest->events, event);
}

#define PARSE_TEXT(name)             \
	if (strcmp(key, #name) == 0) \
		return op_arena_keep(&manifest->texts, value, &manifest->run.name);
#define PARSE_NUMBER(name)                                                   \
	if (strcmp(key, #name) == 0) {                                       \
		OP_TRY(parse_number(value, 10, LATEST_TIME_NS, &number));    \
		manifest->run.name = (__typeof__(manifest->run.name))number; \
	}

/* A key that we do not know is a later version's, and is passed over. */
static struct op_error *parse_key(struct manifest *manifest, char *value)
{
	const char *key = strsep(&value, " ");
	uint64_t number;

	if (!value)
		return NULL;
	RUN_KEYS(PARSE_TEXT, PARSE_NUMBER)
	if (strcmp(key, "perf_event") == 0)
		return parse_event(manifest, value);
	if (strcmp(key, "event") == 0) {
		struct manifest_counter counter;

		OP_TRY(parse_number(strsep(&value, " "), 10, MOST_COUNTERS, &counter.number));
		OP_TRY(op_arena_keep(&manifest->texts, value, &counter.spec));
		return op_vector_push(&manifest->counters, counter);
	}
	if (strcmp(key, "image") != 0)
		return NULL;
	OP_TRY(parse_number(strsep(&value, " "), 16, UINT64_MAX, &number));

	struct manifest_file *file = op_table_insert(&manifest->files, &number, NULL);

	return file ? op_arena_keep(&manifest->texts, value, &file->identity) :
		      op_error_no_memory();
}

static struct op_error *parse_cookie(struct manifest *manifest, char *line)
{
	const char *number = strsep(&line, " \t");
	OP_AUTO_FREE char *absolute = NULL;
	uint64_t cookie;

	if (!line || !op_text_to_u64(number, 16, &cookie))
		return op_error_create(
			OP_ERROR_INVALID,
			"a line must be a cookie in hexadecimal, a space and a path");

	struct manifest_file *file = op_table_insert(&manifest->files, &cookie, NULL);
	const char *path = op_text_trim(line);

	if (!file)
		return op_error_no_memory();
	if (*path != '/') {
		OP_TRY(op_file_absolute_path(path, &absolute));
		path = absolute;
	}
	if (file->path && strcmp(file->path, path) != 0)
		return op_error_create(
			OP_ERROR_INVALID,
			"the cookie %s stands for %s already; remove one of the lines", number,
			file->path);
	return op_arena_keep(&manifest->texts, path, &file->path);
}

static struct op_error *parse_mapping(struct manifest *manifest, char *line)
{
	uint64_t values[4];

	for (size_t i = 0; i < OP_COUNT_OF(values); i++)
		OP_TRY(parse_number(strsep(&line, " "), 16, UINT64_MAX, &values[i]));

	struct manifest_mapping *mapping = op_table_insert(&manifest->mappings, values, NULL);

	if (!mapping)
		return op_error_no_memory();
	mapping->cookie = values[3];
	return NULL;
}

/* Passes over empty lines and comments. The file must start with `first_line`, unless NULL. */
static struct op_error *read_lines(struct manifest *manifest, const char *path, size_t largest,
				   const char *first_line,
				   struct op_error *(*parse)(struct manifest *, char *line))
{
	OP_AUTO_BUFFER struct op_buffer content = { 0 };
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct op_lines lines;
	char *line;

	if (fd < 0)
		return op_error_from_errno(errno, "cannot open %s", path);
	OP_TRY(op_file_read_fd(fd, path, largest, &content));
	OP_TRY(op_lines_init(&lines, &content, path));
	if (first_line &&
	    (!(line = op_lines_next(&lines)) || strcmp(op_text_trim(line), first_line) != 0))
		return op_error_create(
			OP_ERROR_INVALID,
			"%s does not start with '%s'; use a newer opscope, or move the file away",
			path, first_line);
	while ((line = op_lines_next(&lines))) {
		line = op_text_trim(line);

		struct op_error *error = *line && *line != '#' ? parse(manifest, line) : NULL;

		if (error)
			return op_error_prefix(error, "%s:%u", path, lines.number);
	}
	return NULL;
}

struct op_error *manifest_read(struct manifest *manifest, const char *path)
{
	OP_TRY(read_lines(manifest, path, LARGEST_MANIFEST, FIRST_LINE, parse_key));
	if (manifest->run.word_size != 4 && manifest->run.word_size != 8)
		return op_error_create(OP_ERROR_INVALID, "%s needs a word_size of 4 or 8", path);
	return NULL;
}

struct op_error *manifest_read_cookies(struct manifest *manifest, const char *path)
{
	return read_lines(manifest, path, LARGEST_LIST, NULL, parse_cookie);
}

struct op_error *manifest_read_mappings(struct manifest *manifest, const char *path)
{
	return read_lines(manifest, path, LARGEST_LIST, NULL, parse_mapping);
}
