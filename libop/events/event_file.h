/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One CPU type's `events`, `unit_masks` and `event_mappings`, with their includes. */
#ifndef OP_EVENTS_EVENT_FILE_H
#define OP_EVENTS_EVENT_FILE_H

#include "libop/events/event.h"
#include "libop/events/unit_masks.h"

#define OP_MAX_COUNTERS 64
#define OP_ANY_COUNTER UINT64_MAX
#define OP_NO_FILTER (-1)

struct op_definition {
	const char *name;
	const char *description;
	/* Every field is set but the mask. */
	struct op_native_event native;
	const struct op_mask_set *masks;
	uint64_t minimum;
	/* The bit of CPUID leaf 0xA's EBX that hides it, or OP_NO_FILTER. */
	int filter;
};

typedef OP_VECTOR(struct op_definition) op_definitions;

/* Appends the events. Their texts and masks go into `arena`. `reviewer` may be NULL. */
OP_MUST_CHECK struct op_error *op_definitions_read(const struct op_search_path *path,
						   const char *cpu_type, struct op_arena *arena,
						   struct op_reviewer *reviewer,
						   op_definitions *definitions);

#endif
