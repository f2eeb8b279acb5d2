// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/image/notes.h"

#include <elf.h>
#include <stdio.h>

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

bool op_notes_identity(struct op_cursor notes, size_t alignment, char text[OP_IDENTITY_SIZE])
{
	while (op_cursor_left(&notes)) {
		uint32_t owner_size = op_cursor_u32(&notes);
		uint32_t size = op_cursor_u32(&notes);
		uint32_t type = op_cursor_u32(&notes);
		const char *owner = op_cursor_take(&notes, owner_size);

		skip_padding(&notes, alignment);

		const void *bytes = op_cursor_take(&notes, size);

		if (owner && bytes && type == NT_GNU_BUILD_ID &&
		    owner_size == sizeof(ELF_NOTE_GNU) && !memcmp(owner, ELF_NOTE_GNU, owner_size))
			return op_identity_format(OP_BUILD_ID_PREFIX, bytes, size, text);
		skip_padding(&notes, alignment);
	}
	return false;
}

bool op_identity_from_notes(const void *notes, size_t size, char text[OP_IDENTITY_SIZE])
{
	return op_notes_identity(op_cursor_over(notes, size, OP_HOST_BIG_ENDIAN), 4, text);
}
