// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/blob.h"

#include <zstd.h>

#define LARGEST_PLAIN_SIZE (1U << 30)
/* Of one list, over all its blobs. */
#define LARGEST_JOINED_SIZE UINT32_MAX
/* zstd's best is a block of 128 KiB in four bytes. */
#define BEST_RATIO 32768ULL

OP_DEFINE_AUTO(ZSTD_CCtx, ZSTD_freeCCtx)

struct op_error *op_blob_pack(const struct op_buffer *plain, struct op_buffer *packed)
{
	OP_AUTO(ZSTD_freeCCtx) ZSTD_CCtx *compressor = ZSTD_createCCtx();

	OP_TRY(op_buffer_check(plain));
	if (plain->size > LARGEST_PLAIN_SIZE)
		return op_error_create(
			OP_ERROR_INVALID,
			"it has outgrown the format's limit; start another with 'opcontrol --save=NAME'");
	op_buffer_truncate(packed, 0);
	if (!compressor || !op_buffer_extend(packed, ZSTD_compressBound(plain->size)))
		return op_error_no_memory();
	ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);

	size_t size =
		ZSTD_compress2(compressor, packed->bytes, packed->size, plain->bytes, plain->size);

	if (ZSTD_isError(size))
		return op_error_create(OP_ERROR_SYSTEM, "cannot compress: %s",
				       ZSTD_getErrorName(size));
	op_buffer_truncate(packed, size);
	return NULL;
}

struct op_error *op_blob_unpack(struct op_sql_row *row, struct op_buffer *plain)
{
	size_t packed_size;
	const void *packed = op_sql_blob(row, &packed_size);
	unsigned long long size = ZSTD_getFrameContentSize(packed, packed_size);

	/* The values for "unknown" and "error" are larger still. */
	if (size > LARGEST_PLAIN_SIZE || size > packed_size * BEST_RATIO)
		return op_sql_damaged("a blob has no valid size");
	if (size > LARGEST_JOINED_SIZE - plain->size)
		return op_sql_damaged("a list is larger than 4 GiB");

	void *room = op_buffer_extend(plain, (size_t)size);

	if (!room)
		return op_error_no_memory();
	if (ZSTD_decompress(room, (size_t)size, packed, packed_size) != size)
		return op_sql_damaged("a blob does not unpack");
	return NULL;
}
