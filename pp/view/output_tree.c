// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/view/output.h"

#include <errno.h>
#include <stdio.h>

#include "libop/base/file.h"
#include "libop/store/layout.h"
#include "pp/load/inputs.h"

struct op_error *pp_output_tree_open(const char *directory, int *tree)
{
	OP_SCOPED(cli_output_place_deinit) struct cli_output_place place = CLI_OUTPUT_PLACE_INIT;
	OP_AUTO_FREE char *inside = op_text_format("%s/", directory);

	OP_TRY(inside ? cli_output_place_find(inside, pp_inputs_output_permissions(), &place) :
			op_error_no_memory());
	*tree = op_steal_fd(&place.folder);
	return NULL;
}

struct op_error *pp_output_tree_enter(int tree, const char *path, struct cli_output_place *place)
{
	OP_AUTO_BUFFER struct op_buffer rooted = { 0 };
	OP_AUTO_BUFFER struct op_buffer inside = { 0 };
	OP_AUTO_CLOSE int at = fcntl(tree, F_DUPFD_CLOEXEC, 0);
	mode_t mode = pp_inputs_output_permissions();

	op_buffer_printf(&rooted, "/%s", path);
	OP_TRY(op_buffer_check(&rooted));
	pp_path_normalize(rooted.bytes, &inside);
	OP_TRY(op_buffer_check(&inside));

	char *part = inside.bytes + 1;

	for (char *slash; (slash = strchr(part, '/')); part = slash + 1) {
		*slash = '\0';

		int next = cli_output_enter(at, part, mode);

		if (next < 0)
			return op_error_from_errno(
				errno, "cannot make or enter %s%s", inside.bytes + 1,
				errno == ENOTDIR ? " (links are not followed)" : "");
		op_close(&at);
		at = next;
		*slash = '/';
	}
	if (!*part)
		return op_error_create(OP_ERROR_INVALID, "'%s' names no file", path);
	place->name = strdup(part);
	place->folder = op_steal_fd(&at);
	return place->name ? NULL : op_error_no_memory();
}

/* A log that an older database left would be applied to the new one. */
static struct op_error *remove_database_log(const struct cli_output_place *place)
{
	if (strcmp(place->name, OP_DATABASE_FILE) != 0)
		return NULL;
	OP_TRY(op_file_remove_tree(place->folder, OP_DATABASE_FILE "-wal"));
	return op_file_remove_tree(place->folder, OP_DATABASE_FILE "-shm");
}

static struct op_error *publish(int drafts, const struct cli_output_place *place,
				const char *folder_path)
{
	OP_AUTO_CLOSE int fd = -1;
	struct stat made, old;

	OP_TRY(op_file_open_regular(drafts, place->name, &fd));
	if (fstat(fd, &made) < 0)
		return op_error_from_errno(errno, "cannot write to %s", folder_path);
	if (fstatat(place->folder, place->name, &old, 0) == 0)
		made.st_mode &= old.st_mode | S_IRWXU;
	fchmod(fd, made.st_mode & pp_inputs_output_permissions());
	cli_output_give_to_invoker(fd);
	OP_TRY(remove_database_log(place));
	if (renameat(drafts, place->name, place->folder, place->name) < 0)
		return op_error_from_errno(errno, "cannot write %s/%s", folder_path, place->name);
	return NULL;
}

struct op_error *pp_output_tree_make(const struct cli_output_place *place, const char *folder_path,
				     pp_file_maker *make, const void *state)
{
	char name[32];
	struct stat status;

	snprintf(name, sizeof(name), ".opscope-%d", (int)getpid());
	OP_TRY(op_file_remove_tree(place->folder, name));

	OP_AUTO_FREE char *drafts_path = op_text_format("%s/%s", folder_path, name);
	OP_AUTO_CLOSE int drafts = cli_output_enter(place->folder, name, S_IRWXU);

	if (!drafts_path)
		return op_error_no_memory();
	if (drafts < 0 || fstat(drafts, &status) < 0)
		return op_error_from_errno(errno, "cannot write to %s", folder_path);

	/* The owner of a folder above could swap a name on the path, but not the descriptor. */
	struct op_open_folder pinned = op_layout_open_folder(drafts);
	struct op_error *error = make(
		state, access(pinned.path, F_OK) == 0 ? pinned.path : drafts_path, place->name);

	error = error ? op_error_prefix(error, "cannot write to %s", folder_path) :
			publish(drafts, place, folder_path);
	op_error_destroy(op_file_remove_tree(place->folder, name));
	return error;
}
