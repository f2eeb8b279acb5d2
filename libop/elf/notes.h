/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef OP_ELF_NOTES_H
#define OP_ELF_NOTES_H

#include "libop/base/cursor.h"
#include "libop/elf/identity.h"

#define OP_BUILD_ID_PREFIX "build-id:"

/* Writes PREFIX and the bytes in hex. False when there are none, or too many. */
bool op_identity_format(const char *prefix, const void *bytes, size_t size,
			char text[OP_IDENTITY_SIZE]);

/* Finds the build id among notes that are padded to `alignment`, which is 4 or 8. */
bool op_notes_identity(struct op_cursor notes, size_t alignment, char text[OP_IDENTITY_SIZE]);

/* Finds the name among the notes of .note.spu_name. A long one loses its beginning. */
bool op_notes_image_name(struct op_cursor notes, char name[OP_IMAGE_NAME_SIZE]);

#endif
