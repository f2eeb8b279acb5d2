/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A capture's folder, and its files of text. docs/internals/captures.md describes them. The
 * module's capture has a stream, and perf_event's has records.
 */
#ifndef OP_DAEMON_SOURCE_FILE_MANIFEST_H
#define OP_DAEMON_SOURCE_FILE_MANIFEST_H

#include "daemon/source/module/stream.h"
#include "libop/base/table.h"

#define CAPTURE_STREAM "stream"
#define CAPTURE_RECORDS "records"
#define CAPTURE_COOKIES "cookies"
#define CAPTURE_MAPPINGS "mappings"
#define CAPTURE_MANIFEST "manifest"

struct manifest_counter {
	uint64_t number;
	const char *spec;
};

/* A file that was sampled. Either text may be NULL. */
struct manifest_file {
	uint64_t cookie;
	const char *path;
	const char *identity;
};

/* Which file a RECORD_MAPPING turned out to have mapped. */
struct manifest_mapping {
	struct manifest_mapping_key {
		uint64_t tid;
		uint64_t start;
		uint64_t mapped_ns;
	} key;
	uint64_t cookie;
};

/* All that a capture, or the user, says of a file of records or a stream. */
struct manifest {
	/* NULL for a bare stream. */
	const char *folder;
	struct op_run run;
	OP_VECTOR(struct manifest_counter) counters;
	OP_VECTOR(struct op_stored_event) events;
	struct op_table files;
	struct op_table mappings;
	/* The paths in `files` are the user's, and not the capture's own. */
	bool has_users_cookies;
	struct op_arena texts;
};

void manifest_init(struct manifest *manifest);
void manifest_deinit(struct manifest *manifest);

/* All but the images. `form` is NULL unless the source is the module. */
void manifest_format_head(const struct source *source, const struct stream_form *form,
			  struct op_buffer *text);
void manifest_format_image(uint64_t cookie, const char *identity, struct op_buffer *text);
void manifest_format_mapping(const struct mapped_file *file, uint64_t cookie,
			     struct op_buffer *text);

/* Each adds one file's lines. */
OP_MUST_CHECK struct op_error *manifest_read(struct manifest *manifest, const char *path);
OP_MUST_CHECK struct op_error *manifest_read_cookies(struct manifest *manifest, const char *path);
OP_MUST_CHECK struct op_error *manifest_read_mappings(struct manifest *manifest, const char *path);

/* replay.c: the source that reads a capture, or a bare stream. Its first read takes all of it. */

struct replay_request {
	/* A file, or a capture's folder. */
	const char *path;
	/* These three may be left zero. */
	const char *cookies;
	unsigned int word_size;
	bool big_endian;
};

OP_MUST_CHECK struct op_error *replay_source_open(const struct source_options *options,
						  const struct replay_request *request,
						  struct source **source);

/* Lives as long as the source. */
const struct manifest *replay_source_manifest(const struct source *source);

#endif
