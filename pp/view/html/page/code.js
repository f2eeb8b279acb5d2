// SPDX-License-Identifier: GPL-2.0-or-later
// Source and assembly with their heat, from what pp/view/html/code.c wrote.
/* global byId, make, baseName, shortName, percent, isWholePart, unpack */
/* exported CodeView */

// A longer listing shows only the rows around those with samples.
const MOST_CODE_ROWS = 600;
const CONTEXT_ROWS = 6;
const NEWLINE = 10;
const SPACE = 32;

// A row is { own, total, label, text, position }, or { heading }.
function abridge(rows) {
	if (rows.length <= MOST_CODE_ROWS)
		return rows;
	const isNearHeat = i =>
		rows.slice(Math.max(i - CONTEXT_ROWS, 0), i + CONTEXT_ROWS + 1).some(row => row.total);
	const kept = rows.map((row, i) => row.heading || isNearHeat(i));
	return rows.flatMap((row, i) => {
		if (kept[i])
			return [row];
		return kept[i - 1] ? [{ heading: "⋯" }] : [];
	});
}

class CodeEntries {
	constructor(buffer) {
		const bytes = new Uint8Array(buffer);
		this.decoder = new TextDecoder();
		this.unparsed = new Map();
		for (let start = 0, end; (end = bytes.indexOf(NEWLINE, start)) >= 0; start = end + 1) {
			const space = bytes.indexOf(SPACE, start);
			const key = String.fromCharCode(...bytes.subarray(start, space));
			this.unparsed.set(key, bytes.subarray(space, end));
		}
		this.sources = this.get("sources");
	}

	get(key) {
		const bytes = this.unparsed.get(String(key));
		return bytes && JSON.parse(this.decoder.decode(bytes));
	}
}

// Null if the file was cut short or damaged there.
async function loadCode() {
	try {
		return isWholePart("code") ? new CodeEntries(await unpack("code").arrayBuffer()) : null;
	} catch (error) {
		return null;
	}
}

class CodeView {
	constructor(app) {
		this.app = app;
		this.loading = null;
	}

	// This is the largest part, so the rest of the page does not wait for it.
	async show() {
		if (!this.loading)
			this.loading = loadCode();
		this.code = await this.loading;
		const { chosen, view } = this.app;
		const entry = this.code?.get(chosen.code);
		this.heatAt = 2 * view.event;
		if (entry) {
			this.showSource(entry);
			this.showAssembly(entry);
			return;
		}
		let reason = this.code ? "Left out of this page." : "This part of the file is damaged.";
		if (this.code?.sources)
			reason = chosen.isCode ? "Only the new profile's code is here." : "Not a function.";
		this.fill("source", [], reason);
		this.fill("assembly", [], reason);
	}

	showSource({ start, lines, excerpts }) {
		const { sources } = this.code;
		const heat = new Map(lines.map(([source, line, ...weights]) => [`${source}:${line}`,
			{ own: weights[this.heatAt], total: weights[this.heatAt + 1] }]));
		const rowOf = (source, line, text) => ({
			...heat.get(`${source}:${line}`),
			label: line || "", text, position: `${source}:${line}`,
		});
		const used = [...new Set([start[0], ...lines.map(([source]) => source)])]
			.filter(source => source >= 0);
		const rows = used.flatMap(source => {
			const { path, found, changed } = sources[source];
			const texts = new Map(sources[source].lines);
			const numbers = new Set(lines.filter(([id]) => id === source).map(([, line]) => line));
			for (const [, first, last] of excerpts.filter(([id]) => id === source)) {
				for (let line = first; line <= last && texts.has(line); line++)
					numbers.add(line);
			}
			const remark = changed ? " (changed since the build)" : "";
			return [
				{ heading: path + (found || changed ? remark : " (not found)") },
				...[...numbers].sort((a, b) => a - b).flatMap((line, i, all) => [
					...(found && all[i - 1] && all[i - 1] < line - 1 ? [{ heading: "⋯" }] : []),
					rowOf(source, line, line ? texts.get(line) || "" : "(code of no line)"),
				]),
			];
		});
		const main = sources[used[0]];
		const hint = main && !main.found ? " was not found; try --search-dirs" : "";
		this.fill("source", rows, main ? baseName(main.path) + hint :
			"No debug information. Build with -g, or install the debug package.");
	}

	showAssembly(entry) {
		const { sources } = this.code;
		const { places } = this.code.get(entry.host);
		const { address, instructions } = this.code.get(entry.host.split(".")[0]);
		const label = offset => (BigInt(address) + BigInt(offset)).toString(16);
		const rows = instructions.length ?
			instructions.map(([offset, source, line, text]) => ({
				offset, text, label: label(offset), position: `${source}:${line}`,
				title: source < 0 ? "" : `${baseName(sources[source].path)}:${line}`,
			})) :
			places.map(([offset]) => ({ offset, text: "", label: label(offset) }));
		// A caller's place lies inside its call instruction.
		let at = 0;
		for (const [offset, ...weights] of places) {
			while (rows[at + 1] && rows[at + 1].offset <= offset)
				at++;
			rows[at].own = (rows[at].own || 0) + weights[this.heatAt];
			rows[at].total = (rows[at].total || 0) + weights[this.heatAt + 1];
		}
		const host = this.app.profile.functions.find(fn => fn.code === entry.host);
		const note = host && host !== this.app.chosen ? `inlined into ${shortName(host)}` : "";
		this.fill("assembly", rows,
			instructions.length ? note : "addresses only; the code is not in this page");
	}

	fill(id, rows, note) {
		const { now, old } = this.app;
		const scroller = byId(id);
		const peak = key => rows.reduce((most, row) => Math.max(most, row[key] || 0), 0);
		const peaks = { own: peak("own"), total: peak("total") };
		const cell = (row, key) => (row[key] ? make("td", {
			className: "heat", style: `--part: ${0.1 + 0.55 * row[key] / peaks[key]}`,
		}, percent(row[key] / now.column.weight)) : make("td"));
		const body = make("tbody");
		const hottestBy = peaks.own >= peaks.total / 4 ? "own" : "total";
		let hottest = null;
		for (const row of abridge(rows)) {
			const element = row.heading ? make("tr", {}, make("th", { colSpan: 4 }, row.heading)) :
				make("tr", { title: row.title || "", onclick: () => this.link(id, row.position) },
					cell(row, "own"), cell(row, "total"),
					make("td", { className: "soft" }, row.label), make("td", {}, row.text));
			element.position = row.position;
			body.append(element);
			if (!hottest && row[hottestBy] === peaks[hottestBy])
				hottest = element;
		}
		const titles = ["Self", "Total", id === "source" ? "Line" : "Address", ""];
		byId(`${id}-card`).classList.toggle("empty", !rows.length);
		const scope = [old && "new profile", !now.isWhole && "over all the time"];
		byId(`${id}-note`).textContent = byId(`${id}-note`).title =
			[note, ...(rows.length ? scope : [])].filter(Boolean).join(" · ");
		scroller.replaceChildren(make("table", {},
			make("thead", {}, make("tr", {}, ...titles.map(title => make("th", {}, title)))),
			body));
		// Only once both listings are filled is it known how much room each has.
		requestAnimationFrame(() => this.centre(scroller, hottest));
	}

	centre(scroller, row) {
		scroller.scrollTo(0, row ? row.offsetTop - scroller.clientHeight / 2 : 0);
	}

	// Marks a line and its instructions.
	link(clickedIn, position) {
		for (const id of ["source", "assembly"]) {
			const rows = [...byId(id).querySelectorAll("tbody tr")];
			for (const row of rows)
				row.classList.toggle("linked", Boolean(position) && row.position === position);
			const first = byId(id).querySelector(".linked");
			if (id !== clickedIn && first)
				this.centre(byId(id), first);
		}
	}
}
