/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Opens, with the recorder's privilege, what belongs to other users' processes. All that it hands
 * on is a descriptor or the kernel's own text: images are parsed by the image reader alone.
 */
#ifndef OP_DAEMON_OPENER_H
#define OP_DAEMON_OPENER_H

#include <sys/stat.h>

#include "libop/base/buffer.h"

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

/* That very file, with the content that was mapped, or an error: never another at its path. */
OP_MUST_CHECK struct op_error *opener_mapped_file(const struct mapped_file *file, int *fd,
						  struct stat *status);

/* Whether the file has been written to after that time on the wall clock, unless it is 0. */
bool opener_was_rewritten(const struct stat *status, int64_t since_ns);

/* A file with the vdso that this process has. */
OP_MUST_CHECK struct op_error *opener_own_vdso(int *fd, struct stat *status);

/* The same for another process, whose word size may not be ours. */
OP_MUST_CHECK struct op_error *opener_vdso_of(uint32_t tid, int *fd, struct stat *status);

/* Reads a file under /proc. */
OP_MUST_CHECK OP_PRINTF(2, 3) struct op_error *opener_read_proc(struct op_buffer *content,
								const char *format, ...);

/* Empty when it is not known. */
void opener_program_path(uint32_t tid, char *path, size_t size);

/* Takes off the " (deleted)" that the kernel puts behind the path of a file that has none. */
void opener_trim_deleted_mark(char *path);

/* Every mapped file takes a descriptor until it is sampled. */
void opener_raise_descriptor_limit(void);

#endif
