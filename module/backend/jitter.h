/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A fixed period can fall in step with a periodic workload, and then always hit the same part of
 * it. The errors of a random period add up, so its phase wanders over the whole of the workload's.
 */
#ifndef OP_JITTER_H
#define OP_JITTER_H

#include <linux/kernel.h>
#include <linux/random.h>

extern bool op_jitter_is_on;

/*
 * The period, moved by up to an eighth either way. Seed the state with get_random_u32(). The mean
 * stays and no sample's position depends on the workload, so each stands for the period asked for.
 */
static inline unsigned long op_jitter(u32 *state, unsigned long period)
{
	u32 reach = min_t(unsigned long, period / 8, S32_MAX);

	if (!READ_ONCE(op_jitter_is_on))
		return period;
	/* A linear congruential generator, of which only the high bits are used. */
	*state = *state * 1664525 + 1013904223;
	return period - reach + reciprocal_scale(*state, 2 * reach + 1);
}

#endif
