// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf_counters.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <time.h>

#include "daemon/attribute/family.h"
#include "daemon/source/perf_off_cpu.h"
#include "daemon/source/perf_stacks.h"
#include "daemon/source/perf_unsampled.h"
#include "libop/base/file.h"
#include "libop/counters/perf.h"

/* PERF_FORMAT_LOST, of Linux 6.0, which older headers lack. */
#define FORMAT_LOST (1U << 4)
/* Each round opens only the threads that were born during the last, so few are ever needed. */
#define MOST_ATTACH_ROUNDS 8

struct plan {
	struct perf_counters *counters;
	struct source *source;
	const struct perf_target *target;
	struct op_cpu_set cpus;
	/* The size of each ring is halved this often. */
	unsigned int halvings;
	bool out_of_locked_memory;
	bool has_thread;
	/* The tids that have been given counters. */
	struct op_table attached;
	struct op_event account_event;
};

static const struct op_pmu software = { .name = "software", .type = PERF_TYPE_SOFTWARE };
static const struct op_encoding dummy = { &software, PERF_TYPE_SOFTWARE, { PERF_COUNT_SW_DUMMY } };

/* A software event that samples each time misses no task, and would only burden the others. */
static bool follows_tasks(const struct plan *plan, uint32_t index)
{
	const struct op_event *event =
		index == OP_NONE ? NULL : &plan->source->requested.items[index];

	if (!plan->counters->is_cpu_wide)
		return true;
	return plan->counters->sees_strangers && event && event->count == 1 &&
	       (event->kind == OP_EVENT_SOFTWARE || event->kind == OP_EVENT_TRACEPOINT);
}

/*
 * A precise sample has the registers and stack of a later moment, sees no guest's time, and on some
 * CPUs needs one particular counter. So precision is only for those who ask.
 */
static int wanted_precision(const struct settings *settings)
{
	if (!settings->precise)
		return 0;
	return strcmp(settings->precise, "best") == 0 ? OP_PRECISE_BEST : *settings->precise - '0';
}

static struct op_perf_request request_for(const struct plan *plan, enum perf_counter_kind kind,
					  uint32_t index)
{
	const struct settings *settings = plan->source->settings;
	bool inherits = follows_tasks(plan, index);
	struct op_perf_request request = {
		.event = index == OP_NONE ? &plan->account_event :
					    &plan->source->requested.items[index],
		.attr = { .sample_type = PERF_COMMON_FIELDS,
			  .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED |
					 PERF_FORMAT_TOTAL_TIME_RUNNING |
					 (plan->counters->counts_losses ? FORMAT_LOST : 0),
			  .disabled = 1,
			  .inherit = inherits,
			  .enable_on_exec = inherits && plan->target->kind == PERF_TARGET_COMMAND,
			  .sample_id_all = 1,
			  .use_clockid = 1,
			  .clockid = CLOCK_MONOTONIC,
			  .watermark = 1 },
	};
	struct perf_event_attr *attr = &request.attr;

	if (kind == PERF_SWITCHES) {
		attr->context_switch = 1;
		attr->wakeup_watermark = (uint32_t)(plan->counters->sizes.switch_ring / 4);
		return request;
	}
	if (kind == PERF_ACCOUNT) {
		attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = 1;
		/* The second came with Linux 5.7, and the first before it. */
		attr->ksymbol = attr->cgroup = plan->counters->has_cgroups;
		/* A mapped file is best opened while its process still lives. */
		attr->wakeup_watermark = 1;
		return request;
	}
	request.precise = wanted_precision(settings);
	/* Some PMUs refuse this, and a clock is the only event that is busy on an idle CPU. */
	attr->exclude_idle = plan->counters->sees_strangers && request.event->nanoseconds;
	attr->wakeup_watermark = (uint32_t)(plan->counters->sizes.sample_ring / 4);
	if (plan->counters->has_cgroups)
		attr->sample_type |= PERF_SAMPLE_CGROUP;
	if (request.event->count) {
		attr->sample_period = request.event->count;
		/* This would make a software event that is no clock sample every time. */
		if (perf_period_can_vary(request.event))
			attr->sample_type |= PERF_SAMPLE_PERIOD;
	} else {
		attr->freq = 1;
		attr->sample_freq = plan->source->frequency;
		attr->sample_type |= PERF_SAMPLE_PERIOD;
	}
	attr->context_switch = index == perf_off_cpu_event(plan->source);
	if (settings_callgraph(settings)) {
		attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
		attr->sample_max_stack = (uint16_t)plan->counters->stack_limit;
		attr->exclude_callchain_kernel = !request.event->kernel;
	}
	if (plan->counters->sizes.copy)
		perf_stacks_request_copy(attr, plan->counters->sizes.copy);
	return request;
}

static struct op_error *route_to_ring(struct plan *plan, enum perf_counter_kind kind, int fd,
				      uint32_t cpu)
{
	struct perf_counters *counters = plan->counters;
	size_t first = kind == PERF_SAMPLING ? counters->account_rings : 0;
	size_t end = kind == PERF_SAMPLING ? counters->rings.count : counters->account_rings;
	const size_t sizes[] = { [PERF_SAMPLING] = counters->sizes.sample_ring,
				 [PERF_ACCOUNT] = counters->sizes.account_ring,
				 [PERF_SWITCHES] = counters->sizes.switch_ring };
	struct perf_ring ring;

	for (size_t i = first; i < end; i++) {
		if (counters->rings.items[i].cpu != cpu ||
		    counters->rings.items[i].holds_switches != (kind == PERF_SWITCHES))
			continue;
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, counters->rings.items[i].fd) < 0)
			return op_error_from_errno(
				errno, "cannot share CPU %u's ring between events", cpu);
		return NULL;
	}
	OP_TRY(op_vector_reserve(&counters->rings, counters->rings.count + 1));

	struct op_error *error = perf_ring_map(&ring, fd, cpu, sizes[kind]);

	plan->out_of_locked_memory = error && (error->number == EPERM || error->number == ENOMEM);
	OP_TRY(error);
	ring.holds_switches = kind == PERF_SWITCHES;
	counters->rings.items[counters->rings.count++] = ring;
	if (kind != PERF_SAMPLING) {
		counters->rings.items[counters->rings.count - 1] =
			counters->rings.items[counters->account_rings];
		counters->rings.items[counters->account_rings++] = ring;
	}
	/* By edges, since an event whose thread has exited stays readable. */
	if (epoll_ctl(counters->epoll, EPOLL_CTL_ADD, fd,
		      &(struct epoll_event){ .events = EPOLLIN | EPOLLET }) < 0)
		return op_error_from_errno(errno, "cannot watch CPU %u's ring", cpu);
	return NULL;
}

static struct op_error *open_event(struct plan *plan, enum perf_counter_kind kind, uint32_t index,
				   uint32_t thread)
{
	struct op_perf_request request = request_for(plan, kind, index);

	if (follows_tasks(plan, index) != (thread != OP_NONE))
		return NULL;

	op_cpu_set_for_each(cpu, &plan->cpus) {
		OP_AUTO_CLOSE int fd = -1;
		uint64_t id;

		OP_TRY(op_perf_open(&request, (pid_t)thread, cpu, &fd));
		if (fd < 0)
			continue;
		if (ioctl(fd, PERF_EVENT_IOC_ID, &id) < 0)
			return op_error_from_errno(errno, "cannot get an event's id");

		struct perf_counter *counter = op_table_insert(&plan->counters->by_id, &id, NULL);

		if (!counter)
			return op_error_no_memory();
		counter->fd = op_steal_fd(&fd);
		counter->kind = kind;
		counter->event = index;
		counter->cpu = (uint32_t)cpu;
		counter->thread = thread;
		counter->gives_period = request.attr.sample_type & PERF_SAMPLE_PERIOD;
		if (kind == PERF_SAMPLING) {
			plan->source->events.items[index].precise = (uint32_t)request.precise_used;
			perf_period_init(&counter->period, request.event, plan->source->frequency);
			perf_period_vary(&counter->period, counter->fd);
		}
		OP_TRY(route_to_ring(plan, kind, counter->fd, (uint32_t)cpu));
	}
	return NULL;
}

/* Those events that follow tasks, or for OP_NONE the others. */
static struct op_error *open_events(struct plan *plan, uint32_t thread)
{
	for (uint32_t i = 0; i < plan->source->requested.count; i++)
		OP_TRY(open_event(plan, PERF_SAMPLING, i, thread));
	OP_TRY(open_event(plan, PERF_ACCOUNT, OP_NONE, thread));
	return plan->counters->logs_switches ? open_event(plan, PERF_SWITCHES, OP_NONE, thread) :
					       NULL;
}

static struct op_error *attach_to_thread(void *state, uint32_t thread)
{
	struct plan *plan = state;
	bool is_new;

	if (!op_table_insert(&plan->attached, &thread, &is_new))
		return op_error_no_memory();
	if (!is_new)
		return NULL;

	struct op_error *error = open_events(plan, thread);

	plan->has_thread |= !error;
	if (!error || error->number != ESRCH)
		return error;
	op_error_destroy(error);
	return NULL;
}

static bool is_named(const struct perf_target *target, uint32_t tgid)
{
	for (size_t i = 0; i < target->pid_count; i++)
		if (target->pids[i] == tgid)
			return true;
	return false;
}

static struct op_error *attach_to_process(void *state, uint32_t tgid)
{
	struct plan *plan = state;
	struct op_error *error = procfs_each_thread(tgid, attach_to_thread, plan);

	if (!error || error->kind != OP_ERROR_PERMISSION || is_named(plan->target, tgid))
		return error;
	op_error_destroy(error);
	plan->counters->closed_processes++;
	return NULL;
}

/* A thread whose creator had no counters yet has inherited none, so the list is read again. */
static struct op_error *attach_to_family(struct plan *plan)
{
	const struct perf_target *target = plan->target;

	for (int round = 0; round < MOST_ATTACH_ROUNDS; round++) {
		size_t attached = plan->attached.count;

		OP_TRY(family_each(target->pids, target->pid_count, attach_to_process, plan));
		if (plan->attached.count == attached)
			break;
		plan->counters->may_overlap = round > 0;
	}
	if (!plan->has_thread)
		return op_error_create(OP_ERROR_NOT_FOUND, "process %u has exited", *target->pids);
	return NULL;
}

/* One try with what newer kernels offer, since an older one refuses the whole request. */
static bool kernel_accepts(const struct plan *plan, struct perf_event_attr attr, bool cpu_wide)
{
	struct op_perf_request request = { .event = &plan->account_event, .attr = attr };
	OP_AUTO_CLOSE int fd = -1;

	request.attr.disabled = 1;
	return op_succeeds(op_perf_open_encoding(&request, &dummy, cpu_wide ? -1 : 0,
						 cpu_wide ? op_cpu_set_next(&plan->cpus, -1) : -1,
						 &fd));
}

static struct op_error *open_all(struct plan *plan)
{
	const struct perf_target *target = plan->target;
	struct perf_counters *counters = plan->counters;
	int64_t most_frames = PERF_MAX_STACK_DEPTH;

	op_error_destroy(op_file_read_number(AT_FDCWD, "/proc/sys/kernel/perf_event_max_stack",
					     &most_frames));
	*counters = (struct perf_counters){
		.by_id = OP_TABLE_INIT_KEYED(struct perf_counter, id),
		.epoll = epoll_create1(EPOLL_CLOEXEC),
		.counts_losses = kernel_accepts(
			plan, (struct perf_event_attr){ .read_format = FORMAT_LOST }, false),
		.has_cgroups = kernel_accepts(
			plan, (struct perf_event_attr){ .sample_type = PERF_SAMPLE_CGROUP }, false),
		.is_cpu_wide = target->kind == PERF_TARGET_SYSTEM ||
			       kernel_accepts(plan, (struct perf_event_attr){ 0 }, true),
		.stack_limit = (uint32_t)OP_MIN(most_frames,
						settings_callgraph(plan->source->settings) + 1),
	};
	counters->sees_strangers = counters->is_cpu_wide && target->kind != PERF_TARGET_SYSTEM;
	counters->sizes = perf_sizes_choose(plan->source, counters->is_cpu_wide,
					    op_cpu_set_count(&plan->cpus), counters->stack_limit,
					    plan->halvings);
	if (counters->epoll < 0)
		return op_error_from_errno(errno, "cannot watch the rings");

	for (uint32_t i = 0; i < plan->source->requested.count; i++) {
		counters->follows_tasks |= follows_tasks(plan, i);
		counters->logs_switches |=
			!counters->is_cpu_wide &&
			perf_unsampled_applies(&plan->source->requested.items[i]);
	}
	plan->has_thread = plan->out_of_locked_memory = false;
	OP_TRY(open_events(plan, OP_NONE));
	if (!counters->follows_tasks)
		return NULL;
	return target->kind == PERF_TARGET_COMMAND ? open_events(plan, *target->pids) :
						     attach_to_family(plan);
}

/* The opener has its own copy of this and of all that it points to, which the recorder cannot
 * change. */
static struct plan granted_plan;

static struct op_error *open_granted(uint32_t index, uint32_t cpu, int *fd)
{
	if ((index != OP_NONE && index >= granted_plan.source->requested.count) ||
	    cpu >= OP_MAX_CPUS || follows_tasks(&granted_plan, index))
		return op_error_create(OP_ERROR_INVALID, "there is no such event or CPU");

	struct op_perf_request request =
		request_for(&granted_plan, index == OP_NONE ? PERF_ACCOUNT : PERF_SAMPLING, index);

	OP_TRY(op_perf_open(&request, -1, (int)cpu, fd));
	return *fd < 0 ? op_error_create(OP_ERROR_NOT_FOUND, "it has gone offline again") : NULL;
}

struct op_error *perf_counters_open(struct perf_counters *counters, struct source *source,
				    const struct perf_target *target)
{
	struct plan plan = { .counters = counters,
			     .source = source,
			     .target = target,
			     .attached = OP_TABLE_INIT_SET(uint32_t),
			     .account_event = { .name = "the record of processes",
						.kind = OP_EVENT_SOFTWARE,
						.user = true,
						.encodings = &dummy,
						.encoding_count = 1 } };

	OP_TRY(op_cpu_set_online(&plan.cpus));
	for (;; plan.halvings++) {
		struct op_error *error = open_all(&plan);
		size_t ring_size = counters->sizes.sample_ring;

		op_table_deinit(&plan.attached);
		if (!error && counters->is_cpu_wide) {
			granted_plan = plan;
			opener_grants.open_counter = open_granted;
		}
		if (!error)
			return NULL;
		perf_counters_close(counters);
		if (!plan.out_of_locked_memory)
			return error;
		if (ring_size <= 4 * (size_t)getpagesize())
			return op_error_advise(
				error,
				"raise kernel.perf_event_mlock_kb or 'ulimit -l', or end other recordings");
		op_error_destroy(error);
	}
}

void perf_counters_close(struct perf_counters *counters)
{
	if (!counters->by_id.entry_size)
		return;
	op_vector_for_each(ring, &counters->rings)
		perf_ring_unmap(ring);
	op_table_for_each(struct perf_counter, counter, &counters->by_id)
		close(counter->fd);
	op_vector_deinit(&counters->rings);
	op_table_deinit(&counters->by_id);
	op_close(&counters->epoll);
	*counters = (struct perf_counters){ 0 };
}

static struct op_error *replace(struct perf_counters *counters, struct perf_counter old)
{
	size_t first = old.event == OP_NONE ? 0 : counters->account_rings;
	const struct perf_ring *ring = &counters->rings.items[first];
	OP_AUTO_CLOSE int fd = -1;
	uint64_t id;

	while (ring->cpu != old.cpu)
		ring++;
	OP_TRY(opener_counter(old.event, old.cpu, &fd));
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
	    ioctl(fd, PERF_EVENT_IOC_ID, &id) < 0)
		return op_error_from_errno(errno, "cannot give it its ring back");

	struct perf_counter *counter = op_table_insert(&counters->by_id, &id, NULL);

	if (!counter)
		return op_error_no_memory();
	*counter = old;
	counter->id = id;
	counter->fd = op_steal_fd(&fd);
	counter->reported_lost = 0;
	perf_period_vary(&counter->period, counter->fd);
	ioctl(old.fd, PERF_EVENT_IOC_DISABLE, 0);
	ioctl(counter->fd, PERF_EVENT_IOC_ENABLE, 0);
	/* A ring lives as long as the event that it was mapped from. */
	counter = op_table_find(&counters->by_id, &old.id);
	counter->cpu = OP_NONE;
	if (old.fd != ring->fd) {
		close(old.fd);
		op_table_remove(&counters->by_id, counter);
	}
	return NULL;
}

struct op_error *perf_counters_revive(struct perf_counters *counters, uint32_t cpu)
{
	/* Backwards, since only entries that are new or done with move. */
	for (size_t i = counters->by_id.count; i-- > 0;) {
		const struct perf_counter *counter = op_table_at(&counters->by_id, i);

		if (counter->cpu == cpu && counter->thread == OP_NONE)
			OP_TRY(replace(counters, *counter));
	}
	return NULL;
}

static struct op_error *enable(const struct perf_counter *counter, bool on)
{
	if (ioctl(counter->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0) < 0)
		return op_error_from_errno(errno, "cannot %s sampling", on ? "start" : "stop");
	return NULL;
}

struct op_error *perf_counters_enable(const struct perf_counters *counters,
				      enum perf_counter_kind kind, bool on)
{
	op_table_for_each(struct perf_counter, counter, &counters->by_id)
		if (counter->cpu != OP_NONE && counter->kind == kind)
			OP_TRY(enable(counter, on));
	return NULL;
}

struct op_error *perf_counters_await_exec(const struct perf_counters *counters)
{
	op_table_for_each(struct perf_counter, counter, &counters->by_id)
		if (counter->cpu != OP_NONE && counter->thread == OP_NONE)
			OP_TRY(enable(counter, true));
	return NULL;
}

bool perf_counter_read(const struct perf_counter *counter, struct perf_reading *reading)
{
	*reading = (struct perf_reading){ 0 };
	return read(counter->fd, reading, sizeof(*reading)) > 0;
}

uint64_t perf_counter_take_losses(struct perf_counter *counter)
{
	uint64_t before = counter->reported_lost;
	struct perf_reading reading;

	if (perf_counter_read(counter, &reading))
		counter->reported_lost = OP_MAX(reading.lost, before);
	return counter->reported_lost - before;
}
