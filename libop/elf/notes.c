// SPDX-License-Identifier: GPL-2.0-or-later
/* ELF notes. Apart from identity.c, so that the recorder can read them without linking libelf. */
#include "libop/elf/identity.h"

#include <elf.h>
#include <stdio.h>

#include "libop/base/macros.h"

#define SPU_NAME_OWNER "SPUNAME"
#define SPU_NAME_TYPE 1

bool op_identity_format(const char *prefix, const void *bytes, size_t size,
			char text[OP_IDENTITY_SIZE])
{
	if (!size || size > (OP_IDENTITY_SIZE - 1 - strlen(prefix)) / 2)
		return false;

	char *end = stpcpy(text, prefix);

	for (size_t i = 0; i < size; i++)
		snprintf(end + 2 * i, 3, "%02x", ((const unsigned char *)bytes)[i]);
	return true;
}

static void skip_padding(struct op_cursor *notes, size_t alignment)
{
	op_cursor_take(notes, -notes->offset & (alignment - 1));
}

/* The content of the first such note, or NULL. */
static const char *find_note(struct op_cursor notes, size_t alignment, const char *wanted_owner,
			     uint32_t wanted_type, uint32_t *size)
{
	while (op_cursor_left(&notes)) {
		uint32_t owner_size = op_cursor_u32(&notes);

		*size = op_cursor_u32(&notes);

		uint32_t type = op_cursor_u32(&notes);
		const char *owner = op_cursor_take(&notes, owner_size);

		skip_padding(&notes, alignment);

		const char *bytes = op_cursor_take(&notes, *size);

		if (owner && bytes && type == wanted_type &&
		    owner_size == strlen(wanted_owner) + 1 &&
		    !memcmp(owner, wanted_owner, owner_size))
			return bytes;
		skip_padding(&notes, alignment);
	}
	return NULL;
}

bool op_notes_identity(struct op_cursor notes, size_t alignment, char text[OP_IDENTITY_SIZE])
{
	uint32_t size;
	const char *bytes = find_note(notes, alignment, ELF_NOTE_GNU, NT_GNU_BUILD_ID, &size);

	return bytes && op_identity_format(OP_BUILD_ID_PREFIX, bytes, size, text);
}

void op_notes_image_name(struct op_cursor notes, char name[OP_IMAGE_NAME_SIZE])
{
	uint32_t size;
	const char *text = find_note(notes, 4, SPU_NAME_OWNER, SPU_NAME_TYPE, &size);

	if (!text)
		return;

	size_t length = strnlen(text, size);
	size_t kept = OP_MIN(length, OP_IMAGE_NAME_SIZE - 1);

	memcpy(name, text + length - kept, kept);
	name[kept] = '\0';
}
