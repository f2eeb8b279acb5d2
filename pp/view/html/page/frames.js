// SPDX-License-Identifier: GPL-2.0-or-later
// The two trees of a flame graph. A frame makes its children only when it is wide enough to show.
/* global lowerBound */
/* exported rootFrame */

// Nobody steps through more matches than this, and making their frames takes time.
const MOST_FOUND = 500;

function heaviest(nodes, weigh) {
	const weights = Float64Array.from(nodes, weigh);
	const least = weights.slice().sort()[Math.max(weights.length - MOST_FOUND, 0)];
	const indices = [];
	weights.forEach((weight, i) => weight && weight >= least && indices.push(i));
	return indices.sort((a, b) => weights[b] - weights[a]).slice(0, MOST_FOUND).map(i => nodes[i]);
}

// The part of `spans`, each of which is a single node, that lies from `start` up to `end`.
function spansBetween(spans, start, end) {
	const indexOf = node => lowerBound(spans, node + 1) & ~1;
	return spans.slice(indexOf(start), indexOf(end));
}

class Frame {
	// `fn` is null for the root. `spans` are the frame's samples.
	constructor(profile, parent, fn, spans) {
		Object.assign(this, { profile, parent, fn, spans, depth: parent ? parent.depth + 1 : 0 });
	}

	get children() {
		if (!this.made)
			this.made = this.makeChildren();
		return this.made;
	}

	// The frames from the root to this one.
	get line() {
		const frames = [];
		for (let frame = this; frame; frame = frame.parent)
			frames.push(frame);
		return frames.reverse();
	}

	// The functions that lead from the root to this frame.
	get path() {
		return this.line.slice(1).map(frame => frame.fn);
	}

	// Goes down `path` for as long as the selection has samples there.
	follow(path, selection) {
		let frame = this;
		for (const fn of path) {
			const child = frame.children.find(each => each.fn === fn);
			if (!child || (selection && !selection.weightOf(child.spans)))
				break;
			frame = child;
		}
		return frame;
	}
}

class CalleeFrame extends Frame {
	// Unless `only` is null, the tree has those samples alone.
	constructor(profile, parent, node, only) {
		const { tree, functions } = profile;
		super(profile, parent, node ? functions[tree.function[node]] : null,
			only ? spansBetween(only, node, tree.end[node]) : [node, tree.end[node]]);
		Object.assign(this, { node, only });
	}

	makeChildren() {
		const { end } = this.profile.tree;
		const children = [];
		for (let node = this.node + 1; node < end[this.node]; node = end[node])
			children.push(new CalleeFrame(this.profile, this, node, this.only));
		return children;
	}

	// For the root: the frames of `nodes`, widest first, and whether those are all.
	find(nodes, selection) {
		const { tree, functions } = this.profile;
		const found = heaviest(nodes, node => selection.weightOf(this.only ?
			spansBetween(this.only, node, tree.end[node]) : [node, tree.end[node]]));
		const frames = found.map(node => {
			const path = [];
			for (let at = node; at; at = tree.parent[at])
				path.push(functions[tree.function[at]]);
			return this.follow(path.reverse());
		});
		return { frames, isAll: found.length < MOST_FOUND };
	}
}

// Each span is one node that has samples, and `reached` says how far up its stack this frame is.
class CallerFrame extends Frame {
	makeChildren() {
		const { tree, functions } = this.profile;
		const children = new Map();
		this.reached.forEach((node, i) => {
			const next = this.parent ? tree.parent[node] : node;
			if (!next)
				return;
			const id = tree.function[next];
			let child = children.get(id);
			if (!child) {
				child = new CallerFrame(this.profile, this, functions[id], []);
				child.reached = [];
				children.set(id, child);
			}
			child.spans.push(this.spans[2 * i], this.spans[2 * i + 1]);
			child.reached.push(next);
		});
		return [...children.values()];
	}

	// As for callees. Of a stack with several of `nodes`, the innermost is found.
	find(nodes, selection) {
		const { tree, functions } = this.profile;
		const spans = tree.passingThrough(nodes);
		// An odd number of starts and ends lies at or before a node that is inside a span.
		const sampled = this.reached.filter(node => lowerBound(spans, node + 1) % 2);
		const weights = new Map();
		for (const node of heaviest(sampled, each => selection.weightOf([each, each + 1]))) {
			const path = [functions[tree.function[node]]];
			for (let at = node; nodes[lowerBound(nodes, at)] !== at; at = tree.parent[at])
				path.push(functions[tree.function[tree.parent[at]]]);
			const frame = this.follow(path);
			if (!weights.has(frame))
				weights.set(frame, selection.weightOf(frame.spans));
		}
		const found = [...weights.values()].reduce((sum, weight) => sum + weight, 0);
		return {
			frames: [...weights.keys()].sort((a, b) => weights.get(b) - weights.get(a)),
			isAll: found >= selection.weightOf(tree.endingAt(sampled)),
		};
	}
}

// `within` is null, or a frame of the other tree. The tree then has only that frame's samples.
function rootFrame(profile, inverted, within = null) {
	const { tree, sides } = profile;
	if (!inverted)
		return new CalleeFrame(profile, null, 0, within && within.spans);
	const starts = sides.flatMap(side => side.about.columns.map(column => column.records.first));
	const [start, end] = within ? within.spans : [1, tree.size];
	const sampled = [];
	for (let node = start; node < end; node++) {
		if (starts.some(first => first[node] < first[node + 1]))
			sampled.push(node);
	}
	const root = new CallerFrame(profile, null, null, tree.endingAt(sampled));
	return Object.assign(root, { reached: sampled });
}
