// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/image/unwind_bounds.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "libop/image/leb128.h"

#define ENCODING_FORMAT 0x0f
#define ENCODING_BASE 0x70
#define EXIDX_ENTRY_SIZE 8

struct frame_table {
	const struct op_elf *elf;
	Elf_Data data;
	uint64_t address;
};

static uint64_t sign_extend(uint64_t value, unsigned int bits)
{
	uint64_t sign = UINT64_C(1) << (bits - 1);

	return ((value & (2 * sign - 1)) ^ sign) - sign;
}

/* `base` is the address of the cursor's first byte. */
static uint64_t read_pointer(const struct op_elf *elf, struct op_cursor *cursor, uint8_t encoding,
			     uint64_t base)
{
	uint64_t value = (encoding & ENCODING_BASE) == DW_EH_PE_pcrel ? base + cursor->offset : 0;

	switch (encoding & ENCODING_FORMAT) {
	case DW_EH_PE_absptr:
		value += op_cursor_uint(cursor, op_elf_word_size(elf));
		break;
	case DW_EH_PE_uleb128:
		value += op_cursor_varint(cursor);
		break;
	case DW_EH_PE_sleb128:
		value += op_cursor_signed_varint(cursor);
		break;
	case DW_EH_PE_udata2:
		value += op_cursor_u16(cursor);
		break;
	case DW_EH_PE_sdata2:
		value += sign_extend(op_cursor_u16(cursor), 16);
		break;
	case DW_EH_PE_udata4:
		value += op_cursor_u32(cursor);
		break;
	case DW_EH_PE_sdata4:
		value += sign_extend(op_cursor_u32(cursor), 32);
		break;
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		value += op_cursor_u64(cursor);
		break;
	default:
		cursor->failed = true;
	}
	return op_elf_word_size(elf) == 4 ? (uint32_t)value : value;
}

static bool read_entry(struct frame_table *table, Dwarf_Off offset, Dwarf_Off *next,
		       Dwarf_CFI_Entry *entry)
{
	return offset < table->data.d_size &&
	       !dwarf_next_cfi(table->elf->header.e_ident, &table->data, true, offset, next, entry);
}

/* How the functions that refer to the common entry at `offset` encode their addresses. */
static uint8_t address_encoding(struct frame_table *table, Dwarf_Off offset)
{
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	if (!read_entry(table, offset, &next, &entry) || !dwarf_cfi_cie_p(&entry))
		return DW_EH_PE_omit;
	if (entry.cie.augmentation[0] != 'z')
		return DW_EH_PE_absptr;

	struct op_cursor data =
		op_cursor_over(entry.cie.augmentation_data, entry.cie.augmentation_data_size,
			       op_elf_big_endian(table->elf));

	for (const char *letter = entry.cie.augmentation; *letter && !data.failed; letter++) {
		if (*letter == 'R')
			return op_cursor_u8(&data);
		if (*letter == 'L')
			op_cursor_u8(&data);
		if (*letter == 'P')
			read_pointer(table->elf, &data, op_cursor_u8(&data), 0);
	}
	return DW_EH_PE_absptr;
}

static struct op_cursor find_eh_frame(const struct op_elf *elf, uint64_t *address)
{
	struct op_section section;
	GElf_Phdr segment;
	size_t index = 0;

	if (op_elf_find_section(elf, ".eh_frame", &section)) {
		*address = section.header.sh_addr;
		return op_elf_content(elf, &section);
	}
	if (!op_elf_next_segment(elf, PT_GNU_EH_FRAME, &index, &segment))
		return (struct op_cursor){ .failed = true };

	struct op_cursor header = op_elf_range(elf, segment.p_offset, segment.p_filesz);
	const uint8_t *encodings = op_cursor_take(&header, 4);

	*address = encodings ? read_pointer(elf, &header, encodings[1], segment.p_vaddr) : 0;
	return header.failed ? header : op_elf_loaded(elf, *address);
}

static struct op_error *add_bound(const struct op_layout *layout, uint64_t address, uint64_t size,
				  op_bounds *bounds)
{
	const struct op_region *region = op_layout_at_address(layout, NULL, address);

	if (!region || !size)
		return NULL;

	uint64_t offset = op_region_offset(region, address);

	return op_vector_push(
		bounds, (struct op_bound){ offset, OP_MIN(size, op_region_left(region, offset)) });
}

static struct op_error *read_eh_frame(const struct op_elf *elf, const struct op_layout *layout,
				      op_bounds *bounds)
{
	struct frame_table table = { .elf = elf };
	struct op_cursor whole = find_eh_frame(elf, &table.address);
	Dwarf_Off common = (Dwarf_Off)-1;
	uint8_t encoding = DW_EH_PE_omit;
	Dwarf_CFI_Entry entry;

	table.data = (Elf_Data){ .d_buf = (void *)whole.bytes, .d_size = op_cursor_left(&whole) };
	for (Dwarf_Off at = 0, next; read_entry(&table, at, &next, &entry) && next > at;
	     at = next) {
		if (dwarf_cfi_cie_p(&entry))
			continue;
		if (entry.fde.CIE_pointer != common) {
			common = entry.fde.CIE_pointer;
			encoding = address_encoding(&table, common);
		}

		struct op_cursor fields = whole;

		op_cursor_seek(&fields, (uint64_t)(entry.fde.start - whole.bytes));

		uint64_t address = read_pointer(elf, &fields, encoding, table.address);
		uint64_t size = read_pointer(elf, &fields, encoding & ENCODING_FORMAT, 0);

		if (!fields.failed)
			OP_TRY(add_bound(layout, address, size, bounds));
	}
	return NULL;
}

/* An entry has no size: it reaches to the next one. */
static struct op_error *read_arm_index(const struct op_elf *elf, const struct op_layout *layout,
				       op_bounds *bounds)
{
	GElf_Phdr segment;
	size_t index = 0;

	if (!op_elf_next_segment(elf, PT_ARM_EXIDX, &index, &segment))
		return NULL;

	struct op_cursor entries = op_elf_range(elf, segment.p_offset, segment.p_filesz);

	while (op_cursor_left(&entries) >= EXIDX_ENTRY_SIZE) {
		uint64_t address = segment.p_vaddr + entries.offset;

		address += sign_extend(op_cursor_u32(&entries), 31);
		op_cursor_u32(&entries);
		OP_TRY(add_bound(layout, (uint32_t)address & ~1U, UINT64_MAX, bounds));
	}
	return NULL;
}

static int compare_bounds(const void *left, const void *right)
{
	const struct op_bound *a = left, *b = right;

	return a->offset != b->offset ? OP_COMPARE(a->offset, b->offset) :
					OP_COMPARE(b->size, a->size);
}

struct op_error *op_unwind_bounds_read(const struct op_elf *elf, const struct op_layout *layout,
				       op_bounds *bounds)
{
	/* A module's tables are not relocated yet. */
	if (elf->header.e_type == ET_REL)
		return NULL;
	OP_TRY(read_eh_frame(elf, layout, bounds));
	if (elf->header.e_machine == EM_ARM)
		OP_TRY(read_arm_index(elf, layout, bounds));
	op_vector_sort(bounds, compare_bounds);
	for (size_t i = 1; i < bounds->count; i++) {
		struct op_bound *earlier = &bounds->items[i - 1];

		earlier->size = OP_MIN(earlier->size, bounds->items[i].offset - earlier->offset);
	}
	return NULL;
}
