// SPDX-License-Identifier: GPL-2.0-or-later
/* New sessions made from others. Each is written as a draft, and then moved into place. */
#include <errno.h>
#include <stdio.h>

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/store/internal.h"
#include "libop/store/layout.h"

#define DRAFT_FOLDER ".draft"

struct saver {
	const struct op_profile *profile;
	const bool *kept;
	struct op_store *store;
	/* From old numbers to new. */
	uint32_t *events;
};

struct snapshot {
	sqlite3 *from;
	bool has_recorder;
};

typedef struct op_error *draft_writer(const void *source, const char *draft);

static void saver_deinit(struct saver *saver)
{
	op_store_close(saver->store);
	free(saver->events);
}

static struct op_error *publish(const char *draft, const char *folder)
{
	OP_AUTO_CLOSE int from = open(draft, O_PATH | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO_CLOSE int to = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);

	OP_TRY(op_file_remove_tree(to, OP_DATABASE_FILE "-wal"));
	OP_TRY(op_file_remove_tree(to, OP_DATABASE_FILE "-shm"));
	if (renameat(from, OP_DATABASE_FILE, to, OP_DATABASE_FILE) < 0)
		return op_error_from_errno(errno, "cannot write the session %s", folder);
	return NULL;
}

static struct op_error *write_whole(draft_writer *write_draft, const void *source,
				    const char *folder)
{
	OP_AUTO_FREE char *draft = op_text_format("%s/" DRAFT_FOLDER, folder);

	if (!draft)
		return op_error_no_memory();
	OP_TRY(op_file_remove_tree(AT_FDCWD, draft));

	struct op_error *error = write_draft(source, draft);

	if (!error)
		error = publish(draft, folder);
	op_error_destroy(op_file_remove_tree(AT_FDCWD, draft));
	return error;
}

/* Only the database is moved into place, and closing it would not tell of a full disk. */
static struct op_error *empty_wal(sqlite3 *database)
{
	return op_sql_script(database, "PRAGMA wal_checkpoint(TRUNCATE)");
}

static struct op_error *write_snapshot(const void *source, const char *draft)
{
	const struct snapshot *snapshot = source;
	sqlite3 *to;

	OP_TRY(op_database_open_for_writing(draft, &to));

	struct op_error *error = op_sql_copy(snapshot->from, to);

	if (!error && snapshot->has_recorder)
		error = op_sql_script(
			to, "UPDATE runs SET finished = 1 WHERE id = (SELECT max(id) FROM runs)");
	if (!error)
		error = empty_wal(to);
	op_database_finish(to);
	return error;
}

struct op_error *op_store_snapshot(const char *source, const char *uuid, const char *folder)
{
	OP_AUTO(sqlite3_close) sqlite3 *from = NULL;
	bool was_locked = op_recording_is_locked(source);
	struct op_error *error = op_database_begin_again(source, uuid, &from);
	struct snapshot snapshot = { from, was_locked || op_recording_is_locked(source) };

	if (!error)
		error = write_whole(write_snapshot, &snapshot, folder);
	return error ? op_error_prefix(error, "cannot copy %s", source) : NULL;
}

static struct op_error *save_totals(struct saver *saver)
{
	OP_SCOPED(op_copier_deinit) struct op_copier copier = { 0 };
	const struct op_profile *profile = saver->profile;

	OP_TRY(op_copier_init(&copier, profile, &saver->store->segment.dictionary));
	for (size_t i = 0; i < profile->counts.count; i++) {
		struct op_count count = profile->counts.items[i];

		if (saver->kept && !saver->kept[i])
			continue;
		count.event = saver->events[count.event];
		OP_TRY(op_copier_count(&copier, &count));
		OP_TRY(op_store_count(saver->store, &count));
	}
	op_vector_for_each(stored, &profile->losses) {
		struct op_loss loss = *stored;

		if (loss.event != OP_NONE)
			loss.event = saver->events[loss.event];
		OP_TRY(op_store_loss(saver->store, &loss));
	}
	return NULL;
}

/* Totals have no time, so they all go to the last run. */
static struct op_error *write_profile(const void *source, const char *draft)
{
	OP_SCOPED(saver_deinit) struct saver saver = *(const struct saver *)source;
	const struct op_profile *profile = saver.profile;

	saver.events = calloc(profile->events.count + 1, sizeof(uint32_t));
	if (!saver.events)
		return op_error_no_memory();
	OP_TRY(op_store_open(draft, &saver.store));
	op_vector_for_each(run, &profile->runs) {
		bool is_last = run == &profile->runs.items[profile->runs.count - 1];

		OP_TRY(op_store_begin_run(saver.store, run, profile->events.items,
					  profile->events.count, saver.events));
		if (is_last)
			OP_TRY(save_totals(&saver));
		OP_TRY(run->finished || (is_last && profile->recording) ?
			       op_store_end_run(saver.store, run->duration_ns) :
			       op_store_commit(saver.store, 0, run->duration_ns));
	}
	return empty_wal(saver.store->database);
}

struct op_error *op_store_save(const struct op_profile *profile, const bool *kept,
			       const char *folder)
{
	return write_whole(write_profile, &(struct saver){ .profile = profile, .kept = kept },
			   folder);
}
