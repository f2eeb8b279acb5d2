/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The ARMv7 PMU's registers, all in CP15 c9.
 *
 * Counters are numbered as in oprofilefs: 0 is the cycle counter, and N is event counter N - 1.
 * Whatever selects a counter needs interrupts off, since the handler selects too.
 */
#ifndef OP_ARMV7_H
#define OP_ARMV7_H

#include <asm/barrier.h>
#include <linux/bits.h>
#include <linux/interrupt.h>

#include "backend.h"

#define PMCR "c12, 0"
#define PMCNTENSET "c12, 1"
#define PMCNTENCLR "c12, 2"
#define PMOVSR "c12, 3"
#define PMSELR "c12, 5"
#define PMCCNTR "c13, 0"
#define PMXEVTYPER "c13, 1"
#define PMXEVCNTR "c13, 2"
#define PMUSERENR "c14, 0"
#define PMINTENSET "c14, 1"
#define PMINTENCLR "c14, 2"

#define PMCR_ENABLE BIT(0)
#define PMSELR_CYCLE_FILTER 31
#define PMXEVTYPER_EXCLUDE_KERNEL BIT(31)
#define PMXEVTYPER_EXCLUDE_USER BIT(30)

#define CYCLE_COUNTER 0
#define CYCLE_COUNTER_BIT BIT(31)

#define pmu_read(reg)                                                     \
	({                                                                \
		u32 value__;                                              \
		asm volatile("mrc p15, 0, %0, c9, " reg : "=r"(value__)); \
		value__;                                                  \
	})

#define pmu_write(reg, value) asm volatile("mcr p15, 0, %0, c9, " reg : : "r"((u32)(value)))

/* The counter's bit in the enable, interrupt-enable and overflow registers. */
static inline u32 pmu_counter_bit(unsigned int counter)
{
	return counter == CYCLE_COUNTER ? CYCLE_COUNTER_BIT : BIT(counter - 1);
}

static inline void pmu_select(u32 index)
{
	pmu_write(PMSELR, index);
	isb();
}

static inline u32 pmu_read_counter(unsigned int counter)
{
	if (counter == CYCLE_COUNTER)
		return pmu_read(PMCCNTR);
	pmu_select(counter - 1);
	return pmu_read(PMXEVCNTR);
}

static inline void pmu_write_counter(unsigned int counter, u32 value)
{
	if (counter == CYCLE_COUNTER) {
		pmu_write(PMCCNTR, value);
		return;
	}
	pmu_select(counter - 1);
	pmu_write(PMXEVCNTR, value);
}

/* The Secure Debug Enable Register. */
static inline u32 sder_read(void)
{
	u32 value;

	asm volatile("mrc p15, 0, %0, c1, c1, 1" : "=r"(value));
	return value;
}

/* The device tree has secure-reg-access. Known after op_armv7_irq_init(). */
extern bool op_armv7_needs_secure_access;

/* Takes the PMU's device and its interrupts, unless another driver has them. */
int op_armv7_irq_init(irq_handler_t handler);
void op_armv7_irq_deinit(void);
int op_armv7_irq_enable(unsigned int cpu);
void op_armv7_irq_disable(unsigned int cpu);

/* The pmu_registers file. */
int op_armv7_create_registers_file(struct dentry *root, const struct op_pmu *pmu);

#endif
