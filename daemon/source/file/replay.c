// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/file/replay.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>

#include "daemon/commit/image_cache.h"
#include "daemon/source/file/manifest.h"
#include "daemon/system/broker.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define LARGEST_COOKIE_FILE ((size_t)256 << 20)
#define PIECE_SIZE ((size_t)1 << 20)

struct known_cookie {
	uint64_t value;
	const char *path;
	const char *identity;
};

struct replay_source {
	struct source source;
	const char *path;
	int fd;
	/* The capture's folder, if it has a manifest. */
	const char *folder;
	struct manifest manifest;
	/* The lines of paths are the user's, and not the capture's own. */
	bool has_users_cookies;
	struct op_buffer cookie_text;
	struct op_table cookies;
	unsigned int kernels;
	struct stream *stream;
};

static struct replay_source *replay_of(struct source *source)
{
	return OP_CONTAINER_OF(source, struct replay_source, source);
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

/*
 * For a file without a recorded identity. The sampled machine's path says nothing of the file that
 * has that path here, so only the user can vouch for one, by giving it a path of their own.
 */
static struct op_error *check_file(const struct replay_source *replay,
				   const struct stream_cookie *cookie, const char *path, int fd,
				   const struct stat *status)
{
	bool is_users_choice =
		replay->has_users_cookies && (!cookie->path || strcmp(cookie->path, path) != 0);

	if (cookie->path && cookie->inode == status->st_ino &&
	    cookie->changed_ns == op_timespec_ns(status->st_ctim))
		return NULL;
	if (is_users_choice &&
	    (cookie->is_for_unit || !is_for_other_machine(&replay->source.run, fd)))
		return NULL;
	return op_error_create(
		OP_ERROR_INVALID,
		"the file of that path here is %s; copy the sampled one, and give a --cookies file with the line '%" PRIx64
		" COPY'",
		is_users_choice ? "for another machine" : "not the one that was sampled",
		cookie->value);
}

/* The image reader compares an identity, where there is one. */
static struct op_error *open_image(const struct replay_source *replay,
				   const struct stream_cookie *cookie, struct image *image)
{
	OP_AUTO_CLOSE int fd = -1;
	struct stat status;

	if (!*image->identity ||
	    !op_succeeds(image_cache_open(replay->folder, image->identity, &fd)))
		OP_TRY(broker_image(image->path, &fd));
	if (fstat(fd, &status) < 0)
		return op_error_from_errno(errno, "cannot open %s", image->path);
	if (!*image->identity)
		OP_TRY(check_file(replay, cookie, image->path, fd, &status));
	image_attach_file(image, op_steal_fd(&fd), &status);
	return NULL;
}

static struct op_error *open_cookie(struct source *source, const struct stream_cookie *cookie,
				    struct image **image)
{
	struct replay_source *replay = replay_of(source);
	const struct known_cookie *known = op_table_find(&replay->cookies, &cookie->value);
	const char *path = known && known->path ? known->path : cookie->path;
	char label[48];

	if (!path) {
		snprintf(label, sizeof(label), "[cookie %" PRIx64 "]", cookie->value);
		OP_TRY(stream_cookie_create_image(cookie, label, image));
		(*image)->trouble = op_error_create(OP_ERROR_NOT_FOUND,
						    "no line of a --cookies file gives its path");
		return NULL;
	}
	OP_TRY(stream_cookie_create_image(cookie, path, image));
	if (known && known->identity)
		snprintf((*image)->identity, sizeof((*image)->identity), "%s", known->identity);
	(*image)->trouble = open_image(replay, cookie, *image);
	return NULL;
}

/* The running kernel's symbols would give wrong names, as would the same one's after a reboot. */
static struct op_error *describe_kernel(struct source *source, struct image *image)
{
	struct replay_source *replay = replay_of(source);

	if (!replay->folder) {
		image->trouble = op_error_create(
			OP_ERROR_NOT_FOUND,
			"the stream has no manifest with its symbols; --capture writes one");
		return NULL;
	}
	image->trouble = broker_capture_kernel(replay->kernels++, &image->fd);
	return NULL;
}

static struct op_error *do_nothing(struct source *source OP_UNUSED)
{
	return NULL;
}

static struct op_error *feed_all(struct replay_source *replay, int fd, uint64_t *offset)
{
	OP_AUTO_FREE char *piece = malloc(PIECE_SIZE);
	size_t held = 0, used;
	bool has_escape = false;
	ssize_t got;

	if (!piece)
		return op_error_no_memory();
	while ((got = TEMP_FAILURE_RETRY(read(fd, piece + held, PIECE_SIZE - held))) > 0) {
		struct op_error *error =
			stream_feed(replay->stream, piece, held + (size_t)got, &used);

		has_escape = has_escape || memmem(piece, used, &(uint64_t){ UINT64_MAX },
						  replay->source.run.word_size);
		*offset += used;
		OP_TRY(error);
		held += (size_t)got - used;
		memmove(piece, piece + used, held);
	}
	if (got < 0)
		return op_error_from_errno(errno, "cannot read on");
	if (held)
		return op_error_create(OP_ERROR_INVALID, "the stream is cut off inside a record");
	if (*offset && !has_escape)
		return op_error_create(OP_ERROR_INVALID,
				       "it ends without one escape code, so it is no event stream");
	return NULL;
}

static struct op_error *replay_read(struct source *source, enum read_extent extent OP_UNUSED)
{
	struct replay_source *replay = replay_of(source);
	OP_AUTO_CLOSE int fd = op_steal_fd(&replay->fd);
	uint64_t offset = 0;
	struct op_error *error = fd < 0 ? NULL : feed_all(replay, fd, &offset);

	if (error) {
		error = op_error_prefix(error, "%s, at byte offset %" PRIu64, replay->path, offset);
		error = op_error_advise(
			error, "all that came before is in the session%s",
			replay->folder ?
				"" :
				" (if that is little, check --word-size and --big-endian)");
	}
	return op_error_first(error, stream_finish(replay->stream));
}

static void replay_destroy(struct source *source)
{
	struct replay_source *replay = replay_of(source);

	op_close(&replay->fd);
	op_close(&broker_grants.capture);
	stream_destroy(replay->stream);
	manifest_deinit(&replay->manifest);
	op_buffer_deinit(&replay->cookie_text);
	op_table_deinit(&replay->cookies);
	free(replay);
}

static const struct source_ops replay_ops = {
	.start = do_nothing,
	.stop = do_nothing,
	.read = replay_read,
	.destroy = replay_destroy,
};

static struct op_error *parse_cookie(struct replay_source *replay, char *line)
{
	const char *number = strsep(&line, " \t");
	uint64_t value;

	if (!line || !op_text_to_u64(number, 16, &value))
		return op_error_create(
			OP_ERROR_INVALID,
			"a line must be a cookie in hexadecimal, a space and a path");

	struct known_cookie *cookie = op_table_insert(&replay->cookies, &value, NULL);
	OP_AUTO_FREE char *absolute = NULL;
	const char *path = op_text_trim(line);

	if (!cookie)
		return op_error_no_memory();
	if (*path != '/') {
		OP_TRY(op_file_absolute_path(path, &absolute));
		OP_TRY(source_keep(&replay->source, absolute, &path));
	}
	if (cookie->path && strcmp(cookie->path, path) != 0)
		return op_error_create(
			OP_ERROR_INVALID,
			"the cookie %s stands for %s already; remove one of the lines", number,
			cookie->path);
	cookie->path = path;
	return NULL;
}

static struct op_error *read_cookies(struct replay_source *replay, const char *path)
{
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct op_lines lines;

	if (fd < 0)
		return op_error_from_errno(errno, "cannot open %s", path);
	OP_TRY(op_file_read_fd(fd, path, LARGEST_COOKIE_FILE, &replay->cookie_text));
	OP_TRY(op_lines_init(&lines, &replay->cookie_text, path));
	for (char *line; (line = op_lines_next(&lines));) {
		line = op_text_trim(line);

		struct op_error *error = *line && *line != '#' ? parse_cookie(replay, line) : NULL;

		if (error)
			return op_error_prefix(error, "%s:%u", path, lines.number);
	}
	return NULL;
}

static struct op_error *path_in(struct replay_source *replay, const char *folder, const char *name,
				const char **path)
{
	OP_AUTO_FREE char *joined = op_text_format("%s/%s", folder, name);

	return joined ? source_keep(&replay->source, joined, path) : op_error_no_memory();
}

/* A manifest speaks only for the stream that was captured beside it. */
static struct op_error *find_manifest(struct replay_source *replay)
{
	OP_AUTO_FREE char *copy = strdup(replay->path);
	const char *path;

	if (!copy)
		return op_error_no_memory();

	const char *folder = dirname(copy);

	OP_TRY(path_in(replay, folder, CAPTURE_MANIFEST, &path));
	if (strcmp(op_file_base_name(replay->path), CAPTURE_STREAM) != 0 || access(path, F_OK) < 0)
		return NULL;
	OP_TRY(manifest_read(path, &replay->manifest));
	op_vector_for_each(image, &replay->manifest.images) {
		struct known_cookie *cookie =
			op_table_insert(&replay->cookies, &image->cookie, NULL);

		if (!cookie)
			return op_error_no_memory();
		cookie->identity = image->identity;
	}
	broker_grants.capture = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return source_keep(&replay->source, folder, &replay->folder);
}

static struct op_error *open_files(struct replay_source *replay,
				   const struct replay_request *request)
{
	const char *cookies = request->cookies;
	struct stat status;

	replay->has_users_cookies = cookies;
	replay->path = request->stream;
	if (stat(replay->path, &status) == 0 && S_ISDIR(status.st_mode))
		OP_TRY(path_in(replay, request->stream, CAPTURE_STREAM, &replay->path));
	replay->fd = open(replay->path, O_RDONLY | O_CLOEXEC);
	if (replay->fd < 0)
		return op_error_from_errno(errno, "cannot open %s", replay->path);
	OP_TRY(find_manifest(replay));
	if (!cookies && replay->folder)
		OP_TRY(path_in(replay, replay->folder, CAPTURE_COOKIES, &cookies));
	return cookies ? read_cookies(replay, cookies) : NULL;
}

/* Events on the command line are counters 0, 1, ... in their order. */
static struct op_error *label_counters(struct replay_source *replay, struct stream_origin *origin)
{
	struct source *source = &replay->source;
	const char *cpu_type = source->run.cpu_type;
	bool from_manifest = !source->settings->events.count && replay->manifest.events.count;

	if (!cpu_type || !op_succeeds(op_catalog_create(cpu_type, &source->catalog)))
		OP_TRY(op_catalog_create("generic", &source->catalog));
	if (from_manifest) {
		op_vector_for_each(each, &replay->manifest.events) {
			struct op_event event;

			OP_TRY(op_catalog_parse(source->catalog, each->spec, OP_SPEC_FOREIGN,
						&event));
			OP_TRY(op_vector_push(&source->requested, event));
		}
	} else {
		OP_TRY(source_parse_events(source, OP_TIMER_EVENT, OP_SPEC_FOREIGN));
	}
	if (source->requested.count > MOST_COUNTERS)
		return op_error_create(OP_ERROR_INVALID, "a stream has at most %d counters",
				       MOST_COUNTERS);
	OP_TRY(source_store_events(source));
	stream_origin_clear_counters(origin);
	for (uint32_t i = 0; i < source->events.count; i++) {
		struct op_stored_event *event = &source->events.items[i];
		uint64_t counter = i < replay->manifest.events.count ?
					   replay->manifest.events.items[i].counter :
					   i;

		/* Without a count, all that is known is that each sample weighs the same. */
		event->frequency = 0;
		event->timed = event->timed && event->count;
		origin->counters[counter].event = i;
		origin->counters[counter].period = OP_MAX(event->count, 1);
	}
	return NULL;
}

static struct op_error *describe_run(struct replay_source *replay,
				     const struct replay_request *request,
				     struct stream_origin *origin)
{
	struct op_run *run = &replay->source.run;

	*run = replay->manifest.run;
	if (!replay->folder) {
		run->word_size = request->word_size ? request->word_size : sizeof(long);
		run->big_endian = request->big_endian;
		run->wall_start_ns = op_clock_ns(CLOCK_REALTIME);
		run->monotonic_start_ns = origin->first_time_ns = op_clock_ns(CLOCK_MONOTONIC);
	} else if ((request->word_size && request->word_size != run->word_size) ||
		   (request->big_endian && !run->big_endian)) {
		return op_error_create(
			OP_ERROR_INVALID,
			"the manifest in %s has %u-byte, %s-endian words; leave out --word-size and --big-endian",
			replay->folder, run->word_size, run->big_endian ? "big" : "little");
	}
	run->source = "replay";
	origin->word_size = run->word_size;
	origin->big_endian = run->big_endian;
	return NULL;
}

struct op_error *replay_source_open(struct tally *tally, const struct replay_request *request,
				    struct source **result)
{
	OP_AUTO(source_destroy)
	struct source *source = source_allocate(sizeof(struct replay_source), &replay_ops, tally);
	struct stream_origin origin = { .source = source,
					.open_cookie = open_cookie,
					.describe_kernel = describe_kernel };

	if (!source)
		return op_error_no_memory();

	struct replay_source *replay = replay_of(source);

	replay->fd = -1;
	replay->cookies = OP_TABLE_INIT_KEYED(struct known_cookie, value);
	tally->replays = true;
	OP_TRY(open_files(replay, request));
	OP_TRY(describe_run(replay, request, &origin));
	OP_TRY(label_counters(replay, &origin));
	OP_TRY(stream_create(&origin, &replay->stream));
	*result = op_steal(source);
	return NULL;
}
