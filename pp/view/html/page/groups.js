// SPDX-License-Identifier: GPL-2.0-or-later
// Grouping puts frames for processes or threads between each program and its stacks.
/* global Tree, lowerBound, sessionName */
/* exported Groups */

// Each grouping's name in the menu, and what its innermost groups are called.
const GROUPINGS = {
	program: ["By program"],
	process: ["By process", "Processes"],
	thread: ["By thread", "Threads"],
	name: ["By thread name", "Thread names"],
};

const NO_IMAGE = { name: "", path: "" };

// The records in the order of their new nodes.
function moveRecords(records, newNodes, size) {
	const first = new Int32Array(size + 1);
	for (const node of newNodes)
		first[node + 1]++;
	for (let node = 0; node < size; node++)
		first[node + 1] += first[node];
	const next = first.slice();
	const places = newNodes.map(node => next[node]++);
	const move = values => {
		const moved = values.slice();
		places.forEach((place, record) => {
			moved[place] = values[record];
		});
		return moved;
	};
	const { period, samples, weight } = records;
	return { first, period: move(period), samples: move(samples), weight: move(weight) };
}

class Groups {
	// Adds the groups to the profile's functions, so that they can be zoomed to and searched for.
	constructor(profile) {
		const { sides } = profile;
		this.profile = profile;
		this.columns = sides.flatMap(side => side.about.columns.map(column => ({ side, column })));
		this.trees = { program: [profile.tree, this.columns.map(({ column }) => column.records)] };
		this.known = new Map();
		const threads = sides.flatMap(side => side.threads);
		const uuidsOf = side => side.about.sessions.map(session => session.uuid);
		// The ids of one recording say nothing about those of another.
		const hasIds = uuidsOf(sides[0]).some(uuid => uuidsOf(sides.at(-1)).includes(uuid));
		const offered = {
			program: true,
			process: hasIds && threads.some(thread => thread.pid >= 0),
			thread: hasIds && threads.some(thread => thread.tid >= 0),
			name: threads.some(thread => thread.name),
		};
		this.choices = Object.keys(GROUPINGS).filter(grouping => offered[grouping])
			.map(grouping => [grouping, GROUPINGS[grouping][0]]);
		this.label(threads);
	}

	groupFor(kind, key, name, id = -1) {
		const { functions } = this.profile;
		if (!this.known.has(`${kind} ${key}`)) {
			functions.push({
				id: functions.length, kind, name, image: NO_IMAGE, application: NO_IMAGE,
				isGroup: true, label: id < 0 ? name : String(id),
			});
			this.known.set(`${kind} ${key}`, functions.at(-1));
		}
		return this.known.get(`${kind} ${key}`);
	}

	label(threads) {
		const isOneSession = new Set(threads.map(thread => thread.session.uuid)).size === 1;
		const processOf = ({ session, pid }) => `${session.uuid} ${pid}`;
		// A process has the name of its first thread, unless that has had several.
		const names = new Map();
		for (const thread of threads.filter(({ pid, tid }) => pid >= 0 && pid === tid)) {
			const known = names.get(processOf(thread)) ?? thread.name;
			names.set(processOf(thread), known === thread.name ? known : "");
		}
		for (const thread of threads) {
			const { session, pid, tid, name } = thread;
			const title = (word, id, text) => [`${word} ${id < 0 ? "?" : id}`, text,
				!isOneSession && `(${sessionName(session)})`].filter(Boolean).join(" ");
			const key = processOf(thread);
			const process =
				this.groupFor("process", key, title("pid", pid, names.get(key)), pid);
			const own = `${key} ${tid} ${name}`;
			thread.groups = {
				process: [process],
				thread: [process, this.groupFor("thread", own, title("tid", tid, name), tid)],
				name: [this.groupFor("name", name, name || "no name")],
			};
		}
	}

	// Sets the profile's tree, and each column's records.
	use(grouping) {
		if (!this.trees[grouping])
			this.trees[grouping] = this.regroup(grouping);
		const [tree, records] = this.trees[grouping];
		Object.assign(this, { kind: grouping, title: GROUPINGS[grouping][1] });
		this.profile.tree = tree;
		this.columns.forEach(({ column }, i) => {
			column.records = records[i];
		});
	}

	// A record's key sorts by program, then by group, and then by node, as the new tree does.
	regroup(grouping) {
		const [tree, allRecords] = this.trees.program;
		const innermost = thread => thread.groups[grouping].at(-1);
		const chains = [...new Map(this.profile.sides.flatMap(side => side.threads)
			.map(thread => [innermost(thread), thread.groups[grouping]])).values()]
			.sort((a, b) => a[0].name.localeCompare(b[0].name, "en", { numeric: true }) ||
				a[0].id - b[0].id ||
				a.at(-1).name.localeCompare(b.at(-1).name, "en", { numeric: true }));
		const ranks = new Map(chains.map((chain, rank) => [chain.at(-1), rank]));
		const keys = allRecords.map(({ first, thread }, i) => {
			const rankOf = this.columns[i].side.threads.map(each => ranks.get(innermost(each)));
			const made = new Float64Array(thread.length);
			for (let node = 1, program = -1; node < tree.size; node++) {
				program += Number(tree.depth[node] === 1);
				for (let at = first[node]; at < first[node + 1]; at++)
					made[at] = (program * chains.length + rankOf[thread[at]]) * tree.size + node;
			}
			return made;
		});
		const sorted = new Float64Array(keys.reduce((count, part) => count + part.length, 0));
		keys.reduce((at, part) => {
			sorted.set(part, at);
			return at + part.length;
		}, 0);
		const [grown, nodes] = this.grow(tree, chains, sorted.sort());
		return [grown, allRecords.map((records, i) => moveRecords(
			records, Int32Array.from(keys[i], key => nodes[lowerBound(sorted, key)]), grown.size))];
	}

	// Returns the new tree, and each key's node in it.
	grow(tree, chains, keys) {
		const [depths, ids] = [[0], [0]];
		const nodes = new Int32Array(keys.length);
		// For a node of the old tree: the last part of the new tree that has a copy of the node.
		const copiedTo = new Float64Array(tree.size).fill(-1);
		// The program and the groups that the last part lies under.
		let above = [];
		keys.forEach((key, i) => {
			const part = Math.floor(key / tree.size);
			const chain = chains[part % chains.length];
			const missing = [];
			for (let node = key % tree.size; node && copiedTo[node] !== part;) {
				copiedTo[node] = part;
				missing.push(node);
				node = tree.parent[node];
			}
			if (tree.depth[missing.at(-1)] === 1) {
				const line = [tree.function[missing.pop()], ...chain.map(group => group.id)];
				const shared = line.findIndex((id, depth) => id !== above[depth]);
				for (let depth = shared; depth < line.length; depth++) {
					depths.push(depth + 1);
					ids.push(line[depth]);
				}
				above = line;
			}
			for (const node of missing.reverse()) {
				depths.push(tree.depth[node] + chain.length);
				ids.push(tree.function[node]);
			}
			nodes[i] = ids.length - 1;
		});
		return [new Tree(Int32Array.from(depths), Int32Array.from(ids)), nodes];
	}
}
