// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/recorder/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "cli/message.h"
#include "daemon/source/module/module.h"
#include "daemon/system/broker.h"
#include "daemon/system/kernel_map.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/safe_path.h"

#define MODULE_CHECK_NS (50 * OP_NS_PER_MS)
#define PRIVATE_CONTENT "copies of stacks, which can contain passwords and keys"

struct capture {
	struct host host;
	struct host *inner;
	const struct source *source;
	const char *path;
	bool is_of_module;
	/* Any thread may append to these files. `list` is that of cookies, or of mappings. */
	int folder, data, list, manifest;
	atomic_bool has_failed;

	/* The sampling thread's. The counts are of bytes. */
	struct op_buffer unwritten;
	bool is_writing;
	uint64_t added, written;
	/* The latest flush, and what has to be written for it. */
	uint64_t flush, due;

	/* The write job's: the kernel's modules, and when it last looked at them. */
	uint64_t modules_hash;
	int64_t looked_ns;
};

static struct capture *capture_of(struct host *host)
{
	return OP_CONTAINER_OF(host, struct capture, host);
}

/* Takes over the error, which may be NULL. */
static void check(struct capture *capture, struct op_error *error)
{
	if (error && !atomic_exchange(&capture->has_failed, true))
		cli_warn_of(op_error_prefix(error, "the capture in %s ends here", capture->path));
	else
		op_error_destroy(error);
}

static struct op_error *write_text(int fd, const char *name, const struct op_buffer *text)
{
	OP_TRY(op_buffer_check(text));
	return op_file_write_fd(fd, name, text->bytes, text->size);
}

static struct op_error *open_mapping(struct host *host, const struct mapped_file *file,
				     const uint32_t ancestors[HOST_ANCESTORS], struct image **image)
{
	struct capture *capture = capture_of(host);
	OP_AUTO_BUFFER struct op_buffer line = { 0 };

	OP_TRY(capture->inner->ops->open_mapping(capture->inner, file, ancestors, image));
	if (capture->is_of_module || !(*image)->size)
		return NULL;
	manifest_format_mapping(file, (*image)->cookie, &line);
	check(capture, write_text(capture->list, CAPTURE_MAPPINGS, &line));
	return NULL;
}

static struct op_error *open_cookie(struct host *host, const struct record_file *file,
				    struct image **image)
{
	struct capture *capture = capture_of(host);
	OP_AUTO_BUFFER struct op_buffer line = { 0 };

	OP_TRY(capture->inner->ops->open_cookie(capture->inner, file, image));
	/* A path that no line can hold is in the stream's own definition of the cookie. */
	if (strpbrk((*image)->path, "\r\n"))
		return NULL;
	op_buffer_printf(&line, "%" PRIx64 " %s\n", file->cookie, (*image)->path);
	check(capture, write_text(capture->list, CAPTURE_COOKIES, &line));
	return NULL;
}

static struct op_error *save_kernel(unsigned int loads)
{
	OP_AUTO_BUFFER struct op_buffer snapshot = { 0 };
	OP_AUTO_CLOSE int fd = -1;

	OP_TRY(kernel_map_snapshot(&snapshot));
	OP_TRY(broker_capture_kernel(loads, &fd));
	return write_text(fd, "the kernel's symbols", &snapshot);
}

static struct op_error *open_kernel(struct host *host, unsigned int loads, struct image **image)
{
	struct capture *capture = capture_of(host);

	if (!capture->has_failed)
		check(capture, save_kernel(loads));
	return capture->inner->ops->open_kernel(capture->inner, loads, image);
}

/* Answers are records, so those that a replay needs come to capture_add(). */
static int64_t answer(struct host *host, enum question question, struct sample_id id,
		      struct op_buffer *items)
{
	struct host *inner = capture_of(host)->inner;

	return inner->ops->answer(inner, question, id, items);
}

static void sweep(struct host *host)
{
	capture_of(host)->inner->ops->sweep(capture_of(host)->inner);
}

static void destroy(struct host *host)
{
	struct capture *capture = capture_of(host);

	capture->inner->ops->destroy(capture->inner);
	op_close(&capture->folder);
	op_close(&capture->data);
	op_close(&capture->list);
	op_close(&capture->manifest);
	op_buffer_deinit(&capture->unwritten);
	free(capture);
}

/* For the owner alone, since the kernel's addresses are in a capture, and perhaps stacks. */
static struct op_error *create_file(const struct capture *capture, const char *name, int *fd)
{
	*fd = openat(capture->folder, name, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC,
		     0600);
	if (*fd >= 0)
		return NULL;
	return op_error_advise(
		op_error_from_errno(errno, "cannot create %s/%s", capture->path, name),
		"give --capture a new or empty directory");
}

struct op_error *capture_create(const char *path, struct source *source, struct host **host,
				struct capture **result)
{
	static const struct host_ops ops = { open_mapping, open_cookie, open_kernel,
					     answer,	   sweep,	.destroy = destroy };
	bool is_of_module = source->kind == SOURCE_OF_MODULE;
	struct capture *capture = malloc(sizeof(*capture));
	OP_AUTO_BUFFER struct op_buffer head = { 0 };

	if (!capture)
		return op_error_no_memory();
	*capture = (struct capture){ .host = { &ops, .idle_label = (*host)->idle_label },
				     .inner = *host,
				     .source = source,
				     .path = path,
				     .modules_hash = kernel_modules_hash(),
				     .is_of_module = is_of_module,
				     .folder = -1,
				     .data = -1,
				     .list = -1,
				     .manifest = -1 };
	*host = &capture->host;
	OP_TRY(op_safe_path_open_directory(path, true, &capture->folder));
	OP_TRY(create_file(capture, CAPTURE_MANIFEST, &capture->manifest));
	OP_TRY(create_file(capture, is_of_module ? CAPTURE_STREAM : CAPTURE_RECORDS,
			   &capture->data));
	OP_TRY(create_file(capture, is_of_module ? CAPTURE_COOKIES : CAPTURE_MAPPINGS,
			   &capture->list));
	manifest_format_head(source, is_of_module ? module_source_form(source) : NULL, &head);
	if (source->copies_stacks) {
		op_buffer_append_text(&head, "# Private: the records hold " PRIVATE_CONTENT ".\n");
		cli_note("the capture in %s is private: it holds " PRIVATE_CONTENT, path);
	}
	source->grants.capture = capture->folder;
	source->grants.writes_capture = true;
	*result = capture;
	return write_text(capture->manifest, CAPTURE_MANIFEST, &head);
}

static void add_identity(void *state, const struct image *image, const char *identity)
{
	struct capture *capture = state;
	OP_AUTO_BUFFER struct op_buffer line = { 0 };

	manifest_format_image(image->cookie, identity, &line);
	check(capture, write_text(capture->manifest, CAPTURE_MANIFEST, &line));
}

struct op_error *capture_attach(struct capture *capture, struct session *session,
				const struct access *access)
{
	struct session_capture link = { capture->path, -1, add_identity, capture };

	OP_TRY(broker_session_part(capture->folder, access, SESSION_CAPTURED_IMAGES, &link.images));
	session_set_capture(session, link);
	return NULL;
}

void capture_add(struct capture *capture, const struct record *record)
{
	if (!capture || capture->has_failed || capture->unwritten.failed ||
	    capture->is_of_module != (record->kind == RECORD_STREAM))
		return;

	size_t before = capture->unwritten.size;

	if (capture->is_of_module)
		op_buffer_append(&capture->unwritten, record->stream.bytes, record->stream.size);
	else
		record_encode(record, &capture->unwritten);
	capture->added += capture->unwritten.size - before;
	capture->unwritten.failed |= capture->unwritten.size >= CAPTURE_MOST_UNWRITTEN_BYTES;
}

struct write_job {
	struct job job;
	struct capture *capture;
	struct op_buffer bytes;
	bool saw_module;
};

/* perf_event does not announce modules, and a replay needs the kernel's symbols after each. */
static bool have_modules_changed(struct capture *capture)
{
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	uint64_t before = capture->modules_hash;

	if (capture->is_of_module || now_ns - capture->looked_ns < MODULE_CHECK_NS)
		return false;
	capture->looked_ns = now_ns;
	capture->modules_hash = kernel_modules_hash();
	return capture->modules_hash != before;
}

static void write_run(struct job *job)
{
	struct write_job *write = (struct write_job *)job;
	struct capture *capture = write->capture;

	if (write->bytes.failed)
		check(capture,
		      op_error_create(OP_ERROR_SYSTEM,
				      "its disk is too slow; lower the rate or --stack-size"));
	if (!capture->has_failed)
		check(capture, write_text(capture->data,
					  capture->is_of_module ? CAPTURE_STREAM : CAPTURE_RECORDS,
					  &write->bytes));
	write->saw_module = have_modules_changed(capture);
}

static struct op_error *write_finish(struct job *job)
{
	struct write_job *write = (struct write_job *)job;

	write->capture->is_writing = false;
	write->capture->written += write->bytes.size;
	if (!write->saw_module)
		return NULL;
	return record_put(
		write->capture->source->sink,
		&(struct record){ RECORD_MODULE_LOADED, .id.time_ns = write->capture->looked_ns });
}

static void write_deinit(struct job *job)
{
	op_buffer_deinit(&((struct write_job *)job)->bytes);
}

struct op_error *capture_write(struct capture *capture, struct jobs *jobs)
{
	static const struct job_ops ops = { sizeof(struct write_job), write_run, write_finish,
					    write_deinit };

	if (!capture || capture->is_writing || !capture->unwritten.size)
		return NULL;

	struct write_job write = { .capture = capture, .bytes = capture->unwritten };

	capture->unwritten = (struct op_buffer){ 0 };
	capture->is_writing = true;
	return jobs_submit(jobs, JOBS_CAPTURE, &ops, &write);
}

struct op_error *capture_sync(struct capture *capture, const struct record *flush)
{
	if (!capture)
		return NULL;
	if (capture->flush != flush->flush) {
		capture_add(capture, flush);
		capture->due = capture->added;
		capture->flush = flush->flush;
	}
	return capture->written < capture->due ? job_pending() : NULL;
}
