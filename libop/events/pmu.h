/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The PMUs that the kernel lists in sysfs. */
#ifndef OP_EVENTS_PMU_H
#define OP_EVENTS_PMU_H

#include "libop/base/arena.h"
#include "libop/events/event.h"

#define OP_PMU_DIRECTORY "/sys/bus/event_source/devices"

typedef OP_VECTOR(const struct op_pmu *) op_pmus;

/* `root` is the prefix of /sys, usually "". Without sysfs there are no PMUs. */
OP_MUST_CHECK struct op_error *op_pmus_read(const char *root, struct op_arena *arena,
					    op_pmus *pmus);

const struct op_pmu *op_pmus_find_type(const op_pmus *pmus, uint32_t type);

/* The kinds of core are one family, and so are uncore_imc_0, uncore_imc_1 and so on. */
bool op_pmu_same_family(const struct op_pmu *a, const struct op_pmu *b);

/* Whether `name` is the PMU's own or its family's, in any letter case. */
bool op_pmu_answers_to(const struct op_pmu *pmu, const char *name);

/* Whether it is ARM's PMUv3, or Apple's own design, which has other event numbers. */
bool op_pmu_is_armv8(const struct op_pmu *pmu);
bool op_pmu_is_apple(const struct op_pmu *pmu);

/* Reads the file `folder` + `name` + `suffix` of a PMU. False when it cannot be read. */
bool op_pmu_read(const char *root, const char *pmu, const char *folder, const char *name,
		 const char *suffix, struct op_buffer *value);

#endif
