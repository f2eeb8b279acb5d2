// SPDX-License-Identifier: GPL-2.0-or-later
#include <dwarf.h>

#include "libop/base/buffer.h"
#include "libop/base/text.h"
#include "libop/dwarf/units.h"

#define LENGTH_OF_64_BIT_FORMAT 0xffffffff

typedef OP_VECTOR(const char *) folder_list;

struct header_reader {
	struct op_line_table *table;
	const struct op_dwarf *dwarf;
	struct op_arena *texts;
	const char *folder;
	folder_list *folders;
	struct op_cursor header;
	size_t offset_size;
};

/* A folder or a file. */
struct entry {
	const char *name;
	uint64_t folder;
	const unsigned char *md5;
};

static struct op_cursor take_part(struct op_cursor *whole, uint64_t size)
{
	const void *bytes = op_cursor_take(whole, size);

	return bytes ? op_cursor_over(bytes, (size_t)size, whole->big_endian) :
		       (struct op_cursor){ .failed = true };
}

static void append_component(struct op_buffer *path, const char *name)
{
	if (*name == '/')
		op_buffer_truncate(path, 0);
	while (path->size && op_text_after(name, "./"))
		name += 1 + strspn(name + 1, "/");
	if (!*name || (path->size && !strcmp(name, ".")))
		return;
	if (path->size && path->bytes[path->size - 1] != '/')
		op_buffer_append_text(path, "/");
	op_buffer_append_text(path, name);
}

static struct op_error *add_file(struct header_reader *reader, const struct entry *entry)
{
	OP_AUTO_BUFFER struct op_buffer path = { 0 };

	if (*entry->name) {
		/* Folder 0 is the compilation folder itself, even when that is relative. */
		if (entry->folder || !reader->folders->count || !*reader->folders->items[0])
			append_component(&path, reader->folder);
		if (entry->folder < reader->folders->count)
			append_component(&path, reader->folders->items[entry->folder]);
		append_component(&path, entry->name);
	}
	OP_TRY(op_buffer_check(&path));

	const char *copy = op_arena_strdup(reader->texts, op_buffer_text(&path));

	if (!copy)
		return op_error_no_memory();
	return op_vector_push(&reader->table->files,
			      (struct op_source_file){ copy, reader->folder, entry->md5 });
}

/* Before DWARF 5, folders and files count from 1. */
static struct op_error *read_old_lists(struct header_reader *reader)
{
	struct op_cursor *header = &reader->header;
	const char *name;

	OP_TRY(op_vector_push(reader->folders, reader->folder));
	while (*(name = op_cursor_string(header)))
		OP_TRY(op_vector_push(reader->folders, name));
	OP_TRY(add_file(reader, &(struct entry){ .name = "" }));
	while (*(name = op_cursor_string(header))) {
		OP_TRY(add_file(reader, &(struct entry){ name, op_cursor_varint(header), NULL }));
		op_cursor_varint(header);
		op_cursor_varint(header);
	}
	return NULL;
}

static const char *read_text_at(struct header_reader *reader, struct op_cursor section)
{
	op_cursor_seek(&section, op_cursor_uint(&reader->header, reader->offset_size));

	const char *text = op_cursor_string(&section);

	reader->header.failed |= section.failed;
	return text;
}

static void read_field(struct header_reader *reader, uint64_t content, uint64_t form,
		       struct entry *entry)
{
	struct op_cursor *header = &reader->header;
	struct entry value = { .name = "" };

	switch (form) {
	case DW_FORM_string:
		value.name = op_cursor_string(header);
		break;
	case DW_FORM_line_strp:
		value.name = read_text_at(reader, reader->dwarf->line_texts);
		break;
	case DW_FORM_strp:
		value.name = read_text_at(reader, reader->dwarf->texts);
		break;
	case DW_FORM_udata:
		value.folder = op_cursor_varint(header);
		break;
	case DW_FORM_data1:
		value.folder = op_cursor_u8(header);
		break;
	case DW_FORM_data2:
		value.folder = op_cursor_u16(header);
		break;
	case DW_FORM_data4:
		value.folder = op_cursor_u32(header);
		break;
	case DW_FORM_data8:
		value.folder = op_cursor_u64(header);
		break;
	case DW_FORM_data16:
		value.md5 = op_cursor_take(header, OP_MD5_SIZE);
		break;
	case DW_FORM_block:
		op_cursor_take(header, op_cursor_varint(header));
		break;
	default:
		header->failed = true;
	}
	if (content == DW_LNCT_path)
		entry->name = value.name;
	else if (content == DW_LNCT_directory_index)
		entry->folder = value.folder;
	else if (content == DW_LNCT_MD5)
		entry->md5 = value.md5;
}

static struct op_error *read_list(struct header_reader *reader, bool of_files)
{
	struct op_cursor *header = &reader->header;
	unsigned int field_count = op_cursor_u8(header);
	struct op_cursor first_field = *header;

	for (unsigned int i = 0; i < 2 * field_count; i++)
		op_cursor_varint(header);

	uint64_t count = op_cursor_varint(header);

	header->failed |= count > op_cursor_left(header);
	for (; count && !header->failed; count--) {
		struct op_cursor fields = first_field;
		struct entry entry = { .name = "" };

		for (unsigned int i = 0; i < field_count; i++) {
			uint64_t content = op_cursor_varint(&fields);

			read_field(reader, content, op_cursor_varint(&fields), &entry);
		}
		OP_TRY(of_files ? add_file(reader, &entry) :
				  op_vector_push(reader->folders, entry.name));
	}
	return NULL;
}

static void read_parameters(struct op_line_table *table, struct op_cursor *header, uint16_t version)
{
	table->instruction_size = op_cursor_u8(header);
	/* Operations for each instruction, from version 4, and the default of is_stmt. */
	op_cursor_take(header, version >= 4 ? 2 : 1);
	table->line_base = (op_cursor_u8(header) ^ 0x80) - 0x80;
	table->line_range = op_cursor_u8(header);
	table->first_special = op_cursor_u8(header);
	table->operand_counts = op_cursor_take(header, table->first_special - UINT64_C(1));
	header->failed |= !table->line_range || version < 2 || version > 5;
}

struct op_error *op_line_table_read_files(struct op_line_table *table, const struct op_dwarf *dwarf,
					  uint64_t offset, const char *folder,
					  struct op_arena *texts)
{
	OP_SCOPED(op_vector_deinit) folder_list folders = { 0 };
	struct header_reader reader = { table, dwarf, texts, folder, &folders, .offset_size = 4 };
	struct op_cursor section = dwarf->lines;

	op_cursor_seek(&section, offset);

	uint64_t length = op_cursor_u32(&section);

	if (length == LENGTH_OF_64_BIT_FORMAT) {
		reader.offset_size = 8;
		length = op_cursor_u64(&section);
	}

	struct op_cursor unit = take_part(&section, length);
	uint16_t version = op_cursor_u16(&unit);

	/* The sizes of an address and of a segment selector. */
	op_cursor_take(&unit, version >= 5 ? 2 : 0);
	reader.header = take_part(&unit, op_cursor_uint(&unit, reader.offset_size));
	read_parameters(table, &reader.header, version);
	if (version >= 5) {
		OP_TRY(read_list(&reader, false));
		OP_TRY(read_list(&reader, true));
	} else {
		OP_TRY(read_old_lists(&reader));
	}
	if (reader.header.failed)
		return op_error_create(OP_ERROR_INVALID, "a line table has a damaged header");
	table->program = unit;
	return NULL;
}

const struct op_source_file *op_line_table_file(const struct op_line_table *table, uint64_t number)
{
	static const struct op_source_file unknown = { "", "", NULL };

	return number < table->files.count ? &table->files.items[number] : &unknown;
}
