// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbols/symbol_table.h"

#include <limits.h>

#define HIDDEN_VERSION 0x8000
#define MOST_WINDOWS 8

/* The full table spells versions out in the names; the dynamic one keeps them apart. */
static bool has_old_version(const char *name)
{
	const char *at = strchr(name, '@');

	return at && at[1] != '@';
}

struct table_reader {
	const struct op_elf *elf;
	bool is_dynamic;
	Elf_Data *entries, *versions;
	/* The section numbers that are too large for an entry, or NULL. */
	Elf_Data *large_numbers;
	struct op_cursor names;
	/* The section of the last symbol, which is usually that of the next. */
	size_t section_number;
	struct op_section section;
};

static bool enter_section(struct table_reader *reader, size_t number)
{
	if (number != reader->section_number &&
	    !op_elf_section_at(reader->elf, number, &reader->section))
		reader->section.header.sh_flags = 0;
	reader->section_number = number;
	return reader->section.header.sh_flags & SHF_ALLOC;
}

static bool describe_entry(struct table_reader *reader, int index, const GElf_Sym *entry,
			   Elf32_Word large_number, struct op_raw_symbol *symbol)
{
	int type = GELF_ST_TYPE(entry->st_info), binding = GELF_ST_BIND(entry->st_info);
	bool is_large = entry->st_shndx == SHN_XINDEX;
	GElf_Versym version = 0;

	if ((entry->st_shndx >= SHN_LORESERVE && !is_large) || type == STT_SECTION ||
	    type == STT_FILE || type == STT_TLS ||
	    !enter_section(reader, is_large ? large_number : entry->st_shndx))
		return false;
	gelf_getversym(reader->versions, index, &version);
	*symbol = (struct op_raw_symbol){
		.name = (const char *)reader->names.bytes + entry->st_name,
		.section = reader->section.name,
		.address = entry->st_value,
		.size = entry->st_size,
		.in_code = reader->section.header.sh_flags & SHF_EXECINSTR,
		.function = type == STT_FUNC || type == STT_GNU_IFUNC,
		.indirect = type == STT_GNU_IFUNC,
		.object = type == STT_OBJECT,
		.local = binding == STB_LOCAL,
		.weak = binding == STB_WEAK,
		.dynamic = reader->is_dynamic,
	};
	symbol->superseded =
		reader->is_dynamic ? version & HIDDEN_VERSION : has_old_version(symbol->name);
	return *symbol->name;
}

static bool find_section(const struct op_elf *elf, uint32_t type, struct op_section *section)
{
	for (*section = (struct op_section){ 0 }; op_elf_next_section(elf, section);)
		if (section->header.sh_type == type)
			return true;
	return false;
}

/*
 * Visits the symbols whose names start in one window of the string table. Names are not in the
 * symbols' order, so reading by windows keeps only a part of a large table in memory.
 */
static struct op_error *visit_window(struct table_reader *reader, size_t start, size_t size,
				     op_symbol_visitor *visit, void *context)
{
	struct op_raw_symbol symbol;
	GElf_Sym entry;
	Elf32_Word number;

	size = OP_MIN(size, reader->names.size - start);
	for (int i = 0; i < INT_MAX && gelf_getsymshndx(reader->entries, reader->large_numbers, i,
							&entry, &number);
	     i++)
		if (entry.st_name - start < size &&
		    describe_entry(reader, i, &entry, number, &symbol))
			OP_TRY(visit(context, &symbol));
	return NULL;
}

static struct op_error *damaged(const struct op_elf *elf)
{
	return op_error_create(OP_ERROR_INVALID,
			       "cannot read the symbols of %s: their table is damaged", elf->path);
}

static struct op_error *visit_table(const struct op_elf *elf, uint32_t table_type,
				    op_symbol_visitor *visit, void *context)
{
	struct table_reader reader = { elf, .is_dynamic = table_type == SHT_DYNSYM };
	struct op_section section;

	if (!find_section(elf, table_type, &section))
		return NULL;
	reader.entries = elf_getdata(section.handle, NULL);
	reader.names = op_elf_strings(elf, section.header.sh_link);
	if (!reader.entries || !reader.names.size)
		return damaged(elf);
	if (reader.is_dynamic && find_section(elf, SHT_GNU_versym, &section))
		reader.versions = elf_getdata(section.handle, NULL);
	if (!reader.is_dynamic && find_section(elf, SHT_SYMTAB_SHNDX, &section))
		reader.large_numbers = elf_getdata(section.handle, NULL);

	size_t window = OP_MAX(OP_ELF_MOST_RESIDENT, reader.names.size / MOST_WINDOWS);

	for (size_t start = 0; start < reader.names.size; start += window) {
		OP_TRY(visit_window(&reader, start, window, visit, context));
		op_elf_release_pages(elf);
	}
	return NULL;
}

struct op_error *op_symbol_reader_run(const struct op_elf *elf, op_symbol_visitor *visit,
				      void *context)
{
	/* To libelf, a file whose section headers are cut off has no sections. */
	if (elf->header.e_shoff && !elf_nextscn(elf->handle, NULL))
		return damaged(elf);
	OP_TRY(visit_table(elf, SHT_SYMTAB, visit, context));
	return visit_table(elf, SHT_DYNSYM, visit, context);
}
