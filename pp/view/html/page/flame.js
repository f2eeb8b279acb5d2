// SPDX-License-Identifier: GPL-2.0-or-later
/* global byId, make, styleValue, fitCanvas, percent, interval, points, amount, rootFrame */
/* global KINDS, FRAME_INK, kindColour, frameColour, changeColour, MATCH_COLOUR */
/* exported FlameGraph */

const ROW_HEIGHT = 18;
const LEAST_BOX_WIDTH = 0.7;
const LEAST_LABEL_WIDTH = 26;
// A smaller change never gets the deepest colour, or mere noise would look alarming.
const LEAST_FULL_CHANGE = 0.05;

// The canvas is only as high as its window, and draws the rows that are scrolled into it.
class FlameGraph {
	constructor(app) {
		this.app = app;
		this.element = byId("flame");
		this.canvas = this.element.querySelector("canvas");
		this.rows = [];
		this.element.addEventListener("scroll", () => this.draw());
		this.element.addEventListener("keydown", event => this.onKey(event));
		this.canvas.addEventListener("pointermove", event => this.hover(this.frameAt(event)));
		this.canvas.addEventListener("pointerleave", () => this.hover(null));
		this.canvas.addEventListener("click", event => this.onClick(this.frameAt(event)));
		new ResizeObserver(() => {
			if (this.element.clientWidth === this.width)
				this.draw();
			else
				this.update();
		}).observe(this.element);
	}

	plant(inverted) {
		this.inverted = inverted;
		this.root = this.zoomed = this.current = rootFrame(this.app.profile, inverted);
		this.hovered = null;
		this.update();
		this.skipTrunk();
	}

	// Most programs start with many frames that all samples share.
	skipTrunk() {
		const isTrunk = row => row.some(box => box.width > 0.9 * this.width);
		const trunk = this.rows.findIndex(row => !isTrunk(row));
		const shown = this.element.clientHeight / ROW_HEIGHT;
		this.element.scrollTop = trunk > shown / 2 ? (trunk - 3) * ROW_HEIGHT : 0;
	}

	update() {
		const sizing = this.app.sizing;
		while (this.zoomed.parent && !sizing.weightOf(this.zoomed.spans))
			this.zoomed = this.zoomed.parent;
		this.width = this.element.clientWidth;
		this.layOut(sizing);
		while (this.current.parent && !this.boxOf(this.current))
			this.current = this.current.parent;
		this.canvas.parentNode.style.height = `${this.rows.length * ROW_HEIGHT}px`;
		byId("unzoom").disabled = this.zoomed === this.root;
		this.showLegend();
		this.describe();
		this.draw();
	}

	layOut(sizing) {
		const scale = this.width / (sizing.weightOf(this.zoomed.spans) || 1);
		this.rows = [];
		for (let frame = this.zoomed; frame; frame = frame.parent)
			this.rows[frame.depth] = [{ frame, x: 0, width: this.width }];
		for (let row = this.rows[this.zoomed.depth]; ;) {
			row = row.flatMap(box => this.boxesBelow(box, sizing, scale));
			if (!row.length)
				break;
			this.rows.push(row);
		}
		const { now, old } = this.app;
		this.fullChange = LEAST_FULL_CHANGE;
		for (const box of old ? this.rows.flat() : []) {
			const { spans } = box.frame;
			box.change = now.share(now.weightOf(spans)) - old.share(old.weightOf(spans));
			this.fullChange = Math.max(this.fullChange, Math.abs(box.change));
		}
	}

	boxesBelow(parent, sizing, scale) {
		const boxes = parent.frame.children
			.map(frame => ({ frame, width: scale * sizing.weightOf(frame.spans) }));
		if (this.inverted)
			boxes.sort((a, b) => b.width - a.width);
		let x = parent.x;
		// Frames that are too narrow to show must not pass for the parent's own time.
		parent.dust = [{ x, width: 0 }];
		for (const box of boxes) {
			box.x = x;
			x += box.width;
			if (box.width < LEAST_BOX_WIDTH)
				parent.dust[parent.dust.length - 1].width += box.width;
			else
				parent.dust.push({ x, width: 0 });
		}
		return boxes.filter(box => box.width >= LEAST_BOX_WIDTH);
	}

	draw() {
		const height = Math.min(this.element.clientHeight, this.rows.length * ROW_HEIGHT);
		const top = this.element.scrollTop;
		const context = fitCanvas(this.canvas, this.width, height);
		const ink = styleValue("--text");
		Object.assign(this.canvas.style, { width: `${this.width}px`, height: `${height}px` });
		context.font = "12px system-ui, sans-serif";
		context.translate(0, -top);
		const first = Math.max(Math.floor(top / ROW_HEIGHT) - 1, 0);
		for (const row of this.rows.slice(first, Math.ceil((top + height) / ROW_HEIGHT))) {
			for (const box of row)
				this.drawBox(context, box, ink);
		}
		context.globalAlpha = 1;
		context.strokeStyle = ink;
		for (const frame of [this.hovered, this.current]) {
			const box = frame && frame.parent && this.boxOf(frame);
			if (box)
				context.strokeRect(box.x + 0.5, frame.depth * ROW_HEIGHT + 0.5,
					Math.max(box.width - 2, 1), ROW_HEIGHT - 2);
		}
	}

	drawBox(context, { frame, x, width, change, dust = [] }, ink) {
		const { matches } = this.app;
		const y = frame.depth * ROW_HEIGHT;
		const isMatch = matches && frame.fn && matches[frame.fn.id];
		const isFaint = matches ? !isMatch : frame.depth < this.zoomed.depth;
		context.globalAlpha = 0.4;
		context.fillStyle = kindColour("unknown");
		for (const run of dust.filter(each => each.width >= LEAST_BOX_WIDTH))
			context.fillRect(run.x, y + ROW_HEIGHT, run.width, ROW_HEIGHT - 1);
		context.globalAlpha = isFaint ? 0.4 : 1;
		if (this.app.old)
			context.fillStyle = changeColour(change / this.fullChange);
		else
			context.fillStyle = isMatch ? MATCH_COLOUR : frameColour(frame.fn);
		context.fillRect(x, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
		if (frame.fn === this.app.chosen) {
			context.fillStyle = styleValue("--accent");
			context.fillRect(x, y + ROW_HEIGHT - 3, width > 3 ? width - 1 : width, 2);
		}
		if (width < LEAST_LABEL_WIDTH)
			return;
		context.globalAlpha = isFaint ? 0.65 : 1;
		context.fillStyle = this.app.old || isFaint ? ink : FRAME_INK;
		context.fillText(this.label(context, frame, width - 8), x + 4, y + ROW_HEIGHT / 2);
	}

	label(context, frame, room) {
		const name = frame.fn ? frame.fn.name : "all";
		const fits = text => context.measureText(text).width <= room;
		if (name.length < room && fits(name))
			return name;
		let low = 0;
		for (let high = Math.min(name.length, room); high - low > 1;) {
			const middle = Math.floor((low + high) / 2);
			if (fits(`${name.slice(0, middle)}…`))
				low = middle;
			else
				high = middle;
		}
		return low ? `${name.slice(0, low)}…` : "";
	}

	showLegend() {
		const { old, profile } = this.app;
		const entries = old ? [[changeColour(1), "grew"], [changeColour(-1), "shrank"]] :
			Object.keys(KINDS).filter(kind => profile.functions.some(fn => fn.kind === kind))
				.map(kind => [kindColour(kind), KINDS[kind][1]]);
		byId("legend").replaceChildren(...entries.flatMap(
			([colour, name]) => [make("i", { style: `background: ${colour}` }), name]));
	}

	describe() {
		const { now, old } = this.app;
		const { fn, spans } = this.hovered || this.current;
		const is = now.measure(spans);
		const was = old && old.measure(spans);
		const share = `${percent(is.share)} (${interval(is)})`;
		const text = was ? `${percent(was.share)} (${interval(was)}) → ${share}, ` +
			`${points(is.share - was.share)} points` : `${share}, ${amount(now.column, is)}`;
		byId("frame-name").textContent = fn ? fn.name : "all";
		byId("frame-share").textContent = text;
		this.canvas.title = fn ? `${fn.name}\n${fn.image.path}\n${text}` : "";
	}

	boxOf(frame) {
		return (this.rows[frame.depth] || []).find(box => box.frame === frame);
	}

	frameAt({ offsetX, offsetY }) {
		const row = this.rows[Math.floor((offsetY + this.element.scrollTop) / ROW_HEIGHT)] || [];
		const box = row.find(({ x, width }) => offsetX >= x && offsetX < x + width);
		return box ? box.frame : null;
	}

	hover(frame) {
		if (frame === this.hovered)
			return;
		this.hovered = frame;
		this.describe();
		this.draw();
	}

	zoom(frame) {
		this.zoomed = frame;
		this.update();
	}

	moveTo(frame) {
		const { element } = this;
		const y = frame.depth * ROW_HEIGHT;
		this.current = frame;
		this.hovered = null;
		element.scrollTop =
			Math.min(Math.max(element.scrollTop, y + ROW_HEIGHT - element.clientHeight), y);
		if (frame.fn)
			this.app.choose(frame.fn);
		this.describe();
		this.draw();
	}

	onClick(frame) {
		if (!frame)
			return;
		this.moveTo(frame);
		this.zoom(frame);
	}

	neighbour(key) {
		const { depth, parent } = this.current;
		const at = this.rows[depth].indexOf(this.boxOf(this.current));
		if (key === "ArrowUp")
			return parent;
		const box = key === "ArrowDown" ?
			(this.rows[depth + 1] || []).filter(below => below.frame.parent === this.current)
				.sort((a, b) => b.width - a.width)[0] :
			this.rows[depth][at + (key === "ArrowLeft" ? -1 : 1)];
		return box && box.frame;
	}

	onKey(event) {
		if (event.key === "Enter")
			this.zoom(this.current);
		else if (event.key.startsWith("Arrow") && !event.altKey)
			this.moveTo(this.neighbour(event.key) || this.current);
		else
			return;
		event.preventDefault();
	}
}
