// SPDX-License-Identifier: GPL-2.0-or-later
/* global byId, make, styleValue, fitCanvas, shortName, percent, interval, points, amount, cost */
/* global rootFrame */
/* global KINDS, FRAME_INK, kindColour, frameColour, changeColour, MATCH_COLOUR */
/* exported FlameGraph */

const ROW_HEIGHT = 18;
const LEAST_BOX_WIDTH = 0.7;
const LEAST_LABEL_WIDTH = 26;
// A frame that is gone to is zoomed in on until it is this wide.
const LEAST_SHOWN_WIDTH = 48;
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

	// Each direction has a zoom of its own. The other direction's zoom limits the samples shown.
	plant() {
		const { profile, view, sizing, zoomKeys: [key, otherKey] } = this.app;
		if (this.tree !== profile.tree) {
			this.tree = profile.tree;
			this.wholeRoots = new Map();
			this.root = null;
		}
		const wholeRoot = inverted => {
			if (!this.wholeRoots.has(inverted))
				this.wholeRoots.set(inverted, rootFrame(profile, inverted));
			return this.wholeRoots.get(inverted);
		};
		const limit =
			view[otherKey].length && wholeRoot(!view.inverted).follow(view[otherKey], sizing);
		const within = limit && limit.parent ? limit : null;
		const isNew = !this.root || within !== this.within || view.inverted !== this.inverted;
		if (isNew) {
			this.root =
				within ? rootFrame(profile, view.inverted, within) : wholeRoot(view.inverted);
			Object.assign(this, { within, inverted: view.inverted, hovered: null });
		}
		this.zoomed = this.root.follow(view[key], sizing);
		if (isNew)
			this.current = this.zoomed;
	}

	// The frames of the search's matches, widest first, and whether those are all.
	get matches() {
		const { search, sizing } = this.app;
		const inputs = [this.root, search, sizing];
		if (!this.foundWith?.every((input, i) => input === inputs[i])) {
			this.found = search.flags ? this.root.find(search.nodes, sizing) : { frames: [] };
			this.foundWith = inputs;
		}
		return this.found;
	}

	// After the view has changed as a whole: goes to the picked function, or else to the zoom.
	showStart() {
		const { view: { picked }, chosen } = this.app;
		const boxes = this.rows.slice(this.zoomed.depth).flat()
			.filter(box => picked === chosen && box.frame.fn === picked);
		const widest = boxes.sort((a, b) => b.width - a.width)[0]?.frame;
		const match = this.matches.frames.find(frame => this.boxOf(frame));
		// Most programs start with many frames that all samples share.
		const trunk = this.rows.findIndex(row => !row.some(box => box.width > 0.9 * this.width));
		const isLong = trunk > this.element.clientHeight / ROW_HEIGHT / 2;
		const frame = widest && this.app.search.flags?.[picked.id] ? widest : match || widest;
		if (this.zoomed.parent)
			this.scrollTo(this.zoomed.depth - 3);
		else
			this.scrollTo(isLong && !this.inverted ? trunk - 3 : 0);
		if (frame || this.zoomed.parent)
			this.moveTo(frame || this.zoomed, true);
		else
			this.current = this.root;
		this.describe();
		this.draw();
	}

	scrollTo(depth) {
		this.element.scrollTop = depth * ROW_HEIGHT;
	}

	update() {
		this.plant();
		this.width = this.element.clientWidth;
		this.layOut(this.app.sizing);
		while (this.current.parent && !this.boxOf(this.current))
			this.current = this.current.parent;
		this.canvas.parentNode.style.height = `${this.rows.length * ROW_HEIGHT}px`;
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
			context.lineWidth = frame === this.current ? 2 : 1;
			if (box)
				context.strokeRect(box.x + 0.5, frame.depth * ROW_HEIGHT + 0.5,
					Math.max(box.width - 2, 1), ROW_HEIGHT - 2);
		}
	}

	drawBox(context, { frame, x, width, change, dust = [] }, ink) {
		const matches = this.app.search.flags;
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
		if (frame.fn && frame.fn === this.app.chosen) {
			context.fillStyle = styleValue("--accent");
			context.fillRect(x, y + ROW_HEIGHT - 3, width > 3 ? width - 1 : width, 2);
		}
		if (width < LEAST_LABEL_WIDTH)
			return;
		context.globalAlpha = isFaint ? 0.65 : 1;
		context.fillStyle = this.app.old || isFaint ? ink : FRAME_INK;
		context.fillText(this.label(context, frame, width - 8), x + 4, y + ROW_HEIGHT / 2);
	}

	nameOf({ fn }) {
		if (fn || !this.within)
			return fn ? fn.name : "all";
		const names = this.within.path.map(shortName);
		return this.inverted ? `all under ${names.at(-1)}` : `all that end in ${names.join(" ← ")}`;
	}

	label(context, frame, room) {
		const { fn } = frame;
		const fits = text => text.length < room && context.measureText(text).width <= room;
		if (fits(this.nameOf(frame)))
			return this.nameOf(frame);
		const name = fn ? fn.label || shortName(fn) : this.nameOf(frame);
		if (fits(name))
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
		const entries = old ? [[changeColour(1), "share grew"], [changeColour(0), "same"],
			[changeColour(-1), "shrank"]] :
			Object.keys(KINDS).filter(kind => profile.functions.some(fn => fn.kind === kind))
				.map(kind => [kindColour(kind), KINDS[kind][1]]);
		byId("legend").replaceChildren(...entries.flatMap(
			([colour, name]) => [make("i", { style: `background: ${colour}` }), name]));
	}

	describe() {
		const { now, old } = this.app;
		const frame = this.hovered || this.current;
		const { fn, spans } = frame;
		const is = now.measure(spans);
		const was = old && old.measure(spans);
		const share = measured => `${percent(measured.share)} (${interval(measured)})`;
		const text = was ?
			`${percent(was.share)} → ${percent(is.share)} (${points(is.share - was.share)}), ` +
				`${cost(old.column, was.weight)} → ${cost(now.column, is.weight)}` :
			`${share(is)}, ${amount(now.column, is)}`;
		const name = byId("frame-name");
		name.textContent = name.title = this.nameOf(frame);
		if (fn && name.scrollWidth > name.clientWidth)
			name.textContent = shortName(fn);
		byId("frame-share").textContent = text;
		this.canvas.title = [this.nameOf(frame), fn?.image.path, text,
			was && `old ${share(was)}, new ${share(is)}`].filter(Boolean).join("\n");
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

	// A second zoom to the root also ends the other direction's zoom.
	zoom(frame) {
		const [key, otherKey] = this.app.zoomKeys;
		const isRepeated = !frame.parent && this.zoomed === frame;
		this.app.zoomByHand({ [key]: frame.path, ...(isRepeated && { [otherKey]: [] }) });
	}

	// The first of the frames that a zoom to `path` shows, or else the first of all.
	firstInside(frames, path) {
		const zoomed = this.root.follow(path, this.app.sizing);
		return frames.find(frame => frame.line[zoomed.depth] === zoomed) || frames[0];
	}

	// The path to zoom to that shows the frame well, and is as near to `path` as can be.
	zoomFor(frame, path) {
		const { sizing } = this.app;
		const [line, zoomed] = [frame.line, this.root.follow(path, sizing).line];
		if (zoomed.includes(frame))
			return path;
		const least = sizing.weightOf(frame.spans) * this.width / LEAST_SHOWN_WIDTH;
		return (line.slice(line.findLastIndex(each => zoomed.includes(each)))
			.find(each => sizing.weightOf(each.spans) <= least) || frame).path;
	}

	// With `centres`, a frame that is out of sight comes to the middle, not to the nearer edge.
	moveTo(frame, centres = false) {
		const { scrollTop, clientHeight } = this.element;
		const y = frame.depth * ROW_HEIGHT;
		const nearest = Math.min(Math.max(scrollTop, y + ROW_HEIGHT - clientHeight), y);
		const middle = frame.depth - Math.floor(clientHeight / ROW_HEIGHT / 2);
		this.scrollTo(centres && nearest !== scrollTop ? middle : nearest / ROW_HEIGHT);
		this.current = frame;
		this.hovered = null;
		this.describe();
		this.draw();
	}

	choose(frame) {
		this.moveTo(frame);
		this.app.change(frame.fn ? { picked: frame.fn } : {});
	}

	onClick(frame) {
		if (!frame)
			return;
		this.choose(frame);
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
			this.choose(this.neighbour(event.key) || this.current);
		else
			return;
		event.preventDefault();
	}
}
