/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The source that reads a stream from a file. Its first read takes all of it. */
#ifndef OP_DAEMON_SOURCE_FILE_REPLAY_H
#define OP_DAEMON_SOURCE_FILE_REPLAY_H

#include "daemon/source/source.h"

struct replay_request {
	/* A file, or a capture's folder. */
	const char *stream;
	/* These three may be left zero. */
	const char *cookies;
	unsigned int word_size;
	bool big_endian;
};

OP_MUST_CHECK struct op_error *replay_source_open(struct tally *tally,
						  const struct replay_request *request,
						  struct source **source);

#endif
