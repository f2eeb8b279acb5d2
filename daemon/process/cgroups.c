// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/process/cgroups.h"

#include <ftw.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>

#define ROOT_ID 1

struct cgroup {
	uint64_t id;
	const char *path;
};

void cgroups_deinit(struct cgroups *cgroups)
{
	op_table_deinit(&cgroups->by_id);
	op_arena_deinit(&cgroups->paths);
}

bool cgroups_are_stale(const struct cgroups *cgroups)
{
	return cgroups->by_id.count > 2 * cgroups->listed + 1024;
}

struct op_error *cgroups_add(struct cgroups *cgroups, uint64_t id, const char *path)
{
	if (!cgroups->by_id.entry_size)
		cgroups->by_id = OP_TABLE_INIT_KEYED(struct cgroup, id);

	const char *copy =
		op_table_find(&cgroups->by_id, &id) ? "" : op_arena_strdup(&cgroups->paths, path);
	struct cgroup *cgroup = copy ? op_table_insert(&cgroups->by_id, &id, NULL) : NULL;

	if (!cgroup)
		return op_error_no_memory();
	if (!cgroup->path)
		cgroup->path = copy;
	return NULL;
}

/* The hierarchy that has the perf_event controller: an old one if that took it, or the unified. */
static char *find_mount(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char *found = NULL;

	for (struct mntent *mount; mounts && (mount = getmntent(mounts));) {
		bool is_old =
			strcmp(mount->mnt_type, "cgroup") == 0 && hasmntopt(mount, "perf_event");

		if (is_old || (!found && strcmp(mount->mnt_type, "cgroup2") == 0)) {
			free(found);
			found = strdup(mount->mnt_dir);
		}
	}
	if (mounts)
		endmntent(mounts);
	return found;
}

/* nftw() passes no state. */
static _Thread_local struct {
	struct cgroups *cgroups;
	size_t mount_length;
} walk;

/* A cgroup's id is its folder's inode number. */
static int visit(const char *path, const struct stat *status, int type, struct FTW *position)
{
	if (type != FTW_D && type != FTW_DNR)
		return 0;
	walk.cgroups->listed++;
	return !op_succeeds(cgroups_add(walk.cgroups, status->st_ino,
					position->level ? path + walk.mount_length : "/"));
}

struct op_error *cgroups_find(struct cgroups *cgroups, uint64_t id, const char **path)
{
	const struct cgroup *cgroup = op_table_find(&cgroups->by_id, &id);

	if (!cgroup) {
		OP_AUTO_FREE char *mount = id > ROOT_ID ? find_mount() : NULL;

		if (mount) {
			cgroups->listed = 0;
			walk.cgroups = cgroups;
			walk.mount_length = strlen(mount);
			nftw(mount, visit, 16, FTW_PHYS | FTW_MOUNT);
		}
		OP_TRY(cgroups_add(cgroups, id, id == ROOT_ID ? "/" : ""));
		cgroup = op_table_find(&cgroups->by_id, &id);
	}
	*path = cgroup->path;
	return NULL;
}
