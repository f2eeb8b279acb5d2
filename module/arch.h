/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the PMU back ends must know of each architecture's processors. */
#ifndef OP_CPU_MODEL_H
#define OP_CPU_MODEL_H

#include "backend.h"

struct perf_event_attr;

/* Only for a CPU that is known to have a PMU. Returns -ENODEV for an unknown architecture. */
int op_cpu_model_describe(struct op_pmu *pmu);

/* Sets the type and the config for a counter's event, unit mask and extra bits. */
int op_cpu_model_encode(const struct op_counter *counter, struct perf_event_attr *attr);

#endif
