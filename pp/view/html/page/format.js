// SPDX-License-Identifier: GPL-2.0-or-later
// Elements, and numbers as text.
/* exported byId, make, styleValue, fitCanvas, baseName, sessionName, shortName */
/* exported whole, percent, interval, points, duration, amount, cost */

const byId = id => document.getElementById(id);

// Children that are strings become text nodes, so nothing from a profile is ever parsed as markup.
function make(tag, properties = {}, ...children) {
	const element = Object.assign(document.createElement(tag), properties);
	element.append(...children);
	return element;
}

const styleValue = name => getComputedStyle(document.documentElement).getPropertyValue(name);

// Returns a cleared context whose unit is the CSS pixel.
function fitCanvas(canvas, width, height) {
	const context = canvas.getContext("2d");
	canvas.width = Math.round(width * devicePixelRatio);
	canvas.height = Math.round(height * devicePixelRatio);
	context.scale(devicePixelRatio, devicePixelRatio);
	context.textBaseline = "middle";
	return context;
}

const baseName = path => path.slice(path.lastIndexOf("/") + 1);

// A session that was recorded into a directory of its own goes by that directory's name.
function sessionName({ folder }) {
	const directory = baseName(folder.replace(/\/samples\/current$/, ""));
	return /^oprofile(_data)?$/.test(directory) ? "current" : directory;
}

// Leaves out what stands between the angle brackets and the parentheses of a C++ or Rust name.
function shorten(name) {
	let [short, depth] = ["", 0];
	for (const [part] of name.matchAll(/operator ?(?:\(\)|[-<>=]+)|->|^<|[<>()]|\w+|./g)) {
		const opens = short && (part === "<" || part === "(");
		const closes = depth && (part === ">" || part === ")");
		depth -= Number(Boolean(closes));
		short += depth ? "" : part;
		depth += Number(Boolean(opens));
	}
	return depth ? name : short;
}

function shortName(fn) {
	if (!fn.shortName)
		fn.shortName = fn.isCode ? shorten(fn.name) : fn.name;
	return fn.shortName;
}

const whole = number => Math.round(number).toLocaleString("en");

function percent(share) {
	return share > 0 && share < 0.00005 ? "<0.01%" : `${(100 * share).toFixed(2)}%`;
}

// Rounded outwards, as in text reports.
function interval({ low, high }) {
	const rounded = (round, share) => (round(10000 * share) / 100).toFixed(2);
	return `${rounded(Math.floor, low)}–${rounded(Math.ceil, high)}`;
}

const points = change => `${change < 0 ? "−" : "+"}${Math.abs(100 * change).toFixed(2)}`;

function duration(seconds) {
	const inTwo = (count, large, small) =>
		`${whole(Math.floor(count / 60))} ${large} ${count % 60} ${small}`;
	if (seconds >= 3600)
		return inTwo(Math.round(seconds / 60), "h", "min");
	if (seconds >= 120)
		return inTwo(Math.round(seconds), "min", "s");
	const [number, unit] = seconds >= 1 ? [seconds, "s"] : [1000 * seconds, "ms"];
	return `${Number(number.toPrecision(3))} ${unit}`;
}

// The number of waits says little, so they are given as time.
function amount(column, { samples, weight }) {
	if (column.waiting)
		return duration(weight / 1e9);
	return `${whole(samples)} sample${samples === 1 ? "" : "s"}`;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

// The time or the events that a weight stands for.
const cost = (column, weight) => (column.timed ? duration(weight / 1e9) : compact.format(weight));
