// SPDX-License-Identifier: GPL-2.0-or-later
/* Finds the file in which a process names its generated code, inside that process's namespaces. */
#include "daemon/runtime/code_file.h"

#include <fnmatch.h>
#include <stdio.h>

#include "daemon/system/procfs.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

/* Start times come in clock ticks, and file times lag by one. */
#define CLOCK_SLACK_NS (50 * OP_NS_PER_MS)

void runtime_init(struct runtime *runtime, uint32_t tgid, int64_t known_since_ns, bool saw_birth)
{
	struct procfs_identity identity;
	bool is_alive = procfs_identity_of(tgid, &identity);

	/* Of one that has gone already, only a file that is ours or root's can be trusted. */
	*runtime = (struct runtime){ tgid, tgid, geteuid(), known_since_ns, 0, -1 };
	if (is_alive) {
		int64_t age_ns =
			op_clock_ns(CLOCK_BOOTTIME) -
			(int64_t)identity.start_ticks * (OP_NS_PER_SECOND / sysconf(_SC_CLK_TCK));

		*runtime = (struct runtime){ tgid,
					     identity.own_pid,
					     identity.user,
					     saw_birth ? known_since_ns :
							 op_clock_ns(CLOCK_REALTIME) - age_ns,
					     identity.start_ticks,
					     -1 };
	}
	runtime->temporary_folder = broker_temporary_folder(is_alive ? tgid : 0);
}

void runtime_deinit(struct runtime *runtime)
{
	op_close(&runtime->temporary_folder);
}

bool runtime_is_alive(const struct runtime *runtime)
{
	struct procfs_identity identity;

	return procfs_identity_of(runtime->tgid, &identity) &&
	       identity.start_ticks == runtime->start_ticks;
}

static struct op_error *check_owner(const struct runtime *runtime, const char *name,
				    const struct stat *status)
{
	bool is_foreign = status->st_uid != runtime->user && status->st_uid != 0;

	if (is_foreign && !runtime->start_ticks)
		return op_error_create(
			OP_ERROR_PERMISSION,
			"the process ended before %s could be shown to be its user's; record as that user, or let it run longer",
			name);
	if (is_foreign)
		return op_error_create(
			OP_ERROR_PERMISSION,
			"%s belongs to user %u, not to the process's user %u; remove it before the program starts",
			name, status->st_uid, runtime->user);
	if (!S_ISREG(status->st_mode) || status->st_nlink > 1)
		return op_error_create(
			OP_ERROR_INVALID,
			"%s is a link or no plain file; remove it before the program starts", name);
	return NULL;
}

struct search {
	const struct runtime *runtime;
	struct code_file *file;
};

/* A runtime points to its jitdump by mapping it. */
static struct op_error *try_mapping(void *state, const struct mapped_file *mapped,
				    bool is_program OP_UNUSED)
{
	const struct search *search = state;
	OP_AUTO_CLOSE int fd = -1;
	struct stat status;

	if (search->file->fd >= 0 || fnmatch("jit-*.dump", op_file_base_name(mapped->path), 0) != 0)
		return NULL;
	OP_TRY(broker_mapped_file(mapped, &fd, &status));
	OP_TRY(check_owner(search->runtime, mapped->path, &status));
	search->file->fd = op_steal_fd(&fd);
	search->file->is_jitdump = true;
	return NULL;
}

static struct op_error *try_perf_map(const struct runtime *runtime, struct code_file *file)
{
	OP_AUTO_CLOSE int fd = -1;
	struct stat named;
	char name[32];

	snprintf(name, sizeof(name), "perf-%u.map", runtime->own_pid);
	if (!broker_perf_map(runtime->temporary_folder, runtime->own_pid, &fd, &named) ||
	    op_timespec_ns(named.st_mtim) < runtime->started_ns - CLOCK_SLACK_NS)
		return NULL;
	OP_TRY(check_owner(runtime, name, &named));
	file->fd = op_steal_fd(&fd);
	return NULL;
}

struct op_error *runtime_find_file(const struct runtime *runtime, struct code_file *file)
{
	if (runtime_is_alive(runtime))
		OP_TRY(procfs_each_mapping(runtime->tgid, false, try_mapping,
					   &(struct search){ runtime, file }));
	return file->fd < 0 ? try_perf_map(runtime, file) : NULL;
}
