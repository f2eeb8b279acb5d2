/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Build ids as perf writes them, and the places where files are kept by their build id. */
#ifndef OP_PERF_BUILD_ID_H
#define OP_PERF_BUILD_ID_H

#include "libop/base/buffer.h"
#include "libop/elf/identity.h"

#define OP_PERF_BUILD_ID_SIZE 20
/* What the path of the kernel's own mapping starts with. The name of a symbol follows. */
#define OP_PERF_KERNEL_PATH "[kernel.kallsyms]"

/* The bytes beyond the size are zeros. A size of 0 means that there is none. */
struct op_perf_build_id {
	uint8_t bytes[OP_PERF_BUILD_ID_SIZE];
	uint8_t size;
};

/* `size` is 0 where perf has not said how many of the bytes are padding. */
struct op_perf_build_id op_perf_build_id_from(const uint8_t bytes[OP_PERF_BUILD_ID_SIZE],
					      size_t size);

/* As an image's identity. The text is empty if there is none. */
void op_perf_build_id_format(const struct op_perf_build_id *id, char text[OP_IDENTITY_SIZE]);

/* perf keeps only the start of a long build id. False if `recorded` is empty. */
bool op_perf_build_id_matches(const char *recorded, const char *identity);

/* Appends the folder of the user's build-id cache, or nothing if there is no home. */
void op_perf_own_cache(struct op_buffer *folder);

/*
 * A build-id cache has a link for each build. Since Linux 4.8 that leads to a folder with the file
 * as "elf", "vdso" or "kallsyms", and before to the file itself, for which `name` is empty.
 * Returns NULL for an identity that is no build id, and without memory. The caller frees the path.
 */
char *op_perf_cached_path(const char *cache, const char *identity, const char *name);

#endif
