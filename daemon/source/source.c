// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/source.h"

#include <string.h>
#include <sys/utsname.h>

#include "cli/message.h"
#include "libop/base/cursor.h"
#include "libop/base/file.h"

/* perf_event wakes its reader for every mapping, and a build makes thousands a second. */
#define USUAL_REST_MS 4
/* A pattern of tracepoints can stand for hundreds. */
#define MOST_DESCRIBED_EVENTS 8

void *source_allocate(size_t size, const struct source_ops *ops,
		      const struct source_options *options)
{
	struct source *source = calloc(1, size);

	if (source)
		*source = (struct source){ .ops = ops,
					   .options = options,
					   .grants = { .session_dir = -1, .capture = -1 },
					   .poll_fd = -1,
					   .rest_ms = USUAL_REST_MS,
					   .frequency = options->frequency ? options->frequency :
									     DEFAULT_FREQUENCY };
	return source;
}

void source_destroy(struct source *source)
{
	if (!source)
		return;
	source->ops->deinit(source);
	op_vector_deinit(&source->requested);
	op_vector_deinit(&source->events);
	op_catalog_destroy(source->catalog);
	op_arena_deinit(&source->texts);
	free(source);
}

void source_describe(const struct source *source, struct op_buffer *text)
{
	op_buffer_append_text(text, source->run.source);
	if (source->run.backend && *source->run.backend)
		op_buffer_printf(text, " (%s back end)", source->run.backend);
}

void source_describe_events(const struct source *source, struct op_buffer *text)
{
	for (size_t i = 0; i < source->events.count; i++) {
		const struct op_stored_event *event = &source->events.items[i];

		if (i == MOST_DESCRIBED_EVENTS) {
			op_buffer_printf(text, " and %zu more", source->events.count - i);
			return;
		}
		op_buffer_append_text(text, i ? ", " : "");
		if (event->frequency)
			op_buffer_printf(text, "%s at %u Hz", event->name, event->frequency);
		else if (!event->count || i >= source->requested.count)
			op_buffer_append_text(text, event->name);
		else
			op_event_append_spec(text, &source->requested.items[i]);
		if (event->precise)
			op_buffer_printf(text, " (precise %u)", event->precise);
	}
}

struct op_error *source_parse_events(struct source *source, const char *fallback,
				     unsigned int flags)
{
	const struct source_options *options = source->options;

	if (!options->events.count)
		return op_catalog_parse_list(source->catalog, fallback, flags, &source->requested);
	op_vector_for_each(specs, &options->events)
		OP_TRY(op_catalog_parse_list(source->catalog, *specs, flags, &source->requested));
	/* With a rate, a burst of hits in one place would raise the period past the rarer hits. */
	op_vector_for_each(event, &source->requested)
		if (event->kind == OP_EVENT_TRACEPOINT && !event->count && !options->frequency)
			event->count = 1;
	return NULL;
}

struct op_error *source_store_events(struct source *source)
{
	bool uses_frequency = false;

	op_vector_for_each(event, &source->requested) {
		struct op_stored_event stored = {
			.name = event->name,
			.description = event->description,
			.mask_description = event->mask_description,
			.unit_mask = event->mask,
			.count = event->count,
			.frequency = event->count ? 0 : source->frequency,
			.kernel = event->kernel,
			.user = event->user,
			.timed = event->nanoseconds,
		};

		if (!event->kernel && !event->user)
			return op_error_create(
				OP_ERROR_INVALID,
				"with kernel and user both 0, %s would sample nothing; set one of them to 1",
				event->name);
		uses_frequency |= !event->count;
		OP_TRY(op_vector_push(&source->events, stored));
	}
	if (source->options->frequency && !uses_frequency)
		cli_warn(
			"--frequency has no effect, since every event has a count; name an event without one to use it");
	return NULL;
}

struct op_error *source_put_progress(const struct source *source, int64_t time_ns)
{
	return record_put(source->sink, &(struct record){ RECORD_PROGRESS, .id.time_ns = time_ns });
}

static uint32_t cpu_khz(void)
{
	OP_AUTO_BUFFER struct op_buffer info = { 0 };
	OP_AUTO_CLOSE int fd = -1;
	int64_t khz;

	if (op_succeeds(op_file_read_number(
		    AT_FDCWD, "/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq", &khz)))
		return (uint32_t)khz;
	/* The first CPU's part is enough, and the whole is slow to read on a large machine. */
	if (op_succeeds(op_file_open_regular(AT_FDCWD, "/proc/cpuinfo", &fd)))
		op_error_destroy(op_file_read_fd(fd, "/proc/cpuinfo", 1024, &info));

	const char *line = strstr(op_buffer_text(&info), "\ncpu MHz");

	line = line ? line : strstr(op_buffer_text(&info), "\nclock");
	line = line ? strchr(line, ':') : NULL;
	return line ? (uint32_t)(strtod(line + 1, NULL) * 1000) : 0;
}

struct op_error *source_describe_machine(struct source *source)
{
	OP_AUTO_BUFFER struct op_buffer boot_id = { 0 };
	const struct op_cpu_type *cpu = op_catalog_cpu_type(source->catalog);
	struct op_run *run = &source->run;
	struct utsname names = { 0 };

	uname(&names);
	op_error_destroy(op_file_read_value(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &boot_id));
	OP_TRY(op_arena_keep(&source->texts, op_buffer_text(&boot_id), &run->boot_id));
	OP_TRY(op_arena_keep(&source->texts, names.nodename, &run->host));
	OP_TRY(op_arena_keep(&source->texts, names.release, &run->kernel_release));
	OP_TRY(op_arena_keep(&source->texts, names.machine, &run->architecture));
	run->cpu_type = cpu->name;
	run->cpu_name = cpu->display_name;
	/* The kernel's, which a 32-bit opscope may not share. */
	run->word_size = strstr(names.machine, "64") ? 8 : sizeof(long);
	run->big_endian = OP_HOST_BIG_ENDIAN;
	run->cpu_count = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);
	run->cpu_khz = cpu_khz();
	return NULL;
}
