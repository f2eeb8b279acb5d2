// SPDX-License-Identifier: GPL-2.0-or-later
// The two trees of a flame graph. A frame makes its children only when it is wide enough to show.
/* exported rootFrame */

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
}

class CalleeFrame extends Frame {
	makeChildren() {
		const { tree, functions } = this.profile;
		const children = [];
		for (let node = this.spans[0] + 1; node < this.spans[1]; node = tree.end[node]) {
			const fn = functions[tree.function[node]];
			children.push(new CalleeFrame(this.profile, this, fn, [node, tree.end[node]]));
		}
		return children;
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
}

function rootFrame(profile, inverted) {
	const { tree, sides } = profile;
	if (!inverted)
		return new CalleeFrame(profile, null, null, [0, tree.size]);
	const starts = sides.flatMap(side => side.about.columns.map(column => column.records.first));
	const sampled = [];
	for (let node = 1; node < tree.size; node++) {
		if (starts.some(first => first[node] < first[node + 1]))
			sampled.push(node);
	}
	const root = new CallerFrame(profile, null, null, tree.endingAt(sampled));
	return Object.assign(root, { reached: sampled });
}
