// SPDX-License-Identifier: GPL-2.0-or-later
/* exported Search */

// Plain text ignores case. A regular expression stands between slashes.
function matcherFor(text) {
	if (/^\/.+\/$/.test(text)) {
		const expression = new RegExp(text.slice(1, -1));
		return name => expression.test(name);
	}
	const lower = text.toLowerCase();
	return name => name.toLowerCase().includes(lower);
}

// What a text finds. For no text, and for a malformed one, `flags` is null.
class Search {
	constructor({ tree, functions }, text) {
		this.flags = null;
		this.isMalformed = false;
		if (!text)
			return;
		let isMatch;
		try {
			isMatch = matcherFor(text);
		} catch (error) {
			this.isMalformed = true;
			return;
		}
		// By function; the nodes of those functions; and the samples that have any such node.
		this.flags = Uint8Array.from(functions, fn => isMatch(fn.name));
		this.nodes = [];
		for (let node = 1; node < tree.size; node++) {
			if (this.flags[tree.function[node]])
				this.nodes.push(node);
		}
		this.spans = tree.passingThrough(this.nodes);
	}
}
