// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf.h"

#include <stdio.h>
#include <sys/epoll.h>

#include "daemon/source/perf_hotplug.h"
#include "daemon/source/perf_merge.h"
#include "daemon/source/perf_off_cpu.h"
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
	struct perf_merge merge;
};

static struct perf_source *perf_of(struct source *source)
{
	return OP_CONTAINER_OF(source, struct perf_source, source);
}

static struct op_error *note_smaller_copy(struct perf_source *perf)
{
	uint32_t copy = perf->counters.sizes.copy;
	char line[256];

	if (copy == perf_sizes_wanted_copy(perf->source.settings))
		return NULL;
	snprintf(
		line, sizeof(line),
		"the limit on locked memory allows copies of only %u bytes of each stack, so deep ones are truncated; raise 'ulimit -l' or kernel.perf_event_mlock_kb, or lower the rate",
		copy);
	return tally_note(perf->source.tally, line);
}

static struct op_error *perf_confined(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	if (perf->counters.sizes.copy < SMALLEST_RELAYED_COPY)
		return NULL;
	return perf_relay_create(&perf->counters, &perf->relay);
}

static struct op_error *perf_start(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	OP_TRY(note_smaller_copy(perf));
	perf->stopped_ns = 0;
	/* Nothing was followed during a pause. */
	waits_deinit(&perf->records.waits);
	processes_destroy(op_steal(perf->records.processes));
	OP_TRY(processes_create(source->tally, &perf->records.processes));
	if (perf->target.kind == PERF_TARGET_COMMAND)
		return NULL;
	/* In this order, no change to a process falls between the scan and the first sample. */
	OP_TRY(perf_counters_enable(&perf->counters, PERF_ACCOUNT, true));
	OP_TRY(perf->target.kind == PERF_TARGET_SYSTEM ?
		       processes_scan_all(perf->records.processes) :
		       processes_scan(perf->records.processes, (uint32_t)perf->target.pid));
	OP_TRY(perf_counters_enable(&perf->counters, PERF_SAMPLING, true));
	return perf_off_cpu_find_sleepers(&perf->records, &perf->target);
}

static struct op_error *perf_stop(struct source *source)
{
	const struct perf_counters *counters = &perf_of(source)->counters;

	perf_of(source)->stopped_ns = op_clock_ns(CLOCK_MONOTONIC);
	OP_TRY(perf_counters_enable(counters, PERF_SAMPLING, false));
	return perf_counters_enable(counters, PERF_ACCOUNT, false);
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
		uint64_t lost = perf_counter_take_losses(counter);

		were_crowded = were_crowded || (lost && were_rings_crowded(perf));
		/* Some kernels count here the periods that their timer skipped, too. */
		if (were_crowded || counter->event == OP_NONE)
			OP_TRY(perf_records_lost(&perf->records, counter->event, lost));
		else
			OP_TRY(tally_loss(perf->source.tally, counter->event, OP_LOSS_SKIPPED,
					  lost));
	}
	return NULL;
}

static struct op_error *note_missing_kernel(struct tally *tally)
{
	char line[256];

	snprintf(
		line, sizeof(line),
		"time in the kernel is left out, since kernel.perf_event_paranoid is %d; to include it, use sudo or 'sudo sysctl kernel.perf_event_paranoid=1'",
		op_perf_paranoid());
	return tally_note(tally, line);
}

/* A thread tells its cgroup by the path's address within a slice, and a wait holds on to it. */
static struct op_error *forget_cgroups(struct perf_source *perf)
{
	if (!cgroups_are_stale(&perf->records.cgroups) || perf->source.settings->off_cpu)
		return NULL;
	cgroups_deinit(&perf->records.cgroups);
	return tally_cut(perf->source.tally);
}

static struct op_error *perf_read(struct source *source, enum read_extent extent)
{
	struct perf_source *perf = perf_of(source);
	struct epoll_event woken[64];

	while (epoll_wait(source->poll_fd, woken, OP_COUNT_OF(woken), 0) == OP_COUNT_OF(woken))
		;

	/* In this order the offset errs towards later, so that a new file never seems rewritten. */
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);

	perf->records.wall_offset_ns = op_clock_ns(CLOCK_REALTIME) - now_ns;
	if (perf->kernel_left_out) {
		perf->kernel_left_out = false;
		OP_TRY(note_missing_kernel(source->tally));
	}
	OP_TRY(perf_merge_until(&perf->merge, &perf->records, perf->relay, now_ns));
	if (perf->relay)
		source->due_ns = perf_relay_finish_pass(perf->relay, now_ns);
	if (perf->relay && perf_relay_left_out_copies(perf->relay))
		OP_TRY(tally_note(
			source->tally,
			"the recorder fell behind, and kept some samples without their callers; lower the rate with --frequency, or --stack-size"));
	if (perf->records.saw_loss || extent == READ_EVERYTHING)
		OP_TRY(collect_losses(perf));
	OP_TRY(waits_settle(&perf->records.waits, perf->records.processes,
			    perf->stopped_ns ? perf->stopped_ns : now_ns,
			    extent == READ_EVERYTHING));
	if (!perf->stopped_ns)
		OP_TRY(perf_hotplug_check(&perf->hotplug, &perf->records, &perf->counters,
					  perf->relay, perf->target.kind == PERF_TARGET_SYSTEM));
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
	rule_cache_destroy(perf->records.stacks.rules);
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
	waits_init(&perf->records.waits);
	perf->records.waits.look_again = perf_off_cpu_look_again;
	OP_TRY(op_catalog_create(NULL, &source->catalog));
	OP_TRY(source_parse_events(
		source, tally->settings->events.count ? "" : op_perf_default_event(source->catalog),
		0));
	OP_TRY(op_events_assign(source->catalog, OP_ASSIGN_FOR_PERF, source->requested.items,
				source->requested.count));
	op_vector_for_each(event, &source->requested)
		perf->kernel_left_out |= op_perf_drop_kernel_if_denied(event);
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
	source->poll_fd = perf->counters.epoll;
	source->starts_by_itself = target->kind == PERF_TARGET_COMMAND;
	*result = op_steal(source);
	return NULL;
}
