/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A file that a command writes. The content goes to a draft, which takes the file's place at the
 * commit, so a failure or a kill before that leaves the older file whole. A device, a FIFO or a
 * descriptor such as /dev/stdout is written directly.
 */
#ifndef OP_CLI_OUTPUT_FILE_H
#define OP_CLI_OUTPUT_FILE_H

#include <sys/stat.h>

#include "cli/output_path.h"

struct cli_output_file {
	/* Write here. After the commit it refers to the file itself, for output that goes on. */
	int fd;
	/* For messages. */
	const char *path;
	struct cli_output_place place;
	mode_t mode;
	/* The regular file that the commit replaces, if `replaces`. */
	struct stat old;
	bool replaces;
	enum {
		CLI_DRAFT_NONE,
		/* An O_TMPFILE, which vanishes by itself, also after a kill. */
		CLI_DRAFT_UNNAMED,
		CLI_DRAFT_NAMED,
		/* The folder takes no new file, so the commit copies into the old one. */
		CLI_DRAFT_IN_MEMORY,
	} draft;
	char draft_name[32];
};

#define CLI_OUTPUT_FILE_INIT                             \
	{                                                \
		.fd = -1, .place = CLI_OUTPUT_PLACE_INIT \
	}

/* Drops a draft that was not committed. */
void cli_output_file_deinit(struct cli_output_file *file);

/*
 * The file gets no permission beyond `mode`: a new one less the umask, and a replaced one only
 * those that it had. A session's database is refused. `path` must outlive the file.
 */
OP_MUST_CHECK struct op_error *cli_output_file_open(struct cli_output_file *file, const char *path,
						    mode_t mode);

/* Opens the output `name` in `folder`, and follows no link. */
OP_MUST_CHECK struct op_error *cli_output_file_open_at(struct cli_output_file *file, int folder,
						       const char *name, mode_t mode);

/* A second commit does nothing. */
OP_MUST_CHECK struct op_error *cli_output_file_commit(struct cli_output_file *file);

#endif
