/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The compression of the store's blobs: one zstd frame each, with its size and a checksum. */
#ifndef OP_STORE_BLOB_H
#define OP_STORE_BLOB_H

#include "libop/store/sql.h"

/* Replaces the content of `packed`. */
OP_MUST_CHECK struct op_error *op_blob_pack(const struct op_buffer *plain,
					    struct op_buffer *packed);

/* Appends what the row's next column holds. */
OP_MUST_CHECK struct op_error *op_blob_unpack(struct op_sql_row *row, struct op_buffer *plain);

#endif
