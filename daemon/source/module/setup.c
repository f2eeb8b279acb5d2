// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/module/module.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "cli/message.h"
#include "daemon/system/oprofilefs.h"
#include "libop/arch/arch.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/counters/perf.h"
#include "module/oprofile_abi.h"

/* The defaults of oprofilefs. They are written too, so that no earlier daemon's values linger. */
#define DEFAULT_BUFFER_SIZE 131072
#define DEFAULT_CPU_BUFFER_SIZE 8192

#define CALIBRATION_NS (100 * OP_NS_PER_MS)
#define CALIBRATION_SAMPLES 40

#define DEEPEST_BACKTRACE 1024
#define DEFAULT_STACK_SIZE (256 << 10)
/* With stacks, the event buffer holds a twentieth of a second of deep ones from each CPU. */
#define STACK_BYTES_FOR_CPU (2 << 20)
#define MOST_STACK_BYTES (128 << 20)

static bool is_timer(const char *name)
{
	return strcmp(name, OP_CLOCK_EVENT) == 0 || strcmp(name, OP_TIMER_EVENT) == 0;
}

struct op_error *module_open_buffer(int *fd)
{
	*fd = open(OPROFILEFS "/buffer", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (*fd >= 0)
		return NULL;
	if (errno == EBUSY)
		return op_error_create(
			OP_ERROR_BUSY,
			"the module or its PMU is in use; shut down the other daemon, or see 'dmesg'");
	return op_error_advise(op_error_from_errno(errno, "the module refuses these settings"),
			       "'dmesg' may say why");
}

static struct op_error *refuse(const char *what, const char *reason)
{
	return op_error_create(OP_ERROR_UNSUPPORTED, "%s %s", what, reason);
}

static struct op_error *set_up_timer(struct source *source, bool insists, struct stream_form *form)
{
	OP_AUTO(op_catalog_destroy) struct op_catalog *machine = NULL;

	if (!insists && !source->options->events.count &&
	    op_succeeds(op_catalog_create(NULL, &machine)) &&
	    !is_timer(op_perf_default_event(machine)))
		return refuse("the module", "has only a timer here, while perf_event has the PMU");
	op_vector_for_each(event, &source->requested) {
		if (!is_timer(event->name) || source->requested.count > 1)
			return refuse(
				event->name,
				"cannot be sampled by the module's timer back end, which takes " OP_CLOCK_EVENT
				" alone");
		if (!event->kernel || !event->user)
			return refuse("the module's timer back end",
				      "cannot leave out the kernel or user space");
		form->counters[0] = (struct stream_counter){
			true, 0, event->count ? event->count : OP_NS_PER_SECOND / source->frequency
		};
	}
	return oprofilefs_write(form->counters[0].period, "timer_period");
}

static struct op_error *disable_counters(void)
{
	char path[64];

	for (int counter = 0; counter < MOST_COUNTERS; counter++) {
		snprintf(path, sizeof(path), OPROFILEFS "/%d", counter);
		if (access(path, F_OK) == 0)
			OP_TRY(oprofilefs_write(0, "%d/enabled", counter));
	}
	return NULL;
}

static struct op_error *program_counter(const struct op_event *event, uint64_t count)
{
	int counter = event->counter;
	struct op_error *error = oprofilefs_write(event->native.extra, "%d/extra", counter);

	/* Only some architectures have that file. */
	if (error && event->native.extra)
		return error;
	op_error_destroy(error);
	OP_TRY(oprofilefs_write(event->native.number, "%d/event", counter));
	OP_TRY(oprofilefs_write(event->native.unit_mask, "%d/unit_mask", counter));
	OP_TRY(oprofilefs_write(count, "%d/count", counter));
	OP_TRY(oprofilefs_write(event->kernel, "%d/kernel", counter));
	OP_TRY(oprofilefs_write(event->user, "%d/user", counter));
	return oprofilefs_write(1, "%d/enabled", counter);
}

/* Keeps this CPU busy under sampling, and tells the samples that it got in a second. */
static struct op_error *measure_rate(int cpu, int64_t *samples, double *rate)
{
	OP_AUTO_CLOSE int buffer = -1;
	char received[96];

	snprintf(received, sizeof(received), OPROFILEFS "/stats/cpu%d/sample_received", cpu);
	OP_TRY(module_open_buffer(&buffer));
	OP_TRY(oprofilefs_write(1, "enable"));

	/* By the wall clock, since the CPU is as busy when another task has it. */
	int64_t start_ns = op_clock_ns(CLOCK_MONOTONIC);

	while (op_clock_ns(CLOCK_MONOTONIC) - start_ns < CALIBRATION_NS)
		for (volatile int turn = 0; turn < 10000; turn++)
			;
	OP_TRY(op_file_read_number(AT_FDCWD, received, samples));
	*rate = (double)*samples * OP_NS_PER_SECOND /
		(double)(op_clock_ns(CLOCK_MONOTONIC) - start_ns);
	return oprofilefs_write(0, "enable");
}

static struct op_error *calibrate_on(int cpu, struct op_event cycles, uint32_t frequency,
				     uint64_t *count)
{
	int64_t samples = 0;
	double rate = 0;

	cycles.kernel = cycles.user = true;
	/* From a period that suits 1 GHz down to one for a slow board. */
	for (uint64_t trial = 1000000; trial >= 10000; trial /= 10) {
		OP_TRY(program_counter(&cycles, trial));
		OP_TRY(measure_rate(cpu, &samples, &rate));
		*count = OP_MAX((uint64_t)((double)trial * rate / frequency), cycles.minimum);
		if (samples >= CALIBRATION_SAMPLES)
			break;
	}
	if (!samples)
		return refuse("the PMU",
			      "raises no overflow interrupts; load the module with timer=1");
	return NULL;
}

/* The module has a fixed period, so the one that gives the frequency on a busy CPU is measured. */
static struct op_error *calibrate(const struct op_event *cycles, uint32_t frequency,
				  uint64_t *count)
{
	int cpu = OP_MAX(sched_getcpu(), 0);
	cpu_set_t usual, pinned;

	CPU_ZERO(&pinned);
	CPU_SET(cpu, &pinned);
	if (sched_getaffinity(0, sizeof(usual), &usual) < 0 ||
	    sched_setaffinity(0, sizeof(pinned), &pinned) < 0)
		return op_error_from_errno(
			errno, "cannot stay on one CPU to calibrate; give the event a count");

	struct op_error *error = calibrate_on(cpu, *cycles, frequency, count);

	sched_setaffinity(0, sizeof(usual), &usual);
	return op_error_first(error, disable_counters());
}

/* A trial run would take the place of a boot's samples, so the CPU's speed has to do then. */
static struct op_error *choose_period(const struct source *source, const struct op_event *cycles,
				      uint64_t boot_count, uint64_t *count)
{
	if (!boot_count)
		return calibrate(cycles, source->frequency, count);
	*count = source->run.cpu_khz ? source->run.cpu_khz * UINT64_C(1000) / source->frequency :
				       boot_count;
	return NULL;
}

static struct op_error *set_up_counters(struct source *source, uint64_t boot_count,
					struct stream_form *form)
{
	struct op_event cycles;

	OP_TRY(op_catalog_parse(source->catalog, op_catalog_cycles_name(source->catalog), 0,
				&cycles));
	op_vector_for_each(event, &source->requested) {
		if (is_timer(event->name))
			return refuse(
				event->name,
				"needs the module's timer back end; unload it with 'opcontrol --deinit' first");
		if (!event->native.known)
			return refuse(event->name,
				      "is not among the events that the module can count");
		if (!event->count && event->native.number != cycles.native.number)
			return refuse(
				event->name,
				"needs a count with the module, which can hold a frequency for cycles only");
	}
	OP_TRY(op_events_assign(source->catalog, OP_ASSIGN_FOR_MODULE, source->requested.items,
				source->requested.count));
	OP_TRY(disable_counters());
	for (uint32_t i = 0; i < source->requested.count; i++) {
		const struct op_event *event = &source->requested.items[i];

		if (event->counter < 0 || event->counter >= MOST_COUNTERS)
			return refuse(event->name, "uses no counter of the module's");
		form->counters[event->counter] = (struct stream_counter){ true, i, event->count };
		if (!event->count)
			OP_TRY(choose_period(source, event, boot_count,
					     &form->counters[event->counter].period));
	}
	op_vector_for_each(event, &source->requested)
		OP_TRY(program_counter(event, form->counters[event->counter].period));
	return NULL;
}

/* Where copies cannot be unwound, as on POWER, the module walks the frames itself. */
static struct op_error *set_up_stacks(struct source *source)
{
	const struct source_options *options = source->options;
	const struct op_arch *arch = op_arch_by_name(source->run.architecture);

	OP_TRY(oprofilefs_write(OP_MIN(options->callgraph, DEEPEST_BACKTRACE), "backtrace_depth"));
	source->copies_stacks =
		options->callgraph && !options->trusts_frame_pointers && arch && arch->can_unwind;
	if (source->copies_stacks)
		return oprofilefs_write(options->stack_size ? options->stack_size :
							      DEFAULT_STACK_SIZE,
					"stack_size");
	return access(OPROFILEFS "/stack_size", F_OK) == 0 ? oprofilefs_write(0, "stack_size") :
							     NULL;
}

static struct op_error *set_up_buffers(const struct source *source, unsigned int word_size)
{
	const struct source_options *options = source->options;
	uint64_t size = DEFAULT_BUFFER_SIZE;

	if (source->copies_stacks)
		size = OP_MIN((source->run.cpu_count + UINT64_C(1)) * STACK_BYTES_FOR_CPU,
			      MOST_STACK_BYTES) /
		       word_size;
	if (options->buffer_size)
		size = options->buffer_size;

	/* Stacks fill the buffer fast, so the reader is woken early. */
	uint64_t watershed = source->copies_stacks ? size - size / 8 : size / 4;

	OP_TRY(oprofilefs_write(size, "buffer_size"));
	OP_TRY(oprofilefs_write(options->buffer_watershed ? options->buffer_watershed : watershed,
				"buffer_watershed"));
	return oprofilefs_write(options->cpu_buffer_size ? options->cpu_buffer_size :
							   DEFAULT_CPU_BUFFER_SIZE,
				"cpu_buffer_size");
}

/* `*count` stays 0 unless the module holds samples from before any reader came. */
static struct op_error *find_boot_samples(struct source *source, uint64_t *count)
{
	OP_AUTO_BUFFER struct op_buffer line = { 0 };
	struct op_error *error = op_file_read_value(AT_FDCWD, OPROFILEFS "/boot", &line);

	if (error)
		return op_error_advise(
			error,
			"the loaded module is older than this daemon; run 'opcontrol --deinit', and install the module again");
	if (sscanf(op_buffer_text(&line), "%" SCNd64 " %" SCNu64, &source->backlog_since_ns,
		   count) == 2)
		cli_note("collecting the samples that the module has taken since it was loaded");
	return NULL;
}

/* They join the same event where that is sampled on, and are otherwise an event of their own. */
static struct op_error *add_boot_event(struct source *source, const char *name, uint64_t count,
				       struct stream_form *form)
{
	struct op_event boot;

	OP_TRY(op_catalog_parse(source->catalog, name, 0, &boot));
	for (size_t i = 0; i < OPROFILE_BOOT_COUNTER; i++) {
		const struct stream_counter *counter = &form->counters[i];
		const struct op_event *event =
			counter->is_used ? &source->requested.items[counter->event] : NULL;

		if (event && event->kernel && event->user &&
		    (is_timer(event->name) || strcmp(event->name, boot.name) == 0)) {
			form->counters[OPROFILE_BOOT_COUNTER] = *counter;
			return NULL;
		}
	}
	boot.count = count;
	form->counters[OPROFILE_BOOT_COUNTER] =
		(struct stream_counter){ true, (uint32_t)source->requested.count, count };
	return op_vector_push(&source->requested, boot);
}

static struct op_error *describe_module(struct source *source, struct stream_form *form)
{
	OP_AUTO_BUFFER struct op_buffer value = { 0 };
	int64_t word_size;

	OP_TRY(op_file_read_number(AT_FDCWD, OPROFILEFS "/pointer_size", &word_size));
	form->word_size = word_size == 4 ? 4 : 8;
	OP_TRY(op_file_read_value(AT_FDCWD, OPROFILEFS "/backend", &value));
	OP_TRY(op_arena_keep(&source->texts, op_buffer_text(&value), &source->run.backend));
	OP_TRY(op_file_read_value(AT_FDCWD, OPROFILEFS "/cpu_type", &value));
	OP_TRY(op_catalog_create(strcmp(source->run.backend, "timer") ? op_buffer_text(&value) :
									NULL,
				 &source->catalog));
	return source_describe_machine(source);
}

struct op_error *module_setup(struct source *source, bool insists, struct stream_form *form,
			      bool *is_only_pmu)
{
	uint64_t boot_count = 0;
	const char *unit_name;
	struct op_event unit_event;
	int64_t enabled, sees_user_space;

	OP_TRY(describe_module(source, form));

	bool has_timer = strcmp(source->run.backend, "timer") == 0;
	const char *usual = has_timer ? OP_CLOCK_EVENT : op_catalog_cycles_name(source->catalog);

	OP_TRY(coprocessor_offer_event(source->catalog, &unit_name));
	OP_TRY(source_parse_events(source, usual, 0));
	op_vector_for_each(event, &source->requested)
		*is_only_pmu |= event->kind == OP_EVENT_HARDWARE &&
				strcmp(source->run.backend, "armv7") == 0;
	OP_TRY(op_file_read_number(AT_FDCWD, OPROFILEFS "/enable", &enabled));
	if (enabled)
		return op_error_create(
			OP_ERROR_BUSY,
			"another daemon is sampling through the module; shut it down first");
	OP_TRY(find_boot_samples(source, &boot_count));
	OP_TRY(op_file_read_number(AT_FDCWD, OPROFILEFS "/sees_user_space", &sees_user_space));
	if (!sees_user_space && !insists && !*is_only_pmu && !boot_count)
		return refuse(
			"the module",
			"would lose all samples of user space; it needs CONFIG_TRACING here, and watch_mappings other than never");
	OP_TRY(coprocessor_take_event(source, unit_name, &unit_event));
	OP_TRY(set_up_stacks(source));
	OP_TRY(set_up_buffers(source, form->word_size));
	if (!has_timer)
		OP_TRY(set_up_counters(source, boot_count, form));
	else if (source->requested.count)
		OP_TRY(set_up_timer(source, insists || unit_event.name || boot_count, form));
	OP_TRY(coprocessor_set_up(source, unit_event, form));
	if (boot_count)
		OP_TRY(add_boot_event(source, usual, boot_count, form));
	return source_store_events(source);
}
