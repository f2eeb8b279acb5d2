/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Opens what belongs to other users, or to the kernel. After split_privilege(), each of these is a
 * request to the broker, and waits for its answer. Before that, and for a user without privilege,
 * they act in this process. Any of them can wait for a disk, so the sampling thread calls none.
 */
#ifndef OP_DAEMON_SYSTEM_BROKER_H
#define OP_DAEMON_SYSTEM_BROKER_H

#include "daemon/broker/bpf_programs.h"
#include "daemon/broker/requests.h"
#include "libop/symbolizer/client.h"

/* That very file, with the content that was mapped, or an error: never another at its path. */
OP_MUST_CHECK struct op_error *broker_mapped_file(const struct mapped_file *file, int *fd,
						  struct stat *status);

/* Whichever ELF image is at that path. */
OP_MUST_CHECK struct op_error *broker_image(const char *path, int *fd);

/* Whether the user who ran sudo can read the open file by that path. */
bool broker_invoker_can_read(const char *path, int fd);

/* A file with the vdso that this process has. */
OP_MUST_CHECK struct op_error *broker_own_vdso(int *fd, struct stat *status);

/* The same for another process, whose word size may not be ours. */
OP_MUST_CHECK struct op_error *broker_vdso_of(uint32_t tid, int *fd, struct stat *status);

struct blocked_stack {
	uint64_t pc;
	uint64_t sp;
	/* From there up, in the buffer. None if the thread moved meanwhile. */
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

/* The ids of a process's threads, or of all processes, as varints. */
OP_MUST_CHECK struct op_error *broker_list_tasks(uint32_t tgid, struct op_buffer *ids);

/* Empty when it is not known. */
void broker_program_path(uint32_t tid, char *path, size_t size);

/* Takes off the " (deleted)" that the kernel puts behind the path of a file that has none. */
void broker_trim_deleted_mark(char *path);

/* The /tmp of a process, or ours for 0, as a place to look in. Or -1. */
int broker_temporary_folder(uint32_t tgid);

/* Looks for perf-PID.map there. Unless that is a plain file, `*fd` cannot be read from. */
bool broker_perf_map(int folder, uint32_t pid, int *fd, struct stat *status);

/* As bpf_programs_list(). */
uint64_t broker_list_bpf_functions(bpf_function_visitor *visit, void *state);

OP_MUST_CHECK struct op_error *broker_enable_module(bool is_on);

/* The file that the module, whose open buffer that is, knows by the cookie. */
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

/* One of the signals that ask a program to end. */
void broker_signal_command(int number);

void broker_remove_socket(void);

/* Every mapped file takes a descriptor until it is sampled. */
void broker_raise_descriptor_limit(void);

#endif
