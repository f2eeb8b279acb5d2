// SPDX-License-Identifier: LGPL-2.1-or-later
/*
 * The event indexes of RISC-V's SBI. The kernel takes them only as perf_event's portable events,
 * which are in the same order.
 */
#include <linux/perf_event.h>

#include "libop/events/internal.h"

#define FIRST_GENERAL 1
#define LAST_GENERAL 10
#define FIRST_CACHE 0x10000
#define LAST_CACHE 0x10035
/* The unit mask is the core's own event selector. */
#define RAW 0x20000

bool op_sbi_encode(const struct op_native_event *native, struct op_encoding *encoding)
{
	uint32_t index = native->number;

	if (index >= FIRST_GENERAL && index <= LAST_GENERAL) {
		encoding->type = PERF_TYPE_HARDWARE;
		encoding->config[0] = index - FIRST_GENERAL;
	} else if (index >= FIRST_CACHE && index <= LAST_CACHE) {
		encoding->type = PERF_TYPE_HW_CACHE;
		encoding->config[0] = (index >> 3 & 7) | (index >> 1 & 3) << 8 | (index & 1) << 16;
	} else {
		encoding->type = PERF_TYPE_RAW;
		encoding->config[0] = native->unit_mask;
		return index == RAW;
	}
	return true;
}

void op_sbi_describe_raw(uint32_t selector, struct op_native_event *native)
{
	native->number = RAW;
	native->unit_mask = selector;
}

const char *op_sbi_name_of(const struct op_core *core, uint32_t type, uint64_t config)
{
	struct op_encoding encoding;

	op_vector_for_each(definition, &core->definitions)
		if (op_sbi_encode(&definition->native, &encoding) && encoding.type == type &&
		    encoding.config[0] == config)
			return definition->name;
	return NULL;
}
