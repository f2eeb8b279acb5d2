// SPDX-License-Identifier: GPL-2.0-or-later
// What was recorded: in short above the graphs, and in full under Help.
/* global byId, make, sessionName, whole, percent, duration, amount, cost, points */
/* exported showSummary */

const sum = (items, pick) => items.reduce((total, item) => total + pick(item), 0);
const distinct = texts => [...new Set(texts.filter(Boolean))];
const runsOf = about => about.sessions.flatMap(session => session.runs);
const lossesOf = about =>
	about.sessions.flatMap(session => session.losses).filter(loss => loss.cause !== "filtered");
const notesOf = about => distinct(runsOf(about).flatMap(run => run.notes.split("\n")));

// A second without samples has no period, so the gaps within a run count too.
function secondsOf(periods) {
	return periods.reduce((seconds, period, i) => {
		const before = periods[i - 1];
		const goesOn = before?.session === period.session && before?.run === period.run;
		return seconds + period.end - (goesOn ? before.end : period.start);
	}, 0);
}

function someOf(texts) {
	const all = distinct(texts);
	return all.length > 2 ? `${all[0]} and ${all.length - 1} more` : all.join("; ") || "unknown";
}

function describeEvent({ event, frequency, count, waiting, kernel, user }) {
	if (waiting)
		return event;
	const rate = frequency ? `at ${whole(frequency)} Hz` : `every ${whole(count)}`;
	return `${event} ${rate}${kernel === user ? "" : `, ${user ? "user" : "kernel"} only`}`;
}

function describeLosses(about) {
	const lost = sum(lossesOf(about), loss => loss.samples);
	const kept = sum(about.columns, column => column.samples);
	return lost ? `${whole(lost)} (${percent(lost / (lost + kept))})` : "none";
}

function describeSessions({ about }) {
	const runs = runsOf(about).length;
	return someOf(about.sessions.map(sessionName)) + (runs > 1 ? ` (${whole(runs)} runs)` : "");
}

function describeStacks({ samples, stacks, complete_stacks: complete }) {
	if (!samples)
		return "none";
	return stacks ? `${(Math.floor(1000 * complete / stacks) / 10).toFixed(1)}%` :
		"not recorded; use operf -g";
}

function describeStart({ periods }) {
	const start = periods[0].origin + periods[0].start;
	return periods[0].origin ? new Date(1000 * start).toLocaleString("en",
		{ dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" }) : "unknown";
}

function describeGate({ verdict, per, totals }, columnIndex) {
	return `${verdict.replaceAll("-", " ")}; ${points(totals[columnIndex].change)}% per ${per}`;
}

// What opreport says on stderr, which whoever gets the page does not see.
function warningsFor(profile, columnIndex) {
	const names =
		profile.sides.length > 1 ? ["The new profile", "The old profile"] : ["The profile"];
	const those = test => {
		const found = names.filter((_, side) => test(profile.sides[side]));
		return found.length > 1 ? "Each profile" : found[0];
	};
	const short = those(side => side.isShort);
	const empty = those(side => !side.about.columns[columnIndex].samples);
	return [
		short && `${short} is too short to show how its shares vary, so the noise may be larger ` +
			"than stated. Record for 10 seconds or more, or name several sessions.",
		empty && `${empty} has no samples of ${profile.sides[0].about.columns[columnIndex].event}.`,
		profile.lostHeavily && "A profile lost over 10% of its samples, so no change is proven.",
	].filter(Boolean);
}

function describeRecorded(column) {
	return column.timed && !column.waiting ?
		`${amount(column, column)} (${cost(column, column.weight)})` : amount(column, column);
}

function showParticulars(profile) {
	const entries = [["Made by", `${profile.version}: ${profile.command}`]];
	for (const { about } of [...profile.sides].reverse()) {
		entries.push(
			...about.sessions.map(session => ["Session", session.folder]),
			...distinct(runsOf(about).map(run => run.target)).map(target => ["Target", target]),
			["Source", someOf(runsOf(about).map(run => run.source))],
			...about.columns.filter(column => column.samples).map(
				column => ["Event", `${describeEvent(column)}, precision ${column.precision}`]),
			...lossesOf(about).map(loss => ["Lost", `${whole(loss.samples)}: ${loss.explanation}`]),
			...notesOf(about).map(note => ["Note", note]));
	}
	byId("particulars").replaceChildren(
		...entries.flatMap(([name, text]) => [make("dt", {}, name), make("dd", {}, text)]));
}

function showSummary(profile, columnIndex) {
	const sides = [...profile.sides].reverse();
	const compared = describe => distinct(sides.map(describe)).join(" → ");
	const ofRuns = describe => compared(({ about }) => someOf(runsOf(about).map(describe)));
	const columnOf = side => side.about.columns[columnIndex];
	const notes = distinct(sides.flatMap(side => notesOf(side.about)));
	const { gate } = profile;
	const entries = [
		...(gate ? [["Gate", describeGate(gate, columnIndex), gate.verdict !== "pass"]] : []),
		...(sides.length > 1 ? [["Old → new", sides.map(describeSessions).join(" → ")]] : []),
		["Machine", ofRuns(run => distinct([run.host, run.cpu_name]).join(", "))],
		["Kernel", ofRuns(run => distinct([run.kernel, run.architecture]).join(" "))],
		["Events", compared(side => side.about.columns.filter(column => column.samples)
			.map(describeEvent).join("; "))],
		["Start", compared(describeStart)],
		["Duration", compared(side => duration(secondsOf(side.periods)))],
		["Recorded", compared(side => describeRecorded(columnOf(side)))],
		["Lost", compared(side => describeLosses(side.about)),
			sides.some(side => lossesOf(side.about).length)],
		["Whole stacks", compared(side => describeStacks(columnOf(side)))],
		...(notes.length ? [["Note", someOf(notes), true]] : []),
	];
	byId("summary").replaceChildren(...entries.map(([name, text, warns]) => make("div", {},
		make("dt", {}, name),
		make("dd", { className: warns ? "warning" : "", title: text }, text))));
	byId("warnings").replaceChildren(...warningsFor(profile, columnIndex)
		.map(text => make("p", { className: "warning" }, text)));
	byId("cost-key").hidden = !gate;

	const title = ofRuns(run => run.target || "The whole system");
	byId("title").textContent = title;
	document.title = `${title} · opscope`;
	showParticulars(profile);
}
