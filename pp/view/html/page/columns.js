// SPDX-License-Identifier: GPL-2.0-or-later
// The columns of the table of functions. The first one sorts it at the start.
/* global make, whole, SPARE, changeCell, shareCells, costCell, nameCell */
/* exported tableColumns, changeOf, isProven */

const OWN_WAIT = "The waits whose last function in the program is this one";

const isProven = finding => finding === "grew" || finding === "shrank";

// How a function's own share changed. opreport judged the noise, but only for the samples in the
// function itself, and over the whole of both profiles.
function changeOf({ now, old, view }, fn) {
	const isJudged = now.isWhole && old.isWhole && !now.column.waiting && fn.isCode;
	return {
		change: now.share(now.own[fn.id]) - old.share(old.own[fn.id]),
		finding: isJudged ? fn.findings[view.event] : "unjudged",
	};
}

// `side` is "now" or "old", and `sum` is "self", "own" or "total".
function shareColumn(app, title, side, sum) {
	return {
		title,
		hasInterval: true,
		key: fn => app[side][sum][fn.id],
		cells: fn => shareCells(app[side].measure(app.profile.tree.samplesOf(fn, sum))),
	};
}

function costColumn(app, title, side, sum, hasBar) {
	return {
		title,
		key: fn => app[side][sum][fn.id],
		cells: fn => [costCell(app[side], app[side][sum][fn.id], hasBar)],
	};
}

function changeColumn(title, unit, find) {
	return {
		title,
		hint: unit,
		key: fn => Math.abs(find(fn).change) + Number(isProven(find(fn).finding)),
		cells: fn => [changeCell(find(fn).change, find(fn).finding, unit)],
	};
}

function plainColumns(app) {
	if (app.now.column.waiting) {
		return [
			{ ...costColumn(app, "Own wait", "now", "own", true), hint: OWN_WAIT },
			costColumn(app, "Total wait", "now", "total", true),
			{ ...shareColumn(app, "Total", "now", "total"), rank: SPARE.second },
			{ ...costColumn(app, "Self", "now", "self"), rank: SPARE.first },
		];
	}
	const samples = fn => app.now.sumUp(app.profile.tree.samplesOf(fn, "self")).samples;
	return [
		shareColumn(app, "Self", "now", "self"),
		{
			title: "Samples",
			rank: SPARE.first,
			key: fn => app.now.self[fn.id],
			cells: fn => [make("td", { className: "right soft" }, whole(samples(fn)))],
		},
		shareColumn(app, "Total", "now", "total"),
	];
}

function differentialColumns(app) {
	const { gate } = app.profile;
	const { waiting } = app.now.column;
	const both = build => [build("Old", "old"), build("New", "now")];
	const unit = side => (app[side].column.timed ? "time" : "events");
	return [
		gate && changeColumn("Cost", "Points of the old total, over the whole time",
			fn => fn.costs[app.view.event]),
		changeColumn("Change", "Points of share", fn => changeOf(app, fn)),
		...(waiting ? [
			...both((word, side) =>
				({ ...costColumn(app, `${word} wait`, side, "own", true), hint: OWN_WAIT })),
			...both((word, side) =>
				({ ...costColumn(app, `${word} total`, side, "total"), rank: SPARE.second })),
		] : [
			...both((word, side) =>
				({ ...shareColumn(app, word, side, "self"), rank: gate && SPARE.last })),
			...both((word, side) => ({
				...costColumn(app, `${word} ${unit(side)}`, side, "self"), rank: SPARE.second,
			})),
			{ ...shareColumn(app, "Total", "now", "total"), rank: SPARE.first },
		]),
	];
}

function tableColumns(app) {
	const functions = app.profile.functions.filter(fn => fn.isCode);
	const path = (title, rank, pick) => ({
		title,
		rank,
		isText: true,
		key: fn => pick(fn).name,
		cells: fn => [make("td", { className: "image", title: pick(fn).path }, pick(fn).name)],
	});
	// The two sides of a differential may be builds of one program in two places.
	const applications = new Set(functions.filter(fn => fn.code).map(fn => fn.application.path));
	return [
		...(app.old ? differentialColumns(app) : plainColumns(app)),
		{ title: "Function", isText: true, key: fn => fn.name, cells: fn => [nameCell(fn)] },
		path("Image", app.old ? SPARE.first : SPARE.second, fn => fn.image),
		applications.size > 1 && functions.some(fn => fn.image !== fn.application) &&
			path("Application", SPARE.last, fn => fn.application),
	].filter(Boolean);
}
