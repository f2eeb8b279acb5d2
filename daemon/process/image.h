/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Something that holds code, as the sampling side knows it: one version of a file, the kernel, or a
 * process's anonymous memory. Working out what it really is, its identity and its names, is slow,
 * and is left to the committing thread.
 */
#ifndef OP_DAEMON_PROCESS_IMAGE_H
#define OP_DAEMON_PROCESS_IMAGE_H

#include <stdatomic.h>
#include <sys/stat.h>

#include "daemon/system/kernel_map.h"
#include "libop/base/error.h"
#include "libop/elf/identity.h"
#include "libop/store/model.h"

#define HYPERVISOR_LABEL "[hypervisor]"
#define UNKNOWN_LABEL "[unknown]"
#define IDLE_LABEL "[idle]"

struct image {
	atomic_uint references;

	/* Fixed before the image is first counted. */

	/*
	 * The addresses in an OP_IMAGE_KERNEL are absolute, and take in the modules. An
	 * OP_IMAGE_MODULE is one function that the kernel generated, and its path is the name.
	 */
	enum op_image_kind kind;
	char *path;
	/* Of the file, when it was opened. */
	uint64_t size;
	int64_t mtime_ns;
	uint32_t tgid;
	uint32_t generation;
	/* It is a co-processor's, and starts at that offset in the file. */
	bool is_for_unit;
	uint64_t embedded_offset;
	/* It is memory that a runtime may have generated code in. */
	bool may_be_jit;
	/* Then its `mtime_ns` is when its process began, and not just when we found it. */
	bool saw_birth;
	bool is_elf;
	bool is_missing;
	/* Why a file that should have been opened was not. */
	struct op_error *trouble;
	/* For the kernel: its source makes another image each time a module is loaded. */
	bool announced;

	/* The sampling thread's. */

	/* Where stacks are unwound: the file, or -1, and a number for this version of it. */
	int code_fd;
	uint64_t code_key;
	/* Its part of the cache of briefs with that serial number. */
	uint64_t briefs_serial;
	struct brief_file *briefs;
	/* Its number in the slice with that serial number. */
	uint64_t slice_serial;
	uint32_t slice_index;
	enum {
		IMAGE_UNDECIDED,
		IMAGE_WANTED,
		IMAGE_UNWANTED
	} filter;

	/* The committing thread's, once the image has been counted. */

	/*
	 * Open until the image's first commit at most, so that profiling keeps no mount busy. For
	 * the kernel it is a snapshot of its symbols, or -1 for the running kernel's.
	 */
	int fd;
	/* It may yet be copied and its path does not lead to it, so `fd` stays open after all. */
	bool keeps_fd;
	/* Its copy in the image cache, with a lock that keeps that from being pruned. Or -1. */
	int copy_fd;
	bool prepared;
	/* Set beforehand where a replay's manifest knows it. */
	char identity[OP_IDENTITY_SIZE];
	uint32_t names_hash;
	/* What a co-processor's image calls itself. */
	char name[OP_IMAGE_NAME_SIZE];
	struct op_segment *segments;
	uint32_t segment_count;
	bool has_names;
	/* Its number in the store with that serial number. */
	uint64_t store_serial;
	uint32_t store_id;
};

OP_MUST_CHECK struct op_error *image_create(enum op_image_kind kind, const char *path,
					    struct image **image);

/* Takes over `fd`. */
void image_attach_file(struct image *image, int fd, const struct stat *status);

/* Whether the open file has the size and the time that the image had when it was mapped. */
bool image_is_unchanged(const struct image *image, int fd);

/* Tells one version of a file from all others. Never 0, which can mark an empty slot. */
uint64_t image_file_version(const struct stat *status);

/* Keeps a duplicate of `fd` as `code_fd`, if there is one to spare. */
void image_keep_code(struct image *image, int fd, const struct stat *status);

/* Both accept NULL. */
struct image *image_hold(struct image *image);
void image_release(struct image *image);
OP_DEFINE_AUTO(struct image, image_release)

/* Makes `*holder` hold `image` in place of what it held. */
void image_assign(struct image **holder, struct image *image);

#endif
