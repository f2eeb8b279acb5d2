// SPDX-License-Identifier: GPL-2.0-or-later
/* What a session says of a perf.data file: its run, its events and its notes. */
#include "daemon/source/file/perf_data.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "libop/base/clock.h"
#include "libop/base/text.h"
#include "libop/store/notes.h"

/* File times run up to a tick behind the clock. */
#define FILE_TIME_SLACK_NS (20 * OP_NS_PER_MS)
/* How far perf's clock and a file's times may put the moment of a boot from the true one. */
#define BOOT_TIME_SLACK_NS (60 * OP_NS_PER_SECOND)
#define REGISTERS_UP_TO_PC ((UINT64_C(1) << 33) - 1)

static struct op_error *name_event(struct source *source, const struct op_perf_event *event,
				   const char **name)
{
	const struct perf_event_attr *attr = &event->attr;
	const char *portable = op_portable_event_name(attr->type, attr->config);
	char numbers[48];

	if (attr->type == PERF_TYPE_RAW)
		snprintf(numbers, sizeof(numbers), "r%llx", (unsigned long long)attr->config);
	else
		snprintf(numbers, sizeof(numbers), "pmu%u/config=%#llx/", attr->type,
			 (unsigned long long)attr->config);
	return op_arena_keep(&source->texts,
			     event->name ? event->name :
			     portable	 ? portable :
					   numbers,
			     name);
}

static struct op_error *add_event(struct perf_data *data, const struct op_perf_event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	struct source *source = &data->source;
	bool is_software = attr->type == PERF_TYPE_SOFTWARE;
	struct op_stored_event stored = {
		.description = "Recorded by perf",
		.mask_description = "",
		/* A member of a group that the leader reads has a period of its own in each sample.
		 */
		.count = attr->freq || (attr->sample_type & PERF_SAMPLE_READ) ? 0 :
										attr->sample_period,
		.frequency = attr->freq ? (uint32_t)attr->sample_freq : 0,
		.precise = attr->precise_ip,
		.kernel = !attr->exclude_kernel,
		.user = !attr->exclude_user,
		.timed = is_software && (attr->config == PERF_COUNT_SW_CPU_CLOCK ||
					 attr->config == PERF_COUNT_SW_TASK_CLOCK),
	};

	/* Such an event only brings sideband records. */
	if (is_software && attr->config == PERF_COUNT_SW_DUMMY)
		return op_vector_push(&data->event_of, OP_NONE);
	if ((attr->sample_type & PERF_SAMPLE_CALLCHAIN) && !source->run.callgraph_depth)
		source->run.callgraph_depth = DEEPEST_CALL_GRAPH;
	OP_TRY(name_event(source, event, &stored.name));
	OP_TRY(op_vector_push(&data->event_of, (uint32_t)source->events.count));
	return op_vector_push(&source->events, stored);
}

/* A file without its sections does not name its machine, but each has its own set of registers. */
static const char *infer_architecture(const struct op_perf_header *header, const char *own)
{
	const char *const names[] = { own, "x86_64", "aarch64", "armv7l", "riscv64" };
	uint64_t mask = 0, fields = 0;

	op_vector_for_each(event, &header->events) {
		fields |= event->attr.sample_type;
		mask |= event->attr.sample_type & PERF_SAMPLE_STACK_USER ?
				event->attr.sample_regs_user & REGISTERS_UP_TO_PC :
				0;
	}
	for (size_t i = 0; mask && i < OP_COUNT_OF(names); i++) {
		const struct op_arch *arch = op_arch_by_name(names[i]);

		if (arch && arch->perf_register_mask &&
		    __builtin_clzll(arch->perf_register_mask) == __builtin_clzll(mask))
			return names[i];
	}
	return !mask && (fields & PERF_SAMPLE_CALLCHAIN) &&
			       header->big_endian == OP_HOST_BIG_ENDIAN ?
		       own :
		       "";
}

static const char *value_of_option(const char *const *word, const char *const *end,
				   const char *short_name, const char *long_name)
{
	const char *rest = op_text_after(*word, short_name);

	rest = rest ? rest : op_text_after(*word, long_name);
	if (!rest)
		return NULL;
	return *rest ? rest + (*rest == '=') : word + 1 < end ? word[1] : "";
}

/* As a recorder would put it: empty for whole CPUs, "pid N", or the command. */
static void describe_target(const struct op_perf_header *header, struct op_buffer *target)
{
	const char *const *words = header->command_line.items;
	const char *const *end = words ? words + header->command_line.count : NULL;
	const char *const *word = words;
	bool is_command = false;

	op_vector_for_each(event, &header->events)
		is_command |= event->attr.enable_on_exec;
	for (; word < end && strcmp(*word, "--") != 0 && !is_command; word++) {
		const char *pids = value_of_option(word, end, "-p", "--pid");

		if (pids)
			op_buffer_printf(target, "pid %s", pids);
		if (pids)
			return;
	}
	if (!is_command)
		return;
	while (word < end && strcmp(*word, "--") != 0)
		word++;
	/* Without the dashes, only perf knows where its own options end. */
	for (word = word < end ? word + 1 : words; word < end; word++)
		op_buffer_printf(target, "%s%s", target->size ? " " : "", *word);
	op_buffer_append_text(target, target->size ? "" : "perf record");
}

/* Only 'perf record -k' saves the wall clock. Otherwise the recording ended when its file did. */
static void date_run(struct perf_data *data, const struct op_perf_header *header)
{
	int64_t start_ns = (int64_t)op_perf_file_start_ns(data->file);
	int64_t now_ns = op_clock_ns(CLOCK_REALTIME), ended_ns = now_ns, began_ns = now_ns;
	int64_t uptime_ns = op_clock_ns(CLOCK_MONOTONIC), wall_ns = now_ns;
	struct statx status;

	if (statx(data->fds.items[0], "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME,
		  &status) == 0 &&
	    S_ISREG(status.stx_mode)) {
		struct statx_timestamp born =
			status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_mtime;

		ended_ns = op_timespec_ns(
			(struct timespec){ status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec });
		wall_ns = began_ns = OP_MIN(
			ended_ns, op_timespec_ns((struct timespec){ born.tv_sec, born.tv_nsec }));
	} else if (!data->finder.is_other_host && start_ns && start_ns < uptime_ns) {
		wall_ns = now_ns - (uptime_ns - start_ns);
	}
	if (header->last_sample_ns - (uint64_t)start_ns < LATEST_TIME_NS && header->last_sample_ns)
		wall_ns = ended_ns - ((int64_t)header->last_sample_ns - start_ns);
	if (header->wall_ns && header->wall_ns < LATEST_TIME_NS &&
	    header->clock_ns < LATEST_TIME_NS)
		wall_ns = (int64_t)header->wall_ns - (int64_t)header->clock_ns + start_ns;
	wall_ns = OP_MIN(OP_MAX(wall_ns, 1), LATEST_TIME_NS);
	data->source.run.wall_start_ns = wall_ns;
	data->source.run.monotonic_start_ns = data->tasks.start_ns = start_ns;
	data->tasks.wall_offset_ns = wall_ns - start_ns;
	data->finder.earliest_ns = OP_MIN(began_ns, wall_ns) - FILE_TIME_SLACK_NS;
	data->finder.latest_ns = ended_ns;
}

/* Samples are timed from the boot, so the time of day of a sample tells when that boot was. */
static bool is_of_this_boot(const struct perf_data *data, const struct utsname *own)
{
	const struct op_run *run = &data->source.run;
	int64_t now_ns = op_clock_ns(CLOCK_REALTIME);
	int64_t boot_ns = now_ns - op_clock_ns(CLOCK_MONOTONIC);
	/* A pipe has no date, so its start was taken from this boot's clock. It must be recent. */
	bool is_piped = lseek(data->fds.items[0], 0, SEEK_CUR) < 0;
	int64_t began_ns = is_piped ? now_ns : run->wall_start_ns;

	return !strcmp(run->host, own->nodename) && !strcmp(run->kernel_release, own->release) &&
	       run->monotonic_start_ns &&
	       imaxabs(began_ns - run->monotonic_start_ns - boot_ns) < BOOT_TIME_SLACK_NS;
}

struct op_error *perf_data_describe(struct perf_data *data)
{
	const struct op_perf_header *header = op_perf_file_header(data->file);
	OP_AUTO_BUFFER struct op_buffer target = { 0 };
	struct source *source = &data->source;
	struct op_run *run = &source->run;
	struct utsname own = { 0 };

	uname(&own);
	run->host = header->host;
	run->kernel_release = header->release;
	run->cpu_name = header->cpu_name;
	run->big_endian = header->big_endian;
	run->cpu_count = header->cpu_count;
	describe_target(header, &target);
	OP_TRY(op_arena_keep(&source->texts, op_buffer_text(&target), &run->target));
	OP_TRY(op_arena_keep(&source->texts,
			     *header->architecture ? header->architecture :
						     infer_architecture(header, own.machine),
			     &run->architecture));
	data->finder.arch = op_arch_by_name(run->architecture);
	data->finder.is_other_host = *header->host && strcmp(header->host, own.nodename) != 0;
	run->word_size = data->finder.arch ? data->finder.arch->word : sizeof(uint64_t);
	date_run(data, header);
	data->finder.is_this_boot = is_of_this_boot(data, &own);
	data->tasks.header = header;
	perf_tasks_init(&data->tasks);
	op_vector_for_each(event, &header->events)
		OP_TRY(add_event(data, event));
	if (!source->events.count)
		return op_error_create(
			OP_ERROR_INVALID,
			"it has no event that takes samples; name one with 'perf record -e'");
	return NULL;
}

static struct op_error *tell_of_unused(const struct perf_data *data)
{
	static const struct {
		uint64_t field;
		const char *what;
	} kinds[] = { { PERF_SAMPLE_BRANCH_STACK, "branch stacks" },
		      { PERF_SAMPLE_RAW, "raw data" },
		      { PERF_SAMPLE_DATA_SRC, "details of memory accesses" },
		      { PERF_SAMPLE_AUX, "AUX traces" } };
	uint64_t fields = op_perf_file_flaws(data->file)->has_trace ? PERF_SAMPLE_AUX : 0;
	OP_AUTO_BUFFER struct op_buffer list = { 0 };

	op_vector_for_each(event, &op_perf_file_header(data->file)->events)
		fields |= event->attr.sample_type;
	/* perf asks for the source of data with every copy of a stack. */
	if (fields & PERF_SAMPLE_STACK_USER)
		fields &= ~(uint64_t)PERF_SAMPLE_DATA_SRC;
	for (size_t i = 0; i < OP_COUNT_OF(kinds); i++)
		if (fields & kinds[i].field)
			op_buffer_printf(&list, "%s%s", list.size ? " and " : "", kinds[i].what);
	return list.size ?
		       record_put_note(data->source.sink,
				       OP_NOTE_PERF_DATA " also has %s, which opscope passes over",
				       list.bytes) :
		       NULL;
}

static struct op_error *tell_of_ending(const struct perf_data *data)
{
	const struct op_perf_flaws *flaws = op_perf_file_flaws(data->file);
	const struct op_perf_header *header = op_perf_file_header(data->file);
	struct record_sink sink = data->source.sink;
	const char *build_ids = header->lacks_sections ? ", and it lacks its build ids" : "";

	if (flaws->ending == OP_PERF_DAMAGED)
		return record_put_note(sink,
				       OP_NOTE_PERF_DATA " is damaged at byte %" PRIu64
							 ", so it " OP_NOTE_ENDS_EARLY
							 "%s; copy it again, as a binary file",
				       flaws->ending_offset, build_ids);
	if (flaws->ending == OP_PERF_CUT_OFF ||
	    (!header->is_pipe && header->data_end == UINT64_MAX))
		return record_put_note(
			sink,
			OP_NOTE_PERF_DATA
			" " OP_NOTE_ENDS_EARLY
			"%s: perf was killed or still runs, or the copy is not whole",
			build_ids);
	return header->lacks_sections ?
		       record_put_note(
			       sink, OP_NOTE_PERF_DATA
			       " has all its samples, but is cut off before its build ids; copy it again") :
		       NULL;
}

struct op_error *perf_data_put_notes(const struct perf_data *data)
{
	const struct op_perf_flaws *flaws = op_perf_file_flaws(data->file);
	struct record_sink sink = data->source.sink;

	OP_TRY(tell_of_ending(data));
	if (flaws->bad_records)
		OP_TRY(record_put_note(sink,
				       OP_NOTE_PERF_DATA " has %" PRIu64
							 " damaged records, which are passed over",
				       flaws->bad_records));
	if (flaws->is_out_of_order)
		OP_TRY(record_put_note(
			sink, OP_NOTE_PERF_DATA
			" has rounds too long to be put in order, so some samples may have the wrong mapping; record with a smaller -m"));
	if (data->was_throttled)
		OP_TRY(record_put_note(
			sink, OP_NOTE_THROTTLED
			" the sampling, so busy stretches have too few samples; give 'perf record' a lower -F"));
	return tell_of_unused(data);
}
