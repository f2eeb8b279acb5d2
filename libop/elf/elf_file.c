// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/elf/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <lzma.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

#define XZ_MAGIC_SIZE 6
#define MAX_DECODER_MEMORY (128 << 20)
#define MAX_UNPACKED_SIZE (512 << 20)

static const struct op_arch unknown_machine;

bool op_is_xz(const void *bytes, size_t size)
{
	return size >= XZ_MAGIC_SIZE && !memcmp(bytes, "\3757zXZ", XZ_MAGIC_SIZE);
}

static struct op_error *unpack(const void *bytes, size_t size, const char *name, int fd)
{
	OP_SCOPED(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret status = lzma_stream_decoder(&stream, MAX_DECODER_MEMORY, 0);
	uint8_t piece[1 << 15];

	stream.next_in = bytes;
	stream.avail_in = size;
	while (status == LZMA_OK && stream.total_out < MAX_UNPACKED_SIZE) {
		stream.next_out = piece;
		stream.avail_out = sizeof(piece);
		status = lzma_code(&stream, LZMA_FINISH);
		OP_TRY(op_file_write_fd(fd, name, piece, sizeof(piece) - stream.avail_out));
	}
	if (status != LZMA_STREAM_END)
		return op_error_create(OP_ERROR_INVALID,
				       "the xz data in %s is damaged or too large", name);
	return NULL;
}

struct op_error *op_memory_file_create(const void *bytes, size_t size, const char *name, int *fd)
{
	OP_AUTO_CLOSE int created = memfd_create("image", MFD_CLOEXEC);

	if (created < 0)
		return op_error_from_errno(errno, "cannot copy %s", name);
	if (op_is_xz(bytes, size))
		OP_TRY(unpack(bytes, size, name, created));
	else
		OP_TRY(op_file_write_fd(created, name, bytes, size));
	*fd = op_steal_fd(&created);
	return NULL;
}

static struct op_error *map_image(const struct op_elf *elf, int protection, char **bytes)
{
	char *mapping = mmap(NULL, elf->size + elf->slack, protection, MAP_PRIVATE | MAP_NORESERVE,
			     elf->fd, (off_t)(elf->start - elf->slack));

	if (mapping == MAP_FAILED)
		return op_error_from_errno(errno, "cannot map %s", elf->path);
	*bytes = mapping + elf->slack;
	return NULL;
}

static void unmap_image(const struct op_elf *elf, const void *bytes)
{
	if (bytes)
		munmap((char *)bytes - elf->slack, elf->size + elf->slack);
}

void op_elf_release_pages(const struct op_elf *elf)
{
	madvise((char *)elf->bytes - elf->slack, elf->size + elf->slack, MADV_DONTNEED);
}

static struct op_error *no_image(const struct op_elf *elf, const char *otherwise)
{
	if (!elf->start)
		return op_error_create(OP_ERROR_INVALID, "%s %s", elf->path, otherwise);
	return op_error_create(OP_ERROR_INVALID, "%s has no ELF image at offset 0x%" PRIx64,
			       elf->path, elf->start);
}

/* With huge pages, reading one header can map 2 MB. This is only advice, and may fail. */
static void keep_pages_small(char *mapping, size_t size)
{
	if (mapping)
		madvise(mapping, size, MADV_NOHUGEPAGE);
}

/* libelf gets a mapping of its own, because it edits the headers when it unpacks a section. */
static struct op_error *map(struct op_elf *elf)
{
	struct stat status;
	char *bytes = NULL;

	if (fstat(elf->fd, &status) < 0)
		return op_error_from_errno(errno, "cannot read %s", elf->path);
	if (elf->start >= (uint64_t)status.st_size)
		return no_image(elf, "is empty");
	elf->size = (size_t)OP_MIN((uint64_t)status.st_size - elf->start, SIZE_MAX / 2);
	elf->slack = (size_t)(elf->start % (uint64_t)sysconf(_SC_PAGESIZE));
	OP_TRY(map_image(elf, PROT_READ, &bytes));
	elf->bytes = (const unsigned char *)bytes;
	keep_pages_small(bytes, elf->size);
	elf_version(EV_CURRENT);
	if (!elf->start) {
		elf->handle = elf_begin(elf->fd, ELF_C_READ_MMAP_PRIVATE, NULL);
		keep_pages_small(elf_rawfile(elf->handle, NULL), elf->size);
		return NULL;
	}
	OP_TRY(map_image(elf, PROT_READ | PROT_WRITE, &elf->editable));
	elf->handle = elf_memory(elf->editable, elf->size);
	return NULL;
}

struct op_error *op_elf_open(int fd, const char *path, uint64_t start, struct op_elf **elf)
{
	OP_AUTO(op_elf_destroy) struct op_elf *opened = calloc(1, sizeof(*opened));

	if (!opened)
		return op_error_no_memory();
	opened->start = start;
	opened->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (opened->fd < 0)
		return op_error_from_errno(errno, "cannot read %s", path);
	opened->path = strdup(path);
	if (!opened->path)
		return op_error_no_memory();

	OP_TRY(map(opened));
	if (!opened->handle || elf_kind(opened->handle) != ELF_K_ELF ||
	    !gelf_getehdr(opened->handle, &opened->header))
		return no_image(opened, "is not an ELF file");
	if (elf_getphdrnum(opened->handle, &opened->segment_count) < 0)
		return op_error_create(OP_ERROR_INVALID, "%s is damaged: %s", path, elf_errmsg(-1));
	opened->arch = op_arch_by_machine(opened->header.e_machine);
	if (!opened->arch)
		opened->arch = &unknown_machine;
	*elf = op_steal(opened);
	return NULL;
}

struct op_error *op_elf_open_copy(const void *bytes, size_t size, const char *path,
				  struct op_elf **elf)
{
	OP_AUTO_CLOSE int fd = -1;

	OP_TRY(op_memory_file_create(bytes, size, path, &fd));
	return op_elf_open(fd, path, 0, elf);
}

void op_elf_destroy(struct op_elf *elf)
{
	if (!elf)
		return;
	elf_end(elf->handle);
	unmap_image(elf, elf->editable);
	unmap_image(elf, elf->bytes);
	op_close(&elf->fd);
	free(elf->path);
	free(elf);
}

struct op_cursor op_elf_range(const struct op_elf *elf, uint64_t offset, uint64_t size)
{
	if (offset > elf->size || size > elf->size - offset)
		return (struct op_cursor){ .failed = true };
	return op_cursor_over(elf->bytes + offset, (size_t)size, op_elf_big_endian(elf));
}

struct op_cursor op_elf_content(const struct op_elf *elf, const struct op_section *section)
{
	if (section->header.sh_type == SHT_NOBITS)
		return (struct op_cursor){ .failed = true };
	return op_elf_range(elf, section->header.sh_offset, section->header.sh_size);
}

static bool describe_section(const struct op_elf *elf, Elf_Scn *handle, struct op_section *section)
{
	size_t names;

	section->handle = handle;
	if (!section->handle || !gelf_getshdr(section->handle, &section->header) ||
	    elf_getshdrstrndx(elf->handle, &names) < 0)
		return false;
	section->name = elf_strptr(elf->handle, names, section->header.sh_name);
	if (!section->name)
		section->name = "";
	return true;
}

bool op_elf_next_section(const struct op_elf *elf, struct op_section *section)
{
	return describe_section(elf, elf_nextscn(elf->handle, section->handle), section);
}

bool op_elf_section_at(const struct op_elf *elf, size_t number, struct op_section *section)
{
	return describe_section(elf, elf_getscn(elf->handle, number), section);
}

bool op_elf_find_section(const struct op_elf *elf, const char *name, struct op_section *section)
{
	for (*section = (struct op_section){ 0 }; op_elf_next_section(elf, section);) {
		bool is_packed = op_text_after(section->name, ".zdebug_") &&
				 !strcmp(section->name + 2, name + 1);

		if ((is_packed || !strcmp(section->name, name)) &&
		    section->header.sh_type != SHT_NOBITS)
			return true;
	}
	return false;
}

struct op_cursor op_elf_strings(const struct op_elf *elf, size_t number)
{
	struct op_cursor strings = { 0 };
	struct op_section section;

	if (op_elf_section_at(elf, number, &section))
		strings = op_elf_content(elf, &section);
	return strings.size && !strings.bytes[strings.size - 1] ? strings : (struct op_cursor){ 0 };
}

bool op_elf_next_segment(const struct op_elf *elf, uint32_t type, size_t *index, GElf_Phdr *segment)
{
	while (*index < elf->segment_count && gelf_getphdr(elf->handle, (int)(*index)++, segment)) {
		if (segment->p_type == type)
			return true;
	}
	return false;
}

uint32_t op_elf_code_segments(const struct op_elf *elf, struct op_segment segments[OP_MAX_SEGMENTS])
{
	struct op_section text;
	GElf_Phdr segment;
	uint32_t count = 0;

	for (size_t i = 0; op_elf_next_segment(elf, PT_LOAD, &i, &segment);) {
		if (segment.p_flags & PF_X && segment.p_filesz && count < OP_MAX_SEGMENTS)
			segments[count++] = (struct op_segment){ segment.p_offset, segment.p_filesz,
								 segment.p_vaddr };
	}
	/* Before Linux 6.0, 'perf inject --jit' wrote its libraries without program headers. */
	if (!elf->segment_count && elf->header.e_type == ET_DYN &&
	    op_elf_find_section(elf, ".text", &text) && text.header.sh_type == SHT_PROGBITS)
		segments[count++] = (struct op_segment){ text.header.sh_offset, text.header.sh_size,
							 text.header.sh_addr };
	return count;
}

struct op_cursor op_elf_loaded(const struct op_elf *elf, uint64_t address)
{
	GElf_Phdr segment;

	for (size_t i = 0; op_elf_next_segment(elf, PT_LOAD, &i, &segment);) {
		uint64_t within = address - segment.p_vaddr;

		if (within < segment.p_filesz)
			return op_elf_range(elf, segment.p_offset + within,
					    segment.p_filesz - within);
	}
	return (struct op_cursor){ .failed = true };
}

bool op_elf_build_id(const struct op_elf *elf, char text[OP_IDENTITY_SIZE])
{
	GElf_Phdr segment;

	/* Sections come first: a debug file's program headers may point at nothing. */
	for (struct op_section section = { 0 }; op_elf_next_section(elf, &section);) {
		if (section.header.sh_type == SHT_NOTE &&
		    op_notes_identity(op_elf_content(elf, &section),
				      section.header.sh_addralign == 8 ? 8 : 4, text))
			return true;
	}
	for (size_t i = 0; op_elf_next_segment(elf, PT_NOTE, &i, &segment);) {
		if (op_notes_identity(op_elf_range(elf, segment.p_offset, segment.p_filesz),
				      segment.p_align == 8 ? 8 : 4, text))
			return true;
	}
	return false;
}

const char *op_elf_soname(const struct op_elf *elf)
{
	struct op_section section;
	GElf_Dyn entry;

	if (!op_elf_find_section(elf, ".dynamic", &section))
		return NULL;

	Elf_Data *entries = elf_getdata(section.handle, NULL);

	for (int i = 0; gelf_getdyn(entries, i, &entry) && entry.d_tag != DT_NULL; i++) {
		if (entry.d_tag == DT_SONAME)
			return elf_strptr(elf->handle, section.header.sh_link, entry.d_un.d_val);
	}
	return NULL;
}
