/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The machine that the records are about, as far as the pipeline has to ask it anything. One form
 * is the live system, through the broker. The others are a capture and a perf.data file, for
 * records that were made at another time or elsewhere.
 *
 * Every operation can wait, so the pipeline calls them from jobs, and several can run at once. An
 * image that they return is the caller's to release. A file that cannot be opened still gives an
 * image, with the reason in its `file.error`.
 */
#ifndef OP_DAEMON_PROCESS_HOST_H
#define OP_DAEMON_PROCESS_HOST_H

#include "daemon/process/image.h"
#include "daemon/source/file/manifest.h"
#include "daemon/source/record.h"

/* A process in a container can be gone before we look. Its ancestors see the same files. */
#define HOST_ANCESTORS 4

struct host;

struct host_ops {
	/* The file, or the vdso, of a mapping. `ancestors` are tgids, and end early with a 0. */
	struct op_error *(*open_mapping)(struct host *host, const struct mapped_file *file,
					 const uint32_t ancestors[HOST_ANCESTORS],
					 struct image **image);
	/* A file that the module knows by a cookie. */
	struct op_error *(*open_cookie)(struct host *host, const struct record_file *file,
					struct image **image);
	/* The kernel, after so many loads of modules. */
	struct op_error *(*open_kernel)(struct host *host, unsigned int loads,
					struct image **image);
	/*
	 * Appends the items of the answer, as enum question describes them, and returns when it
	 * looked. NULL for a host that has no running processes.
	 */
	int64_t (*answer)(struct host *host, enum question question, struct sample_id id,
			  struct op_buffer *items);
	/* Closes the files of the images that nothing else holds. */
	void (*sweep)(struct host *host);
	void (*destroy)(struct host *host);
	/* Optional. A perf map that is complete. `*fd` stays as it is if the process has none. */
	struct op_error *(*open_perf_map)(struct host *host, uint32_t tgid, bool saw_birth,
					  int *fd);
};

/* The first member of each form's own structure. */
struct host {
	const struct host_ops *ops;
	/* What to call the task with the number 0. */
	const char *idle_label;
	/*
	 * How far CLOCK_BOOTTIME was ahead of CLOCK_MONOTONIC when the host was created. A later
	 * sleep only makes threads seem younger, which is the safe side.
	 */
	int64_t slept_ns;
};

struct live_host_options {
	/* Images get a `code_fd`. */
	bool keeps_code;
	/* The module's event buffer, or -1. Borrowed. */
	int module_buffer;
};

OP_MUST_CHECK struct op_error *live_host_create(struct live_host_options options,
						struct host **host);

/* The `answer` of the live host, which reads /proc and the cgroup file system. */
int64_t live_host_answer(struct host *host, enum question question, struct sample_id id,
			 struct op_buffer *items);

/* `manifest` must outlive the host and its images. Only one thread may use this form. */
OP_MUST_CHECK struct op_error *captured_host_create(const struct manifest *manifest,
						    const struct op_run *run, struct host **host);

struct perf_data;

/* `data` must outlive the host. Only one thread may use this form. */
OP_MUST_CHECK struct op_error *perf_data_host_create(struct perf_data *data, struct host **host);

/* Starts the image of one of the module's files. */
static inline struct op_error *host_create_cookie_image(const struct record_file *file,
							const char *path, struct image **image)
{
	OP_TRY(image_create(OP_IMAGE_FILE, path, image));
	(*image)->cookie = file->cookie;
	(*image)->is_for_unit = file->is_for_unit;
	(*image)->embedded_offset = file->embedded_offset;
	return NULL;
}

#endif
