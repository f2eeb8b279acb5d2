/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * An image's rules, from whichever of its tables has them, and for the well-known code that has
 * none from its instructions. This parses the file, so it belongs in the image reader.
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

const struct op_arch *op_unwind_tables_machine(const struct op_unwind_tables *tables);

/* The rule at a file offset. Returns offsets around that one, at least itself, that share it. */
struct op_unwind_stretch op_unwind_tables_find(struct op_unwind_tables *tables, uint64_t offset,
					       struct op_unwind_rule *rule);

/* The same for an offset that may be no frame's. Where a rule would be dear, the size is 0. */
struct op_unwind_stretch op_unwind_tables_try(struct op_unwind_tables *tables, uint64_t offset,
					      struct op_unwind_rule *rule);

/* Appends the struct op_compact_table for that chunk of the file, or nothing if it has no briefs.
 */
void op_unwind_tables_append_briefs(struct op_unwind_tables *tables, uint64_t chunk,
				    struct op_buffer *table);

#endif
