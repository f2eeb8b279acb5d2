// SPDX-License-Identifier: GPL-2.0-or-later
// Reads what pp/view/html/describe.c and stacks.c wrote.
/* global byId, DecompressionStream */
/* exported isWholePart, unpack, lowerBound, Tree, loadProfile */

function decodeBase64(encoded) {
	if (Uint8Array.fromBase64)
		return Uint8Array.fromBase64(encoded);
	const text = atob(encoded);
	const bytes = new Uint8Array(text.length);
	for (let i = 0; i < bytes.length; i++)
		bytes[i] = text.charCodeAt(i);
	return bytes;
}

function isWholePart(part) {
	const element = byId(`${part}-part`);
	return Boolean(element) && element.textContent.length === Number(element.dataset.size);
}

function unpack(part) {
	const packed = new Response(decodeBase64(byId(`${part}-part`).textContent));
	return new Response(packed.body.pipeThrough(new DecompressionStream("gzip")));
}

// The index of the first of the ascending `values` that is not below `value`.
function lowerBound(values, value) {
	let low = 0;
	for (let high = values.length; low < high;) {
		const middle = (low + high) >>> 1;
		if (values[middle] < value)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

class Numbers {
	constructor(buffer) {
		this.bytes = new Uint8Array(buffer);
		this.decoder = new TextDecoder();
		this.at = 0;
	}

	// Fills the array from `start` on.
	fill(array, start = 0) {
		const bytes = this.bytes;
		let at = this.at;
		for (let i = start; i < array.length; i++) {
			let byte = bytes[at++];
			let value = byte & 127;
			for (let scale = 128; byte > 127; scale *= 128) {
				byte = bytes[at++];
				value += (byte & 127) * scale;
			}
			array[i] = value;
		}
		this.at = at;
		return array;
	}

	next() {
		return this.fill([0])[0];
	}

	text() {
		const size = this.next();
		this.at += size;
		return this.decoder.decode(this.bytes.subarray(this.at - size, this.at));
	}
}

// All stacks, by function. Node N's descendants are the nodes after it, up to `end[N]`.
class Tree {
	constructor(depth, ids) {
		Object.assign(this, { size: depth.length, depth, function: ids });
		this.link();
		this.index();
	}

	link() {
		const { size, depth } = this;
		const parent = this.parent = new Int32Array(size);
		const end = this.end = new Int32Array(size).fill(size);
		for (let node = 1; node < size; node++) {
			let open = node - 1;
			for (; depth[open] >= depth[node]; open = parent[open])
				end[open] = node;
			parent[node] = open;
		}
	}

	index() {
		const { size, function: ids } = this;
		let functionCount = 0;
		for (let node = 1; node < size; node++)
			functionCount = Math.max(functionCount, ids[node] + 1);
		const firstOf = this.firstOf = new Int32Array(functionCount + 1);
		const byFunction = this.byFunction = new Int32Array(size);
		for (let node = 1; node < size; node++)
			firstOf[ids[node] + 1]++;
		for (let i = 0; i < functionCount; i++)
			firstOf[i + 1] += firstOf[i];
		const next = firstOf.slice();
		for (let node = 1; node < size; node++)
			byFunction[next[ids[node]]++] = node;
	}

	// In ascending order.
	nodesOf(fn) {
		const { firstOf, byFunction } = this;
		return fn.id + 1 < firstOf.length ?
			byFunction.subarray(firstOf[fn.id], firstOf[fn.id + 1]) : [];
	}

	// `sum` is "self" or "total".
	samplesOf(fn, sum) {
		return sum === "self" ? this.endingAt(this.nodesOf(fn)) :
			this.passingThrough(this.nodesOf(fn));
	}

	// A set of samples is a flat list of starts and ends of nodes. This one is of those that ended
	// on the given nodes.
	endingAt(nodes) {
		const spans = new Int32Array(2 * nodes.length);
		for (let i = 0; i < nodes.length; i++) {
			spans[2 * i] = nodes[i];
			spans[2 * i + 1] = nodes[i] + 1;
		}
		return spans;
	}

	// And this of those that passed through any of them, each once. `nodes` ascend.
	passingThrough(nodes) {
		const spans = new Int32Array(2 * nodes.length);
		let count = 0;
		for (let i = 0, covered = 0; i < nodes.length; i++) {
			if (nodes[i] >= covered) {
				spans[count++] = nodes[i];
				spans[count++] = covered = this.end[nodes[i]];
			}
		}
		return spans.subarray(0, count);
	}
}

// An id that was not recorded is -1.
function readThreads(numbers, { sessions }) {
	return Array.from({ length: numbers.next() }, () => ({
		session: sessions[numbers.next()],
		pid: numbers.next() - 1,
		tid: numbers.next() - 1,
		name: numbers.text(),
	}));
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
		thread: numbers.fill(new Int32Array(count)),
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
		([name, kind, image, application, code, inlined, findings, costs], id) => ({
			id, kind, code, findings, costs,
			name: inlined ? `${name} [inlined]` : name,
			image: profile.images[image],
			application: profile.images[application],
			isCode: kind !== "program" && kind !== "truncated",
		}));
	const size = numbers.next() + 1;
	profile.tree =
		new Tree(numbers.fill(new Int32Array(size), 1), numbers.fill(new Int32Array(size), 1));
	for (const side of profile.sides) {
		side.threads = readThreads(numbers, side.about);
		for (const column of side.about.columns) {
			column.records = readRecords(numbers, profile.tree);
			column.timed = column.weight_unit === "nanoseconds";
			column.waiting = column.event.startsWith("OFF_CPU");
		}
	}
	return profile;
}
