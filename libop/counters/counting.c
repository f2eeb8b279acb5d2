// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/counters/counting.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "libop/base/clock.h"
#include "libop/counters/perf.h"
#include "libop/events/directory.h"

/* Below this period the kernel would throttle a hardware counter or a clock, and so lose counts. */
#define LEAST_UNTHROTTLED_PERIOD 10000000
/* A process that keeps starting threads is tried at least this often, and for this long. */
#define LEAST_THREAD_SCANS 8
#define THREAD_SCANS_NS (250 * OP_NS_PER_MS)

/* What the kernel gives for one descriptor. */
struct totals {
	uint64_t count, enabled_ns, running_ns;
};

struct descriptor {
	int fd;
	/* The first descriptor of a task, or the only one of a CPU. */
	bool starts_part;
	/* A timer counts no event. It runs whenever its task is on one of the event's CPUs. */
	bool is_timer;
	/* As op_counting_add_change() last read it. */
	struct totals reported;
};

struct op_counting {
	/* A task has one for each kind of core, and then its timers. */
	OP_VECTOR(struct descriptor) descriptors;
	/* The kernel wakes a reader only through a ring, though nothing is read from it. */
	void *ring;
	size_t uncertain_threads;
};

OP_DEFINE_AUTO(struct op_counting, op_counting_destroy)

static size_t ring_size(void)
{
	return 2 * (size_t)sysconf(_SC_PAGESIZE);
}

static void close_from(struct op_counting *counting, size_t first)
{
	while (counting->descriptors.count > first)
		close(counting->descriptors.items[--counting->descriptors.count].fd);
}

void op_counting_destroy(struct op_counting *counting)
{
	if (!counting)
		return;
	if (counting->ring)
		munmap(counting->ring, ring_size());
	close_from(counting, 0);
	op_vector_deinit(&counting->descriptors);
	free(counting);
}

static struct op_error *open_one(struct op_counting *counting, struct op_perf_request *request,
				 const struct op_encoding *encoding, pid_t thread, int cpu)
{
	struct descriptor opened = { .starts_part =
					     thread == -1 || encoding == request->event->encodings,
				     .is_timer = encoding == &op_perf_dummy };

	OP_TRY(op_vector_reserve(&counting->descriptors, counting->descriptors.count + 1));
	OP_TRY(op_perf_open_encoding(request, encoding, thread, cpu, &opened.fd));
	if (opened.fd >= 0)
		counting->descriptors.items[counting->descriptors.count++] = opened;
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
	if (counting->descriptors.count)
		return NULL;
	return op_error_create(OP_ERROR_UNSUPPORTED, "%s can be counted only from CPU %s",
			       event->name, op_buffer_text(&usable));
}

/*
 * The kernel's times do not tell a task that waited for a counter from one that ran on a core
 * without the event. Only the wait should be scaled up, so timers measure the time on each CPU.
 */
static struct op_error *open_timers(struct op_counting *counting,
				    const struct op_perf_request *request, pid_t thread)
{
	struct op_perf_request timer = *request;
	struct op_cpu_set cpus;

	timer.attr.sample_period = 0;
	op_event_cpus(request->event, &cpus);
	op_cpu_set_for_each(cpu, &cpus)
		OP_TRY(open_one(counting, &timer, &op_perf_dummy, thread, cpu));
	return NULL;
}

static struct op_error *open_thread(struct op_counting *counting, struct op_perf_request *request,
				    pid_t thread)
{
	size_t before = counting->descriptors.count;
	struct op_error *error = NULL;

	for (size_t i = 0; i < request->event->encoding_count && !error; i++)
		error = open_one(counting, request, &request->event->encodings[i], thread, -1);
	if (!error && request->event->partial)
		error = open_timers(counting, request, thread);
	if (error)
		close_from(counting, before);
	return error;
}

struct op_error *op_process_threads(pid_t process, op_thread_ids *threads)
{
	OP_SCOPED(op_arena_deinit) struct op_arena arena = { 0 };
	OP_SCOPED(op_vector_deinit) op_names names = { 0 };

	OP_TRY(op_directory_names(&arena, &names, "/proc/%d/task", process));
	threads->count = 0;
	op_vector_for_each(name, &names)
		OP_TRY(op_vector_push(threads, (pid_t)strtol(*name, NULL, 10)));
	return NULL;
}

size_t op_threads_count_new(const op_thread_ids *before, const op_thread_ids *after)
{
	size_t at = 0, count = 0;

	op_vector_for_each(thread, after) {
		while (at < before->count && before->items[at] < *thread)
			at++;
		count += at == before->count || before->items[at] != *thread;
	}
	return count;
}

struct op_attach_tries op_attach_tries_begin(void)
{
	return (struct op_attach_tries){ .deadline_ns =
						 op_clock_ns(CLOCK_MONOTONIC) + THREAD_SCANS_NS };
}

bool op_attach_tries_go_on(struct op_attach_tries *tries)
{
	return ++tries->count < LEAST_THREAD_SCANS ||
	       op_clock_ns(CLOCK_MONOTONIC) < tries->deadline_ns;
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
	struct op_attach_tries tries = op_attach_tries_begin();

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
		counting->uncertain_threads = op_threads_count_new(&before, &after);
	} while (counting->uncertain_threads && op_attach_tries_go_on(&tries));
	return counting->descriptors.count ?
		       NULL :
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
	OP_TRY(open_scope(counting, &perf, request));
	if (interrupts) {
		/* The kernel overwrites a read-only ring. Without a ring, the count is polled. */
		void *ring = mmap(NULL, ring_size(), PROT_READ, MAP_SHARED,
				  counting->descriptors.items[0].fd, 0);

		counting->ring = ring == MAP_FAILED ? NULL : ring;
	}
	*created = op_steal(counting);
	return NULL;
}

size_t op_counting_uncertain_threads(const struct op_counting *counting)
{
	return counting->uncertain_threads;
}

int op_counting_overflow_fd(const struct op_counting *counting)
{
	return counting->ring ? counting->descriptors.items[0].fd : -1;
}

/* Timers start last and stop first, so that a count that never waited is not scaled. */
struct op_error *op_counting_enable(struct op_counting *counting, bool enable)
{
	size_t count = counting->descriptors.count;

	for (size_t i = 0; i < count; i++)
		if (ioctl(counting->descriptors.items[enable ? i : count - 1 - i].fd,
			  enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0) < 0)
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

static struct op_error *read_totals(int fd, struct totals *totals)
{
	ssize_t size = read(fd, totals, sizeof(*totals));

	if (size < 0)
		return op_error_from_errno(errno, "cannot read a counter");
	if (size != sizeof(*totals))
		return op_error_create(
			OP_ERROR_BUSY,
			"the exclusive counter was lost: other exclusive users, in this program or another, hold all of the PMU");
	return NULL;
}

/* One task's or one CPU's descriptors, added up. */
struct part {
	struct opscope_reading reading;
	bool has_timers;
	uint64_t timed_ns;
};

/* A task is on one kind of core at a time: all its counters are enabled, and they take turns. */
static void part_add(struct part *part, const struct descriptor *descriptor, struct totals totals)
{
	part->has_timers |= descriptor->is_timer;
	if (descriptor->is_timer) {
		part->timed_ns += totals.running_ns;
		return;
	}
	part->reading.raw += totals.count;
	part->reading.running_ns += totals.running_ns;
	part->reading.enabled_ns = OP_MAX(part->reading.enabled_ns, totals.enabled_ns);
}

static void sum_add(struct op_count_sum *sum, const struct part *part)
{
	struct opscope_reading countable = part->reading;

	if (part->has_timers)
		countable.enabled_ns = part->timed_ns;
	*(countable.running_ns ? &sum->estimated_ns : &sum->missed_ns) += countable.enabled_ns;
	sum->reading.value += op_reading_scale(&countable);
	sum->reading.raw += part->reading.raw;
	sum->reading.enabled_ns += part->reading.enabled_ns;
	sum->reading.running_ns += OP_MIN(part->reading.running_ns, part->reading.enabled_ns);
}

/* Backwards, so that a task's timers are read before its counters. */
static struct op_error *add_parts(struct op_counting *counting, bool only_change,
				  struct op_count_sum *sum)
{
	struct part part = { 0 };

	for (size_t i = counting->descriptors.count; i-- > 0;) {
		struct descriptor *descriptor = &counting->descriptors.items[i];
		struct totals now, before = { 0 };

		OP_TRY(read_totals(descriptor->fd, &now));
		if (only_change) {
			before = descriptor->reported;
			descriptor->reported = now;
		}
		part_add(&part, descriptor,
			 (struct totals){ now.count - before.count,
					  now.enabled_ns - before.enabled_ns,
					  now.running_ns - before.running_ns });
		if (descriptor->starts_part) {
			sum_add(sum, &part);
			part = (struct part){ 0 };
		}
	}
	return NULL;
}

struct op_error *op_counting_add_change(struct op_counting *counting, struct op_count_sum *sum)
{
	return add_parts(counting, true, sum);
}

struct opscope_reading op_count_sum_reading(const struct op_count_sum *sum)
{
	struct opscope_reading reading = sum->reading;

	reading.value = op_reading_scale(
		&(struct opscope_reading){ .raw = reading.value,
					   .enabled_ns = sum->estimated_ns + sum->missed_ns,
					   .running_ns = sum->estimated_ns });
	return reading;
}

struct op_error *op_counting_read(struct op_counting *counting, struct opscope_reading *reading)
{
	struct op_count_sum sum = { 0 };

	OP_TRY(add_parts(counting, false, &sum));
	*reading = op_count_sum_reading(&sum);
	return NULL;
}
