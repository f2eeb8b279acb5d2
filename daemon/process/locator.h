/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds the image behind each mapping, and so turns addresses into places in images. */
#ifndef OP_DAEMON_PROCESS_LOCATOR_H
#define OP_DAEMON_PROCESS_LOCATOR_H

#include "daemon/process/process_table.h"

struct locator {
	const struct process_table *table;
	struct image_set images;
	struct image *kernel;
	/* What the kernel has generated while we listened, such as BPF programs. */
	struct address_space kernel_code;
	/* The last answer of locator_locate(). */
	struct location frames[MAX_STACK_DEPTH];
};

/* `locator` starts out zeroed. With `keeps_code`, files stay open for the unwinder. */
OP_MUST_CHECK struct op_error *locator_init(struct locator *locator,
					    const struct process_table *table, bool keeps_code);
void locator_deinit(struct locator *locator);

/* The process's address space holds `*image`. */
OP_MUST_CHECK struct op_error *locator_map(struct locator *locator, struct process *process,
					   const struct mapped_file *file, struct image **image);

/* A NULL name gives the range back to the kernel itself. */
OP_MUST_CHECK struct op_error *locator_map_kernel_code(struct locator *locator, uint64_t start,
						       uint32_t size, const char *name);

OP_MUST_CHECK struct op_error *locator_locate(struct locator *locator, struct process *process,
					      const struct raw_frame *frames, size_t depth);

#endif
