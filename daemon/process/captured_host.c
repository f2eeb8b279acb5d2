// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Finds the images of records that were made at another time or elsewhere. The sampled machine's
 * path says nothing of the file that has that path here. So a file is used only if it has the
 * recorded identity, is the sampled file itself, or is a copy that the user has named.
 */
#include "daemon/process/host.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "cli/message.h"
#include "daemon/system/broker.h"
#include "daemon/system/kernel_map.h"
#include "libop/base/clock.h"
#include "libop/store/layout.h"

struct opened_image {
	uint64_t cookie;
	struct image *image;
};

struct captured_host {
	struct host host;
	const struct manifest *manifest;
	const struct op_run *run;
	/* Of struct opened_image: those of mappings. */
	struct op_table images;
};

static struct captured_host *captured_of(struct host *host)
{
	return OP_CONTAINER_OF(host, struct captured_host, host);
}

/* A kernel runs programs of its own byte order, with words no longer than its own. */
static bool is_for_other_machine(const struct op_run *run, int fd)
{
	unsigned char ident[EI_NIDENT];

	if (pread(fd, ident, sizeof(ident), 0) != sizeof(ident) ||
	    memcmp(ident, ELFMAG, SELFMAG) != 0)
		return false;
	return (ident[EI_DATA] == ELFDATA2MSB) != run->big_endian ||
	       (ident[EI_CLASS] == ELFCLASS64 && run->word_size < sizeof(uint64_t));
}

/* For a file without a recorded identity. */
static struct op_error *check_file(const struct captured_host *captured,
				   const struct record_file *file, const char *path, int fd,
				   const struct stat *status)
{
	bool is_users_choice =
		captured->manifest->has_users_cookies && strcmp(file->path, path) != 0;

	if (*file->path && file->inode == status->st_ino &&
	    file->changed_ns == op_timespec_ns(status->st_ctim))
		return NULL;
	if (is_users_choice && (file->is_for_unit || !is_for_other_machine(captured->run, fd)))
		return NULL;
	return op_error_create(
		OP_ERROR_INVALID,
		"the file of that path here is %s; copy the sampled one, and give a --cookies file with the line '%" PRIx64
		" COPY'",
		is_users_choice ? "for another machine" : "not the one that was sampled",
		file->cookie);
}

/* The symbolizer compares the identity, where there is one. */
static struct op_error *open_file(const struct captured_host *captured,
				  const struct record_file *file, struct image *image,
				  bool keeps_code)
{
	const char *identity = image->file.identity;
	OP_AUTO_FREE char *copy = NULL, *users_copy = NULL;
	OP_AUTO_CLOSE int fd = -1;
	struct stat status;

	if (identity) {
		const char *folder = captured->manifest->folder;

		OP_TRY(op_layout_cached_image(folder, identity, &copy));
		OP_TRY(op_layout_cached_user_image(
			folder, identity, *file->path ? file->path : image->path, &users_copy));
	}

	bool has_copy = identity && (op_succeeds(broker_image(users_copy, &fd)) ||
				     op_succeeds(broker_image(copy, &fd)));

	if (!has_copy)
		OP_TRY(broker_image(image->path, &fd));
	if (fstat(fd, &status) < 0)
		return op_error_from_errno(errno, "cannot open %s", image->path);
	if (!identity)
		OP_TRY(check_file(captured, file, image->path, fd, &status));
	/* The unwinder checks no identity, so a file that only has the right path is not for it. */
	if (keeps_code && identity && !has_copy)
		cli_warn(
			"stacks are truncated at %s, since the capture lacks its copy; copy the capture's folder whole",
			image->path);
	image_attach_file(image, op_steal_fd(&fd), &status, keeps_code && (has_copy || !identity));
	return NULL;
}

static struct op_error *open_image(struct host *host, const struct record_file *file,
				   bool keeps_code, struct image **image)
{
	const struct captured_host *captured = captured_of(host);
	const struct manifest_file *known =
		op_table_find(&captured->manifest->files, &file->cookie);
	const char *path = known && known->path ? known->path : file->path;
	char label[48];

	snprintf(label, sizeof(label), "[cookie %" PRIx64 "]", file->cookie);
	OP_TRY(host_create_cookie_image(file, *path ? path : label, image));
	if (known && known->identity && *known->identity)
		(*image)->file.identity = known->identity;
	(*image)->file.error =
		*path ? open_file(captured, file, *image, keeps_code) :
			op_error_create(OP_ERROR_NOT_FOUND,
					"no line of a --cookies file gives its path");
	return NULL;
}

static struct op_error *open_cookie(struct host *host, const struct record_file *file,
				    struct image **image)
{
	const struct captured_host *captured = captured_of(host);
	bool may_have_stacks = captured->run->callgraph_depth || !captured->manifest->folder;

	return open_image(host, file, may_have_stacks, image);
}

static struct op_error *open_mapping(struct host *host, const struct mapped_file *mapped,
				     const uint32_t ancestors[HOST_ANCESTORS] OP_UNUSED,
				     struct image **image)
{
	struct captured_host *captured = captured_of(host);
	struct manifest_mapping_key key = { mapped->tid, mapped->start,
					    (uint64_t)mapped->mapped_ns };
	const struct manifest_mapping *mapping = op_table_find(&captured->manifest->mappings, &key);
	bool is_vdso = strcmp(mapped->path, VDSO_LABEL) == 0;
	struct record_file file = { .path = mapped->path };

	if (!mapping) {
		OP_TRY(image_create(is_vdso ? OP_IMAGE_VDSO : OP_IMAGE_FILE, mapped->path, image));
		if (!is_vdso)
			(*image)->file.error = op_error_create(
				OP_ERROR_NOT_FOUND, "it could not be read when it was captured");
		return NULL;
	}
	file.cookie = mapping->cookie;

	struct opened_image *opened = op_table_insert(&captured->images, &file.cookie, NULL);

	if (!opened)
		return op_error_no_memory();
	if (!opened->image) {
		OP_TRY(open_image(host, &file, captured->run->callgraph_depth, &opened->image));
		opened->image->kind = is_vdso ? OP_IMAGE_VDSO : OP_IMAGE_FILE;
	}
	*image = image_hold(opened->image);
	return NULL;
}

/* The running kernel's symbols would give wrong names, as would the same one's after a reboot. */
static struct op_error *open_kernel(struct host *host, unsigned int loads, struct image **image)
{
	OP_TRY(image_create(OP_IMAGE_KERNEL, KERNEL_LABEL, image));
	(*image)->cookie = loads + 1;
	if (!captured_of(host)->manifest->folder) {
		(*image)->file.error = op_error_create(
			OP_ERROR_NOT_FOUND,
			"the stream has no manifest with its symbols; --capture writes one");
		return NULL;
	}
	(*image)->file.error = broker_capture_kernel(loads, &(*image)->file.fd);
	op_error_destroy(broker_capture_kernel(loads, &(*image)->code_fd));
	return NULL;
}

static void sweep(struct host *host)
{
	struct op_table *images = &captured_of(host)->images;

	for (size_t i = images->count; i-- > 0;) {
		struct opened_image *opened = op_table_at(images, i);

		if (!opened->image || opened->image->references == 1) {
			image_release(opened->image);
			op_table_remove(images, opened);
		}
	}
}

static void destroy(struct host *host)
{
	struct captured_host *captured = captured_of(host);

	op_table_for_each(struct opened_image, opened, &captured->images)
		image_release(opened->image);
	op_table_deinit(&captured->images);
	free(captured);
}

struct op_error *captured_host_create(const struct manifest *manifest, const struct op_run *run,
				      struct host **result)
{
	static const struct host_ops ops = { open_mapping, open_cookie, open_kernel, .sweep = sweep,
					     .destroy = destroy };
	struct captured_host *captured = malloc(sizeof(*captured));

	if (!captured)
		return op_error_no_memory();
	*captured = (struct captured_host){ { &ops, .idle_label = IDLE_LABEL },
					    manifest,
					    run,
					    OP_TABLE_INIT_KEYED(struct opened_image, cookie) };
	*result = &captured->host;
	return NULL;
}
