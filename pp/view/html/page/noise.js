// SPDX-License-Identifier: GPL-2.0-or-later
// The intervals of pp/analyze/noise.c, for any range of time. A test holds the two to each other.
/* exported shareInterval */

const LEAST_FOR_CORRELATION = 4;
const MOST_CORRELATION = 0.8;

// `residuals` has, for each batch, how far it lies from the share.
function spreadOf(residuals, inSequence) {
	const count = residuals.length;
	const squares = residuals.reduce((sum, residual) => sum + residual * residual, 0);
	if (count < 2 || squares <= 0)
		return { variance: 0, freedom: 1 };
	const variance = squares * count / (count - 1);
	if (count < LEAST_FOR_CORRELATION || !inSequence)
		return { variance, freedom: count - 1 };
	const products = residuals.slice(1).reduce((sum, later, i) => sum + later * residuals[i], 0);
	const correlation = Math.min(Math.max(products / squares + 1 / count, 0), MOST_CORRELATION);
	const inflation = (1 + correlation) / (1 - correlation);
	return { variance: variance * inflation, freedom: Math.max(count / inflation - 1, 2) };
}

// `limits` is Student's t by degrees of freedom.
function shareInterval(share, samples, residuals, inSequence, limits) {
	if (!samples)
		return { low: 0, high: 1 };
	const { variance, freedom } = spreadOf(residuals, inSequence);
	const binomial = share * (1 - share) / samples;
	const excess = Math.max(variance - binomial, 0);
	const combined = excess > 0 ? freedom * ((binomial + excess) / excess) ** 2 : Infinity;
	const limit = limits[Math.floor(Math.min(combined, limits.length - 1))];
	const independent = binomial > 0 ? share * (1 - share) / (binomial + excess) : samples;
	const pull = limit * limit / independent;
	const reach = Math.sqrt(pull * share * (1 - share) + pull * pull / 4);
	return {
		low: Math.max((share + pull / 2 - reach) / (1 + pull), 0),
		high: Math.min((share + pull / 2 + reach) / (1 + pull), 1),
	};
}
