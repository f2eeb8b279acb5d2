// SPDX-License-Identifier: GPL-2.0-or-later
// Reads what pp/html/describe.c and stacks.c wrote.
/* global byId, DecompressionStream */
/* exported unpack, loadProfile */

function unpack(part) {
	const text = atob(byId(`${part}-part`).textContent);
	const bytes = new Uint8Array(text.length);
	for (let i = 0; i < bytes.length; i++)
		bytes[i] = text.charCodeAt(i);
	return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

class Numbers {
	constructor(buffer) {
		this.bytes = new Uint8Array(buffer);
		this.at = 0;
	}

	// Fills the array from `start` on.
	fill(array, start = 0) {
		const bytes = this.bytes;
		let at = this.at;
		for (let i = start; i < array.length; i++) {
			let value = bytes[at] & 127;
			for (let scale = 128; bytes[at++] & 128; scale *= 128)
				value += (bytes[at] & 127) * scale;
			array[i] = value;
		}
		this.at = at;
		return array;
	}

	next() {
		return this.fill([0])[0];
	}
}

// All stacks, by function. Node N's descendants are the nodes after it, up to `end[N]`.
class Tree {
	constructor(numbers, functionCount) {
		this.size = numbers.next() + 1;
		const depth = numbers.fill(new Int32Array(this.size), 1);
		this.function = numbers.fill(new Int32Array(this.size), 1);
		this.parent = new Int32Array(this.size);
		this.end = new Int32Array(this.size).fill(this.size);
		for (let node = 1; node < this.size; node++) {
			let open = node - 1;
			for (; depth[open] >= depth[node]; open = this.parent[open])
				this.end[open] = node;
			this.parent[node] = open;
		}
		this.index(functionCount);
	}

	index(functionCount) {
		this.firstOf = new Int32Array(functionCount + 1);
		for (let node = 1; node < this.size; node++)
			this.firstOf[this.function[node] + 1]++;
		for (let i = 0; i < functionCount; i++)
			this.firstOf[i + 1] += this.firstOf[i];
		const next = this.firstOf.slice();
		this.byFunction = new Int32Array(this.size);
		for (let node = 1; node < this.size; node++)
			this.byFunction[next[this.function[node]]++] = node;
	}

	// In ascending order.
	nodesOf(fn) {
		return this.byFunction.subarray(this.firstOf[fn.id], this.firstOf[fn.id + 1]);
	}

	// A set of samples is a flat list of starts and ends of nodes. This one is of those that ended
	// on the given nodes.
	endingAt(nodes) {
		const spans = [];
		for (const node of nodes)
			spans.push(node, node + 1);
		return spans;
	}

	// And this of those that passed through any of them, each once. `nodes` ascend.
	passingThrough(nodes) {
		const spans = [];
		let covered = 0;
		for (const node of nodes) {
			if (node >= covered)
				spans.push(node, covered = this.end[node]);
		}
		return spans;
	}
}

// The samples of one side and column. Node N's records start at `first[N]`.
function readRecords(numbers, tree) {
	const count = numbers.next();
	const steps = numbers.fill(new Int32Array(count));
	const first = new Int32Array(tree.size + 1).fill(count);
	for (let record = 0, node = 0, filled = 0; record < count; record++) {
		for (node += steps[record]; filled <= node; filled++)
			first[filled] = record;
	}
	return {
		first,
		period: numbers.fill(new Int32Array(count)),
		samples: numbers.fill(new Float64Array(count)),
		weight: numbers.fill(new Float64Array(count)),
	};
}

async function loadProfile() {
	const [profile, stacks] =
		await Promise.all([unpack("profile").json(), unpack("stacks").arrayBuffer()]);
	const numbers = new Numbers(stacks);

	profile.functions = profile.functions.map(
		([name, kind, image, application, code, inlined, changedIn], id) => ({
			id, kind, code, changedIn,
			name: inlined ? `${name} [inlined]` : name,
			image: profile.images[image],
			application: profile.images[application],
			isCode: kind !== "program" && kind !== "truncated",
		}));
	profile.tree = new Tree(numbers, profile.functions.length);
	for (const side of profile.sides) {
		for (const column of side.about.columns) {
			column.records = readRecords(numbers, profile.tree);
			column.waiting = column.event.startsWith("OFF_CPU");
		}
	}
	return profile;
}
