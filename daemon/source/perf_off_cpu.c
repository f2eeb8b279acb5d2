// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf_off_cpu.h"

#include "libop/counters/perf.h"

static const struct op_pmu software = { .name = "software", .type = PERF_TYPE_SOFTWARE };
static const struct op_encoding switches = { &software,
					     PERF_TYPE_SOFTWARE,
					     { PERF_COUNT_SW_CONTEXT_SWITCHES } };

struct op_error *perf_off_cpu_add_event(struct source *source)
{
	struct op_event event = { .name = "OFF_CPU",
				  .description = "Time that threads were blocked, in nanoseconds",
				  .mask_description = "",
				  .kind = OP_EVENT_SOFTWARE,
				  .count = 1,
				  .kernel = true,
				  .user = true,
				  .levels_given = true,
				  .encodings = &switches,
				  .encoding_count = 1 };
	struct op_error *error = op_perf_try(&event, true);

	if (error)
		return op_error_prefix(error, "--off-cpu has to watch the kernel's scheduler");
	OP_TRY(op_vector_push(&source->requested, event));
	return op_vector_push(&source->events,
			      (struct op_stored_event){ .name = event.name,
							.description = event.description,
							.mask_description = "",
							.kernel = true,
							.user = true,
							.timed = true });
}
