// SPDX-License-Identifier: GPL-2.0-or-later
/* Finds the users who could have built an image. */
#include "pp/load/inputs.h"

#include <grp.h>
#include <pwd.h>

#include "libop/base/file.h"
#include "libop/base/privilege.h"
#include "libop/store/layout.h"

void pp_builders_deinit(struct pp_builders *builders)
{
	op_vector_for_each(user, &builders->users)
		pp_user_deinit(user);
	op_vector_deinit(&builders->users);
}

static struct op_error *add_user(struct pp_builders *builders, uid_t id)
{
	if (!id || id == geteuid())
		return NULL;
	op_vector_for_each(user, &builders->users) {
		if (user->id == id && id != PP_ANY_USER)
			return NULL;
	}
	OP_TRY(op_vector_push(&builders->users, (struct pp_user){ 0 }));
	return pp_user_init(&builders->users.items[builders->users.count - 1], id);
}

/* Many systems give each user a group with no other member, and a umask that lets it write. */
static bool has_owners_own_group(const struct stat *status)
{
	const struct passwd *owner = getpwuid(status->st_uid);
	const struct group *group = getgrgid(status->st_gid);

	if (!owner || !group)
		return status->st_uid == status->st_gid;
	for (char **member = group->gr_mem; *member; member++) {
		if (strcmp(*member, owner->pw_name) != 0)
			return false;
	}
	return !strcmp(group->gr_name, owner->pw_name);
}

static struct op_error *add_writers(struct pp_builders *builders, const char *path,
				    const struct stat *status)
{
	static const struct pp_user anyone = { .id = PP_ANY_USER };
	gid_t group = status->st_gid;
	struct pp_user member = { .id = PP_ANY_USER, .groups = { &group, 1 } };

	OP_TRY(add_user(builders, status->st_uid));
	if (status->st_mode & S_IWOTH && pp_user_may(&anyone, 0, NULL, path, status))
		return add_user(builders, PP_ANY_USER);
	if (!(status->st_mode & S_IWGRP) || has_owners_own_group(status) ||
	    !pp_user_may(&member, W_OK, NULL, path, status))
		return NULL;
	OP_TRY(add_user(builders, PP_ANY_USER));
	return op_vector_push(&builders->users.items[builders->users.count - 1].groups, group);
}

static bool have_same_bytes(int one, int other)
{
	char pieces[2][1 << 14];

	for (;;) {
		ssize_t size = read(one, pieces[0], sizeof(pieces[0]));

		if (size < 0 || read(other, pieces[1], sizeof(pieces[1])) != size ||
		    memcmp(pieces[0], pieces[1], (size_t)size) != 0)
			return false;
		if (!size)
			return true;
	}
}

/* A copy belongs to whoever made or unpacked the archive. Only an equal original has a builder. */
static struct op_error *add_writers_of_original(struct pp_builders *builders,
						const struct pp_input *copy, const char *path)
{
	OP_AUTO_CLOSE int archived = -1;
	OP_AUTO_CLOSE int original = -1;
	struct stat status;

	if (op_succeeds(op_file_open_regular(AT_FDCWD, copy->path, &archived)) &&
	    fstat(archived, &status) == 0 && op_file_is_same(&status, &copy->status) &&
	    op_succeeds(op_file_open_regular(AT_FDCWD, path, &original)) &&
	    fstat(original, &status) == 0 && status.st_size == copy->status.st_size &&
	    have_same_bytes(archived, original))
		return add_writers(builders, path, &status);
	return add_user(builders, PP_ANY_USER);
}

/*
 * A copy in the image cache belongs to the recorder. A user without privilege who recorded their
 * own processes has run the image with their own rights. In any other session it may be anyone's.
 */
static bool ran_as_its_owner(const struct pp_session *session, const struct pp_input *copy)
{
	struct op_account asker = { .user = geteuid() };

	op_privilege_find_invoker(&asker);
	op_vector_for_each(run, &session->profile->runs) {
		if (op_run_is_of_many_programs(run) || !strcmp(run->source, "replay"))
			return false;
	}
	return asker.user && copy->status.st_uid == asker.user;
}

static struct op_error *add_builders_of(struct pp_builders *builders, const struct pp_input *file)
{
	const struct pp_session *session = builders->image->session;
	const char *in_archive =
		session->archive ? op_text_after(file->path, session->archive) : NULL;
	const char *in_directory = op_text_after(file->path, session->directory);
	bool is_cached = in_directory && op_text_after(in_directory, "/" OP_IMAGES_FOLDER "/");

	if (in_archive && *in_archive == '/')
		return add_writers_of_original(
			builders, file, is_cached ? builders->image->stored->path : in_archive);
	/* A copy in perf's cache has the owner of whoever ran perf, or of whoever unpacked it. */
	if (strstr(file->path, "/.build-id/") && !op_text_ends_with(file->path, ".debug"))
		return add_user(builders, PP_ANY_USER);
	if (!*file->path || (is_cached && (session->archive || !ran_as_its_owner(session, file))))
		return add_user(builders, PP_ANY_USER);
	return add_writers(builders, file->path, &file->status);
}

/* Each job on an image opens its files again. */
static bool is_listed_earlier(const struct pp_input *file)
{
	for (const struct pp_input *earlier = pp_inputs()->items; earlier < file; earlier++) {
		if (earlier->image == file->image && earlier->path == file->path &&
		    op_file_is_same(&earlier->status, &file->status) &&
		    earlier->status.st_uid == file->status.st_uid)
			return true;
	}
	return false;
}

struct op_error *pp_builders_init(struct pp_builders *builders, const struct pp_image *image)
{
	*builders = (struct pp_builders){ .image = image };
	/* Any program can give a function of its own any file. */
	if (image->stored->kind == OP_IMAGE_RUNTIME)
		return add_user(builders, PP_ANY_USER);
	op_vector_for_each(file, pp_inputs()) {
		if (file->image == image->stored && !is_listed_earlier(file))
			OP_TRY(add_builders_of(builders, file));
	}
	return NULL;
}

struct op_error *pp_builders_check(const struct pp_builders *builders, const char *sysroot,
				   const char *path, const struct stat *status)
{
	static const struct pp_user root = { .id = 0 };
	const char *image = builders->image->stored->path;
	const char *archive = builders->image->session->archive;

	if (archive && pp_user_may(&root, R_OK, archive, path, status))
		return NULL;
	op_vector_for_each(user, &builders->users) {
		if (pp_user_may(user, R_OK, NULL, path, status) ||
		    (sysroot && pp_user_may(user, R_OK, sysroot, path, status)))
			continue;
		if (user->id == PP_ANY_USER)
			return op_error_create(
				OP_ERROR_PERMISSION,
				"%s is private, and others could have built this copy of %s", path,
				image);
		return op_error_create(OP_ERROR_PERMISSION,
				       "%s is closed to user %u, who could have built %s", path,
				       user->id, image);
	}
	return NULL;
}
