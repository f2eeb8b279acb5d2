// SPDX-License-Identifier: GPL-2.0-or-later
/* The files in which runtimes name their generated code. */
#include <sys/mman.h>

#include "daemon/runtime/code_file.h"
#include "libop/base/file.h"
#include "tests/fuzz/fuzz.h"

/* How many ranges it has, or -1 if it is refused, when it is first read at `pause` bytes. */
static ssize_t follow(struct op_cursor input, size_t pause, bool is_jitdump)
{
	OP_SCOPED(code_file_deinit) struct code_file file;
	OP_SCOPED(code_map_deinit) struct code_map map;

	code_file_init(&file);
	code_map_init(&map);
	file.fd = memfd_create("code", MFD_CLOEXEC);
	file.is_jitdump = is_jitdump;
	for (size_t size = pause; op_cursor_left(&input); size = SIZE_MAX) {
		struct op_cursor written = fuzz_take_up_to(&input, size);

		FUZZ_MUST(op_file_write_fd(file.fd, "the code file", written.bytes, written.size));
		if (!fuzz_accepts(code_file_read(&file, &map)))
			return -1;
	}
	op_vector_for_each(range, &map.ranges) {
		uint32_t name = code_map_name(&map, range->start + range->size - 1, 0, INT64_MAX);

		FUZZ_ASSERT(name == OP_NONE || name < op_string_pool_count(&map.names));
	}
	return (ssize_t)map.ranges.count;
}

/* A file says the same whether or not it was read while it was half written. */
static bool follow_both_ways(struct op_cursor input, bool is_jitdump)
{
	ssize_t ranges = follow(input, SIZE_MAX, is_jitdump);

	FUZZ_ASSERT(follow(input, input.size / 2, is_jitdump) == ranges);
	return ranges > 0;
}

bool fuzz_perf_map(struct op_cursor input)
{
	return follow_both_ways(input, false);
}

bool fuzz_jitdump(struct op_cursor input)
{
	return follow_both_ways(input, true);
}
