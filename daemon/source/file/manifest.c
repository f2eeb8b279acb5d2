// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/file/manifest.h"

#include <inttypes.h>
#include <string.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define FIRST_LINE "opscope-capture 1"
#define LARGEST_MANIFEST ((size_t)64 << 20)

/* The members of struct op_run that a manifest has, under their own names. */
/* clang-format off */
#define RUN_KEYS(TEXT, NUMBER)								\
	TEXT(architecture) TEXT(kernel_release) TEXT(host) TEXT(boot_id) TEXT(cpu_type)	\
	TEXT(cpu_name) TEXT(backend) NUMBER(word_size) NUMBER(big_endian) NUMBER(cpu_count)	\
	NUMBER(cpu_khz) NUMBER(wall_start_ns) NUMBER(monotonic_start_ns)
/* clang-format on */

void manifest_deinit(struct manifest *manifest)
{
	op_vector_deinit(&manifest->events);
	op_vector_deinit(&manifest->images);
	op_buffer_deinit(&manifest->content);
}

static void format_text(struct op_buffer *text, const char *key, const char *value)
{
	op_buffer_printf(text, "%s ", key);
	op_text_append_escaped(text, value ? value : "");
	op_buffer_append_text(text, "\n");
}

#define FORMAT_TEXT(key) format_text(text, #key, run.key);
#define FORMAT_NUMBER(key) op_buffer_printf(text, #key " %" PRIu64 "\n", (uint64_t)run.key);

void manifest_format_head(const struct stream_origin *origin, struct op_buffer *text)
{
	struct op_run run = origin->source->run;

	run.wall_start_ns = op_clock_ns(CLOCK_REALTIME);
	run.monotonic_start_ns = op_clock_ns(CLOCK_MONOTONIC);
	op_buffer_append_text(text, FIRST_LINE "\n");
	RUN_KEYS(FORMAT_TEXT, FORMAT_NUMBER)
	for (size_t counter = 0; counter < MOST_COUNTERS; counter++) {
		if (origin->counters[counter].event == OP_NONE)
			continue;

		struct op_event event =
			origin->source->requested.items[origin->counters[counter].event];

		event.count = origin->counters[counter].period;
		op_buffer_printf(text, "event %zu ", counter);
		op_event_append_spec(text, &event);
		op_buffer_append_text(text, "\n");
	}
}

void manifest_format_image(uint64_t cookie, const char *identity, struct op_buffer *text)
{
	op_buffer_printf(text, "image %" PRIx64 " %s\n", cookie, identity);
}

static struct op_error *parse_number(const char *text, int base, uint64_t below, uint64_t *number)
{
	if (op_text_to_u64(text, base, number) && *number < below)
		return NULL;
	return op_error_create(OP_ERROR_INVALID, "'%s' is not a valid number there", text);
}

#define PARSE_TEXT(name)             \
	if (strcmp(key, #name) == 0) \
		manifest->run.name = value;
#define PARSE_NUMBER(name)                                                   \
	if (strcmp(key, #name) == 0) {                                       \
		OP_TRY(parse_number(value, 10, UINT64_C(1) << 62, &number)); \
		manifest->run.name = (__typeof__(manifest->run.name))number; \
	}

/* A key that we do not know is a later version's, and is passed over. */
static struct op_error *parse_line(struct manifest *manifest, char *value)
{
	const char *key = strsep(&value, " ");
	uint64_t number;

	if (!value)
		return NULL;
	RUN_KEYS(PARSE_TEXT, PARSE_NUMBER)
	if (strcmp(key, "event") == 0) {
		OP_TRY(parse_number(strsep(&value, " "), 10, MOST_COUNTERS, &number));
		return op_vector_push(&manifest->events,
				      (struct manifest_event){ number, value ? value : "" });
	}
	if (strcmp(key, "image") == 0) {
		OP_TRY(parse_number(strsep(&value, " "), 16, UINT64_MAX, &number));
		return op_vector_push(&manifest->images,
				      (struct manifest_image){ number, value ? value : "" });
	}
	return NULL;
}

struct op_error *manifest_read(const char *path, struct manifest *manifest)
{
	struct op_lines lines;

	OP_TRY(op_file_read(AT_FDCWD, path, LARGEST_MANIFEST, &manifest->content));
	OP_TRY(op_lines_init(&lines, &manifest->content, path));

	char *line = op_lines_next(&lines);

	if (!line || strcmp(op_text_trim(line), FIRST_LINE) != 0)
		return op_error_create(OP_ERROR_INVALID,
				       "%s does not start with '" FIRST_LINE
				       "'; use a newer opscope, or move the file away",
				       path);
	while ((line = op_lines_next(&lines))) {
		struct op_error *error = parse_line(manifest, op_text_trim(line));

		if (error)
			return op_error_prefix(error, "%s:%u", path, lines.number);
	}
	if (manifest->run.word_size != 4 && manifest->run.word_size != 8)
		return op_error_create(OP_ERROR_INVALID, "%s needs a word_size of 4 or 8", path);
	return NULL;
}
