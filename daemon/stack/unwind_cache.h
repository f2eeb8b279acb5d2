/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the unwinder has to know of code: compact unwind rows, full rules, instructions, and the
 * bounds of the kernel's functions. Entries belong to a version of a file and not to a process, so
 * a build's thousandth compiler is unwound without asking anything.
 *
 * What is missing is fetched by a job. Until that has finished, a look-up finds nothing and sets
 * `is_waiting`, which tells the caller that its result is not to be used.
 */
#ifndef OP_DAEMON_STACK_UNWIND_CACHE_H
#define OP_DAEMON_STACK_UNWIND_CACHE_H

#include "daemon/process/image.h"
#include "daemon/source/record.h"
#include "daemon/system/jobs.h"
#include "daemon/system/kernel_map.h"
#include "libop/base/arena.h"
#include "libop/base/table.h"
#include "libop/symbolizer/client.h"

struct unwind_cache {
	struct jobs *jobs;
	/* A file whose rules cannot be had gets one note, and its frames end their stacks. */
	struct record_sink sink;

	/* The caller clears this. */
	bool is_waiting;
	/* A failure to start a job, for the caller to take. */
	struct op_error *error;

	/* Only jobs use it. */
	struct op_symbolizer symbolizer;
	struct op_table entries;
	OP_VECTOR(struct rule_piece) pieces;
	struct op_table distinct_rules;
	/* Holds the rules and the bytes of code. */
	struct op_arena arena;
	size_t bytes;
	/* The cookies of the files that have no rules to give. */
	struct op_table failed;

	enum {
		KERNEL_UNASKED,
		KERNEL_LOADING,
		KERNEL_LOADED
	} kernel_state;
	/* NULL if the kernel hides its symbols. */
	struct kernel_map *kernel;
};

void unwind_cache_init(struct unwind_cache *cache, struct jobs *jobs, struct record_sink sink);
void unwind_cache_deinit(struct unwind_cache *cache);

/* Empties a cache that has outgrown its limit, which frees every rule that it has given out. */
void unwind_cache_trim(struct unwind_cache *cache);

/* The image in the next four has a `code_fd`. */

/* All zeros where there is no compact row. */
struct op_compact_row unwind_cache_row(struct unwind_cache *cache, struct image *image,
				       uint64_t offset);

/* Never NULL. */
const struct op_unwind_rule *unwind_cache_rule(struct unwind_cache *cache, struct image *image,
					       uint64_t offset);

/* True only if one row of an unwind table, and so one function, reaches from `first` to `last`. */
bool unwind_cache_share_row(struct unwind_cache *cache, struct image *image, uint64_t first,
			    uint64_t last);

bool unwind_cache_read_code(struct unwind_cache *cache, struct image *image, uint64_t offset,
			    void *bytes, size_t size);

enum kernel_relation {
	KERNEL_RELATION_UNKNOWN,
	KERNEL_SAME_FUNCTION,
	KERNEL_OTHER_FUNCTION,
};

/* The kernel's symbols, or NULL. The first call loads them, so ask only for a chain that needs
 * them. */
struct kernel_map *unwind_cache_kernel(struct unwind_cache *cache, struct image *kernel);

enum kernel_relation unwind_cache_relate(struct unwind_cache *cache, struct image *kernel,
					 uint64_t one, uint64_t other);

#endif
