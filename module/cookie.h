/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A cookie is a number for one version of one file. The table holds on to the file from its first
 * sample until the reader has opened it, and after that only remembers which version it was.
 *
 * A reader that unwinds stacks must keep each file open, and does not see processes end. So then
 * the table also tells it when no process maps a file any more.
 */
#ifndef OP_COOKIE_H
#define OP_COOKIE_H

#include <linux/fs.h>

struct op_cookie;

/* A file as it was when the sample was taken: it may be overwritten before the sync step. */
struct op_file_version {
	struct file *file;
	u32 ctime_nanoseconds;
	s64 ctime_seconds;
};

/* Takes over the reference. The file may be NULL. Any context. */
static inline struct op_file_version op_file_version_of(struct file *file)
{
	struct op_file_version version = { .file = file };

	if (file) {
		struct timespec64 ctime = inode_get_ctime(file_inode(file));

		version.ctime_seconds = ctime.tv_sec;
		version.ctime_nanoseconds = ctime.tv_nsec;
	}
	return version;
}

/* These are for the sync step, under its lock. */

/* Releases the version's file. Returns NULL if there is no file, or no memory. */
struct op_cookie *op_cookie_get(const struct op_file_version *version);
/* The same for a co-processor's image, which starts at `offset` in the file. */
struct op_cookie *op_cookie_get_unit_image(const struct op_file_version *version, u64 offset);
/* Accepts NULL. */
void op_cookie_put(struct op_cookie *cookie);
/* OPROFILE_NO_COOKIE for NULL. */
unsigned long op_cookie_value(const struct op_cookie *cookie);
/* Writes COOKIE_DEF unless that has been done. False if the event buffer is too full. */
bool op_cookie_define(struct op_cookie *cookie);
/*
 * Writes COOKIE_END for the files that are no longer needed, or for all that are not in use, and
 * lets go of them. False if the event buffer is too full.
 */
bool op_cookies_end(bool all);
/* No cookie may be in use. */
void op_cookies_clear(void);

/* OPROFILE_IOC_OPEN_COOKIE: returns a new descriptor, or an errno. */
int op_cookie_open(u64 value, const struct cred *credentials);

#endif
