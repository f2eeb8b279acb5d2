// SPDX-License-Identifier: LGPL-2.1-or-later
#include <errno.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/base/safe_path.h"
#include "libop/events/directory.h"

static int compare_names(const void *a, const void *b)
{
	return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

struct op_error *op_directory_names(struct op_arena *arena, op_names *names,
				    const char *path_format, ...)
{
	OP_AUTO_BUFFER struct op_buffer path = { 0 };
	va_list arguments;

	va_start(arguments, path_format);
	op_buffer_vprintf(&path, path_format, arguments);
	va_end(arguments);
	OP_TRY(op_buffer_check(&path));

	OP_AUTO(closedir) DIR *stream = opendir(op_buffer_text(&path));

	for (const char *entry; (entry = op_safe_path_next(stream));) {
		if (entry[0] == '.')
			continue;

		const char *name = op_arena_strdup(arena, entry);

		OP_TRY(name ? op_vector_push(names, name) : op_error_no_memory());
	}
	op_vector_sort(names, compare_names);
	return NULL;
}

static bool holds_events(const char *directory, const char *below)
{
	OP_AUTO_FREE char *path = op_text_format("%s/%s/events", directory, below);
	struct stat status;

	return path && stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

static struct op_error *add_if_type(const char *directory, const char *type, struct op_arena *arena,
				    op_names *types)
{
	if (!holds_events(directory, type))
		return NULL;
	op_vector_for_each(known, types)
		if (strcmp(*known, type) == 0)
			return NULL;

	const char *kept = op_arena_strdup(arena, type);

	return kept ? op_vector_push(types, kept) : op_error_no_memory();
}

struct op_error *op_directory_cpu_types(const char *directory, struct op_arena *arena,
					op_names *types)
{
	OP_SCOPED(op_vector_deinit) op_names architectures = { 0 };

	OP_TRY(op_directory_names(arena, &architectures, "%s", directory));
	op_vector_for_each(architecture, &architectures) {
		OP_SCOPED(op_vector_deinit) op_names cpus = { 0 };

		OP_TRY(op_directory_names(arena, &cpus, "%s/%s", directory, *architecture));
		OP_TRY(add_if_type(directory, *architecture, arena, types));
		op_vector_for_each(cpu, &cpus) {
			OP_AUTO_FREE char *type = op_text_format("%s/%s", *architecture, *cpu);

			OP_TRY(type ? add_if_type(directory, type, arena, types) :
				      op_error_no_memory());
		}
	}
	return NULL;
}

/* A CPU type is the last two parts of its path, and its includes start from what is before them. */
static struct op_error *check_type(const char *directory, const char *below,
				   struct op_reviewer *reviewer)
{
	OP_SCOPED(op_arena_deinit) struct op_arena arena = { 0 };
	OP_SCOPED(op_vector_deinit) op_definitions definitions = { 0 };
	OP_AUTO_FREE char *root = op_text_format("/%s%s%s", directory, *below ? "/" : "", below);
	struct op_event_files files = { .count = 1, .arena = &arena, .reviewer = reviewer };

	if (!root)
		return op_error_no_memory();

	const char *last = strrchr(root, '/');
	char *cut = last > root ? memrchr(root, '/', (size_t)(last - root)) : root;

	*cut = '\0';
	files.directories[0] = cut > root ? root + 1 : root;
	OP_TRY(op_event_files_add_shipped(&files));
	/* A file that cannot be read at all is one more problem, and the check goes on. */
	OP_TRY(op_reviewer_take(reviewer, op_definitions_read(&files, cut + 1, &definitions)));
	reviewer->checked(reviewer, cut + 1, definitions.count);
	return NULL;
}

struct op_error *op_directory_check(const char *directory, struct op_reviewer *reviewer)
{
	OP_SCOPED(op_arena_deinit) struct op_arena arena = { 0 };
	OP_SCOPED(op_vector_deinit) op_names types = { 0 };
	OP_SCOPED(op_vector_deinit) op_cpu_type_list rules = { 0 };
	OP_AUTO_FREE char *absolute = realpath(directory, NULL);

	if (!absolute || access(absolute, R_OK | X_OK) < 0)
		return op_error_from_errno(errno, "cannot read the directory %s", directory);
	if (holds_events(absolute, ""))
		return check_type(absolute, "", reviewer);

	struct op_event_files files = { { absolute }, 1, &arena, reviewer };

	OP_TRY(op_reviewer_take(reviewer, op_cpu_types_read(&files, &rules)));
	OP_TRY(op_directory_cpu_types(absolute, &arena, &types));
	if (!types.count && !rules.count)
		return op_error_create(OP_ERROR_NOT_FOUND,
				       "%s holds no files to check; they are named ARCH/CPU/events",
				       directory);
	op_vector_for_each(type, &types)
		OP_TRY(check_type(absolute, *type, reviewer));
	return NULL;
}
