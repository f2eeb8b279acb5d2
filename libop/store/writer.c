// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/writer.h"

#include <inttypes.h>
#include <string.h>

#include "libop/base/file.h"
#include "libop/store/internal.h"
#include "libop/store/layout.h"

#define COMMITS_PER_COMPACTION 64
#define NO_TIME INT64_MIN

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

struct op_error *op_store_count(struct op_store *store, const struct op_count *count)
{
	return op_vector_push(&store->pending.counts, *count);
}

struct op_error *op_store_loss(struct op_store *store, const struct op_loss *loss)
{
	return op_profile_add_loss(&store->pending, *loss);
}

static struct op_error *relearn(struct op_store *store, const struct op_profile *old)
{
	uint32_t id;

	op_vector_for_each(run, &old->runs)
		OP_TRY(op_rows_keep_run(&store->rows, *run));
	for (size_t i = 0; i < old->events.count; i++) {
		OP_TRY(store_event(store, &old->events.items[i], &id));
		if (id != i)
			return op_sql_damaged("an event is in it twice");
	}
	op_intern_reset(store, old);
	return NULL;
}

static void forget_pending(struct op_store *store)
{
	store->written_runs = store->rows.runs.count;
	store->written_events = store->rows.events.count;
	op_profile_deinit(&store->pending);
	for (enum op_log kind = 0; kind < OP_LOG_COUNT; kind++)
		op_buffer_deinit(&store->logs[kind]);
	op_vector_deinit(&store->run_events);
	store->slice_start_ns = NO_TIME;
}

static struct op_error *name_session(const struct op_store *store, struct op_error *error)
{
	return error ? op_error_prefix(error, "cannot write the session %s", store->folder) : NULL;
}

/* The whole session is read before a byte is written, so a damaged one stays as it is. */
static struct op_error *open_store(const char *folder, const char *label, struct op_store **result)
{
	OP_AUTO(op_store_close) struct op_store *store = calloc(1, sizeof(*store));
	OP_AUTO(op_profile_destroy) struct op_profile *old = NULL;

	if (!store)
		return op_error_no_memory();
	store->lock = -1;
	op_intern_reset(store, NULL);
	store->folder = strdup(label);
	if (!store->folder)
		return op_error_no_memory();

	struct op_error *error = op_profile_load_as(folder, store->folder, &old);

	if (error && error->kind != OP_ERROR_NOT_FOUND)
		return error;
	op_error_destroy(error);
	if (old)
		OP_TRY(name_session(store, relearn(store, old)));
	forget_pending(store);
	OP_TRY(name_session(store, op_database_open_for_writing(folder, &store->database)));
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
	op_intern_reset(store, NULL);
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

static struct op_error *write_pending(struct op_store *store)
{
	const struct op_run *run = op_store_current_run(store);
	uint32_t run_id = (uint32_t)store->rows.runs.count - 1;
	struct op_period slice = { .run = run_id,
				   .start_ns = run->wall_start_ns + store->slice_start_ns,
				   .end_ns = run->wall_start_ns + run->duration_ns };

	/* Summed before anything can fail, so that a full disk does not make counts pile up. */
	op_counts_sum(&store->pending.counts);
	OP_TRY(op_sql_script(store->database, "BEGIN IMMEDIATE"));
	OP_TRY(op_rows_write(store->database, &store->rows, OP_MIN(store->written_runs, run_id),
			     store->written_events));
	OP_TRY(op_rows_write_images(store->database, &store->pending,
				    store->next_ids[OP_INTERN_IMAGE] -
					    store->pending.images.count));
	op_vector_for_each(event, &store->run_events)
		OP_TRY(op_sql_run(store->database, "INSERT OR IGNORE INTO run_events VALUES (?, ?)",
				  OP_SQL_WITH(OP_SQL_INT(run_id), OP_SQL_INT(*event))));
	for (enum op_log kind = 0; kind < OP_LOG_COUNT; kind++)
		OP_TRY(op_logs_append(store->database, kind, &store->logs[kind]));
	if (store->pending.counts.count || store->pending.losses.count)
		OP_TRY(op_timeline_append(store->database, slice, &store->pending));
	return NULL;
}

static struct op_error *compact(struct op_store *store)
{
	const struct op_run *run = op_store_current_run(store);

	OP_TRY(op_sql_script(store->database, "BEGIN IMMEDIATE"));
	OP_TRY(op_logs_compact(store->database, run->finished ? 2 : COMMITS_PER_COMPACTION / 2));
	OP_TRY(op_timeline_compact(store->database, run->wall_start_ns + run->duration_ns,
				   run->finished));
	return op_sql_script(store->database, "PRAGMA incremental_vacuum");
}

struct op_error *op_store_commit(struct op_store *store, int64_t start_ns, int64_t end_ns)
{
	struct op_run *run = op_store_current_run(store);

	if (store->slice_start_ns == NO_TIME)
		store->slice_start_ns = start_ns;
	run->duration_ns = OP_MAX(run->duration_ns, end_ns);
	OP_TRY(name_session(store, op_sql_end(store->database, write_pending(store))));
	forget_pending(store);
	op_intern_age(store);
	/* Compaction only saves room and time. If it fails, the session is as good as before. */
	if (++store->commits % COMMITS_PER_COMPACTION == 0 || run->finished)
		op_error_destroy(op_sql_end(store->database, compact(store)));
	return NULL;
}

struct op_error *op_store_end_run(struct op_store *store, int64_t end_ns)
{
	struct op_run *run = op_store_current_run(store);

	run->finished = true;

	struct op_error *error = op_store_commit(store, run->duration_ns, end_ns);

	run->finished = !error;
	return error;
}

struct op_unwritten op_store_unwritten(const struct op_store *store)
{
	struct op_unwritten unwritten = { .bytes = store->pending.counts.count *
						   sizeof(struct op_count) };

	for (enum op_log kind = 0; kind < OP_LOG_COUNT; kind++)
		unwritten.bytes += store->logs[kind].size;
	op_vector_for_each(image, &store->pending.images)
		unwritten.bytes += sizeof(*image) + strlen(image->path);
	op_vector_for_each(count, &store->pending.counts)
		unwritten.samples += count->samples;
	return unwritten;
}
