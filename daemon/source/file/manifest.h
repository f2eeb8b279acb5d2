/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a captured stream does not say of itself: a text file of "KEY VALUE" lines beside it. */
#ifndef OP_DAEMON_SOURCE_FILE_MANIFEST_H
#define OP_DAEMON_SOURCE_FILE_MANIFEST_H

#include "daemon/source/module/stream.h"

/* The files in a capture's folder. Each module load adds a kernel file, numbered from 0. */
#define CAPTURE_STREAM "stream"
#define CAPTURE_COOKIES "cookies"
#define CAPTURE_MANIFEST "manifest"
#define CAPTURE_KERNEL "kernel.%u"

struct manifest_event {
	uint64_t counter;
	const char *spec;
};

struct manifest_image {
	uint64_t cookie;
	const char *identity;
};

/* The texts point into `content`. */
struct manifest {
	struct op_run run;
	OP_VECTOR(struct manifest_event) events;
	OP_VECTOR(struct manifest_image) images;
	struct op_buffer content;
};

void manifest_deinit(struct manifest *manifest);

/* All but the images. */
void manifest_format_head(const struct stream_origin *origin, struct op_buffer *text);
void manifest_format_image(uint64_t cookie, const char *identity, struct op_buffer *text);

/* The error is OP_ERROR_NOT_FOUND when there is none. */
OP_MUST_CHECK struct op_error *manifest_read(const char *path, struct manifest *manifest);

#endif
