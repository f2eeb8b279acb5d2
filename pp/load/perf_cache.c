// SPDX-License-Identifier: GPL-2.0-or-later
/* Keeps the latest conversions of perf.data files, so that only a file's first report waits. */
#include "pp/load/perf_data.h"

#include <errno.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/safe_path.h"

#define MOST_KEPT 16
/* A conversion that was used since then may be in use still, or not be finished. */
#define RECENT_NS (3600 * OP_NS_PER_SECOND)
/* In a conversion: the stamps of the paths that it looked at in vain, and then those paths. */
#define MISSING_FILE "missing"
#define LARGEST_MISSING ((size_t)64 << 20)
#define STAMP_SIZE 17
#define DRAFT_PREFIX ".new-"

/* A folder that is yet to be made may lie in one of root's, such as /tmp, but in no other user's.
 */
static bool is_ours(const char *path)
{
	OP_AUTO_FREE char *above = path && *path == '/' ? strdup(path) : NULL;
	struct stat status;

	if (above && stat(above, &status) == 0)
		return status.st_uid == geteuid();
	for (char *slash; above && (slash = strrchr(above, '/'));) {
		*slash = '\0';
		if (stat(*above ? above : "/", &status) == 0)
			return status.st_uid == geteuid() || !status.st_uid;
	}
	return false;
}

/* sudo can leave the variables as they were, and root must not write into that user's home. */
static struct op_error *make_cache(char **result)
{
	const char *chosen = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
	const struct passwd *account = is_ours(home) ? NULL : getpwuid(geteuid());
	OP_AUTO_FREE char *path = is_ours(chosen) ? op_text_format("%s/opscope/perf", chosen) :
						    op_text_format("%s/.cache/opscope/perf",
								   account ? account->pw_dir :
								   home	   ? home :
									     "");
	struct op_error *error = path ? op_file_make_directories(path, 0700) : op_error_no_memory();

	if (!error && access(path, W_OK) < 0)
		error = op_error_from_errno(errno, "cannot write to %s", path);
	if (error)
		return op_error_advise(
			error,
			"set XDG_CACHE_HOME to a folder of yours, or convert the file with 'opimport -o DIR'");
	*result = op_steal(path);
	return NULL;
}

/* Appends what changes when another file is at the path. */
static void stamp(struct op_buffer *stamps, const char *path)
{
	struct stat status;

	if (path && stat(path, &status) == 0)
		op_buffer_printf(stamps, "%ju %ju %jd %" PRId64, (uintmax_t)status.st_dev,
				 (uintmax_t)status.st_ino, (intmax_t)status.st_size,
				 op_timespec_ns(status.st_mtim));
	op_buffer_append_text(stamps, "\n");
}

static void stamp_place(struct op_buffer *stamps, const char *path)
{
	OP_AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;

	op_buffer_printf(stamps, "%s\n", real ? real : "");
}

/* A hash of all that the conversion is made from. */
static struct op_error *find_key(const char *input, const struct pp_search *search, uint64_t *key)
{
	OP_SCOPED(pp_list_deinit) struct pp_list archives = { 0 };
	OP_AUTO_BUFFER struct op_buffer stamps = { 0 };
	OP_AUTO_FREE char *inner = op_text_format("%s/data", input);
	const char *servers = getenv("DEBUGINFOD_URLS");

	stamp(&stamps, input);
	stamp(&stamps, inner);
	stamp(&stamps, search->vmlinux);
	stamp(&stamps, search->kallsyms);
	OP_TRY(pp_perf_archives(input, search, &archives));
	op_vector_for_each(archive, &archives.words)
		stamp(&stamps, *archive);
	stamp_place(&stamps, search->root);
	op_vector_for_each(place, &search->image_path.words)
		stamp_place(&stamps, *place);
	op_buffer_printf(&stamps, PACKAGE_VERSION " %s", servers ? servers : "");
	OP_TRY(op_buffer_check(&stamps));
	*key = op_hash_bytes(stamps.bytes, stamps.size);
	return NULL;
}

static void stamp_missing(struct op_cursor paths, char hash[STAMP_SIZE])
{
	OP_AUTO_BUFFER struct op_buffer stamps = { 0 };

	while (op_cursor_left(&paths))
		stamp(&stamps, op_cursor_string(&paths));
	snprintf(hash, STAMP_SIZE, "%016" PRIx64,
		 op_hash_bytes(op_buffer_text(&stamps), stamps.size));
}

/* A file that the user has fetched since then would give more names, and longer stacks. */
static bool is_up_to_date(const char *directory)
{
	OP_AUTO_FREE char *path = op_text_format("%s/" MISSING_FILE, directory);
	OP_AUTO_BUFFER struct op_buffer content = { 0 };
	char now[STAMP_SIZE];

	if (!path || !op_succeeds(op_file_read(AT_FDCWD, path, LARGEST_MISSING, &content)))
		return false;

	struct op_cursor fields = op_cursor_over(content.bytes, content.size, false);
	const char *then = op_cursor_string(&fields);

	stamp_missing(fields, now);
	return !strcmp(now, then);
}

static struct op_error *write_missing(const struct pp_conversion *conversion)
{
	OP_AUTO_FREE char *path = op_text_format("%s/" MISSING_FILE, conversion->directory);
	OP_AUTO_BUFFER struct op_buffer kept = { 0 }, content = { 0 };
	struct op_cursor paths =
		op_cursor_over(conversion->missing.bytes, conversion->missing.size, false);
	char hash[STAMP_SIZE];

	while (op_cursor_left(&paths)) {
		const char *each = op_cursor_string(&paths);

		if (!op_text_after(each, conversion->directory))
			op_buffer_append_string(&kept, each);
	}
	stamp_missing(op_cursor_over(kept.bytes, kept.size, false), hash);
	op_buffer_append_string(&content, hash);
	op_buffer_append(&content, op_buffer_text(&kept), kept.size);
	OP_TRY(path ? op_buffer_check(&content) : op_error_no_memory());
	return op_file_replace(AT_FDCWD, path, 0600, content.bytes, content.size);
}

struct kept {
	uint64_t age_ns;
	const char *name;
};

static struct op_error *evict(const char *cache)
{
	OP_AUTO(closedir) DIR *listing = opendir(cache);
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct kept) all = { 0 };
	OP_SCOPED(op_arena_deinit) struct op_arena names = { 0 };
	int64_t now_ns = op_clock_ns(CLOCK_REALTIME);
	struct stat status;

	for (const char *name; (name = op_safe_path_next(listing));) {
		if (fstatat(dirfd(listing), name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;

		struct kept kept = { .age_ns = (uint64_t)OP_MAX(
					     now_ns - op_timespec_ns(status.st_mtim), 0) };

		OP_TRY(op_arena_keep(&names, name, &kept.name));
		OP_TRY(op_vector_push(&all, kept));
	}
	op_vector_sort(&all, op_compare_keys);
	op_vector_for_each(kept, &all)
		if (kept->age_ns > RECENT_NS &&
		    (kept - all.items >= MOST_KEPT || op_text_after(kept->name, DRAFT_PREFIX)))
			op_error_destroy(op_file_remove_tree(dirfd(listing), kept->name));
	return NULL;
}

/* A conversion appears only whole, so that reports can run side by side, or be interrupted. */
static struct op_error *convert(const char *input, const struct pp_search *search,
				const char *cache, const char *directory)
{
	OP_AUTO_FREE char *draft = op_text_format("%s/" DRAFT_PREFIX "XXXXXX", cache);
	OP_SCOPED(pp_conversion_deinit)
	struct pp_conversion conversion = { input, search, .directory = draft };

	if (!draft || !mkdtemp(draft))
		return op_error_from_errno(errno, "cannot write to %s", cache);

	struct op_error *error = pp_perf_convert(&conversion);

	if (!error)
		error = write_missing(&conversion);
	if (!error && !is_up_to_date(directory)) {
		op_error_destroy(op_file_remove_tree(AT_FDCWD, directory));
		if (rename(draft, directory) < 0 && errno != ENOTEMPTY && errno != EEXIST)
			error = op_error_from_errno(errno, "cannot write to %s", cache);
	}
	op_error_destroy(op_file_remove_tree(AT_FDCWD, draft));
	return error ? error : evict(cache);
}

struct op_error *pp_perf_cached(const char *input, const struct pp_search *search, char **result)
{
	OP_AUTO_FREE char *cache = NULL;
	uint64_t key = 0;

	/* Also where a conversion is at hand, and before any fault of the cache. */
	OP_TRY(pp_perf_require_access(input));
	OP_TRY(make_cache(&cache));
	OP_TRY(find_key(input, search, &key));

	OP_AUTO_FREE char *directory =
		op_text_format("%s/%.100s-%016" PRIx64, cache, op_file_base_name(input), key);

	if (!directory)
		return op_error_no_memory();
	if (is_up_to_date(directory)) {
		utimensat(AT_FDCWD, directory, NULL, 0);
	} else {
		pp_conversion_hold_signals();

		struct op_error *error = convert(input, search, cache, directory);

		pp_conversion_release_signals();
		OP_TRY(error);
	}
	return op_file_absolute_path(directory, result);
}
