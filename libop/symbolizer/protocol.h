/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Messages between the recorder and the image reader: a 32-bit length, then varints and texts.
 *
 *   READER_LOAD embedded offset, path, with a descriptor
 *     ->  outcome, message, identity, hash of its names, name, segment count, segments
 *   READER_NAME identity, size, hash of its names, embedded offset, offsets
 *     ->  outcome, then (offset, size, name) of each function hit
 *   READER_RULES key, path, an offset, then guesses in order, with a descriptor
 *     ->  complaint, then (offset, bytes of code, size, rule) for that and for some of those
 *   READER_BRIEFS key, path, a chunk's number, with a descriptor
 *     ->  complaint, then the chunk's table if it has one
 */
#ifndef OP_SYMBOLIZER_PROTOCOL_H
#define OP_SYMBOLIZER_PROTOCOL_H

#include "libop/base/buffer.h"

/* The reader's end of the socket. */
#define READER_SOCKET 0

/* For one request. After that the recorder ends the reader. */
#define READER_PATIENCE_SECONDS 20

enum reader_request {
	READER_LOAD,
	READER_NAME,
	READER_RULES,
	READER_BRIEFS,
};

enum reader_outcome {
	READER_DONE,
	/* It was identified, but has no usable symbols. */
	READER_NO_NAMES,
	READER_UNREADABLE,
	/* The reader has let go of it, and needs the file again. */
	READER_NOT_LOADED,
};

/* `fd` is -1, or a descriptor to pass along. */
OP_MUST_CHECK struct op_error *reader_message_send(int socket, const struct op_buffer *message,
						   int fd);

/* `fd` may be NULL. Otherwise it gets -1, or a descriptor that the caller closes. */
OP_MUST_CHECK struct op_error *reader_message_receive(int socket, struct op_buffer *message,
						      int *fd);

#endif
