// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/module/stream_order.h"

#include <string.h>

/* More than this is counted at once, at the risk of ending a second too soon. */
#define MOST_QUEUED_BYTES ((size_t)64 << 20)

/* A loss, or a sample with copies of what it points to. The cgroup's path follows the frames. */
struct queued_record {
	uint64_t serial;
	size_t size;
	const char *loss_cause;
	/* For a loss, its weight is the number of samples. */
	struct sample sample;
	struct task task;
	struct location frames[];
};

static void record_destroy(struct queued_record *record)
{
	for (size_t i = 0; i < record->sample.depth; i++)
		image_release(record->frames[i].image);
	image_release(record->task.application);
	free(record);
}

void stream_order_deinit(struct stream_order *order)
{
	op_vector_for_each(record, &order->records)
		record_destroy(*record);
	op_vector_deinit(&order->records);
}

bool stream_order_is_early(const struct stream_order *order, int64_t time_ns)
{
	return time_ns >= order->tally->monotonic_start_ns + order->tally->slice_limit_ns;
}

static struct op_error *enqueue(struct stream_order *order, const struct sample *sample,
				const char *loss_cause)
{
	const char *cgroup = sample->task->cgroup;
	size_t size = sizeof(struct queued_record) + sample->depth * sizeof(struct location) +
		      (cgroup ? strlen(cgroup) + 1 : 0);

	OP_TRY(op_vector_reserve(&order->records, order->records.count + 1));

	struct queued_record *record = malloc(size);

	if (!record)
		return op_error_no_memory();
	*record = (struct queued_record){ order->next_serial++, size, loss_cause, *sample,
					  *sample->task };
	record->sample.task = &record->task;
	record->sample.frames = record->frames;
	image_hold(record->task.application);
	for (size_t i = 0; i < sample->depth; i++)
		record->frames[i] = (struct location){ image_hold(sample->frames[i].image),
						       sample->frames[i].offset };
	if (cgroup)
		record->task.cgroup =
			memcpy(record->frames + sample->depth, cgroup, strlen(cgroup) + 1);
	order->records.items[order->records.count++] = record;
	order->bytes += size;
	return order->bytes > MOST_QUEUED_BYTES ? stream_order_release(order, INT64_MAX) : NULL;
}

struct op_error *stream_order_sample(struct stream_order *order, const struct sample *sample)
{
	return stream_order_is_early(order, sample->time_ns) ? enqueue(order, sample, NULL) :
							       tally_sample(order->tally, sample);
}

struct op_error *stream_order_loss(struct stream_order *order, int64_t time_ns, uint32_t event,
				   const char *cause, uint64_t samples)
{
	struct sample loss = {
		.time_ns = time_ns, .event = event, .weight = samples, .task = &(struct task){ 0 }
	};

	return stream_order_is_early(order, time_ns) ?
		       enqueue(order, &loss, cause) :
		       tally_loss(order->tally, event, cause, samples);
}

static int compare_records(const void *left, const void *right)
{
	const struct queued_record *a = *(struct queued_record *const *)left;
	const struct queued_record *b = *(struct queued_record *const *)right;

	return a->sample.time_ns != b->sample.time_ns ?
		       OP_COMPARE(a->sample.time_ns, b->sample.time_ns) :
		       OP_COMPARE(a->serial, b->serial);
}

static struct op_error *count(struct tally *tally, const struct queued_record *record)
{
	const struct sample *sample = &record->sample;

	if (!record->loss_cause)
		return tally_sample(tally, sample);
	OP_TRY(tally_advance(tally, sample->time_ns));
	return tally_loss(tally, sample->event, record->loss_cause, sample->weight);
}

struct op_error *stream_order_release(struct stream_order *order, int64_t time_ns)
{
	struct op_error *error = NULL;
	size_t kept = 0;

	op_vector_sort(&order->records, compare_records);
	op_vector_for_each(record, &order->records) {
		if (error || (*record)->sample.time_ns > time_ns) {
			order->records.items[kept++] = *record;
			continue;
		}
		error = count(order->tally, *record);
		order->bytes -= (*record)->size;
		record_destroy(*record);
	}
	order->records.count = kept;
	return error;
}
