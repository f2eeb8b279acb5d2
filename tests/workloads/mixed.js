// SPDX-License-Identifier: GPL-2.0-or-later
// Keeps V8's generated code, its built-in functions and its collector busy.
function fibonacci(n) {
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

for (let round = 0; round < 150; round++) {
	const rows = Array.from({ length: 5000 }, (_, n) => ({ number: n, text: `${n}` }));
	const text = JSON.stringify(rows);

	JSON.parse(text).sort((a, b) => (a.text < b.text ? -1 : 1));
	text.match(/\d+/g);
	fibonacci(24);
}
