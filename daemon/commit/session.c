// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/commit/session.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "cli/message.h"
#include "daemon/commit/image_cache.h"
#include "daemon/commit/kernel_frames.h"
#include "daemon/commit/upkeep.h"
#include "daemon/system/broker.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/store/layout.h"
#include "libop/store/loss.h"
#include "libop/symbolizer/client.h"
#include "module/oprofile_abi.h"

/* A system that keeps replacing its programs must not bury a report in notes. */
#define MOST_NOTES 20
/* While the disk takes nothing. The tables that find all this take about as much again. */
#define MOST_UNWRITTEN_BYTES ((size_t)8 << 20)
/* With less than this free there is no reserve left to spare, and writes fail by themselves. */
#define FULL_DISK_BYTES (8 << 10)
/* At the reserve, even the count of lost samples takes room, so it is stored seldom. */
#define LOSS_INTERVAL_NS (60 * OP_NS_PER_SECOND)

struct session {
	const struct settings *settings;
	const struct session_dir *dir;
	/* Only its images are used. */
	struct session_dir capture;
	struct op_symbolizer reader;
	struct image_cache cache, capture_cache;
	struct kernel_frames kernel;

	int folder;
	struct op_store *store;
	uint64_t store_serial;
	/* The store's number for each of the source's events. */
	uint32_t *event_ids;
	struct op_string_pool notes;
	struct upkeep upkeep;
	uint64_t lost_to_disk;
	/* The disk is down to its reserve, so samples are only counted as lost. */
	bool is_at_reserve;
	/* Meanwhile: where the losses begin that are not stored yet, since the run's start. */
	int64_t unstored_since_ns;
};

static const struct op_symbolizer_launcher launcher = { broker_start_symbolizer,
							broker_end_symbolizer };

static struct op_loaded_image loaded_of(const struct image *image)
{
	struct op_loaded_image loaded = { .size = image->size,
					  .embedded_offset = image->embedded_offset,
					  .names_hash = image->names_hash,
					  .segments = image->segments,
					  .segment_count = image->segment_count };

	memcpy(loaded.identity, image->identity, sizeof(loaded.identity));
	memcpy(loaded.name, image->name, sizeof(loaded.name));
	return loaded;
}

static struct op_error *reader_load(struct op_symbolizer *symbolizer, struct image *image, int fd)
{
	struct op_loaded_image loaded = loaded_of(image);
	struct op_error *error = op_symbolizer_load(symbolizer, fd, image->path, &loaded);

	memcpy(image->identity, loaded.identity, sizeof(loaded.identity));
	memcpy(image->name, loaded.name, sizeof(loaded.name));
	image->names_hash = loaded.names_hash;
	image->segments = loaded.segments;
	image->segment_count = loaded.segment_count;
	image->has_names = loaded.has_names;
	return error;
}

static struct op_error *reader_name(struct op_symbolizer *symbolizer, const struct image *image,
				    const uint64_t *offsets, size_t count, op_name_visitor *visit,
				    void *state)
{
	struct op_loaded_image loaded = loaded_of(image);

	return op_symbolizer_name(symbolizer, &loaded, offsets, count, visit, state);
}

struct op_error *session_create(const struct settings *settings, const struct session_dir *dir,
				struct session **result)
{
	struct session *session = calloc(1, sizeof(*session));

	if (!session)
		return op_error_no_memory();
	session->settings = settings;
	session->dir = dir;
	session->folder = -1;
	session->reader.launcher = &launcher;
	session->capture = SESSION_DIR_INIT;
	image_cache_init(&session->cache, settings->no_image_cache ? NULL : dir, settings->limits);
	image_cache_init(&session->capture_cache, &session->capture, (struct op_store_limits){ 0 });
	session->capture_cache.keeps_everything = true;
	*result = session;
	return NULL;
}

void session_set_program(struct session *session, const char *path)
{
	free(atomic_exchange(&session->cache.uses.program, strdup(path)));
}

static void close_store(struct session *session)
{
	upkeep_flush(&session->upkeep);
	op_store_close(op_steal(session->store));
	op_close(&session->folder);
	free(op_steal(session->event_ids));
	op_string_pool_deinit(&session->notes);
}

bool session_is_removed(const struct session *session)
{
	return session->folder >= 0 && faccessat(session->folder, OP_DATABASE_FILE, F_OK, 0) < 0 &&
	       errno == ENOENT;
}

void session_destroy(struct session *session)
{
	if (!session)
		return;
	close_store(session);
	kernel_frames_deinit(&session->kernel);
	op_symbolizer_deinit(&session->reader);
	op_close(&session->capture.images);
	image_cache_deinit(&session->cache);
	image_cache_deinit(&session->capture_cache);
	free(session);
}

struct op_error *session_begin_run(struct session *session, const struct op_run *run,
				   const struct op_stored_event *events, size_t count)
{
	OP_AUTO_FREE char *folder = op_text_format("%s/" OP_SAMPLES_FOLDER "/%s",
						   session->dir->path, session->dir->session);

	close_store(session);
	session->store_serial++;
	session->is_at_reserve = false;
	session->cache.images_expire = strcmp(run->source, "perf") == 0;
	session->cache.uses.has_target = run->target && *run->target;
	image_cache_take_stock(&session->cache);
	session->event_ids = calloc(count + 1, sizeof(*session->event_ids));
	if (!folder || !session->event_ids)
		return op_error_no_memory();
	if (session->settings->capture && session->capture.images < 0) {
		session->capture.path = session->settings->capture;
		session->capture.access = session->dir->access;
		OP_TRY(broker_session_part(SESSION_CAPTURED_IMAGES, &session->capture.images));
	}
	image_cache_take_stock(&session->capture_cache);
	OP_TRY(session_dir_open_current(session->dir, &session->folder));
	session_dir_prepare_append(session->dir, session->folder);
	OP_TRY(op_store_open_at(session->folder, folder, &session->store));
	OP_TRY(op_store_begin_run(session->store, run, events, count, session->event_ids));
	return op_store_commit(session->store, 0, 0);
}

static void keep_within_limits(struct session *session)
{
	if (!upkeep_run(&session->upkeep, session->store, session->settings))
		return;
	session->store_serial++;
	image_cache_let_go(&session->cache);
}

struct op_error *session_end_run(struct session *session, int64_t duration_ns)
{
	OP_TRY(op_store_end_run(session->store, duration_ns));
	keep_within_limits(session);
	close_store(session);
	return NULL;
}

uint64_t session_abandon_run(struct session *session)
{
	uint64_t samples = session->store ? op_store_unwritten(session->store).samples : 0;

	close_store(session);
	return samples;
}

uint64_t session_lost_to_disk(const struct session *session)
{
	return session->lost_to_disk;
}

static void note(struct session *session, const char *line)
{
	size_t count = op_string_pool_count(&session->notes);
	uint32_t id;

	if (count > MOST_NOTES) {
		cli_log("%s", line);
		return;
	}
	if (op_succeeds(op_string_pool_add(&session->notes, line, &id)) && id < count)
		return;
	cli_warn("%s", line);
	cli_warn_of(op_store_note(session->store,
				  count < MOST_NOTES ? line :
						       "more warnings are in the session's log"));
}

static void note_trouble(struct session *session, const struct image *image, struct op_error *error)
{
	OP_AUTO_BUFFER struct op_buffer line = { 0 };

	if (!error)
		return;
	if (!image->has_names)
		error = op_error_prefix(error, "samples in %s stay unnamed",
					image->kind == OP_IMAGE_KERNEL ? "the kernel" :
									 image->path);
	/* A path can hold a newline, and notes are lines. */
	op_text_append_escaped(&line, error->message);
	op_error_destroy(error);
	note(session, op_buffer_text(&line));
}

static struct op_error *read_file(struct session *session, struct image *image)
{
	struct op_error *error = NULL;

	if (image->fd < 0)
		return op_steal(image->trouble);
	if (image_is_unchanged(image, image->fd))
		error = reader_load(&session->reader, image, image->fd);
	if (image_is_unchanged(image, image->fd))
		return error;
	op_error_destroy(error);
	*image->identity = '\0';
	image->segment_count = 0;
	image->has_names = false;
	return op_error_create(OP_ERROR_INVALID, "it was overwritten before it could be read");
}

void session_prepare_image(struct session *session, struct image *image)
{
	if (image->prepared)
		return;
	image->prepared = true;
	if (image->kind == OP_IMAGE_KERNEL) {
		note_trouble(session, image, kernel_frames_prepare(&session->kernel, image));
		return;
	}
	note_trouble(session, image, read_file(session, image));
	image_cache_offer(&session->capture_cache, image);
	if (!image_cache_offer(&session->cache, image))
		op_close(&image->fd);
	if (session->settings->verbose)
		cli_log("image %s: %s", image->path,
			*image->identity ? image->identity : "no identity");
}

static struct op_error *store_image(struct session *session, struct image *image)
{
	session_prepare_image(session, image);
	if (image->store_serial == session->store_serial)
		return NULL;

	/* The vdso's time is only that of our copy. */
	struct op_stored_image stored = {
		.kind = image->kind,
		.identity = image->identity,
		.path = image->path,
		.size = image->size,
		.mtime_ns = image->kind == OP_IMAGE_VDSO ? 0 : image->mtime_ns,
		.embedded_offset = image->embedded_offset,
		.name = image->name,
		.tgid = image->tgid,
		.generation = image->kind == OP_IMAGE_FILE ? image->names_hash : image->generation,
		.segments = image->segments,
		.segment_count = image->segment_count
	};

	OP_TRY(image->kind == OP_IMAGE_KERNEL ?
		       kernel_frames_store_core(&session->kernel, session->store,
						&image->store_id) :
		       op_store_image(session->store, &stored, &image->store_id));
	if (image->kind == OP_IMAGE_MODULE)
		OP_TRY(op_store_name(
			session->store,
			&(struct op_name){ image->store_id, 0, image->size, image->path }));
	if (image->is_for_unit)
		OP_TRY(op_store_name(
			session->store,
			&(struct op_name){ image->store_id, OPROFILE_OUTSIDE_IMAGE,
					   (UINT64_C(1) << 32) - OPROFILE_OUTSIDE_IMAGE,
					   "(outside the image)" }));
	image->store_serial = session->store_serial;
	return NULL;
}

struct naming {
	struct op_store *store;
	uint32_t image_id;
};

static struct op_error *store_name(void *state, const struct op_name *name)
{
	const struct naming *naming = state;

	return op_store_name(naming->store, &(struct op_name){ naming->image_id, name->offset,
							       name->size, name->text });
}

/* For a reader that has let go of the image, or is a new one. It checks the identity. */
static struct op_error *load_again(struct session *session, struct image *image)
{
	OP_AUTO_CLOSE int fd = -1;
	struct stat status;

	if (image_is_unchanged(image, image->fd))
		fd = fcntl(image->fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0 && !op_succeeds(image_cache_open(session->dir->path, image->identity, &fd)))
		OP_TRY(broker_image(image->path, &fd));
	if (fstat(fd, &status) == 0)
		image->size = (uint64_t)status.st_size;

	struct op_error *error = reader_load(&session->reader, image, fd);

	if (!image->has_names)
		return error;
	op_error_destroy(error);
	return NULL;
}

static struct op_error *name_offsets(struct session *session, struct image *image,
				     const uint64_t *offsets, size_t count)
{
	struct naming naming = { session->store, image->store_id };
	struct op_error *error =
		reader_name(&session->reader, image, offsets, count, store_name, &naming);

	if (!error || error->kind != OP_ERROR_NOT_FOUND)
		return error;
	op_error_destroy(error);
	OP_TRY(load_again(session, image));
	return reader_name(&session->reader, image, offsets, count, store_name, &naming);
}

typedef OP_VECTOR(struct op_frame) frame_list;

static int compare_frames(const void *left, const void *right)
{
	const struct op_frame *a = left, *b = right;

	return a->image != b->image ? OP_COMPARE(a->image, b->image) :
				      OP_COMPARE(a->offset, b->offset);
}

/* One question for each image. The frames have the slice's image numbers. */
static struct op_error *name_frames(struct session *session, const struct slice *slice,
				    frame_list *frames)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(uint64_t) offsets = { 0 };

	op_vector_sort(frames, compare_frames);
	for (size_t i = 0; i < frames->count; i++) {
		struct image *image = slice->images.items[frames->items[i].image];

		OP_TRY(op_vector_push(&offsets, frames->items[i].offset));
		if (i + 1 < frames->count && frames->items[i + 1].image == frames->items[i].image)
			continue;

		struct op_error *error = name_offsets(session, image, offsets.items, offsets.count);

		if (error)
			image->has_names = false;
		note_trouble(session, image, error);
		offsets.count = 0;
	}
	return NULL;
}

/* Of at most OP_TABLE_BATCH of the slice's stacks. */
static struct op_error *store_frames(struct session *session, const struct slice *slice,
				     const struct slice_stack *stacks, size_t count,
				     struct op_stack *tree, frame_list *unnamed)
{
	struct op_frame frames[OP_TABLE_BATCH];

	for (size_t i = 0; i < count; i++) {
		const struct image *image = slice->images.items[stacks[i].image];

		frames[i] = (struct op_frame){ image->store_id, slice_stack_offset(&stacks[i]) };
		if (image->kind == OP_IMAGE_KERNEL)
			frames[i].offset -= kernel_frames_core_start(&session->kernel);
	}
	for (size_t i = 0; i < count; i++) {
		const struct image *image = slice->images.items[stacks[i].image];
		uint64_t offset = slice_stack_offset(&stacks[i]);
		bool is_new = false;

		tree[i].parent = stacks[i].parent;
		if (image->kind == OP_IMAGE_KERNEL)
			OP_TRY(kernel_frames_store(&session->kernel, session->store, image, offset,
						   &tree[i].frame));
		else
			OP_TRY(op_store_frame(session->store, frames[i], &tree[i].frame, &is_new));
		if (is_new && image->has_names)
			OP_TRY(op_vector_push(unnamed,
					      (struct op_frame){ stacks[i].image, offset }));
	}
	return NULL;
}

/* `ids` gets the store's number for each of the slice's stacks. */
static struct op_error *store_stacks(struct session *session, const struct slice *slice,
				     uint32_t *ids)
{
	OP_SCOPED(op_vector_deinit) frame_list unnamed = { 0 };
	size_t count = slice->stacks.count;
	OP_AUTO_FREE struct op_stack *tree = calloc(OP_STACK_ROOTS + count, sizeof(*tree));

	if (!tree)
		return op_error_no_memory();
	for (size_t first = 0; first < count; first += OP_TABLE_BATCH)
		OP_TRY(store_frames(session, slice, op_table_at(&slice->stacks, first),
				    OP_MIN(count - first, OP_TABLE_BATCH),
				    tree + OP_STACK_ROOTS + first, &unnamed));
	kernel_frames_end_slice(&session->kernel);
	for (uint32_t i = 0; i < OP_STACK_ROOTS; i++)
		ids[i] = i;
	for (size_t i = OP_STACK_ROOTS; i < OP_STACK_ROOTS + count; i++)
		OP_TRY(op_store_stack(session->store,
				      (struct op_stack){ ids[tree[i].parent], tree[i].frame },
				      &ids[i]));
	return name_frames(session, slice, &unnamed);
}

static struct op_error *store_contexts(struct session *session, const struct slice *slice,
				       uint32_t *ids)
{
	op_table_for_each(struct slice_context, context, &slice->contexts) {
		struct op_context stored = { slice->images.items[context->application]->store_id,
					     op_string_pool_text(&slice->texts,
								 context->thread_name),
					     op_string_pool_text(&slice->texts, context->cgroup),
					     context->tgid,
					     context->tid,
					     context->cpu };

		OP_TRY(op_store_context(session->store, &stored, ids++));
	}
	return NULL;
}

static struct op_error *store_samples(struct session *session, const struct slice *slice)
{
	OP_AUTO_FREE uint32_t *stack_ids =
		calloc(slice->stacks.count + OP_STACK_ROOTS, sizeof(uint32_t));
	OP_AUTO_FREE uint32_t *context_ids = calloc(slice->contexts.count + 1, sizeof(uint32_t));

	if (!stack_ids || !context_ids)
		return op_error_no_memory();
	op_vector_for_each(image, &slice->images)
		OP_TRY(store_image(session, *image));
	OP_TRY(store_contexts(session, slice, context_ids));
	OP_TRY(store_stacks(session, slice, stack_ids));
	op_vector_for_each(name, &slice->names)
		OP_TRY(op_store_name(
			session->store,
			&(struct op_name){ slice->images.items[name->image]->store_id, name->offset,
					   1, op_string_pool_text(&slice->texts, name->text) }));
	op_table_for_each(struct op_count, count, &slice->counts)
		OP_TRY(op_store_count(session->store,
				      &(struct op_count){ session->event_ids[count->event],
							  context_ids[count->context],
							  stack_ids[count->stack], count->samples,
							  count->weight }));
	return NULL;
}

static struct op_error *give_up_samples(struct session *session, const struct slice *slice)
{
	op_table_for_each(struct op_count, count, &slice->counts) {
		session->lost_to_disk += count->samples;
		OP_TRY(op_store_loss(session->store,
				     &(struct op_loss){ session->event_ids[count->event],
							OP_LOSS_DISK, count->samples }));
	}
	return NULL;
}

/* Whether the slice can be taken in. Where too much waits already, that goes to the disk first. */
static bool has_room_for(struct session *session, const struct slice *slice)
{
	return op_store_unwritten(session->store).bytes < MOST_UNWRITTEN_BYTES ||
	       op_succeeds(op_store_commit(session->store, slice->start_ns, slice->start_ns));
}

static struct op_error *store_losses(struct session *session, const struct slice *slice)
{
	op_vector_for_each(loss, &slice->losses) {
		struct op_loss stored = *loss;

		if (loss->event != OP_NONE)
			stored.event = session->event_ids[loss->event];
		OP_TRY(op_store_loss(session->store, &stored));
	}
	return NULL;
}

static struct op_error *write_slice(struct session *session, int64_t start_ns, int64_t end_ns)
{
	struct op_error *error = op_store_commit(session->store, start_ns, end_ns);

	if (error)
		return op_error_advise(error, "counting goes on in memory until it can be written");
	keep_within_limits(session);
	return NULL;
}

/* How much of the disk's reserve would be gone once the database has taken in its WAL. */
static uint64_t missing_reserve(const struct session *session)
{
	struct disk_room room = retention_disk_room(session->folder);
	struct stat wal = { 0 };

	fstatat(session->folder, OP_DATABASE_FILE "-wal", &wal, AT_SYMLINK_NOFOLLOW);

	uint64_t needed = room.reserve + (uint64_t)wal.st_size;

	return room.free >= FULL_DISK_BYTES && room.free < needed ? needed - room.free : 0;
}

/* Spare copies of images give way before samples do. */
static bool is_at_reserve(struct session *session)
{
	if (!missing_reserve(session))
		return false;
	if (!session->is_at_reserve)
		op_error_destroy(image_cache_evict(&session->cache, UINT64_MAX));
	return missing_reserve(session);
}

static struct op_error *commit_as_lost(struct session *session, const struct slice *slice)
{
	bool is_first = !session->is_at_reserve;

	session->is_at_reserve = true;
	if (is_first)
		session->unstored_since_ns = slice->start_ns;
	OP_TRY(give_up_samples(session, slice));
	if (is_first || slice->end_ns - session->unstored_since_ns >= LOSS_INTERVAL_NS) {
		OP_TRY(write_slice(session, session->unstored_since_ns, slice->end_ns));
		session->unstored_since_ns = slice->end_ns;
	}
	return op_error_create(
		OP_ERROR_SYSTEM,
		"the disk of %s is nearly full, and recording leaves its last %" PRIu64
		" KB alone; new samples are lost until you make room, or bound the session with --max-size",
		session->dir->path, retention_disk_room(session->folder).reserve >> 10);
}

struct op_error *session_commit(struct session *session, const struct slice *slice)
{
	for (uint32_t i = 0; i < op_string_pool_count(&slice->notes); i++)
		note(session, op_string_pool_text(&slice->notes, i));
	OP_TRY(image_cache_follow(&session->cache, slice));
	if (is_at_reserve(session)) {
		OP_TRY(store_losses(session, slice));
		return commit_as_lost(session, slice);
	}
	/* The losses that wait get a slice of their own. If that fails, so will the next commit. */
	if (session->is_at_reserve)
		op_error_destroy(write_slice(session, session->unstored_since_ns, slice->start_ns));
	session->is_at_reserve = false;
	OP_TRY(has_room_for(session, slice) ? store_samples(session, slice) :
					      give_up_samples(session, slice));
	OP_TRY(store_losses(session, slice));
	return write_slice(session, slice->start_ns, slice->end_ns);
}
