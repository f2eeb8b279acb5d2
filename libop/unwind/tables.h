/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * An image's unwind rules. They come from .eh_frame, .debug_frame or .ARM.exidx, and for well-known
 * code that has no table from its instructions. This parses the file, so only the symbolizer may
 * call it.
 */
#ifndef OP_UNWIND_TABLES_H
#define OP_UNWIND_TABLES_H

#include "libop/arch/arch.h"
#include "libop/base/buffer.h"
#include "libop/unwind/rule.h"

struct op_unwind_tables;

/* `fd` stays the caller's. The file is held open and mapped. */
OP_MUST_CHECK struct op_error *op_unwind_tables_open(int fd, const char *path,
						     struct op_unwind_tables **tables);
void op_unwind_tables_destroy(struct op_unwind_tables *tables);
OP_DEFINE_AUTO(struct op_unwind_tables, op_unwind_tables_destroy)

/* Finds the rule at a file offset. Returns the stretch around the offset that shares it. */
struct op_unwind_stretch op_unwind_tables_find(struct op_unwind_tables *tables, uint64_t offset,
					       struct op_unwind_rule *rule);

/* Appends the struct op_compact_table of one chunk of the file, or nothing if it has no rows. */
void op_unwind_tables_append_compact(struct op_unwind_tables *tables, uint64_t chunk,
				     struct op_buffer *table);

#endif
