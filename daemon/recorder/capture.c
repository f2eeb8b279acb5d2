// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/recorder/capture.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/message.h"
#include "daemon/source/file/manifest.h"
#include "daemon/system/broker.h"
#include "daemon/system/kernel_map.h"
#include "libop/base/file.h"
#include "libop/base/safe_path.h"

struct captured_image {
	uint64_t cookie;
	struct image *image;
};

struct capture {
	const char *path;
	int folder, stream, cookies, manifest;
	unsigned int kernels;
	/* Those that are not in the manifest yet. */
	OP_VECTOR(struct captured_image) images;
	bool failed;
};

OP_DEFINE_AUTO(struct capture, capture_destroy)

/* For the owner alone, since the kernel's addresses are in it. */
static struct op_error *create_file(const struct capture *capture, const char *name, int *fd)
{
	*fd = openat(capture->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (*fd >= 0)
		return NULL;
	return op_error_advise(
		op_error_from_errno(errno, "cannot create %s/%s", capture->path, name),
		"give --capture a new or empty directory");
}

static struct op_error *append(int fd, const char *name, const struct op_buffer *text)
{
	OP_TRY(op_buffer_check(text));
	return op_file_write_fd(fd, name, text->bytes, text->size);
}

struct op_error *capture_create(const struct stream_origin *origin, struct capture **result)
{
	OP_AUTO(capture_destroy) struct capture *capture = malloc(sizeof(*capture));
	OP_AUTO_BUFFER struct op_buffer head = { 0 };

	if (!capture)
		return op_error_no_memory();
	*capture =
		(struct capture){ origin->source->settings->capture, -1, -1, -1, .manifest = -1 };
	OP_TRY(op_safe_path_open_directory(capture->path, true, &capture->folder));
	broker_grants.capture = capture->folder;
	broker_grants.writes_capture = true;
	OP_TRY(create_file(capture, CAPTURE_STREAM, &capture->stream));
	OP_TRY(create_file(capture, CAPTURE_COOKIES, &capture->cookies));
	OP_TRY(create_file(capture, CAPTURE_MANIFEST, &capture->manifest));
	manifest_format_head(origin, &head);
	OP_TRY(append(capture->manifest, CAPTURE_MANIFEST, &head));
	*result = op_steal(capture);
	return NULL;
}

static void forget_images(struct capture *capture)
{
	op_vector_for_each(each, &capture->images)
		image_release(each->image);
	op_vector_deinit(&capture->images);
}

void capture_destroy(struct capture *capture)
{
	if (!capture)
		return;
	forget_images(capture);
	op_close(&capture->folder);
	op_close(&capture->stream);
	op_close(&capture->cookies);
	op_close(&capture->manifest);
	free(capture);
}

static void check(struct capture *capture, struct op_error *error)
{
	if (!error)
		return;
	capture->failed = true;
	cli_warn_of(op_error_prefix(error, "the capture in %s ends here", capture->path));
}

void capture_bytes(struct capture *capture, const void *bytes, size_t size)
{
	if (capture && !capture->failed)
		check(capture, op_file_write_fd(capture->stream, CAPTURE_STREAM, bytes, size));
}

static struct op_error *save_cookie(struct capture *capture, uint64_t cookie, struct image *image)
{
	OP_AUTO_BUFFER struct op_buffer line = { 0 };

	OP_TRY(op_vector_push(&capture->images, (struct captured_image){ cookie, image }));
	image_hold(image);
	/* A path that no line can hold is in the stream's own definition of the cookie. */
	if (strpbrk(image->path, "\r\n"))
		return NULL;
	op_buffer_printf(&line, "%" PRIx64 " %s\n", cookie, image->path);
	return append(capture->cookies, CAPTURE_COOKIES, &line);
}

void capture_cookie(struct capture *capture, uint64_t cookie, struct image *image)
{
	if (capture && !capture->failed)
		check(capture, save_cookie(capture, cookie, image));
}

static struct op_error *save_kernel(struct capture *capture)
{
	OP_AUTO_BUFFER struct op_buffer snapshot = { 0 };
	OP_AUTO_CLOSE int fd = -1;
	unsigned int number = capture->kernels++;

	OP_TRY(kernel_map_snapshot(&snapshot));
	OP_TRY(broker_capture_kernel(number, &fd));
	return append(fd, "the kernel's symbols", &snapshot);
}

void capture_kernel(struct capture *capture)
{
	if (capture && !capture->failed)
		check(capture, save_kernel(capture));
}

struct op_error *capture_flush(struct capture *capture)
{
	OP_AUTO_BUFFER struct op_buffer lines = { 0 };

	if (!capture)
		return NULL;
	op_vector_for_each(each, &capture->images)
		if (*each->image->identity)
			manifest_format_image(each->cookie, each->image->identity, &lines);
	forget_images(capture);
	return append(capture->manifest, CAPTURE_MANIFEST, &lines);
}
