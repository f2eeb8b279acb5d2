/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds separate debug files where gdb would. One of another build is skipped, with a warning. */
#ifndef OP_ELF_DEBUG_FILE_H
#define OP_ELF_DEBUG_FILE_H

#include "libop/base/buffer.h"

struct op_elf;

/*
 * Gets the debug file of a build id in hex, or else its executable. `path` gets the file's place in
 * the cache, and stays empty if the download is not kept.
 */
typedef struct op_error *op_downloader(const char *build_id, bool executable, int *fd,
				       struct op_buffer *path);

struct op_debug_search {
	/* The image's recorded path, not a copy's, and a descriptor of its folder or -1. */
	const char *path;
	int folder;
	/* Or NULL: sysroots to search before `/`. NULL ends the list. */
	const char *const *roots;
	/* Or NULL: replaces op_file_open_regular(). */
	struct op_error *(*open_file)(int folder, const char *name, int *fd);
	/* Or NULL: the last resort, when no debug file is installed. */
	op_downloader *download;
	/* Or NULL: takes the reason why no file was accepted. */
	struct op_warning *warning;
};

/* This and the next return a file that the caller owns, or NULL. */
struct op_elf *op_debug_file_find(const struct op_debug_search *search, const struct op_elf *image);

/* The file that dwz shares between debug files. `owner` names it `link`. */
struct op_elf *op_debug_file_find_shared(const struct op_debug_search *search,
					 const struct op_elf *owner, const char *link,
					 const char *identity);

/*
 * Opens an installed or, with debuginfod, a served copy of the build `identity`, for an image whose
 * file is gone. OP_ERROR_NOT_FOUND when there is none. It may be a debug file, which has no code.
 */
OP_MUST_CHECK struct op_error *op_debug_file_find_copy(const struct op_debug_search *search,
						       const char *identity, int *fd);

#endif
