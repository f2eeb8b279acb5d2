/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The terms between the slashes of `PMU/field=value,event/`, put into bits as sysfs describes. */
#ifndef OP_EVENTS_PMU_TERMS_H
#define OP_EVENTS_PMU_TERMS_H

#include "libop/events/pmu.h"

struct op_pmu_setting {
	struct op_encoding encoding;
	/* From the listed event among the terms; otherwise 1 and "". */
	double scale;
	const char *unit;
};

OP_MUST_CHECK struct op_error *op_pmu_encode(const char *root, const struct op_pmu *pmu,
					     const char *terms, struct op_arena *arena,
					     struct op_pmu_setting *setting);

/* Reads the terms of one of the PMU's listed events. False when it lists no such event. */
bool op_pmu_read_event(const char *root, const struct op_pmu *pmu, const char *name,
		       struct op_buffer *terms);

#endif
