// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf_records.h"

#include <limits.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "libop/base/cursor.h"
#include "libop/store/loss.h"

/* A sample starts with its header, id, address and thread. Any other record ends with time and id.
 */
#define SAMPLE_TIME_OFFSET 32
#define TRAILER_TIME_DISTANCE 16

int64_t perf_records_time(const struct perf_ring *ring, const struct perf_event_header *header)
{
	return (int64_t)perf_ring_word(ring, header->type == PERF_RECORD_SAMPLE ?
						     SAMPLE_TIME_OFFSET :
						     (size_t)header->size - TRAILER_TIME_DISTANCE);
}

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

/*
 * The chain has a part for each side, behind a marker. A part starts with where that side was
 * interrupted, which for the first is the sample itself, and goes on with return addresses.
 */
static size_t take_callers(struct op_cursor *fields, struct raw_frame *frames)
{
	struct raw_frame frame = frames[0];
	bool starts_part = true, is_first = true;
	size_t depth = 1;

	for (uint64_t left = op_cursor_u64(fields); left && depth < MAX_STACK_DEPTH; left--) {
		frame.address = op_cursor_u64(fields);
		if (!frame.address)
			break;
		if (frame.address >= PERF_CONTEXT_MAX) {
			frame.where = frame.address == PERF_CONTEXT_KERNEL ? IN_KERNEL :
				      frame.address == PERF_CONTEXT_USER   ? IN_USER_SPACE :
				      frame.address == PERF_CONTEXT_HV	   ? IN_HYPERVISOR :
									     IN_GUEST;
			starts_part = true;
			continue;
		}
		frame.address -= !starts_part;
		if (!is_first || frame.where != frames[0].where)
			frames[depth++] = frame;
		starts_part = is_first = false;
	}
	return depth;
}

static struct op_error *take_sample(struct perf_records *records, const struct perf_ring *ring,
				    uint16_t misc, struct op_cursor *fields, int64_t time_ns)
{
	const struct source *source = records->source;
	uint64_t id = op_cursor_u64(fields);
	const struct perf_counter *counter = op_table_find(&records->counters->by_id, &id);

	if (!counter || counter->event == OP_NONE)
		return tally_loss(source->tally, OP_NONE, OP_LOSS_UNKNOWN_COUNTER, 1);
	records->frames[0] = sampled_frame(misc, op_cursor_u64(fields));

	struct actor actor = take_actor(fields, time_ns);
	struct sample sample = { .time_ns = (int64_t)op_cursor_u64(fields),
				 .event = counter->event,
				 .weight = source->events.items[counter->event].count,
				 .cpu = ring->cpu,
				 .depth = 1 };

	if (!sample.weight)
		sample.weight = op_cursor_u64(fields);
	if (source->settings->callgraph) {
		/* A walk of frame pointers cannot show that it has reached the entry point. */
		sample.root = OP_STACK_CUT;
		sample.depth = take_callers(fields, records->frames);
	}

	const char *cgroup = NULL;

	if (records->counters->has_cgroups) {
		op_cursor_seek(fields, fields->size - sizeof(uint64_t));
		OP_TRY(cgroups_find(&records->cgroups, op_cursor_u64(fields), &cgroup));
	}
	return processes_sample(records->processes, actor, cgroup, records->frames, &sample);
}

static struct op_error *take_mapping(struct perf_records *records, struct op_cursor *fields,
				     int64_t time_ns)
{
	struct actor actor = take_actor(fields, time_ns);
	char path[PATH_MAX];
	struct mapped_file file = { .tid = actor.tid,
				    .path = path,
				    .mapped_ns = time_ns + records->wall_offset_ns };

	file.start = op_cursor_u64(fields);
	file.end = file.start + op_cursor_u64(fields);
	file.offset = op_cursor_u64(fields);

	uint32_t major_number = op_cursor_u32(fields);

	file.device = makedev(major_number, op_cursor_u32(fields));
	file.inode = op_cursor_u64(fields);
	file.generation = op_cursor_u64(fields);
	/* Protection and flags. */
	op_cursor_u64(fields);
	snprintf(path, sizeof(path), "%s", op_cursor_string(fields));
	opener_trim_deleted_mark(path);
	return fields->failed ? NULL : processes_map(records->processes, actor, &file);
}

static struct op_error *take_name(struct perf_records *records, uint16_t misc,
				  struct op_cursor *fields, int64_t time_ns)
{
	struct actor actor = take_actor(fields, time_ns);

	if (misc & PERF_RECORD_MISC_COMM_EXEC)
		OP_TRY(processes_exec(records->processes, actor));
	return processes_rename(records->processes, actor, op_cursor_string(fields));
}

static struct op_error *take_task(struct perf_records *records, uint32_t type,
				  struct op_cursor *fields, int64_t time_ns)
{
	struct actor child = { .time_ns = time_ns }, parent = child;

	child.tgid = op_cursor_u32(fields);
	parent.tgid = op_cursor_u32(fields);
	child.tid = op_cursor_u32(fields);
	parent.tid = op_cursor_u32(fields);
	if (type == PERF_RECORD_FORK)
		return processes_fork(records->processes, parent, child);
	processes_exit(records->processes, child);
	return NULL;
}

static struct op_error *take_cgroup(struct perf_records *records, struct op_cursor *fields)
{
	uint64_t id = op_cursor_u64(fields);

	return cgroups_add(&records->cgroups, id, op_cursor_string(fields));
}

struct op_error *perf_records_lost(struct perf_records *records, uint32_t event, uint64_t count)
{
	struct tally *tally = records->source->tally;

	if (event != OP_NONE || !count)
		return tally_loss(tally, event, OP_LOSS_RING_FULL, count);
	processes_doubt(records->processes);
	return tally_note(
		tally,
		"processes started or mapped code faster than that could be followed, so some of their samples may be unknown or misplaced");
}

static struct op_error *take_loss(struct perf_records *records, uint32_t type,
				  struct op_cursor *fields)
{
	uint64_t first = op_cursor_u64(fields);

	if (type == PERF_RECORD_LOST_SAMPLES)
		return tally_loss(records->source->tally, OP_NONE, OP_LOSS_HARDWARE, first);
	records->saw_loss = true;
	if (records->counters->counts_losses)
		return NULL;

	/* The record has the id of whichever event wrote to the ring next. */
	const struct perf_counter *counter = op_table_find(&records->counters->by_id, &first);
	uint64_t count = op_cursor_u64(fields);

	if (counter && (counter->event == OP_NONE || records->source->events.count == 1))
		return perf_records_lost(records, counter->event, count);
	return tally_loss(records->source->tally, OP_NONE, OP_LOSS_RING_FULL, count);
}

struct op_error *perf_records_take(struct perf_records *records, const struct perf_ring *ring,
				   const void *record)
{
	const struct perf_event_header *header = record;
	struct op_cursor fields =
		op_cursor_over(header + 1, header->size - sizeof(*header), OP_HOST_BIG_ENDIAN);
	int64_t time_ns = perf_records_time(ring, header);

	switch (header->type) {
	case PERF_RECORD_SAMPLE:
		return take_sample(records, ring, header->misc, &fields, time_ns);
	case PERF_RECORD_MMAP2:
		return take_mapping(records, &fields, time_ns);
	case PERF_RECORD_COMM:
		return take_name(records, header->misc, &fields, time_ns);
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return take_task(records, header->type, &fields, time_ns);
	case PERF_RECORD_CGROUP:
		return take_cgroup(records, &fields);
	case PERF_RECORD_LOST:
	case PERF_RECORD_LOST_SAMPLES:
		return take_loss(records, header->type, &fields);
	case PERF_RECORD_THROTTLE:
		return tally_note(
			records->source->tally,
			"the kernel throttled the sampling, so busy stretches have too few samples; lower the rate, or raise kernel.perf_event_max_sample_rate");
	default:
		return NULL;
	}
}
