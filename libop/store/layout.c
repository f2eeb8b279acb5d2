// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/layout.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "libop/base/text.h"
#include "libop/elf/identity.h"

struct op_open_folder op_layout_open_folder(int fd)
{
	struct op_open_folder folder;

	snprintf(folder.path, sizeof(folder.path), OP_OPEN_FOLDER_PREFIX "%d/.", fd);
	return folder;
}

struct op_error *op_layout_cached_image(const char *session_dir, const char *identity, char **path)
{
	*path = op_text_format("%s/" OP_IMAGES_FOLDER "/%s", session_dir, identity);
	if (!*path)
		return op_error_no_memory();
	/* An identity is untrusted, and must not lead out of the folder. */
	for (char *next = *path + strlen(*path) - strlen(identity); *next; next++)
		if (!isalnum((unsigned char)*next))
			*next = '-';
	return NULL;
}

struct op_error *op_layout_cached_user_image(const char *session_dir, const char *identity,
					     const char *image_path, char **path)
{
	OP_AUTO_FREE char *shared = NULL;
	uint32_t digest[OP_SHA1_SIZE / sizeof(uint32_t)];
	char hash[OP_IDENTITY_SIZE];

	OP_TRY(op_layout_cached_image(session_dir, identity, &shared));
	sha1_buffer(image_path, strlen(image_path), digest);
	op_identity_format("", digest, sizeof(digest), hash);
	*path = op_text_format("%s%c%s", shared, OP_PATH_MARK, hash);
	return *path ? NULL : op_error_no_memory();
}
