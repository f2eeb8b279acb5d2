// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/module/module.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "daemon/commit/session_dir.h"
#include "daemon/recorder/capture.h"
#include "daemon/source/module/coprocessor.h"
#include "daemon/source/module/setup.h"
#include "daemon/system/broker.h"
#include "daemon/system/oprofilefs.h"
#include "libop/base/clock.h"
#include "libop/base/cursor.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "module/oprofile_abi.h"

struct module_source {
	struct source source;
	struct stream *stream;
	struct capture *capture;
	/* As large as the event buffer, so that a read takes all that it holds. */
	char *bytes;
	size_t capacity;
};

static struct module_source *module_of(struct source *source)
{
	return OP_CONTAINER_OF(source, struct module_source, source);
}

static struct op_error *open_cookie(struct source *source, const struct stream_cookie *cookie,
				    struct image **image)
{
	OP_AUTO_CLOSE int fd = -1;
	OP_AUTO(op_error_destroy)
	struct op_error *failure = broker_cookie(source->poll_fd, cookie->value, &fd);
	struct stat status;

	OP_TRY(stream_cookie_create_image(cookie, cookie->path ? cookie->path : UNKNOWN_LABEL,
					  image));
	if (failure)
		(*image)->trouble = op_steal(failure);
	else if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
		(*image)->trouble = op_error_create(OP_ERROR_INVALID, "it is not a regular file");
	else if (broker_was_rewritten(&status, cookie->changed_ns))
		(*image)->trouble = op_error_create(OP_ERROR_INVALID,
						    "it was overwritten before it could be read");
	else
		image_attach_file(*image, op_steal_fd(&fd), &status);
	/* Also when it is never counted, so that its descriptor is closed. */
	OP_TRY(committer_prepare(source->tally->committer, *image));
	capture_cookie(module_of(source)->capture, cookie->value, *image);
	return NULL;
}

static struct op_error *describe_kernel(struct source *source, struct image *image OP_UNUSED)
{
	capture_kernel(module_of(source)->capture);
	return NULL;
}

static struct op_error *module_start(struct source *source)
{
	struct op_error *error = broker_drive_module(MODULE_START);

	return error ? op_error_advise(error, "'dmesg' may say why") :
		       coprocessor_check_start(source);
}

static struct op_error *module_stop(struct source *source OP_UNUSED)
{
	return broker_drive_module(MODULE_STOP);
}

/* The module hands over whole records and whole backtraces. */
static struct op_error *read_held(struct module_source *module, size_t *size)
{
	ssize_t got =
		TEMP_FAILURE_RETRY(read(module->source.poll_fd, module->bytes, module->capacity));
	size_t used;

	if (got < 0 && errno != EAGAIN)
		return op_error_from_errno(errno, "cannot read the module's buffer");
	*size = (size_t)OP_MAX(got, 0);
	capture_bytes(module->capture, module->bytes, *size);

	struct op_error *error = stream_feed(module->stream, module->bytes, *size, &used);

	if (!error && used != *size)
		error = op_error_create(OP_ERROR_INVALID, "a record is cut short");
	if (error)
		return op_error_prefix(error, "cannot follow the module's stream");
	return stream_end_trace(module->stream);
}

/* A dump that finds too little room goes on with each read. */
static struct op_error *read_everything(struct module_source *module)
{
	OP_TRY(broker_drive_module(MODULE_DUMP));
	for (size_t size = 1; size;)
		OP_TRY(read_held(module, &size));
	return NULL;
}

static struct op_error *module_read(struct source *source, enum read_extent extent)
{
	struct module_source *module = module_of(source);
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);

	/* Only a dump makes sure that no CPU still holds samples of the second that is over. */
	OP_TRY(extent == READ_EVERYTHING || stream_needs_drain(module->stream, now_ns) ?
		       read_everything(module) :
		       read_held(module, &(size_t){ 0 }));
	OP_TRY(stream_advance(module->stream, now_ns));
	stream_sweep(module->stream);
	return extent == READ_EVERYTHING ? stream_finish(module->stream) : NULL;
}

static struct op_error *module_flushed(struct source *source)
{
	OP_AUTO_CLOSE int folder = -1;

	OP_TRY(capture_flush(module_of(source)->capture));
	OP_TRY(session_dir_open_current(source->tally->directory, &folder));
	return oprofilefs_copy_statistics(folder);
}

static void module_destroy(struct source *source)
{
	struct module_source *module = module_of(source);

	op_close(&source->poll_fd);
	stream_destroy(module->stream);
	capture_destroy(module->capture);
	free(module->bytes);
	free(module);
}

static const struct source_ops module_ops = {
	.start = module_start,
	.stop = module_stop,
	.read = module_read,
	.flushed = module_flushed,
	.destroy = module_destroy,
};

static struct op_error *connect_module(struct tally *tally, bool insists, struct source **result)
{
	OP_AUTO(source_destroy)
	struct source *source = source_allocate(sizeof(struct module_source), &module_ops, tally);
	struct stream_origin origin = { .source = source,
					.big_endian = OP_HOST_BIG_ENDIAN,
					.is_live = true,
					.open_cookie = open_cookie,
					.describe_kernel = describe_kernel };
	int64_t words;

	if (!source)
		return op_error_no_memory();

	struct module_source *module = module_of(source);

	OP_TRY(module_setup(source, insists, &origin));
	OP_TRY(source_describe_machine(source));
	source->run.source = "module";
	source->run.word_size = origin.word_size;
	OP_TRY(module_open_buffer(&source->poll_fd));
	OP_TRY(op_file_read_number(AT_FDCWD, OPROFILEFS "/buffer_size", &words));
	module->capacity = (size_t)words * origin.word_size;
	module->bytes = malloc(module->capacity);
	if (!module->bytes)
		return op_error_no_memory();
	if (source->settings->capture)
		OP_TRY(capture_create(&origin, &module->capture));
	OP_TRY(stream_create(&origin, &module->stream));
	broker_grants.drives_module = true;
	*result = op_steal(source);
	return NULL;
}

struct op_error *module_source_open(struct tally *tally, bool insists, struct source **source)
{
	const struct settings *settings = tally->settings;
	bool loaded_now;

	/* The module's best is 0, which is an answer only for those who have asked for it by name.
	 */
	if (settings->precise && *settings->precise != '0' &&
	    !(insists && strcmp(settings->precise, "best") == 0))
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"--precise is for perf_event, and the module has no such mode");
	if (settings->off_cpu)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"--off-cpu is for perf_event, since the module does not see threads block");
	if (!insists && settings->callgraph)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"call graphs are left to perf_event unless --source=module is given");

	struct op_error *error = oprofilefs_init(module_settings_want_timer(settings), &loaded_now);

	if (!error)
		error = connect_module(tally, insists, source);
	if (error && loaded_now)
		op_error_destroy(oprofilefs_deinit());
	return error && insists ? op_error_advise(error, "--source=perf does without the module") :
				  error;
}
