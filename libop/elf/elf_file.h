/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An ELF file of any machine, mapped from a descriptor and read through libelf. */
#ifndef OP_ELF_ELF_FILE_H
#define OP_ELF_ELF_FILE_H

#include <gelf.h>

#include "libop/arch/arch.h"
#include "libop/elf/identity.h"

struct op_elf {
	Elf *handle;
	GElf_Ehdr header;
	/* Never NULL. An unknown machine has a row of zeros. */
	const struct op_arch *arch;
	char *path;
	/* A duplicate of the caller's descriptor, and where in that file the image starts. */
	int fd;
	uint64_t start;
	const unsigned char *bytes;
	size_t size;
	/* The bytes that are mapped before `bytes`, since a mapping starts at a page. */
	size_t slack;
	size_t segment_count;
	/* libelf's view of an embedded image. It maps the others itself. */
	char *editable;
};

struct op_section {
	Elf_Scn *handle;
	GElf_Shdr header;
	const char *name;
};

/* `fd` stays the caller's, with its position. */
OP_MUST_CHECK struct op_error *op_elf_open(int fd, const char *path, uint64_t start,
					   struct op_elf **elf);
/* Opens a copy of `bytes`, which are unpacked first if they are in xz format. */
OP_MUST_CHECK struct op_error *op_elf_open_copy(const void *bytes, size_t size, const char *path,
						struct op_elf **elf);
void op_elf_destroy(struct op_elf *elf);
OP_DEFINE_AUTO(struct op_elf, op_elf_destroy)

/* A long table is read in parts of about this size, which are released in turn. */
#define OP_ELF_MOST_RESIDENT ((size_t)512 << 10)

/* Drops the pages that were read through `bytes` from memory. They are faulted in again if used. */
void op_elf_release_pages(const struct op_elf *elf);

static inline size_t op_elf_word_size(const struct op_elf *elf)
{
	return elf->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
}

static inline bool op_elf_big_endian(const struct op_elf *elf)
{
	return elf->header.e_ident[EI_DATA] == ELFDATA2MSB;
}

/* Part of the file, or a failed cursor when the file is shorter. */
struct op_cursor op_elf_range(const struct op_elf *elf, uint64_t offset, uint64_t size);

/* A section as it is in the file, or a failed cursor when it has no bytes there. */
struct op_cursor op_elf_content(const struct op_elf *elf, const struct op_section *section);

/* Steps `section`, which starts as all zeros, to the next one. */
bool op_elf_next_section(const struct op_elf *elf, struct op_section *section);
bool op_elf_section_at(const struct op_elf *elf, size_t number, struct op_section *section);
/* For a name such as ".debug_info", the old compressed form ".zdebug_info" is found too. */
bool op_elf_find_section(const struct op_elf *elf, const char *name, struct op_section *section);

/* The string table in that section, which ends in a zero byte, or an empty cursor. */
struct op_cursor op_elf_strings(const struct op_elf *elf, size_t number);

/* The next program header of `type`, from `*index` on. */
bool op_elf_next_segment(const struct op_elf *elf, uint32_t type, size_t *index,
			 GElf_Phdr *segment);

uint32_t op_elf_code_segments(const struct op_elf *elf,
			      struct op_segment segments[OP_MAX_SEGMENTS]);

/* What is loaded from `address` to the end of its segment, or a failed cursor. */
struct op_cursor op_elf_loaded(const struct op_elf *elf, uint64_t address);

bool op_elf_build_id(const struct op_elf *elf, char text[OP_IDENTITY_SIZE]);

/* The name that a library is linked by, or NULL. */
const char *op_elf_soname(const struct op_elf *elf);

bool op_is_xz(const void *bytes, size_t size);

/*
 * A nameless file that holds `bytes`, unpacked if they are in xz format. Whoever has its descriptor
 * can also open it by its /proc path. `name` is for messages.
 */
OP_MUST_CHECK struct op_error *op_memory_file_create(const void *bytes, size_t size,
						     const char *name, int *fd);

#endif
