// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/process/image_set.h"

#include <elf.h>
#include <string.h>
#include <sys/auxv.h>

#include "libop/base/clock.h"
#include "libop/base/text.h"

struct key {
	uint64_t kind;
	uint64_t path_hash;
	/* A file's device, inode, size and times, or whatever else tells two of a kind apart. */
	uint64_t details[5];
};

struct entry {
	struct key key;
	struct image *image;
};

/* A file as a mapping describes it, and the version that was last opened for such a mapping. */
struct opened {
	struct key file;
	struct key version;
};

void image_set_init(struct image_set *set)
{
	set->images = OP_TABLE_INIT_KEYED(struct entry, key);
	set->opened = OP_TABLE_INIT_KEYED(struct opened, file);
}

void image_set_deinit(struct image_set *set)
{
	op_table_for_each(struct entry, entry, &set->images)
		image_release(entry->image);
	op_table_deinit(&set->images);
	op_table_deinit(&set->opened);
}

static struct key with_path(struct key key, const char *path)
{
	key.path_hash = op_hash_bytes(path, strlen(path));
	return key;
}

static struct op_error *intern(struct image_set *set, struct key key, const char *path,
			       struct image **image, bool *is_new)
{
	key = with_path(key, path);

	struct entry *entry = op_table_insert(&set->images, &key, is_new);

	if (!entry)
		return op_error_no_memory();
	if (!entry->image) {
		struct op_error *error =
			image_create((enum op_image_kind)key.kind, path, &entry->image);

		if (error) {
			op_table_remove(&set->images, entry);
			return error;
		}
	}
	*image = entry->image;
	return NULL;
}

static void attach(const struct image_set *set, struct image *image, int fd,
		   const struct stat *status)
{
	image_attach_file(image, fd, status);
	if (set->keeps_code)
		image_keep_code(image, fd, status);
}

static bool starts_as_elf(int fd)
{
	char magic[SELFMAG];

	return pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* Every process maps the same libraries, and asking the opener costs many times an fstat(). */
static struct image *find_still_open(const struct image_set *set, const struct key *file,
				     int64_t mapped_ns)
{
	const struct opened *opened = op_table_find(&set->opened, file);
	const struct entry *entry = opened ? op_table_find(&set->images, &opened->version) : NULL;
	struct stat status;

	if (!entry || entry->image->code_fd < 0 || fstat(entry->image->code_fd, &status) < 0 ||
	    image_file_version(&status) != entry->image->code_key ||
	    broker_was_rewritten(&status, mapped_ns))
		return NULL;
	return entry->image;
}

static struct op_error *remember_opened(struct image_set *set, const struct key *file,
					struct key version)
{
	struct opened *opened = op_table_insert(&set->opened, file, NULL);

	if (!opened)
		return op_error_no_memory();
	opened->version = version;
	return NULL;
}

struct op_error *image_set_file(struct image_set *set, const struct mapped_file *file,
				struct image **image)
{
	const struct key as_mapped = with_path(
		(struct key){ OP_IMAGE_FILE, 0, { file->device, file->inode, file->generation } },
		file->path);

	*image = find_still_open(set, &as_mapped, file->mapped_ns);
	if (*image)
		return NULL;

	OP_AUTO_CLOSE int fd = -1;
	struct mapped_status status;
	OP_AUTO(op_error_destroy) struct op_error *trouble = broker_mapped_file(file, &fd, &status);
	struct key key = as_mapped;
	bool is_new;

	if (!trouble) {
		key.details[2] = (uint64_t)status.file.st_size;
		key.details[3] = (uint64_t)op_timespec_ns(status.file.st_mtim);
		key.details[4] = (uint64_t)op_timespec_ns(status.file.st_ctim);
		if (set->keeps_code && status.is_on_plain_disk)
			OP_TRY(remember_opened(set, &as_mapped, key));
	}
	OP_TRY(intern(set, key, file->path, image, &is_new));
	if (!is_new)
		return NULL;
	(*image)->is_missing = trouble;
	(*image)->is_elf = !trouble && starts_as_elf(fd);
	if (trouble)
		(*image)->trouble = op_steal(trouble);
	else
		attach(set, *image, op_steal_fd(&fd), &status.file);
	return NULL;
}

struct op_error *image_set_anonymous(struct image_set *set, const char *label, uint32_t tgid,
				     int64_t birth_ns, struct image **image)
{
	bool is_new;

	OP_TRY(intern(set, (struct key){ OP_IMAGE_ANONYMOUS, 0, { tgid, (uint64_t)birth_ns } },
		      *label ? label : "anon", image, &is_new));
	if (is_new) {
		(*image)->tgid = tgid;
		(*image)->may_be_jit = *label != '[' || op_text_after(label, "[anon");
		(*image)->mtime_ns = birth_ns;
	}
	return NULL;
}

struct op_error *image_set_vdso(struct image_set *set, uint64_t start, uint32_t tid,
				struct image **image)
{
	/* 32-bit programs on a 64-bit kernel have another vdso. */
	uint64_t own_start = getauxval(AT_SYSINFO_EHDR);
	bool is_ours = tid && (start >> 32 != 0) == (own_start >> 32 != 0);
	struct stat status;
	bool is_new;
	int fd;

	OP_TRY(intern(set, (struct key){ OP_IMAGE_VDSO, 0, { is_ours } }, "[vdso]", image,
		      &is_new));
	if (is_new && tid &&
	    op_succeeds(is_ours ? broker_own_vdso(&fd, &status) :
				  broker_vdso_of(tid, &fd, &status)))
		attach(set, *image, fd, &status);
	return NULL;
}

struct op_error *image_set_label(struct image_set *set, enum op_image_kind kind, const char *label,
				 struct image **image)
{
	return intern(set, (struct key){ .kind = kind }, label, image, NULL);
}

void image_set_sweep(struct image_set *set)
{
	for (size_t i = set->images.count; i-- > 0;) {
		struct entry *entry = op_table_at(&set->images, i);

		if (entry->image->references == 1) {
			image_release(entry->image);
			op_table_remove(&set->images, entry);
		}
	}
	for (size_t i = set->opened.count; i-- > 0;) {
		struct opened *opened = op_table_at(&set->opened, i);

		if (!op_table_find(&set->images, &opened->version))
			op_table_remove(&set->opened, opened);
	}
}
