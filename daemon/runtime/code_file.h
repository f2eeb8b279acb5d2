/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Follows a perf map or a jitdump while its runtime writes it. */
#ifndef OP_DAEMON_RUNTIME_CODE_FILE_H
#define OP_DAEMON_RUNTIME_CODE_FILE_H

#include "daemon/runtime/code_map.h"

struct code_file {
	/* -1 until there is one. */
	int fd;
	bool is_jitdump;
	/* At the last reading, it had no name any more. */
	bool is_removed;

	uint64_t offset;
	/* Of the bytes just before `offset`, which show whether the file was written anew. */
	uint64_t tail_hash;
	/* At the last reading. */
	int64_t size;
	int64_t read_ns;
	/* How far the wall clock was ahead of the samples' clock then. */
	int64_t wall_lead_ns;
	bool has_own_clock;
	/* When it was last found to be written anew, or 0. It tells nothing sure of earlier times.
	 */
	int64_t rewritten_ns;
};

void code_file_init(struct code_file *file);
void code_file_deinit(struct code_file *file);

/* Adds what has been written since the last call. An unfinished line or record waits. */
OP_MUST_CHECK struct op_error *code_file_read(struct code_file *file, struct code_map *map);

/* Adds a map that was written at unknown times, so an address that has two names gets none. */
OP_MUST_CHECK struct op_error *code_file_read_complete(struct code_file *file,
						       struct code_map *map);

/* Adds once more all that has been read. It fails if the file has been written anew since. */
OP_MUST_CHECK struct op_error *code_file_read_again(const struct code_file *file,
						    struct code_map *map);

/* runtime.c: finds that file, inside the namespaces of the process. */

struct runtime {
	uint32_t tgid;
	/* Its number in its own pid namespace. */
	uint32_t own_pid;
	uid_t user;
	/* On the wall clock. An older file is of an earlier process with that number. */
	int64_t started_ns;
	uint64_t start_ticks;
	/* Its /tmp, which we keep, since a map may be written at the very end. */
	int temporary_folder;
};

/*
 * `known_since_ns` is when, on the wall clock, we first heard of the process. With `saw_birth`,
 * that was its fork or its latest exec.
 */
void runtime_init(struct runtime *runtime, uint32_t tgid, int64_t known_since_ns, bool saw_birth);
void runtime_deinit(struct runtime *runtime);

bool runtime_is_alive(const struct runtime *runtime);

/* Sets `file->fd` if the process has such a file by now. An error means one not to be trusted. */
OP_MUST_CHECK struct op_error *runtime_find_file(const struct runtime *runtime,
						 struct code_file *file);

#endif
