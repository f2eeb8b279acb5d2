// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/system/cgroups.h"

#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

#define LARGEST_LIST 65536

/* An old hierarchy if that took the perf_event controller, or else the unified one. */
char *cgroups_find_mount(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char *found = NULL, texts[4096];

	for (struct mntent mount; mounts && getmntent_r(mounts, &mount, texts, sizeof(texts));) {
		bool is_old =
			strcmp(mount.mnt_type, "cgroup") == 0 && hasmntopt(&mount, "perf_event");

		if (is_old || (!found && strcmp(mount.mnt_type, "cgroup2") == 0)) {
			free(found);
			found = strdup(mount.mnt_dir);
		}
	}
	if (mounts)
		endmntent(mounts);
	return found;
}

/* A cgroup's id is its folder's inode number. */
uint64_t cgroups_id_of(uint32_t tid)
{
	OP_AUTO_FREE char *file = op_text_format("/proc/%u/cgroup", tid);
	OP_AUTO_BUFFER struct op_buffer list = { 0 };
	const char *path = NULL;
	struct stat status;

	if (!file || !op_succeeds(op_file_read(AT_FDCWD, file, LARGEST_LIST, &list)))
		return 0;
	/* Each line is NUMBER:CONTROLLERS:PATH, and the unified hierarchy lists no controller. */
	for (char *rest = list.bytes; rest;) {
		char *line = strsep(&rest, "\n");

		strsep(&line, ":");

		const char *controllers = strsep(&line, ":");

		if (line && (*controllers ? strstr(controllers, "perf_event") != NULL : !path))
			path = line;
	}

	OP_AUTO_FREE char *mount = path ? cgroups_find_mount() : NULL;
	OP_AUTO_FREE char *folder = mount ? op_text_format("%s%s", mount, path) : NULL;

	return folder && stat(folder, &status) == 0 ? status.st_ino : 0;
}

bool cgroups_contain(const char *top, const char *path)
{
	const char *rest = op_text_after(path, top);

	return rest && (!*rest || *rest == '/' || !top[1]);
}

struct op_error *cgroups_resolve(const char *given, char **path)
{
	OP_AUTO_FREE char *mount = cgroups_find_mount();
	struct stat status;

	if (!mount)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"--cgroup needs the file system cgroup2, or a cgroup with the controller perf_event, and neither is mounted");

	OP_AUTO_FREE char *joined =
		op_text_format("%s/%s", cgroups_contain(mount, given) ? "" : mount, given);
	OP_AUTO_FREE char *folder = joined && *given ? realpath(joined, NULL) : NULL;

	if (!folder || !cgroups_contain(mount, folder) || stat(folder, &status) < 0 ||
	    !S_ISDIR(status.st_mode))
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"there is no cgroup '%s' in %s; /proc/PID/cgroup gives that of a process",
			given, mount);
	*path = strdup(folder[strlen(mount)] ? folder + strlen(mount) : "/");
	return *path ? NULL : op_error_no_memory();
}
