// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/counters/counting.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "libop/counters/perf.h"
#include "libop/events/directory.h"

/* Below this period the kernel would throttle a hardware counter or a clock, and so lose counts. */
#define LEAST_UNTHROTTLED_PERIOD 10000000
#define MAX_THREAD_SCANS 8

struct op_counting {
	OP_VECTOR(int) fds;
	/* How many descriptors in a row count for one task, each on its own kind of core. */
	size_t kinds;
	/* It is absent from some cores, so time without it is not time to make up for. */
	bool partial;
	/* The kernel wakes a reader only through a ring, though nothing is read from it. */
	void *ring;
};

OP_DEFINE_AUTO(struct op_counting, op_counting_destroy)

static size_t ring_size(void)
{
	return 2 * (size_t)sysconf(_SC_PAGESIZE);
}

static void close_from(struct op_counting *counting, size_t first)
{
	while (counting->fds.count > first)
		close(counting->fds.items[--counting->fds.count]);
}

void op_counting_destroy(struct op_counting *counting)
{
	if (!counting)
		return;
	if (counting->ring)
		munmap(counting->ring, ring_size());
	close_from(counting, 0);
	op_vector_deinit(&counting->fds);
	free(counting);
}

static struct op_error *open_one(struct op_counting *counting, struct op_perf_request *request,
				 const struct op_encoding *encoding, pid_t thread, int cpu)
{
	int fd;

	OP_TRY(op_vector_reserve(&counting->fds, counting->fds.count + 1));
	OP_TRY(op_perf_open_encoding(request, encoding, thread, cpu, &fd));
	if (fd >= 0)
		counting->fds.items[counting->fds.count++] = fd;
	return NULL;
}

static struct op_error *open_cpus(struct op_counting *counting, struct op_perf_request *request,
				  int only)
{
	const struct op_event *event = request->event;
	OP_AUTO_BUFFER struct op_buffer usable = { 0 };
	struct op_cpu_set online;

	OP_TRY(op_cpu_set_online(&online));
	for (size_t i = 0; i < event->encoding_count; i++) {
		const struct op_encoding *encoding = &event->encodings[i];
		const struct op_cpu_set *cpus = encoding->pmu->cpus ? encoding->pmu->cpus : &online;

		op_cpu_set_for_each(cpu, cpus)
			if (op_cpu_set_has(&online, cpu) &&
			    (only == OPSCOPE_ALL_CPUS || cpu == only))
				OP_TRY(open_one(counting, request, encoding, -1, cpu));
		op_buffer_append_text(&usable, i ? "," : "");
		op_cpu_set_append_text(&usable, cpus);
	}
	if (counting->fds.count)
		return NULL;
	return op_error_create(OP_ERROR_UNSUPPORTED, "%s can be counted only from CPU %s",
			       event->name, op_buffer_text(&usable));
}

static struct op_error *open_thread(struct op_counting *counting, struct op_perf_request *request,
				    pid_t thread)
{
	size_t before = counting->fds.count;
	struct op_error *error = NULL;

	for (size_t i = 0; i < request->event->encoding_count && !error; i++)
		error = open_one(counting, request, &request->event->encodings[i], thread, -1);
	if (error)
		close_from(counting, before);
	return error;
}

struct op_error *op_process_threads(pid_t process, op_thread_ids *threads)
{
	OP_SCOPED(op_arena_deinit) struct op_arena arena = { 0 };
	OP_SCOPED(op_vector_deinit) op_names names = { 0 };
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task", process);
	OP_TRY(op_directory_names(path, &arena, &names));
	threads->count = 0;
	op_vector_for_each(name, &names)
		OP_TRY(op_vector_push(threads, (pid_t)strtol(*name, NULL, 10)));
	return NULL;
}

static bool has_newcomer(const op_thread_ids *before, const op_thread_ids *after)
{
	size_t at = 0;

	op_vector_for_each(thread, after) {
		while (at < before->count && before->items[at] < *thread)
			at++;
		if (at == before->count || before->items[at] != *thread)
			return true;
	}
	return false;
}

/*
 * A thread that is born meanwhile may or may not have inherited a counter, so it could be missed
 * or counted twice. Nothing has been counted yet, so the remedy is to start again.
 */
static struct op_error *open_process(struct op_counting *counting, struct op_perf_request *request,
				     pid_t process)
{
	OP_SCOPED(op_vector_deinit) op_thread_ids before = { 0 };
	OP_SCOPED(op_vector_deinit) op_thread_ids after = { 0 };
	int scans = 0;

	do {
		close_from(counting, 0);
		OP_TRY(op_process_threads(process, &before));
		op_vector_for_each(thread, &before) {
			struct op_error *error = open_thread(counting, request, *thread);

			if (error && error->number != ESRCH)
				return error;
			op_error_destroy(error);
		}
		OP_TRY(op_process_threads(process, &after));
	} while (has_newcomer(&before, &after) && ++scans < MAX_THREAD_SCANS);
	return counting->fds.count ? NULL :
				     op_error_from_errno(ESRCH, "cannot count process %d", process);
}

/* Only one thread's own counter overflows at the thresholds of the whole reservation. */
static bool can_interrupt_exactly(const struct op_event *event,
				  const struct opscope_request *request)
{
	bool throttled = event->kind == OP_EVENT_HARDWARE || event->nanoseconds;

	return request->threshold >= (throttled ? LEAST_UNTHROTTLED_PERIOD : 1) &&
	       request->scope == OPSCOPE_SCOPE_THREAD &&
	       !(request->flags & OPSCOPE_RESERVE_CHILDREN) && event->encoding_count == 1;
}

static struct op_error *open_scope(struct op_counting *counting, struct op_perf_request *perf,
				   const struct opscope_request *request)
{
	if (request->scope == OPSCOPE_SCOPE_SYSTEM)
		return open_cpus(counting, perf, request->id);
	counting->kinds = perf->event->encoding_count;
	counting->partial = perf->event->partial;
	perf->attr.inherit = (request->flags & OPSCOPE_RESERVE_CHILDREN) != 0;
	if (request->scope == OPSCOPE_SCOPE_THREAD)
		return open_thread(counting, perf, request->id);
	if (perf->attr.inherit)
		return open_process(counting, perf, request->id);
	perf->attr.inherit = perf->attr.inherit_thread = 1;

	struct op_error *error = open_process(counting, perf, request->id);

	if (error && error->number == EINVAL)
		return op_error_advise(
			error,
			"before Linux 5.13, a process is counted only with OPSCOPE_RESERVE_CHILDREN");
	return error;
}

struct op_error *op_counting_create(const struct op_event *event,
				    const struct opscope_request *request,
				    struct op_counting **created)
{
	OP_AUTO(op_counting_destroy) struct op_counting *counting = calloc(1, sizeof(*counting));
	bool interrupts = can_interrupt_exactly(event, request);
	struct op_perf_request perf = {
		.event = event,
		.attr = { .disabled = 1,
			  .read_format =
				  PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
			  .pinned = (request->flags & OPSCOPE_RESERVE_EXCLUSIVE) != 0,
			  .enable_on_exec = (request->flags & OPSCOPE_RESERVE_START_ON_EXEC) != 0,
			  .sample_period = interrupts ? request->threshold : 0,
			  .wakeup_events = interrupts },
	};

	if (!counting)
		return op_error_no_memory();
	counting->kinds = 1;
	OP_TRY(open_scope(counting, &perf, request));
	if (interrupts) {
		/* Read-only, so the kernel overwrites it. Without it, polling still serves. */
		void *ring =
			mmap(NULL, ring_size(), PROT_READ, MAP_SHARED, counting->fds.items[0], 0);

		counting->ring = ring == MAP_FAILED ? NULL : ring;
	}
	*created = op_steal(counting);
	return NULL;
}

int op_counting_overflow_fd(const struct op_counting *counting)
{
	return counting->ring ? counting->fds.items[0] : -1;
}

struct op_error *op_counting_enable(struct op_counting *counting, bool enable)
{
	op_vector_for_each(fd, &counting->fds)
		if (ioctl(*fd, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0) < 0)
			return op_error_from_errno(errno, "cannot %s a counter",
						   enable ? "start" : "stop");
	return NULL;
}

uint64_t op_reading_scale(const struct opscope_reading *reading)
{
	if (!reading->running_ns || reading->running_ns >= reading->enabled_ns)
		return reading->raw;

	long double scaled = (long double)reading->raw * reading->enabled_ns / reading->running_ns;

	return scaled < 0x1p64L - 0x1p12L ? (uint64_t)(scaled + 0.5L) : UINT64_MAX;
}

/* A task is on one kind of core at a time: all its counters are enabled, and they take turns. */
static struct op_error *read_kinds(const struct op_counting *counting, const int *fds,
				   struct opscope_reading *part)
{
	for (size_t i = 0; i < counting->kinds; i++) {
		struct {
			uint64_t count, enabled, running;
		} data;
		ssize_t size = read(fds[i], &data, sizeof(data));

		if (size < 0)
			return op_error_from_errno(errno, "cannot read a counter");
		if (size != sizeof(data))
			return op_error_create(
				OP_ERROR_BUSY,
				"the exclusive counter was lost: other exclusive users, in this program or another, hold all of the PMU");
		part->raw += data.count;
		part->running_ns += data.running;
		part->enabled_ns = OP_MAX(part->enabled_ns, data.enabled);
	}
	part->running_ns = OP_MIN(part->running_ns, part->enabled_ns);
	return NULL;
}

struct op_error *op_counting_read(struct op_counting *counting, struct opscope_reading *reading)
{
	struct opscope_reading total = { 0 };

	for (size_t i = 0; i < counting->fds.count; i += counting->kinds) {
		struct opscope_reading part = { 0 };

		OP_TRY(read_kinds(counting, counting->fds.items + i, &part));
		total.value += counting->partial ? part.raw : op_reading_scale(&part);
		total.raw += part.raw;
		total.enabled_ns += part.enabled_ns;
		total.running_ns += part.running_ns;
	}
	*reading = total;
	return NULL;
}
