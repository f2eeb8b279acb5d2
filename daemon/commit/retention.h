/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The recorder's bounds: --max-size and --keep, where 0 is no limit, and the disk's reserve. */
#ifndef OP_DAEMON_COMMIT_RETENTION_H
#define OP_DAEMON_COMMIT_RETENTION_H

#include "libop/store/writer.h"

OP_MUST_CHECK struct op_error *retention_parse_size(const char *text, uint64_t *bytes);
OP_MUST_CHECK struct op_error *retention_parse_age(const char *text, uint64_t *seconds);

/* A size or an age, written in the largest unit that is exact. */
struct retention_text {
	char text[24];
};

struct retention_text retention_size_text(uint64_t bytes);
struct retention_text retention_age_text(uint64_t seconds);

/* The most for the copies of images. Never 0. */
uint64_t retention_cache_bytes(struct op_store_limits whole);

/* The most for the log, and as much again for the one before it. */
uint64_t retention_log_bytes(struct op_store_limits whole);

/* What is left for the current session. */
struct op_store_limits retention_of_session(struct op_store_limits whole, bool has_cache);

/* In bytes. A file system that does not tell its size has room without end. */
struct disk_room {
	uint64_t free;
	/* What the recorder leaves to other programs. */
	uint64_t reserve;
};

struct disk_room retention_disk_room(int fd);

#endif
