/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A sample whose task is known, and whose addresses have been placed in images. */
#ifndef OP_DAEMON_PROCESS_SAMPLE_H
#define OP_DAEMON_PROCESS_SAMPLE_H

#include "daemon/process/address_space.h"

/* The thread that was sampled. It lasts until the tracker takes its next record. */
struct task {
	uint32_t tgid;
	uint32_t tid;
	/* Tells apart the processes that have had one tgid. 0 if the source does not say. */
	int64_t birth_ns;
	struct image *application;
	/* Neither is NULL. */
	const char *name;
	const char *cgroup;
	/* What its process had mapped. From the module, only what the sample's stack refers to. */
	const struct address_space *space;
	/* Its exit has been announced. */
	bool is_exiting;
	/* Its process has made no exec since its fork, and so may be a child of vfork(). */
	bool is_forked;
};

struct location {
	struct image *image;
	uint64_t offset;
	/* What a runtime calls the code that it has generated there, or NULL. */
	const char *name;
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
	struct task task;
	/* Innermost first; at least one. */
	struct location *frames;
	size_t depth;
	/* OP_STACK_FLAT, OP_STACK_COMPLETE or OP_STACK_CUT. */
	uint32_t root;
};

#endif
