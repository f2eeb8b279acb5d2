// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbols/symbol_table.h"

#include <bfd.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/stat.h>

#define HIDDEN_VERSION 0x8000
#define MOST_WINDOWS 8

/*
 * BFD has no public way to an ELF symbol's size. This is how its elf_symbol_type has started since
 * the 1990s; looks_like_elf() notices if that ever changes.
 */
struct elf_symbol {
	asymbol symbol;
	bfd_vma value;
	bfd_vma size;
};

static bool looks_like_elf(const struct elf_symbol *entry)
{
	bfd_vma relative = entry->symbol.value;

	return entry->value == relative || entry->value == relative + entry->symbol.section->vma;
}

static void *open_stream(bfd *file OP_UNUSED, void *elf)
{
	return elf;
}

static file_ptr read_stream(bfd *file OP_UNUSED, void *stream, void *bytes, file_ptr size,
			    file_ptr offset)
{
	const struct op_elf *elf = stream;

	if (offset < 0 || size < 0 || (uint64_t)offset >= elf->size)
		return 0;
	size = OP_MIN(size, (file_ptr)elf->size - offset);
	/* Through the mapping, each table would be in our memory twice. */
	return pread(elf->fd, bytes, (size_t)size, (off_t)elf->start + offset);
}

/* With the size known, BFD refuses tables that claim more than the file holds. */
static int stat_stream(bfd *file OP_UNUSED, void *stream, struct stat *status)
{
	status->st_size = (off_t)((const struct op_elf *)stream)->size;
	return 0;
}

static void stay_silent(const char *format OP_UNUSED, va_list arguments OP_UNUSED)
{
}

static void close_file(bfd *file)
{
	bfd_close(file);
}
OP_DEFINE_AUTO(bfd, close_file)

/* bfd_check_format() would write its complaints to stderr itself, past the error handler. */
static bool recognize(bfd *file)
{
	file->format = bfd_object;
	if (BFD_SEND_FMT(file, _bfd_check_format, (file)))
		return true;
	file->format = bfd_unknown;
	return false;
}

static struct op_error *failure(const struct op_elf *elf)
{
	return op_error_create(OP_ERROR_INVALID, "cannot read the symbols of %s: %s", elf->path,
			       bfd_errmsg(bfd_get_error()));
}

/* The full table spells versions out in the names; the dynamic one keeps them apart. */
static bool has_old_version(const char *name)
{
	const char *at = strchr(name, '@');

	return at && at[1] != '@';
}

static struct op_error *visit_full_table(const struct op_elf *elf, bfd *file,
					 op_symbol_visitor *visit, void *context)
{
	long size = bfd_get_symtab_upper_bound(file);

	if (size <= 0)
		return failure(elf);

	OP_AUTO_FREE asymbol **table = malloc((size_t)size);

	if (!table)
		return op_error_no_memory();

	long count = bfd_canonicalize_symtab(file, table);

	for (long i = 0; i < count; i++) {
		const struct elf_symbol *entry = (const struct elf_symbol *)table[i];
		const asection *section = table[i]->section;
		flagword flags = table[i]->flags;

		if (!(section->flags & SEC_ALLOC) || !table[i]->name || !*table[i]->name ||
		    flags & (BSF_SECTION_SYM | BSF_FILE | BSF_THREAD_LOCAL))
			continue;
		if (!looks_like_elf(entry))
			return op_error_create(OP_ERROR_UNSUPPORTED,
					       "this libbfd gives no sizes for the symbols of %s",
					       elf->path);
		OP_TRY(visit(context,
			     &(struct op_raw_symbol){
				     .name = table[i]->name,
				     .section = section->name,
				     .address = entry->value,
				     .size = entry->size,
				     .in_code = section->flags & SEC_CODE,
				     .function = flags & (BSF_FUNCTION | BSF_GNU_INDIRECT_FUNCTION),
				     .indirect = flags & BSF_GNU_INDIRECT_FUNCTION,
				     .superseded = has_old_version(table[i]->name),
				     .object = flags & BSF_OBJECT,
				     .local = flags & BSF_LOCAL,
				     .weak = flags & BSF_WEAK,
			     }));
	}
	return count < 0 ? failure(elf) : NULL;
}

struct table_reader {
	const struct op_elf *elf;
	bool is_dynamic;
	Elf_Data *entries, *versions;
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
			   struct op_raw_symbol *symbol)
{
	int type = GELF_ST_TYPE(entry->st_info), binding = GELF_ST_BIND(entry->st_info);
	GElf_Versym version = 0;

	if (entry->st_shndx >= SHN_LORESERVE || type == STT_SECTION || type == STT_FILE ||
	    type == STT_TLS || !enter_section(reader, entry->st_shndx))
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

	size = OP_MIN(size, reader->names.size - start);
	for (int i = 0; i < INT_MAX && gelf_getsym(reader->entries, i, &entry); i++)
		if (entry.st_name - start < size && describe_entry(reader, i, &entry, &symbol))
			OP_TRY(visit(context, &symbol));
	return NULL;
}

static struct op_error *visit_without_bfd(const struct op_elf *elf, uint32_t table_type,
					  op_symbol_visitor *visit, void *context)
{
	struct table_reader reader = { elf, .is_dynamic = table_type == SHT_DYNSYM };
	struct op_section section;

	if (!find_section(elf, table_type, &section))
		return NULL;
	reader.entries = elf_getdata(section.handle, NULL);
	reader.names = op_elf_strings(elf, section.header.sh_link);
	if (!reader.entries || !reader.names.size)
		return op_error_create(OP_ERROR_INVALID,
				       "cannot read the symbols of %s: their table is damaged",
				       elf->path);
	if (reader.is_dynamic && find_section(elf, SHT_GNU_versym, &section))
		reader.versions = elf_getdata(section.handle, NULL);

	size_t window = OP_MAX(OP_ELF_MOST_RESIDENT, reader.names.size / MOST_WINDOWS);

	for (size_t start = 0; start < reader.names.size; start += window) {
		OP_TRY(visit_window(&reader, start, window, visit, context));
		op_elf_release_pages(elf);
	}
	return NULL;
}

static struct op_error *visit_with_bfd(const struct op_elf *elf, op_symbol_visitor *visit,
				       void *context)
{
	/* The generic targets read every machine alike on every host, and load no plug-ins. */
	static const char *const targets[2][2] = { { "elf32-little", "elf32-big" },
						   { "elf64-little", "elf64-big" } };

	bfd_init();
	bfd_set_error_handler(stay_silent);

	OP_AUTO(close_file)
	bfd *file = bfd_openr_iovec(elf->path,
				    targets[op_elf_word_size(elf) == 8][op_elf_big_endian(elf)],
				    open_stream, (void *)elf, read_stream, NULL, stat_stream);

	/* A 32-bit host's libbfd may know no 64-bit ELF, which a co-processor's image can be. */
	if (!file && bfd_get_error() == bfd_error_invalid_target)
		return visit_without_bfd(elf, SHT_SYMTAB, visit, context);
	if (!file || !recognize(file))
		return failure(elf);
	return visit_full_table(elf, file, visit, context);
}

struct op_error *op_symbol_reader_run(const struct op_elf *elf, op_symbol_visitor *visit,
				      void *context)
{
	struct op_section section;

	if (!elf->header.e_shoff)
		return NULL;
	/* Where neither table is found, BFD can tell whether the file is damaged. */
	if (find_section(elf, SHT_SYMTAB, &section) || !find_section(elf, SHT_DYNSYM, &section))
		OP_TRY(visit_with_bfd(elf, visit, context));
	return visit_without_bfd(elf, SHT_DYNSYM, visit, context);
}
