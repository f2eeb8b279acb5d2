// SPDX-License-Identifier: GPL-2.0-or-later
/* Replaces a file that a former reader may still have open, as session_dir.h describes. */
#include "daemon/commit/session_dir.h"

#include <errno.h>
#include <stdio.h>

#include "libop/base/file.h"
#include "libop/base/safe_path.h"
#include "libop/base/text.h"

static struct op_error *write_copy(int original, const struct stat *status, int copy)
{
	OP_TRY(op_file_copy_fd(original, copy, (uint64_t)status->st_size));
	if (!access_give_same(original, copy) || fsync(copy) < 0)
		return op_error_from_errno(errno, "cannot copy it");
	return NULL;
}

struct op_error *exposed_file_replace(int folder, const char *name)
{
	OP_AUTO_FREE char *draft = op_text_format("%s.new", name);
	OP_AUTO_CLOSE int original = -1;
	OP_AUTO_CLOSE int copy = -1;
	struct stat status;

	if (!draft)
		return op_error_no_memory();
	if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !access_is_exposed(&status))
		return NULL;
	OP_TRY(op_safe_path_open_plain(folder, name, &original, &status));
	unlinkat(folder, draft, 0);
	copy = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	struct op_error *error = copy < 0 ? op_error_from_errno(errno, "cannot copy it") :
					    write_copy(original, &status, copy);

	if (!error && renameat(folder, draft, folder, name) < 0)
		error = op_error_from_errno(errno, "cannot replace it");
	if (!error) {
		fsync(folder);
		return NULL;
	}
	unlinkat(folder, draft, 0);
	return op_error_advise(op_error_prefix(error, "a former reader may have %s open", name),
			       "make room for a copy, or begin a new session");
}
