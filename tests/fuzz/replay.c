// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: replay [--whole] TARGET ABSOLUTE_PATH...
 * Runs a target on each file without libFuzzer, and prints its verdict. Unless told to keep them
 * whole, it first tries each file cut short at several places.
 */
#include <stdio.h>

#include "libop/base/file.h"
#include "tests/fuzz/fuzz.h"

#define CUTS 24
#define LARGEST_INPUT ((size_t)64 << 20)

/* On a copy of just that size, so that ASan sees a read past its end. */
static bool run(fuzz_target *target, const struct op_buffer *content, size_t size)
{
	OP_AUTO_FREE void *copy = malloc(OP_MAX(size, 1));

	FUZZ_ASSERT(copy);
	memcpy(copy, op_buffer_text(content), size);
	return target(op_cursor_over(copy, size, false));
}

int main(int argc, char **argv)
{
	bool whole = argc > 1 && strcmp(argv[1], "--whole") == 0;
	fuzz_target *target = fuzz_find_target(argv[1 + whole]);

	for (int i = 2 + whole; i < argc; i++) {
		OP_AUTO_BUFFER struct op_buffer content = { 0 };

		FUZZ_MUST(op_file_read(AT_FDCWD, argv[i], LARGEST_INPUT, &content));
		for (size_t cut = 0; !whole && cut < CUTS; cut++)
			run(target, &content, content.size * cut / CUTS);
		printf("%s %s\n", op_file_base_name(argv[i]),
		       run(target, &content, content.size) ? "accepted" : "refused");
	}
	return 0;
}
