/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Those who have connected and not yet asked. None of them is waited for, so none can stall us. */
#ifndef OP_DAEMON_CONTROL_SERVER_CLIENTS_H
#define OP_DAEMON_CONTROL_SERVER_CLIENTS_H

#include <sys/types.h>

#include "libop/base/buffer.h"

/* Root has places of its own. */
#define ROOT_PLACES 8
#define OTHERS_PLACES 8

struct clients {
	/* Borrowed. */
	int listener;
	/* Readable when there may be a request. */
	int epoll;
	int waiting[ROOT_PLACES + OTHERS_PLACES];
	unsigned int evictions;
};

OP_MUST_CHECK struct op_error *clients_init(struct clients *clients, int listener);
void clients_deinit(struct clients *clients);

/* If there is a request: a client for the caller to answer and close. Otherwise -1. */
int clients_take_request(struct clients *clients, bool *is_root, struct op_buffer *request);

#endif
