/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The kernel that a perf.data file was recorded on, and the search for its symbols. */
#ifndef OP_DAEMON_SOURCE_FILE_PERF_KERNEL_H
#define OP_DAEMON_SOURCE_FILE_PERF_KERNEL_H

#include "daemon/source/file/finder.h"
#include "libop/perf/header.h"

struct perf_module {
	/* As kallsyms spells it. */
	char name[64];
	uint64_t start, size;
	char identity[OP_IDENTITY_SIZE];
};

/* Starts as zeros, but for `given_kallsyms`. */
struct perf_kernel {
	/* The user's file of symbols, or -1. */
	int given_kallsyms;
	/* A symbol, "_text" or "_stext", and where it lay. The address is 0 if the kernel hid it.
	 */
	char anchor[32];
	uint64_t anchor_address;
	uint64_t end;
	struct op_perf_build_id build_id;
	OP_VECTOR(struct perf_module) modules;
	/* A mapping has come since the last snapshot. */
	bool has_changed;
};

void perf_kernel_deinit(struct perf_kernel *kernel);

OP_MUST_CHECK struct op_error *perf_kernel_take_mapping(struct perf_kernel *kernel,
							const struct op_perf_header *header,
							const struct op_perf_mapping *mapping);

/*
 * Makes a snapshot for kernel_map_load(), with the symbols at the recorded addresses. An error can
 * come with one, and then says why the kernel proper has no symbols in it.
 */
OP_MUST_CHECK struct op_error *perf_kernel_snapshot(const struct perf_kernel *kernel,
						    const struct op_perf_header *header,
						    struct finder *finder, int *fd);

#endif
