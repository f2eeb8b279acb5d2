// SPDX-License-Identifier: GPL-2.0-or-later
/* global byId, make, SPARE, spare, functionRow, fitNames, shortenNames, tableColumns */
/* exported FunctionTable */

// Each row costs a pass over its samples, so more are made only as they are scrolled to.
const ROWS_AT_ONCE = 24;
// The width of the names is that of so many rows, so that columns stay put during scrolling.
const MEASURED_ROWS = 100;

class FunctionTable {
	constructor(app) {
		this.app = app;
		this.element = byId("functions");
		this.body = this.element.tBodies[0];
		this.scroller = this.element.parentNode;
		this.scroller.addEventListener("scroll", () => {
			const before = this.body.rows.length;
			this.fill();
			if (this.body.rows.length > before)
				shortenNames(this.element);
		});
		new ResizeObserver(() => {
			this.fill();
			this.fit();
		}).observe(byId("table-card"));
	}

	// The columns depend on the event.
	chooseColumns() {
		this.columns = tableColumns(this.app);
		this.sortedBy = this.columns[0];
		this.reversed = false;
		this.element.tHead.replaceChildren(make("tr", {}, ...this.columns.flatMap(column => {
			const button = make("button",
				{ onclick: () => this.sortBy(column), title: column.hint || "" }, column.title);
			column.heading =
				spare(column.rank, make("th", { className: column.isText ? "" : "right" }, button));
			const range =
				spare(SPARE.interval, make("th", { className: "interval" }, "95% interval"));
			return column.hasInterval ? [column.heading, range] : [column.heading];
		})));
	}

	sortBy(column) {
		this.reversed = column === this.sortedBy && !this.reversed;
		this.sortedBy = column;
		this.update();
	}

	// Texts sort upwards at first, and numbers downwards.
	update() {
		const { profile, search: { flags }, selections, now } = this.app;
		const { key, isText = false } = this.sortedBy;
		const sign = this.reversed ? -1 : 1;
		const compare = isText ? (a, b) => (a > b) - (a < b) : (a, b) => b - a;
		this.shown = profile.functions
			.filter(fn => fn.isCode && (!flags || flags[fn.id]) &&
				selections.some(selection => selection.total[fn.id]))
			.map(fn => ({ fn, value: key(fn), total: now.total[fn.id] }))
			.sort((a, b) => sign * compare(a.value, b.value) || b.total - a.total)
			.map(({ fn }) => fn);
		const direction = isText === this.reversed ? "descending" : "ascending";
		for (const column of this.columns)
			column.heading.ariaSort = column === this.sortedBy ? direction : null;
		this.body.replaceChildren();
		this.scroller.scrollTop = 0;
		this.fill();
		this.fit();
	}

	fit() {
		fitNames(this.element, this.shown.slice(0, MEASURED_ROWS));
	}

	fill() {
		const { scroller, body, app } = this;
		const isNearEnd = () =>
			scroller.scrollTop + 1.5 * scroller.clientHeight >= this.element.offsetHeight;
		const choose = fn => {
			app.reveal(fn);
			byId("flame").scrollIntoView({ block: "nearest" });
		};
		while (body.rows.length < this.shown.length && isNearEnd()) {
			for (const fn of this.shown.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE)) {
				const cells = this.columns.flatMap(
					column => column.cells(fn).map(cell => spare(column.rank, cell)));
				body.append(functionRow(choose, fn, !body.rows.length, cells));
			}
		}
		this.markChosen();
	}

	markChosen() {
		for (const row of this.body.rows)
			row.ariaCurrent = row.fn === this.app.chosen ? "true" : null;
	}
}
