// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/layout.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "libop/base/text.h"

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
