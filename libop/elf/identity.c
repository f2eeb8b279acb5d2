// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/elf/identity.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "libop/base/table.h"
#include "libop/elf/digest.h"
#include "libop/elf/elf_file.h"

static void hash_content(const void *bytes, size_t size, char text[OP_IDENTITY_SIZE])
{
	uint32_t digest[OP_SHA1_SIZE / sizeof(uint32_t)];

	sha1_buffer(bytes, size, digest);
	op_identity_format("sha1:", digest, sizeof(digest), text);
}

static void describe(const struct op_elf *elf, struct op_identity *identity)
{
	struct op_section section;

	*identity->name = '\0';
	if (op_elf_find_section(elf, ".note.spu_name", &section))
		op_notes_image_name(op_elf_content(elf, &section), identity->name);
	identity->segment_count = op_elf_code_segments(elf, identity->segments);
}

void op_elf_identity(const struct op_elf *elf, struct op_identity *identity)
{
	memset(identity, 0, sizeof(*identity));
	if (!op_elf_build_id(elf, identity->text))
		hash_content(elf->bytes, elf->size, identity->text);
	describe(elf, identity);
}

static struct op_error *identify_other(int fd, const char *path, size_t size,
				       struct op_identity *identity)
{
	void *bytes = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;

	if (bytes == MAP_FAILED)
		return op_error_from_errno(errno, "cannot map %s", path);
	memset(identity, 0, sizeof(*identity));
	hash_content(bytes ? bytes : "", size, identity->text);
	if (bytes)
		munmap(bytes, size);
	return NULL;
}

struct op_error *op_identity_read(int fd, const char *path, struct op_identity *identity)
{
	OP_AUTO(op_elf_destroy) struct op_elf *elf = NULL;
	struct stat status;

	if (fstat(fd, &status) < 0)
		return op_error_from_errno(errno, "cannot read %s", path);
	if (!S_ISREG(status.st_mode))
		return op_error_create(OP_ERROR_INVALID, "%s is not a regular file", path);

	OP_AUTO(op_error_destroy) struct op_error *error = op_elf_open(fd, path, 0, &elf);

	if (error && error->kind != OP_ERROR_INVALID)
		return op_steal(error);
	if (error)
		return identify_other(fd, path, (size_t)OP_MIN((uint64_t)status.st_size, SIZE_MAX),
				      identity);
	op_elf_identity(elf, identity);
	return NULL;
}

uint32_t op_identity_hash_names(int fd)
{
	OP_AUTO(op_elf_destroy) struct op_elf *elf = NULL;
	struct op_section names;

	if (!op_succeeds(op_elf_open(fd, "", 0, &elf)) ||
	    !op_elf_find_section(elf, ".strtab", &names))
		return 0;

	struct op_cursor content = op_elf_content(elf, &names);

	return content.failed ? 0 : (uint32_t)op_hash_bytes(content.bytes, content.size) >> 1 | 1;
}

struct op_error *op_identity_read_at(int fd, const char *path, uint64_t offset,
				     struct op_identity *identity)
{
	OP_AUTO(op_elf_destroy) struct op_elf *elf = NULL;

	OP_TRY(op_identity_read(fd, path, identity));
	if (!offset)
		return NULL;
	OP_TRY(op_elf_open(fd, path, offset, &elf));
	describe(elf, identity);
	return NULL;
}
