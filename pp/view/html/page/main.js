// SPDX-License-Identifier: GPL-2.0-or-later
// What the user has chosen, and which parts of the page follow each choice.
/* global byId, make, percent, interval, loadProfile, Selected, FlameGraph, Timeline */
/* global FunctionTable, CodeView, showFunction, showSummary */

// Plain text ignores case. A regular expression stands between slashes.
function matcherFor(text) {
	if (/^\/.+\/$/.test(text)) {
		const expression = new RegExp(text.slice(1, -1));
		return name => expression.test(name);
	}
	const lower = text.toLowerCase();
	return name => name.toLowerCase().includes(lower);
}

const isPressed = id => byId(id).ariaPressed === "true";

class App {
	constructor(profile) {
		this.profile = profile;
		this.columnIndex = 0;
		this.ranges = profile.sides.map(side => [0, side.periods.length]);
		// With a search: a flag for each function, and the samples that have any such function.
		this.matches = this.matchedSpans = null;
		this.select();
		const titles = this.old ? [[1, "Old"], [0, "New"]] : [[0, "Time line"]];
		this.timelines = titles.map(([side, title]) => new Timeline(this, side, title));
		this.flame = new FlameGraph(this);
		this.table = new FunctionTable(this);
		this.code = new CodeView(this);
		byId("timelines").classList.toggle("two", Boolean(this.old));
		showSummary(profile, this.columnIndex);
		this.bindControls();
		this.flame.plant(false);
		this.table.update();
	}

	get now() {
		return this.selections[0];
	}

	// Undefined unless the page is a differential.
	get old() {
		return this.selections[1];
	}

	get sizing() {
		return isPressed("old-widths") ? this.old : this.now;
	}

	select() {
		this.selections = this.profile.sides.map(
			(side, i) => new Selected(this.profile, side, this.columnIndex, this.ranges[i]));
	}

	refresh() {
		this.select();
		this.flame.update();
		this.table.update();
		this.showMatches();
		this.choose(this.chosen);
	}

	setRange(sideIndex, range) {
		this.ranges[sideIndex] = range;
		this.refresh();
	}

	// Returns a promise that the code is shown too.
	choose(fn) {
		this.chosen = fn;
		this.table.markChosen();
		this.flame.draw();
		showFunction(this);
		this.updateTimelines();
		return this.code.show();
	}

	updateTimelines() {
		const { tree } = this.profile;
		const spans = this.matchedSpans || tree.passingThrough(tree.nodesOf(this.chosen));
		for (const timeline of this.timelines)
			timeline.update(spans, this.matches ? "matches" : this.chosen.name);
	}

	search(text) {
		const { tree, functions } = this.profile;
		let isMatch;
		try {
			isMatch = matcherFor(text);
		} catch (error) {
			byId("matches").textContent = "not a regular expression";
			return;
		}
		this.matches = text ? Uint8Array.from(functions, fn => isMatch(fn.name)) : null;
		const nodes = [];
		for (let node = 1; text && node < tree.size; node++) {
			if (this.matches[tree.function[node]])
				nodes.push(node);
		}
		this.matchedSpans = text ? tree.passingThrough(nodes) : null;
		this.flame.draw();
		this.table.update();
		this.showMatches();
		this.updateTimelines();
	}

	showMatches() {
		const found = this.matches && this.now.measure(this.matchedSpans);
		byId("matches").textContent =
			found ? `${percent(found.share)} (${interval(found)}) match` : "";
	}

	setTheme(dark) {
		document.documentElement.classList.toggle("dark", dark);
		this.flame.update();
		this.updateTimelines();
	}

	bindControls() {
		const toggle = (id, act) => byId(id).addEventListener("click", () => {
			byId(id).ariaPressed = String(!isPressed(id));
			act(isPressed(id));
		});
		const events = this.now.side.about.columns.map(({ event }) => make("option", {}, event));
		byId("event").append(...events);
		byId("event").hidden = events.length < 2;
		byId("event").onchange = ({ target }) => {
			this.columnIndex = target.selectedIndex;
			showSummary(this.profile, this.columnIndex);
			this.refresh();
		};
		byId("old-widths").hidden = !this.old;
		toggle("old-widths", () => this.flame.update());
		toggle("invert", inverted => this.flame.plant(inverted));
		byId("unzoom").onclick = () => this.flame.zoom(this.flame.root);
		byId("search").oninput = ({ target }) => this.search(target.value);
		byId("help").onclick = () => byId("about").showModal();
		byId("theme").onclick =
			() => this.setTheme(!document.documentElement.classList.contains("dark"));
		prefersDark.onchange = () => this.setTheme(prefersDark.matches);
		document.addEventListener("keydown", event => this.onKey(event));
	}

	undo() {
		if (byId("search").value) {
			byId("search").value = "";
			this.search("");
		} else if (!byId("unzoom").disabled) {
			byId("unzoom").click();
		} else {
			this.timelines.forEach(timeline => timeline.clear());
		}
	}

	onKey(event) {
		if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey ||
			byId("about").open)
			return;
		const isTyping = event.target.matches("input, select");
		const button = byId({ i: "invert", o: "old-widths", t: "theme", "?": "help" }[event.key]);
		if (event.key === "Escape")
			this.undo();
		else if (event.key === "Enter" && event.target === byId("search"))
			byId("flame").focus();
		else if (event.key === "/" && !isTyping)
			byId("search").focus();
		else if (button && !button.hidden && !isTyping)
			button.click();
		else
			return;
		event.preventDefault();
	}
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

async function start() {
	document.documentElement.classList.toggle("dark", prefersDark.matches);
	const profile = await loadProfile();
	document.querySelector("main").hidden = false;
	const app = new App(profile);
	const codeShown = app.choose(app.table.shown[0] || profile.functions[0]);
	performance.mark("graphs");
	await codeShown;
	performance.mark("code");
}

start().catch(error => {
	byId("title").textContent = "This report cannot be shown";
	byId("failure").textContent =
		`${error}. The file may be incomplete, or the browser older than 2023.`;
	byId("failure").hidden = false;
	throw error;
});
