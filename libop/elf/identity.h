/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What an image is, whatever its path: its build id, or a hash of its content. */
#ifndef OP_ELF_IDENTITY_H
#define OP_ELF_IDENTITY_H

#include "libop/base/cursor.h"
#include "libop/base/error.h"
#include "libop/elf/segments.h"

#define OP_BUILD_ID_PREFIX "build-id:"
#define OP_IDENTITY_SIZE 144
#define OP_IMAGE_NAME_SIZE 128
/* Each overlay is one. */
#define OP_MAX_SEGMENTS 256

struct op_identity {
	/* "build-id:HEX" or "sha1:HEX". */
	char text[OP_IDENTITY_SIZE];
	/* What a co-processor's image calls itself, or empty. */
	char name[OP_IMAGE_NAME_SIZE];
	/* The executable segments. A file that is no ELF file has none. */
	struct op_segment segments[OP_MAX_SEGMENTS];
	uint32_t segment_count;
};

/*
 * `fd` stays the caller's, with its position. `path` is for messages. An embedded image gets the
 * whole file's `text`, since the file is what has to be found again.
 */
OP_MUST_CHECK struct op_error *op_identity_read(int fd, const char *path, uint64_t embedded_offset,
						struct op_identity *identity);

/*
 * A hash of the symbols' names, or 0 for a stripped file. A build id leaves the symbol table out,
 * so this tells apart builds that differ only in a function's name.
 */
uint32_t op_identity_hash_names(int fd);

/* Writes PREFIX and the bytes in hex. False when there are none, or too many. */
bool op_identity_format(const char *prefix, const void *bytes, size_t size,
			char text[OP_IDENTITY_SIZE]);

/* Finds the build id among notes that are padded to `alignment`, which is 4 or 8. */
bool op_notes_identity(struct op_cursor notes, size_t alignment, char text[OP_IDENTITY_SIZE]);

/* Finds the name among the notes of .note.spu_name. A long one loses its beginning. */
void op_notes_image_name(struct op_cursor notes, char name[OP_IMAGE_NAME_SIZE]);

#define OP_SHA1_SIZE 20

/* libiberty exports these, but installs no header for them. configure checks that they link. */
void *sha1_buffer(const char *bytes, size_t size, void *digest);
void *md5_buffer(const char *bytes, size_t size, void *digest);

#endif
