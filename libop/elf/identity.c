// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/elf/identity.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "libop/base/table.h"
#include "libop/elf/elf_file.h"

static struct op_error *hash_content(int fd, const char *path, size_t size,
				     char text[OP_IDENTITY_SIZE])
{
	void *bytes = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
	uint32_t digest[OP_SHA1_SIZE / sizeof(uint32_t)];

	if (bytes == MAP_FAILED)
		return op_error_from_errno(errno, "cannot map %s", path);
	sha1_buffer(bytes ? bytes : "", size, digest);
	op_identity_format("sha1:", digest, sizeof(digest), text);
	if (bytes)
		munmap(bytes, size);
	return NULL;
}

struct op_error *op_identity_read(int fd, const char *path, uint64_t embedded_offset,
				  struct op_identity *identity)
{
	OP_AUTO(op_elf_destroy) struct op_elf *elf = NULL;
	struct op_section section;
	struct stat status;

	if (fstat(fd, &status) < 0)
		return op_error_from_errno(errno, "cannot read %s", path);
	if (!S_ISREG(status.st_mode))
		return op_error_create(OP_ERROR_INVALID, "%s is not a regular file", path);

	OP_AUTO(op_error_destroy) struct op_error *error = op_elf_open(fd, path, 0, &elf);

	if (error && error->kind != OP_ERROR_INVALID)
		return op_steal(error);
	memset(identity, 0, sizeof(*identity));
	if (!elf || !op_elf_build_id(elf, identity->text))
		OP_TRY(hash_content(fd, path, (size_t)OP_MIN((uint64_t)status.st_size, SIZE_MAX),
				    identity->text));
	if (embedded_offset) {
		op_elf_destroy(op_steal(elf));
		OP_TRY(op_elf_open(fd, path, embedded_offset, &elf));
	}
	if (elf && op_elf_find_section(elf, ".note.spu_name", &section))
		op_notes_image_name(op_elf_content(elf, &section), identity->name);
	identity->segment_count = elf ? op_elf_code_segments(elf, identity->segments) : 0;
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
