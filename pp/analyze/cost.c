// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/analyze/cost.h"

#include <math.h>

/*
 * By how much the same code's cost may differ between two moments on a shared machine. Repeated
 * runs do not show this, unless those of the two sides alternate.
 */
#define MACHINE_DRIFT 0.15
/*
 * The drift of a function in a single run. A function that waits for memory suffers from its
 * neighbours on the machine far more than the rest of the program does.
 */
#define SINGLE_RUN_DRIFT 0.9
/* Of both sides together. In less time, their batches do not show how the machine drifts. */
#define LEAST_SECONDS 5
/* If the total has changed by less than this part of a function's growth, the work has moved. */
#define STEADY_TOTAL 0.25
/* The other functions tell the machine's speed only if they are this much of the old total. */
#define LEAST_REFERENCE 0.1
/* The machine may have slowed down by as much as this part of the other functions did. */
#define REFERENCE_QUANTILE 0.25
/* Functions with fewer samples, on both sides together, are summed for the reference. */
#define LEAST_REFERENCE_SAMPLES 200

/* One side's samples of a name, or of the total. */
struct sum {
	struct pp_amount amount;
	double batches[PP_MOST_BATCHES];
};

/* A part of the program whose change of cost hints at a change of the machine's speed. */
struct reference {
	const struct pp_cost *cost;
	double weight[PP_SIDES];
};

/* The work on one column. */
struct comparison {
	struct pp_report *const *reports;
	const struct pp_exposure *exposures;
	const struct pp_costs *costs;
	size_t column;
	struct pp_cost_column *result;
	struct sum (*sums)[PP_SIDES];
	/* What the weights are divided by: runs or seconds. */
	double extent[PP_SIDES];
	double batch_extent[PP_SIDES][PP_MOST_BATCHES];
	size_t batches[PP_SIDES];
	/* The names that have enough samples to be tested, and those that may reach the limit. */
	size_t tested;
	size_t large;
	/* One of the large names has become cheaper than any drift explains. */
	bool has_gain;
	/* From the greatest slowdown to the least. */
	OP_VECTOR(struct reference) references;
};

static void comparison_deinit(struct comparison *comparison)
{
	free(comparison->sums);
	op_vector_deinit(&comparison->references);
}

const char *pp_verdict_name(enum pp_verdict verdict)
{
	if (verdict == PP_VERDICT_UNDECIDED)
		return pp_finding_name(PP_TOO_LITTLE_DATA);
	return verdict == PP_VERDICT_PASS ? "pass" : "regression";
}

static const struct pp_event *event_of(const struct comparison *comparison, size_t side)
{
	return comparison->reports[side]->model->columns.items[comparison->column].event;
}

static const char *modes_of(const struct op_stored_event *event)
{
	if (event->kernel == event->user)
		return "";
	return event->kernel ? " in the kernel only" : " in user code only";
}

/* Without perf's modifiers of precision, and those of privilege, which modes_of() covers. */
static size_t length_of_name(const char *name)
{
	const char *colon = strrchr(name, ':');

	return colon && !colon[1 + strspn(colon + 1, "pPuk")] ? (size_t)(colon - name) :
								strlen(name);
}

/* Each recorder, and each version of perf, has its own default for CPU time. */
static bool counts_the_same(const struct pp_event *old, const struct pp_event *current)
{
	const char *was = old->stored->name, *is = current->stored->name;

	if (old->stored->timed && current->stored->timed && !pp_event_is_waiting(old) &&
	    !pp_event_is_waiting(current))
		return true;
	return length_of_name(was) == length_of_name(is) && !strncmp(was, is, length_of_name(is));
}

static struct op_error *require_same_event(const struct comparison *comparison)
{
	const struct op_stored_event *was = event_of(comparison, PP_OLD)->stored;
	const struct op_stored_event *is = event_of(comparison, PP_CURRENT)->stored;

	if (counts_the_same(event_of(comparison, PP_OLD), event_of(comparison, PP_CURRENT)) &&
	    !strcmp(modes_of(was), modes_of(is)) && was->unit_mask == is->unit_mask)
		return NULL;
	return op_error_create(
		OP_ERROR_INVALID,
		"costs cannot be compared, as the old profile counted %s%s and the new one %s%s%s; record both with the same event and the same privilege",
		was->name, modes_of(was), is->name, modes_of(is),
		was->unit_mask == is->unit_mask ? "" : ", with another unit mask");
}

static void describe_side(struct comparison *comparison, size_t side)
{
	const struct pp_exposure *exposure = &comparison->exposures[side];
	struct pp_cost_side *result = &comparison->result->sides[side];
	bool per_run = comparison->costs->per_run;

	for (size_t batch = 0; batch < exposure->batches; batch++) {
		struct pp_extent extent = exposure->extents[comparison->column][batch];

		result->runs += extent.runs;
		result->seconds += extent.seconds;
		/* Each run of a command has the same phases, so those are no noise. */
		if (per_run && !exposure->batches_are_runs)
			continue;
		comparison->batch_extent[side][batch] = per_run ? extent.runs : extent.seconds;
		comparison->batches[side] += comparison->batch_extent[side][batch] > 0;
	}
	comparison->extent[side] = per_run ? result->runs : result->seconds;
	comparison->result->is_repeated &=
		exposure->batches_are_runs && comparison->batches[side] > 1;
	result->lost =
		pp_lost_fraction(comparison->reports[side]->model, event_of(comparison, side));
	result->unfinished = per_run && exposure->unfinished;
	result->has_gaps = exposure->has_gaps;
	comparison->result->is_incomplete |=
		result->lost > PP_HEAVY_LOSS || result->unfinished || result->has_gaps;
}

static void add_to(struct sum *sum, const struct pp_sample *sample, uint32_t batch)
{
	pp_amount_add(&sum->amount, sample->amount);
	sum->batches[batch] += (double)sample->amount.weight;
}

static struct op_error *sum_side(struct comparison *comparison, size_t side)
{
	struct pp_report *report = comparison->reports[side];

	op_vector_for_each(sample, &report->model->samples) {
		struct pp_symbol *symbol = sample->place->symbol;
		uint32_t batch = comparison->exposures[side].batch_of[sample->period];
		struct pp_row *row;

		if (sample->column != comparison->column ||
		    (symbol->excluded && !report->has_totals))
			continue;
		OP_TRY(pp_report_row(report, &report->rows, sample, symbol, false, &row));
		add_to(&comparison->sums[0][side], sample, batch);
		add_to(&comparison->sums[row->name_id][side], sample, batch);
	}
	for (size_t name = 0; name < comparison->costs->count; name++)
		comparison->result->costs[name].weight[side] =
			(double)comparison->sums[name][side].amount.weight /
			comparison->extent[side];
	return NULL;
}

static double in_points(const struct comparison *comparison, double weight)
{
	return 100 * weight / comparison->result->costs->weight[PP_OLD];
}

static double samples_of(const struct comparison *comparison, size_t name)
{
	const struct sum *sums = comparison->sums[name];

	return (double)sums[PP_OLD].amount.samples + (double)sums[PP_CURRENT].amount.samples;
}

static bool is_large(const struct comparison *comparison, const struct pp_cost *cost)
{
	return in_points(comparison, cost->weight[PP_OLD] + cost->weight[PP_CURRENT]) >
	       comparison->costs->limit;
}

/* The sampling variance of the growth. Only parts of an event's weight are binomial. */
static double sampling_variance(const struct comparison *comparison, size_t name)
{
	const struct pp_cost *cost = &comparison->result->costs[name];
	double mean = (cost->weight[PP_OLD] + cost->weight[PP_CURRENT]) / 2;
	double variance = 0, share = 0;

	for (size_t side = 0; side < PP_SIDES; side++)
		share += pp_share(comparison->sums[name][side].amount,
				  event_of(comparison, side)->recorded) /
			 (100 * PP_SIDES);
	for (size_t side = 0; side < PP_SIDES; side++) {
		struct pp_amount amount = comparison->sums[name][side].amount;

		if (!amount.samples)
			amount = event_of(comparison, side)->recorded;

		double step =
			(double)amount.weight / (double)amount.samples / comparison->extent[side];

		variance += mean * step * fmax(1 - share, 0) +
			    step * step * comparison->result->sides[side].runs / 4;
	}
	return variance;
}

/*
 * The variance of the growth between batches. If nothing has changed, both sides vary alike, so
 * their variances are pooled. That also lets a side of several runs speak for a side of one.
 */
static struct pp_spread batch_spread(const struct comparison *comparison, size_t name)
{
	double separate = 0, pooled = 0, freedom = 0, scale = 0;

	for (size_t side = 0; side < PP_SIDES; side++) {
		const double *extents = comparison->batch_extent[side];
		double weight = comparison->result->costs[name].weight[side];
		double extent = comparison->extent[side];
		double residuals[PP_MOST_BATCHES];
		size_t count = 0;

		for (size_t batch = 0; batch < PP_MOST_BATCHES; batch++) {
			if (extents[batch] > 0)
				residuals[count++] = (comparison->sums[name][side].batches[batch] -
						      weight * extents[batch]) /
						     extent;
		}

		struct pp_spread spread = pp_spread_of(
			residuals, count, !comparison->exposures[side].batches_are_runs);

		separate += spread.variance;
		pooled += spread.variance * extent * spread.freedom;
		freedom += spread.freedom;
		scale += 1 / extent;
	}
	return (struct pp_spread){ freedom ? fmax(separate, scale * pooled / freedom) : 0,
				   freedom };
}

static double slowdown_of(const struct reference *reference)
{
	return reference->weight[PP_CURRENT] / reference->weight[PP_OLD];
}

static int compare_references(const void *left, const void *right)
{
	return OP_COMPARE(slowdown_of(right), slowdown_of(left));
}

static struct op_error *find_references(struct comparison *comparison)
{
	struct reference small = { 0 };

	for (size_t name = 1; name < comparison->costs->count; name++) {
		const struct pp_cost *cost = &comparison->result->costs[name];
		struct reference own = { cost, { cost->weight[0], cost->weight[1] } };

		if (samples_of(comparison, name) < LEAST_REFERENCE_SAMPLES &&
		    !(is_large(comparison, cost) &&
		      samples_of(comparison, name) >= PP_LEAST_COMPARED_SAMPLES)) {
			for (size_t side = 0; side < PP_SIDES; side++)
				small.weight[side] += cost->weight[side];
		} else if (own.weight[PP_OLD] > 0 && own.weight[PP_CURRENT] > 0) {
			OP_TRY(op_vector_push(&comparison->references, own));
		}
	}
	if (small.weight[PP_OLD] > 0)
		OP_TRY(op_vector_push(&comparison->references, small));
	op_vector_sort(&comparison->references, compare_references);
	return NULL;
}

/* How many times slower the machine may have become, to judge by the rest of the program. */
static double machine_slowdown(const struct comparison *comparison, const struct pp_cost *cost)
{
	const struct pp_cost *total = comparison->result->costs;
	double others = total->weight[PP_OLD] - cost->weight[PP_OLD], passed = 0;

	if (others < LEAST_REFERENCE * total->weight[PP_OLD])
		return INFINITY;
	op_vector_for_each(reference, &comparison->references) {
		passed += reference->cost == cost ? 0 : reference->weight[PP_OLD];
		if (passed >= REFERENCE_QUANTILE * others)
			return fmax(slowdown_of(reference), 1);
	}
	return INFINITY;
}

/* The fraction by which the machine alone may have changed the cost. */
static double drift_of(const struct comparison *comparison, const struct pp_cost *cost,
		       struct pp_spread batches)
{
	const struct pp_cost_column *result = comparison->result;

	if (result->is_repeated && comparison->costs->alternate)
		return MACHINE_DRIFT *
		       sqrt((1 / result->sides[PP_OLD].runs + 1 / result->sides[PP_CURRENT].runs) /
			    2);

	double seconds = result->sides[PP_OLD].seconds + result->sides[PP_CURRENT].seconds;

	if (result->is_repeated || cost->points <= 0 ||
	    (batches.freedom >= PP_LEAST_FREEDOM && seconds >= LEAST_SECONDS))
		return MACHINE_DRIFT;
	/* A busy machine adds to the total, unless an improvement happens to hide that. */
	if (comparison->has_gain || fabs(result->costs->points) > STEADY_TOTAL * cost->points)
		return SINGLE_RUN_DRIFT;
	return MACHINE_DRIFT;
}

/* Whether the change stands, with the sampling noise `margin`, however the machine has changed. */
static bool outlasts_machine(const struct comparison *comparison, const struct pp_cost *cost,
			     double margin, double drift)
{
	double expected = cost->weight[PP_OLD];

	if (!comparison->result->is_repeated && cost->points > 0 && expected > 0)
		expected *= machine_slowdown(comparison, cost);

	double change = copysign(1, cost->points) * (cost->weight[PP_CURRENT] - expected);

	return in_points(comparison, change - hypot(margin, drift * expected)) >
	       comparison->result->lost_points;
}

/*
 * Only growth raises an alarm, which halves these two-sided chances. So the totals have one half
 * of PP_CHANCE, and the names that could reach the limit share the other.
 */
static double chance_for(const struct comparison *comparison, const struct pp_cost *cost)
{
	size_t tests = is_large(comparison, cost) ? comparison->large : comparison->tested;

	return PP_CHANCE / (double)(comparison->reports[PP_CURRENT]->columns *
				    (cost->row ? OP_MAX(tests, 1) : 1));
}

static double margin_of(struct pp_spread spread, double chance)
{
	return pp_student_limit((unsigned int)spread.freedom, chance) * sqrt(spread.variance);
}

static void judge(const struct comparison *comparison, size_t name)
{
	struct pp_cost *cost = &comparison->result->costs[name];
	struct pp_spread sampling = { sampling_variance(comparison, name), PP_NORMAL_FREEDOM };
	struct pp_spread batches = batch_spread(comparison, name);
	double chance = chance_for(comparison, cost), limit = comparison->costs->limit;
	double lost = comparison->result->lost_points;
	double margin = fmax(margin_of(sampling, chance), margin_of(batches, chance));

	cost->points = in_points(comparison, cost->weight[PP_CURRENT] - cost->weight[PP_OLD]);
	cost->lacks_samples = margin_of(sampling, PP_CHANCE) >= margin_of(batches, PP_CHANCE);
	cost->noise =
		lost + in_points(comparison,
				 margin_of(cost->lacks_samples ? sampling : batches, PP_CHANCE));
	cost->finding = fmax(fabs(cost->points), cost->noise) > limit ? PP_TOO_LITTLE_DATA :
									PP_WITHIN_NOISE;
	if (comparison->result->is_incomplete) {
		cost->finding = PP_TOO_LITTLE_DATA;
		return;
	}
	if (samples_of(comparison, name) < PP_LEAST_COMPARED_SAMPLES ||
	    fabs(cost->points) <= lost + in_points(comparison, margin))
		return;
	if (outlasts_machine(comparison, cost, margin_of(sampling, chance),
			     drift_of(comparison, cost, batches)))
		cost->finding = cost->points > 0 ? PP_GREW : PP_SHRANK;
	else
		cost->may_be_machine = true;
}

/* The lost samples may have been anywhere, but the selection had only its share of them. */
static void weigh_losses(struct comparison *comparison)
{
	struct pp_cost_column *result = comparison->result;

	for (size_t side = 0; side < PP_SIDES; side++)
		result->lost_points += in_points(
			comparison, result->costs->weight[side] * result->sides[side].lost /
					    (1 - result->sides[side].lost));
}

static void survey_names(struct comparison *comparison)
{
	for (size_t name = 1; name < comparison->costs->count; name++) {
		const struct pp_cost *cost = &comparison->result->costs[name];

		if (samples_of(comparison, name) < PP_LEAST_COMPARED_SAMPLES)
			continue;
		comparison->tested++;
		if (!is_large(comparison, cost))
			continue;
		comparison->large++;
		comparison->has_gain |=
			cost->weight[PP_CURRENT] < cost->weight[PP_OLD] / (1 + SINGLE_RUN_DRIFT);
	}
}

static struct op_error *compare_column(struct pp_report *const reports[PP_SIDES],
				       const struct pp_exposure *exposures, size_t column)
{
	struct pp_report *report = reports[PP_CURRENT];
	const struct pp_costs *costs = report->costs;
	struct pp_cost_column *result = &costs->columns[column];
	OP_SCOPED(comparison_deinit)
	struct comparison comparison = { .reports = reports,
					 .exposures = exposures,
					 .costs = costs,
					 .column = column,
					 .result = result,
					 .sums = calloc(costs->count, sizeof(*comparison.sums)) };

	result->costs = op_arena_allocate(&report->arena, costs->count * sizeof(struct pp_cost));
	if (!result->costs || !comparison.sums)
		return op_error_no_memory();
	OP_TRY(require_same_event(&comparison));
	op_vector_for_each(row, &report->rows.all)
		result->costs[(*row)->name_id].row = *row;
	result->is_repeated = true;
	for (size_t side = 0; side < PP_SIDES; side++) {
		describe_side(&comparison, side);
		OP_TRY(sum_side(&comparison, side));
	}
	/* Noise is in points of the old total, so without one no change can be judged. */
	if (reports[PP_OLD]->model->columns.items[column].is_filler) {
		for (size_t name = 0; name < costs->count; name++) {
			result->costs[name].noise = NAN;
			result->costs[name].finding = PP_TOO_LITTLE_DATA;
		}
		return NULL;
	}
	if (!isnormal(result->costs->weight[PP_OLD]) ||
	    !isfinite(result->costs->weight[PP_CURRENT]))
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"no cost of %s is left to compare with; choose another event with event:",
			event_of(&comparison, PP_OLD)->stored->name);
	weigh_losses(&comparison);
	OP_TRY(find_references(&comparison));
	survey_names(&comparison);
	/* The total comes first, as each name's drift depends on it. */
	for (size_t name = 0; name < costs->count; name++)
		judge(&comparison, name);
	return NULL;
}

struct op_error *pp_costs_measure(struct pp_report *const reports[PP_SIDES],
				  const struct pp_specs *specs, double limit)
{
	struct pp_exposure exposures[PP_SIDES] = { 0 };
	struct pp_exposure *old = &exposures[PP_OLD], *current = &exposures[PP_CURRENT];
	struct pp_report *report = reports[PP_CURRENT];

	OP_TRY(pp_exposure_init(old, reports[PP_OLD], &specs->old));
	OP_TRY(pp_exposure_init(current, report, &specs->current));

	struct pp_costs costs = {
		.limit = limit,
		.per_run = !old->open_ended && !current->open_ended,
		.alternate = old->first_start <= current->last_start &&
			     current->first_start <= old->last_start,
		.count = report->names + 1,
		.columns = op_arena_allocate(&report->arena,
					     report->columns * sizeof(struct pp_cost_column)),
	};

	if (!costs.per_run && (old->timeless || current->timeless))
		return op_error_create(
			OP_ERROR_INVALID,
			"costs cannot be compared per second, as the %s profile does not say how long it was recorded; record it again, or compare shares with --confidence",
			old->timeless ? "old" : "new");
	report->costs = op_arena_copy(&report->arena, &costs, sizeof(costs));
	if (!costs.columns || !report->costs)
		return op_error_no_memory();
	for (size_t column = 0; column < report->columns; column++)
		OP_TRY(compare_column(reports, exposures, column));
	return NULL;
}
