// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Each PLT stub is decoded to find the slot that it jumps through, and the slot's relocation says
 * what the stub calls. Unlike counting entries, that works for every linker and every kind of PLT.
 */
#include "libop/symbols/symbol_table.h"

#include <limits.h>

#include "libop/base/table.h"
#include "libop/base/text.h"

struct slot {
	uint64_t address;
	const char *target;
	uint64_t resolver;
	bool is_relocated;
};

static bool read_relocation(const struct op_section *section, Elf_Data *data, int index,
			    GElf_Rela *relocation)
{
	GElf_Rel plain;

	if (section->header.sh_type == SHT_RELA)
		return gelf_getrela(data, index, relocation);
	if (!gelf_getrel(data, index, &plain))
		return false;
	*relocation = (GElf_Rela){ .r_offset = plain.r_offset, .r_info = plain.r_info };
	return true;
}

/*
 * Fills in the slots that the section relocates, until none is `left`. It reads backwards, since
 * linkers put the relative relocations first, and those can be megabytes.
 */
static void name_slots(const struct op_elf *elf, const struct op_section *section,
		       struct op_table *slots, size_t *left)
{
	Elf_Data *data = elf_getdata(section->handle, NULL);
	Elf_Scn *table = elf_getscn(elf->handle, section->header.sh_link);
	Elf_Data *symbols = elf_getdata(table, NULL);
	GElf_Shdr table_header = { 0 };
	GElf_Rela relocation;
	GElf_Sym symbol;

	gelf_getshdr(table, &table_header);

	struct op_cursor names = op_elf_strings(elf, table_header.sh_link);
	size_t entry_size = op_elf_word_size(elf) * (section->header.sh_type == SHT_RELA ? 3 : 2);
	int count = data ? (int)OP_MIN(data->d_size / entry_size, INT_MAX) : 0;

	while (*left && count && read_relocation(section, data, --count, &relocation)) {
		struct slot *slot = op_table_find(slots, &relocation.r_offset);
		int index = (int)GELF_R_SYM(relocation.r_info);

		if (!slot || slot->is_relocated)
			continue;
		slot->is_relocated = true;
		--*left;
		if (GELF_R_TYPE(relocation.r_info) == elf->arch->irelative) {
			struct op_cursor stored = op_elf_loaded(elf, slot->address);

			slot->resolver = section->header.sh_type == SHT_RELA ?
						 (uint64_t)relocation.r_addend :
						 op_cursor_uint(&stored, op_elf_word_size(elf));
		} else if (index > 0 && gelf_getsym(symbols, index, &symbol) &&
			   symbol.st_name < names.size) {
			slot->target = (const char *)names.bytes + symbol.st_name;
		}
	}
}

bool op_region_is_plt(const struct op_region *region)
{
	return !strcmp(region->name, ".plt") || !strcmp(region->name, ".iplt") ||
	       op_text_after(region->name, ".plt.");
}

/* Until the slots are named, a stub's `resolver` holds its slot's address. */
static struct op_error *decode_region(const struct op_elf *elf, const struct op_region *region,
				      uint64_t got, op_stubs *stubs)
{
	for (size_t at = 0; at < region->place.size;) {
		/* Instructions are little-endian even where the data is not. */
		struct op_stub_code stub = { op_cursor_over(region->bytes, region->place.size,
							    false),
					     region->place.address, got, elf->arch->word };
		uint64_t slot;

		op_cursor_seek(&stub.code, at);
		if (!elf->arch->decode_stub(&stub, &slot) || stub.code.failed) {
			at += elf->arch->stub_alignment;
			continue;
		}
		OP_TRY(op_vector_push(
			stubs,
			(struct op_stub){
				.offset = region->place.offset + at,
				.size = stub.code.offset - at,
				.resolver = op_elf_word_size(elf) == 4 ? (uint32_t)slot : slot,
			}));
		at = stub.code.offset;
	}
	return NULL;
}

static struct op_error *name_stubs(const struct op_elf *elf, op_stubs *stubs)
{
	OP_SCOPED(op_table_deinit)
	struct op_table slots = OP_TABLE_INIT_KEYED(struct slot, address);

	op_vector_for_each(stub, stubs) {
		if (!op_table_insert(&slots, &stub->resolver, NULL))
			return op_error_no_memory();
	}

	size_t left = slots.count;

	for (int is_for_plt = 1; is_for_plt >= 0; is_for_plt--) {
		for (struct op_section section = { 0 };
		     left && op_elf_next_section(elf, &section);) {
			if ((section.header.sh_type == SHT_RELA ||
			     section.header.sh_type == SHT_REL) &&
			    (section.header.sh_flags & SHF_ALLOC) &&
			    op_text_ends_with(section.name, "plt") == is_for_plt)
				name_slots(elf, &section, &slots, &left);
		}
	}
	op_vector_for_each(stub, stubs) {
		const struct slot *slot = op_table_find(&slots, &stub->resolver);

		stub->target = slot->target;
		stub->resolver = slot->resolver;
	}
	return NULL;
}

struct op_error *op_plt_read(const struct op_elf *elf, const struct op_layout *layout,
			     op_stubs *stubs)
{
	struct op_section got;

	if (!elf->arch->decode_stub || (!op_elf_find_section(elf, ".got.plt", &got) &&
					!op_elf_find_section(elf, ".got", &got)))
		return NULL;
	op_vector_for_each(region, &layout->regions) {
		if (region->bytes && op_region_is_plt(region))
			OP_TRY(decode_region(elf, region, got.header.sh_addr, stubs));
	}
	return name_stubs(elf, stubs);
}
