// SPDX-License-Identifier: GPL-2.0-or-later
/* The broker starts and ends the symbolizers, since they run under another id than the recorder. */
#include "daemon/broker/requests.h"

#include <pthread.h>
#include <signal.h>

#include "libop/base/file.h"
#include "libop/base/message.h"

#define MOST_SYMBOLIZERS 16

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* An id leaves this list before its process is waited for, so it is never another process's. */
static pid_t symbolizers[MOST_SYMBOLIZERS];

static pid_t *find(pid_t pid)
{
	for (pid_t *slot = symbolizers; slot < symbolizers + MOST_SYMBOLIZERS; slot++)
		if (*slot == pid)
			return slot;
	return NULL;
}

struct op_error *serve_start_symbolizer(struct exchange *exchange)
{
	OP_AUTO_FREE char *program = NULL;
	pid_t pid = 0;

	OP_TRY(op_file_installed_path(OP_LIBEXECDIR "/" OP_SYMBOLIZER_PROGRAM, &program));
	pthread_mutex_lock(&lock);

	pid_t *vacant = find(0);
	struct op_error *error = vacant ? op_peer_start(program, NULL, &pid, &exchange->result_fd) :
					  request_refused();

	if (vacant && !error)
		*vacant = pid;
	pthread_mutex_unlock(&lock);
	op_buffer_append_varint(exchange->answer, (uint64_t)pid);
	return error;
}

struct op_error *serve_end_symbolizer(struct exchange *exchange)
{
	pid_t pid = (pid_t)op_cursor_varint(&exchange->request);

	pthread_mutex_lock(&lock);

	pid_t *slot = pid > 0 ? find(pid) : NULL;

	if (slot)
		*slot = 0;
	pthread_mutex_unlock(&lock);
	if (slot)
		op_peer_end(pid);
	return NULL;
}

void symbolizers_end_all(void)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < MOST_SYMBOLIZERS; i++)
		if (symbolizers[i])
			kill(symbolizers[i], SIGKILL);
	pthread_mutex_unlock(&lock);
}
