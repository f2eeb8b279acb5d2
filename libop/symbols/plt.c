// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Each PLT stub is decoded to find the slot that it jumps through, and the slot's relocation says
 * what the stub calls. Unlike counting entries, that works for every linker and every kind of PLT.
 */
#include "libop/symbols/symbol_table.h"

#include <limits.h>

#include "libop/base/text.h"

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
 * Fills in the stubs whose slots the section relocates, until none is `left`. It reads backwards,
 * since linkers put the relative relocations first, and those can be megabytes.
 */
static void name_stubs(const struct op_elf *elf, const struct op_section *section, op_stubs *stubs,
		       size_t *left)
{
	Elf_Data *data = elf_getdata(section->handle, NULL);
	Elf_Scn *table = elf_getscn(elf->handle, section->header.sh_link);
	Elf_Data *symbols = elf_getdata(table, NULL);
	GElf_Shdr table_header = { 0 };
	GElf_Rela relocation;
	GElf_Sym symbol;

	gelf_getshdr(table, &table_header);

	struct op_cursor names = op_elf_strings(elf, table_header.sh_link);
	bool has_addends = section->header.sh_type == SHT_RELA;
	size_t word = op_elf_word_size(elf), entry_size = word * (has_addends ? 3 : 2);
	int count = data ? (int)OP_MIN(data->d_size / entry_size, INT_MAX) : 0;

	while (*left && count && read_relocation(section, data, --count, &relocation)) {
		int index = (int)GELF_R_SYM(relocation.r_info);

		for (size_t i = op_vector_count_up_to(stubs, relocation.r_offset); i-- > 0;) {
			struct op_stub *stub = &stubs->items[i];

			if (stub->slot != relocation.r_offset || stub->is_relocated)
				break;
			stub->is_relocated = true;
			--*left;
			if (GELF_R_TYPE(relocation.r_info) == elf->arch->irelative) {
				struct op_cursor stored = op_elf_loaded(elf, stub->slot);

				stub->resolver = has_addends ? (uint64_t)relocation.r_addend :
							       op_cursor_uint(&stored, word);
			} else if (index > 0 && gelf_getsym(symbols, index, &symbol) &&
				   symbol.st_name < names.size) {
				stub->target = (const char *)names.bytes + symbol.st_name;
			}
		}
	}
}

bool op_region_is_plt(const struct op_region *region)
{
	return !strcmp(region->name, ".plt") || !strcmp(region->name, ".iplt") ||
	       op_text_after(region->name, ".plt.");
}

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
		if (op_elf_word_size(elf) == 4)
			slot = (uint32_t)slot;
		OP_TRY(op_vector_push(stubs, (struct op_stub){ slot, region->place.offset + at,
							       .size = stub.code.offset - at }));
		at = stub.code.offset;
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
	op_vector_sort(stubs, op_compare_keys);

	size_t left = stubs->count;

	/* The PLT's own relocations come first, and mostly leave no need to read the others. */
	for (int is_for_plt = 1; is_for_plt >= 0; is_for_plt--) {
		for (struct op_section section = { 0 };
		     left && op_elf_next_section(elf, &section);) {
			if ((section.header.sh_type == SHT_RELA ||
			     section.header.sh_type == SHT_REL) &&
			    (section.header.sh_flags & SHF_ALLOC) &&
			    op_text_ends_with(section.name, "plt") == is_for_plt)
				name_stubs(elf, &section, stubs, &left);
		}
	}
	return NULL;
}
