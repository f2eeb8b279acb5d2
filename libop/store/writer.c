// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/writer.h"

#include <inttypes.h>
#include <string.h>

#include "libop/base/string_pool.h"
#include "libop/store/counts.h"
#include "libop/store/database.h"
#include "libop/store/layout.h"
#include "libop/store/logs.h"
#include "libop/store/rows.h"
#include "libop/store/timeline.h"

#define COMMITS_PER_COMPACTION 64
#define NO_TIME INT64_MIN

struct context_key {
	uint32_t application, thread_name, cgroup, tgid, tid, cpu;
};

struct frame_key {
	uint64_t image, offset;
};

struct known_name {
	uint64_t image, offset, size;
	uint64_t text_hash;
};

struct op_store {
	sqlite3 *database;
	/* For messages. */
	char *folder;
	/* Only its runs, events and images are used. The last run is the one being written. */
	struct op_profile *rows;
	size_t written_runs, written_events, written_images;

	/* In each of these, a key's position is the number of the thing that it stands for. */
	struct op_string_pool event_keys, image_keys, texts;
	struct op_table contexts, frames, stacks, names;

	/* What the next commit writes. */
	struct op_buffer logs[OP_LOG_COUNT];
	struct op_table counts;
	OP_VECTOR(struct op_loss) losses;
	OP_VECTOR(uint32_t) run_events;
	int64_t slice_start_ns;
	unsigned int commits;
};

static struct op_error *intern(struct op_table *table, const void *key, uint32_t *id, bool *is_new)
{
	const void *entry = op_table_insert(table, key, is_new);

	if (!entry)
		return op_error_no_memory();
	*id = op_table_index(table, entry);
	return NULL;
}

static struct op_error *intern_text(struct op_string_pool *pool, const struct op_buffer *key,
				    uint32_t *id)
{
	OP_TRY(op_buffer_check(key));
	return op_string_pool_add(pool, key->bytes, id);
}

static struct op_error *store_event(struct op_store *store, const struct op_stored_event *event,
				    uint32_t *id)
{
	OP_AUTO_BUFFER struct op_buffer key = { 0 };

	op_buffer_printf(&key, "%" PRIu64 " %" PRIu64 " %u %u %d %d %s", event->unit_mask,
			 event->count, event->frequency, event->precise, event->kernel, event->user,
			 event->name);
	OP_TRY(intern_text(&store->event_keys, &key, id));
	return *id < store->rows->events.count ? NULL : op_rows_keep_event(store->rows, *event);
}

struct op_error *op_store_image(struct op_store *store, const struct op_stored_image *image,
				uint32_t *id)
{
	OP_AUTO_BUFFER struct op_buffer key = { 0 };

	op_buffer_printf(&key, "%d %" PRIu64 " %u %u ", image->kind, image->embedded_offset,
			 image->tgid, image->generation);
	/* Without an identity, size and time are all that tells versions apart. */
	if (image->identity && *image->identity)
		op_buffer_append_text(&key, image->identity);
	else
		op_buffer_printf(&key, "%" PRIu64 ",%" PRId64, image->size, image->mtime_ns);
	op_buffer_printf(&key, " %s", image->path);
	OP_TRY(intern_text(&store->image_keys, &key, id));
	return *id < store->rows->images.count ? NULL : op_rows_keep_image(store->rows, *image);
}

struct op_error *op_store_context(struct op_store *store, const struct op_context *context,
				  uint32_t *id)
{
	struct context_key key = { .application = context->application,
				   .tgid = context->tgid,
				   .tid = context->tid,
				   .cpu = context->cpu };
	bool is_new;

	OP_TRY(op_string_pool_add(&store->texts, context->thread_name, &key.thread_name));
	OP_TRY(op_string_pool_add(&store->texts, context->cgroup, &key.cgroup));
	OP_TRY(intern(&store->contexts, &key, id, &is_new));
	if (is_new)
		op_logs_encode_context(&store->logs[OP_LOG_CONTEXTS], context);
	return NULL;
}

struct op_error *op_store_frame(struct op_store *store, struct op_frame frame, uint32_t *id,
				bool *is_new)
{
	bool added;

	OP_TRY(intern(&store->frames, &(struct frame_key){ frame.image, frame.offset }, id,
		      &added));
	if (added)
		op_logs_encode_frame(&store->logs[OP_LOG_FRAMES], &frame);
	if (is_new)
		*is_new = added;
	return NULL;
}

struct op_error *op_store_stack(struct op_store *store, struct op_stack stack, uint32_t *id)
{
	bool is_new;

	OP_TRY(intern(&store->stacks, &stack, id, &is_new));
	*id += OP_STACK_ROOTS;
	if (is_new)
		op_logs_encode_stack(&store->logs[OP_LOG_STACKS], *id, &stack);
	return NULL;
}

struct op_error *op_store_name(struct op_store *store, const struct op_name *name)
{
	struct known_name wanted = { name->image, name->offset, name->size,
				     op_hash_bytes(name->text, strlen(name->text)) };
	bool is_new;
	struct known_name *known = op_table_insert(&store->names, &wanted, &is_new);

	if (!known)
		return op_error_no_memory();
	if (is_new || known->text_hash != wanted.text_hash)
		op_logs_encode_name(&store->logs[OP_LOG_NAMES], name);
	*known = wanted;
	return NULL;
}

struct op_error *op_store_count(struct op_store *store, const struct op_count *count)
{
	return op_counts_add(&store->counts, count);
}

struct op_error *op_store_loss(struct op_store *store, const struct op_loss *loss)
{
	uint32_t cause;

	op_vector_for_each(known, &store->losses) {
		if (known->event == loss->event && strcmp(known->cause, loss->cause) == 0) {
			known->samples += loss->samples;
			return NULL;
		}
	}
	OP_TRY(op_string_pool_add(&store->texts, loss->cause, &cause));
	return op_vector_push(&store->losses,
			      (struct op_loss){ loss->event,
						op_string_pool_text(&store->texts, cause),
						loss->samples });
}

static struct op_error *check_position(uint32_t id, size_t position)
{
	return id == position ? NULL : op_sql_damaged("something is in it twice");
}

/* Describes all that the session holds once more, which gives each thing its old number. */
static struct op_error *relearn(struct op_store *store, const struct op_profile *old)
{
	uint32_t id;

	op_vector_for_each(run, &old->runs)
		OP_TRY(op_rows_keep_run(store->rows, *run));
	for (size_t i = 0; i < old->events.count; i++) {
		OP_TRY(store_event(store, &old->events.items[i], &id));
		OP_TRY(check_position(id, i));
	}
	for (size_t i = 0; i < old->images.count; i++) {
		OP_TRY(op_store_image(store, &old->images.items[i], &id));
		OP_TRY(check_position(id, i));
	}
	for (size_t i = 0; i < old->contexts.count; i++) {
		OP_TRY(op_store_context(store, &old->contexts.items[i], &id));
		OP_TRY(check_position(id, i));
	}
	for (size_t i = 0; i < old->frames.count; i++) {
		OP_TRY(op_store_frame(store, old->frames.items[i], &id, NULL));
		OP_TRY(check_position(id, i));
	}
	for (size_t i = OP_STACK_ROOTS; i < old->stacks.count; i++) {
		OP_TRY(op_store_stack(store, old->stacks.items[i], &id));
		OP_TRY(check_position(id, i));
	}
	op_vector_for_each(name, &old->names)
		OP_TRY(op_store_name(store, name));
	return NULL;
}

static void forget_pending(struct op_store *store)
{
	store->written_runs = store->rows->runs.count;
	store->written_events = store->rows->events.count;
	store->written_images = store->rows->images.count;
	for (enum op_log kind = 0; kind < OP_LOG_COUNT; kind++)
		op_buffer_deinit(&store->logs[kind]);
	op_table_deinit(&store->counts);
	op_vector_deinit(&store->losses);
	op_vector_deinit(&store->run_events);
	store->slice_start_ns = NO_TIME;
}

static struct op_error *resume(struct op_store *store, const char *folder)
{
	OP_AUTO(op_profile_destroy) struct op_profile *old = calloc(1, sizeof(*old));

	if (!old)
		return op_error_no_memory();
	OP_TRY(op_database_open_for_writing(folder, &store->database));
	OP_TRY(op_rows_load(store->database, old));
	OP_TRY(op_logs_load(store->database, old));
	OP_TRY(relearn(store, old));
	forget_pending(store);
	return NULL;
}

static struct op_error *name_session(const struct op_store *store, struct op_error *error)
{
	return error ? op_error_prefix(error, "cannot write the session %s", store->folder) : NULL;
}

static struct op_error *open_store(const char *folder, const char *label, struct op_store **result)
{
	OP_AUTO(op_store_close) struct op_store *store = calloc(1, sizeof(*store));

	if (!store)
		return op_error_no_memory();
	store->contexts = OP_TABLE_INIT_SET(struct context_key);
	store->frames = OP_TABLE_INIT_SET(struct frame_key);
	store->stacks = OP_TABLE_INIT_SET(struct op_stack);
	store->names = OP_TABLE_INIT(struct known_name, text_hash);
	store->counts = OP_COUNTS_INIT;
	store->folder = strdup(label);
	store->rows = calloc(1, sizeof(*store->rows));
	if (!store->folder || !store->rows)
		return op_error_no_memory();
	OP_TRY(name_session(store, resume(store, folder)));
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
	if (store->rows)
		forget_pending(store);
	op_profile_destroy(store->rows);
	op_string_pool_deinit(&store->event_keys);
	op_string_pool_deinit(&store->image_keys);
	op_string_pool_deinit(&store->texts);
	op_table_deinit(&store->contexts);
	op_table_deinit(&store->frames);
	op_table_deinit(&store->stacks);
	op_table_deinit(&store->names);
	free(store->folder);
	free(store);
}

static struct op_run *current_run(const struct op_store *store)
{
	return &store->rows->runs.items[store->rows->runs.count - 1];
}

struct op_error *op_store_begin_run(struct op_store *store, const struct op_run *run,
				    const struct op_stored_event *events, size_t event_count,
				    uint32_t *event_ids)
{
	OP_TRY(op_rows_keep_run(store->rows, *run));
	current_run(store)->duration_ns = 0;
	current_run(store)->finished = false;
	for (size_t i = 0; i < event_count; i++) {
		OP_TRY(store_event(store, &events[i], &event_ids[i]));
		OP_TRY(op_vector_push(&store->run_events, event_ids[i]));
	}
	return NULL;
}

struct op_error *op_store_note(struct op_store *store, const char *line)
{
	OP_AUTO_BUFFER struct op_buffer notes = { 0 };
	struct op_run *run = current_run(store);

	if (strstr(run->notes, line))
		return NULL;
	op_buffer_printf(&notes, "%s%s%s", run->notes, *run->notes ? "\n" : "", line);

	const char *kept = notes.failed ? NULL : op_arena_strdup(&store->rows->arena, notes.bytes);

	if (!kept)
		return op_error_no_memory();
	run->notes = kept;
	return NULL;
}

static struct op_error *write_pending(struct op_store *store)
{
	const struct op_run *run = current_run(store);
	uint32_t run_id = (uint32_t)store->rows->runs.count - 1;
	struct op_slice slice = { .run = run_id,
				  .start_ns = run->wall_start_ns + store->slice_start_ns,
				  .end_ns = run->wall_start_ns + run->duration_ns,
				  .counts = &store->counts,
				  .losses = store->losses.items,
				  .loss_count = store->losses.count };

	OP_TRY(op_sql_script(store->database, "BEGIN IMMEDIATE"));
	OP_TRY(op_rows_write(store->database, store->rows, OP_MIN(store->written_runs, run_id),
			     store->written_events, store->written_images));
	op_vector_for_each(event, &store->run_events)
		OP_TRY(op_sql_run(store->database, "INSERT OR IGNORE INTO run_events VALUES (?, ?)",
				  OP_SQL_WITH(OP_SQL_INT(run_id), OP_SQL_INT(*event))));
	for (enum op_log kind = 0; kind < OP_LOG_COUNT; kind++)
		OP_TRY(op_logs_append(store->database, kind, &store->logs[kind]));
	if (store->counts.count || store->losses.count)
		OP_TRY(op_timeline_append(store->database, &slice));
	return NULL;
}

static struct op_error *compact(struct op_store *store)
{
	const struct op_run *run = current_run(store);

	OP_TRY(op_sql_script(store->database, "BEGIN IMMEDIATE"));
	OP_TRY(op_logs_compact(store->database, run->finished ? 2 : COMMITS_PER_COMPACTION / 2));
	OP_TRY(op_timeline_compact(store->database, run->wall_start_ns + run->duration_ns,
				   run->finished));
	return op_sql_script(store->database, "PRAGMA incremental_vacuum");
}

struct op_error *op_store_commit(struct op_store *store, int64_t start_ns, int64_t end_ns)
{
	struct op_run *run = current_run(store);

	if (store->slice_start_ns == NO_TIME)
		store->slice_start_ns = start_ns;
	run->duration_ns = OP_MAX(run->duration_ns, end_ns);
	OP_TRY(name_session(store, op_sql_end(store->database, write_pending(store))));
	forget_pending(store);
	/* Compaction only saves room and time. If it fails, the session is as good as before. */
	if (++store->commits % COMMITS_PER_COMPACTION == 0 || run->finished)
		op_error_destroy(op_sql_end(store->database, compact(store)));
	return NULL;
}

struct op_error *op_store_end_run(struct op_store *store, int64_t end_ns)
{
	current_run(store)->finished = true;
	return op_store_commit(store, current_run(store)->duration_ns, end_ns);
}
