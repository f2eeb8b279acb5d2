/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * An image opened for a report. Every `offset` here and in code.h is the one that the
 * session stores for that kind of image, so callers translate nothing. Each of these functions
 * parses the file: only the symbolizer calls them.
 */
#ifndef OP_DWARF_IMAGE_H
#define OP_DWARF_IMAGE_H

#include "libop/elf/debug_file.h"
#include "libop/elf/identity.h"
#include "libop/elf/layout.h"
#include "libop/symbols/symbols.h"

enum op_image_origin {
	OP_ORIGIN_FILE,	  /* offsets are file offsets */
	OP_ORIGIN_KERNEL, /* distances from _stext, and the file is a vmlinux */
	OP_ORIGIN_MODULE, /* distances from the module's start; the file is a .ko or .ko.xz */
};

struct op_image_source {
	/* It stays the caller's, and may be closed once the image is open. */
	int fd;
	/* Its path is also the image's label. Its texts and its folder must outlive the image. */
	struct op_debug_search search;
	/* What the session stored. NULL or empty accepts any build. */
	const char *identity;
	enum op_image_origin origin;
	uint64_t embedded_offset;
	/* The session's segments, if any. They are needed when only a debug file is left. */
	const struct op_segment *segments;
	size_t segment_count;
};

/* Each part is read when it is first needed. */
struct op_image {
	struct op_elf *elf;
	struct op_layout layout;
	struct op_debug_search search;
	/*
	 * An error that only costs detail, such as broken DWARF or a debug file of another build,
	 * does not fail a look-up. The first one is kept here, for the caller to take.
	 */
	struct op_warning warning;

	/* Each stays NULL if the one attempt at it fails. */
	struct op_elf *debug;
	struct op_symbols *symbols;
	struct op_units *units;
	bool tried_debug;
	bool tried_symbols;
	bool tried_units;

	/* A descriptor that objdump can open again by name, or -1; and the objdump that worked. */
	int objdump_input;
	const char *objdump;
};

/* A file of another build than `identity` is OP_ERROR_INVALID, with both builds in the message. */
OP_MUST_CHECK struct op_error *op_image_open(const struct op_image_source *source,
					     struct op_image **image);
void op_image_destroy(struct op_image *image);
OP_DEFINE_AUTO(struct op_image, op_image_destroy)

/*
 * The functions as today's debug files name them, which may be better than the stored names. The
 * table is the image's. NULL, with a warning, when it cannot be read.
 */
struct op_symbols *op_image_symbols(struct op_image *image);

/* The separate debug file, or NULL. */
struct op_elf *op_image_debug_file(struct op_image *image);

/* Whether the image has a debug file, or is itself one. This is cheap. */
bool op_image_has_debug_info(struct op_image *image);

/* The compilation units, which are the image's. NULL when there is no usable DWARF. */
struct op_units *op_image_units(struct op_image *image);

#define OP_MD5_SIZE 16
#define OP_MAX_INLINE_DEPTH 128

/* No text of a source position is NULL, and all live as long as the image. */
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

/* The innermost position, from the line table alone. Only the units that are hit get read. */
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
