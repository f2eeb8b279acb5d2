// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/recorder/selection.h"

#include <pwd.h>

#include "cli/options.h"
#include "daemon/system/cgroups.h"
#include "daemon/system/procfs.h"
#include "libop/base/text.h"

void selection_deinit(struct selection *selection)
{
	op_vector_deinit(&selection->pids);
	free(selection->cgroup);
	op_buffer_deinit(&selection->description);
}

static struct op_error *add_pid(struct selection *selection, const char *text)
{
	uint64_t number;
	uint32_t tgid;

	OP_TRY(cli_parse_number("--pid", text, 1, INT32_MAX, &number));
	OP_TRY(procfs_tgid_of((uint32_t)number, &tgid));
	op_vector_for_each(pid, &selection->pids)
		if (*pid == tgid)
			return NULL;
	return op_vector_push(&selection->pids, tgid);
}

/* pidof and pgrep put white space between their numbers. */
struct op_error *selection_add_pids(struct selection *selection, const char *list)
{
	OP_AUTO_FREE char *copy = strdup(list);

	if (!copy)
		return op_error_no_memory();
	for (char *rest = op_text_trim(copy); rest;) {
		OP_TRY(add_pid(selection, strsep(&rest, ", \n")));
		if (rest)
			rest += strspn(rest, " \n");
	}
	return NULL;
}

struct op_error *selection_set_user(struct selection *selection, const char *name)
{
	const struct passwd *account = getpwnam(name);
	uint64_t number = account ? account->pw_uid : 0;

	if (selection->user_name)
		return op_error_create(OP_ERROR_INVALID, "--user is given twice; name one user");
	if (!account && (!op_text_to_u64(name, 10, &number) || number >= (uid_t)-1))
		return op_error_create(OP_ERROR_NOT_FOUND,
				       "there is no user '%s'; --user takes a name or a number",
				       name);
	selection->user_name = name;
	selection->user = (uid_t)number;
	return NULL;
}

struct op_error *selection_set_cgroup(struct selection *selection, const char *path)
{
	if (selection->cgroup)
		return op_error_create(OP_ERROR_INVALID,
				       "--cgroup is given twice; name one that holds both");
	return cgroups_resolve(path, &selection->cgroup);
}

static struct op_error *add_if_users(void *state, uint32_t tgid)
{
	struct selection *selection = state;
	struct procfs_identity identity;

	if (tgid == (uint32_t)getpid() || !procfs_identity_of(tgid, &identity) ||
	    identity.user != selection->user)
		return NULL;
	return op_vector_push(&selection->pids, tgid);
}

struct op_error *selection_make_target(struct selection *selection, struct source_target *target)
{
	struct op_buffer *description = &selection->description;

	op_vector_for_each(pid, &selection->pids)
		op_buffer_printf(description, "%s%u", description->size ? "," : "pid ", *pid);
	if (selection->cgroup)
		op_buffer_printf(description, "--cgroup=%s", selection->cgroup);
	if (selection->user_name) {
		op_buffer_printf(description, "--user=%s", selection->user_name);
		OP_TRY(procfs_each_process(add_if_users, selection));
	}
	*target = (struct source_target){
		.kind = selection->pids.count || selection->user_name ? TARGET_PROCESSES :
									TARGET_SYSTEM,
		.pids = selection->pids.items,
		.pid_count = selection->pids.count,
		.has_user = selection->user_name,
		.user = selection->user,
		.cgroup = selection->cgroup,
		.description = description->bytes,
	};
	return op_buffer_check(description);
}
