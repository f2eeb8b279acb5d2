// SPDX-License-Identifier: GPL-2.0-or-later
/* Chooses the attributes and the scope of each event, and opens it with its rings. */
#include "daemon/source/perf/counters.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <time.h>

#include "daemon/source/perf/unsampled.h"
#include "daemon/source/perf/uprobe.h"
#include "libop/base/file.h"

/* PERF_FORMAT_LOST, of Linux 6.0, which older headers lack. */
#define FORMAT_LOST (1U << 4)
/* Rings are made ready for so many offline CPUs. More are off for good, as with SMT turned off. */
#define MOST_AWAITED_CPUS 8
/* Page faults come too fast to copy a stack for each. A prime falls into step with no pattern. */
#define FAULTS_FOR_EACH_STACK 101
/* Each round of attaching opens only the threads that were born during the last, so few will do. */
#define MOST_ROUNDS 8

struct plan {
	struct perf_counters *counters;
	struct source *source;
	/* The CPUs that are online, and those that may come online later. */
	struct op_cpu_set cpus;
	struct op_cpu_set awaited_cpus;
	/* For want of locked memory, the size of each ring is halved this often. */
	unsigned int halvings;
	bool out_of_locked_memory;
	struct op_event sideband_event;
	/* For running processes: the tids that have been tried, and whether any could be opened. */
	struct op_table tried;
	bool has_thread;
};

/* A software event that samples each time misses no task, and would only burden the others. */
static bool follows_tasks(const struct plan *plan, uint32_t index)
{
	if (!plan->counters->is_cpu_wide)
		return true;
	return plan->source->sees_other_programs && !plan->source->target.has_user &&
	       index != OP_NONE && perf_period_is_each_hit(&plan->source->requested.items[index]) &&
	       !plan->source->requested.items[index].uprobe;
}

/*
 * A precise sample has the registers and stack of a later moment, sees no guest's time, and on some
 * CPUs needs one particular counter. So precision is only for those who ask.
 */
static int wanted_precision(const struct source_options *options)
{
	const struct op_arch *arch = op_arch_of_program();

	if (!options->precise)
		return 0;
	if (strcmp(options->precise, "best") != 0)
		return *options->precise - '0';
	return arch && arch->has_precise_ip ? OP_PRECISE_BEST : 0;
}

static struct op_perf_request request_for(const struct plan *plan, enum perf_role role,
					  uint32_t index)
{
	const struct source_options *options = plan->source->options;
	bool inherits = follows_tasks(plan, index);
	struct op_perf_request request = {
		.event = index == OP_NONE ? &plan->sideband_event :
					    &plan->source->requested.items[index],
		.attr = { .sample_type = PERF_COMMON_FIELDS,
			  .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED |
					 PERF_FORMAT_TOTAL_TIME_RUNNING |
					 (plan->counters->counts_losses ? FORMAT_LOST : 0),
			  .disabled = 1,
			  .inherit = inherits,
			  .enable_on_exec = inherits && plan->source->target.kind == TARGET_COMMAND,
			  .sample_id_all = 1,
			  .use_clockid = 1,
			  .clockid = CLOCK_MONOTONIC,
			  .watermark = 1 },
	};
	struct perf_event_attr *attr = &request.attr;

	if (role == PERF_SWITCHES) {
		attr->context_switch = 1;
		attr->wakeup_watermark = (uint32_t)(plan->counters->sizes.rings[role] / 4);
		return request;
	}
	if (role == PERF_SIDEBAND) {
		attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = 1;
		/* A kernel with records of cgroups (5.7) has those of kernel symbols too. */
		attr->ksymbol = attr->cgroup = plan->counters->has_cgroups;
		/* A mapped file is best opened while its process still lives. */
		attr->wakeup_watermark = 1;
		return request;
	}
	request.precise = wanted_precision(options);
	/* Some PMUs refuse this, and a clock is the only event that is busy on an idle CPU. */
	attr->exclude_idle = (plan->source->sees_other_programs || plan->source->target.cgroup) &&
			     request.event->nanoseconds;
	attr->wakeup_watermark = (uint32_t)(plan->counters->sizes.rings[role] / 4);
	if (plan->counters->has_cgroups)
		attr->sample_type |= PERF_SAMPLE_CGROUP;
	if (request.event->count) {
		attr->sample_period = request.event->count;
		/*
		 * With this, a software event that is no clock takes one sample of each hit.
		 * Without it, a hit that counts many, as of sched_stat_runtime, takes as many
		 * samples.
		 */
		if (perf_period_can_vary(request.event) || perf_period_is_each_hit(request.event))
			attr->sample_type |= PERF_SAMPLE_PERIOD;
	} else {
		attr->freq = 1;
		attr->sample_freq = plan->source->frequency;
		attr->sample_type |= PERF_SAMPLE_PERIOD;
	}
	attr->context_switch = index == source_off_cpu_event(plan->source);
	if (source_callgraph(options)) {
		attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
		attr->sample_max_stack = (uint16_t)plan->counters->stack_limit;
		attr->exclude_callchain_kernel = !request.event->kernel;
	}
	if (plan->counters->sizes.copy) {
		attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr->sample_regs_user = op_arch_of_program()->perf_register_mask;
		attr->sample_stack_user = plan->counters->sizes.copy;
	}
	if (request.event->uprobe)
		perf_uprobe_request(attr);
	return request;
}

static struct op_error *route_to_ring(struct plan *plan, enum perf_role role, int fd, uint32_t cpu)
{
	struct perf_counters *counters = plan->counters;
	const struct perf_ring *shared = perf_counters_find_ring(counters, role, cpu);
	struct perf_ring ring = { .fd = fd, .cpu = cpu, .role = role };

	if (shared && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, shared->fd) < 0)
		return op_error_from_errno(errno, "cannot share CPU %u's ring between events", cpu);
	if (shared)
		return NULL;
	OP_TRY(op_vector_reserve(&counters->rings, counters->rings.count + 1));

	struct op_error *error = perf_ring_map(&ring, counters->sizes.rings[role]);

	plan->out_of_locked_memory = error && (error->number == EPERM || error->number == ENOMEM);
	OP_TRY(error);
	counters->rings.items[counters->rings.count++] = ring;
	/* By edges, since an event whose thread has exited stays readable. */
	if (epoll_ctl(counters->epoll, EPOLL_CTL_ADD, fd,
		      &(struct epoll_event){ .events = EPOLLIN | EPOLLET }) < 0)
		return op_error_from_errno(errno, "cannot watch CPU %u's ring", cpu);
	return NULL;
}

/* The decoder needs a counter's attributes, and so does the broker when a CPU comes online. */
static struct op_error *remember_attr(struct perf_counters *counters, struct perf_counter *counter,
				      const struct op_perf_request *request)
{
	struct perf_attr_key key = { .role = counter->role, .event = counter->event };

	if (!counter->is_placeholder)
		key.encoding = op_perf_encoding_on(request->event, (int)counter->cpu);
	counter->attr = perf_counters_find_attr(counters, key);
	if (counter->attr != OP_NONE)
		return NULL;
	counter->attr = (uint32_t)counters->attrs.count;
	return op_vector_push(&counters->attrs, (struct perf_attr){ request->opened, key });
}

static struct op_error *open_counter(struct plan *plan, struct perf_counter model, int cpu)
{
	struct op_perf_request request = request_for(plan, model.role, model.event);
	bool is_awaited = op_cpu_set_has(&plan->awaited_cpus, cpu);
	OP_AUTO_CLOSE int fd = -1;

	/* On an offline CPU only a task's event opens. It holds the ring until the CPU comes. */
	model.is_placeholder = is_awaited && model.thread == OP_NONE;
	if (model.is_placeholder)
		request.event = &plan->sideband_event;

	struct op_error *error =
		op_perf_open(&request, model.is_placeholder ? 0 : (pid_t)model.thread, cpu, &fd);

	if (error && !is_awaited)
		return error;
	op_error_destroy(error);
	if (fd < 0)
		return NULL;
	if (ioctl(fd, PERF_EVENT_IOC_ID, &model.id) < 0)
		return op_error_from_errno(errno, "cannot get an event's id");

	struct perf_counter *counter = op_table_insert(&plan->counters->by_id, &model.id, NULL);

	if (!counter)
		return op_error_no_memory();
	*counter = model;
	counter->fd = op_steal_fd(&fd);
	counter->cpu = (uint32_t)cpu;
	OP_TRY(remember_attr(plan->counters, counter, &request));
	if (model.role == PERF_SAMPLES) {
		if (!is_awaited)
			plan->source->events.items[model.event].precise =
				request.opened.attr.precise_ip;
		perf_period_init(&counter->period, &plan->source->requested.items[model.event],
				 plan->source->frequency);
		perf_period_vary(&counter->period, counter->fd);
	}
	return route_to_ring(plan, model.role, counter->fd, (uint32_t)cpu);
}

static struct op_error *open_event(struct plan *plan, enum perf_role role, uint32_t index,
				   uint32_t thread)
{
	struct perf_counter model = { .role = role, .event = index, .thread = thread };

	if (follows_tasks(plan, index) != (thread != OP_NONE))
		return NULL;
	op_cpu_set_for_each(cpu, &plan->cpus)
		OP_TRY(open_counter(plan, model, cpu));
	op_cpu_set_for_each(cpu, &plan->awaited_cpus)
		OP_TRY(open_counter(plan, model, cpu));
	return NULL;
}

/* Opens the events that follow tasks for the thread, or for OP_NONE the events on the CPUs. */
static struct op_error *open_events(struct plan *plan, uint32_t thread)
{
	for (uint32_t i = 0; i < plan->source->requested.count; i++)
		OP_TRY(open_event(plan, PERF_SAMPLES, i, thread));
	OP_TRY(open_event(plan, PERF_SIDEBAND, OP_NONE, thread));
	return plan->counters->logs_switches ? open_event(plan, PERF_SWITCHES, OP_NONE, thread) :
					       NULL;
}

static struct op_error *attach_to_thread(void *state, uint32_t thread)
{
	struct plan *plan = state;
	bool is_new;

	if (!op_table_insert(&plan->tried, &thread, &is_new))
		return op_error_no_memory();
	if (!is_new)
		return NULL;

	OP_AUTO(op_error_destroy) struct op_error *error = open_events(plan, thread);

	plan->has_thread |= !error;
	return error && error->number == ESRCH ? NULL : op_steal(error);
}

static struct op_error *attach_to_process(void *state, uint32_t tgid)
{
	struct plan *plan = state;
	struct op_error *error = procfs_each_thread(tgid, attach_to_thread, plan);

	if (!error || error->kind != OP_ERROR_PERMISSION)
		return error;
	/* Only a descendant may be left out, not a process that the user has named. */
	for (size_t i = 0; i < plan->source->target.pid_count && !plan->source->target.has_user;
	     i++)
		if (plan->source->target.pids[i] == tgid)
			return error;
	op_error_destroy(error);
	plan->counters->closed_processes++;
	return NULL;
}

/* A thread whose creator had no counters yet has inherited none, so the list is read again. */
static struct op_error *attach(struct plan *plan, const struct source_target *target)
{
	plan->has_thread = false;
	for (int round = 0; round < MOST_ROUNDS; round++) {
		size_t before = plan->tried.count;

		OP_TRY(procfs_each_descendant(target->pids, target->pid_count, attach_to_process,
					      plan));
		if (plan->tried.count == before)
			break;
		plan->counters->may_overlap = round > 0;
	}
	if (!plan->has_thread && target->has_user)
		return op_error_create(
			OP_ERROR_PERMISSION,
			"that user has no running process that you may follow; with sudo and without --per-task, all of theirs are sampled, also later ones");
	if (!plan->has_thread)
		return op_error_create(OP_ERROR_NOT_FOUND, "process %u has exited", *target->pids);
	return NULL;
}

static void find_awaited_cpus(struct plan *plan)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	struct op_cpu_set present;

	if (!op_succeeds(op_file_read_value(AT_FDCWD, "/sys/devices/system/cpu/present", &text)) ||
	    !op_succeeds(op_cpu_set_parse(op_buffer_text(&text), &present)) ||
	    op_cpu_set_count(&present) > op_cpu_set_count(&plan->cpus) + MOST_AWAITED_CPUS)
		return;
	op_cpu_set_for_each(cpu, &present)
		if (!op_cpu_set_has(&plan->cpus, cpu))
			op_cpu_set_add(&plan->awaited_cpus, cpu);
}

/* Tries one feature by itself, since a kernel that lacks it refuses the whole request. */
static bool kernel_accepts(const struct plan *plan, struct perf_event_attr attr, bool cpu_wide)
{
	struct op_perf_request request = { .event = &plan->sideband_event, .attr = attr };
	OP_AUTO_CLOSE int fd = -1;

	request.attr.disabled = 1;
	return op_succeeds(op_perf_open_encoding(&request, &op_perf_dummy, cpu_wide ? -1 : 0,
						 cpu_wide ? op_cpu_set_next(&plan->cpus, -1) : -1,
						 &fd));
}

static bool counts_on_cpus(const struct plan *plan)
{
	bool can_miss_tasks = plan->source->target.has_user;

	if (plan->source->target.kind == TARGET_SYSTEM)
		return true;
	op_vector_for_each(event, &plan->source->requested) {
		if (event->uprobe)
			return true;
		can_miss_tasks |= !perf_period_is_each_hit(event);
	}
	return can_miss_tasks && !plan->source->target.per_task &&
	       kernel_accepts(plan, (struct perf_event_attr){ 0 }, true);
}

/*
 * A task that inherits a software event with a rate reports periods that it never counted, so the
 * weights come out several times too large or too small. With a count they are exact.
 */
static void replace_software_rates(struct source *source)
{
	for (size_t i = 0; i < source->requested.count && !source->options->frequency; i++) {
		struct op_event *event = &source->requested.items[i];

		if (event->kind != OP_EVENT_SOFTWARE || event->nanoseconds || event->count)
			continue;

		uint64_t code = event->encodings->config[0];
		bool is_frequent =
			code == PERF_COUNT_SW_PAGE_FAULTS || code == PERF_COUNT_SW_PAGE_FAULTS_MIN;

		event->count = is_frequent && source_callgraph(source->options) ?
				       FAULTS_FOR_EACH_STACK :
				       1;
		source->events.items[i].count = event->count;
		source->events.items[i].frequency = 0;
	}
}

static struct op_error *open_all(struct plan *plan)
{
	struct source *source = plan->source;
	const struct source_target *target = &source->target;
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
		.is_cpu_wide = counts_on_cpus(plan),
		.stack_limit =
			(uint32_t)OP_MIN(most_frames, source_callgraph(plan->source->options) + 1),
	};
	if (target->cgroup && !counters->has_cgroups)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"--cgroup needs Linux 5.7 or later with CONFIG_CGROUP_PERF; name its processes with --pid");
	source->sees_other_programs = counters->is_cpu_wide && target->kind != TARGET_SYSTEM;
	if (!counters->is_cpu_wide)
		replace_software_rates(plan->source);
	counters->sizes = perf_sizes_choose(plan->source, counters->is_cpu_wide,
					    op_cpu_set_count(&plan->cpus), counters->stack_limit,
					    plan->halvings);
	if (counters->epoll < 0)
		return op_error_from_errno(errno, "cannot watch the rings");

	for (uint32_t i = 0; i < plan->source->requested.count; i++) {
		source->follows_tasks |= follows_tasks(plan, i);
		counters->logs_switches |=
			!counters->is_cpu_wide &&
			perf_unsampled_applies(&plan->source->requested.items[i]);
	}
	plan->out_of_locked_memory = false;
	perf_hotplug_init(counters, &plan->cpus);
	OP_TRY(open_events(plan, OP_NONE));
	if (!source->follows_tasks)
		return NULL;
	return target->kind == TARGET_COMMAND ? open_events(plan, *target->pids) :
						attach(plan, target);
}

struct op_error *perf_counters_open(struct perf_counters *counters, struct source *source)
{
	struct plan plan = { .counters = counters,
			     .tried = OP_TABLE_INIT_SET(uint32_t),
			     .source = source,
			     .sideband_event = { .name = "the record of processes",
						 .kind = OP_EVENT_SOFTWARE,
						 .user = true,
						 .encodings = &op_perf_dummy,
						 .encoding_count = 1 } };

	OP_TRY(op_cpu_set_online(&plan.cpus));
	find_awaited_cpus(&plan);
	for (;; plan.halvings++) {
		struct op_error *error = open_all(&plan);
		size_t ring_size = counters->sizes.rings[PERF_SAMPLES];

		op_table_deinit(&plan.tried);
		if (!error)
			break;
		perf_counters_close(counters);
		if (!plan.out_of_locked_memory)
			return error;
		if (ring_size <= 4 * (size_t)getpagesize())
			return op_error_advise(
				error,
				"raise kernel.perf_event_mlock_kb or 'ulimit -l', or end other recordings");
		op_error_destroy(error);
	}
	/* Only events on the CPUs die when a CPU goes offline. A task's go where the task goes. */
	source->grants.attrs = counters->attrs.items;
	source->grants.attr_size = sizeof(*counters->attrs.items);
	source->grants.attr_count = counters->is_cpu_wide ? counters->attrs.count : 0;
	return NULL;
}
