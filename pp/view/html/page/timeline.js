// SPDX-License-Identifier: GPL-2.0-or-later
/* global byId, make, styleValue, fitCanvas, amount */
/* exported Timeline */

const AXIS_HEIGHT = 15;
const TICK_SPACING = 70;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400];

// One side's rate over time, and the chosen function's part of it. Dragging selects periods.
class Timeline {
	constructor(app, sideIndex, title) {
		this.app = app;
		this.sideIndex = sideIndex;
		this.periods = app.profile.sides[sideIndex].periods;
		this.anchor = this.cursor = null;
		this.note = make("span", { className: "soft stretch", ariaLive: "polite" });
		this.reset = make("button", { onclick: () => this.clear() }, "All the time");
		this.canvas = make("canvas", {
			tabIndex: 0,
			role: "application",
			ariaLabel: `${title}. Arrows select a moment, Shift widens it, Escape takes all.`,
			onpointerdown: event => this.onDown(event),
			onpointermove: event => this.onDrag(event),
			onkeydown: event => this.onKey(event),
		});
		byId("timelines").append(
			make("div", { className: "bar" }, make("h2", {}, title), this.note, this.reset),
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

	// `spans` are the samples to set off, and `name` says what they are.
	update(spans, name) {
		const { isWhole, from, to, column, all, sessions } = this.selection;
		const seconds = value => Number(value.toFixed(2));
		const [start, end] = [seconds(this.periods[from].start), seconds(this.periods[to - 1].end)];
		const range = sessions.length > 1 ? "Several sessions" : `time:${start}-${end}`;
		this.part = this.selection.sumUp(spans).periods;
		this.note.replaceChildren(
			isWhole ? "Drag to select a range" : `${range}, ${amount(column, all)}`,
			" · ", make("span", { style: "color: var(--accent)" }, "■ "), name);
		this.reset.hidden = isWhole;
		this.draw();
	}

	draw() {
		const { clientWidth: width, clientHeight } = this.canvas;
		const { all, from, to, isWhole } = this.selection;
		const context = fitCanvas(this.canvas, width, clientHeight);
		const [height, scale] = [clientHeight - AXIS_HEIGHT, width / this.length];
		const [bars, accent] = [styleValue("--bars"), styleValue("--accent")];
		// A sliver of a second has too few samples to set the scale.
		const longest = Math.max(...this.periods.map(period => period.seconds));
		const peak = Math.max(...this.periods.map(
			(period, i) => all.periods[i] / Math.max(period.seconds, Math.min(longest, 1) / 4)));
		this.periods.forEach(({ left, seconds }, i) => {
			const size = Math.max(seconds * scale - (seconds * scale > 4 ? 1 : 0), 1);
			context.globalAlpha = i >= from && i < to ? 1 : 0.3;
			for (const [weight, colour] of [[all.periods[i], bars], [this.part[i], accent]]) {
				const rise = Math.min(weight / seconds / (peak || 1), 1) * (height - 2);
				context.fillStyle = colour;
				context.fillRect(left * scale, height - rise, size, rise);
			}
		});
		context.globalAlpha = 1;
		if (!isWhole) {
			const [first, last] = [this.periods[from], this.periods[to - 1]];
			context.strokeStyle = accent;
			context.strokeRect(first.left * scale + 0.5, 0.5,
				(last.left + last.seconds - first.left) * scale - 1, height);
		}
		this.drawAxis(context, width, height, scale);
	}

	drawAxis(context, width, height, scale) {
		const step = TICK_SECONDS.find(seconds => seconds * scale >= TICK_SPACING) || 86400;
		let free = 0;
		context.font = "10px system-ui, sans-serif";
		context.fillStyle = styleValue("--soft");
		for (const { left, start, end, origin } of this.periods) {
			const stride = Math.max(step, Math.ceil((end - start) / width));
			for (let tick = Math.ceil(start / stride) * stride; tick < end; tick += stride) {
				const x = (left + tick - start) * scale;
				const label = this.tickLabel(origin, tick);
				if (x < free || x + context.measureText(label).width + 3 > width)
					continue;
				context.fillRect(x, height, 1, 4);
				context.fillText(label, x + 3, height + 9);
				free = x + context.measureText(label).width + 12;
			}
		}
	}

	// A long recording is told by the clock.
	tickLabel(origin, tick) {
		if (this.periods[this.periods.length - 1].end < 600)
			return `${tick} s`;
		const day = this.length > 86400 ? { month: "short", day: "numeric" } : {};
		const second = this.length < 900 ? { second: "2-digit" } : {};
		return new Date(1000 * (origin + tick)).toLocaleString("en",
			{ ...day, hour: "2-digit", minute: "2-digit", ...second, hourCycle: "h23" });
	}

	periodAt({ offsetX }) {
		const moment = offsetX / this.canvas.clientWidth * this.length;
		return Math.max(this.periods.findLastIndex(period => period.left <= moment), 0);
	}

	select(anchor, cursor) {
		if (anchor === this.anchor && cursor === this.cursor)
			return;
		Object.assign(this, { anchor, cursor });
		this.app.setRange(this.sideIndex, [Math.min(anchor, cursor), Math.max(anchor, cursor) + 1]);
	}

	clear() {
		this.anchor = this.cursor = null;
		this.app.setRange(this.sideIndex, [0, this.periods.length]);
	}

	onDown(event) {
		this.canvas.setPointerCapture(event.pointerId);
		this.select(this.periodAt(event), this.periodAt(event));
	}

	onDrag(event) {
		if (this.anchor !== null && this.canvas.hasPointerCapture(event.pointerId))
			this.select(this.anchor, this.periodAt(event));
	}

	onKey(event) {
		const last = this.periods.length - 1;
		const from = this.cursor === null ? -1 : this.cursor;
		const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: last }[event.key];
		if (to !== undefined) {
			const cursor = Math.min(Math.max(to, 0), last);
			this.select(event.shiftKey ? this.anchor || 0 : cursor, cursor);
		} else if (event.key === "Escape" && !this.selection.isWhole) {
			this.clear();
		} else {
			return;
		}
		event.preventDefault();
	}
}
