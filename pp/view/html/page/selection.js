// SPDX-License-Identifier: GPL-2.0-or-later
/* global shareInterval */
/* exported Selected */

// One side's samples of one event, in the periods from `from` up to `to`.
class Selected {
	constructor(profile, side, columnIndex, [from, to]) {
		Object.assign(this, { profile, side, from, to, column: side.about.columns[columnIndex] });
		this.isWhole = to - from === side.periods.length;
		this.sumNodes();
		this.sumFunctions();
		this.all = this.sumUp([0, profile.tree.size]);
		this.wholeBatches = this.batch(this.all.periods);
	}

	sumNodes() {
		const { first, period, weight } = this.column.records;
		const { from, to } = this;
		const before = this.before = new Float64Array(first.length);
		for (let node = 1, record = 0, sum = 0; node < first.length; node++) {
			for (; record < first[node]; record++)
				sum += period[record] >= from && period[record] < to ? weight[record] : 0;
			before[node] = sum;
		}
		this.weight = before[first.length - 1];
	}

	sumFunctions() {
		const { tree: { size, end, function: ids }, functions } = this.profile;
		const before = this.before;
		const covered = new Int32Array(functions.length);
		const self = this.self = new Float64Array(functions.length);
		const total = this.total = new Float64Array(functions.length);
		for (let node = 1; node < size; node++) {
			const id = ids[node];
			self[id] += before[node + 1] - before[node];
			if (node >= covered[id]) {
				covered[id] = end[node];
				total[id] += before[covered[id]] - before[node];
			}
		}
	}

	share(weight) {
		return this.weight ? weight / this.weight : 0;
	}

	weightOf(spans) {
		let weight = 0;
		for (let i = 0; i < spans.length; i += 2)
			weight += this.before[spans[i + 1]] - this.before[spans[i]];
		return weight;
	}

	// `periods` has the weight of every period, also of those outside the range. Only the set of
	// all samples starts at the root.
	sumUp(spans) {
		if (this.all && spans[0] === 0)
			return this.all;
		const { first, period, samples, weight } = this.column.records;
		const { from, to } = this;
		const periods = new Float64Array(this.side.periods.length);
		let count = 0;
		for (let i = 0; i < spans.length; i += 2) {
			for (let record = first[spans[i]], end = first[spans[i + 1]]; record < end; record++) {
				periods[period[record]] += weight[record];
				count += period[record] >= from && period[record] < to ? samples[record] : 0;
			}
		}
		return { periods, samples: count, weight: this.weightOf(spans) };
	}

	// A session without a selected sample has no periods.
	get sessions() {
		const periods = this.side.periods.slice(this.from, this.to);
		return [...new Set(periods.map(period => period.session))];
	}

	batch(weights) {
		const { periods } = this.side;
		const { sessions } = this;
		const bySession = sessions.length > 1;
		const parts = bySession ? sessions.length : this.to - this.from;
		const batches = new Array(Math.min(parts, this.profile.mostBatches)).fill(0);
		for (let i = this.from; i < this.to; i++) {
			const part = bySession ? sessions.indexOf(periods[i].session) : i - this.from;
			batches[Math.floor(part * batches.length / parts)] += weights[i];
		}
		return batches;
	}

	// An amount, with its share and the two ends of its interval.
	measure(spans) {
		const amount = this.sumUp(spans);
		const share = this.share(amount.weight);
		const residuals = this.batch(amount.periods)
			.map((weight, i) => (weight - share * this.wholeBatches[i]) / this.weight)
			.filter((_, i) => this.wholeBatches[i] > 0);
		const ends = shareInterval(share, this.all.samples, residuals, this.sessions.length === 1,
			this.profile.limits);
		return { ...amount, share, ...ends };
	}
}
