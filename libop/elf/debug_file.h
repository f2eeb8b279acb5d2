/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds separate debug files where gdb would. One of another build is skipped, with a warning. */
#ifndef OP_ELF_DEBUG_FILE_H
#define OP_ELF_DEBUG_FILE_H

#include "libop/elf/debuginfod.h"
#include "libop/elf/elf_file.h"

struct op_debug_search {
	/* The image's recorded path, and a descriptor of that path's folder or -1. */
	const char *path;
	int folder;
	/* Or NULL. */
	const char *const *roots;
	/* Or NULL: replaces op_file_open_regular(). */
	struct op_error *(*open_file)(int folder, const char *name, int *fd);
	/* Or NULL: the last resort, when no debug file is installed. */
	op_downloader *download;
	struct op_warning *warning;
};

/* Each returns a file that the caller owns, or NULL. */
struct op_elf *op_debug_file_find(const struct op_debug_search *search, const struct op_elf *image);
struct op_elf *op_debug_file_find_build(const struct op_debug_search *search, const char *identity);

/* The file that dwz shares between debug files. `owner` names it `link`. */
struct op_elf *op_debug_file_find_shared(const struct op_debug_search *search,
					 const struct op_elf *owner, const char *link,
					 const char *identity);

#endif
