/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Unwind rules and bytes of code, by image and offset. What is missing is fetched from an image
 * reader of the cache's own, a block of code at a time. Entries belong to a version of a file and
 * not to a process, so a build's thousandth compiler is unwound without asking anything.
 */
#ifndef OP_DAEMON_UNWIND_RULE_CACHE_H
#define OP_DAEMON_UNWIND_RULE_CACHE_H

#include "daemon/tally.h"
#include "libop/unwind/rule.h"

struct rule_cache;

/* A file whose rules cannot be had gets one note in the tally, and its frames end their stacks. */
OP_MUST_CHECK struct op_error *rule_cache_create(struct tally *tally, struct rule_cache **cache);
void rule_cache_destroy(struct rule_cache *cache);

/* For an image with a `code_fd`. Never NULL, and valid until the next trim. */
const struct op_unwind_rule *rule_cache_find(struct rule_cache *cache, const struct image *image,
					     uint64_t offset);

bool rule_cache_read_code(struct rule_cache *cache, const struct image *image, uint64_t offset,
			  void *bytes, size_t size);

/* Starts afresh if the cache has outgrown its limit. */
void rule_cache_trim(struct rule_cache *cache);

#endif
