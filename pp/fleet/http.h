/* SPDX-License-Identifier: GPL-2.0-or-later */
/* POST requests through libcurl, which is loaded by the first connection. */
#ifndef OP_PP_FLEET_HTTP_H
#define OP_PP_FLEET_HTTP_H

#include "libop/base/buffer.h"
#include "pp/fleet/access.h"

struct pp_http;

struct pp_http_request {
	/* What follows the URL's question mark. */
	const char *parameters;
	/* Or NULL: one more header, such as "Content-Encoding: gzip". */
	const char *header;
	const struct op_buffer *body;
	/* Gives up after so many seconds in which nothing moved, or never for 0. */
	long timeout_seconds;
	/* The request does harm if it arrives twice, so libcurl must not repeat it. */
	bool once;
};

/* `access` must outlive the connection. */
OP_MUST_CHECK struct op_error *pp_http_create(const struct pp_access *access,
					      struct pp_http **http);
void pp_http_destroy(struct pp_http *http);

/* Any answer is a success. A failure that may pass by itself is OP_ERROR_BUSY. */
OP_MUST_CHECK struct op_error *pp_http_post(struct pp_http *http,
					    const struct pp_http_request *request, long *status,
					    struct op_buffer *answer);

#endif
