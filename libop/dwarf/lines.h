/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Source positions. Only the compilation units that are hit get read, each once, so any order of
 * offsets works and sorted ones are fastest. No text is NULL; all live as long as the image.
 */
#ifndef OP_DWARF_LINES_H
#define OP_DWARF_LINES_H

#include <string.h>

#include "libop/dwarf/image.h"
#include "libop/elf/digest.h"

#define OP_MD5_SIZE 16
#define OP_MAX_INLINE_DEPTH 128

struct op_source_file {
	/* As the compiler saw it, joined to `compilation_folder` if it was relative. */
	const char *path;
	const char *compilation_folder;
	/* The file's OP_MD5_SIZE bytes of checksum, or NULL. clang writes one for DWARF 5. */
	const unsigned char *md5;
};

struct op_source_line {
	/* Never NULL. Its path is empty when unknown. One path may have several of these. */
	const struct op_source_file *file;
	/* 0 for code that belongs to no line. */
	uint32_t line;
	uint32_t column;
	uint32_t discriminator;
};

struct op_source_frame {
	/* Not demangled. Empty where DWARF describes no function, as for assembly. */
	const char *function;
	/* In the innermost frame the instruction's place, in the others that of the call. */
	struct op_source_line position;
	struct op_source_line declaration;
};

/* Whether there is DWARF at all, in the image or in a debug file. */
bool op_image_has_lines(struct op_image *image);

/* The innermost position, from the line table alone. */
bool op_image_find_line(struct op_image *image, uint64_t offset, struct op_source_line *line);

/* The inline chain, innermost first and the real function last. Returns its length, or 0. */
size_t op_image_find_frames(struct op_image *image, uint64_t offset,
			    struct op_source_frame frames[OP_MAX_INLINE_DEPTH]);

/* Whether `content` has the file's checksum. True when DWARF gives none. Needs no libdw. */
static inline bool op_source_file_matches(const struct op_source_file *file, const void *content,
					  size_t size)
{
	uint32_t digest[OP_MD5_SIZE / sizeof(uint32_t)];

	return !file->md5 || !memcmp(md5_buffer(content, size, digest), file->md5, OP_MD5_SIZE);
}

#endif
