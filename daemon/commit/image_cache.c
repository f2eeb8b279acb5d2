// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/commit/image_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "cli/message.h"
#include "daemon/commit/rotation.h"
#include "daemon/system/broker.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/safe_path.h"
#include "libop/base/text.h"
#include "libop/store/profile.h"

#define BYTES_PER_SAMPLE (UINT64_C(8) << 10)
/* A user's file of up to this size is copied at its first sample, before it can be overwritten. */
#define SMALL_FILE (UINT64_C(1) << 20)
/* A system that keeps replacing its programs must not make the table grow without end. */
#define MOST_IMAGES 4096
#define LARGEST_SYSTEM_COPY (UINT64_C(4) << 20)
#define LARGEST_UNEARNED_COPY (UINT64_C(4) << 20)
#define MOST_EARLY_BYTES (UINT64_C(64) << 20)
#define ROOM_FOR_SAMPLES (UINT64_C(16) << 20)
/* A copy is made before the session knows of its image. */
#define UNCOMMITTED_NS (60 * OP_NS_PER_SECOND)

/* The samples of all images with one copy and size, so that a program's short runs add up. */
struct image_use {
	uint64_t key;
	uint64_t samples;
	enum {
		COPY_UNDECIDED,
		COPY_KEPT,
		COPY_RULED_OUT
	} copy;
};

void image_cache_init(struct image_cache *cache, const struct session_dir *dir,
		      struct op_store_limits limits)
{
	*cache =
		(struct image_cache){ dir, retention_cache_bytes(limits), .may_evict = limits.bytes,
				      /* File times run up to a tick behind the clock. */
				      .opened_ns = op_clock_ns(CLOCK_REALTIME) - OP_NS_PER_SECOND };
	cache->uses = OP_TABLE_INIT_KEYED(struct image_use, key);
}

void image_cache_deinit(struct image_cache *cache)
{
	op_vector_for_each(copy, &cache->temporary)
		unlinkat(cache->dir->images, copy->name, 0);
	op_vector_deinit(&cache->temporary);
	op_table_deinit(&cache->uses);
	free(cache->program);
}

static bool next_file(DIR *listing, const char **name, struct stat *status)
{
	while ((*name = op_safe_path_next(listing)))
		if (fstatat(dirfd(listing), *name, status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(status->st_mode))
			return true;
	return false;
}

static void measure(struct image_cache *cache)
{
	OP_AUTO(closedir) DIR *copies = op_safe_path_list(cache->dir->images);
	struct stat status;

	cache->bytes = 0;
	for (const char *name; next_file(copies, &name, &status);)
		cache->bytes += (uint64_t)status.st_size;
}

static struct op_error *add_copies_of(const struct session_dir *dir, const char *session,
				      struct op_string_pool *needed)
{
	OP_SCOPED(op_string_pool_deinit) struct op_string_pool identities = { 0 };
	struct stat status;
	uint32_t id;

	/* A session that is only linked here needs its copies too. */
	OP_AUTO_CLOSE int folder = openat(dir->samples, session, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if ((folder < 0 || fstatat(folder, OP_DATABASE_FILE, &status, AT_SYMLINK_NOFOLLOW) < 0) &&
	    (errno == ENOENT || errno == ENOTDIR))
		return NULL;
	OP_TRY(op_store_list_identities(op_layout_open_folder(folder).path, &identities));
	for (uint32_t i = 0; i < op_string_pool_count(&identities); i++) {
		OP_AUTO_FREE char *path = NULL;

		OP_TRY(op_layout_cached_image(dir->path, op_string_pool_text(&identities, i),
					      &path));
		OP_TRY(op_string_pool_add(needed, op_file_base_name(path), &id));
	}
	return NULL;
}

struct spare_copy {
	uint64_t used_ns;
	uint64_t size;
	uint32_t name;
};

static int open_copy(const struct session_dir *dir, const char *name)
{
	return openat(dir->images, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

/* A program that is still mapped holds a lock on its copy, since its file may be gone by now. */
static bool remove_unless_mapped(const struct session_dir *dir, const char *name)
{
	OP_AUTO_CLOSE int fd = open_copy(dir, name);

	return (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
	       unlinkat(dir->images, name, 0) == 0;
}

/* Frees `bytes`, the longest unused copy first. `evicts_own` includes the recorded session's. */
static struct op_error *prune(const struct session_dir *dir, int64_t before_ns, bool evicts_own,
			      uint64_t bytes)
{
	OP_SCOPED(op_string_pool_deinit) struct op_string_pool names = { 0 };
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct spare_copy) spare = { 0 };
	OP_AUTO(closedir) DIR *sessions = op_safe_path_list(dir->samples);
	OP_AUTO(closedir) DIR *copies = op_safe_path_list(dir->images);
	struct stat status;
	uint32_t id;

	for (const char *name; (name = op_safe_path_next(sessions));) {
		if (strcmp(name, dir->session) == 0 ? evicts_own : rotation_is_displaced(name))
			continue;

		struct op_error *error = add_copies_of(dir, name, &names);

		if (error)
			return op_error_prefix(error, "session:%s", name);
	}

	size_t needed_count = op_string_pool_count(&names);

	for (const char *name; sessions && next_file(copies, &name, &status);) {
		/* Not the change time, which each of root's recorders renews. */
		int64_t used_ns = op_timespec_ns(status.st_mtim);
		char identity[NAME_MAX + 1];

		snprintf(identity, sizeof(identity), "%.*s",
			 (int)(strchrnul(name, OP_PATH_MARK) - name), name);
		OP_TRY(op_string_pool_add(&names, identity, &id));
		if (!is_name_of_cached_image(name) || id < needed_count || used_ns >= before_ns)
			continue;
		OP_TRY(op_string_pool_add(&names, name, &id));
		OP_TRY(op_vector_push(&spare, (struct spare_copy){ (uint64_t)OP_MAX(used_ns, 0),
								   (uint64_t)status.st_size, id }));
	}
	op_vector_sort(&spare, op_compare_keys);
	op_vector_for_each(copy, &spare)
		if (bytes && remove_unless_mapped(dir, op_string_pool_text(&names, copy->name)))
			bytes -= OP_MIN(bytes, copy->size);
	return NULL;
}

struct op_error *image_cache_prune(const struct session_dir *dir, int64_t before_ns)
{
	return prune(dir, before_ns, false, UINT64_MAX);
}

struct op_error *image_cache_evict(struct image_cache *cache, uint64_t bytes)
{
	if (!cache->dir || cache->keeps_everything)
		return NULL;
	OP_TRY(prune(cache->dir, cache->opened_ns, false, bytes));
	measure(cache);
	return NULL;
}

/* How much has to go before a copy of that size fits, both in the limit and on the disk. */
static uint64_t excess_with(const struct image_cache *cache, uint64_t size)
{
	struct disk_room room = retention_disk_room(cache->dir->images);
	uint64_t needed = size + room.reserve + ROOM_FOR_SAMPLES;
	uint64_t total = cache->bytes + size;

	return OP_MAX(total > cache->limit ? total - cache->limit : 0,
		      needed > room.free ? needed - room.free : 0);
}

static struct op_error *make_room(struct image_cache *cache, uint64_t size)
{
	uint64_t excess = excess_with(cache, size);

	if (excess && !cache->is_full && size <= cache->limit) {
		cache->is_full = true;
		OP_TRY(image_cache_evict(cache, excess));
		excess = excess_with(cache, size);
		cache->is_full = excess;
	}
	if (cache->bytes + size > cache->limit)
		return op_error_create(
			OP_ERROR_SYSTEM,
			"%s/" OP_IMAGES_FOLDER
			" would pass its limit of %s; %sremove the sessions that you no longer need",
			cache->dir->path, retention_size_text(cache->limit).text,
			cache->may_evict ? "raise --max-size, or " : "");
	return excess ? op_error_create(OP_ERROR_SYSTEM, "the disk is nearly full") : NULL;
}

/* The entry is valid until the next call. NULL means no memory. */
static struct image_use *find_use(struct image_cache *cache, const struct named_image *named)
{
	OP_AUTO_FREE char *path = NULL;

	if (!op_succeeds(named_image_copy_path(named, cache->dir, &path)))
		return NULL;

	uint64_t key = op_hash_bytes(path, strlen(path)) + named->image->size;

	if (cache->uses.count == MOST_IMAGES && !op_table_find(&cache->uses, &key))
		op_table_deinit(&cache->uses);
	return op_table_insert(&cache->uses, &key, NULL);
}

/* Adds the samples to the stack's parent, and to its image if the parent is in another. */
static void pass_outwards(const struct slice *slice, const struct slice_stack *stack,
			  uint64_t samples, uint64_t *by_stack, uint64_t *by_image)
{
	const struct slice_stack *caller = slice_parent(slice, stack);

	by_stack[stack->parent] += samples;
	if (!caller || caller->image != stack->image)
		by_image[stack->image] += samples;
}

/* A sample counts for each image in its stack. */
static struct op_error *count_samples(struct image_cache *cache, const struct slice *slice)
{
	OP_AUTO_FREE uint64_t *by_stack =
		calloc(OP_STACK_ROOTS + slice->callers.count, sizeof(*by_stack));
	OP_AUTO_FREE uint64_t *by_image = calloc(slice->images.count + 1, sizeof(*by_image));
	uint64_t total = 0;

	if (!by_stack || !by_image)
		return op_error_no_memory();
	slice_for_each_count(count, slice) {
		pass_outwards(slice, &count->stack, count->samples, by_stack, by_image);
		total += count->samples;
	}
	/* A parent has the lower number, so each caller has its callees' samples by its turn. */
	for (size_t i = slice->callers.count; i-- > 0;)
		pass_outwards(slice, op_table_at(&slice->callers, i), by_stack[OP_STACK_ROOTS + i],
			      by_stack, by_image);
	cache->total_samples += total;
	for (size_t i = 0; i < slice->images.count; i++) {
		const struct named_image *named = named_image_of(slice->images.items[i]);

		if (!named->loaded.segment_count)
			continue;

		struct image_use *use = find_use(cache, named);

		if (!use)
			return op_error_no_memory();
		/* A stack that leaves an image and comes back has counted twice. */
		use->samples += OP_MIN(by_image[i], total);
	}
	return NULL;
}

/* Whether the path is in a folder that a package manager fills. */
static bool is_system_file(const struct image *image)
{
	static const char *const folders[] = { "/usr/",	   "/lib/", "/lib32/", "/lib64/",
					       "/libx32/", "/bin/", "/sbin/" };

	/* Containers commonly build in /usr/src/app. */
	if (op_text_after(image->path, "/usr/local/") || op_text_after(image->path, "/usr/src/"))
		return false;
	for (size_t i = 0; i < OP_COUNT_OF(folders); i++)
		if (op_text_after(image->path, folders[i]))
			return true;
	return false;
}

static bool earns_copy(const struct image_cache *cache, const struct image_use *use,
		       const struct image *image)
{
	const char *program = cache->program;

	if (image->size / BYTES_PER_SAMPLE < use->samples ||
	    (program && strcmp(program, image->path) == 0))
		return true;
	if (is_system_file(image))
		return false;
	/* What a command spends 1% of its samples in is its user's work, even behind a script. */
	return image->size <= SMALL_FILE ||
	       (cache->has_target && use->samples > cache->total_samples / 100);
}

/* Opens the file at the image's path, if that is still the one that was sampled. Or returns -1. */
static int open_again(const struct image *image)
{
	OP_AUTO_CLOSE int fd = -1;

	if (op_succeeds(broker_image(image->path, &fd)) && image_is_unchanged(image, fd))
		return op_steal_fd(&fd);
	return -1;
}

static struct op_error *keep(struct image_cache *cache, const struct named_image *named,
			     const char *name, bool *is_kept)
{
	const struct session_dir *dir = cache->dir;
	struct stat status;

	/* Of two files with one build id, the larger is the one that was not stripped. */
	*is_kept = fstatat(dir->images, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		   S_ISREG(status.st_mode) && (uint64_t)status.st_size >= named->image->size;
	if (*is_kept) {
		utimensat(dir->images, name, NULL, AT_SYMLINK_NOFOLLOW);
		return NULL;
	}

	OP_AUTO_CLOSE int reopened = named->fd < 0 ? open_again(named->image) : -1;
	int original = named->fd < 0 ? reopened : named->fd;

	if (fstat(original, &status) < 0)
		return NULL;
	/* A large file of the system's can be had again from its package. */
	if (!cache->keeps_everything && is_system_file(named->image) &&
	    image_is_at_its_path(named->image, &status) &&
	    (named->image->size > LARGEST_SYSTEM_COPY || cache->bytes > cache->limit / 4))
		return NULL;
	OP_TRY(make_room(cache, named->image->size));
	OP_TRY(image_copy_write(dir, named->image, original, &status, name));
	cache->bytes += named->image->size;
	*is_kept = true;
	return NULL;
}

/* A copy that was there before may be another session's, so it stays. */
static struct op_error *keep_temporarily(struct image_cache *cache, const struct named_image *named,
					 const char *name)
{
	struct temporary_copy copy = { .size = named->image->size };
	bool is_new = faccessat(cache->dir->images, name, F_OK, 0) < 0;
	bool is_kept;

	snprintf(copy.name, sizeof(copy.name), "%s", name);
	OP_TRY(keep(cache, named, name, &is_kept));
	return is_new && is_kept ? op_vector_push(&cache->temporary, copy) : NULL;
}

/* Decides on a copy of the image, and makes it. With `is_due`, few samples are enough. */
static struct op_error *settle(struct image_cache *cache, struct named_image *named,
			       struct image_use *use, bool is_due)
{
	bool is_earned = cache->keeps_everything || earns_copy(cache, use, named->image);
	bool decides = use->copy == COPY_UNDECIDED && (is_due || is_earned);
	bool locks = cache->images_expire && named->copy_fd < 0;
	OP_AUTO_FREE char *path = NULL;

	if (!decides && !(locks && use->copy == COPY_KEPT))
		return NULL;
	OP_TRY(named_image_copy_path(named, cache->dir, &path));

	const char *name = op_file_base_name(path);
	bool is_kept = !decides;

	use->copy = COPY_RULED_OUT;
	if (!is_name_of_cached_image(name))
		return NULL;
	/* Until a large image has earned its copy, a temporary one serves for its names. */
	if (decides && !is_earned && named->image->size > LARGEST_UNEARNED_COPY) {
		use->copy = COPY_UNDECIDED;
		return keep_temporarily(cache, named, name);
	}
	op_vector_keep_if(copy, &cache->temporary, strcmp(copy->name, name) != 0);
	if (decides)
		OP_TRY(keep(cache, named, name, &is_kept));
	if (!is_kept)
		return NULL;
	use->copy = COPY_KEPT;
	if (cache->images_expire) {
		op_close(&named->copy_fd);
		named->copy_fd = open_copy(cache->dir, name);
		flock(named->copy_fd, LOCK_SH | LOCK_NB);
	}
	return NULL;
}

static bool offer(struct image_cache *cache, struct named_image *named, bool is_due)
{
	if (!cache->dir || cache->dir->images < 0 || !named->loaded.segment_count)
		return false;

	struct image_use *use = find_use(cache, named);
	OP_AUTO(op_error_destroy)
	struct op_error *error = use ? settle(cache, named, use, is_due) : op_error_no_memory();

	if (error && !cache->has_warned)
		cli_warn("no copy of %s is kept, and others may be missing too: %s",
			 named->image->path, error->message);
	cache->has_warned |= error != NULL;
	return use && use->copy == COPY_UNDECIDED;
}

/* A script may overwrite a program as soon as that has ended, before its samples are counted. */
static void copy_early(struct image_cache *cache, const struct named_image *named)
{
	OP_AUTO_FREE char *path = NULL;
	uint64_t bytes = named->image->size;

	op_vector_for_each(copy, &cache->temporary)
		bytes += copy->size;
	if (cache->has_target && !is_system_file(named->image) &&
	    bytes <= OP_MIN(MOST_EARLY_BYTES, cache->limit / 4) &&
	    !excess_with(cache, named->image->size) &&
	    op_succeeds(named_image_copy_path(named, cache->dir, &path)) &&
	    is_name_of_cached_image(op_file_base_name(path)))
		op_error_destroy(keep_temporarily(cache, named, op_file_base_name(path)));
}

bool image_cache_offer(struct image_cache *cache, struct named_image *named)
{
	bool is_undecided = offer(cache, named, false);

	if (is_undecided)
		copy_early(cache, named);
	return is_undecided;
}

/* A file that is deleted or in a container cannot be opened again: keep it open, or copy it now. */
static bool keeps_open(struct image_cache *cache, struct named_image *named)
{
	if (named->keeps_fd)
		return true;

	OP_AUTO_CLOSE int again = open_again(named->image);

	if (again < 0 && !cache->images_expire)
		offer(cache, named, true);
	named->keeps_fd = again < 0 && cache->images_expire;
	return named->keeps_fd;
}

struct op_error *image_cache_follow(struct image_cache *cache, const struct slice *slice)
{
	if (!cache->dir)
		return NULL;
	OP_TRY(count_samples(cache, slice));
	op_vector_for_each(each, &slice->images) {
		struct named_image *named = named_image_of(*each);
		bool is_undecided = offer(cache, named, false);

		/* The kernel's descriptor is not a file to copy. */
		if (named->loaded.segment_count && named->fd >= 0 &&
		    !(is_undecided && keeps_open(cache, named)))
			op_close(&named->fd);
	}
	return NULL;
}

/* Copies may have been removed, so each image is to be looked at again. */
static void start_over(struct image_cache *cache)
{
	measure(cache);
	op_table_for_each(struct image_use, use, &cache->uses)
		use->copy = COPY_UNDECIDED;
	op_vector_keep_if(copy, &cache->temporary,
			  faccessat(cache->dir->images, copy->name, F_OK, 0) == 0);
}

void image_cache_let_go(struct image_cache *cache)
{
	if (!cache->dir)
		return;
	op_error_destroy(
		image_cache_prune(cache->dir, op_clock_ns(CLOCK_REALTIME) - UNCOMMITTED_NS));
	start_over(cache);
	cache->has_warned = false;
}

void image_cache_take_stock(struct image_cache *cache)
{
	if (!cache->dir)
		return;
	start_over(cache);
	cache->is_full = false;

	uint64_t before = cache->bytes;

	if (!cache->may_evict || before <= cache->limit)
		return;
	op_error_destroy(prune(cache->dir, INT64_MAX, false, before - cache->limit));
	measure(cache);
	if (cache->bytes > cache->limit)
		op_error_destroy(prune(cache->dir, INT64_MAX, true, cache->bytes - cache->limit));
	measure(cache);
	if (cache->bytes < before)
		cli_note(
			"%" PRIu64
			" KB of copied images were dropped, as --max-size asked; raise it to keep more",
			(before - cache->bytes) >> 10);
}
