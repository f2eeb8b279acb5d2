// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Linked into a copy of operf on x86-64, this turns user samples into what a PMU's precise mode
 * gives. Each gets kernel frames, as if its interrupt had come in a system call. With SKID in the
 * environment, its address and its PC register are also those of the sample before.
 */
#include <stdlib.h>

#include "daemon/source/perf/stacks.h"

/* Among the registers, behind their ABI. */
#define PC_WORD 9

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
__typeof__(perf_stacks_take) __real_perf_stacks_take, __wrap_perf_stacks_take;

void __wrap_perf_stacks_take(struct perf_stacks *stacks, struct op_cursor *fields,
			     struct unwinder *unwinder, struct raw_frame *frames,
			     struct sample *sample)
{
	static uint64_t words[UINT16_MAX / 4], earlier_address;
	const size_t kernel_entries = 40;

	if (frames[0].where != IN_USER_SPACE) {
		__real_perf_stacks_take(stacks, fields, unwinder, frames, sample);
		return;
	}

	uint64_t address = frames[0].address, length = op_cursor_u64(fields) + kernel_entries;
	size_t size = op_cursor_left(fields);
	struct op_cursor changed = op_cursor_over(words, (1 + kernel_entries) * 8 + size, false);

	words[0] = length;
	words[1] = PERF_CONTEXT_KERNEL;
	for (size_t i = 2; i <= kernel_entries; i++)
		words[i] = UINT64_C(0xffffffff81000000) + i;
	memcpy(words + 1 + kernel_entries, op_cursor_take(fields, size), size);
	if (getenv("SKID") && earlier_address && length < OP_COUNT_OF(words) / 2) {
		frames[0].address = words[1 + length + PC_WORD] = earlier_address;
	}
	earlier_address = address;
	__real_perf_stacks_take(stacks, &changed, unwinder, frames, sample);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
