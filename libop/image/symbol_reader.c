// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/image/symbol_reader.h"

#include <bfd.h>
#include <stdarg.h>
#include <sys/stat.h>

/* bfd_boolean was an int until binutils 2.37. */
typedef __typeof__(bfd_close(NULL)) op_bfd_bool;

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
static bool is_superseded(bfd *file, asymbol *symbol, bool dynamic)
{
	const char *at = strchr(symbol->name, '@');
	op_bfd_bool hidden = false;

	if (dynamic)
		bfd_get_symbol_version_string(file, symbol, false, &hidden);
	return hidden || (at && at[1] != '@');
}

static struct op_error *visit_table(const struct op_elf *elf, bfd *file, bool dynamic,
				    op_symbol_visitor *visit, void *context)
{
	long size = dynamic ? bfd_get_dynamic_symtab_upper_bound(file) :
			      bfd_get_symtab_upper_bound(file);

	if (size <= 0)
		return dynamic && bfd_get_error() != bfd_error_file_truncated ? NULL : failure(elf);

	OP_AUTO_FREE asymbol **table = malloc((size_t)size);

	if (!table)
		return op_error_no_memory();

	long count = dynamic ? bfd_canonicalize_dynamic_symtab(file, table) :
			       bfd_canonicalize_symtab(file, table);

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
				     .superseded = is_superseded(file, table[i], dynamic),
				     .object = flags & BSF_OBJECT,
				     .local = flags & BSF_LOCAL,
				     .weak = flags & BSF_WEAK,
				     .dynamic = dynamic,
			     }));
	}
	return count < 0 ? failure(elf) : NULL;
}

static bool describe_entry(const struct op_elf *elf, const struct op_section *table,
			   const GElf_Sym *entry, struct op_raw_symbol *symbol)
{
	int type = GELF_ST_TYPE(entry->st_info), binding = GELF_ST_BIND(entry->st_info);
	GElf_Shdr section;
	size_t section_names;

	if (entry->st_shndx >= SHN_LORESERVE || type == STT_SECTION || type == STT_TLS ||
	    !gelf_getshdr(elf_getscn(elf->handle, entry->st_shndx), &section) ||
	    !(section.sh_flags & SHF_ALLOC) || elf_getshdrstrndx(elf->handle, &section_names) < 0)
		return false;
	*symbol = (struct op_raw_symbol){
		.name = elf_strptr(elf->handle, table->header.sh_link, entry->st_name),
		.section = elf_strptr(elf->handle, section_names, section.sh_name),
		.address = entry->st_value,
		.size = entry->st_size,
		.in_code = section.sh_flags & SHF_EXECINSTR,
		.function = type == STT_FUNC || type == STT_GNU_IFUNC,
		.indirect = type == STT_GNU_IFUNC,
		.object = type == STT_OBJECT,
		.local = binding == STB_LOCAL,
		.weak = binding == STB_WEAK,
		.dynamic = table->header.sh_type == SHT_DYNSYM,
	};
	return symbol->name && *symbol->name && symbol->section;
}

/* A 32-bit host's libbfd may know no 64-bit ELF, which a co-processor's image can be. */
static struct op_error *visit_without_bfd(const struct op_elf *elf, uint32_t table_type,
					  op_symbol_visitor *visit, void *context)
{
	for (struct op_section table = { 0 }; op_elf_next_section(elf, &table);) {
		Elf_Data *data =
			table.header.sh_type == table_type ? elf_getdata(table.handle, NULL) : NULL;
		struct op_raw_symbol symbol;
		GElf_Sym entry;

		for (int i = 0; data && gelf_getsym(data, i, &entry); i++)
			if (describe_entry(elf, &table, &entry, &symbol))
				OP_TRY(visit(context, &symbol));
	}
	return NULL;
}

struct op_error *op_symbol_reader_run(const struct op_elf *elf, op_symbol_visitor *visit,
				      void *context)
{
	/* The generic targets read every machine alike on every host, and load no plug-ins. */
	static const char *const targets[2][2] = { { "elf32-little", "elf32-big" },
						   { "elf64-little", "elf64-big" } };

	if (!elf->header.e_shoff)
		return NULL;
	bfd_init();
	bfd_set_error_handler(stay_silent);

	OP_AUTO(close_file)
	bfd *file = bfd_openr_iovec(elf->path,
				    targets[op_elf_word_size(elf) == 8][op_elf_big_endian(elf)],
				    open_stream, (void *)elf, read_stream, NULL, stat_stream);

	if (!file && bfd_get_error() == bfd_error_invalid_target) {
		OP_TRY(visit_without_bfd(elf, SHT_SYMTAB, visit, context));
		return visit_without_bfd(elf, SHT_DYNSYM, visit, context);
	}
	if (!file || !recognize(file))
		return failure(elf);
	OP_TRY(visit_table(elf, file, false, visit, context));
	return visit_table(elf, file, true, visit, context);
}
