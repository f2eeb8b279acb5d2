// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/dwarf/units.h"

#include <errno.h>
#include <fcntl.h>
#include <zstd.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

#define COMPRESSED_WITH_ZSTD 2
/* Real debug data shrinks about tenfold. */
#define MAX_COMPRESSION_RATIO 4096

bool op_elf_has_dwarf(const struct op_elf *elf)
{
	struct op_section section;

	return op_elf_find_section(elf, ".debug_info", &section);
}

/* libelf knows zlib, but zstd only from 0.189 and only if it was built with it. */
static struct op_error *unpack_zstd(struct op_dwarf *dwarf, const struct op_elf *elf,
				    struct op_section *section)
{
	struct op_cursor packed = op_elf_content(elf, section);
	size_t word_size = op_elf_word_size(elf);
	uint32_t method = op_cursor_u32(&packed);

	op_cursor_seek(&packed, word_size);

	uint64_t size = op_cursor_uint(&packed, word_size);
	Elf_Data *raw = elf_rawdata(section->handle, NULL);
	Elf_Data *data = elf_getdata(section->handle, NULL);

	op_cursor_take(&packed, word_size);
	if (method != COMPRESSED_WITH_ZSTD || packed.failed || !raw || !data || !size ||
	    size / MAX_COMPRESSION_RATIO > packed.size || size > SIZE_MAX / 2)
		return NULL;
	OP_TRY(op_vector_push(&dwarf->unpacked, NULL));

	void *bytes = dwarf->unpacked.items[dwarf->unpacked.count - 1] = malloc((size_t)size);

	if (!bytes)
		return op_error_no_memory();
	if (ZSTD_decompress(bytes, (size_t)size, packed.bytes + packed.offset,
			    op_cursor_left(&packed)) != size)
		return op_error_create(OP_ERROR_INVALID, "section %s of %s is damaged",
				       section->name, elf->path);
	raw->d_buf = data->d_buf = bytes;
	raw->d_size = data->d_size = (size_t)size;
	raw->d_type = data->d_type = ELF_T_BYTE;
	section->header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	gelf_update_shdr(section->handle, &section->header);
	return NULL;
}

static int find_nothing(Dwfl_Module *module OP_UNUSED, void **data OP_UNUSED,
			const char *name OP_UNUSED, Dwarf_Addr base OP_UNUSED,
			const char *path OP_UNUSED, const char *link OP_UNUSED,
			GElf_Word checksum OP_UNUSED, char **found OP_UNUSED)
{
	return -1;
}

static struct op_error *relocate(struct op_dwarf *dwarf, const struct op_elf *elf)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = find_nothing,
						  .section_address = dwfl_offline_section_address };
	OP_AUTO_CLOSE int fd = fcntl(elf->fd, F_DUPFD_CLOEXEC, 0);
	Dwarf_Addr bias;

	if (fd < 0)
		return op_error_from_errno(errno, "cannot read %s", elf->path);
	dwarf->relocator = dwfl_begin(&callbacks);

	Dwfl_Module *module = dwfl_report_offline(dwarf->relocator, "", elf->path, fd);

	if (module) {
		op_steal_fd(&fd);
		dwfl_report_end(dwarf->relocator, NULL, NULL);
		dwarf->handle = dwfl_module_getdwarf(module, &bias);
	}
	if (!dwarf->handle)
		return op_error_create(OP_ERROR_INVALID, "cannot relocate the DWARF of %s: %s",
				       elf->path, dwfl_errmsg(-1));
	return NULL;
}

/* libdw has unpacked the section by now. */
static struct op_cursor section_content(const struct op_dwarf *dwarf, const char *name,
					bool big_endian)
{
	struct op_elf view = { .handle = dwarf_getelf(dwarf->handle) };
	struct op_section section;
	Elf_Data *data = NULL;

	if (op_elf_find_section(&view, name, &section) &&
	    !(section.header.sh_flags & SHF_COMPRESSED))
		data = elf_rawdata(section.handle, NULL);
	if (!data || !data->d_buf)
		return (struct op_cursor){ .failed = true };
	return op_cursor_over(data->d_buf, data->d_size, big_endian);
}

static char *real_folder(int fd)
{
	char *path = realpath(op_file_link_of(fd).path, NULL);

	if (!path)
		return strdup("");
	*strrchr(path, '/') = '\0';
	return path;
}

struct op_error *op_dwarf_init(struct op_dwarf *dwarf, struct op_elf *elf)
{
	struct op_section section;

	dwarf->folder = real_folder(elf->fd);
	if (!dwarf->folder)
		return op_error_no_memory();
	/* dwz's shared file is ET_REL too, but has nothing to relocate. */
	if (elf->header.e_type == ET_REL &&
	    (op_elf_find_section(elf, ".rela.debug_info", &section) ||
	     op_elf_find_section(elf, ".rel.debug_info", &section))) {
		OP_TRY(relocate(dwarf, elf));
	} else {
		for (section = (struct op_section){ 0 }; op_elf_next_section(elf, &section);) {
			if (section.header.sh_flags & SHF_COMPRESSED &&
			    op_text_after(section.name, ".debug_"))
				OP_TRY(unpack_zstd(dwarf, elf, &section));
		}
		dwarf->handle = dwarf_begin_elf(elf->handle, DWARF_C_READ, NULL);
	}
	if (!dwarf->handle)
		return op_error_create(OP_ERROR_INVALID, "cannot read the DWARF of %s: %s",
				       elf->path, dwarf_errmsg(-1));
	dwarf->lines = section_content(dwarf, ".debug_line", op_elf_big_endian(elf));
	dwarf->line_texts = section_content(dwarf, ".debug_line_str", false);
	dwarf->texts = section_content(dwarf, ".debug_str", false);
	return NULL;
}

void op_dwarf_deinit(struct op_dwarf *dwarf)
{
	if (dwarf->relocator)
		dwfl_end(dwarf->relocator);
	else
		dwarf_end(dwarf->handle);
	op_vector_for_each(bytes, &dwarf->unpacked)
		free(*bytes);
	op_vector_deinit(&dwarf->unpacked);
	free(dwarf->folder);
}

bool op_dwarf_section_address(const struct op_dwarf *dwarf, const char *name, uint64_t *address)
{
	struct op_elf view = { .handle = dwarf_getelf(dwarf->handle) };

	for (struct op_section section = { 0 }; op_elf_next_section(&view, &section);) {
		if (!strcmp(section.name, name)) {
			*address = section.header.sh_addr;
			return true;
		}
	}
	return false;
}
