// SPDX-License-Identifier: GPL-2.0-or-later
// The cells and rows that the tables are made of.
/* global make, shortName, percent, interval, points, cost */
/* exported SPARE, spare, changeCell, shareCells, costCell, nameCell, functionRow */
/* exported fitNames, shortenNames */

// A narrow table gives up its columns in this order, before it cuts a name.
const SPARE = { interval: 1, first: 2, second: 3, last: 4 };
// Of a table's width. No column is given up to make the names wider than this.
const NAME_ROOM = 0.45;
const NAME_PADDING = 20;

// A finding's mark, class and meaning.
const FINDINGS = {
	"grew": ["", "grew", "beyond the noise"],
	"shrank": ["", "shrank", "beyond the noise"],
	"within-noise": ["~ ", "soft", "within the noise"],
	"too-little-data": ["? ", "", "too little data to tell"],
	"unjudged": ["", "soft", "not judged"],
};

function spare(rank, cell) {
	if (rank && !cell.dataset.spare)
		cell.dataset.spare = rank;
	return cell;
}

function changeCell(change, finding, unit) {
	const [mark, className, meaning] = FINDINGS[finding];
	return make("td", { className: `right ${className}`, title: `${unit}; ${meaning}` },
		mark + points(change));
}

const barCell = (share, title, text) =>
	make("td", { className: "share right", style: `--part: ${100 * share}%`, title }, text);

function shareCells(measured) {
	return [
		barCell(measured.share, `95% interval: ${interval(measured)}`, percent(measured.share)),
		spare(SPARE.interval,
			make("td", { className: "interval", title: "95% interval" }, interval(measured))),
	];
}

function costCell(selection, weight, hasBar = false) {
	const [share, text] = [selection.share(weight), cost(selection.column, weight)];
	return hasBar ? barCell(share, percent(share), text) :
		make("td", { className: "right soft", title: percent(share) }, text);
}

const nameCell = fn => make("td", { className: "name", title: fn.name }, fn.name);

// Tab reaches one row of a table, and arrows the others.
function functionRow(choose, fn, isFirst, cells) {
	const row = make("tr", { tabIndex: isFirst ? 0 : -1, onclick: () => choose(fn) }, ...cells);
	row.onkeydown = event => {
		const rows = [...row.parentNode.querySelectorAll("tr[tabindex]")];
		const next = rows[rows.indexOf(row) + { ArrowUp: -1, ArrowDown: 1 }[event.key]];
		if (next) {
			[row.tabIndex, next.tabIndex] = [-1, 0];
			next.focus();
		} else if (event.key === "Enter" || event.key === " ") {
			choose(fn);
		} else {
			return;
		}
		event.preventDefault();
	};
	return Object.assign(row, { fn });
}

const ruler = make("canvas").getContext("2d");

// The end of a C++ name says most, so template arguments and parameters give way first.
function shortenNames(table) {
	const cells = [...table.querySelectorAll("td.name")];
	const room = cells[0]?.offsetWidth - NAME_PADDING;
	for (const cell of cells) {
		const { fn } = cell.parentNode;
		const text = ruler.measureText(fn.name).width > room ? shortName(fn) : fn.name;
		if (cell.textContent !== text)
			cell.textContent = text;
	}
}

// Hides spare columns until the names of `functions` have room.
function fitNames(table, functions) {
	const cell = table.querySelector("td.name");
	if (!cell)
		return;
	const { fontSize, fontFamily } = getComputedStyle(cell);
	const room = table.parentNode.clientWidth;
	ruler.font = `${fontSize} ${fontFamily}`;
	const longest = Math.max(...functions.map(fn => ruler.measureText(fn.name).width));
	const wanted = Math.min(longest + NAME_PADDING, NAME_ROOM * room);
	table.className = "";
	for (const rank of Object.values(SPARE)) {
		if (cell.offsetWidth >= wanted && table.offsetWidth <= room)
			break;
		table.classList.add(`without-${rank}`);
	}
	shortenNames(table);
}
