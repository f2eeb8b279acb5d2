/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Source positions on their way from the image reader. Each file is spelled out once. */
#ifndef OP_PP_LOAD_POSITION_H
#define OP_PP_LOAD_POSITION_H

#include "libop/dwarf/lines.h"
#include "pp/load/image_reader.h"

struct pp_position_writer {
	struct op_table files;
	struct op_buffer *answer;
};

struct pp_position_writer pp_position_writer_to(struct op_buffer *answer);
void pp_position_writer_deinit(struct pp_position_writer *writer);

/* `line` may be NULL. */
OP_MUST_CHECK struct op_error *pp_position_write_line(struct pp_position_writer *writer,
						      const struct op_source_line *line);
/* The innermost position of the code at `offset`. */
OP_MUST_CHECK struct op_error *pp_position_write(struct pp_position_writer *writer,
						 struct op_image *image, uint64_t offset);
/* Its position in the real function, even where that starts with inlined code. */
OP_MUST_CHECK struct op_error *pp_position_write_outermost(struct pp_position_writer *writer,
							   struct op_image *image, uint64_t offset);

/* `files` starts as zeros. */
struct pp_position_reader {
	struct op_cursor *cursor;
	const struct pp_image *image;
	/* Gets the files. */
	struct op_arena *arena;
	OP_VECTOR(const struct pp_source_file *) files;
};

void pp_position_reader_deinit(struct pp_position_reader *reader);
OP_MUST_CHECK struct op_error *pp_position_read(struct pp_position_reader *reader,
						struct pp_position *position);

#endif
