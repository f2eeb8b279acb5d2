/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The messages between a symbolizer and its client. Each is a kind followed by varints and texts,
 * and may carry a descriptor. Every request gets one answer, which starts with an error and a
 * warning. Below, "->" stands before the rest of the answer, and "..." repeats to the message's
 * end.
 */
#ifndef OP_SYMBOLIZER_PROTOCOL_H
#define OP_SYMBOLIZER_PROTOCOL_H

#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

/* The symbolizer's end of the socket. */
#define OP_PROTOCOL_SOCKET STDIN_FILENO

/* The one option of the program. It lifts the limits on time and memory that suit a recording. */
#define OP_PROTOCOL_FOR_REPORT "--for-report"

/* How long a recorder waits for one answer, before it ends the symbolizer. */
#define OP_PROTOCOL_TIMEOUT_SECONDS 20

enum op_protocol_kind {
	OP_PROTOCOL_ANSWER,

	/* A recorder's requests, which client.c makes. */

	/* File, embedded offset, owner, path -> has names, identity, names' hash, name, segments */
	OP_PROTOCOL_LOAD,
	/* Identity, size, names' hash, embedded offset, owner, offset... -> (offset, size, name)...
	 */
	OP_PROTOCOL_NAME,
	/* File, version, path, offset -> the stretch's start and size, the rule */
	OP_PROTOCOL_RULE,
	/* File, version, path, the chunk's number -> the chunk's table, if it has one */
	OP_PROTOCOL_COMPACT_ROWS,
	/* File, path, name -> machine, (enum op_function_fit, offset, address, name)... */
	OP_PROTOCOL_FIND_FUNCTION,
	/* File, path -> ELF's number for the machine, the build id or an empty text */
	OP_PROTOCOL_IDENTIFY,
	/* A kernel's file, path -> its symbols, as /proc/kallsyms would list them */
	OP_PROTOCOL_KALLSYMS,

	/* A report's requests, which remote_image.c makes. All are about the image opened last. */

	/*
	 * File or none, path, identity, origin, embedded offset, may download, the size of the
	 * segments, the segments, root... -> the path of the file that was found, if none was sent
	 */
	OP_PROTOCOL_OPEN_IMAGE,
	/* Whether to read the DWARF too -> whether there is debug information */
	OP_PROTOCOL_DEBUG_INFO,
	/* Offset... -> (address, name, the function's offset and size, is synthetic)... */
	OP_PROTOCOL_SYMBOLS,
	/*
	 * (Offset, detail)... -> (depth, that many of (function, declaration, position,
	 * discriminator))... A source line is 0, or a file's number from 1 and a line number. A
	 * file's path, folder and checksum follow the first mention of its number.
	 */
	OP_PROTOCOL_FRAMES,
	/* Offset, size -> the bytes, or none */
	OP_PROTOCOL_CODE,
	/* Offset, size, demangling, word... -> format, section, (offset, address, text)... */
	OP_PROTOCOL_LISTING,

	/* What a symbolizer asks of a report, while it works on the report's request. */

	/* Whether the name is relative to the image's folder, name -> the file */
	OP_PROTOCOL_OPEN_FILE,
	/* Build id, whether the executable is wanted -> the file, its path */
	OP_PROTOCOL_DOWNLOAD,
	/* File, word... -> status, output */
	OP_PROTOCOL_OBJDUMP,
};

/* A message that has been received. */
struct op_protocol_message {
	uint64_t kind;
	/* Over the rest of `bytes`. */
	struct op_cursor fields;
	struct op_buffer bytes;
	/* Or -1. */
	int fd;
	/* An answer's warning, which may be empty. op_protocol_take_error() sets it. */
	const char *warning;
};

#define OP_PROTOCOL_MESSAGE_INIT ((struct op_protocol_message){ .fd = -1 })
void op_protocol_message_deinit(struct op_protocol_message *message);
#define OP_AUTO_MESSAGE OP_SCOPED(op_protocol_message_deinit)

/* A buffer for the caller to append the request's fields to. */
struct op_buffer op_protocol_request(enum op_protocol_kind kind);

/* `fd` is -1, or a descriptor to pass along. After an error the socket is of no more use. */
OP_MUST_CHECK struct op_error *op_protocol_send(int socket, const struct op_buffer *request,
						int fd);

/* `error` and `warning` may be NULL. The fields are left out if there is an error. */
OP_MUST_CHECK struct op_error *op_protocol_answer(int socket, const struct op_error *error,
						  const struct op_error *warning,
						  const struct op_buffer *fields, int fd);

/* Replaces `message`. Without `takes_fd`, a descriptor that comes with it is dropped. */
OP_MUST_CHECK struct op_error *op_protocol_receive(int socket, bool takes_fd,
						   struct op_protocol_message *message);

/* Reads an answer's error and warning, and returns the error. */
OP_MUST_CHECK struct op_error *op_protocol_take_error(struct op_protocol_message *answer);

/* Reads the texts up to the message's end into an array that NULL ends, and the caller frees. */
OP_MUST_CHECK struct op_error *op_protocol_take_texts(struct op_cursor *fields,
						      const char ***texts);

OP_NEW_ERROR struct op_error *op_protocol_garbled(void);

#endif
