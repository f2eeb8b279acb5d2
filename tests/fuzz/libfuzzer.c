// SPDX-License-Identifier: GPL-2.0-or-later
/* libFuzzer's way in. OPSCOPE_FUZZ_TARGET names the target, and every path must be absolute. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static fuzz_target *target;

	if (!target)
		target = fuzz_find_target(getenv("OPSCOPE_FUZZ_TARGET"));
	target(op_cursor_over(bytes, size, false));
	return 0;
}
