// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/path.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "libop/base/file.h"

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

struct op_error *pp_tree_open(const char *directory, int *tree)
{
	OP_TRY(op_file_make_directories(directory, ACCESSPERMS));
	*tree = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return *tree < 0 ? op_error_from_errno(errno, "cannot open %s", directory) : NULL;
}

struct op_error *pp_tree_enter(int tree, const char *path, int *folder, struct op_buffer *name)
{
	OP_AUTO_BUFFER struct op_buffer rooted = { 0 };
	OP_AUTO_BUFFER struct op_buffer inside = { 0 };
	OP_AUTO_CLOSE int at = fcntl(tree, F_DUPFD_CLOEXEC, 0);

	op_buffer_printf(&rooted, "/%s", path);
	OP_TRY(op_buffer_check(&rooted));
	pp_path_normalize(rooted.bytes, &inside);
	OP_TRY(op_buffer_check(&inside));

	char *part = inside.bytes + 1;

	for (char *slash; (slash = strchr(part, '/')); part = slash + 1) {
		*slash = '\0';
		if (mkdirat(at, part, ACCESSPERMS) < 0 && errno != EEXIST)
			return op_error_from_errno(errno, "cannot make the folder %s",
						   inside.bytes + 1);

		int next = openat(at, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

		if (next < 0)
			return op_error_from_errno(errno,
						   "cannot enter %s (links are not followed)",
						   inside.bytes + 1);
		op_close(&at);
		at = next;
		*slash = '/';
	}
	if (!*part)
		return op_error_create(OP_ERROR_INVALID, "'%s' names no file", path);
	op_buffer_truncate(name, 0);
	op_buffer_append_text(name, part);
	OP_TRY(op_buffer_check(name));
	*folder = op_steal_fd(&at);
	return NULL;
}
