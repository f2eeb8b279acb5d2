// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/commit/session.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "cli/message.h"
#include "daemon/commit/image_cache.h"
#include "daemon/commit/task_budget.h"
#include "daemon/system/broker.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"
#include "libop/store/loss.h"
#include "libop/store/notes.h"

/* A system that keeps replacing its programs must not bury a report in notes. */
#define MOST_NOTES 20
/* A perf.data file can lack all of its images, and only a report knows which of them matter. */
#define MOST_ABSENT_NOTES 1000
/* What may wait in memory while writes fail. The intern tables take about as much again. */
#define MOST_UNWRITTEN_BYTES ((size_t)8 << 20)
/* With less than this free there is no reserve left to spare, and writes fail by themselves. */
#define FULL_DISK_BYTES (8 << 10)
/* At the reserve, even the count of lost samples takes room, so it is stored seldom. */
#define LOSS_INTERVAL_NS (60 * OP_NS_PER_SECOND)
/* A short --keep drops something every second, which must not fill the log. */
#define REPORT_INTERVAL_NS (600 * OP_NS_PER_SECOND)

struct session {
	struct session_options options;
	const struct session_dir *dir;
	struct op_symbolizer symbolizer;
	struct kernel_frames kernel;
	struct image_cache cache;

	struct session_capture capture;
	/* The capture as an image cache sees it. */
	struct session_dir capture_dir;
	struct image_cache capture_cache;

	int folder;
	struct op_store *store;
	/* Changes whenever the store's numbers for images do. */
	uint64_t store_serial;
	struct task_budget tasks;
	/* The store's number for each of the source's events. */
	uint32_t *event_ids;
	/* On CLOCK_MONOTONIC. The store's times count from it. */
	int64_t run_start_ns;
	/* Each kind has its limit to itself. */
	struct op_string_pool notes[NOTE_KINDS];
	/* What the limits have dropped since the log last said so, as in struct op_trim. */
	struct op_dropped unreported[2];
	int64_t reported_ns;
	bool trimming_fails;
	struct session_totals totals;
	/* The disk is down to its reserve, so samples are only counted as lost. */
	bool is_at_reserve;
	/* At the reserve: the time from which the losses have not been stored yet. */
	int64_t unstored_since_ns;
};

struct op_error *session_create(struct session_options options, const struct session_dir *dir,
				struct session **result)
{
	struct session *session = calloc(1, sizeof(*session));

	if (!session)
		return op_error_no_memory();
	session->options = options;
	session->dir = dir;
	session->symbolizer.launcher = &broker_symbolizer_launcher;
	session->folder = -1;
	session->capture_dir = SESSION_DIR_INIT;
	image_cache_init(&session->cache, options.no_image_cache ? NULL : dir, options.limits);
	image_cache_init(&session->capture_cache, &session->capture_dir,
			 (struct op_store_limits){ 0 });
	session->capture_cache.keeps_everything = true;
	*result = session;
	return NULL;
}

void session_set_capture(struct session *session, struct session_capture capture)
{
	session->capture = capture;
	session->capture_dir.path = capture.path;
	session->capture_dir.access = session->dir->access;
	session->capture_dir.images = capture.images;
}

void session_set_program(struct session *session, const char *path)
{
	free(atomic_exchange(&session->cache.program, strdup(path)));
}

/* Also lets go of the copies that only those samples needed, which is too slow for every drop. */
static void report_dropped(struct session *session)
{
	if (session->unreported[0].option || session->unreported[1].option)
		image_cache_let_go(&session->cache);
	for (size_t i = 0; i < OP_COUNT_OF(session->unreported); i++) {
		OP_AUTO_BUFFER struct op_buffer text = { 0 };

		if (!session->unreported[i].option)
			continue;
		op_dropped_describe(&session->unreported[i], &text);
		cli_note("%s", op_buffer_text(&text));
		session->unreported[i] = (struct op_dropped){ 0 };
		session->reported_ns = op_clock_ns(CLOCK_MONOTONIC);
	}
}

static void close_store(struct session *session)
{
	report_dropped(session);
	op_store_close(op_steal(session->store));
	op_close(&session->folder);
	free(op_steal(session->event_ids));
	for (size_t i = 0; i < NOTE_KINDS; i++)
		op_string_pool_deinit(&session->notes[i]);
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
	task_budget_deinit(&session->tasks);
	kernel_frames_deinit(&session->kernel);
	op_symbolizer_deinit(&session->symbolizer);
	op_close(&session->capture_dir.images);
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
	session->run_start_ns = run->monotonic_start_ns;
	session->cache.images_expire = strcmp(run->source, "perf") == 0;
	session->kernel.are_loads_announced = strcmp(run->source, "perf") != 0;
	session->cache.has_target = run->target && !op_run_is_of_many_programs(run);
	image_cache_take_stock(&session->cache);
	session->event_ids = calloc(count + 1, sizeof(*session->event_ids));
	if (!folder || !session->event_ids)
		return op_error_no_memory();
	image_cache_take_stock(&session->capture_cache);
	OP_TRY(session_dir_open_current(session->dir, &session->folder));
	OP_TRY(session_dir_prepare_append(session->dir, session->folder));
	OP_TRY(op_store_open_at(session->folder, folder, &session->store));
	OP_TRY(op_store_begin_run(session->store, run, events, count, session->event_ids));
	return op_store_commit(session->store, 0, 0);
}

static void keep_within_limits(struct session *session)
{
	struct op_store_limits limits =
		retention_of_session(session->options.limits, !session->options.no_image_cache);
	struct op_trim trim;
	OP_AUTO(op_error_destroy)
	struct op_error *error = op_store_trim(session->store, limits, &trim);

	if (error && !session->trimming_fails)
		cli_warn("%s", error->message);
	session->trimming_fails = error;
	for (size_t i = 0; i < OP_COUNT_OF(session->unreported); i++)
		op_dropped_add(&session->unreported[i], &trim.dropped[i]);
	if (!session->reported_ns ||
	    op_clock_ns(CLOCK_MONOTONIC) - session->reported_ns >= REPORT_INTERVAL_NS)
		report_dropped(session);
	session->store_serial += trim.renumbered;
}

/* The limit keeps sums of times in range, whatever a replayed file says. It is about 36 years. */
static int64_t since_start(const struct session *session, int64_t time_ns)
{
	return OP_MIN(OP_MAX(time_ns - session->run_start_ns, 0), INT64_C(1) << 60);
}

struct op_error *session_end_run(struct session *session, int64_t end_ns)
{
	OP_TRY(op_store_end_run(session->store, since_start(session, end_ns)));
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

struct session_totals session_totals(const struct session *session)
{
	return session->totals;
}

void session_note(struct session *session, const char *line)
{
	struct op_string_pool *notes = &session->notes[slice_note_kind(line)];
	size_t count = op_string_pool_count(notes);
	size_t most = strstr(line, OP_NOTE_ABSENT) ? MOST_ABSENT_NOTES : MOST_NOTES;
	uint32_t id;

	if (count > most) {
		cli_log("%s", line);
		return;
	}
	if (op_succeeds(op_string_pool_add(notes, line, &id)) && id < count)
		return;
	(session->options.is_repeated ? cli_log : cli_warn)("%s", line);
	cli_warn_of(op_store_note(session->store,
				  count < most ? line : "more warnings are in the session's log"));
}

/* Takes over the error, which may be NULL. */
static void note_image_error(struct session *session, const struct named_image *named,
			     struct op_error *error)
{
	OP_AUTO_BUFFER struct op_buffer line = { 0 };
	const struct image *image = named->image;

	if (!error)
		return;
	if (!named->loaded.has_names)
		error = op_error_prefix(error, "samples in %s stay unnamed",
					image->kind == OP_IMAGE_KERNEL ? "the kernel" :
									 image->path);
	/* A path can hold a newline, and notes are lines. */
	op_text_append_escaped(&line, error->message);
	op_error_destroy(error);
	session_note(session, op_buffer_text(&line));
}

struct op_error *session_prepare_image(struct session *session, struct image *image)
{
	struct named_image *named;

	if (!session->store || named_image_of(image))
		return NULL;
	OP_TRY(named_image_create(image, &named));

	struct op_error *error = op_steal(image->file.error);

	if (image->kind == OP_IMAGE_KERNEL) {
		note_image_error(session, named,
				 kernel_frames_prepare(&session->kernel, image, error));
		return NULL;
	}
	if (!error && named->fd >= 0)
		error = named_image_load(named, &session->symbolizer);
	note_image_error(session, named, error);
	if (session->capture.add_identity && *named->loaded.identity)
		session->capture.add_identity(session->capture.state, image,
					      named->loaded.identity);
	image_cache_offer(&session->capture_cache, named);
	if (!image_cache_offer(&session->cache, named))
		op_close(&named->fd);
	if (session->options.verbose)
		cli_log("image %s: %s", image->path,
			*named->loaded.identity ? named->loaded.identity : "no identity");
	return NULL;
}

static struct op_error *store_image(struct session *session, struct named_image *named)
{
	if (named->store_serial == session->store_serial)
		return NULL;
	OP_TRY(named->image->kind == OP_IMAGE_KERNEL ?
		       kernel_frames_store_core(&session->kernel, session->store,
						&named->store_id) :
		       named_image_store(named, session->store));
	named->store_serial = session->store_serial;
	return NULL;
}

static struct named_image *image_in(const struct slice *slice, uint32_t number)
{
	return named_image_of(slice->images.items[number]);
}

/* Frames whose images have their numbers in the slice, and not those in the store. */
typedef OP_VECTOR(struct op_frame) frame_list;

static int compare_frames(const void *left, const void *right)
{
	const struct op_frame *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(a->image, b->image), OP_COMPARE(a->offset, b->offset));
}

/* Names the frames, with one request to the symbolizer for each image. */
static struct op_error *name_frames(struct session *session, const struct slice *slice,
				    frame_list *frames)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(uint64_t) offsets = { 0 };

	op_vector_sort(frames, compare_frames);
	for (size_t i = 0; i < frames->count; i++) {
		struct named_image *named = image_in(slice, frames->items[i].image);

		OP_TRY(op_vector_push(&offsets, frames->items[i].offset));
		if (i + 1 < frames->count && frames->items[i + 1].image == frames->items[i].image)
			continue;

		struct op_error *error =
			named_image_store_names(named, &session->symbolizer, session->dir,
						offsets.items, offsets.count, session->store);

		if (error) {
			named->loaded.has_names = false;
			named->has_lost_symbols = true;
			error = op_error_first(error, named_image_store(named, session->store));
		}
		note_image_error(session, named, error);
		offsets.count = 0;
	}
	return NULL;
}

/*
 * A caller's address has had one taken off, to lie inside its call. Code that was interrupted made
 * no call, and at a function's first byte it would get the name of whatever lies before. So where
 * `stack` ends in an interrupt's entry, this gives it a parent with the exact address.
 */
static struct op_error *store_interrupted_parent(struct session *session, const struct slice *slice,
						 const struct slice_stack *stack,
						 const uint32_t *ids, uint32_t *parent_id)
{
	const struct slice_stack *parent = slice_parent(slice, stack);

	if (!parent || !session->kernel.map)
		return NULL;

	const struct image *image = slice->images.items[parent->image];
	struct op_stack exact = { .parent = ids[parent->parent] };

	if (image->kind != OP_IMAGE_KERNEL ||
	    !kernel_map_is_interrupt_entry(session->kernel.map, stack->offset))
		return NULL;
	OP_TRY(kernel_frames_store(&session->kernel, session->store, image, parent->offset + 1,
				   &exact.frame));
	return op_store_stack(session->store, exact, parent_id);
}

/* A slice on its way into the store. */
struct storing {
	/* The store's number for each root, and for each of the slice's callers so far. */
	OP_VECTOR(uint32_t) ids;
	/* The frames that are new to the store. Only those are named. */
	frame_list unnamed;
};

static void storing_deinit(struct storing *storing)
{
	op_vector_deinit(&storing->ids);
	op_vector_deinit(&storing->unnamed);
}

/* The stack's parent has been stored. */
static struct op_error *store_stack(struct session *session, const struct slice *slice,
				    struct storing *storing, const struct slice_stack *stack,
				    uint32_t *id)
{
	const struct named_image *named = image_in(slice, stack->image);
	struct op_stack stored = { .parent = storing->ids.items[stack->parent] };
	bool is_new = false;

	if (named->image->kind == OP_IMAGE_KERNEL) {
		OP_TRY(store_interrupted_parent(session, slice, stack, storing->ids.items,
						&stored.parent));
		OP_TRY(kernel_frames_store(&session->kernel, session->store, named->image,
					   stack->offset, &stored.frame));
	} else {
		OP_TRY(op_store_frame(session->store,
				      (struct op_frame){ named->store_id, stack->offset },
				      &stored.frame, &is_new));
	}
	if (is_new && named->loaded.has_names)
		OP_TRY(op_vector_push(&storing->unnamed,
				      (struct op_frame){ stack->image, stack->offset }));
	return op_store_stack(session->store, stored, id);
}

/*
 * Stores the slice's callers up to the stack's parent, and then the stack. In this order a stack
 * mostly follows its parent, which takes the least room.
 */
static struct op_error *store_with_callers(struct session *session, const struct slice *slice,
					   struct storing *storing, const struct slice_stack *stack,
					   uint32_t *id)
{
	for (size_t next; (next = storing->ids.count) <= stack->parent;) {
		*id = (uint32_t)next;
		if (next >= OP_STACK_ROOTS)
			OP_TRY(store_stack(session, slice, storing,
					   op_table_at(&slice->callers, next - OP_STACK_ROOTS),
					   id));
		OP_TRY(op_vector_push(&storing->ids, *id));
	}
	return store_stack(session, slice, storing, stack, id);
}

static struct op_error *store_contexts(struct session *session, const struct slice *slice,
				       uint32_t *ids)
{
	OP_TRY(task_budget_admit(&session->tasks, slice, session->store_serial));
	op_table_for_each(struct slice_context, context, &slice->contexts) {
		struct op_context stored = {
			.application = image_in(slice, context->application)->store_id,
			.thread_name = context->thread_name,
			.cgroup = op_string_pool_text(&slice->texts, context->cgroup),
		};

		task_budget_set_ids(&session->tasks, context, &stored);
		OP_TRY(op_store_context(session->store, &stored, ids++));
	}
	return NULL;
}

static struct op_error *store_names(struct session *session, const struct slice *slice)
{
	op_table_for_each(struct slice_name, name, &slice->names) {
		struct op_name stored = { image_in(slice, name->image)->store_id, name->offset, 1,
					  op_string_pool_text(&slice->texts, name->text) };

		OP_TRY(name->is_rename ? op_store_rename(session->store, &stored) :
					 op_store_name(session->store, &stored));
	}
	return NULL;
}

static struct op_error *store_losses(struct session *session, const struct slice *slice,
				     uint32_t step)
{
	op_vector_for_each(each, &slice->losses) {
		struct op_loss loss = each->loss;

		if (loss.event != OP_NONE)
			loss.event = session->event_ids[loss.event];
		if (each->step == step)
			OP_TRY(op_store_loss(session->store, &loss));
	}
	return NULL;
}

static struct op_error *store_samples(struct session *session, const struct slice *slice)
{
	OP_SCOPED(storing_deinit) struct storing storing = { 0 };
	OP_AUTO_FREE uint32_t *context_ids = calloc(slice->contexts.count + 1, sizeof(uint32_t));

	if (!context_ids)
		return op_error_no_memory();
	op_vector_for_each(image, &slice->images)
		OP_TRY(store_image(session, named_image_of(*image)));
	OP_TRY(store_contexts(session, slice, context_ids));
	for (uint32_t step = 0; step < slice->steps; step++) {
		op_table_for_each(struct slice_count, count, &slice->counts[step]) {
			struct op_count stored = { session->event_ids[count->event],
						   context_ids[count->context],
						   .samples = count->samples,
						   .weight = count->weight };

			OP_TRY(store_with_callers(session, slice, &storing, &count->stack,
						  &stored.stack));
			OP_TRY(op_store_count(session->store, &stored));
		}
		OP_TRY(store_losses(session, slice, step));
		OP_TRY(op_store_end_slice(session->store,
					  since_start(session, slice_step_start(slice, step)),
					  since_start(session, slice_step_start(slice, step + 1))));
	}
	kernel_frames_end_slice(&session->kernel);
	OP_TRY(name_frames(session, slice, &storing.unnamed));
	return store_names(session, slice);
}

static struct op_error *give_up_samples(struct session *session, const struct slice *slice)
{
	for (uint32_t step = 0; step < slice->steps; step++)
		OP_TRY(store_losses(session, slice, step));
	slice_for_each_count(count, slice) {
		session->totals.lost_to_disk += count->samples;
		OP_TRY(op_store_loss(session->store,
				     &(struct op_loss){ session->event_ids[count->event],
							OP_LOSS_DISK, count->samples }));
	}
	return NULL;
}

/* Whether the slice can be taken in. Where too much waits already, that goes to the disk first. */
static bool has_room_for(struct session *session, const struct slice *slice)
{
	int64_t start_ns = since_start(session, slice->start_ns);

	return op_store_unwritten(session->store).bytes < MOST_UNWRITTEN_BYTES ||
	       op_succeeds(op_store_commit(session->store, start_ns, start_ns));
}

static struct op_error *write_slice(struct session *session, int64_t start_ns, int64_t end_ns)
{
	struct op_error *error = op_store_commit(session->store, since_start(session, start_ns),
						 since_start(session, end_ns));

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

static void add_to_totals(struct session_totals *totals, const struct slice *slice)
{
	slice_for_each_count(count, slice)
		totals->counted += count->samples;
	op_vector_for_each(each, &slice->losses)
		if (strcmp(each->loss.cause, OP_LOSS_FILTERED) != 0)
			totals->lost += each->loss.samples;
	totals->unsampled += slice->unsampled;
}

struct op_error *session_commit(struct session *session, const struct slice *slice)
{
	if (!session->store)
		return NULL;
	add_to_totals(&session->totals, slice);
	for (uint32_t i = 0; i < op_string_pool_count(&slice->notes); i++)
		session_note(session, op_string_pool_text(&slice->notes, i));
	op_vector_for_each(image, &slice->images)
		OP_TRY(session_prepare_image(session, *image));
	OP_TRY(image_cache_follow(&session->cache, slice));
	if (is_at_reserve(session))
		return commit_as_lost(session, slice);
	/* The losses that wait get a slice of their own. If that fails, so will the next commit. */
	if (session->is_at_reserve)
		op_error_destroy(write_slice(session, session->unstored_since_ns, slice->start_ns));
	session->is_at_reserve = false;
	OP_TRY(has_room_for(session, slice) ? store_samples(session, slice) :
					      give_up_samples(session, slice));
	return write_slice(session, slice->start_ns, slice->end_ns);
}
