// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/off_cpu.h"

#include "daemon/process/family.h"
#include "libop/base/clock.h"
#include "libop/counters/perf.h"

static const struct op_pmu software = { .name = "software", .type = PERF_TYPE_SOFTWARE };
static const struct op_encoding switches = { &software,
					     PERF_TYPE_SOFTWARE,
					     { PERF_COUNT_SW_CONTEXT_SWITCHES } };

struct op_error *perf_off_cpu_add_event(struct source *source)
{
	struct op_event event = { .name = "OFF_CPU",
				  .description = "Time that threads were blocked, in nanoseconds",
				  .mask_description = "",
				  .kind = OP_EVENT_SOFTWARE,
				  .count = 1,
				  .kernel = true,
				  .user = true,
				  .levels_given = true,
				  .encodings = &switches,
				  .encoding_count = 1 };
	struct op_error *error = op_perf_try(&event, true);

	if (error)
		return op_error_prefix(error, "--off-cpu has to watch the kernel's scheduler");
	broker_grants.reads_blocked_stacks = true;
	OP_TRY(op_vector_push(&source->requested, event));
	return op_vector_push(&source->events,
			      (struct op_stored_event){ .name = event.name,
							.description = event.description,
							.mask_description = "",
							.kernel = true,
							.user = true,
							.timed = true });
}

struct search {
	struct perf_records *records;
	uint32_t tgid;
};

static struct op_error *begin_if_blocked(void *state, uint32_t tid)
{
	const struct search *search = state;
	struct perf_records *records = search->records;
	struct actor actor = { search->tgid, tid, op_clock_ns(CLOCK_MONOTONIC) };
	struct sample sample = { .event = perf_off_cpu_event(records->source), .cpu = OP_NONE };
	struct unwinder unwinder = { .rules = records->stacks.rules, .tid = tid };
	OP_AUTO_BUFFER struct op_buffer answer = { 0 };
	struct blocked_stack blocked = { 0 };

	if (!procfs_thread_is_blocked(actor.tgid, tid))
		return NULL;
	/* Where we may not look, it has waited all the same. */
	op_error_destroy(broker_blocked_stack(tid, &answer, &blocked));
	OP_TRY(processes_address_space(records->processes, actor, &unwinder.space));
	perf_stacks_take_blocked(&records->stacks, &blocked, &unwinder, records->frames, &sample);
	return waits_found(&records->waits, actor, records->frames, &sample);
}

struct op_error *perf_off_cpu_look_again(struct waits *waits, struct actor actor)
{
	struct search search = { OP_CONTAINER_OF(waits, struct perf_records, waits), actor.tgid };

	OP_TRY(tally_note(
		search.records->source->tally,
		"records were lost, so waits that began or ended meanwhile may be short or missing; lower --stack-size, or raise --cpu-buffer-size"));
	return begin_if_blocked(&search, actor.tid);
}

static struct op_error *search_process(void *records, uint32_t tgid)
{
	if (procfs_process_state(tgid) != PROCFS_RUNNING)
		return NULL;
	return procfs_each_thread(tgid, begin_if_blocked, &(struct search){ records, tgid });
}

struct op_error *perf_off_cpu_find_sleepers(struct perf_records *records,
					    const struct perf_target *target)
{
	if (!records->source->settings->off_cpu)
		return NULL;
	return target->kind == PERF_TARGET_SYSTEM ?
		       procfs_each_process(search_process, records) :
		       family_each(target->pids, target->pid_count, search_process, records);
}
