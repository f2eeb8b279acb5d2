// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/view/output.h"

#include <zlib.h>

/* zlib's way to ask for gzip's header. */
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define MEMORY_LEVEL 8
/* Higher ones take several times as long for a few percent. */
#define LEVEL 3
#define STEP 65536

struct op_error *pp_gzip(const struct op_buffer *plain, struct op_buffer *packed)
{
	z_stream stream = { .next_in = (Bytef *)plain->bytes };
	size_t left = plain->size;
	int status = Z_OK;

	OP_TRY(op_buffer_check(plain));
	op_buffer_truncate(packed, 0);
	if (deflateInit2(&stream, LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return op_error_no_memory();
	while (status == Z_OK && (stream.next_out = op_buffer_extend(packed, STEP))) {
		if (!stream.avail_in) {
			stream.avail_in = (uInt)OP_MIN(left, STEP);
			left -= stream.avail_in;
		}
		stream.avail_out = STEP;
		status = deflate(&stream, left ? Z_NO_FLUSH : Z_FINISH);
		op_buffer_truncate(packed, packed->size - stream.avail_out);
	}
	deflateEnd(&stream);
	return status == Z_STREAM_END ? NULL : op_error_no_memory();
}
