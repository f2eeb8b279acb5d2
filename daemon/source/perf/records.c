// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/records.h"

#include <limits.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "daemon/source/perf/uprobe.h"
#include "libop/base/clock.h"
#include "libop/store/loss.h"
#include "libop/store/notes.h"

void perf_records_deinit(struct perf_records *records)
{
	op_table_deinit(&records->claims);
	perf_multiplex_deinit(&records->multiplex);
	perf_unsampled_deinit(&records->unsampled);
	op_vector_deinit(&records->heads);
	op_vector_deinit(&records->due);
}

static void add_chain_and_stack(struct perf_records *records, const struct op_perf_sample *decoded,
				const struct perf_event_attr *attr, struct record_sample *sample)
{
	const struct op_arch *arch =
		perf_convert_stack(decoded, attr, op_arch_of_program(), &records->room, sample);

	if (arch)
		records->room.registers.address_bits = op_arch_address_bits_here(arch);
}

/* `*is_claimant` tells whether this counter was the first to sample the thread. */
static struct op_error *claim_thread(struct perf_records *records,
				     const struct perf_counter *counter, uint32_t tid,
				     bool *is_claimant)
{
	struct perf_claim_key key = { tid, counter->event, counter->cpu };
	bool is_new;
	struct perf_claim *claim = op_table_insert(&records->claims, &key, &is_new);

	if (!claim)
		return op_error_no_memory();
	if (is_new)
		claim->counter_id = counter->id;
	*is_claimant = claim->counter_id == counter->id;
	return NULL;
}

static void release_thread(struct perf_records *records, uint32_t tid)
{
	for (uint32_t event = 0; event < records->source->events.count; event++) {
		op_vector_for_each(ring, &records->counters->rings) {
			struct perf_claim *claim =
				op_table_find(&records->claims,
					      &(struct perf_claim_key){ tid, event, ring->cpu });

			if (claim)
				op_table_remove(&records->claims, claim);
		}
	}
}

static struct op_error *put_sample(struct perf_records *records, const struct perf_head *head,
				   struct sample_id id)
{
	const struct op_perf_sample *decoded = &head->record.sample;
	const struct source *source = records->source;
	struct perf_counter *counter = head->counter;

	if (!counter || counter->event == OP_NONE)
		return record_put_loss(source->sink, id.time_ns, OP_NONE, OP_LOSS_UNKNOWN_COUNTER,
				       1);

	const struct perf_event_attr *attr =
		&records->counters->attrs.items[counter->attr].opened.attr;
	struct record_frame frame = perf_convert_address(&head->record);
	struct record record = { RECORD_SAMPLE, id,
				 .sample = { .event = counter->event,
					     .cpu = head->ring->cpu,
					     .frames = &frame,
					     .depth = 1,
					     .cgroup_id = decoded->cgroup } };
	const struct op_event *event = &source->requested.items[counter->event];
	struct record_sample *sample = &record.sample;
	bool is_wanted = true;

	sample->weight = perf_period_weigh(
		&counter->period,
		attr->sample_type & PERF_SAMPLE_PERIOD ? decoded->period :
							 source->events.items[counter->event].count,
		id.time_ns, counter->thread == OP_NONE || counter->thread == id.tid);
	if (records->counters->may_overlap && counter->thread != OP_NONE)
		OP_TRY(claim_thread(records, counter, id.tid, &is_wanted));
	if (counter->event == source_off_cpu_event(source)) {
		sample->flags = SAMPLE_BEGINS_WAIT;
		/* The idle task does not wait. Unwinding our own waits would cause more of them. */
		is_wanted &= id.tid && id.tid != OP_NONE && id.tgid != records->own_pid;
	}
	/* Recording our own calls of malloc() would cause more of them. */
	if (!is_wanted || (event->uprobe && id.tgid == records->own_pid))
		return NULL;
	OP_TRY(perf_unsampled_follow(&records->unsampled, sample->cpu, &record));
	sample->weight = perf_multiplex_scale(&records->multiplex, sample->event, sample->cpu,
					      sample->weight);
	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		add_chain_and_stack(records, decoded, attr, sample);
	if (event->uprobe)
		perf_uprobe_complete(event, decoded, attr, &frame, sample);
	return record_put(source->sink, &record);
}

static struct op_error *put_mapping(const struct perf_records *records,
				    const struct op_perf_mapping *decoded, struct sample_id id)
{
	char path[PATH_MAX];
	struct mapped_file file = { .tid = id.tid,
				    .start = decoded->start,
				    .end = decoded->start + decoded->size,
				    .offset = decoded->offset,
				    .device = makedev(decoded->major, decoded->minor),
				    .inode = decoded->inode,
				    .generation = decoded->generation,
				    .path = path,
				    .mapped_ns = id.time_ns + records->wall_offset_ns };

	snprintf(path, sizeof(path), "%s", decoded->path);
	broker_trim_deleted_mark(path);
	return record_put(records->source->sink,
			  &(struct record){ RECORD_MAPPING, id, .mapping.file = file });
}

/* A full ring of samples may also have lost the switches that end waits. */
static struct op_error *put_lost_switches(const struct source *source, int64_t time_ns)
{
	struct record gap = { RECORD_GAP, .id.time_ns = time_ns };

	return source->options->off_cpu ? record_put(source->sink, &gap) : NULL;
}

struct op_error *perf_records_put_overflow(struct perf_records *records, int64_t time_ns,
					   uint32_t event, uint64_t count)
{
	const struct source *source = records->source;

	OP_TRY(put_lost_switches(source, time_ns));
	if (source->sees_other_programs &&
	    (event == OP_NONE || !perf_period_is_each_hit(&source->requested.items[event])))
		OP_TRY(record_put_note(
			source->sink,
			"the lost samples include other programs', since a ring does not tell whose they were; --per-task counts only the profiled ones"));
	return record_put_loss(source->sink, time_ns, event, OP_LOSS_RING_FULL, count);
}

struct op_error *perf_records_put_gap(struct perf_records *records, int64_t time_ns,
				      bool was_ring_full)
{
	struct record_sink sink = records->source->sink;

	/* A claim ends with its thread's exit, which may be among what was lost. */
	op_table_deinit(&records->claims);
	OP_TRY(record_put(sink, &(struct record){ RECORD_GAP, .id.time_ns = time_ns,
						  .gap = { op_clock_ns(CLOCK_MONOTONIC), true } }));
	if (!was_ring_full)
		return NULL;
	return record_put_note(sink, OP_NOTE_LOST_TRACK
			       ", so some of their samples are unknown or missing");
}

static struct op_error *put_lost(struct perf_records *records, const struct perf_head *head,
				 int64_t time_ns)
{
	/* The record has the id of whichever event wrote to the ring next. */
	bool is_event_sure = head->counter && records->source->events.count == 1;

	records->saw_loss = true;
	/* Each counter then tells its own losses, which is exact for several events too. */
	if (records->counters->counts_losses)
		return put_lost_switches(records->source, time_ns);
	if (head->ring->role == PERF_SIDEBAND)
		return perf_records_put_gap(records, time_ns, true);
	return perf_records_put_overflow(records, time_ns,
					 is_event_sure ? head->counter->event : OP_NONE,
					 head->record.lost);
}

static struct op_error *put_sideband(struct perf_records *records, const struct perf_head *head,
				     struct sample_id id)
{
	struct record record = { .id = id };

	if (!perf_convert_sideband(&head->record, &record))
		return NULL;
	if (record.kind == RECORD_EXIT && records->claims.count)
		release_thread(records, id.tid);
	/* The switches in a ring of samples are those of OFF_CPU, and tell the same once more. */
	if (head->ring->role != PERF_SAMPLES)
		OP_TRY(perf_unsampled_follow(&records->unsampled, head->ring->cpu, &record));
	return head->ring->role == PERF_SWITCHES ? NULL :
						   record_put(records->source->sink, &record);
}

struct op_error *perf_records_put(struct perf_records *records, const struct perf_head *head)
{
	const struct op_perf_record *decoded = &head->record;
	struct sample_id id = { decoded->tgid, decoded->tid, (int64_t)decoded->time_ns };
	struct record_sink sink = records->source->sink;

	switch (decoded->header.type) {
	case PERF_RECORD_SAMPLE:
		return put_sample(records, head, id);
	case PERF_RECORD_MMAP2:
		return put_mapping(records, &decoded->mapping, id);
	case PERF_RECORD_LOST:
		return head->ring->role == PERF_SWITCHES ? NULL :
							   put_lost(records, head, id.time_ns);
	case PERF_RECORD_LOST_SAMPLES:
		return record_put_loss(sink, id.time_ns, OP_NONE, OP_LOSS_HARDWARE, decoded->lost);
	case PERF_RECORD_THROTTLE:
		return record_put_note(
			sink, OP_NOTE_THROTTLED
			" the sampling, so busy stretches have too few samples; lower the rate, or raise kernel.perf_event_max_sample_rate");
	default:
		return put_sideband(records, head, id);
	}
}
