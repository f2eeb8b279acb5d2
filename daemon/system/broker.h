/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The recorder's side of the broker. split_privilege() splits a privileged process in two. A child,
 * the broker, keeps the privilege, and the process itself goes on as the recorder, with none.
 *
 * The broker_*() functions open what belongs to other users or to the kernel. After the split, each
 * is a request to the broker. Before the split, and for a user without privilege, they act in this
 * process. Any of them can wait for a disk, so the sampling thread calls none.
 */
#ifndef OP_DAEMON_SYSTEM_BROKER_H
#define OP_DAEMON_SYSTEM_BROKER_H

#include "daemon/broker/requests.h"
#include "libop/symbolizer/client.h"

/*
 * Start no thread before this. What `grants` points to must last. A process without privilege needs
 * no broker, and only gives up the network.
 */
OP_MUST_CHECK struct op_error *split_privilege(const struct broker_grants *grants);

/* Ends the broker, if there is one. */
void split_end(void);

bool split_has_broker(void);

/* A descriptor that is readable once the broker has gone, or -1 without a broker. */
int split_watch_fd(void);

/* Closes the calling thread's link to the broker. A thread calls this before it ends. */
void split_leave_thread(void);

/*
 * Has the request served, by the broker or, where there is none, here. `given_fd` may be -1, and
 * `result_fd` NULL. The error is OP_ERROR_BUSY with the number ETIMEDOUT after `seconds`.
 */
OP_MUST_CHECK struct op_error *split_ask(const struct op_buffer *request, int given_fd, int seconds,
					 struct op_buffer *answer, int *result_fd);

/* Opens the file with the content that was mapped, and never another file at the same path. */
OP_MUST_CHECK struct op_error *broker_mapped_file(const struct mapped_file *file, int *fd,
						  struct stat *status);

/* Whichever ELF image is at that path. */
OP_MUST_CHECK struct op_error *broker_image(const char *path, int *fd);

/* Whether the user who ran sudo can read the open file by that path. */
bool broker_invoker_can_read(const char *path, int fd);

/* A file with the vdso that this process has. */
OP_MUST_CHECK struct op_error *broker_own_vdso(int *fd, struct stat *status);

/* A file with the vdso of another process, whose word size may not be ours. */
OP_MUST_CHECK struct op_error *broker_vdso_of(uint32_t tid, int *fd, struct stat *status);

struct blocked_stack {
	uint64_t pc;
	uint64_t sp;
	/* The stack from `sp` up, in the buffer. It is empty if the thread ran meanwhile. */
	const void *bytes;
	size_t size;
};

/* Where a thread that is not running has left user space. */
OP_MUST_CHECK struct op_error *broker_blocked_stack(uint32_t tid, struct op_buffer *buffer,
						    struct blocked_stack *stack);

/* Reads modules, or a task's stat, status, maps or comm, under /proc. */
OP_MUST_CHECK OP_PRINTF(2, 3) struct op_error *broker_read_proc(struct op_buffer *content,
								const char *format, ...);

/*
 * A file with a line of heading and then kallsyms. A kept copy serves if it is from this boot and
 * was asked for with this `version` of the modules. Version 0 always gets a fresh copy.
 */
OP_MUST_CHECK struct op_error *broker_kernel_symbols(uint64_t version, int *fd);

/* The file 'kallsyms' in that folder of a build-id cache. */
OP_MUST_CHECK struct op_error *broker_cached_kallsyms(const char *folder, int *fd);

/* The ids of a process's threads, or of all processes, as varints. */
OP_MUST_CHECK struct op_error *broker_list_tasks(uint32_t tgid, struct op_buffer *ids);

/* The path of a thread's program, or an empty text if that is not known. */
void broker_program_path(uint32_t tid, char *path, size_t size);

/* Takes off the " (deleted)" that the kernel puts behind the path of a file that has none. */
void broker_trim_deleted_mark(char *path);

/* The /tmp of a process, or ours for 0, as a place to look in. Or -1. */
int broker_temporary_folder(uint32_t tgid);

/* Looks for perf-PID.map in `folder`. Unless the map is a plain file, `*fd` cannot be read from. */
bool broker_perf_map(int folder, uint32_t pid, int *fd, struct stat *status);

/* As varints: the ids of the BPF programs, or else the address and size of each BPF function. */
void broker_list_bpf(bool wants_ids, struct op_buffer *list);

OP_MUST_CHECK struct op_error *broker_enable_module(bool is_on);

/* Opens the file that the module knows by the cookie. `buffer` is the module's open buffer. */
OP_MUST_CHECK struct op_error *broker_cookie(int buffer, uint64_t cookie, int *fd);

/* Opens the granted perf_event_attr with that index, for all tasks on the CPU. */
OP_MUST_CHECK struct op_error *broker_counter(uint32_t attr, uint32_t cpu, int *fd);

/* Gives the calling thread the lowest real-time priority, if that is to be had. */
bool broker_real_time(void);

/* As session_part_open(). A broker takes the folder and the access from its grants instead. */
OP_MUST_CHECK struct op_error *broker_session_part(int folder, const struct access *access,
						   enum session_part part, int *fd);

/* A capture's file of kernel symbols: a new one to write, or for a replay one to read. */
OP_MUST_CHECK struct op_error *broker_capture_kernel(unsigned int number, int *fd);

/* The broker starts and ends the symbolizers, since they run under another id than we do. */
extern const struct op_symbolizer_launcher broker_symbolizer_launcher;

/* Sends operf's command one of the signals that ask a program to end. */
void broker_signal_command(int number);

void broker_remove_socket(void);

/* Every mapped file takes a descriptor until it is sampled. */
void broker_raise_descriptor_limit(void);

#endif
