/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Something that holds code: one version of a file, the kernel, or a process's anonymous memory.
 * Any thread may hold an image and read its description, which is fixed once it is shared. Finding
 * its identity and its names is slow, and is left to the commit thread.
 */
#ifndef OP_DAEMON_PROCESS_IMAGE_H
#define OP_DAEMON_PROCESS_IMAGE_H

#include <stdatomic.h>
#include <sys/stat.h>

#include "daemon/system/kernel_map.h"
#include "libop/base/error.h"
#include "libop/store/model.h"

#define HYPERVISOR_LABEL "[hypervisor]"
#define UNKNOWN_LABEL "[unknown]"
#define IDLE_LABEL "[idle]"
#define VDSO_LABEL "[vdso]"

/* What a host found for an image. The commit thread takes it over. */
struct image_file {
	/* Or -1. For the kernel of a capture, it is a snapshot of its symbols. */
	int fd;
	/* Why a file that should have been opened was not. */
	struct op_error *error;
	/* The identity that the file must have, or NULL. Borrowed from the host. */
	const char *identity;
};

/* What the commit thread has learnt of an image. It is destroyed with the image. */
struct image_extension {
	void (*destroy)(struct image_extension *extension);
};

struct image {
	atomic_uint references;

	/*
	 * The addresses in an OP_IMAGE_KERNEL are absolute, and take in the modules. An
	 * OP_IMAGE_MODULE is one function that the kernel generated, and its path is the name. With
	 * no size, it is a module's __init code.
	 */
	enum op_image_kind kind;
	char *path;
	uint64_t size;
	/* Of a file, when it was opened. For anonymous memory, when we first knew its process. */
	int64_t mtime_ns;
	/*
	 * Tells this file from all others of the recording: the module's cookie, or a hash. For the
	 * kernel, 0 means the running one.
	 */
	uint64_t cookie;
	/* For the unwinder: a second descriptor of the file, or -1. */
	int code_fd;
	bool is_elf;
	/* A co-processor's image, which starts at that offset in the file. */
	bool is_for_unit;
	uint64_t embedded_offset;
	/* Of anonymous memory. With `saw_birth`, `mtime_ns` is the process's fork or exec. */
	uint32_t tgid;
	uint32_t generation;
	bool saw_birth;

	/*
	 * The sampling thread's. A placeholder stands for a file that is being opened, or for a
	 * program whose exec has not mapped it yet, until its replacement is known.
	 */
	bool is_opening;
	struct image *replacement;

	/* The commit thread's, once the flag is set. */
	atomic_bool is_handed_over;
	struct image_file file;
	struct image_extension *extension;
};

OP_MUST_CHECK struct op_error *image_create(enum op_image_kind kind, const char *path,
					    struct image **image);

/* Takes over `fd`. With `keeps_code`, a duplicate becomes `code_fd` if there is one to spare. */
void image_attach_file(struct image *image, int fd, const struct stat *status, bool keeps_code);

/* Whether the open file has the size and the time that the image had when it was opened. */
bool image_is_unchanged(const struct image *image, int fd);

/* Both accept NULL. */
struct image *image_hold(struct image *image);
void image_release(struct image *image);
OP_DEFINE_AUTO(struct image, image_release)

/* Makes `*holder` hold `image` in place of what it held. */
void image_assign(struct image **holder, struct image *image);

/* Puts a placeholder's replacement into `*holder`, or returns job_pending(). NULL stays NULL. */
OP_MUST_CHECK struct op_error *image_resolve(struct image **holder);

#endif
