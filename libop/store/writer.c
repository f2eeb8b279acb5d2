// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/writer.h"

#include <inttypes.h>
#include <string.h>

#include "libop/store/internal.h"
#include "libop/store/layout.h"

#define COMMITS_PER_COMPACTION 64
#define USUAL_NAME_BYTES 128
#define SMALL_SEGMENT_BYTES (16 << 10)

static struct op_error *store_event(struct op_store *store, const struct op_stored_event *event,
				    uint32_t *id)
{
	OP_AUTO_BUFFER struct op_buffer key = { 0 };

	op_buffer_printf(&key, "%" PRIu64 " %" PRIu64 " %u %u %d %d %s", event->unit_mask,
			 event->count, event->frequency, event->precise, event->kernel, event->user,
			 event->name);
	OP_TRY(op_buffer_check(&key));
	OP_TRY(op_string_pool_add(&store->event_keys, key.bytes, id));
	return *id < store->rows.events.count ? NULL : op_rows_keep_event(&store->rows, *event);
}

struct op_error *op_store_image(struct op_store *store, const struct op_stored_image *image,
				uint32_t *id)
{
	return op_dictionary_image(&store->segment.dictionary, image, id);
}

struct op_error *op_store_context(struct op_store *store, const struct op_context *context,
				  uint32_t *id)
{
	return op_dictionary_context(&store->segment.dictionary, *context, id);
}

struct op_error *op_store_function(struct op_store *store, const struct op_function *function,
				   uint32_t *id)
{
	return op_dictionary_function(&store->segment.dictionary, *function, id);
}

struct op_error *op_store_frame(struct op_store *store, struct op_frame frame, uint32_t *id,
				bool *is_new)
{
	size_t before = store->pending.frames.count;

	OP_TRY(op_dictionary_frame(&store->segment.dictionary, frame, id));
	if (is_new)
		*is_new = store->pending.frames.count > before;
	return NULL;
}

struct op_error *op_store_stack(struct op_store *store, struct op_stack stack, uint32_t *id)
{
	return op_dictionary_stack(&store->segment.dictionary, stack, id);
}

struct op_error *op_store_name(struct op_store *store, const struct op_name *name)
{
	return op_dictionary_name(&store->segment.dictionary, *name);
}

struct op_error *op_store_rename(struct op_store *store, const struct op_name *name)
{
	struct op_name kept = *name;

	OP_TRY(op_profile_keep_text(&store->renames, &kept.text));
	OP_TRY(op_vector_push(&store->renames.names, kept));
	return op_store_name(store, name);
}

struct former_image {
	int64_t segment;
	int64_t id;
};

static struct op_error *take_former_image(void *state, struct op_sql_row *row)
{
	struct former_image *former = state;

	former->segment = op_sql_int(row);
	former->id = op_sql_int(row);
	return NULL;
}

struct op_error *op_store_inherit_names(struct op_store *store, const struct op_stored_image *image,
					uint32_t id)
{
	OP_SCOPED(op_profile_deinit) struct op_profile content = { 0 };
	struct former_image former = { .id = -1 };

	OP_TRY(op_sql_query(store->database,
			    "SELECT segment, id FROM images WHERE segment < ? AND identity = ?"
			    " AND generation = ? AND embedded_offset = ? AND path = ?"
			    " ORDER BY segment DESC LIMIT 1",
			    OP_SQL_WITH(OP_SQL_INT(store->segment.id), OP_SQL_TEXT(image->identity),
					OP_SQL_INT(image->generation),
					OP_SQL_INT(image->embedded_offset),
					OP_SQL_TEXT(image->path)),
			    take_former_image, &former));
	if (former.id >= 0)
		OP_TRY(op_segment_load_names(store->database, former.segment, &content));
	op_vector_for_each(name, &content.names)
		if (name->image == former.id)
			OP_TRY(op_store_name(store, &(struct op_name){ id, name->offset, name->size,
								       name->text }));
	return NULL;
}

struct op_error *op_store_count(struct op_store *store, const struct op_count *count)
{
	return op_vector_push(&store->pending.counts, *count);
}

/* The last slice that has been ended, or zeros. */
static struct op_pending_slice last_slice(const struct op_store *store)
{
	return store->slices.count ? store->slices.items[store->slices.count - 1] :
				     (struct op_pending_slice){ 0 };
}

struct op_error *op_store_loss(struct op_store *store, const struct op_loss *loss)
{
	return op_profile_add_loss(&store->pending, last_slice(store).losses_end, *loss);
}

static struct op_error *learn_rows(struct op_store *store, const struct op_profile *old)
{
	uint32_t id;

	op_vector_for_each(run, &old->runs)
		OP_TRY(op_rows_keep_run(&store->rows, *run));
	for (size_t i = 0; i < old->events.count; i++) {
		OP_TRY(store_event(store, &old->events.items[i], &id));
		if (id != i)
			return op_sql_damaged("an event is in it twice");
	}
	return NULL;
}

static void forget_pending(struct op_store *store)
{
	store->written_runs = store->rows.runs.count;
	store->written_events = store->rows.events.count;
	store->segment.written_stacks = store->pending.stacks.count;
	op_profile_forget_entries(&store->pending);
	op_profile_deinit(&store->renames);
	op_vector_deinit(&store->slices);
	op_vector_deinit(&store->run_events);
}

static struct op_error *begin_segment(struct op_store *store, int64_t id)
{
	op_dictionary_deinit(&store->segment.dictionary);
	op_vector_deinit(&store->pending.stacks);
	store->segment = (__typeof__(store->segment)){ id, .written_stacks = OP_STACK_ROOTS };
	return op_dictionary_init(&store->segment.dictionary, &store->pending);
}

static struct op_error *name_session(const struct op_store *store, struct op_error *error)
{
	return error ? op_error_prefix(error, "cannot write the session %s", store->folder) : NULL;
}

static struct op_error *open_database(struct op_store *store, const char *folder)
{
	int64_t last_segment;

	OP_TRY(op_database_open_for_writing(folder, &store->database));
	OP_TRY(op_schema_migrate(store->database));
	OP_TRY(op_sql_number(store->database, "SELECT max(id) FROM segments", OP_SQL_NO_VALUES,
			     &last_segment));
	return begin_segment(store, last_segment + 1);
}

/* The session is read before a byte is written, so one that is found damaged stays as it is. */
static struct op_error *open_store(const char *folder, const char *label, struct op_store **result)
{
	OP_AUTO(op_store_close) struct op_store *store = calloc(1, sizeof(*store));
	OP_AUTO(op_profile_destroy) struct op_profile *old = NULL;

	if (!store)
		return op_error_no_memory();
	store->lock = -1;
	store->folder = strdup(label);
	if (!store->folder)
		return op_error_no_memory();

	struct op_error *error = op_profile_load_runs(folder, store->folder, &old, NULL);

	if (error && error->kind != OP_ERROR_NOT_FOUND)
		return error;
	op_error_destroy(error);
	if (old)
		OP_TRY(name_session(store, learn_rows(store, old)));
	forget_pending(store);
	OP_TRY(name_session(store, open_database(store, folder)));
	store->lock = op_recording_lock(folder);
	*result = op_steal(store);
	return NULL;
}

struct op_error *op_store_open(const char *folder, struct op_store **store)
{
	return open_store(folder, folder, store);
}

struct op_error *op_store_open_at(int folder, const char *label, struct op_store **store)
{
	return open_store(op_layout_open_folder(folder).path, label, store);
}

void op_store_close(struct op_store *store)
{
	if (!store)
		return;
	op_database_finish(store->database);
	op_close(&store->lock);
	forget_pending(store);
	op_profile_deinit(&store->rows);
	op_string_pool_deinit(&store->event_keys);
	op_dictionary_deinit(&store->segment.dictionary);
	op_profile_deinit(&store->pending);
	free(store->folder);
	free(store);
}

struct op_error *op_store_begin_run(struct op_store *store, const struct op_run *run,
				    const struct op_stored_event *events, size_t event_count,
				    uint32_t *event_ids)
{
	OP_TRY(op_rows_keep_run(&store->rows, *run));
	op_store_current_run(store)->duration_ns = 0;
	op_store_current_run(store)->finished = false;
	for (size_t i = 0; i < event_count; i++) {
		OP_TRY(store_event(store, &events[i], &event_ids[i]));
		OP_TRY(op_vector_push(&store->run_events, event_ids[i]));
	}
	return NULL;
}

struct op_error *op_store_note(struct op_store *store, const char *line)
{
	OP_AUTO_BUFFER struct op_buffer notes = { 0 };
	struct op_run *run = op_store_current_run(store);

	if (strstr(run->notes, line))
		return NULL;
	op_buffer_printf(&notes, "%s%s%s", run->notes, *run->notes ? "\n" : "", line);

	const char *kept = notes.failed ? NULL : op_arena_strdup(&store->rows.arena, notes.bytes);

	if (!kept)
		return op_error_no_memory();
	run->notes = kept;
	return NULL;
}

struct op_error *op_store_end_slice(struct op_store *store, int64_t start_ns, int64_t end_ns)
{
	struct op_profile *pending = &store->pending;
	struct op_pending_slice last = last_slice(store);

	if (pending->counts.count > last.counts_end) {
		op_count_list own = { pending->counts.items + last.counts_end,
				      .count = pending->counts.count - last.counts_end };

		op_counts_sum(&own);
		pending->counts.count = last.counts_end + own.count;
	} else if (pending->losses.count == last.losses_end) {
		return NULL;
	}
	/* While commits fail, counts are summed into one slice so that they do not pile up. */
	if (store->has_failed)
		return NULL;
	return op_vector_push(&store->slices,
			      (struct op_pending_slice){ start_ns, end_ns, pending->counts.count,
							 pending->losses.count });
}

static struct op_error *write_slices(struct op_store *store, struct op_store_segment *growth)
{
	const struct op_profile *pending = &store->pending;
	int64_t run_ns = op_store_current_run(store)->wall_start_ns;
	struct op_pending_slice last = { 0 };

	op_vector_for_each(slice, &store->slices) {
		struct op_new_slice new_slice = { (uint32_t)store->rows.runs.count - 1,
						  run_ns + slice->start_ns,
						  .end_ns = run_ns + slice->end_ns };

		new_slice.counts.count = slice->counts_end - last.counts_end;
		if (new_slice.counts.count)
			new_slice.counts.items = &pending->counts.items[last.counts_end];
		new_slice.loss_count = slice->losses_end - last.losses_end;
		if (new_slice.loss_count)
			new_slice.losses = &pending->losses.items[last.losses_end];
		OP_TRY(op_timeline_append(store->database, new_slice, growth));
		last = *slice;
	}
	return NULL;
}

/* `growth` gets what this adds to the open segment. */
static struct op_error *write_pending(struct op_store *store, struct op_store_segment *growth)
{
	sqlite3 *database = store->database;
	size_t run = store->rows.runs.count - 1;

	OP_TRY(op_sql_script(database, "BEGIN IMMEDIATE"));
	OP_TRY(op_rows_write(database, &store->rows, OP_MIN(store->written_runs, run),
			     store->written_events));
	op_vector_for_each(event, &store->run_events)
		OP_TRY(op_sql_run(database, "INSERT OR IGNORE INTO run_events VALUES (?, ?)",
				  OP_SQL_WITH(OP_SQL_INT(run), OP_SQL_INT(*event))));
	OP_TRY(op_timeline_last_sequence(database, &growth->last_sequence));
	growth->first_sequence = growth->last_sequence + 1;
	OP_TRY(op_segment_add_entries(database, growth, &store->segment.dictionary,
				      store->segment.written_stacks));
	OP_TRY(op_segment_add_names(database, growth, OP_PIECE_RENAMES, &store->renames));
	OP_TRY(write_slices(store, growth));
	return growth->bytes ? op_segment_grow(database, growth) : NULL;
}

struct op_error *op_store_begin(const struct op_store *store)
{
	/* Each starts from an empty WAL, so that two do not add up there. */
	op_error_destroy(op_sql_script(store->database, "PRAGMA wal_checkpoint(PASSIVE)"));
	return op_sql_script(store->database, "BEGIN IMMEDIATE");
}

struct op_error *op_store_end(const struct op_store *store, struct op_error *error)
{
	if (!error)
		error = op_sql_script(store->database, "PRAGMA incremental_vacuum");
	return op_sql_end(store->database, error);
}

static struct op_error *merge_old_slices(const struct op_store *store, int64_t now_ns)
{
	OP_TRY(op_sql_script(store->database, "BEGIN IMMEDIATE"));
	return op_store_end(store, op_timeline_compact(store->database, now_ns));
}

struct op_error *op_store_commit(struct op_store *store, int64_t start_ns, int64_t end_ns)
{
	struct op_run *run = op_store_current_run(store);

	run->duration_ns = OP_MAX(run->duration_ns, end_ns);
	if (store->has_failed)
		start_ns = store->failed_since_ns;
	store->has_failed = false;

	int64_t now_ns = run->wall_start_ns + run->duration_ns;
	struct op_store_segment growth = { store->segment.id, .start_ns = now_ns,
					   .end_ns = now_ns };
	struct op_error *error = op_store_end_slice(store, start_ns, run->duration_ns);

	if (!error)
		error = op_sql_end(store->database, write_pending(store, &growth));
	if (error) {
		store->has_failed = true;
		store->failed_since_ns =
			store->slices.count ? store->slices.items->start_ns : start_ns;
		store->slices.count = 0;
		return name_session(store, error);
	}
	forget_pending(store);
	if (growth.bytes && !store->segment.commits++)
		store->segment.start_ns = growth.start_ns;
	store->segment.bytes += growth.bytes;
	/* This only saves room and time. If it fails, the session is as good as before. */
	if (++store->commits % COMMITS_PER_COMPACTION == 0)
		op_error_destroy(merge_old_slices(store, now_ns));
	return NULL;
}

static struct op_error *close_newest_segment(sqlite3 *database, int64_t id)
{
	OP_SCOPED(op_vector_deinit) op_segment_list segments = { 0 };
	int64_t sequence;

	OP_TRY(op_timeline_last_sequence(database, &sequence));
	OP_TRY(op_segments_list(database, sequence, &segments));
	op_vector_for_each(segment, &segments)
		if (segment->id == id)
			OP_TRY(op_segment_close(database, *segment, 0));
	return NULL;
}

struct op_error *op_store_next_segment(struct op_store *store)
{
	int64_t id = store->segment.id;
	bool is_small = store->segment.bytes < SMALL_SEGMENT_BYTES;

	if (!store->segment.commits)
		return NULL;
	/* The dictionary goes first, since closing loads it again. */
	OP_TRY(begin_segment(store, id + 1));
	/* A small one adds little to the WAL, and emptying the WAL takes three syncs. */
	OP_TRY(is_small ? op_sql_script(store->database, "BEGIN IMMEDIATE") :
			  op_store_begin(store));
	return op_store_end(store, close_newest_segment(store->database, id));
}

struct op_error *op_store_end_run(struct op_store *store, int64_t end_ns)
{
	struct op_run *run = op_store_current_run(store);

	run->finished = true;

	struct op_error *error = op_store_commit(store, run->duration_ns, end_ns);

	run->finished = !error;
	OP_TRY(error);
	op_error_destroy(op_store_next_segment(store));
	op_error_destroy(merge_old_slices(store, run->wall_start_ns + run->duration_ns));
	return NULL;
}

struct op_unwritten op_store_unwritten(const struct op_store *store)
{
	const struct op_profile *pending = &store->pending;
	struct op_unwritten unwritten = {
		.bytes = pending->counts.count * sizeof(struct op_count) +
			 pending->contexts.count * sizeof(struct op_context) +
			 pending->frames.count * sizeof(struct op_frame) +
			 (pending->stacks.count - store->segment.written_stacks) *
				 sizeof(struct op_stack) +
			 pending->images.count * sizeof(struct op_stored_image) +
			 (pending->names.count + pending->functions.count +
			  store->renames.names.count) *
				 USUAL_NAME_BYTES
	};

	op_vector_for_each(count, &pending->counts)
		unwritten.samples += count->samples;
	return unwritten;
}
