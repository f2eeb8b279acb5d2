/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saves what the module sends, in the form that replay reads. A capture that cannot be written says
 * so once and ends, and the recording goes on. All but the first function accept NULL.
 */
#ifndef OP_DAEMON_RECORDER_CAPTURE_H
#define OP_DAEMON_RECORDER_CAPTURE_H

#include "daemon/source/module/stream.h"

struct capture;

/* In the folder that the settings name, which must not hold a capture yet. */
OP_MUST_CHECK struct op_error *capture_create(const struct stream_origin *origin,
					      struct capture **capture);
void capture_destroy(struct capture *capture);

void capture_bytes(struct capture *capture, const void *bytes, size_t size);
void capture_cookie(struct capture *capture, uint64_t cookie, struct image *image);
void capture_kernel(struct capture *capture);

/* Adds the images' identities to the manifest, which takes an idle committer. */
OP_MUST_CHECK struct op_error *capture_flush(struct capture *capture);

#endif
