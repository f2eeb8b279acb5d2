/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * All that the recorder can have done with privilege. A request is its kind and then varints and
 * texts, as daemon/system/broker.c writes them. The opener trusts none of it.
 */
#ifndef OP_DAEMON_BROKER_REQUESTS_H
#define OP_DAEMON_BROKER_REQUESTS_H

#include "daemon/system/broker.h"
#include "libop/base/cursor.h"

enum request_kind {
	REQUEST_READ_PROC,
	REQUEST_LIST_TASKS,
	REQUEST_PROGRAM_PATH,
	REQUEST_MAPPED_FILE,
	REQUEST_IMAGE,
	REQUEST_VDSO,
	REQUEST_BLOCKED_STACK,
	REQUEST_TEMPORARY_FOLDER,
	REQUEST_PERF_MAP,
	REQUEST_GUEST_CAN_READ,
	REQUEST_BPF_FUNCTIONS,
	REQUEST_KERNEL_SYMBOLS,
	REQUEST_DRIVE_MODULE,
	REQUEST_COOKIE,
	REQUEST_COUNTER,
	REQUEST_HURRY_THREAD,
	REQUEST_SESSION_PART,
	REQUEST_CAPTURE_KERNEL,
	REQUEST_START_SYMBOLIZER,
	REQUEST_END_SYMBOLIZER,
	REQUEST_SIGNAL_COMMAND,
	REQUEST_REMOVE_SOCKET,
	REQUEST_COUNT,
};

struct exchange {
	struct op_cursor request;
	/* Borrowed, or -1. */
	int given_fd;
	struct op_buffer *answer;
	/* For the caller to take over, or -1. */
	int result_fd;
};

typedef struct op_error *request_handler(struct exchange *exchange);

/* Any number of threads may be in here. */
OP_MUST_CHECK request_handler requests_serve;

/* Those about other users' processes and files. */
request_handler serve_read_proc, serve_list_tasks, serve_program_path, serve_mapped_file,
	serve_image, serve_vdso, serve_blocked_stack, serve_temporary_folder, serve_perf_map,
	serve_guest_can_read;

request_handler serve_kernel_symbols;
request_handler serve_session_part, serve_capture_kernel;
request_handler serve_start_symbolizer, serve_end_symbolizer;

/* Ends the image readers that are left. */
void symbolizers_end_all(void);

OP_NEW_ERROR struct op_error *request_refused(void);

#endif
