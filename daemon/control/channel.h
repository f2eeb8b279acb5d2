/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The daemon's control socket. There is one daemon for each session directory, and its socket's
 * name follows from that directory. A request is one packet, "COMMAND" or "COMMAND ARGUMENT". The
 * answer is one packet, sent once the work is done: '+' and any text, or '-' and an error.
 */
#ifndef OP_DAEMON_CONTROL_CHANNEL_H
#define OP_DAEMON_CONTROL_CHANNEL_H

#include <sys/un.h>

#include "daemon/broker/requests.h"

struct recorder;

/* The daemon's main loop. `signals` is a signalfd: SIGHUP reopens the session, others end it. */
OP_MUST_CHECK struct op_error *server_run(struct recorder *recorder, int listener, int signals);

/* The caller holds the session directory's lock, so a socket that is there is a dead daemon's. */
OP_MUST_CHECK struct op_error *channel_listen(const char *session_dir, int *listener);

struct sockaddr_un channel_address(const char *session_dir);

/* Returns a non-blocking socket to a client, or -1. `*user` is the client's, as the kernel says. */
int channel_accept(int listener, uid_t *user);
/* False when the peer has sent nothing. */
bool channel_receive(int fd, struct op_buffer *packet);
void channel_answer(int client, const struct op_error *error, const struct op_buffer *text);

/* The daemon's pid, or 0 when none listens for that directory. */
pid_t channel_daemon_pid(const char *session_dir);

/* Replaces the content of `answer`, which may be NULL. */
OP_MUST_CHECK struct op_error *channel_ask(const char *session_dir, const char *request,
					   struct op_buffer *answer);

/* The session directory of the machine's only daemon. False if there is none, or there are more. */
bool channel_find_only_daemon(struct op_buffer *session_dir);

#endif
