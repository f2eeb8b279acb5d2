/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Resolves the path of a command's output. Another user's link in the path could lead to any file
 * that the command may write, so only the links of this user, of root and of the invoking user (who
 * ran sudo) are followed. What root creates goes to the invoking user.
 */
#ifndef OP_CLI_OUTPUT_PATH_H
#define OP_CLI_OUTPUT_PATH_H

#include <stdbool.h>
#include <sys/types.h>

#include "libop/base/error.h"

/* Where a path leads once its links are followed. The file need not exist. */
struct cli_output_place {
	/* Opened with O_PATH. */
	int folder;
	char *name;
	/* The name is a link of /proc to an open file, as /dev/stdout leads to. */
	bool is_descriptor;
};

#define CLI_OUTPUT_PLACE_INIT \
	{                     \
		.folder = -1  \
	}

void cli_output_place_deinit(struct cli_output_place *place);

/* Missing folders are created with `folder_mode`, or are an error if that is 0. */
OP_MUST_CHECK struct op_error *cli_output_place_find(const char *path, mode_t folder_mode,
						     struct cli_output_place *place);

/*
 * Opens the folder `name` in `parent` with O_PATH, and first creates it with `mode` unless that is
 * 0. A link is not followed. Returns -1 and sets errno on failure.
 */
int cli_output_enter(int parent, const char *name, mode_t mode);

/* Whether that user's links and FIFOs may receive output. */
bool cli_output_trusts(uid_t user);

/* Gives a new file or folder to the user who ran sudo, if the file system has owners. */
void cli_output_give_to_invoker(int fd);

#endif
