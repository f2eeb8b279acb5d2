/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A set of CPUs, written as the kernel writes it: "0,2,4-7". All zeros is the empty set. */
#ifndef OP_EVENTS_CPU_SET_H
#define OP_EVENTS_CPU_SET_H

#include "libop/base/buffer.h"

/* The most that any kernel configuration allows. */
#define OP_MAX_CPUS 8192

struct op_cpu_set {
	uint64_t words[OP_MAX_CPUS / 64];
};

static inline bool op_cpu_set_has(const struct op_cpu_set *set, int cpu)
{
	return cpu >= 0 && cpu < OP_MAX_CPUS && (set->words[cpu / 64] >> (cpu % 64) & 1);
}

static inline void op_cpu_set_add(struct op_cpu_set *set, int cpu)
{
	set->words[cpu / 64] |= UINT64_C(1) << (cpu % 64);
}

/* The lowest member above `cpu`, or -1. */
int op_cpu_set_next(const struct op_cpu_set *set, int cpu);
unsigned int op_cpu_set_count(const struct op_cpu_set *set);

#define op_cpu_set_for_each(cpu, set) \
	for (int(cpu) = op_cpu_set_next(set, -1); (cpu) >= 0; (cpu) = op_cpu_set_next(set, cpu))

OP_MUST_CHECK struct op_error *op_cpu_set_parse(const char *text, struct op_cpu_set *set);
void op_cpu_set_append_text(struct op_buffer *buffer, const struct op_cpu_set *set);

OP_MUST_CHECK struct op_error *op_cpu_set_online(struct op_cpu_set *set);

#endif
