// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/model/path.h"

#include <string.h>

void pp_path_normalize(const char *path, struct op_buffer *result)
{
	bool absolute = *path == '/';

	if (absolute)
		op_buffer_append_text(result, "/");

	size_t start = result->size;
	/* The leading ".." of a relative path stay. */
	size_t fixed = start;

	for (size_t length; *(path += strspn(path, "/")); path += length) {
		length = strcspn(path, "/");

		bool up = length == 2 && !strncmp(path, "..", 2);

		if (length == 1 && *path == '.')
			continue;
		if (up && result->size > fixed) {
			const char *slash =
				memrchr(result->bytes + fixed, '/', result->size - fixed);

			op_buffer_truncate(result, slash ? (size_t)(slash - result->bytes) : fixed);
		} else if (!up || !absolute) {
			if (result->size > start)
				op_buffer_append_text(result, "/");
			op_buffer_append(result, path, length);
			if (up)
				fixed = result->size;
		}
	}
}

void pp_path_folder(const char *path, struct op_buffer *result)
{
	const char *slash = strrchr(path, '/');

	if (slash)
		op_buffer_append(result, path, OP_MAX((size_t)(slash - path), 1));
	else
		op_buffer_append_text(result, ".");
}
