/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the PMUs of ARMv7 and ARMv8 have in common. */
#ifndef OP_ARM_PMU_H
#define OP_ARM_PMU_H

#include "arch.h"

int op_arm_describe_pmu(struct op_pmu *pmu);
int op_arm_encode_event(const struct op_counter *counter, struct perf_event_attr *attr);

#endif
