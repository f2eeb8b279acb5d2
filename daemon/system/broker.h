/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Opens what belongs to other users, or to the kernel. After split_privilege(), each of these is a
 * request to the privileged opener process, which hands on descriptors and the kernel's own text
 * and parses no image. Before that, and for a user without privilege, they act in this process.
 */
#ifndef OP_DAEMON_SYSTEM_BROKER_H
#define OP_DAEMON_SYSTEM_BROKER_H

#include <sys/stat.h>

#include "daemon/broker/access.h"
#include "daemon/broker/bpf_programs.h"
#include "libop/base/buffer.h"

/* What the recorder may ask for besides. The opener keeps its own copy from the split on. */
extern struct broker_grants {
	/* Borrowed descriptors, or -1. */
	int session_dir;
	int capture;
	bool writes_capture;
	struct access access;
	bool drives_module;
	/* It gets the stacks of the threads that block in any case, with their samples. */
	bool reads_blocked_stacks;
	/* The command that operf runs, or 0. */
	pid_t command;
	/* The session directory whose control socket is ours, or NULL. */
	const char *listens_for;
	/* Opens one of the source's own system-wide events on another CPU. Or NULL. */
	struct op_error *(*open_counter)(uint32_t event, uint32_t cpu, int *fd);

	/* Set by the split. */
	bool is_apart;
	bool knows_guest;
	gid_t guest_group;
} broker_grants;

/* A mapping as the kernel describes it. */
struct mapped_file {
	/* Any thread that has it. */
	uint32_t tid;
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t device;
	uint64_t inode;
	/* Or 0. */
	uint64_t generation;
	/* As that thread would name it. */
	const char *path;
	/* When it was made, on the wall clock; 0 when it is known to be there now. */
	int64_t mapped_ns;
};

struct mapped_status {
	struct stat file;
	/*
	 * Then a look at it waits for no server, and while it is open the mapping's device and
	 * inode stand for no other file. In btrfs's snapshots they do.
	 */
	bool is_on_plain_disk;
};

/* That very file, with the content that was mapped, or an error: never another at its path. */
OP_MUST_CHECK struct op_error *broker_mapped_file(const struct mapped_file *file, int *fd,
						  struct mapped_status *status);

/* Whichever ELF image is at that path. */
OP_MUST_CHECK struct op_error *broker_image(const char *path, int *fd);

/* Whether the file has been written to after that time on the wall clock, unless it is 0. */
bool broker_was_rewritten(const struct stat *status, int64_t since_ns);

/* Whether the user who ran sudo can read the open file by that path. */
bool broker_guest_can_read(const char *path, int fd);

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

#define BROKER_ALL_PROCESSES UINT32_MAX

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

enum module_order {
	MODULE_STOP,
	MODULE_START,
	MODULE_DUMP
};

OP_MUST_CHECK struct op_error *broker_drive_module(enum module_order order);

/* The file that the module, whose open buffer that is, knows by the cookie. */
OP_MUST_CHECK struct op_error *broker_cookie(int buffer, uint64_t cookie, int *fd);

/* Through the granted function. */
OP_MUST_CHECK struct op_error *broker_counter(uint32_t event, uint32_t cpu, int *fd);

/* Gives the calling thread the lowest real-time priority, if that is to be had. */
bool broker_hurry_thread(void);

enum session_part {
	SESSION_LOCK,
	SESSION_DUMP_MARK,
	SESSION_SAMPLES,
	SESSION_IMAGES,
	SESSION_CAPTURED_IMAGES,
};

/* Creates it if need be, with the granted access. */
OP_MUST_CHECK struct op_error *broker_session_part(enum session_part part, int *fd);

/* A capture's file of kernel symbols: a new one to write, or for a replay one to read. */
OP_MUST_CHECK struct op_error *broker_capture_kernel(unsigned int number, int *fd);

OP_MUST_CHECK struct op_error *broker_start_symbolizer(pid_t *pid, int *socket);
void broker_end_symbolizer(pid_t pid);

/* One of the signals that ask a program to end. */
void broker_signal_command(int number);

void broker_remove_socket(void);

/* Every mapped file takes a descriptor until it is sampled. */
void broker_raise_descriptor_limit(void);

#endif
