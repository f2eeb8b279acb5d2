// SPDX-License-Identifier: GPL-2.0-or-later
#include "cli/output_path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "libop/base/privilege.h"
#include "libop/base/text.h"

/* As many as the kernel follows. */
#define MOST_LINKS 40
#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

struct walk {
	const char *path;
	mode_t folder_mode;
	int folder;
	/* The part of the path that is still to be walked starts at `rest`, within `text`. */
	char *text;
	char *rest;
	int links;
};

static void walk_deinit(struct walk *walk)
{
	op_close(&walk->folder);
	free(walk->text);
}

void cli_output_place_deinit(struct cli_output_place *place)
{
	op_close(&place->folder);
	free(op_steal(place->name));
}

bool cli_output_trusts(uid_t user)
{
	struct op_account invoker;
	struct stat top;

	/* In a user namespace, root's files have another id: that of the owner of "/". */
	return user == 0 || user == geteuid() ||
	       (op_privilege_find_invoker(&invoker) && user == invoker.user) ||
	       (stat("/", &top) == 0 && user == top.st_uid);
}

void cli_output_give_to_invoker(int fd)
{
	struct op_account invoker;

	/* Where this fails, as on FAT, the mount decides who owns the file. */
	if (op_privilege_find_invoker(&invoker) &&
	    fchownat(fd, "", invoker.user, invoker.group, AT_EMPTY_PATH) < 0)
		return;
}

int cli_output_enter(int parent, const char *name, mode_t mode)
{
	int folder = openat(parent, name, FOLDER_FLAGS | O_NOFOLLOW);

	if (folder >= 0 || errno != ENOENT || !mode)
		return folder;

	bool is_new = mkdirat(parent, name, mode) == 0;

	if (!is_new && errno != EEXIST)
		return -1;
	folder = openat(parent, name, FOLDER_FLAGS | O_NOFOLLOW);
	if (folder >= 0 && is_new)
		cli_output_give_to_invoker(folder);
	return folder;
}

static struct op_error *failure(const struct walk *walk, int number)
{
	return op_error_from_errno(number, "cannot write %s", walk->path);
}

/* Takes over `folder`, which is -1 after a failure. */
static struct op_error *move_to(struct walk *walk, int folder)
{
	if (folder < 0)
		return failure(walk, errno);
	op_close(&walk->folder);
	walk->folder = folder;
	return NULL;
}

/* Takes over `text`, which is NULL for lack of memory. */
static struct op_error *continue_with(struct walk *walk, char *text)
{
	free(walk->text);
	walk->text = walk->rest = text;
	if (!text)
		return op_error_no_memory();
	if (*text != '/' && walk->folder >= 0)
		return NULL;
	return move_to(walk, open(*text == '/' ? "/" : ".", FOLDER_FLAGS));
}

/* The target is walked here too, since it may pass through another user's link. */
static struct op_error *follow(struct walk *walk, int link)
{
	char target[PATH_MAX];
	ssize_t size = readlinkat(link, "", target, sizeof(target));

	if (size < 0 || ++walk->links > MOST_LINKS)
		return failure(walk, size < 0 ? errno : ELOOP);
	return continue_with(walk,
			     op_text_format("%.*s%s%s", (int)size, target, walk->rest ? "/" : "",
					    walk->rest ? walk->rest : ""));
}

static bool is_in_proc(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

/* Walks one name of the path, and fills in `place` at the last. */
static struct op_error *step(struct walk *walk, struct cli_output_place *place)
{
	const char *part = strsep(&walk->rest, "/");
	const char *name = *part ? part : ".";
	OP_AUTO_CLOSE int entry = openat(walk->folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	bool is_link = entry >= 0 && fstat(entry, &status) == 0 && S_ISLNK(status.st_mode);

	if (is_link && !cli_output_trusts(status.st_uid))
		return op_error_create(
			OP_ERROR_PERMISSION,
			"cannot write %s: '%s' is a link of user %u, who could point it anywhere; remove the link, or name its target",
			walk->path, name, status.st_uid);
	/* The text of a link in /proc is only a description, so the kernel must follow it. */
	if (is_link && !is_in_proc(entry))
		return follow(walk, entry);
	if (walk->rest)
		return move_to(walk,
			       is_link ? openat(walk->folder, name, FOLDER_FLAGS) :
					 cli_output_enter(walk->folder, name, walk->folder_mode));
	place->name = strdup(name);
	place->folder = op_steal_fd(&walk->folder);
	place->is_descriptor = is_link;
	return place->name ? NULL : op_error_no_memory();
}

struct op_error *cli_output_place_find(const char *path, mode_t folder_mode,
				       struct cli_output_place *place)
{
	OP_SCOPED(walk_deinit) struct walk walk = { path, folder_mode, .folder = -1 };

	if (!*path)
		return op_error_create(OP_ERROR_INVALID, "the name of the output is empty");
	OP_TRY(continue_with(&walk, strdup(path)));
	while (!place->name)
		OP_TRY(step(&walk, place));
	return NULL;
}
