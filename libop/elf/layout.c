// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/elf/layout.h"

#include "libop/base/text.h"
#include "libop/elf/elf_file.h"

/* Regions are searched one by one, so a file must not be able to bring millions. */
#define MAX_REGIONS 4096

void op_layout_deinit(struct op_layout *layout)
{
	op_vector_deinit(&layout->segments);
	op_vector_deinit(&layout->regions);
}

static bool next_code_section(const struct op_elf *elf, struct op_section *section)
{
	while (op_elf_next_section(elf, section)) {
		if (section->header.sh_flags & SHF_ALLOC &&
		    section->header.sh_flags & SHF_EXECINSTR)
			return true;
	}
	return false;
}

static struct op_error *add_section(struct op_layout *layout, const struct op_elf *elf,
				    const struct op_section *section, uint64_t offset)
{
	const GElf_Shdr *header = &section->header;

	if (!header->sh_size || header->sh_size > UINT64_MAX - offset ||
	    layout->regions.count == MAX_REGIONS)
		return NULL;
	return op_vector_push(&layout->regions,
			      (struct op_region){ { offset, header->sh_size, header->sh_addr },
						  section->name,
						  op_elf_content(elf, section).bytes });
}

static bool find_offset(const struct op_layout *layout, const GElf_Shdr *section, uint64_t *offset)
{
	bool found = false;

	op_vector_for_each(segment, &layout->segments) {
		uint64_t within = section->sh_addr - segment->address;

		/* Of overlays at one address, the section's own is the one at its file offset. */
		if (within < segment->size && !(found && *offset == section->sh_offset)) {
			*offset = segment->offset + within;
			found = true;
		}
	}
	return found;
}

struct op_error *op_layout_of_file(struct op_layout *layout, const struct op_elf *elf,
				   const struct op_segment *segments, size_t count)
{
	struct op_segment own[OP_MAX_SEGMENTS];
	uint64_t offset = 0;

	if (!count) {
		segments = own;
		count = op_elf_code_segments(elf, own);
	}
	for (size_t i = 0; i < count; i++)
		OP_TRY(op_vector_push(&layout->segments, segments[i]));
	for (struct op_section section = { 0 }; next_code_section(elf, &section);) {
		if (find_offset(layout, &section.header, &offset))
			OP_TRY(add_section(layout, elf, &section, offset));
	}
	if (layout->regions.count)
		return NULL;
	op_vector_for_each(segment, &layout->segments) {
		const unsigned char *bytes =
			op_elf_range(elf, segment->offset, segment->size).bytes;

		if (bytes)
			OP_TRY(op_vector_push(&layout->regions,
					      (struct op_region){ *segment, ".text", bytes }));
	}
	return NULL;
}

static struct op_error *use_regions_as_segments(struct op_layout *layout)
{
	op_vector_for_each(region, &layout->regions)
		OP_TRY(op_vector_push(&layout->segments, region->place));
	return NULL;
}

struct op_error *op_layout_of_kernel(struct op_layout *layout, const struct op_elf *elf,
				     uint64_t stext)
{
	for (struct op_section section = { 0 }; next_code_section(elf, &section);) {
		GElf_Shdr *header = &section.header;
		uint64_t before = stext > header->sh_addr ? stext - header->sh_addr : 0;

		/* Start-up code may precede _stext, where no stored offset can reach it. */
		if (before >= header->sh_size)
			continue;
		header->sh_addr += before;
		header->sh_offset += before;
		header->sh_size -= before;
		OP_TRY(add_section(layout, elf, &section, header->sh_addr - stext));
	}
	return use_regions_as_segments(layout);
}

/* As the kernel's layout_sections() does: all code that stays after loading, in file order. */
struct op_error *op_layout_of_module(struct op_layout *layout, const struct op_elf *elf)
{
	uint64_t offset = 0;

	for (struct op_section section = { 0 }; next_code_section(elf, &section);) {
		uint64_t alignment = OP_MAX(section.header.sh_addralign, 1);

		if (op_text_after(section.name, ".init"))
			continue;
		/* The module loader sizes .plt itself, so later sections' offsets are unknown. */
		if (!strcmp(section.name, ".plt"))
			break;
		offset += -offset & (alignment - 1);
		section.header.sh_addr = 0;
		OP_TRY(add_section(layout, elf, &section, offset));
		offset += section.header.sh_size;
	}
	return use_regions_as_segments(layout);
}

const struct op_region *op_layout_at_offset(const struct op_layout *layout, uint64_t offset)
{
	op_vector_for_each(region, &layout->regions) {
		if (offset - region->place.offset < region->place.size)
			return region;
	}
	return NULL;
}

const struct op_region *op_layout_at_address(const struct op_layout *layout, const char *section,
					     uint64_t address)
{
	op_vector_for_each(region, &layout->regions) {
		if (address - region->place.address < region->place.size &&
		    (!section || !strcmp(section, region->name)))
			return region;
	}
	return NULL;
}
