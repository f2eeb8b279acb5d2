/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The broker is the one process of a recording that keeps root. This header lists all that the
 * recorder can ask of the broker. A request is its handler's index in `request_handlers`, followed
 * by varints and texts, as daemon/system/broker.c writes them. The broker trusts none of it, and
 * parses no image: it hands on descriptors and the kernel's own text.
 */
#ifndef OP_DAEMON_BROKER_REQUESTS_H
#define OP_DAEMON_BROKER_REQUESTS_H

#include "daemon/broker/access.h"
#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

#define OPROFILEFS "/dev/oprofile"
/* Root's folder for the control sockets and the kept copy of kallsyms. A reboot empties it. */
#define RUN_FOLDER "/run/opscope"
/* A capture's files of kernel symbols, numbered from 0. Each load of a module adds one. */
#define CAPTURE_KERNEL "kernel.%u"
/* In place of a process whose threads are to be listed. */
#define BROKER_ALL_PROCESSES UINT32_MAX

/*
 * What the recorder may ask for, besides other users' images and /proc entries. The broker has its
 * own copy of this struct and of all that the struct points to, which the recorder cannot change.
 */
struct broker_grants {
	/* Borrowed descriptors of folders, or -1. */
	int session_dir;
	int capture;
	bool writes_capture;
	struct access access;
	bool drives_module;
	/* The recorder converts a perf.data file, whose kernel perf may have saved the symbols of.
	 */
	bool reads_cached_kallsyms;
	/* The recorder gets the stacks of blocking threads in any case, with their samples. */
	bool reads_blocked_stacks;
	/* The command that operf runs, which may be signalled. Or 0. */
	pid_t command;
	/* The control socket, which may be removed. Or NULL. */
	const char *socket_path;
	/* The perf_event_attr of each event that may be opened again on a CPU that comes online. */
	const void *attrs;
	size_t attr_size;
	size_t attr_count;
};

/* A mapping as the kernel describes it. */
struct mapped_file {
	/* Any thread that has the mapping. */
	uint32_t tid;
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t device;
	uint64_t inode;
	/* Of the inode, or 0. */
	uint64_t generation;
	/* As that thread would name the file. */
	const char *path;
	/* When the file is known to have been mapped, on the wall clock. 0 means now. */
	int64_t mapped_ns;
};

enum session_part {
	SESSION_LOCK,
	SESSION_DUMP_MARK,
	SESSION_SAMPLES,
	SESSION_IMAGES,
	SESSION_CAPTURED_IMAGES,
};

/* One request and its answer. */
struct exchange {
	const struct broker_grants *grants;
	/* False where a recorder without privilege serves its own requests. */
	bool is_in_broker;
	struct op_cursor request;
	/* Borrowed, or -1. */
	int given_fd;
	struct op_buffer *answer;
	/* For the caller to take over, or -1. */
	int result_fd;
};

typedef struct op_error *request_handler(struct exchange *exchange);

extern request_handler *const request_handlers[];

/*
 * Forks the broker, which ends when `*socket` is closed. For each of its threads, the recorder
 * sends one end of a new socket pair through `*socket`. Each pair is served by a thread of its own,
 * so a file that hangs holds up one request only.
 */
OP_MUST_CHECK struct op_error *broker_fork(const struct broker_grants *grants, pid_t *pid,
					   int *socket);

/* Serves any kind of request. Several threads may call this at once. */
OP_MUST_CHECK request_handler requests_serve;

OP_NEW_ERROR struct op_error *request_refused(void);

/* requests.c: the module, perf_event, and the recorder's own threads, command and socket. */
request_handler serve_enable_module, serve_cookie, serve_counter, serve_real_time,
	serve_signal_command, serve_remove_socket;

/* processes.c: other users' processes and the files that they run. */
request_handler serve_read_proc, serve_list_tasks, serve_program_path, serve_mapped_file,
	serve_image, serve_vdso, serve_blocked_stack, serve_temporary_folder, serve_perf_map,
	serve_invoker_can_read;
/* Whether the file has been written to after that time on the wall clock, unless that is 0. */
bool file_was_rewritten(const struct stat *status, int64_t since_ns);
/* Lets serve_invoker_can_read() act with the groups of the user who ran sudo. */
void join_invokers_groups(const struct access *access);

/* session.c: the session directory and a capture. */
request_handler serve_session_part, serve_capture_kernel;
/* Creates RUN_FOLDER, unless it exists. */
OP_MUST_CHECK struct op_error *run_folder_make(void);
/* Opens a part of the session directory `folder`, and creates the part if need be. */
OP_MUST_CHECK struct op_error *session_part_open(int folder, const struct access *access,
						 enum session_part part, int *fd);
/* Whether a copy in the image cache could have that name. */
bool is_name_of_cached_image(const char *name);

/* kernel_symbols.c and symbolizers.c */
request_handler serve_kernel_symbols, serve_cached_kallsyms, serve_bpf_functions;
request_handler serve_start_symbolizer, serve_end_symbolizer;
/* Ends the symbolizers that are left. */
void symbolizers_end_all(void);

#endif
