// SPDX-License-Identifier: GPL-2.0-or-later
/* global byId, make, whole, percent, interval, points, duration */
/* exported FunctionTable, shareCells, nameCell, functionRow */

// Each row costs a pass over its samples, so more are made only as they are scrolled to.
const ROWS_AT_ONCE = 24;

// A finding's mark, class and meaning.
const FINDINGS = {
	"grew": ["", "grew", "beyond the noise"],
	"shrank": ["", "shrank", "beyond the noise"],
	"within-noise": ["~ ", "soft", "within the noise"],
	"too-little-data": ["? ", "", "too little data to tell"],
	"unjudged": ["", "soft", "a range is not judged"],
};

const isProven = finding => finding === "grew" || finding === "shrank";

function changeCell(change, finding, unit) {
	const [mark, className, meaning] = FINDINGS[finding];
	return make("td", { className: `right ${className}`, title: `${unit}; ${meaning}` },
		mark + points(change));
}

function shareCells(measured) {
	return [
		make("td", { className: "share right", style: `--part: ${100 * measured.share}%` },
			percent(measured.share)),
		make("td", { className: "interval", title: "95% interval" }, interval(measured)),
	];
}

const nameCell = fn => make("td", { className: "name", title: fn.name }, fn.name);

// Tab reaches one row of a table, and arrows the others.
function functionRow(app, fn, isFirst, cells) {
	const row = make("tr", { tabIndex: isFirst ? 0 : -1, onclick: () => app.choose(fn) }, ...cells);
	row.onkeydown = event => {
		const rows = [...row.parentNode.querySelectorAll("tr[tabindex]")];
		const next = rows[rows.indexOf(row) + { ArrowUp: -1, ArrowDown: 1 }[event.key]];
		if (next) {
			[row.tabIndex, next.tabIndex] = [-1, 0];
			next.focus();
		} else if (event.key === "Enter" || event.key === " ") {
			app.choose(fn);
		} else {
			return;
		}
		event.preventDefault();
	};
	return Object.assign(row, { fn });
}

class FunctionTable {
	constructor(app) {
		this.app = app;
		this.element = byId("functions");
		this.body = this.element.tBodies[0];
		this.scroller = this.element.parentNode;
		this.columns = this.chooseColumns();
		this.sortedBy = this.columns[0];
		this.reversed = false;
		this.element.tHead.append(make("tr", {}, ...this.columns.flatMap(column => {
			const button = make("button", { onclick: () => this.sortBy(column) }, column.title);
			column.heading = make("th", { className: column.isText ? "" : "right" }, button);
			const range = make("th", { className: "interval" }, "95% interval");
			return column.hasInterval ? [column.heading, range] : [column.heading];
		})));
		this.scroller.addEventListener("scroll", () => this.fill());
	}

	// Texts sort upwards at first, and numbers downwards.
	chooseColumns() {
		const { app } = this;
		const { tree, functions } = app.profile;
		const own = (selection, fn) => selection.measure(tree.endingAt(tree.nodesOf(fn)));
		const total = fn => app.now.measure(tree.passingThrough(tree.nodesOf(fn)));
		const shares = (title, key, measure) =>
			({ title, hasInterval: true, key, cells: fn => shareCells(measure(fn)) });
		const path = (title, pick) => ({
			title,
			isText: true,
			key: fn => pick(fn).name,
			cells: fn => [make("td", { className: "image", title: pick(fn).path }, pick(fn).name)],
		});
		const applications = new Set(functions.map(fn => fn.application.path));
		const cost = fn => fn.costs[app.columnIndex];
		return [
			app.profile.gate && {
				title: "Cost",
				key: fn => Math.abs(cost(fn).change),
				cells: fn => [changeCell(cost(fn).change, cost(fn).finding,
					"Points of the old total, over the whole time")],
			},
			app.old && {
				title: "Change",
				key: fn => Math.abs(this.change(fn)) + Number(isProven(this.finding(fn))),
				cells: fn => [changeCell(this.change(fn), this.finding(fn), "Points")],
			},
			app.old && shares("Self before", fn => app.old.self[fn.id], fn => own(app.old, fn)),
			shares("Self", fn => app.now.self[fn.id], fn => own(app.now, fn)),
			!app.old && {
				title: "Samples",
				isAmount: true,
				key: fn => app.now.self[fn.id],
				cells: fn => [this.amountCell(own(app.now, fn))],
			},
			shares("Total", fn => app.now.total[fn.id], total),
			{ title: "Function", isText: true, key: fn => fn.name, cells: fn => [nameCell(fn)] },
			path("Image", fn => fn.image),
			applications.size > 1 && !app.old &&
				functions.some(fn => fn.image !== fn.application) &&
				path("Application", fn => fn.application),
		].filter(Boolean);
	}

	amountCell({ weight, samples }) {
		return make("td", { className: "right soft" },
			this.app.now.column.waiting ? duration(weight / 1e9) : whole(samples));
	}

	change(fn) {
		const { now, old } = this.app;
		return now.share(now.self[fn.id]) - old.share(old.self[fn.id]);
	}

	// opreport judged the noise, and did so for the whole of both profiles.
	finding(fn) {
		const { selections, columnIndex } = this.app;
		const isJudged = selections.every(selection => selection.isWhole);
		return isJudged ? fn.findings[columnIndex] : "unjudged";
	}

	sortBy(column) {
		this.reversed = column === this.sortedBy && !this.reversed;
		this.sortedBy = column;
		this.update();
	}

	update() {
		const { profile, matches, selections, now } = this.app;
		const { key, isText = false } = this.sortedBy;
		const sign = this.reversed ? -1 : 1;
		const compare = isText ? (a, b) => (a > b) - (a < b) : (a, b) => b - a;
		this.shown = profile.functions
			.filter(fn => fn.isCode && (!matches || matches[fn.id]) &&
				selections.some(selection => selection.total[fn.id]))
			.map(fn => ({ fn, value: key(fn), total: now.total[fn.id] }))
			.sort((a, b) => sign * compare(a.value, b.value) || b.total - a.total)
			.map(({ fn }) => fn);
		const direction = isText === this.reversed ? "descending" : "ascending";
		for (const column of this.columns) {
			column.heading.ariaSort = column === this.sortedBy ? direction : null;
			if (column.isAmount)
				column.heading.firstChild.textContent = now.column.waiting ? "Time" : "Samples";
		}
		this.body.replaceChildren();
		this.scroller.scrollTop = 0;
		this.fill();
	}

	fill() {
		const { scroller, body } = this;
		const isNearEnd = () =>
			scroller.scrollTop + 1.5 * scroller.clientHeight >= this.element.offsetHeight;
		while (body.rows.length < this.shown.length && isNearEnd()) {
			for (const fn of this.shown.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE)) {
				const cells = this.columns.flatMap(column => column.cells(fn));
				body.append(functionRow(this.app, fn, !body.rows.length, cells));
			}
		}
		this.markChosen();
	}

	markChosen() {
		for (const row of this.body.rows)
			row.ariaCurrent = row.fn === this.app.chosen ? "true" : null;
	}
}
