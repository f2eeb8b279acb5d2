// SPDX-License-Identifier: GPL-2.0-or-later
// The chosen function, with its callers and callees, and the processes or threads that ran it.
/* global byId, make, shortName, whole, percent, interval, amount, cost */
/* global SPARE, spare, changeCell, shareCells, costCell, nameCell, functionRow, fitNames */
/* global changeOf */
/* exported showFunction, fitCalls */

const MOST_CALLS = 100;
const MOST_HEADING_CHARACTERS = 80;

// For each function at the other end of a call, the samples that had that call in their stack.
// And for each innermost group, the samples that had the function.
function findCalls({ tree, functions }, groups, fn) {
	const [callers, callees, owners] = [new Map(), new Map(), new Map()];
	const functionAt = node => functions[tree.function[node]];
	const add = (calls, other, node) => {
		if (!calls.has(functionAt(other)))
			calls.set(functionAt(other), []);
		calls.get(functionAt(other)).push(node);
	};
	const groupNodes = [];
	for (let node = 1; fn.isCode && groups.title && node < tree.size;) {
		const isGroup = functionAt(node).kind === groups.kind;
		if (isGroup)
			groupNodes.push(node);
		node = isGroup ? tree.end[node] : node + 1;
	}
	let group = 0;
	for (const node of tree.nodesOf(fn)) {
		const parent = tree.parent[node];
		if (parent && functionAt(parent).kind !== "program" && !functionAt(parent).isGroup)
			add(callers, parent, node);
		for (let child = node + 1; child < tree.end[node]; child = tree.end[child])
			add(callees, child, child);
		while (groupNodes[group + 1] < node)
			group++;
		if (groupNodes.length)
			add(owners, groupNodes[group], node);
	}
	return [owners, callers, callees].map(calls => [...calls].map(([other, nodes]) =>
		({ other, spans: tree.passingThrough(Int32Array.from(nodes).sort()) })));
}

function callCells({ now, old }, spans) {
	const cells = side => (side.column.waiting ? [costCell(side, side.weightOf(spans), true)] :
		shareCells(side.measure(spans)));
	if (old)
		return [...cells(old), make("td", { className: "arrow soft" }, "→"), ...cells(now)];
	return now.column.waiting ? [...cells(now), spare(SPARE.first,
		make("td", { className: "right soft" }, percent(now.share(now.weightOf(spans)))))] :
		cells(now);
}

function callRows(app, title, calls) {
	const heading = text => make("tr", {}, make("th", { colSpan: 6 }, text));
	const shareOf = spans =>
		Math.max(...app.selections.map(selection => selection.share(selection.weightOf(spans))));
	const made = calls.map(call => ({ ...call, share: shareOf(call.spans) }))
		.filter(call => call.share).sort((a, b) => b.share - a.share);
	const rows = made.slice(0, MOST_CALLS).map(({ other, spans }) => functionRow(
		fn => app.reveal(fn), other, false, [...callCells(app, spans), nameCell(other)]));
	if (made.length > MOST_CALLS)
		rows.push(heading(`and ${whole(made.length - MOST_CALLS)} more`));
	return [heading(made.length ? title : `No ${title.toLowerCase()}`), ...rows];
}

function sumRows(app, fn) {
	const { now, old, profile: { tree } } = app;
	const cell = (text, title = "") => make("td", { className: "right", title }, text);
	const soft = text => make("td", { className: "right soft" }, text);
	const row = (title, sum) => {
		const measure = side => (sum === "own" ?
			{ weight: side.own[fn.id], share: side.share(side.own[fn.id]) } :
			side.measure(tree.samplesOf(fn, sum)));
		const range = measured => (sum === "own" ? "" : interval(measured));
		const is = measure(now);
		if (!old) {
			return make("tr", {}, make("th", {}, title), cell(percent(is.share)),
				make("td", { className: "interval", title: "95% interval" }, range(is)),
				soft(amount(now.column, is)));
		}
		const was = measure(old);
		const cells = (side, measured) => [
			cell(percent(measured.share), range(measured) && `95% interval: ${range(measured)}`),
			soft(cost(side.column, measured.weight)),
		];
		const finding = sum === "self" ? changeOf(app, fn).finding : "unjudged";
		return make("tr", {}, make("th", {}, title), ...cells(old, was), ...cells(now, is),
			changeCell(is.share - was.share, finding, "Points of share"));
	};
	const heading = (title, colSpan = 1) => make("th", { colSpan, className: "centre" }, title);
	return [
		old && make("tr", {}, heading(""), heading("Old", 2), heading("New", 2), heading("Change")),
		fn.isCode && (now.column.waiting ? row("Own wait", "own") : row("Self", "self")),
		row("Total", "total"),
	].filter(Boolean);
}

function whereabouts({ now, old }, fn) {
	const isIn = side => side.total[fn.id] > 0;
	return [
		fn.isGroup ? { name: "thread name" }[fn.kind] || fn.kind : fn.image.name,
		fn.isCode && fn.application !== fn.image && `in ${fn.application.name}`,
		old && isIn(old) !== isIn(now) && `only in the ${isIn(old) ? "old" : "new"} profile`,
	].filter(Boolean).join(" · ");
}

function fitCalls() {
	const rows = [...byId("calls").querySelectorAll("tr[tabindex]")];
	fitNames(byId("calls"), rows.map(row => row.fn));
}

function showFunction(app) {
	const { chosen: fn, profile, groups } = app;
	const heading = fn.name.length > MOST_HEADING_CHARACTERS ? shortName(fn) : fn.name;
	Object.assign(byId("function-name"), { textContent: heading, title: fn.name });
	Object.assign(byId("whole-name"),
		{ textContent: fn.name, title: fn.name, hidden: heading === fn.name });
	Object.assign(byId("function-about"),
		{ textContent: whereabouts(app, fn), title: fn.image.path });
	byId("sums").tBodies[0].replaceChildren(...sumRows(app, fn));

	const body = byId("calls").tBodies[0];
	const hadFocus = body.contains(document.activeElement);
	const [owners, callers, callees] = findCalls(profile, groups, fn);
	body.replaceChildren(
		...(owners.length ? callRows(app, groups.title, owners) : []),
		...(fn.isCode ? callRows(app, "Callers", callers) : []),
		...callRows(app, fn.isCode ? "Callees" : "Parts", callees));
	body.closest(".scroll").scrollTop = 0;
	fitCalls();
	const first = body.querySelector("tr[tabindex]");
	if (first)
		first.tabIndex = 0;
	if (first && hadFocus)
		first.focus();
}
