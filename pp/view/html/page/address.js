// SPDX-License-Identifier: GPL-2.0-or-later
// Keeps the view in the fragment of the page's URL, and its changes in the browser's history.
/* global byId */
/* exported Address */

const SIDE_PREFIXES = ["", "old-"];

// FNV-1a.
function hashOf(text) {
	let hash = 0x811c9dc5;
	for (let i = 0; i < text.length; i++)
		hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
	return hash >>> 0;
}

// In seconds, as in a time: term. With several sessions, each end starts with its session's number.
function writeRange(periods, [from, to]) {
	const isOneSession = periods[0].session === periods.at(-1).session;
	const moment = ({ session }, seconds) =>
		`${isOneSession ? "" : `${session}_`}${Number(seconds.toFixed(3))}`;
	return `${moment(periods[from], periods[from].start)}-` +
		moment(periods[to - 1], periods[to - 1].end);
}

function readRange(periods, text) {
	const parts = /^(?:(\d+)_)?(\d+\.?\d*)-(?:(\d+)_)?(\d+\.?\d*)$/.exec(text);
	const nearest = (session, seconds, edge) => {
		const distance = period => (period.session === Number(session ?? periods[0].session) ?
			Math.abs(period[edge] - Number(seconds)) : Infinity);
		return periods.reduce(
			(best, period, i) => (distance(period) < distance(periods[best]) ? i : best), 0);
	};
	const range = parts &&
		[nearest(parts[1], parts[2], "start"), nearest(parts[3], parts[4], "end") + 1];
	return range && range[0] < range[1] ? range : [0, periods.length];
}

class Address {
	constructor(app) {
		this.app = app;
		// A drag or a held key changes the view many times, and only the result is a step.
		for (const type of ["pointerup", "click", "keyup", "input", "change"])
			document.addEventListener(type, event => this.remember(event));
		addEventListener("popstate", () => this.restore());
	}

	// A C++ name can be longer than a URL. Unlike a function's number, a hash of its name still
	// holds when the page is written anew.
	get keys() {
		if (!this.madeKeys) {
			const functionOf = new Map();
			const keyOf = this.app.profile.functions.map(fn => {
				let hash = hashOf([fn.name, fn.kind, fn.image.name, fn.application.name].join());
				// Only their numbers tell apart the functions of one name.
				if (functionOf.has(hash.toString(36)))
					hash = hashOf(`${hash} ${fn.id}`);
				while (functionOf.has(hash.toString(36)))
					hash++;
				functionOf.set(hash.toString(36), fn);
				return hash.toString(36);
			});
			this.madeKeys = { keyOf, functionOf };
		}
		return this.madeKeys;
	}

	// Two columns can have one event, with different settings.
	get eventNames() {
		return this.app.profile.sides[0].about.columns.map(({ event }, i, all) =>
			(all.findIndex(other => other.event === event) < i ? `${event}-${i}` : event));
	}

	write() {
		const { view, profile, chosen } = this.app;
		const path = functions => functions.map(fn => this.keys.keyOf[fn.id]).join(".");
		const ranges = (name, all) => profile.sides.map(({ periods }, side) => [
			SIDE_PREFIXES[side] + name,
			all[side][1] - all[side][0] < periods.length && writeRange(periods, all[side]),
		]);
		return String(new URLSearchParams([
			["event", view.event && this.eventNames[view.event]],
			["by", view.grouping !== "program" && view.grouping],
			...ranges("time", view.ranges),
			...ranges("magnify", view.windows),
			["invert", view.inverted && 1],
			["widths", view.oldWidths && "old"],
			["search", view.search],
			["zoom", path(view.zoom)],
			["inverted-zoom", path(view.invertedZoom)],
			["function", view.picked === chosen && path([chosen])],
		].filter(([, value]) => value)));
	}

	// Whatever the text does not name, or names wrongly, is as at the start.
	read(text) {
		const { profile, groups } = this.app;
		const fields = new URLSearchParams(text);
		const path = name => {
			const functions = (fields.get(name)?.split(".") ?? [])
				.map(key => this.keys.functionOf.get(key));
			return functions.slice(0, [...functions, undefined].indexOf(undefined));
		};
		const ranges = name => profile.sides.map(
			({ periods }, side) => readRange(periods, fields.get(SIDE_PREFIXES[side] + name)));
		return {
			event: Math.max(this.eventNames.indexOf(fields.get("event")), 0),
			grouping: new Map(groups.choices).has(fields.get("by")) ? fields.get("by") : "program",
			ranges: ranges("time"),
			windows: ranges("magnify"),
			inverted: fields.get("invert") === "1",
			oldWidths: profile.sides.length > 1 && fields.get("widths") === "old",
			search: fields.get("search") ?? "",
			zoom: path("zoom"),
			invertedZoom: path("inverted-zoom"),
			picked: path("function")[0] ?? null,
		};
	}

	restore() {
		this.app.restore(this.read(location.hash.slice(1)));
		this.written = this.write();
		this.movingIn = null;
	}

	// Typing a search, or moving about one part with the arrows, makes one step of the history.
	remember({ type, target, key }) {
		const text = this.write();
		if (text === this.written)
			return;
		const isMoving =
			target === byId("search") ? type === "input" : /^(Arrow|Home|End)/.test(key);
		const method = isMoving && this.movingIn === target ? "replaceState" : "pushState";
		this.movingIn = isMoving ? target : null;
		try {
			history[method](null, "", `#${text}`);
			this.written = text;
		} catch (error) {
			// Browsers refuse this in a sandboxed frame, and after very many steps in a row.
			this.movingIn = null;
		}
	}
}
