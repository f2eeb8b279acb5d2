// SPDX-License-Identifier: GPL-2.0-or-later
/* global shareInterval */
/* exported Selected */

// In seconds. The periods' times are rounded.
const TIME_TOLERANCE = 1e-6;

// One side's samples of one event, in the periods from `from` up to `to`.
class Selected {
	constructor(profile, side, columnIndex, [from, to]) {
		Object.assign(this, { profile, side, from, to, column: side.about.columns[columnIndex] });
		this.isWhole = to - from === side.periods.length;
		this.sumNodes();
		this.sumFunctions();
		// What the table ranks by. Every wait ends in the scheduler, so there "self" says nothing.
		this.own = this.column.waiting ? this.chargeWaits() : this.self;
		this.assignBatches();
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

	// Each wait goes to the last function of its stack that has the highest rank.
	chargeWaits() {
		const { tree: { size, parent, function: ids }, functions, waitRanks } = this.profile;
		const ranks = Uint8Array.from(functions, fn => (fn.isGroup ? 0 : waitRanks[fn.id]));
		const payers = new Int32Array(size);
		const charged = new Float64Array(functions.length);
		for (let node = 1; node < size; node++) {
			const above = payers[parent[node]];
			payers[node] = parent[node] && ranks[above] > ranks[ids[node]] ? above : ids[node];
			charged[payers[node]] += this.before[node + 1] - this.before[node];
		}
		return charged;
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

	// Whether each period starts a step, by the rule of group() in pp/load/periods.c.
	findSteps(periods) {
		if (this.isWhole)
			return periods.map(period => !period.joins);
		const taken = periods.reduce((sum, { start, end }) => sum + end - start, 0);
		let first = null;
		return periods.map(period => {
			if (first?.run !== period.run ||
				period.start - first.start + TIME_TOLERANCE >= taken / this.profile.mostSteps)
				first = period;
			return first === period;
		});
	}

	// A session without a selected sample has no periods.
	assignBatches() {
		const periods = this.side.periods.slice(this.from, this.to);
		this.isOneSession = periods[0].session === periods.at(-1).session;
		const starts = this.isOneSession ? this.findSteps(periods) :
			periods.map((period, i) => period.session !== periods[i - 1]?.session);
		const parts = starts.filter(Boolean).length;
		let part = -1;
		this.batches = Math.min(parts, this.profile.mostBatches);
		this.batchOf = starts.map(isStart => Math.floor((part += isStart) * this.batches / parts));
	}

	batch(weights) {
		const batches = new Array(this.batches).fill(0);
		this.batchOf.forEach((batch, i) => {
			batches[batch] += weights[this.from + i];
		});
		return batches;
	}

	// An amount, with its share and the two ends of its interval.
	measure(spans) {
		const amount = this.sumUp(spans);
		const share = this.share(amount.weight);
		const residuals = this.batch(amount.periods)
			.map((weight, i) => (weight - share * this.wholeBatches[i]) / this.weight)
			.filter((_, i) => this.wholeBatches[i] > 0);
		const ends = shareInterval(share, this.all.samples, residuals, this.isOneSession,
			this.profile.limits);
		return { ...amount, share, ...ends };
	}
}
