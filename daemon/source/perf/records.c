// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/records.h"

#include <limits.h>

#include "daemon/source/perf/off_cpu.h"
#include "daemon/source/perf/sideband.h"
#include "libop/base/cursor.h"
#include "libop/base/memory.h"
#include "libop/base/text.h"
#include "libop/store/loss.h"
#include "libop/store/notes.h"

#define TRAILER_SIZE 24
/* With a short chain, the registers end within this. */

static struct actor take_actor(struct op_cursor *fields, int64_t time_ns)
{
	struct actor actor = { .tgid = op_cursor_u32(fields), .time_ns = time_ns };

	actor.tid = op_cursor_u32(fields);
	return actor;
}

static struct raw_frame sampled_frame(uint16_t misc, uint64_t address)
{
	switch (misc & PERF_RECORD_MISC_CPUMODE_MASK) {
	case PERF_RECORD_MISC_KERNEL:
		return (struct raw_frame){ address, IN_KERNEL };
	case PERF_RECORD_MISC_HYPERVISOR:
		return (struct raw_frame){ address, IN_HYPERVISOR };
	case PERF_RECORD_MISC_GUEST_KERNEL:
	case PERF_RECORD_MISC_GUEST_USER:
		return (struct raw_frame){ address, IN_GUEST };
	default:
		return (struct raw_frame){ address, IN_USER_SPACE };
	}
}

static bool is_stranger(const struct perf_records *records, struct actor actor)
{
	return records->counters->sees_strangers &&
	       !processes_is_known(records->processes, actor.tgid);
}

static bool is_preemption(const struct perf_event_header *header)
{
	return (header->type == PERF_RECORD_SWITCH ||
		header->type == PERF_RECORD_SWITCH_CPU_WIDE) &&
	       (header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
}

/* Whether a thread that is sampled as it leaves its CPU may come back after a wait. */
static bool may_block(const struct perf_records *records, const struct perf_ring *ring,
		      struct actor actor)
{
	struct perf_ring ahead = *ring;
	struct perf_event_header header;

	/* The next record has mostly come already, and then saves the unwinding. */
	if (perf_ring_peek(&ahead, &header))
		ahead.tail += header.size;
	if (perf_ring_peek(&ahead, &header) && is_preemption(&header))
		return false;
	/* Unwinding our own waits would cause more of them. */
	return actor.tid && actor.tid != OP_NONE && actor.tgid != records->own_pid &&
	       !processes_has_exited(records->processes, actor);
}

static struct op_error *take_switch(struct perf_records *records, const struct perf_ring *ring,
				    const struct perf_event_header *header,
				    struct op_cursor *fields, int64_t time_ns)
{
	op_cursor_seek(fields, fields->size - TRAILER_SIZE);

	struct actor actor = take_actor(fields, time_ns);

	if (ring->holds_switches)
		return perf_unsampled_switch(&records->unsampled, ring->cpu, actor,
					     !(header->misc & PERF_RECORD_MISC_SWITCH_OUT));
	if (!(header->misc & PERF_RECORD_MISC_SWITCH_OUT))
		return waits_end(&records->waits, records->processes, actor);
	if (is_preemption(header))
		waits_cancel(&records->waits, actor.tid);
	return NULL;
}

/* Nothing is counted before the record has been consumed, and nothing read after. */
static struct op_error *take_sample(struct perf_records *records, const struct perf_queued *queued,
				    struct op_cursor *fields, int64_t time_ns)
{
	struct perf_ring *ring = queued->ring;
	struct perf_event_header header = queued->header;
	const struct source *source = records->source;
	uint64_t id = op_cursor_u64(fields), cgroup_id = 0;
	struct perf_counter *counter = op_table_find(&records->counters->by_id, &id);

	if (!counter || counter->event == OP_NONE)
		return tally_loss(source->tally, OP_NONE, OP_LOSS_UNKNOWN_COUNTER,
				  perf_ring_consume(ring, header.size));
	records->frames[0] = sampled_frame(header.misc, op_cursor_u64(fields));

	struct actor actor = take_actor(fields, time_ns);
	struct sample sample = { .time_ns = time_ns,
				 .event = counter->event,
				 .weight = source->events.items[counter->event].count,
				 .cpu = ring->cpu,
				 .depth = 1 };
	bool begins_wait = counter->event == perf_off_cpu_event(source);
	bool is_wanted = true;

	/* The time, which is known. */
	op_cursor_u64(fields);
	if (counter->gives_period)
		sample.weight = op_cursor_u64(fields);
	if (!perf_ring_is_intact(ring))
		return NULL;
	if (records->counters->sees_strangers)
		OP_TRY(family_includes(&records->family, records->processes, actor, &is_wanted));
	/* Its fork may have been lost. */
	if (is_wanted && records->family.lost_forks)
		perf_members_add(&records->counters->members, actor.tgid);
	if (is_wanted && records->counters->may_overlap && counter->thread != OP_NONE)
		OP_TRY(perf_overlap_claim(&records->overlap, counter, actor.tid, &is_wanted));
	is_wanted = is_wanted && (!begins_wait || may_block(records, ring, actor));
	if (is_wanted && records->stacks.most_callers) {
		struct unwinder unwinder = { .rules = records->stacks.rules, .tid = actor.tid };

		OP_TRY(processes_address_space(records->processes, actor, &unwinder.space));
		records->stacks.ring = ring;
		records->stacks.tgid = actor.tgid;
		perf_stacks_take(&records->stacks, fields, &unwinder, records->frames, &sample);
	}
	if (records->counters->has_cgroups) {
		op_cursor_seek(fields, fields->size - sizeof(uint64_t));
		cgroup_id = op_cursor_u64(fields);
	}
	if (!perf_ring_consume(ring, header.size))
		return NULL;
	sample.weight =
		perf_period_weigh(&counter->period, sample.weight, time_ns,
				  counter->thread == OP_NONE || counter->thread == actor.tid);
	if (!is_wanted)
		return NULL;
	records->cgroup_id = cgroup_id;
	OP_TRY(perf_unsampled_sample(&records->unsampled, actor, &sample));
	sample.weight =
		perf_multiplex_scale(&records->multiplex, sample.event, sample.cpu, sample.weight);

	const char *cgroup = NULL;

	if (records->counters->has_cgroups)
		OP_TRY(cgroups_find(&records->cgroups, cgroup_id, &cgroup));
	if (begins_wait)
		return waits_begin(&records->waits, actor, cgroup, records->frames, &sample);
	return processes_sample(records->processes, actor, cgroup, records->frames, &sample);
}

static struct op_error *take_mapping(struct perf_records *records, struct op_cursor *fields,
				     int64_t time_ns)
{
	struct actor actor = take_actor(fields, time_ns);
	char path[PATH_MAX];
	struct mapped_file file = { .tid = actor.tid,
				    .mapped_ns = time_ns + records->wall_offset_ns };

	if (is_stranger(records, actor) || !perf_sideband_read_mapping(fields, &file, path))
		return NULL;
	return processes_map(records->processes, actor, &file);
}

static struct op_error *take_name(struct perf_records *records, uint32_t cpu, uint16_t misc,
				  struct op_cursor *fields, int64_t time_ns)
{
	struct actor actor = take_actor(fields, time_ns);
	bool is_exec = misc & PERF_RECORD_MISC_COMM_EXEC;

	if (is_exec && actor.tgid && actor.tgid == records->family.awaited)
		records->family.awaited = 0;
	else if (is_stranger(records, actor))
		return NULL;
	if (is_exec) {
		records->saw_other_program |= records->saw_child;
		OP_TRY(processes_exec(records->processes, actor));
		/* A command's events begin here, while it is on its CPU already. */
		OP_TRY(perf_unsampled_switch(&records->unsampled, cpu, actor, true));
	}
	return processes_rename(records->processes, actor, op_cursor_string(fields));
}

static struct op_error *note_escape(struct tally *tally, const char *program)
{
	OP_AUTO_BUFFER struct op_buffer line = { 0 };

	op_text_append_escaped(&line, program);
	op_buffer_append_text(
		&line,
		" and its children are left out, since the kernel lets no one follow a setuid or unreadable program; to include them, use 'sudo operf --system-wide'");
	return tally_note(tally, op_buffer_text(&line));
}

static struct op_error *take_fork(struct perf_records *records, struct actor parent,
				  struct actor child)
{
	if (is_stranger(records, parent)) {
		processes_forget(records->processes, child);
		return NULL;
	}
	records->saw_child |= child.tgid != parent.tgid;
	return processes_fork(records->processes, parent, child);
}

static struct op_error *take_task(struct perf_records *records, uint32_t cpu, uint32_t type,
				  struct op_cursor *fields, int64_t time_ns)
{
	struct actor child = { .time_ns = time_ns }, parent = child;

	child.tgid = op_cursor_u32(fields);
	parent.tgid = op_cursor_u32(fields);
	child.tid = op_cursor_u32(fields);
	parent.tid = op_cursor_u32(fields);
	if (type == PERF_RECORD_FORK)
		return take_fork(records, parent, child);
	if (is_stranger(records, child))
		return NULL;
	waits_cancel(&records->waits, child.tid);
	perf_overlap_forget(&records->overlap, child.tid);
	OP_TRY(perf_unsampled_switch(&records->unsampled, cpu, child, false));

	const char *escaped = processes_exit(records->processes, child);

	if (!escaped || !records->counters->follows_tasks)
		return NULL;
	return note_escape(records->source->tally, escaped);
}

static struct op_error *take_cgroup(struct perf_records *records, struct op_cursor *fields)
{
	uint64_t id = op_cursor_u64(fields);

	return cgroups_add(&records->cgroups, id, op_cursor_string(fields));
}

static struct op_error *take_kernel_symbol(struct perf_records *records, struct op_cursor *fields)
{
	uint64_t start = op_cursor_u64(fields);
	uint32_t size = op_cursor_u32(fields);

	/* Its type. */
	op_cursor_u16(fields);

	bool is_freed = op_cursor_u16(fields) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
	const char *name = op_cursor_string(fields);

	if (fields->failed || start + size <= start)
		return NULL;
	return processes_kernel_code(records->processes, start, size, is_freed ? NULL : name);
}

void perf_records_doubt(struct perf_records *records)
{
	processes_doubt(records->processes);
	if (records->counters->sees_strangers)
		family_note_lost_forks(&records->family);
}

struct op_error *perf_records_lost(struct perf_records *records, uint32_t event, uint64_t count)
{
	struct tally *tally = records->source->tally;

	if (count)
		waits_doubt(&records->waits);
	if (event != OP_NONE || !count)
		return tally_loss(tally, event, OP_LOSS_RING_FULL, count);
	perf_records_doubt(records);
	return tally_note(tally,
			  OP_NOTE_LOST_TRACK ", so some of their samples are unknown or missing");
}

static struct op_error *take_loss(struct perf_records *records, uint32_t type,
				  struct op_cursor *fields)
{
	uint64_t first = op_cursor_u64(fields);

	if (type == PERF_RECORD_LOST_SAMPLES)
		return tally_loss(records->source->tally, OP_NONE, OP_LOSS_HARDWARE, first);
	records->saw_loss = true;
	waits_doubt(&records->waits);
	if (records->counters->counts_losses)
		return NULL;

	/* The record has the id of whichever event wrote to the ring next. */
	const struct perf_counter *counter = op_table_find(&records->counters->by_id, &first);
	uint64_t count = op_cursor_u64(fields);

	if (counter && (counter->event == OP_NONE || records->source->events.count == 1))
		return perf_records_lost(records, counter->event, count);
	return tally_loss(records->source->tally, OP_NONE, OP_LOSS_RING_FULL, count);
}

struct op_error *perf_records_take(struct perf_records *records, const struct perf_queued *queued,
				   const void *record)
{
	struct perf_ring *ring = queued->ring;
	struct perf_event_header header = queued->header;
	struct op_cursor fields = op_cursor_over((const char *)record + sizeof(header),
						 header.size - sizeof(header), OP_HOST_BIG_ENDIAN);
	int64_t time_ns = perf_ring_time(ring, &header);

	if (header.type == PERF_RECORD_SAMPLE)
		return take_sample(records, queued, &fields, time_ns);
	if (header.type == PERF_RECORD_FORK)
		perf_members_follow_fork(&records->counters->members, ring);
	fields.bytes = memcpy(records->kept, fields.bytes, fields.size);
	if (!perf_ring_consume(ring, header.size))
		return NULL;
	switch (header.type) {
	case PERF_RECORD_MMAP2:
		return take_mapping(records, &fields, time_ns);
	case PERF_RECORD_COMM:
		return take_name(records, ring->cpu, header.misc, &fields, time_ns);
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return take_task(records, ring->cpu, header.type, &fields, time_ns);
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		return take_switch(records, ring, &header, &fields, time_ns);
	case PERF_RECORD_KSYMBOL:
		return take_kernel_symbol(records, &fields);
	case PERF_RECORD_CGROUP:
		return take_cgroup(records, &fields);
	case PERF_RECORD_LOST:
	case PERF_RECORD_LOST_SAMPLES:
		return ring->holds_switches ? NULL : take_loss(records, header.type, &fields);
	case PERF_RECORD_THROTTLE:
		return tally_note(
			records->source->tally, OP_NOTE_THROTTLED
			" the sampling, so busy stretches have too few samples; lower the rate, or raise kernel.perf_event_max_sample_rate");
	default:
		return NULL;
	}
}
