// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/module/module.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "cli/message.h"
#include "daemon/system/oprofilefs.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/counters/perf.h"

/* The defaults of oprofilefs. They are written too, so that no earlier daemon's values linger. */
#define DEFAULT_BUFFER_SIZE 131072
#define DEFAULT_CPU_BUFFER_SIZE 8192

#define CALIBRATION_NS (100 * OP_NS_PER_MS)
#define CALIBRATION_SAMPLES 40

#define DEEPEST_BACKTRACE 1024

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

static struct op_error *set_up_counters(struct source *source, struct stream_form *form)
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
			OP_TRY(calibrate(event, source->frequency,
					 &form->counters[event->counter].period));
	}
	op_vector_for_each(event, &source->requested)
		OP_TRY(program_counter(event, form->counters[event->counter].period));
	return NULL;
}

static struct op_error *set_up_buffers(const struct source_options *options)
{
	uint32_t size = options->buffer_size ? options->buffer_size : DEFAULT_BUFFER_SIZE;

	OP_TRY(oprofilefs_write(size, "buffer_size"));
	OP_TRY(oprofilefs_write(options->buffer_watershed ? options->buffer_watershed : size / 4,
				"buffer_watershed"));
	OP_TRY(oprofilefs_write(options->cpu_buffer_size ? options->cpu_buffer_size :
							   DEFAULT_CPU_BUFFER_SIZE,
				"cpu_buffer_size"));
	return oprofilefs_write(OP_MIN(options->callgraph, DEEPEST_BACKTRACE), "backtrace_depth");
}

struct op_error *module_setup(struct source *source, bool insists, struct stream_form *form)
{
	OP_AUTO_BUFFER struct op_buffer value = { 0 };
	int64_t word_size, enabled;
	const char *unit_name;
	struct op_event unit_event;

	OP_TRY(op_file_read_number(AT_FDCWD, OPROFILEFS "/enable", &enabled));
	if (enabled)
		return op_error_create(
			OP_ERROR_BUSY,
			"another daemon is sampling through the module; shut it down first");
	OP_TRY(op_file_read_number(AT_FDCWD, OPROFILEFS "/pointer_size", &word_size));
	form->word_size = word_size == 4 ? 4 : 8;
	OP_TRY(op_file_read_value(AT_FDCWD, OPROFILEFS "/backend", &value));
	OP_TRY(op_arena_keep(&source->texts, op_buffer_text(&value), &source->run.backend));

	bool has_timer = strcmp(source->run.backend, "timer") == 0;

	OP_TRY(op_file_read_value(AT_FDCWD, OPROFILEFS "/cpu_type", &value));
	OP_TRY(op_catalog_create(has_timer ? NULL : op_buffer_text(&value), &source->catalog));
	OP_TRY(coprocessor_offer_event(source->catalog, &unit_name));
	OP_TRY(source_parse_events(
		source, has_timer ? OP_CLOCK_EVENT : op_catalog_cycles_name(source->catalog), 0));
	OP_TRY(coprocessor_take_event(source, unit_name, &unit_event));
	OP_TRY(set_up_buffers(source->options));
	if (!has_timer)
		OP_TRY(set_up_counters(source, form));
	else if (source->requested.count)
		OP_TRY(set_up_timer(source, insists || unit_event.name, form));
	OP_TRY(coprocessor_set_up(source, unit_event, form));
	if (source->options->callgraph)
		cli_note(
			"the module's call graphs need frame pointers: build with -fno-omit-frame-pointer, and on ARM with -marm too");
	return source_store_events(source);
}
