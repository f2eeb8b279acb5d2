// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/file.h>
#include <linux/hashtable.h>
#include <linux/slab.h>

#include "cookie.h"
#include "event_buffer.h"
#include "oprofile_abi.h"
#include "run.h"

/* Past this, the file that was sampled longest ago is forgotten, and gets a new cookie if seen. */
#define MAX_COOKIES 16384
#define HASH_BITS_OF_TABLES 10
/* A program that is run again and again keeps its cookie. */
#define UNMAPPED_GRACE (2 * HZ)
#define OTHER_MOUNT_GRACE (10 * HZ)
#define UNSAMPLED_GRACE (300 * HZ)

/* In place of the offset of a co-processor's image. */
#define WHOLE_FILE U64_MAX

struct identity {
	u64 image_offset;
	s64 ctime_seconds;
	u32 ctime_nanoseconds;
	unsigned long inode;
	dev_t device;
	u32 generation;
};

struct op_cookie {
	struct identity identity;
	unsigned long value;
	unsigned int users;
	bool defined;
	/* The name that the process knew; held until the cookie is defined. */
	struct path label;
	/* Held until the reader opens it. */
	struct path file;
	/* While stacks are copied: held until no process maps it. The path keeps its mount. */
	struct inode *watched_inode;
	struct path watched_path;
	unsigned long last_mapped;
	/* When it was last sampled through that mount, and whether through another since. */
	unsigned long last_sampled;
	bool is_sampled_elsewhere;
	struct list_head watched;
	struct hlist_node by_identity;
	struct hlist_node by_value;
	struct list_head by_age;
};

/* The sync lock covers all else; this is for what op_cookie_open() touches: by_value and `file`. */
static DEFINE_SPINLOCK(open_lock);
static DEFINE_HASHTABLE(by_value, HASH_BITS_OF_TABLES);

static DEFINE_HASHTABLE(by_identity, HASH_BITS_OF_TABLES);
static LIST_HEAD(by_age);
static LIST_HEAD(watched);
static unsigned int cookie_count;
static unsigned long last_value;

static void release_path(struct path *path)
{
	path_put(path);
	*path = (struct path){};
}

static void unwatch(struct op_cookie *cookie)
{
	if (!cookie->watched_inode)
		return;
	list_del(&cookie->watched);
	iput(cookie->watched_inode);
	cookie->watched_inode = NULL;
	release_path(&cookie->watched_path);
}

static void destroy(struct op_cookie *cookie)
{
	spin_lock(&open_lock);
	hash_del(&cookie->by_value);
	spin_unlock(&open_lock);
	hash_del(&cookie->by_identity);
	list_del(&cookie->by_age);
	cookie_count--;
	release_path(&cookie->label);
	release_path(&cookie->file);
	unwatch(cookie);
	kfree(cookie);
}

static void forget_oldest(void)
{
	struct op_cookie *cookie;

	list_for_each_entry(cookie, &by_age, by_age) {
		if (!cookie->users) {
			destroy(cookie);
			return;
		}
	}
}

static u32 hash_of(const struct identity *identity)
{
	return identity->inode ^ identity->device ^ identity->ctime_nanoseconds;
}

static void watch(struct op_cookie *cookie, struct file *file)
{
	cookie->last_mapped = jiffies;
	cookie->is_sampled_elsewhere =
		cookie->watched_inode && file->f_path.mnt != cookie->watched_path.mnt;
	if (!cookie->is_sampled_elsewhere)
		cookie->last_sampled = jiffies;
	if (cookie->watched_inode)
		return;
	cookie->watched_inode = file_inode(file);
	ihold(cookie->watched_inode);
	cookie->watched_path = file->f_path;
	path_get(&cookie->watched_path);
	list_add(&cookie->watched, &watched);
}

static struct op_cookie *create(const struct identity *identity, struct file *file)
{
	struct op_cookie *cookie;

	/* Values are never used twice, even where a word has only 32 bits. */
	if (last_value + 1 == OPROFILE_INVALID_COOKIE)
		return NULL;
	cookie = kzalloc(sizeof(*cookie), GFP_KERNEL);
	if (!cookie)
		return NULL;
	if (cookie_count >= MAX_COOKIES)
		forget_oldest();
	cookie->identity = *identity;
	cookie->value = ++last_value;
	cookie->label = *file_user_path(file);
	path_get(&cookie->label);
	cookie->file = file->f_path;
	path_get(&cookie->file);

	cookie_count++;
	list_add_tail(&cookie->by_age, &by_age);
	hash_add(by_identity, &cookie->by_identity, hash_of(identity));
	spin_lock(&open_lock);
	hash_add(by_value, &cookie->by_value, cookie->value);
	spin_unlock(&open_lock);
	return cookie;
}

static struct op_cookie *find(const struct identity *wanted)
{
	struct op_cookie *cookie;

	hash_for_each_possible(by_identity, cookie, by_identity, hash_of(wanted)) {
		const struct identity *identity = &cookie->identity;

		if (identity->inode == wanted->inode && identity->device == wanted->device &&
		    identity->generation == wanted->generation &&
		    identity->image_offset == wanted->image_offset &&
		    identity->ctime_seconds == wanted->ctime_seconds &&
		    identity->ctime_nanoseconds == wanted->ctime_nanoseconds) {
			if (!list_is_last(&cookie->by_age, &by_age))
				list_move_tail(&cookie->by_age, &by_age);
			return cookie;
		}
	}
	return NULL;
}

struct op_cookie *op_cookie_get_unit_image(const struct op_file_version *version, u64 offset)
{
	const struct inode *inode;
	struct identity identity;
	struct op_cookie *cookie;

	if (!version->file)
		return NULL;
	inode = file_inode(version->file);
	identity = (struct identity){
		.image_offset = offset,
		.ctime_seconds = version->ctime_seconds,
		.ctime_nanoseconds = version->ctime_nanoseconds,
		.inode = inode->i_ino,
		.device = inode->i_sb->s_dev,
		.generation = inode->i_generation,
	};
	cookie = find(&identity) ?: create(&identity, version->file);
	if (cookie)
		cookie->users++;
	if (cookie && op_run.stack_size && offset == WHOLE_FILE)
		watch(cookie, version->file);
	fput(version->file);
	return cookie;
}

struct op_cookie *op_cookie_get(const struct op_file_version *version)
{
	return op_cookie_get_unit_image(version, WHOLE_FILE);
}

/* The reader never asks for a cookie that it has not heard of, so that must not keep its file. */
void op_cookie_put(struct op_cookie *cookie)
{
	if (cookie && !--cookie->users && !cookie->defined)
		destroy(cookie);
}

unsigned long op_cookie_value(const struct op_cookie *cookie)
{
	return cookie ? cookie->value : OPROFILE_NO_COOKIE;
}

static const char *format_label(const struct path *path, size_t *length)
{
	static const char deleted[] = " (deleted)";
	static char space[PATH_MAX + sizeof(deleted)];
	const size_t suffix_length = strlen(deleted);
	const char *label = d_path(path, space, sizeof(space));

	if (IS_ERR(label))
		label = "(path too long)";
	*length = strlen(label);
	if (d_unhashed(path->dentry) && *length > suffix_length &&
	    !strcmp(label + *length - suffix_length, deleted))
		*length -= suffix_length;
	return label;
}

static noinline bool write_definition(const struct op_cookie *cookie)
{
	struct oprofile_cookie_def file = {
		.cookie = cookie->value,
		.inode = cookie->identity.inode,
		.ctime_seconds = cookie->identity.ctime_seconds,
		.ctime_nanoseconds = cookie->identity.ctime_nanoseconds,
		.generation = cookie->identity.generation,
		.device_major = MAJOR(cookie->identity.device),
		.device_minor = MINOR(cookie->identity.device),
	};
	struct oprofile_unit_image_def image = { file, cookie->identity.image_offset };
	size_t length;
	const char *label = format_label(&cookie->label, &length);

	if (image.offset == WHOLE_FILE)
		op_event_buffer_add_extended(OPROFILE_COOKIE_DEF, &file, sizeof(file), label,
					     length);
	else
		op_event_buffer_add_extended(OPROFILE_UNIT_IMAGE_DEF, &image, sizeof(image), label,
					     length);
	return op_event_buffer_commit();
}

bool op_cookie_define(struct op_cookie *cookie)
{
	if (!cookie || cookie->defined)
		return true;
	if (!write_definition(cookie))
		return false;
	cookie->defined = true;
	release_path(&cookie->label);
	return true;
}

/* The reader's descriptor keeps the first mount busy, also if the file lives on in another. */
static bool is_outlived(struct op_cookie *cookie)
{
	if (mapping_mapped(cookie->watched_inode->i_mapping))
		cookie->last_mapped = jiffies;
	return time_after(jiffies, cookie->last_mapped + UNMAPPED_GRACE) ||
	       time_after(jiffies,
			  cookie->last_sampled + (cookie->is_sampled_elsewhere ? OTHER_MOUNT_GRACE :
										 UNSAMPLED_GRACE));
}

/* An ended cookie stays in the table until it is the oldest, since it may have yet to be opened. */
bool op_cookies_end(bool all)
{
	struct op_cookie *cookie, *next;

	list_for_each_entry_safe(cookie, next, &watched, watched) {
		struct oprofile_cookie_end end = { .cookie = cookie->value };

		if (cookie->users || !(all || is_outlived(cookie)))
			continue;
		op_event_buffer_add_extended(OPROFILE_COOKIE_END, &end, sizeof(end), NULL, 0);
		if (!op_event_buffer_commit())
			return false;
		hash_del(&cookie->by_identity);
		unwatch(cookie);
	}
	return true;
}

void op_cookies_clear(void)
{
	struct op_cookie *cookie, *next;

	list_for_each_entry_safe(cookie, next, &by_age, by_age) {
		WARN_ON_ONCE(cookie->users);
		destroy(cookie);
	}
	last_value = 0;
}

static struct path take_file(u64 value)
{
	struct op_cookie *cookie;
	struct path path = {};

	spin_lock(&open_lock);
	hash_for_each_possible(by_value, cookie, by_value, (unsigned long)value)
		if (cookie->value == value)
			swap(path, cookie->file);
	spin_unlock(&open_lock);
	return path;
}

int op_cookie_open(u64 value, const struct cred *credentials)
{
	/* O_NONBLOCK, so that the owner of a lease cannot hold the reader up. */
	const int flags = O_RDONLY | O_LARGEFILE | O_NONBLOCK;
	/* First, so that a reader who is out of descriptors can try again. */
	int descriptor = get_unused_fd_flags(O_CLOEXEC);
	struct file *file;
	struct path path;

	if (descriptor < 0)
		return descriptor;
	path = take_file(value);
	file = path.dentry ? dentry_open(&path, flags, credentials) : ERR_PTR(-ENOENT);
	path_put(&path);
	if (IS_ERR(file)) {
		put_unused_fd(descriptor);
		return PTR_ERR(file);
	}
	fd_install(descriptor, file);
	return descriptor;
}
