// SPDX-License-Identifier: GPL-2.0-or-later
/* The perf_event source. */
#include "daemon/source/perf/records.h"

#include <sys/epoll.h>

#include "cli/message.h"
#include "daemon/source/perf/uprobe.h"
#include "libop/base/clock.h"
#include "libop/store/loss.h"
#include "libop/store/notes.h"

/* Rings of smaller copies hold out long enough for a thread of ordinary priority. */
#define SMALLEST_URGENT_COPY 1024

struct perf_source {
	struct source source;
	struct perf_counters counters;
	struct perf_records records;
	bool kernel_left_out;
	/* All records up to this time have been taken. */
	int64_t taken_ns;
	_Atomic int64_t command_cpu_ns;
};

static struct perf_source *perf_of(struct source *source)
{
	return OP_CONTAINER_OF(source, struct perf_source, source);
}

/* Tells the user what this recording cannot see. */
static struct op_error *note_limits(const struct perf_source *perf)
{
	const struct source *source = &perf->source;

	if (perf->counters.sizes.copy != perf_sizes_wanted_copy(source->options))
		OP_TRY(record_put_note(
			source->sink,
			OP_NOTE_SMALL_COPIES
			" allows copies of only %u bytes of each stack, so deep ones are truncated; raise 'ulimit -l' or kernel.perf_event_mlock_kb, or lower the rate",
			perf->counters.sizes.copy));
	if (perf->kernel_left_out)
		OP_TRY(record_put_note(
			source->sink,
			OP_NOTE_NO_KERNEL
			", since kernel.perf_event_paranoid is %d; to include it, use sudo or 'sudo sysctl kernel.perf_event_paranoid=1'",
			op_perf_paranoid()));
	op_vector_for_each(event, &source->requested) {
		OP_AUTO_BUFFER struct op_buffer line = { 0 };

		if (!event->partial)
			continue;
		op_event_append_partial_note(&line, event);
		OP_TRY(record_put_note(source->sink, "%s", op_buffer_text(&line)));
	}
	if (source->target.has_user && !perf->counters.is_cpu_wide)
		OP_TRY(record_put_note(
			source->sink,
			"only the user's running processes and their descendants are followed; to include all that start later, use sudo"));
	if (!perf->counters.closed_processes)
		return NULL;
	return record_put_note(
		source->sink,
		"some descendants are left out, since they are another user's or are protected; to include them, use sudo");
}

struct op_error *perf_source_start_sideband(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	perf->counters.stopped_ns = 0;
	OP_TRY(note_limits(perf));
	return perf_counters_enable(&perf->counters, PERF_SIDEBAND, true);
}

static struct op_error *perf_start(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	OP_TRY(perf_counters_enable(&perf->counters, PERF_SWITCHES, true));
	OP_TRY(perf_counters_enable(&perf->counters, PERF_SAMPLES, true));
	perf_multiplex_begin(&perf->records.multiplex, &perf->counters);
	return NULL;
}

static struct op_error *perf_stop(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	perf->counters.stopped_ns = op_clock_ns(CLOCK_MONOTONIC);
	OP_TRY(perf_counters_disable_all(&perf->counters));
	/* A CPU that has come since the last look would otherwise be missing in silence. */
	return perf_hotplug_check(&perf->counters, source);
}

void perf_source_set_command_time(struct source *source, int64_t cpu_ns)
{
	perf_of(source)->command_cpu_ns = cpu_ns;
}

/* Whether a ring of samples may have been full since the last call. */
static bool were_rings_crowded(struct perf_counters *counters)
{
	bool any = false;

	op_vector_for_each(ring, &counters->rings)
		any |= ring->role == PERF_SAMPLES && perf_ring_was_crowded(ring);
	return any;
}

/* A ring tells of a loss only with its next record, which may never come. So counters are asked. */
static struct op_error *put_losses(struct perf_source *perf, int64_t time_ns)
{
	bool were_crowded = perf->records.saw_loss;

	perf->records.saw_loss = false;
	if (!perf->counters.counts_losses)
		return NULL;
	op_table_for_each(struct perf_counter, counter, &perf->counters.by_id) {
		uint64_t lost =
			counter->role == PERF_SAMPLES ? perf_counter_take_losses(counter) : 0;

		if (!lost)
			continue;
		were_crowded = were_crowded || were_rings_crowded(&perf->counters);
		/* Some kernels count here the periods that their timer skipped, too. */
		OP_TRY(were_crowded ? perf_records_put_overflow(&perf->records, time_ns,
								counter->event, lost) :
				      record_put_loss(perf->source.sink, time_ns, counter->event,
						      OP_LOSS_SKIPPED, lost));
	}
	return NULL;
}

/* The records before a gap go first, since they can still be trusted. */
static struct op_error *take_records(struct perf_source *perf, int64_t now_ns, bool may_pause)
{
	struct perf_records *records = &perf->records;
	int64_t gap_ns = perf_records_find_gap(records, perf->taken_ns);

	if (gap_ns != INT64_MAX) {
		gap_ns = OP_MIN(gap_ns, now_ns);
		OP_TRY(perf_records_take_until(records, gap_ns, false));
		OP_TRY(perf_records_put_gap(records, gap_ns, true));
	}
	OP_TRY(perf_records_take_until(records, now_ns, may_pause));
	perf->taken_ns = now_ns;
	gap_ns = perf->counters.missed_since_ns;
	perf->counters.missed_since_ns = 0;
	return gap_ns ? perf_records_put_gap(records, gap_ns, false) : NULL;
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
	struct perf_records *records = &perf->records;
	bool is_final = extent == READ_EVERYTHING;
	struct epoll_event woken[64];

	while (epoll_wait(source->poll_fd, woken, OP_COUNT_OF(woken), 0) == OP_COUNT_OF(woken))
		;

	bool settles = perf_unsampled_read_totals(&records->unsampled, &perf->counters, is_final);

	perf_multiplex_measure(&records->multiplex, &perf->counters);

	/* In this order the offset errs towards later, so that a new file never seems rewritten. */
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	int64_t until_ns = perf->counters.stopped_ns ? perf->counters.stopped_ns : now_ns;

	records->wall_offset_ns = op_clock_ns(CLOCK_REALTIME) - now_ns;
	OP_TRY(take_records(perf, now_ns, extent == READ_UNTIL_BACKLOG));
	if (records->saw_loss || is_final)
		OP_TRY(put_losses(perf, until_ns));
	if (settles)
		OP_TRY(perf_unsampled_settle(&records->unsampled, &perf->counters, until_ns));
	if (settles && perf->counters.stopped_ns)
		OP_TRY(perf_unsampled_fill_up(&records->unsampled, until_ns, perf->command_cpu_ns));
	OP_TRY(perf_multiplex_tell(&records->multiplex, source, is_final));
	if (!perf->counters.stopped_ns) {
		vary_periods(&perf->counters, now_ns);
		OP_TRY(perf_hotplug_check(&perf->counters, source));
	}
	return source_put_progress(source, until_ns);
}

static void perf_deinit(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	perf_records_deinit(&perf->records);
	perf_counters_close(&perf->counters);
}

/*
 * OFF_CPU samples each thread that leaves its CPU. One switch record then says whether the thread
 * was only preempted, and another when it runs again.
 */
static struct op_error *add_off_cpu_event(struct source *source)
{
	static const struct op_pmu software = { .name = "software", .type = PERF_TYPE_SOFTWARE };
	static const struct op_encoding switches = { &software,
						     PERF_TYPE_SOFTWARE,
						     { PERF_COUNT_SW_CONTEXT_SWITCHES } };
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
	source->grants.reads_blocked_stacks = true;
	OP_TRY(op_vector_push(&source->requested, event));
	return op_vector_push(&source->events,
			      (struct op_stored_event){ .name = event.name,
							.description = event.description,
							.mask_description = "",
							.kernel = true,
							.user = true,
							.timed = true });
}

static struct op_error *choose_events(struct perf_source *perf)
{
	struct source *source = &perf->source;

	OP_TRY(op_catalog_create(NULL, &source->catalog));
	OP_TRY(source_describe_machine(source));
	OP_TRY(source_parse_events(
		source, source->options->events.count ? "" : op_perf_default_event(source->catalog),
		0));
	OP_TRY(op_events_assign(source->catalog, OP_ASSIGN_FOR_PERF, source->requested.items,
				source->requested.count));
	op_vector_for_each(event, &source->requested) {
		if (event->uprobe)
			OP_TRY(perf_uprobe_resolve(source, event));
		perf->kernel_left_out |= op_perf_drop_kernel_if_denied(event);
		OP_TRY(op_perf_drop_absent_cores(source->catalog, event));
		perf_period_stretch(source, event);
	}
	if (!source->options->events.count && op_perf_pmu_owner() != OP_PMU_OF_KERNEL_OR_NONE)
		cli_note(
			"sampling by the clock, since perf_event does not have this machine's PMU; opcontrol samples it through the module");
	/* Where interrupts are slow, the kernel lowers its limit, as far as its tick rate. */
	if (!source->options->frequency)
		source->frequency = (uint32_t)OP_MIN(source->frequency, perf_period_highest_rate());
	OP_TRY(source_store_events(source));
	return source->options->off_cpu ? add_off_cpu_event(source) : NULL;
}

struct op_error *perf_source_open(const struct source_options *options,
				  const struct source_target *target, struct source **result)
{
	static const struct source_ops ops = { perf_start, perf_stop, perf_read,
					       .deinit = perf_deinit };
	OP_AUTO(source_destroy)
	struct source *source = source_allocate(sizeof(struct perf_source), &ops, options);

	if (!source)
		return op_error_no_memory();

	struct perf_source *perf = perf_of(source);
	struct perf_records *records = &perf->records;

	source->kind = SOURCE_OF_PERF_EVENT;
	source->target = *target;
	records->source = source;
	records->counters = &perf->counters;
	records->own_pid = (uint32_t)getpid();
	records->claims = OP_TABLE_INIT_KEYED(struct perf_claim, key);
	/* For the periods and the unsampled work, which draw random numbers. */
	srand48((long)op_clock_ns(CLOCK_REALTIME));
	OP_TRY(choose_events(perf));
	source->run.source = "perf";
	if (target->description)
		OP_TRY(op_arena_keep(&source->texts, target->description, &source->run.target));
	OP_TRY(perf_counters_open(&perf->counters, source));
	OP_TRY(perf_multiplex_init(&records->multiplex, source, &perf->counters));
	if (perf->counters.logs_switches)
		OP_TRY(perf_unsampled_init(&records->unsampled, source, &records->multiplex));
	source->poll_fd = perf->counters.epoll;
	source->copies_stacks = perf->counters.sizes.copy;
	source->is_urgent = perf->counters.sizes.copy >= SMALLEST_URGENT_COPY;
	/* A function can be called as fast as the kernel can trap it. */
	op_vector_for_each(event, &source->requested)
		source->is_urgent |= event->uprobe != NULL;
	if (source->is_urgent)
		source->rest_ms = (int)OP_MIN(source->rest_ms,
					      perf->counters.sizes.ring_ns / 8 / OP_NS_PER_MS);
	*result = op_steal(source);
	return NULL;
}
