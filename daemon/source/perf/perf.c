// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/perf.h"

#include <sys/epoll.h>

#include "daemon/source/perf/hotplug.h"
#include "daemon/source/perf/merge.h"
#include "daemon/source/perf/notes.h"
#include "daemon/source/perf/off_cpu.h"
#include "daemon/source/perf/sideband.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/counters/perf.h"
#include "libop/store/loss.h"

/* Rings of smaller copies hold out long enough without a relay. */
#define SMALLEST_RELAYED_COPY 1024

struct perf_source {
	struct source source;
	struct perf_target target;
	struct perf_counters counters;
	struct perf_records records;
	struct perf_hotplug hotplug;
	/* NULL unless samples bring large copies. */
	struct perf_relay *relay;
	bool kernel_left_out;
	/* When sampling was stopped, or 0. */
	int64_t stopped_ns;
	/* All records up to this time have been taken. */
	int64_t taken_ns;
	/* The target has ended, and what it left behind has yet to be looked for. */
	bool has_target_ended;
	int64_t target_cpu_ns;
	struct perf_merge merge;
};

static struct perf_source *perf_of(struct source *source)
{
	return OP_CONTAINER_OF(source, struct perf_source, source);
}

static struct op_error *perf_confined(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	if (perf->target.kind == PERF_TARGET_COMMAND)
		perf_members_add(&perf->counters.members, *perf->target.pids);
	if (perf->counters.sizes.copy >= SMALLEST_RELAYED_COPY)
		OP_TRY(perf_relay_create(&perf->counters, &perf->relay));
	if (perf->target.kind != PERF_TARGET_COMMAND)
		return NULL;
	return perf_counters_await_exec(&perf->counters);
}

static struct op_error *scan_process(void *state, uint32_t tgid)
{
	struct perf_source *perf = state;

	perf_members_add(&perf->counters.members, tgid);
	return processes_scan(perf->records.processes, tgid);
}

static struct op_error *perf_start(struct source *source)
{
	struct perf_source *perf = perf_of(source);
	const struct perf_target *target = &perf->target;

	OP_TRY(perf_notes_on_start(source, &perf->counters, perf->kernel_left_out));
	perf->stopped_ns = 0;
	/* Nothing was followed during a pause. */
	waits_deinit(&perf->records.waits);
	processes_destroy(op_steal(perf->records.processes));
	OP_TRY(processes_create(source->tally, &perf->records.processes));
	processes_watch_for_moved_code(perf->records.processes, perf_sideband_announces,
				       &perf->counters);
	if (target->kind == PERF_TARGET_COMMAND)
		return NULL;
	/* In this order, no change to a process falls between the scan and the first sample. */
	OP_TRY(perf_counters_enable(&perf->counters, PERF_ACCOUNT, true));
	OP_TRY(target->kind == PERF_TARGET_SYSTEM ?
		       processes_scan_all(perf->records.processes) :
		       family_each(target->pids, target->pid_count, scan_process, perf));
	OP_TRY(perf_counters_enable(&perf->counters, PERF_SWITCHES, true));
	OP_TRY(perf_counters_enable(&perf->counters, PERF_SAMPLING, true));
	perf_multiplex_begin(&perf->records.multiplex, &perf->counters);
	return perf_off_cpu_find_sleepers(&perf->records, target);
}

static struct op_error *perf_stop(struct source *source)
{
	struct perf_source *perf = perf_of(source);
	struct perf_counters *counters = &perf->counters;

	/* A CPU that has come since the last look would otherwise be missing in silence. */
	OP_TRY(perf_hotplug_check(&perf->hotplug, &perf->records, counters, perf->relay, true));
	perf->stopped_ns = op_clock_ns(CLOCK_MONOTONIC);
	OP_TRY(perf_counters_enable(counters, PERF_SAMPLING, false));
	OP_TRY(perf_counters_enable(counters, PERF_SWITCHES, false));
	return perf_counters_enable(counters, PERF_ACCOUNT, false);
}

void perf_source_target_ended(struct source *source, int64_t cpu_ns)
{
	perf_of(source)->has_target_ended = true;
	perf_of(source)->target_cpu_ns = cpu_ns;
}

/* Whether one of the kernel's rings of samples may have been full since the last call. */
static bool were_rings_crowded(struct perf_source *perf)
{
	bool any = false;

	if (perf->relay)
		return perf_relay_were_rings_crowded(perf->relay);
	for (size_t i = perf->counters.account_rings; i < perf->counters.rings.count; i++)
		any |= perf_ring_was_crowded(&perf->counters.rings.items[i]);
	return any;
}

/* A ring tells of a loss only with its next record, which may never come. */
static struct op_error *collect_losses(struct perf_source *perf)
{
	bool were_crowded = perf->records.saw_loss;

	perf->records.saw_loss = false;
	if (!perf->counters.counts_losses)
		return NULL;
	op_table_for_each(struct perf_counter, counter, &perf->counters.by_id) {
		uint64_t lost =
			counter->kind == PERF_SAMPLING ? perf_counter_take_losses(counter) : 0;

		if (!lost)
			continue;
		were_crowded = were_crowded || were_rings_crowded(perf);
		/* Some kernels count here the periods that their timer skipped, too. */
		if (were_crowded)
			OP_TRY(perf_records_lost(&perf->records, counter->event, lost));
		else
			OP_TRY(tally_loss(perf->source.tally, counter->event, OP_LOSS_SKIPPED,
					  lost));
	}
	return NULL;
}

/* A thread tells its cgroup by the path's address within a slice, and a wait holds on to it. */
static struct op_error *forget_cgroups(struct perf_source *perf)
{
	if (!cgroups_are_stale(&perf->records.cgroups) || perf->source.settings->off_cpu)
		return NULL;
	cgroups_deinit(&perf->records.cgroups);
	return tally_cut(perf->source.tally);
}

/* The waits that are open at the end of each second are counted in that second. */
static struct op_error *take_records(struct perf_source *perf, int64_t until_ns)
{
	struct perf_records *records = &perf->records;
	struct tally *tally = perf->source.tally;
	int64_t last_ns = perf->stopped_ns ? OP_MIN(perf->stopped_ns, until_ns) : until_ns;

	for (int64_t end_ns;
	     perf->source.settings->off_cpu && (end_ns = tally_end_of_second(tally)) <= last_ns;) {
		OP_TRY(perf_merge_until(&perf->merge, records, perf->relay, end_ns - 1));
		if (records->saw_loss)
			OP_TRY(collect_losses(perf));
		OP_TRY(waits_settle(&records->waits, records->processes, end_ns - 1));
		OP_TRY(tally_advance(tally, end_ns));
	}
	return perf_merge_until(&perf->merge, records, perf->relay, until_ns);
}

static struct op_error *take_records_around_gap(struct perf_source *perf, int64_t now_ns)
{
	int64_t gap_ns = perf_sideband_find_gap(&perf->counters, perf->taken_ns);

	if (gap_ns != INT64_MAX) {
		OP_TRY(take_records(perf, OP_MIN(gap_ns, now_ns)));
		OP_TRY(perf_records_lost(&perf->records, OP_NONE, 1));
	}
	perf->taken_ns = now_ns;
	return take_records(perf, now_ns);
}

static struct op_error *count_unsampled(struct perf_source *perf, int64_t time_ns)
{
	struct perf_records *records = &perf->records;
	struct perf_unsampled_sink sink = { records->processes, &records->multiplex, NULL };
	/* Which of several programs the rest was spent in is not known. */
	uint32_t tgid = records->saw_other_program ? OP_NONE : *perf->target.pids;

	if (perf->counters.has_cgroups && records->cgroup_id)
		OP_TRY(cgroups_find(&records->cgroups, records->cgroup_id, &sink.cgroup));
	OP_TRY(perf_unsampled_settle(&records->unsampled, &perf->counters, &sink, time_ns));
	return perf_unsampled_fill_up(&records->unsampled, &sink,
				      (struct actor){ tgid, tgid, time_ns }, perf->target_cpu_ns);
}

static void vary_periods(struct perf_counters *counters, int64_t now_ns)
{
	op_table_for_each(struct perf_counter, counter, &counters->by_id)
		if (perf_period_is_due(&counter->period, now_ns))
			perf_period_vary(&counter->period, counter->fd);
}

static struct op_error *perf_read(struct source *source, enum read_extent extent)
{
	struct perf_source *perf = perf_of(source);
	struct epoll_event woken[64];

	while (epoll_wait(source->poll_fd, woken, OP_COUNT_OF(woken), 0) == OP_COUNT_OF(woken))
		;

	bool settles = perf_unsampled_read_totals(&perf->records.unsampled, &perf->counters,
						  extent == READ_EVERYTHING);

	perf_multiplex_measure(&perf->records.multiplex, &perf->counters);

	/* In this order the offset errs towards later, so that a new file never seems rewritten. */
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	int64_t sampled_until_ns = perf->stopped_ns ? perf->stopped_ns : now_ns;

	perf->records.wall_offset_ns = op_clock_ns(CLOCK_REALTIME) - now_ns;
	OP_TRY(take_records_around_gap(perf, now_ns));
	if (perf->relay)
		source->due_ns = perf_relay_finish_pass(perf->relay, now_ns);
	if (perf->relay && perf_relay_left_out_copies(perf->relay))
		OP_TRY(tally_note(
			source->tally,
			"the recorder fell behind, and kept some samples without their callers; lower the rate with --frequency, or --stack-size"));
	if (perf->records.saw_loss || extent == READ_EVERYTHING)
		OP_TRY(collect_losses(perf));
	if (extent == READ_EVERYTHING)
		OP_TRY(waits_settle(&perf->records.waits, perf->records.processes,
				    sampled_until_ns));
	if (settles)
		OP_TRY(count_unsampled(perf, sampled_until_ns));
	OP_TRY(perf_multiplex_tell(&perf->records.multiplex, source, extent == READ_EVERYTHING));
	if (perf->has_target_ended) {
		perf->has_target_ended = false;
		OP_TRY(perf_notes_on_survivors(source->tally, perf->records.processes,
					       perf->target.kind == PERF_TARGET_COMMAND));
	}
	if (!perf->stopped_ns) {
		vary_periods(&perf->counters, now_ns);
		OP_TRY(perf_hotplug_check(&perf->hotplug, &perf->records, &perf->counters,
					  perf->relay, false));
	}
	if (perf->hotplug.missed_records) {
		perf->hotplug.missed_records = false;
		/* Processes that ended before the CPU came could not be confirmed any more. */
		OP_TRY(take_records_around_gap(perf, op_clock_ns(CLOCK_MONOTONIC)));
		perf_records_doubt(&perf->records);
	}
	processes_sweep(perf->records.processes, now_ns);
	OP_TRY(tally_advance(source->tally, now_ns));
	return forget_cgroups(perf);
}

static void perf_destroy(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	perf_relay_destroy(perf->relay);
	perf_counters_close(&perf->counters);
	perf_hotplug_deinit(&perf->hotplug);
	waits_deinit(&perf->records.waits);
	family_deinit(&perf->records.family);
	perf_overlap_deinit(&perf->records.overlap);
	perf_multiplex_deinit(&perf->records.multiplex);
	perf_unsampled_deinit(&perf->records.unsampled);
	perf_stacks_deinit(&perf->records.stacks);
	processes_destroy(perf->records.processes);
	cgroups_deinit(&perf->records.cgroups);
	perf_merge_deinit(&perf->merge);
	free(perf);
}

static const struct source_ops perf_ops = {
	.confined = perf_confined,
	.start = perf_start,
	.stop = perf_stop,
	.read = perf_read,
	.destroy = perf_destroy,
};

static struct op_error *prepare_stacks(struct perf_source *perf)
{
	struct perf_stacks *stacks = &perf->records.stacks;

	stacks->most_callers = settings_callgraph(perf->source.settings);
	stacks->chain_limit = perf->counters.stack_limit;
	stacks->counters = &perf->counters.by_id;
	stacks->has_copies = perf->counters.sizes.copy;
	if (stacks->most_callers && perf_stacks_register_mask())
		OP_TRY(rule_cache_create(perf->source.tally, &stacks->rules));
	return NULL;
}

/* Where interrupts are slow, the kernel lowers its limit by itself, down to its tick rate. */
static void fit_default_frequency(struct source *source)
{
	int64_t most;

	if (!source->settings->frequency &&
	    op_succeeds(op_file_read_number(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate",
					    &most)) &&
	    most > 0 && most < source->frequency)
		source->frequency = (uint32_t)most;
}

struct op_error *perf_source_open(struct tally *tally, const struct perf_target *target,
				  struct source **result)
{
	OP_AUTO(source_destroy)
	struct source *source = source_allocate(sizeof(struct perf_source), &perf_ops, tally);

	if (!source)
		return op_error_no_memory();

	struct perf_source *perf = perf_of(source);

	perf->target = *target;
	perf->records.source = source;
	perf->records.counters = &perf->counters;
	perf->records.own_pid = (uint32_t)getpid();
	family_init(&perf->records.family, target->kind == PERF_TARGET_COMMAND ? *target->pids : 0);
	perf_overlap_init(&perf->records.overlap);
	waits_init(&perf->records.waits);
	perf->records.waits.look_again = perf_off_cpu_look_again;
	OP_TRY(op_catalog_create(NULL, &source->catalog));
	OP_TRY(source_parse_events(
		source, tally->settings->events.count ? "" : op_perf_default_event(source->catalog),
		0));
	OP_TRY(op_events_assign(source->catalog, OP_ASSIGN_FOR_PERF, source->requested.items,
				source->requested.count));
	op_vector_for_each(event, &source->requested) {
		perf->kernel_left_out |= op_perf_drop_kernel_if_denied(event);
		OP_TRY(op_perf_drop_absent_cores(source->catalog, event));
	}
	fit_default_frequency(source);
	OP_TRY(source_store_events(source));
	if (tally->settings->off_cpu)
		OP_TRY(perf_off_cpu_add_event(source));
	OP_TRY(source_describe_machine(source));
	source->run.source = "perf";
	if (target->description)
		OP_TRY(source_keep(source, target->description, &source->run.target));
	OP_TRY(perf_hotplug_init(&perf->hotplug));
	OP_TRY(perf_counters_open(&perf->counters, source, &perf->target));
	OP_TRY(prepare_stacks(perf));
	OP_TRY(perf_multiplex_init(&perf->records.multiplex, source, &perf->counters));
	if (perf->counters.logs_switches)
		OP_TRY(perf_unsampled_init(&perf->records.unsampled, source));
	source->poll_fd = perf->counters.epoll;
	source->starts_by_itself = target->kind == PERF_TARGET_COMMAND;
	*result = op_steal(source);
	return NULL;
}
