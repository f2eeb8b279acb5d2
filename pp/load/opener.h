/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Only an image says which debug files it has, and the child that reads it may have no right to
 * them. So it asks the report, which hands out regular ELF files for reading and nothing else.
 */
#ifndef OP_PP_LOAD_OPENER_H
#define OP_PP_LOAD_OPENER_H

#include <sys/stat.h>

#include "pp/model/list.h"

/* Each is asked for below one of these. */
struct pp_opener_folder {
	int fd;
	const char *path;
};

/* The files that were handed out: where each is, what it was asked for as, and which it was. */
struct pp_grants {
	struct pp_list paths;
	struct pp_list names;
	OP_VECTOR(struct stat) statuses;
};

void pp_grants_deinit(struct pp_grants *grants);

/* Opens a regular ELF file, or gives -1. */
int pp_opener_open_elf(int folder, const char *name, struct stat *status);

/* In the child. `folder` is an index into the report's folders, or -1 for a whole path. */
OP_MUST_CHECK struct op_error *pp_opener_ask(int socket, int32_t folder, const char *name, int *fd);

/* In the report. Returns when the child has closed its end. */
OP_MUST_CHECK struct op_error *pp_opener_serve(int socket, const struct pp_opener_folder *folders,
					       size_t folder_count, struct pp_grants *grants);

#endif
