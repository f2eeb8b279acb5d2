// SPDX-License-Identifier: GPL-2.0-or-later
/* A position is 0, or its file's number from 1, the file itself if it is new, and the line. */
#include "pp/load/position.h"

#include "pp/model/path.h"

struct pp_position_writer pp_position_writer_to(struct op_buffer *answer)
{
	return (struct pp_position_writer){ OP_TABLE_INIT_SET(uintptr_t), answer };
}

void pp_position_writer_deinit(struct pp_position_writer *writer)
{
	op_table_deinit(&writer->files);
}

struct op_error *pp_position_write_line(struct pp_position_writer *writer,
					const struct op_source_line *line)
{
	if (!line || !*line->file->path) {
		op_buffer_append_varint(writer->answer, 0);
		return NULL;
	}

	const struct op_source_file *file = line->file;
	bool added;
	const void *entry =
		op_table_insert(&writer->files, &(uintptr_t){ (uintptr_t)file }, &added);

	if (!entry)
		return op_error_no_memory();
	op_buffer_append_varint(writer->answer, op_table_index(&writer->files, entry) + 1);
	if (added) {
		op_buffer_append_string(writer->answer, file->path);
		op_buffer_append_string(writer->answer, file->compilation_folder);
		op_buffer_append_varint(writer->answer, file->md5 != NULL);
		if (file->md5)
			op_buffer_append(writer->answer, file->md5, OP_MD5_SIZE);
	}
	op_buffer_append_varint(writer->answer, line->line);
	return NULL;
}

struct op_error *pp_position_write(struct pp_position_writer *writer, struct op_image *image,
				   uint64_t offset)
{
	struct op_source_line line;

	return pp_position_write_line(writer,
				      op_image_find_line(image, offset, &line) ? &line : NULL);
}

struct op_error *pp_position_write_outermost(struct pp_position_writer *writer,
					     struct op_image *image, uint64_t offset)
{
	struct op_source_frame frames[OP_MAX_INLINE_DEPTH];
	size_t count = op_image_find_frames(image, offset, frames);

	return count > 1 ? pp_position_write_line(writer, &frames[count - 1].position) :
			   pp_position_write(writer, image, offset);
}

void pp_position_reader_deinit(struct pp_position_reader *reader)
{
	op_vector_deinit(&reader->files);
}

static struct op_error *read_file(struct pp_position_reader *reader)
{
	struct pp_source_file *file = op_arena_allocate(reader->arena, sizeof(*file));
	OP_AUTO_BUFFER struct op_buffer path = { 0 };

	if (!file)
		return op_error_no_memory();
	file->image = reader->image;
	file->spelling = op_arena_strdup(reader->arena, op_cursor_string(reader->cursor));
	file->compilation_folder = op_arena_strdup(reader->arena, op_cursor_string(reader->cursor));
	if (!file->spelling || !file->compilation_folder)
		return op_error_no_memory();
	pp_path_normalize(file->spelling, &path);
	OP_TRY(op_buffer_check(&path));
	file->path = op_arena_strdup(reader->arena, op_buffer_text(&path));

	const void *md5 = op_cursor_varint(reader->cursor) ?
				  op_cursor_take(reader->cursor, OP_MD5_SIZE) :
				  NULL;

	file->md5 = md5 ? op_arena_copy(reader->arena, md5, OP_MD5_SIZE) : NULL;
	return file->path ? op_vector_push(&reader->files, file) : op_error_no_memory();
}

struct op_error *pp_position_read(struct pp_position_reader *reader, struct pp_position *position)
{
	uint64_t number = op_cursor_varint(reader->cursor);

	*position = (struct pp_position){ NULL, 0 };
	if (number == reader->files.count + 1)
		OP_TRY(read_file(reader));
	if (number && number <= reader->files.count) {
		position->file = reader->files.items[number - 1];
		position->line = (uint32_t)op_cursor_varint(reader->cursor);
	}
	return NULL;
}
