// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/elf/eh_frame.h"

#include <dwarf.h>

#include "libop/base/cursor.h"

#define ENCODING_FORMAT 0x0f
#define ENCODING_BASE 0x70
#define INDEX_ENTRY_SIZE 8

/* `base` is the address of the cursor's first byte. */
static uint64_t read_pointer(const struct op_elf *elf, struct op_cursor *cursor, uint8_t encoding,
			     uint64_t base)
{
	uint64_t value = (encoding & ENCODING_BASE) == DW_EH_PE_pcrel ? base + cursor->offset : 0;
	uint8_t format = encoding & ENCODING_FORMAT;

	if (format == DW_EH_PE_absptr)
		value += op_cursor_uint(cursor, op_elf_word_size(elf));
	else if (format == DW_EH_PE_uleb128)
		value += op_cursor_varint(cursor);
	else if (format == DW_EH_PE_sleb128)
		value += op_cursor_signed_varint(cursor);
	else if (format == DW_EH_PE_sdata2)
		value += (uint64_t)(int16_t)op_cursor_u16(cursor);
	else if (format == DW_EH_PE_sdata4)
		value += (uint64_t)(int32_t)op_cursor_u32(cursor);
	else if (format == DW_EH_PE_udata2 || format == DW_EH_PE_udata4)
		value += op_cursor_uint(cursor, format == DW_EH_PE_udata2 ? 2 : 4);
	else if (format == DW_EH_PE_udata8 || format == DW_EH_PE_sdata8)
		value += op_cursor_u64(cursor);
	else
		cursor->failed = true;
	return op_elf_word_size(elf) == 4 ? (uint32_t)value : value;
}

/* Returns where .eh_frame is, as the header says, or 0. */
static uint64_t read_header(struct op_eh_frame *frame)
{
	const struct op_elf *elf = frame->elf;
	GElf_Phdr segment;
	size_t index = 0;

	if (!op_elf_next_segment(elf, PT_GNU_EH_FRAME, &index, &segment))
		return 0;

	struct op_cursor header = op_elf_range(elf, segment.p_offset, segment.p_filesz);
	const uint8_t *encodings = op_cursor_take(&header, 4);
	uint64_t address =
		encodings ? read_pointer(elf, &header, encodings[1], segment.p_vaddr) : 0;

	if (!encodings || header.failed)
		return 0;

	uint64_t count = read_pointer(elf, &header, encodings[2], segment.p_vaddr);

	if (encodings[0] == 1 && encodings[3] == (DW_EH_PE_datarel | DW_EH_PE_sdata4) &&
	    count <= op_cursor_left(&header) / INDEX_ENTRY_SIZE) {
		frame->index = header;
		frame->index_base = segment.p_vaddr;
		frame->index_count = (size_t)count;
	}
	return address;
}

struct op_eh_frame op_eh_frame_of(const struct op_elf *elf)
{
	struct op_eh_frame frame = { .elf = elf,
				     .common_offset = (Dwarf_Off)-1,
				     .encoding = DW_EH_PE_omit };
	struct op_cursor whole = { 0 };
	struct op_section section;

	frame.address = read_header(&frame);
	if (op_elf_find_section(elf, ".eh_frame", &section)) {
		frame.address = section.header.sh_addr;
		whole = op_elf_content(elf, &section);
	} else if (frame.address) {
		whole = op_elf_loaded(elf, frame.address);
	}
	frame.data = (Elf_Data){ .d_buf = (void *)whole.bytes, .d_size = op_cursor_left(&whole) };
	return frame;
}

static bool read_entry(struct op_eh_frame *frame, Dwarf_Off offset, Dwarf_Off *next,
		       Dwarf_CFI_Entry *entry)
{
	return offset < frame->data.d_size &&
	       !dwarf_next_cfi(frame->elf->header.e_ident, &frame->data, true, offset, next,
			       entry) &&
	       *next > offset;
}

/* Reads a CIE, and returns how the functions that refer to it encode their addresses. */
static uint8_t read_common(struct op_eh_frame *frame, Dwarf_Off offset)
{
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	if (!read_entry(frame, offset, &next, &entry) || !dwarf_cfi_cie_p(&entry))
		return DW_EH_PE_omit;
	frame->common = entry.cie;
	if (entry.cie.augmentation[0] != 'z')
		return DW_EH_PE_absptr;

	struct op_cursor data =
		op_cursor_over(entry.cie.augmentation_data, entry.cie.augmentation_data_size,
			       op_elf_big_endian(frame->elf));

	for (const char *letter = entry.cie.augmentation; *letter && !data.failed; letter++) {
		if (*letter == 'R')
			return op_cursor_u8(&data);
		if (*letter == 'L')
			op_cursor_u8(&data);
		if (*letter == 'P')
			read_pointer(frame->elf, &data, op_cursor_u8(&data), 0);
	}
	return DW_EH_PE_absptr;
}

static bool read_function(struct op_eh_frame *frame, const Dwarf_CFI_Entry *entry,
			  struct op_eh_function *function)
{
	const uint8_t *bytes = frame->data.d_buf;

	if (dwarf_cfi_cie_p(entry))
		return false;
	if (entry->fde.CIE_pointer != frame->common_offset) {
		frame->common_offset = entry->fde.CIE_pointer;
		frame->encoding = read_common(frame, frame->common_offset);
	}

	struct op_cursor *rest = &function->rest;

	*rest = op_cursor_over(bytes, (size_t)(entry->fde.end - bytes),
			       op_elf_big_endian(frame->elf));
	op_cursor_seek(rest, (uint64_t)(entry->fde.start - bytes));
	function->address = read_pointer(frame->elf, rest, frame->encoding, frame->address);
	function->size = read_pointer(frame->elf, rest, frame->encoding & ENCODING_FORMAT, 0);
	return !rest->failed;
}

bool op_eh_frame_next(struct op_eh_frame *frame, Dwarf_Off *offset, struct op_eh_function *function)
{
	Dwarf_CFI_Entry entry;

	for (Dwarf_Off next; read_entry(frame, *offset, &next, &entry);) {
		*offset = next;
		if (read_function(frame, &entry, function))
			return true;
	}
	return false;
}

static uint64_t read_index(const struct op_eh_frame *frame, size_t offset)
{
	struct op_cursor index = frame->index;

	op_cursor_take(&index, offset);

	uint64_t address = frame->index_base + (uint64_t)(int32_t)op_cursor_u32(&index);

	return op_elf_word_size(frame->elf) == 4 ? (uint32_t)address : address;
}

uint64_t op_eh_frame_start_of(const struct op_eh_frame *frame, size_t place)
{
	return read_index(frame, place * INDEX_ENTRY_SIZE);
}

bool op_eh_frame_at(struct op_eh_frame *frame, size_t place, struct op_eh_function *function)
{
	uint64_t address = read_index(frame, place * INDEX_ENTRY_SIZE + INDEX_ENTRY_SIZE / 2);
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	return read_entry(frame, address - frame->address, &next, &entry) &&
	       read_function(frame, &entry, function) &&
	       function->address == op_eh_frame_start_of(frame, place);
}
