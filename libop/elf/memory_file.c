// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/elf/memory_file.h"

#include <errno.h>
#include <lzma.h>
#include <string.h>
#include <sys/mman.h>

#include "libop/base/file.h"

#define MAX_DECODER_MEMORY (128 << 20)
#define MAX_UNPACKED_SIZE (512 << 20)

bool op_is_xz(const void *bytes, size_t size)
{
	return size >= OP_XZ_MAGIC_SIZE && !memcmp(bytes, "\3757zXZ", OP_XZ_MAGIC_SIZE);
}

static struct op_error *unpack(const void *bytes, size_t size, const char *name, int fd)
{
	OP_SCOPED(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret status = lzma_stream_decoder(&stream, MAX_DECODER_MEMORY, 0);
	uint8_t piece[1 << 15];

	stream.next_in = bytes;
	stream.avail_in = size;
	while (status == LZMA_OK && stream.total_out < MAX_UNPACKED_SIZE) {
		stream.next_out = piece;
		stream.avail_out = sizeof(piece);
		status = lzma_code(&stream, LZMA_FINISH);
		OP_TRY(op_file_write_fd(fd, name, piece, sizeof(piece) - stream.avail_out));
	}
	if (status != LZMA_STREAM_END)
		return op_error_create(OP_ERROR_INVALID,
				       "the xz data in %s is damaged or too large", name);
	return NULL;
}

struct op_error *op_memory_file_create(const void *bytes, size_t size, const char *name, int *fd)
{
	OP_AUTO_CLOSE int created = memfd_create("image", MFD_CLOEXEC);

	if (created < 0)
		return op_error_from_errno(errno, "cannot copy %s", name);
	if (op_is_xz(bytes, size))
		OP_TRY(unpack(bytes, size, name, created));
	else
		OP_TRY(op_file_write_fd(created, name, bytes, size));
	*fd = op_steal_fd(&created);
	return NULL;
}
