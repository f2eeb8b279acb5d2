// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/uprobe_file.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>

#include "daemon/system/procfs.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define LIBRARY_FOLDERS "/usr/local/lib:/usr/lib64:/usr/lib:/lib"

struct search {
	const char *name;
	/* The first that was found. */
	char *path;
};

/* "libc" is libc.so.6, and libc-2.31.so too. */
static bool is_file_of(const char *path, const char *name)
{
	const char *rest = op_text_after(op_file_base_name(path), name);

	return rest &&
	       (!*rest || op_text_after(rest, ".so") ||
		(rest[0] == '-' && rest[1] >= '0' && rest[1] <= '9' && strstr(rest, ".so")));
}

/* The process may be in a container, or its file replaced. map_files leads to the file itself. */
static struct op_error *take_mapping(void *state, const struct mapped_file *file,
				     OP_UNUSED bool is_program)
{
	struct search *search = state;
	struct stat status;

	if (search->path || !is_file_of(file->path, search->name))
		return NULL;
	if (stat(file->path, &status) == 0 && status.st_ino == file->inode &&
	    status.st_dev == file->device)
		search->path = strdup(file->path);
	else
		search->path = op_text_format("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, file->tid,
					      file->start, file->end);
	return search->path ? NULL : op_error_no_memory();
}

/* The folder of our own C library is the one that this distribution uses. */
static struct op_error *take_own_mapping(void *state, const struct mapped_file *file,
					 OP_UNUSED bool is_program)
{
	if (is_file_of(file->path, "libc"))
		op_buffer_printf(state, "%.*s:", (int)(op_file_base_name(file->path) - file->path),
				 file->path);
	return NULL;
}

static void try_path(struct search *search, const char *path)
{
	struct stat status;

	if (!search->path && stat(path, &status) == 0 && S_ISREG(status.st_mode))
		search->path = realpath(path, NULL);
}

/* `folders` has colons between them. A versioned name goes first: libc.so is a linker's script. */
static struct op_error *try_folders(struct search *search, const char *folders)
{
	static const char *const suffixes[] = { "", ".so.[0-9]*", ".so" };
	OP_AUTO_FREE char *copy = strdup(folders ? folders : "");

	for (char *rest = copy; rest && !search->path;) {
		const char *folder = strsep(&rest, ":");

		for (size_t i = 0; *folder && i < OP_COUNT_OF(suffixes); i++) {
			OP_AUTO_FREE char *pattern =
				op_text_format("%s/%s%s", folder, search->name, suffixes[i]);
			OP_SCOPED(globfree) glob_t found = { 0 };

			if (pattern && glob(pattern, 0, NULL, &found) == 0)
				try_path(search, *found.gl_pathv);
		}
	}
	return copy ? NULL : op_error_no_memory();
}

static struct op_error *seek(const struct source_target *target, struct search *search)
{
	OP_AUTO_BUFFER struct op_buffer usual = { 0 };

	for (size_t i = 0; target->kind == TARGET_PROCESSES && i < target->pid_count; i++)
		OP_TRY(procfs_each_mapping(target->pids[i], false, take_mapping, search));
	OP_TRY(try_folders(search, getenv("PATH")));
	OP_TRY(try_folders(search, getenv("LD_LIBRARY_PATH")));
	OP_TRY(procfs_each_mapping((uint32_t)getpid(), false, take_own_mapping, &usual));
	op_buffer_append_text(&usual, LIBRARY_FOLDERS);
	return try_folders(search, op_buffer_text(&usual));
}

struct op_error *uprobe_file_find(const struct source_target *target, const char *name, char **path)
{
	struct search search = { .name = name };

	/* Links stay, since /proc/PID/root leads into a container only for the kernel. */
	if (strchr(name, '/')) {
		OP_AUTO_FREE char *here = *name == '/' ? strdup("") : getcwd(NULL, 0);

		*path = here ? op_text_format("%s%s%s", here, *here ? "/" : "",
					      op_text_after(name, "./") ?: name) :
			       NULL;
		return *path ? NULL : op_error_from_errno(errno, "cannot find %s", name);
	}

	struct op_error *error = seek(target, &search);

	*path = search.path;
	if (error || *path)
		return error;
	return op_error_create(OP_ERROR_NOT_FOUND,
			       "no program or library is named '%s'; give its path, such as ./%s",
			       name, name);
}
