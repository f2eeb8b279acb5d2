// SPDX-License-Identifier: GPL-2.0-or-later
/* Resampling, so that all samples of an event weigh alike. */
#include "pp/load/steps.h"

/* One function's samples of one event. */
struct group {
	struct pp_sample *first;
	struct pp_sample *end;
	double weight;
	uint64_t samples;
	/* What rounding down took from `samples`. */
	double remainder;
};

/* As with a fixed period, where resampling would change nothing. */
static bool weigh_alike(const struct pp_model *model)
{
	op_vector_for_each(sample, &model->samples) {
		struct pp_amount amount = sample->amount;

		if (amount.weight != amount.samples * model->events.items[sample->column]->count)
			return false;
	}
	return true;
}

static int compare_samples(const void *left, const void *right)
{
	const struct pp_sample *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(a->column, b->column),
			   OP_COMPARE(a->place->symbol->id, b->place->symbol->id),
			   OP_COMPARE(a->program->id, b->program->id),
			   OP_COMPARE(a->place->id, b->place->id), OP_COMPARE(a->frame, b->frame));
}

static int compare_remainders(const void *left, const void *right)
{
	const struct group *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(b->remainder, a->remainder), OP_COMPARE(a->first, b->first));
}

/* Rounds down, but stays within `most` where a double is too coarse for that. */
static uint64_t at_most(double amount, uint64_t most)
{
	return amount < (double)most ? (uint64_t)amount : most;
}

/* Rounds the running sum, so that many light samples add up to their share. */
static void spread(const struct group *group, double mean_weight)
{
	uint64_t given = 0;
	double weight = 0;

	for (struct pp_sample *sample = group->first; sample < group->end; sample++) {
		uint64_t due = group->samples;

		weight += (double)sample->amount.weight;
		if (weight < group->weight)
			due = at_most((double)due * weight / group->weight + 0.5, due);
		sample->amount.samples = due - given;
		sample->amount.weight =
			at_most((double)sample->amount.samples * mean_weight + 0.5, UINT64_MAX);
		given = due;
	}
}

/* By the method of the largest remainder. */
static struct op_error *resample_event(struct pp_sample *first, struct pp_sample *end)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct group) groups = { 0 };
	uint64_t samples = 0;
	double weight = 0;

	for (struct pp_sample *sample = first; sample < end;) {
		const struct pp_symbol *symbol = sample->place->symbol;
		struct group group = { .first = sample };

		for (; sample < end && sample->place->symbol == symbol; sample++) {
			samples += sample->amount.samples;
			group.weight += (double)sample->amount.weight;
		}
		group.end = sample;
		weight += group.weight;
		OP_TRY(op_vector_push(&groups, group));
	}
	if (weight <= 0)
		return NULL;

	uint64_t left = samples;

	op_vector_for_each(group, &groups) {
		double share = (double)samples * group->weight / weight;

		group->samples = at_most(share, left);
		group->remainder = share - (double)group->samples;
		left -= group->samples;
	}
	op_vector_sort(&groups, compare_remainders);
	op_vector_for_each(group, &groups) {
		if (left) {
			group->samples++;
			left--;
		}
		spread(group, weight / (double)samples);
	}
	return NULL;
}

struct op_error *pp_resample(struct pp_model *model)
{
	struct pp_sample *samples = model->samples.items;

	if (weigh_alike(model))
		return NULL;
	op_vector_sort(&model->samples, compare_samples);
	for (size_t first = 0, end = 0; first < model->samples.count; first = end) {
		while (end < model->samples.count && samples[end].column == samples[first].column)
			end++;
		OP_TRY(resample_event(samples + first, samples + end));
	}
	op_vector_keep_if(sample, &model->samples, sample->amount.samples);
	return NULL;
}
