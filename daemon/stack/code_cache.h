/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The bytes of code that were read last, by version of a file and offset. */
#ifndef OP_DAEMON_STACK_CODE_CACHE_H
#define OP_DAEMON_STACK_CODE_CACHE_H

#include "daemon/process/image.h"

#define CODE_LINE_BITS 12
#define CODE_LINE_SIZE 32

/* All zeros is an empty cache. */
struct code_cache {
	struct code_line {
		/* An image's `code_key` plus the offset. */
		uint64_t place;
		char bytes[CODE_LINE_SIZE];
	} lines[1 << CODE_LINE_BITS];
};

/* Fails for an image without a `code_fd`. */
bool code_cache_read(struct code_cache *cache, const struct image *image, uint64_t offset,
		     void *bytes, size_t size);

#endif
