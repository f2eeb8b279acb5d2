// SPDX-License-Identifier: GPL-2.0-or-later
// What a frame's colour says: the kind of its code, or in a differential its change.
/* exported KINDS, FRAME_INK, kindColour, frameColour, changeColour, MATCH_COLOUR */

// The hue, and the name in the legend.
const KINDS = {
	application: [24, "program"],
	library: [46, "library"],
	kernel: [182, "kernel"],
	jit: [112, "JIT"],
};

// Warm colours turn muddy when they are dark, so frames stay light in both themes.
const FRAME_INK = "#16191f";

const isDark = () => document.documentElement.classList.contains("dark");

// `shade`, from -1 to 1, tells neighbours apart.
function kindColour(kind, shade = 0) {
	if (!KINDS[kind])
		return isDark() ? "#949dab" : "#d9dde4";
	const hue = KINDS[kind][0] + 7 * shade;
	const vivid = kind === "application" || kind === "library";
	return isDark() ? `hsl(${hue} ${vivid ? 66 : 36}% ${61 + 3 * shade}%)` :
		`hsl(${hue} ${vivid ? 90 : 45}% ${73 + 3 * shade}%)`;
}

function frameColour(fn) {
	if (!fn)
		return kindColour("program");
	if (fn.shade === undefined) {
		let hash = 0;
		for (let i = 0; i < fn.name.length; i++)
			hash = (hash * 31 + fn.name.charCodeAt(i)) % 1009;
		fn.shade = hash * 37 % 101 / 50 - 1;
	}
	return kindColour(fn.kind, fn.shade);
}

// From -1, the deepest blue, to 1, the deepest red.
function changeColour(change) {
	const depth = Math.min(Math.abs(change), 1) ** 0.7;
	const [plain, red, blue] = isDark() ? [[56, 61, 71], [178, 44, 48], [36, 96, 196]] :
		[[229, 231, 235], [247, 112, 106], [100, 160, 250]];
	const full = change > 0 ? red : blue;
	return `rgb(${plain.map((value, i) => Math.round(value + depth * (full[i] - value)))})`;
}

const MATCH_COLOUR = "#cda0fa";
