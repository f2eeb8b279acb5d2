/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Unwind rules and bytes of code, by image and offset. Missing rules come from an image reader of
 * the cache's own. Entries belong to a version of a file and not to a process, so a build's
 * thousandth compiler is unwound without asking anything. Every image here has a `code_fd`.
 */
#ifndef OP_DAEMON_STACK_RULE_CACHE_H
#define OP_DAEMON_STACK_RULE_CACHE_H

#include "daemon/aggregate/aggregator.h"
#include "daemon/stack/brief_cache.h"

struct rule_cache;

/* A file whose rules cannot be had gets one note in the tally, and its frames end their stacks. */
OP_MUST_CHECK struct op_error *rule_cache_create(struct tally *tally, struct rule_cache **cache);
void rule_cache_destroy(struct rule_cache *cache);

/* The offset's table, until the next trim, or NULL. Any image will do. */
const struct op_compact_table *rule_cache_briefs(struct rule_cache *cache, struct image *image,
						 uint64_t offset);

/* Then so few of its rules are needed that expecting them costs more than it saves. */
bool rule_cache_has_briefs(const struct rule_cache *cache, const struct image *image);

/* NULL for a rule that has to be fetched. Rules are valid until the next trim. */
const struct op_unwind_rule *rule_cache_find(struct rule_cache *cache, const struct image *image,
					     uint64_t offset);

/* Asking costs ten times what a rule does, so the image's next fetch is to bring this one too. */
void rule_cache_expect(struct rule_cache *cache, const struct image *image, uint64_t offset);

/* Never NULL. */
const struct op_unwind_rule *rule_cache_fetch(struct rule_cache *cache, const struct image *image,
					      uint64_t offset);

bool rule_cache_read_code(struct rule_cache *cache, const struct image *image, uint64_t offset,
			  void *bytes, size_t size);

/* True only if one row of an unwind table, and so one function, reaches from `first` to `last`. */
bool rule_cache_share_row(struct rule_cache *cache, const struct image *image, uint64_t first,
			  uint64_t last);

/* Starts afresh if the cache has outgrown its limit. */
void rule_cache_trim(struct rule_cache *cache);

#endif
