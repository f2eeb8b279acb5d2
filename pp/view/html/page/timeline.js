// SPDX-License-Identifier: GPL-2.0-or-later
/* global byId, make, styleValue, fitCanvas, amount, cost */
/* exported Timeline */

const AXIS_HEIGHT = 15;
const TICK_SPACING = 70;
const TICK_SECONDS =
	[0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400];
// A sliver of a slice has too few samples to set the scale, so it counts as this many seconds.
const LEAST_SCALING_SECONDS = 0.05;

// One side's rate over time, and the chosen function's part of it. Dragging selects periods.
class Timeline {
	constructor(app, sideIndex, title) {
		this.app = app;
		this.sideIndex = sideIndex;
		this.periods = app.profile.sides[sideIndex].periods;
		this.anchor = this.cursor = null;
		this.note = make("span", { className: "soft range", ariaLive: "polite" });
		this.partName = make("span", { className: "soft stretch part" });
		this.magnifier = make("button",
			{ onclick: () => this.magnify(), title: "Show only this range (Enter)" }, "Magnify");
		this.reset =
			make("button", { onclick: () => this.clear(), title: "Take all the time" }, "All");
		this.canvas = make("canvas", {
			tabIndex: 0,
			role: "application",
			ariaLabel: `${title}. Arrows select a moment, Shift widens it, Enter magnifies it, ` +
				"Escape takes all.",
			onpointerdown: event => this.onDown(event),
			onpointermove: event => this.onDrag(event),
			// The browser has taken a touch for scrolling.
			onpointercancel: () => app.setRange("ranges", sideIndex, this.rangeBeforeDrag),
			onkeydown: event => this.onKey(event),
		});
		byId("timelines").append(
			make("div", { className: "bar" }, make("h2", {}, title), this.note, this.partName,
				this.magnifier, this.reset),
			this.canvas);
		this.place();
		new ResizeObserver(() => this.draw()).observe(this.canvas);
	}

	// Time without samples shows as a gap, but the time between runs takes no room.
	place() {
		this.length = 0;
		this.periods.forEach((period, i) => {
			const before = this.periods[i - 1];
			if (before && before.session === period.session && before.run === period.run)
				this.length += Math.max(period.start - before.end, 0);
			period.left = this.length;
			period.seconds = Math.max(period.end - period.start, 0.001);
			this.length += period.seconds;
		});
	}

	get selection() {
		return this.app.selections[this.sideIndex];
	}

	// The periods that are drawn, and where they start and end along the line.
	get window() {
		const [from, to] = this.app.view.windows[this.sideIndex];
		const last = this.periods[to - 1];
		const { left } = this.periods[from];
		return { from, to, left, length: last.left + last.seconds - left };
	}

	termFor(from, to) {
		const seconds = value => Number(value.toFixed(2));
		return `time:${seconds(this.periods[from].start)}-${seconds(this.periods[to - 1].end)}`;
	}

	// `spans` are the samples to set off, and `name` says what they are.
	update(spans, name) {
		const { isWhole, from, to, column, all, isOneSession } = this.selection;
		const shown = this.window;
		const range = isOneSession ? this.termFor(from, to) : "Several sessions";
		const ends = [this.anchor, this.cursor];
		if (from !== Math.min(...ends) || to !== Math.max(...ends) + 1)
			[this.anchor, this.cursor] = isWhole ? [null, null] : [from, to - 1];
		this.part = this.selection.sumUp(spans).periods;
		this.note.textContent = isWhole ? "Drag to select" : `${range}, ${amount(column, all)}`;
		this.partName.replaceChildren(make("span", { style: "color: var(--accent)" }, "■ "), name);
		this.reset.hidden = isWhole && shown.to - shown.from === this.periods.length;
		this.magnifier.hidden = to - from < 2 || to - from >= shown.to - shown.from;
		this.draw();
	}

	draw() {
		const { clientWidth: width, clientHeight } = this.canvas;
		const { all, from, to, isWhole } = this.selection;
		const shown = this.window;
		const periods = this.periods.slice(shown.from, shown.to);
		const context = fitCanvas(this.canvas, width, clientHeight);
		const [height, scale] = [clientHeight - AXIS_HEIGHT, width / shown.length];
		const xOf = moment => (moment - shown.left) * scale;
		const [bars, accent] = [styleValue("--bars"), styleValue("--accent")];
		const peak = periods.reduce((most, { seconds }, i) => Math.max(
			most, all.periods[shown.from + i] / Math.max(seconds, LEAST_SCALING_SECONDS)), 0);
		// Periods that share a pixel lie over each other, so that the shortest spike still shows.
		for (const [weights, colour] of [[all.periods, bars], [this.part, accent]]) {
			context.fillStyle = colour;
			periods.forEach(({ left, seconds }, i) => {
				const rate = weights[shown.from + i] / seconds;
				const rise = Math.min(rate / (peak || 1), 1) * (height - 2);
				const x = Math.floor(xOf(left));
				const size = Math.floor(xOf(left + seconds)) - x - (seconds * scale > 4 ? 1 : 0);
				context.fillRect(x, height - rise, Math.max(size, 1), rise);
			});
		}
		if (!isWhole) {
			const last = this.periods[to - 1];
			const [start, end] = [xOf(this.periods[from].left), xOf(last.left + last.seconds)];
			Object.assign(context, { globalAlpha: 0.7, fillStyle: styleValue("--card") });
			context.fillRect(0, 0, Math.max(start, 0), height);
			context.fillRect(end, 0, Math.max(width - end, 0), height);
			Object.assign(context, { globalAlpha: 1, strokeStyle: accent });
			context.strokeRect(start + 0.5, 0.5, end - start - 1, height);
		}
		this.drawAxis(context, periods, width, height, scale);
	}

	drawAxis(context, periods, width, height, scale) {
		// A long recording is told by the clock.
		const byClock = this.periods.at(-1).end >= 600;
		const step = TICK_SECONDS.find(
			seconds => seconds * scale >= TICK_SPACING && (seconds >= 1 || !byClock)) || 86400;
		let free = 0;
		context.font = "10px system-ui, sans-serif";
		context.fillStyle = styleValue("--soft");
		for (const { left, start, end, origin } of periods) {
			const stride = Math.max(step, Math.floor((end - start) / width));
			for (let tick = Math.ceil(start / stride - 1e-6) * stride; tick < end; tick += stride) {
				const x = Math.max((left - periods[0].left + tick - start) * scale, 0);
				if (x < free)
					continue;
				const label = byClock ? this.clockLabel(origin + tick, step) :
					`${Number(tick.toFixed(1))} s`;
				if (x + context.measureText(label).width + 3 > width)
					continue;
				context.fillRect(x, height, 1, 4);
				context.fillText(label, x + 3, height + 9);
				free = x + context.measureText(label).width + 12;
			}
		}
	}

	clockLabel(seconds, step) {
		const day = this.length > 86400 ? { month: "short", day: "numeric" } : {};
		const second = step < 60 ? { second: "2-digit" } : {};
		return new Date(1000 * seconds).toLocaleString("en",
			{ ...day, hour: "2-digit", minute: "2-digit", ...second, hourCycle: "h23" });
	}

	clamp(index) {
		const { from, to } = this.window;
		return Math.min(Math.max(index, from), to - 1);
	}

	periodAt({ clientX }) {
		const { left, length } = this.window;
		const { x, width } = this.canvas.getBoundingClientRect();
		const moment = left + (clientX - x) / width * length;
		return this.clamp(this.periods.findLastIndex(period => period.left <= moment));
	}

	select(anchor, cursor) {
		Object.assign(this, { anchor, cursor });
		this.app.setRange("ranges", this.sideIndex,
			[Math.min(anchor, cursor), Math.max(anchor, cursor) + 1]);
	}

	magnify() {
		this.app.setRange("windows", this.sideIndex, this.app.view.ranges[this.sideIndex]);
		this.canvas.focus();
	}

	clear() {
		this.anchor = this.cursor = null;
		for (const key of ["windows", "ranges"])
			this.app.setRange(key, this.sideIndex, [0, this.periods.length]);
	}

	onDown(event) {
		this.rangeBeforeDrag = this.app.view.ranges[this.sideIndex];
		this.canvas.setPointerCapture(event.pointerId);
		this.select(this.periodAt(event), this.periodAt(event));
	}

	onDrag(event) {
		const at = this.periodAt(event);
		const { column, all } = this.selection;
		this.canvas.title = `${this.termFor(at, at + 1)}: ${cost(column, all.periods[at])}` +
			(column.timed ? "" : " events");
		if (this.anchor !== null && at !== this.cursor &&
			this.canvas.hasPointerCapture(event.pointerId))
			this.select(this.anchor, at);
	}

	onKey(event) {
		const from = this.cursor ?? -1;
		const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: Infinity }[event.key];
		const anchor = event.shiftKey ? this.anchor ?? 0 : to;
		if (to !== undefined && !event.altKey)
			this.select(this.clamp(anchor), this.clamp(to));
		else if (event.key === "Enter" && !this.magnifier.hidden)
			this.magnify();
		else if (event.key === "Escape" && !this.reset.hidden)
			this.clear();
		else
			return;
		event.preventDefault();
	}
}
