/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * An image opened for a report. Every `offset` here, in lines.h and in code.h is the one that the
 * session stores for that kind of image, so callers translate nothing. Each of these functions
 * parses the file: only the symbolizer calls them.
 */
#ifndef OP_DWARF_IMAGE_H
#define OP_DWARF_IMAGE_H

#include "libop/elf/debuginfod.h"
#include "libop/symbols/symbols.h"

enum op_image_origin {
	OP_ORIGIN_FILE,	  /* offsets are file offsets */
	OP_ORIGIN_KERNEL, /* distances from _stext, and the file is a vmlinux */
	OP_ORIGIN_MODULE, /* distances from the module's start; the file is a .ko or .ko.xz */
};

/* Descriptors stay the caller's, and may be closed once the image is open. Texts are copied. */
struct op_image_source {
	int fd;
	/* The label, and where debug files are looked for: the recorded path, not a copy's. */
	const char *path;
	/* Or NULL: a descriptor (O_PATH will do) of the folder in `path`, or -1 in it. */
	const int *folder;
	/* What the session stored. NULL or empty accepts any build. */
	const char *identity;
	enum op_image_origin origin;
	uint64_t embedded_offset;
	/* The session's segments, if any. They are needed when only a debug file is left. */
	const struct op_segment *segments;
	size_t segment_count;
	/* Or NULL: sysroots to search for debug files before `/`. NULL ends the list. */
	const char *const *roots;
	/* Or NULL: opens debug files in place of op_file_open_regular(). */
	struct op_error *(*open_file)(int folder, const char *name, int *fd);
	/* Or NULL: gets files from debuginfod. */
	op_downloader *download;
};

struct op_image;

/* A file of another build than `identity` is OP_ERROR_INVALID, with both builds in the message. */
OP_MUST_CHECK struct op_error *op_image_open(const struct op_image_source *source,
					     struct op_image **image);
void op_image_destroy(struct op_image *image);
OP_DEFINE_AUTO(struct op_image, op_image_destroy)

/*
 * An error that only costs detail, such as broken DWARF or a debug file of another build, does not
 * fail a look-up. This returns the first such error, once, or NULL. The caller owns it.
 */
struct op_error *op_image_take_warning(struct op_image *image);

/* The link-time address. In a module that is the distance from its section's start. */
bool op_image_address(const struct op_image *image, uint64_t offset, uint64_t *address);

/*
 * The functions as today's debug files name them, which may be better than the stored names. The
 * table is the image's. NULL, with a warning, when it cannot be read.
 */
struct op_symbols *op_image_symbols(struct op_image *image);

/* Whether the image has a debug file, or is itself one. This is cheap. */
bool op_image_has_debug_info(struct op_image *image);

/* The separate debug file in use, or NULL. */
const char *op_image_debug_path(struct op_image *image);

/*
 * Opens an installed or, with debuginfod, a served copy of the build `identity`, for an image whose
 * file is gone. OP_ERROR_NOT_FOUND when there is none. It may be a debug file, which has no code.
 */
OP_MUST_CHECK struct op_error *op_image_find_by_identity(const struct op_image_source *source,
							 int *fd);

#endif
