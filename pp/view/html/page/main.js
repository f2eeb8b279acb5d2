// SPDX-License-Identifier: GPL-2.0-or-later
// What the user has chosen, and which parts of the page follow each choice.
/* global byId, make, shortName, percent, interval, isWholePart, loadProfile, Groups, Selected */
/* global Search, FlameGraph, Timeline, FunctionTable, CodeView, Address, changeOf, isProven */
/* global showFunction, fitCalls, showSummary */

// In another event or range, the picked function stays chosen if it has this share, or else half of
// the share that it had.
const RELEVANT_SHARE = 0.01;

const isSame = (a, b) => (Array.isArray(a) && Array.isArray(b) ?
	a.length === b.length && a.every((item, i) => isSame(item, b[i])) : a === b);

class App {
	constructor(profile) {
		this.profile = profile;
		// All that the URL holds; see Address.read(). Only change() sets it.
		this.view = {};
		this.groups = new Groups(profile);
		const titles = profile.sides.length > 1 ? [[1, "Old"], [0, "New"]] : [[0, "Time line"]];
		this.timelines = titles.map(([side, title]) => new Timeline(this, side, title));
		this.flame = new FlameGraph(this);
		this.table = new FunctionTable(this);
		this.code = new CodeView(this);
		this.address = new Address(this);
		document.body.classList.toggle("differential", profile.sides.length > 1);
		this.bindControls();
		this.address.restore();
		addEventListener("resize", fitCalls);
	}

	get now() {
		return this.selections[0];
	}

	// Undefined unless the page is a differential.
	get old() {
		return this.selections[1];
	}

	// The side that gives the frames their widths.
	get sizing() {
		const [wanted, other] = this.view.oldWidths ? [this.old, this.now] : this.selections;
		return wanted.weight || !other ? wanted : other;
	}

	// The names in the view of the zoom of the graph that is shown, and of the other graph's.
	get zoomKeys() {
		return this.view.inverted ? ["invertedZoom", "zoom"] : ["zoom", "invertedZoom"];
	}

	change(changes) {
		const { view, profile } = this;
		const changed = Object.keys(changes).filter(key => !isSame(view[key], changes[key]));
		const any = (...keys) => keys.some(key => changed.includes(key));
		const isReselected = any("grouping", "event", "ranges");
		Object.assign(view, changes);
		this.touch(...changed);
		if (any("grouping"))
			this.groups.use(view.grouping);
		if (isReselected) {
			this.selections = profile.sides.map(
				(side, i) => new Selected(profile, side, view.event, view.ranges[i]));
		}
		if (any("grouping", "search"))
			this.search = new Search(profile, view.search);
		if (any("event")) {
			showSummary(profile, view.event);
			this.table.chooseColumns();
		}
		if (isReselected || any("search"))
			this.table.update();
		if ("picked" in changes)
			this.pickedShare = view.picked && this.shareOf(view.picked);
		const before = this.chosen;
		this.chosen = this.isRelevant(view.picked) ? view.picked : this.mostNotable();
		this.flame.update();
		if (isReselected || this.chosen !== before) {
			this.table.markChosen();
			showFunction(this);
			this.codeShown = this.code.show();
		}
		if (isReselected || this.chosen !== before || any("search", "windows"))
			this.updateTimelines();
		this.showControls();
	}

	// Esc undoes the latest of these first.
	touch(...keys) {
		this.recent = [...this.recent.filter(key => !keys.includes(key)), ...keys];
	}

	// A search zooms as its matches need. It starts from, and returns to, the zoom set here.
	zoomByHand(changes) {
		this.change(changes);
		this.ownZoom = { zoom: this.view.zoom, invertedZoom: this.view.invertedZoom };
	}

	restore(view) {
		this.recent = [];
		this.zoomByHand(view);
		this.touch("oldWidths", "ranges", "zoom", "inverted", "invertedZoom", "search");
		this.flame.showStart();
		this.showControls();
	}

	shareOf(fn) {
		return Math.max(...this.selections.map(side => side.share(side.total[fn.id])));
	}

	isRelevant(fn) {
		const share = fn ? this.shareOf(fn) : 0;
		return share > 0 && share >= Math.min(RELEVANT_SHARE, this.pickedShare / 2);
	}

	// The function with the most of its own, or in a differential the one that grew most.
	mostNotable() {
		const { now, old, profile, view } = this;
		const rank = fn => {
			if (!old?.weight || !now.weight)
				return this.sizing.own[fn.id];
			const { change, finding } = profile.gate ? fn.costs[view.event] : changeOf(this, fn);
			return change > 0 && isProven(finding) ? change + 1000 : change;
		};
		const candidates = this.table.shown.length ? this.table.shown :
			profile.functions.filter(fn => fn.isCode && this.shareOf(fn));
		let [best, highest] = [profile.functions[0], -Infinity];
		for (const fn of candidates) {
			const value = rank(fn);
			if (value > highest || (value === highest && now.own[fn.id] > now.own[best.id]))
				[best, highest] = [fn, value];
		}
		return best;
	}

	// Chooses the frame, with as little zoom as makes it wide enough to read.
	goTo(frame) {
		const [key] = this.zoomKeys;
		this.change({ [key]: this.flame.zoomFor(frame, this.ownZoom[key]), picked: frame.fn });
		this.flame.moveTo(frame, true);
		this.showControls();
	}

	// Chooses the function and shows its widest frame, at best one inside the present zoom.
	reveal(fn) {
		const nodes = this.profile.tree.nodesOf(fn);
		const [key, otherKey] = this.zoomKeys;
		const find = () => this.flame.root.find(nodes, this.sizing).frames;
		if (this.old && !this.sizing.total[fn.id])
			this.change({ oldWidths: !this.view.oldWidths });
		let frames = find();
		if (!frames.length) {
			this.zoomByHand({ [otherKey]: [], picked: fn });
			frames = find();
		}
		if (frames.length)
			this.goTo(this.flame.firstInside(frames, this.ownZoom[key]));
	}

	setSearch(search) {
		const [key, otherKey] = this.zoomKeys;
		this.change({ ...this.ownZoom, search });
		if (this.search.flags && !this.flame.matches.frames.length)
			this.change({ [otherKey]: [] });
		const { frames } = this.flame.matches;
		if (frames.length)
			this.goTo(this.flame.firstInside(frames, this.ownZoom[key]));
		this.touch("search");
	}

	// `direction` is 1 or -1.
	step(direction) {
		const { frames } = this.flame.matches;
		const at = frames.indexOf(this.flame.current);
		const next = at < 0 ? Math.min(direction, 0) : (at + direction) % frames.length;
		if (frames.length)
			this.goTo(frames.at(next));
		this.touch("search");
	}

	toggleInversion() {
		this.zoomByHand({ inverted: !this.view.inverted });
		this.flame.showStart();
		this.showControls();
	}

	// `key` is "ranges" or "windows".
	setRange(key, sideIndex, range) {
		this.change({ [key]: this.view[key].map((kept, i) => (i === sideIndex ? range : kept)) });
	}

	undo() {
		const { view } = this;
		const all = this.profile.sides.map(side => [0, side.periods.length]);
		const undoers = {
			search: view.search && (() => this.setSearch("")),
			zoom: view.zoom.length && (() => this.zoomByHand({ zoom: [] })),
			invertedZoom: view.invertedZoom.length && (() => this.zoomByHand({ invertedZoom: [] })),
			inverted: view.inverted && (() => this.toggleInversion()),
			oldWidths: view.oldWidths && (() => this.change({ oldWidths: false })),
			ranges: !(isSame(view.ranges, all) && isSame(view.windows, all)) &&
				(() => this.change({ ranges: all, windows: all })),
		};
		const isSearching = document.activeElement === byId("search") && view.search;
		undoers[isSearching ? "search" : this.recent.findLast(key => undoers[key])]?.();
	}

	updateTimelines() {
		const { search, chosen, profile } = this;
		const spans = search.spans || profile.tree.samplesOf(chosen, "total");
		for (const timeline of this.timelines)
			timeline.update(spans, search.spans ? "matches" : shortName(chosen));
	}

	describeMatches() {
		const { search, flame, now, old } = this;
		if (!search.flags)
			return search.isMalformed ? "not a regular expression" : "";
		const [is, was] = [now.measure(search.spans), old?.measure(search.spans)];
		if (!is.weight && !was?.weight)
			return "no match";
		const { frames, isAll } = flame.matches;
		const share = was ? `${percent(was.share)} → ${percent(is.share)}` :
			`${percent(is.share)} (${interval(is)})`;
		const at = frames.indexOf(flame.current) + 1;
		const count = `${frames.length}${isAll ? "" : "+"}`;
		return `${share} match · ${at ? `${at} of ${count}` : `frames: ${count}`}`;
	}

	showControls() {
		const { view, search, flame } = this;
		byId("event").selectedIndex = view.event;
		byId("grouping").value = view.grouping;
		byId("invert").ariaPressed = String(view.inverted);
		byId("old-widths").ariaPressed = String(view.oldWidths);
		byId("unzoom").disabled = !view.zoom.length && !view.invertedZoom.length;
		if (byId("search").value !== view.search)
			byId("search").value = view.search;
		byId("search").ariaInvalid = String(search.isMalformed);
		byId("found").hidden = !view.search;
		byId("matches").textContent = this.describeMatches();
		byId("previous").disabled = byId("next").disabled = !flame.matches.frames.length;
	}

	setTheme(dark) {
		document.documentElement.classList.toggle("dark", dark);
		this.flame.update();
		this.updateTimelines();
	}

	bindControls() {
		const { profile, view } = this;
		const fill = (id, choices) => {
			byId(id).append(...choices.map(([value, text]) => make("option", { value }, text)));
			byId(id).hidden = choices.length < 2;
		};
		fill("event", profile.sides[0].about.columns.map(({ event }, i) => [i, event]));
		fill("grouping", this.groups.choices);
		byId("event").onchange = ({ target }) => {
			this.change({ event: target.selectedIndex });
			this.flame.showStart();
		};
		byId("grouping").onchange = ({ target }) => {
			this.change({ grouping: target.value });
			this.flame.scrollTo(0);
		};
		byId("old-widths").hidden = profile.sides.length < 2;
		byId("old-widths").onclick = () => this.change({ oldWidths: !view.oldWidths });
		byId("invert").onclick = () => this.toggleInversion();
		byId("unzoom").onclick = () => this.zoomByHand({ zoom: [], invertedZoom: [] });
		byId("search").oninput = ({ target }) => this.setSearch(target.value);
		byId("previous").onclick = () => this.step(-1);
		byId("next").onclick = () => this.step(1);
		byId("help").onclick = () => byId("about").showModal();
		byId("theme").onclick =
			() => this.setTheme(!document.documentElement.classList.contains("dark"));
		prefersDark.onchange = () => this.setTheme(prefersDark.matches);
		document.addEventListener("keydown", event => this.onKey(event));
	}

	onKey(event) {
		if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey ||
			byId("about").open)
			return;
		const isTyping = event.target.matches("input, select");
		const button = byId({
			i: "invert", o: "old-widths", n: "next", N: "previous", t: "theme", "?": "help",
		}[event.key]);
		if (event.key === "Escape")
			this.undo();
		else if (event.key === "Enter" && event.target === byId("search"))
			this.step(event.shiftKey ? -1 : 1);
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

function showFailure(text) {
	Object.assign(byId("failure"), { textContent: text, hidden: false, className: "warning" });
}

async function start() {
	const remedy = "Copy the file again, or write it anew with opreport --html.";
	document.documentElement.classList.toggle("dark", prefersDark.matches);
	if (!isWholePart("profile") || !isWholePart("stacks")) {
		showFailure(`This report cannot be shown, as its file was cut short. ${remedy}`);
		return;
	}
	try {
		const profile = await loadProfile();
		byId("failure").hidden = true;
		if (!isWholePart("code"))
			showFailure(`This file was cut short, and lacks its source and assembly. ${remedy}`);
		document.querySelector("header").hidden = document.querySelector("main").hidden = false;
		const app = new App(profile);
		performance.mark("graphs");
		await app.codeShown;
		performance.mark("code");
	} catch (error) {
		showFailure("This report cannot be shown. Its file may be damaged, or the browser older " +
			`than 2023. ${remedy} (${error})`);
		throw error;
	}
}

start();
