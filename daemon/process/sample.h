/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A sample whose addresses have been placed in images: what every source comes down to. */
#ifndef OP_DAEMON_PROCESS_SAMPLE_H
#define OP_DAEMON_PROCESS_SAMPLE_H

#include "daemon/process/image.h"

#define THREAD_NAME_SIZE 16
#define MAX_STACK_DEPTH 4096

struct task {
	uint32_t tgid;
	uint32_t tid;
	struct image *application;
	char name[THREAD_NAME_SIZE];
	/* Or NULL. */
	const char *cgroup;

	/* Remembers its context in the open slice. Whoever changes the above zeroes the serial. */
	uint64_t slice_serial;
	uint32_t slice_context;
	uint32_t slice_cpu;
};

struct location {
	struct image *image;
	uint64_t offset;
};

struct sample {
	/* On CLOCK_MONOTONIC. */
	int64_t time_ns;
	/* Its place in the source's list. */
	uint32_t event;
	uint64_t weight;
	uint32_t cpu;
	/* `cpu` is a co-processor's unit. Those are always kept apart. */
	bool is_on_unit;
	struct task *task;
	/* Innermost first; at least one. */
	const struct location *frames;
	size_t depth;
	/* OP_STACK_FLAT, OP_STACK_COMPLETE or OP_STACK_CUT. */
	uint32_t root;
};

#endif
