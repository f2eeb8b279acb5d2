// SPDX-License-Identifier: GPL-2.0-or-later
/* pp/html/page/noise.js makes the same intervals for a range that is chosen on the page. */
#include "pp/model/noise.h"

#include <math.h>

#include "cli/message.h"

/* Fewer batches tell nothing of how one follows another. */
#define LEAST_FOR_CORRELATION 4
#define MOST_CORRELATION 0.8
/* On both sides together. Fewer can hardly be significant, and would only dull the test. */
#define LEAST_COMPARED_SAMPLES 10

/* One side's share, as a fraction, and what its batches say of its variance. */
struct spread {
	double share;
	double samples;
	double variance;
	double freedom;
};

/* The sum of variances, and Satterthwaite's term for how uncertain that sum is. */
struct noise {
	double variance;
	double doubt;
};

/* The chance that |t| < sqrt(freedom) * tan(angle), as a finite series. */
static double student_within(unsigned int freedom, double angle)
{
	double term = freedom % 2 ? cos(angle) : 1;
	double sum = 0;

	for (unsigned int power = freedom % 2; power + 2 <= freedom; power += 2) {
		sum += term;
		term *= cos(angle) * cos(angle) * (power + 1) / (power + 2);
	}
	return freedom % 2 ? (angle + sin(angle) * sum) * M_2_PI : sin(angle) * sum;
}

double pp_student_limit(unsigned int freedom, double chance)
{
	/* A report asks for few values, many times over. */
	static struct {
		double chance;
		double limit;
	} known[PP_NORMAL_FREEDOM + 1];
	double low = 0, high = M_PI_2;

	freedom = OP_MIN(OP_MAX(freedom, 1), PP_NORMAL_FREEDOM);
	if (known[freedom].chance == chance)
		return known[freedom].limit;
	for (int step = 0; step < 60; step++) {
		double angle = (low + high) / 2;
		double limit = sqrt(freedom) * tan(angle);
		double within = freedom < PP_NORMAL_FREEDOM ? student_within(freedom, angle) :
							      erf(limit * M_SQRT1_2);

		*(within < 1 - chance ? &low : &high) = angle;
		known[freedom].limit = limit;
	}
	known[freedom].chance = chance;
	return known[freedom].limit;
}

/* `tallies` is NULL for a row that the side lacks. */
static struct spread measure(const struct pp_model *model, const struct pp_tally *tallies,
			     const struct pp_tally *whole, size_t column)
{
	struct spread spread = { .samples = (double)whole[column].samples, .freedom = 1 };
	double weight = (double)whole[column].weight;
	double squares = 0, products = 0, previous = 0, batches = 0;

	if (!tallies || !weight)
		return spread;
	spread.share = OP_MIN((double)tallies[column].weight / weight, 1);
	for (size_t batch = 0; batch < model->batches; batch++) {
		size_t at = pp_batch_index(model, batch, column);
		double residual =
			((double)tallies[at].weight - spread.share * (double)whole[at].weight) /
			weight;

		if (!whole[at].weight)
			continue;
		batches++;
		squares += residual * residual;
		products += residual * previous;
		previous = residual;
	}
	if (batches < 2 || squares <= 0)
		return spread;
	spread.variance = squares * batches / (batches - 1);
	spread.freedom = batches - 1;
	if (batches >= LEAST_FOR_CORRELATION && model->sampled_sessions == 1) {
		/* Without the added term, independent batches would seem to alternate. */
		double correlation =
			fmin(fmax(products / squares + 1 / batches, 0), MOST_CORRELATION);
		double inflation = (1 + correlation) / (1 - correlation);

		spread.variance *= inflation;
		spread.freedom = fmax(batches / inflation - 1, 2);
	}
	return spread;
}

/* The binomial part of a variance is known. Only what exceeds it rests on the few batches. */
static void add_noise(struct noise *noise, struct spread spread, double share)
{
	double binomial = share * (1 - share) / spread.samples;
	double excess = fmax(spread.variance - binomial, 0);

	noise->variance += binomial + excess;
	noise->doubt += excess * excess / spread.freedom;
}

static double limit_for(struct noise noise, double chance)
{
	double freedom = noise.doubt > 0 ? noise.variance * noise.variance / noise.doubt : INFINITY;

	return pp_student_limit((unsigned int)fmin(freedom, PP_NORMAL_FREEDOM), chance);
}

struct pp_interval pp_share_interval(const struct pp_model *model, const struct pp_tally *tallies,
				     const struct pp_tally *whole, size_t column)
{
	struct spread spread = measure(model, tallies, whole, column);
	double share = spread.share;
	struct noise noise = { 0 };

	if (!spread.samples)
		return (struct pp_interval){ 0, 100 };
	add_noise(&noise, spread, share);

	/* Wilson's interval, for as many independent samples as would have this variance. */
	double limit = limit_for(noise, PP_CHANCE);
	double independent =
		share > 0 && share < 1 ? share * (1 - share) / noise.variance : spread.samples;
	double pull = limit * limit / independent;
	double reach = sqrt(pull * share * (1 - share) + pull * pull / 4);

	return (struct pp_interval){ 100 * fmax((share + pull / 2 - reach) / (1 + pull), 0),
				     100 * fmin((share + pull / 2 + reach) / (1 + pull), 1) };
}

static bool is_compared(const struct pp_row *row, size_t column)
{
	return row->other_whole &&
	       row->tallies[column].samples +
			       (row->before ? row->before->tallies[column].samples : 0) >=
		       LEAST_COMPARED_SAMPLES;
}

static void count_in_rows(struct pp_report *report, const struct pp_rows *rows)
{
	op_vector_for_each(row, &rows->all) {
		for (size_t column = 0; column < report->columns; column++)
			report->comparisons += is_compared(*row, column);
	}
}

void pp_report_count_comparisons(struct pp_report *report)
{
	report->comparisons = 0;
	count_in_rows(report, &report->rows);
	op_vector_for_each(row, &report->rows.all) {
		for (size_t role = 0; role < PP_ROLES; role++)
			count_in_rows(report, &(*row)->below[role]);
	}
}

/* What a longer recording would give, if it went on as it began. */
static struct spread lengthen(struct spread spread, double times)
{
	double batches = fmin((spread.freedom + 1) * times, PP_MOST_BATCHES);

	return (struct spread){ spread.share, spread.samples * times, spread.variance / times,
				fmax(batches - 1, spread.freedom) };
}

bool pp_row_difference(const struct pp_report *report, const struct pp_row *row, size_t column,
		       double times, struct pp_difference *difference)
{
	const struct pp_row *old = row->gone ? row : row->before;
	struct noise noise = { 0 };

	if (!row->other_whole)
		return false;

	struct spread was = lengthen(measure(report->old->model, old ? old->tallies : NULL,
					     old ? old->whole : row->other_whole, column),
				     times);
	struct spread is = lengthen(measure(report->model, row->gone ? NULL : row->tallies,
					    row->gone ? row->other_whole : row->whole, column),
				    times);

	if (!was.samples || !is.samples)
		return false;

	/* One sample more of each kind keeps a share of 0 or 100% from seeming exact. */
	double pooled = (was.share * was.samples + is.share * is.samples + 1) /
			(was.samples + is.samples + 2);
	double chance = PP_CHANCE / (double)OP_MAX(report->comparisons, 1);

	add_noise(&noise, was, pooled);
	add_noise(&noise, is, pooled);
	difference->before = 100 * was.share;
	difference->after = 100 * is.share;
	/* Counts move in whole steps, so half of one is added for each side. */
	difference->noise = 100 * (limit_for(noise, chance) * sqrt(noise.variance) +
				   0.5 / was.samples + 0.5 / is.samples);
	difference->significant = is_compared(row, column) &&
				  fabs(difference->after - difference->before) > difference->noise;
	return true;
}

bool pp_row_changed(const struct pp_report *report, const struct pp_row *row, size_t column)
{
	struct pp_difference difference;

	return pp_row_difference(report, row, column, 1, &difference) && difference.significant;
}

void pp_noise_explain(const struct pp_model *model)
{
	if (model->sampled_sessions == 1 && model->batches < LEAST_FOR_CORRELATION)
		cli_note(
			"%s has %s to show how its shares vary, so the noise may be larger than stated; record for 10 seconds or more, or name several sessions",
			model->periods.items[0].session->folder,
			model->periods.items[0].session->legacy ? "no time line" :
								  "too few seconds");
}
