// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Linked into a copy of operf, this turns user samples into what a PMU's precise mode gives. Each
 * gets kernel frames, as if its interrupt had come in a system call. With SKID in the environment,
 * its address and its PC register are also those of the sample before.
 */
#include <linux/perf_event.h>
#include <stdlib.h>

#include "daemon/recorder/deferred.h"

#define KERNEL_ENTRIES 40

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
__typeof__(deferred_take) __real_deferred_take, __wrap_deferred_take;

struct op_error *__wrap_deferred_take(struct deferred *deferred, const struct record *record)
{
	static uint64_t chain[KERNEL_ENTRIES + UINT16_MAX / 8], earlier_address;
	const struct record_sample *sample = &record->sample;

	if (record->kind != RECORD_SAMPLE || sample->frames->space != FRAME_USER ||
	    !sample->registers)
		return __real_deferred_take(deferred, record);

	struct record changed = *record;
	struct record_frame frame = *sample->frames;
	struct record_registers registers = *sample->registers;

	chain[0] = PERF_CONTEXT_KERNEL;
	for (size_t i = 1; i < KERNEL_ENTRIES; i++)
		chain[i] = UINT64_C(0xffffffff81000000) + i;
	memcpy(chain + KERNEL_ENTRIES, sample->chain, sample->chain_length * sizeof(*chain));
	if (getenv("SKID") && earlier_address)
		frame.address = registers.pc = earlier_address;
	earlier_address = sample->frames->address;
	changed.sample.chain = chain;
	changed.sample.chain_length += KERNEL_ENTRIES;
	changed.sample.frames = &frame;
	changed.sample.registers = &registers;
	return __real_deferred_take(deferred, &changed);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
