// SPDX-License-Identifier: GPL-2.0-or-later
// The chosen function, with its callers and callees.
/* global byId, make, whole, percent, interval, shareCells, nameCell, functionRow */
/* exported showFunction */

const MOST_CALLS = 100;

// For each function at the other end of a call, the samples that had that call in their stack.
function findCalls({ tree, functions }, fn) {
	const [callers, callees] = [new Map(), new Map()];
	const add = (calls, other, node) => {
		const key = functions[tree.function[other]];
		if (!calls.has(key))
			calls.set(key, []);
		calls.get(key).push(node);
	};
	for (const node of tree.nodesOf(fn)) {
		if (tree.parent[node] && functions[tree.function[tree.parent[node]]].kind !== "program")
			add(callers, tree.parent[node], node);
		for (let child = node + 1; child < tree.end[node]; child = tree.end[child])
			add(callees, child, child);
	}
	return [callers, callees].map(calls => [...calls].map(([other, nodes]) =>
		({ other, spans: tree.passingThrough(Int32Array.from(nodes).sort()) })));
}

function callRows(app, selection, title, calls, isFirst) {
	const heading = text => make("tr", {}, make("th", { colSpan: 3 }, text));
	const made = calls.map(call => ({ ...call, weight: selection.weightOf(call.spans) }))
		.filter(call => call.weight).sort((a, b) => b.weight - a.weight);
	const rows = made.slice(0, MOST_CALLS).map(({ other, spans }, i) => functionRow(
		app, other, isFirst && !i, [...shareCells(selection.measure(spans)), nameCell(other)]));
	if (made.length > MOST_CALLS)
		rows.push(heading(`and ${whole(made.length - MOST_CALLS)} more`));
	return [heading(made.length ? title : `No ${title.toLowerCase()}`), ...rows];
}

function showFunction(app) {
	const { chosen: fn, profile, now, old } = app;
	const { tree } = profile;
	const selection = old && !now.total[fn.id] ? old : now;
	const share = (name, spans) => {
		const measured = selection.measure(spans);
		return `${name} ${percent(measured.share)} (${interval(measured)})`;
	};
	Object.assign(byId("function-name"), { textContent: fn.name, title: fn.name });
	byId("function-about").title = fn.image.path;
	byId("function-about").textContent = [
		selection === now ? fn.image.name : "only in the old profile",
		share("self", tree.endingAt(tree.nodesOf(fn))),
		share("total", tree.passingThrough(tree.nodesOf(fn))),
	].join(" · ");

	const body = byId("calls").tBodies[0];
	const hadFocus = body.contains(document.activeElement);
	const [callers, callees] = findCalls(profile, fn);
	const above = callRows(app, selection, "Callers", callers, true);
	body.replaceChildren(
		...above, ...callRows(app, selection, "Callees", callees, above.length === 1));
	body.closest(".scroll").scrollTop = 0;
	if (hadFocus && body.querySelector("tr[tabindex]"))
		body.querySelector("tr[tabindex]").focus();
}
