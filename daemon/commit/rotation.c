// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/commit/rotation.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "cli/message.h"
#include "libop/base/clock.h"
#include "libop/base/safe_path.h"
#include "libop/base/text.h"
#include "libop/store/profile.h"

/* In UTC, so that names sort by age, and without colons, which FAT and scp do not take. */
#define TIME_FORMAT "%Y%m%dT%H%M%SZ"
/* Leaves room in a name for the time and a number. */
#define LONGEST_PREFIX 200

void rotation_deinit(struct rotation *rotation)
{
	for (size_t i = 0; i < OP_COUNT_OF(rotation->steps); i++)
		op_error_destroy(rotation->steps[i].damage);
}

static bool is_taken(const struct rotation *rotation, const char *name)
{
	for (size_t i = 0; i < rotation->planned; i++)
		if (strcmp(rotation->steps[i].to, name) == 0)
			return true;
	return session_dir_has(rotation->dir, name);
}

static void name_by_number(const struct rotation *rotation, const char *kind,
			   struct rotation_step *step)
{
	unsigned int number = 1;

	do
		snprintf(step->to, sizeof(step->to), "%s-%u", kind, number++);
	while (is_taken(rotation, step->to));
}

static void name_by_time(const struct rotation *rotation, int64_t start_ns,
			 struct rotation_step *step)
{
	bool has_prefix = strcmp(step->from, OP_PREVIOUS_SESSION) != 0;
	size_t length = (size_t)snprintf(
		step->to, sizeof(step->to), "%.*s%s%s", has_prefix ? LONGEST_PREFIX : 0, step->from,
		has_prefix ? "-" : "", op_time_text(start_ns, gmtime_r, TIME_FORMAT).text);

	for (unsigned int number = 2; is_taken(rotation, step->to); number++)
		snprintf(step->to + length, sizeof(step->to) - length, ".%u", number);
}

bool rotation_is_displaced(const char *name)
{
	const char *dash = strrchr(name, '-');
	const char *rest = strptime(dash ? dash + 1 : name, TIME_FORMAT, &(struct tm){ 0 });

	return rest && (!*rest || *rest == '.');
}

/* Where the session does not say when it began, the time of its folder has to do. */
static struct op_error *read_start(const struct session_dir *dir, const char *name,
				   int64_t *start_ns)
{
	OP_AUTO_FREE char *label = op_text_format("%s/" OP_SAMPLES_FOLDER "/%s", dir->path, name);
	OP_AUTO(op_profile_destroy) struct op_profile *profile = NULL;
	OP_AUTO_CLOSE int folder = -1;
	struct stat status = { 0 };

	fstatat(dir->samples, name, &status, AT_SYMLINK_NOFOLLOW);
	*start_ns = op_timespec_ns(status.st_mtim);
	if (!label || !op_succeeds(op_safe_path_open_folder(dir->samples, name, false, &folder)))
		return NULL;
	OP_TRY(op_profile_load_runs(op_layout_open_folder(folder).path, label, &profile, NULL));
	if (profile->runs.count)
		*start_ns = profile->runs.items[0].wall_start_ns;
	return NULL;
}

static struct rotation_step choose_name(const struct rotation *rotation, const char *name)
{
	const struct session_dir *dir = rotation->dir;
	struct rotation_step step = { .from = name };
	int64_t start_ns;

	if (session_dir_has_old_samples(dir, name)) {
		name_by_number(rotation, "oprofile", &step);
		return step;
	}

	OP_AUTO(op_error_destroy) struct op_error *error = read_start(dir, name, &start_ns);

	if (error && (error->kind == OP_ERROR_INVALID || error->kind == OP_ERROR_UNSUPPORTED)) {
		step.damage = op_steal(error);
		name_by_number(rotation, "unreadable", &step);
	} else if (strcmp(name, OP_CURRENT_SESSION) == 0) {
		strcpy(step.to, OP_PREVIOUS_SESSION);
	} else {
		name_by_time(rotation, start_ns, &step);
	}
	return step;
}

void rotation_plan(struct rotation *rotation, const struct session_dir *dir)
{
	rotation->dir = dir;
	if (!session_dir_has(dir, dir->session))
		return;

	struct rotation_step last = choose_name(rotation, dir->session);

	if (session_dir_has(dir, last.to)) {
		rotation->steps[0] = choose_name(rotation, OP_PREVIOUS_SESSION);
		rotation->planned++;
	}
	rotation->steps[rotation->planned++] = last;
}

struct op_error *rotation_apply(struct rotation *rotation)
{
	for (; rotation->done < rotation->planned; rotation->done++) {
		const struct rotation_step *step = &rotation->steps[rotation->done];

		OP_TRY(session_dir_rename(rotation->dir, step->from, step->to));
	}
	rotation->name_is_free = !session_dir_has(rotation->dir, rotation->dir->session);
	return NULL;
}

void rotation_announce(const struct rotation *rotation)
{
	for (size_t i = 0; i < rotation->done; i++) {
		const struct rotation_step *step = &rotation->steps[i];

		if (step->damage)
			cli_warn("%s. It is kept, as %s", step->damage->message, step->to);
		else if (strcmp(step->to, OP_PREVIOUS_SESSION) != 0)
			cli_note("%s in %s/" OP_SAMPLES_FOLDER "/%s are kept as session:%s",
				 rotation_is_displaced(step->to) ? "the samples" :
								   "OProfile's samples",
				 rotation->dir->path, step->from, step->to);
	}
}

struct op_error *rotation_undo(struct rotation *rotation)
{
	if (rotation->name_is_free)
		OP_TRY(session_dir_remove(rotation->dir, rotation->dir->session));
	for (; rotation->done; rotation->done--) {
		const struct rotation_step *step = &rotation->steps[rotation->done - 1];

		OP_TRY(session_dir_rename(rotation->dir, step->to, step->from));
	}
	return NULL;
}

struct op_error *rotation_spare_old_samples(const struct session_dir *dir)
{
	OP_SCOPED(rotation_deinit) struct rotation rotation = { 0 };

	if (!session_dir_has_old_samples(dir, dir->session))
		return NULL;
	rotation_plan(&rotation, dir);
	OP_TRY(rotation_apply(&rotation));
	rotation_announce(&rotation);
	return NULL;
}
