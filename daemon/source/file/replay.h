/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The source that reads a capture, or a bare stream. Its first read takes all of the file. */
#ifndef OP_DAEMON_SOURCE_FILE_REPLAY_H
#define OP_DAEMON_SOURCE_FILE_REPLAY_H

#include "daemon/source/file/manifest.h"

struct replay_request {
	/* A file, or a capture's folder. */
	const char *path;
	/* These three may be left zero. */
	const char *cookies;
	unsigned int word_size;
	bool big_endian;
};

OP_MUST_CHECK struct op_error *replay_source_open(const struct source_options *options,
						  const struct replay_request *request,
						  struct source **source);

/* Lives as long as the source. */
const struct manifest *replay_source_manifest(const struct source *source);

#endif
