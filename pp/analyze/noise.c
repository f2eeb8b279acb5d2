// SPDX-License-Identifier: GPL-2.0-or-later
/* pp/view/html/page/noise.js makes the same intervals for a range that is chosen on the page. */
#include "pp/analyze/noise.h"

#include <math.h>

#include "cli/message.h"
#include "libop/store/loss.h"

/* Fewer batches tell nothing of how one follows another. */
#define LEAST_FOR_CORRELATION 4
#define MOST_CORRELATION 0.8
/* In points. A change that may be larger than the first, or than both others, is not small. */
#define LARGE_CHANGE 5.0
#define NOTABLE_CHANGE 1.0
#define NOTABLE_PART_OF_SHARE 0.5
/* In points. One burst of interrupts or page faults moves a short recording's shares this far. */
#define BURST 0.5
/* How many results pp_student_limit() keeps for each degree of freedom. */
#define KNOWN_CHANCES 4

/* One side's share, as a fraction, and what its batches say of its variance. */
struct estimate {
	double share;
	double samples;
	struct pp_spread spread;
};

/* The sum of variances, and Satterthwaite's term for how uncertain that sum is. */
struct noise {
	double variance;
	double uncertainty;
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
	static struct known {
		double chance;
		double limit;
	} all[PP_NORMAL_FREEDOM + 1][KNOWN_CHANCES];
	double low = 0, high = M_PI_2;

	freedom = OP_MIN(OP_MAX(freedom, 1), PP_NORMAL_FREEDOM);

	struct known *known = all[freedom];

	for (size_t i = 0; i < KNOWN_CHANCES; i++) {
		if (known[i].chance == chance)
			return known[i].limit;
	}
	memmove(known + 1, known, (KNOWN_CHANCES - 1) * sizeof(*known));
	for (int step = 0; step < 60; step++) {
		double angle = (low + high) / 2;
		double limit = sqrt(freedom) * tan(angle);
		double within = freedom < PP_NORMAL_FREEDOM ? student_within(freedom, angle) :
							      erf(limit * M_SQRT1_2);

		*(within < 1 - chance ? &low : &high) = angle;
		known->limit = limit;
	}
	known->chance = chance;
	return known->limit;
}

struct pp_spread pp_spread_of(const double *residuals, size_t count, bool in_sequence)
{
	double squares = 0, products = 0, batches = (double)count;

	if (count < 2)
		return (struct pp_spread){ 0, 0 };
	for (size_t i = 0; i < count; i++) {
		squares += residuals[i] * residuals[i];
		products += i ? residuals[i] * residuals[i - 1] : 0;
	}

	struct pp_spread spread = { squares * batches / (batches - 1), batches - 1 };

	if (count >= LEAST_FOR_CORRELATION && in_sequence && squares > 0) {
		/* Without the added term, independent batches would seem to alternate. */
		double correlation =
			fmin(fmax(products / squares + 1 / batches, 0), MOST_CORRELATION);
		double inflation = (1 + correlation) / (1 - correlation);

		spread.variance *= inflation;
		spread.freedom = fmax(batches / inflation - 1, 2);
	}
	return spread;
}

/* `amounts` is NULL for a row that the side lacks. */
static struct estimate measure(const struct pp_model *model, const struct pp_amount *amounts,
			       const struct pp_amount *whole, size_t column)
{
	struct estimate estimate = { .samples = (double)whole[column].samples };
	double weight = (double)whole[column].weight;
	double residuals[PP_MOST_BATCHES];
	size_t count = 0;

	if (!amounts || !weight)
		return estimate;
	estimate.share = OP_MIN((double)amounts[column].weight / weight, 1);
	for (size_t batch = 0; batch < model->batches; batch++) {
		size_t at = pp_batch_index(model, batch, column);

		if (whole[at].weight)
			residuals[count++] = ((double)amounts[at].weight -
					      estimate.share * (double)whole[at].weight) /
					     weight;
	}
	estimate.spread = pp_spread_of(residuals, count, model->sampled_sessions == 1);
	return estimate;
}

/* The binomial part of a variance is known. Only what exceeds it rests on the few batches. */
static void add_noise(struct noise *noise, struct estimate estimate, double share)
{
	double binomial = share * (1 - share) / estimate.samples;
	double excess = fmax(estimate.spread.variance - binomial, 0);

	noise->variance += binomial + excess;
	noise->uncertainty += excess * excess / fmax(estimate.spread.freedom, 1);
}

static double limit_for(struct noise noise, double chance)
{
	double freedom = noise.uncertainty > 0 ?
				 noise.variance * noise.variance / noise.uncertainty :
				 INFINITY;

	return pp_student_limit((unsigned int)fmin(freedom, PP_NORMAL_FREEDOM), chance);
}

struct pp_interval pp_share_interval(const struct pp_model *model, const struct pp_amount *amounts,
				     const struct pp_amount *whole, size_t column)
{
	struct estimate estimate = measure(model, amounts, whole, column);
	double share = estimate.share;
	struct noise noise = { 0 };

	if (!estimate.samples)
		return (struct pp_interval){ 0, 100 };
	add_noise(&noise, estimate, share);

	/* Wilson's interval, for as many independent samples as would have this variance. */
	double limit = limit_for(noise, PP_CHANCE);
	double independent =
		share > 0 && share < 1 ? share * (1 - share) / noise.variance : estimate.samples;
	double pull = limit * limit / independent;
	double half_width = sqrt(pull * share * (1 - share) + pull * pull / 4);

	return (struct pp_interval){ 100 * fmax((share + pull / 2 - half_width) / (1 + pull), 0),
				     100 * fmin((share + pull / 2 + half_width) / (1 + pull), 1) };
}

static bool is_compared(const struct pp_row *row, size_t column)
{
	return row->other_whole &&
	       row->amounts[column].samples +
			       (row->before ? row->before->amounts[column].samples : 0) >=
		       PP_LEAST_COMPARED_SAMPLES;
}

static void count_in_rows(struct pp_report *report, const struct pp_rows *rows)
{
	op_vector_for_each(row, &rows->all) {
		for (size_t column = 0; column < report->columns; column++)
			report->comparisons += is_compared(*row, column);
	}
}

/* A loss whose event is not known is taken to have hit all events alike. */
double pp_lost_fraction(const struct pp_model *model, const struct pp_event *event)
{
	double own = 0, unknown = 0, all = 0;

	op_vector_for_each(each, &model->events)
		all += (double)(*each)->recorded.samples;
	op_vector_for_each(session, &model->sessions.all) {
		const struct op_profile *profile = session->profile;

		op_vector_for_each(loss, &profile->losses) {
			if (!strcmp(loss->cause, OP_LOSS_FILTERED))
				continue;
			if (loss->event == OP_NONE)
				unknown += (double)loss->samples;
			else if (!strcmp(profile->events.items[loss->event].name,
					 event->stored->name))
				own += (double)loss->samples;
		}
	}

	double kept = (double)event->recorded.samples;
	double lost = own + unknown * kept / all;

	return lost / (lost + kept);
}

static bool has_lost_heavily(const struct pp_model *model)
{
	op_vector_for_each(column, &model->columns) {
		if (pp_lost_fraction(model, column->event) > PP_HEAVY_LOSS)
			return true;
	}
	return false;
}

void pp_report_count_comparisons(struct pp_report *report)
{
	report->lost_heavily = report->old && (has_lost_heavily(report->model) ||
					       has_lost_heavily(report->old->model));
	report->comparisons = 0;
	count_in_rows(report, &report->rows);
	op_vector_for_each(row, &report->rows.all) {
		for (size_t role = 0; role < PP_ROLES; role++)
			count_in_rows(report, &(*row)->below[role]);
	}
}

const char *pp_finding_name(enum pp_finding finding)
{
	static const char *const names[] = { [PP_WITHIN_NOISE] = "within-noise",
					     [PP_TOO_LITTLE_DATA] = "too-little-data",
					     [PP_GREW] = "grew",
					     [PP_SHRANK] = "shrank" };

	return names[finding];
}

static enum pp_finding find(const struct pp_difference *difference, bool is_tested)
{
	double change = difference->after - difference->before;
	double notable = fmax(NOTABLE_PART_OF_SHARE * fmax(difference->before, difference->after),
			      NOTABLE_CHANGE);

	if (is_tested && fabs(change) > difference->noise)
		return change > 0 ? PP_GREW : PP_SHRANK;
	return fabs(change) + difference->noise > fmin(notable, LARGE_CHANGE) ? PP_TOO_LITTLE_DATA :
										PP_WITHIN_NOISE;
}

bool pp_row_difference(const struct pp_report *report, const struct pp_row *row, size_t column,
		       struct pp_difference *difference)
{
	const struct pp_row *old = row->gone ? row : row->before;
	struct noise noise = { 0 };

	if (!row->other_whole)
		return false;

	struct estimate was = measure(report->old->model, old ? old->amounts : NULL,
				      old ? old->whole : row->other_whole, column);
	struct estimate is = measure(report->model, row->gone ? NULL : row->amounts,
				     row->gone ? row->other_whole : row->whole, column);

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
	if (report->model->is_short || report->old->model->is_short)
		difference->noise = fmax(difference->noise, BURST);
	difference->finding = report->lost_heavily ? PP_TOO_LITTLE_DATA :
						     find(difference, is_compared(row, column));
	return true;
}

enum pp_finding pp_row_finding(const struct pp_report *report, const struct pp_row *row,
			       size_t column)
{
	struct pp_difference difference;

	return pp_row_difference(report, row, column, &difference) ? difference.finding :
								     PP_TOO_LITTLE_DATA;
}

void pp_noise_explain(const struct pp_model *model)
{
	if (model->sampled_sessions == 1 && model->is_short)
		cli_note(
			"%s has %s to show how its shares vary, so the noise may be larger than stated; record for 10 seconds or more, or name several sessions",
			pp_session_label(model->periods.items[0].session),
			model->periods.items[0].session->legacy ? "no time line" :
								  "too few seconds");
}
