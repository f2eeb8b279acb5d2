/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * On POWER, each part of perf_event's call chain starts with the interrupted PC, the link register,
 * and the word in which the function would save that register. The kernel does not know which of
 * the last two are callers. The register is stale once the function has made a call, and the word
 * is stale in a leaf that has a frame.
 */
#ifndef OP_DAEMON_STACK_POWER_CHAIN_H
#define OP_DAEMON_STACK_POWER_CHAIN_H

#include "daemon/process/address_space.h"
#include "daemon/stack/code_cache.h"
#include "daemon/stack/kernel_functions.h"

/* What tells the two apart. */
struct power_code {
	struct kernel_functions *kernel;
	const struct address_space *space;
	struct code_cache *cache;
};

/* Copies the chain to `mended` without the entries that are no callers. Returns its length. */
size_t power_chain_mend(struct power_code code, const op_unaligned_u64 *chain, size_t length,
			uint64_t *mended);

#endif
