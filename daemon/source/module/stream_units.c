// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/module/stream_units.h"

#include <inttypes.h>

#include "libop/store/loss.h"

void stream_units_deinit(struct stream_units *units)
{
	op_vector_for_each(unit, &units->all)
		unit_switch(unit, (struct task){ 0 }, NULL);
	op_vector_deinit(&units->all);
}

struct op_error *stream_units_describe(struct stream_units *units,
				       const struct op_stream_record *record)
{
	if (record->code == OPROFILE_UNIT_FORM) {
		units->counter = (uint32_t)OP_STREAM_FIELD(record, oprofile_unit_form, counter);
		units->shares_run = true;
		return NULL;
	}
	if (!record->words[0] || record->words[0] > OPROFILE_MAX_UNITS)
		return op_error_create(OP_ERROR_INVALID,
				       "a co-processor has 1 to %d units, not %" PRIu64,
				       OPROFILE_MAX_UNITS, record->words[0]);
	if (!units->shares_run && units->origin->word_size != sizeof(uint64_t))
		return op_error_create(OP_ERROR_INVALID,
				       "the classic form of SPU samples needs 8-byte words");
	units->has_word_samples = !units->shares_run;
	/* OProfile's driver repeats the record for each unit. */
	while (units->all.count < record->words[0])
		OP_TRY(op_vector_push(&units->all, (struct unit){ 0 }));
	return NULL;
}

struct unit *stream_units_find(struct stream_units *units, uint64_t number)
{
	return number < units->all.count ? &units->all.items[number] : NULL;
}

void unit_switch(struct unit *unit, struct task task, struct image *image)
{
	image_hold(task.application);
	image_release(unit->task.application);
	unit->task = task;
	image_assign(&unit->image, image);
}

static struct op_error *count(struct stream_units *units, int64_t time_ns, uint32_t number,
			      uint32_t offset)
{
	const struct stream_origin *origin = units->origin;
	struct unit *unit = stream_units_find(units, number);
	uint32_t event = stream_origin_event(origin, units->counter);
	uint32_t cause = !unit			 ? OPROFILE_LOST_BAD_UNIT :
			 !unit->task.application ? OPROFILE_LOST_EMPTY_UNIT :
			 !unit->image		 ? OPROFILE_LOST_BAD_IMAGE :
						   0;

	if (event == OP_NONE)
		return stream_order_loss(units->order, time_ns, event, OP_LOSS_UNKNOWN_COUNTER, 1);
	if (cause)
		return stream_order_loss(units->order, time_ns, event, op_stream_loss_cause(cause),
					 1);
	return stream_order_sample(
		units->order, &(struct sample){ .time_ns = time_ns,
						.event = event,
						.weight = origin->counters[units->counter].period,
						.cpu = number,
						.is_on_unit = true,
						.task = &unit->task,
						.frames = &(struct location){ unit->image, offset },
						.depth = 1,
						.root = OP_STACK_FLAT });
}

struct op_error *stream_units_count(struct stream_units *units, int64_t time_ns,
				    const struct op_stream_record *record)
{
	if (record->code == OP_STREAM_SAMPLE)
		return count(units, time_ns, (uint32_t)(record->words[0] >> 32),
			     (uint32_t)record->words[0]);

	uint32_t number = (uint32_t)OP_STREAM_FIELD(record, oprofile_unit_samples, unit);
	uint64_t samples = OP_STREAM_FIELD(record, oprofile_unit_samples, count);
	struct op_cursor offsets = record->payload;

	op_cursor_seek(&offsets, sizeof(struct oprofile_unit_samples));
	if (samples > op_cursor_left(&offsets) / sizeof(uint32_t))
		return op_error_create(OP_ERROR_INVALID,
				       "a record is too short for its %" PRIu64 " samples",
				       samples);
	for (; samples; samples--)
		OP_TRY(count(units, time_ns, number, op_cursor_u32(&offsets)));
	return NULL;
}
