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
	/*
	 * From old numbers to new. Those of images and stacks are one higher, so that 0 is "not
	 * copied yet".
	 */
	uint32_t *events;
	uint32_t *images;
	uint32_t *stacks;
	OP_VECTOR(uint32_t) pending;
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
	free(saver->images);
	free(saver->stacks);
	op_vector_deinit(&saver->pending);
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

static struct op_error *write_snapshot(const void *source, const char *draft)
{
	const struct snapshot *snapshot = source;
	sqlite3 *to;

	OP_TRY(op_database_open_for_writing(draft, &to));

	sqlite3_backup *backup = sqlite3_backup_init(to, "main", snapshot->from, "main");
	bool whole = backup && sqlite3_backup_step(backup, -1) == SQLITE_DONE;
	struct op_error *error =
		sqlite3_backup_finish(backup) == SQLITE_OK && whole ? NULL : op_sql_error(to);

	if (!error && snapshot->has_recorder)
		error = op_sql_script(
			to, "UPDATE runs SET finished = 1 WHERE id = (SELECT max(id) FROM runs)");
	if (!error)
		error = op_sql_script(to, "PRAGMA wal_checkpoint(TRUNCATE)");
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

static struct op_error *save_image(struct saver *saver, uint32_t *image)
{
	uint32_t *known = &saver->images[*image];

	if (!*known) {
		OP_TRY(op_store_image(saver->store, &saver->profile->images.items[*image], known));
		++*known;
	}
	*image = *known - 1;
	return NULL;
}

static struct op_error *save_frame(struct saver *saver, uint32_t *number)
{
	const struct op_profile *profile = saver->profile;
	struct op_frame frame = profile->frames.items[*number];
	uint32_t named = profile->frame_names.items[*number];

	OP_TRY(save_image(saver, &frame.image));
	if (named != OP_NONE) {
		struct op_name name = profile->names.items[named];

		name.image = frame.image;
		OP_TRY(op_store_name(saver->store, &name));
	}
	return op_store_frame(saver->store, frame, number, NULL);
}

static struct op_error *save_stack(struct saver *saver, uint32_t *number)
{
	const struct op_stack *stacks = saver->profile->stacks.items;

	for (uint32_t next = *number; !saver->stacks[next]; next = stacks[next].parent)
		OP_TRY(op_vector_push(&saver->pending, next));
	while (saver->pending.count) {
		uint32_t next = saver->pending.items[--saver->pending.count];
		struct op_stack stack = { saver->stacks[stacks[next].parent] - 1,
					  stacks[next].frame };

		OP_TRY(save_frame(saver, &stack.frame));
		OP_TRY(op_store_stack(saver->store, stack, &saver->stacks[next]));
		saver->stacks[next]++;
	}
	*number = saver->stacks[*number] - 1;
	return NULL;
}

static struct op_error *save_totals(struct saver *saver)
{
	const struct op_profile *profile = saver->profile;

	for (uint32_t root = 0; root < OP_STACK_ROOTS; root++)
		saver->stacks[root] = root + 1;
	for (size_t i = 0; i < profile->counts.count; i++) {
		struct op_count count = profile->counts.items[i];
		struct op_context context = profile->contexts.items[count.context];

		if (saver->kept && !saver->kept[i])
			continue;
		count.event = saver->events[count.event];
		OP_TRY(save_image(saver, &context.application));
		OP_TRY(op_store_context(saver->store, &context, &count.context));
		OP_TRY(save_stack(saver, &count.stack));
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
	saver.images = calloc(profile->images.count + 1, sizeof(uint32_t));
	saver.stacks = calloc(profile->stacks.count + OP_STACK_ROOTS, sizeof(uint32_t));
	if (!saver.events || !saver.images || !saver.stacks)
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
	return NULL;
}

struct op_error *op_store_save(const struct op_profile *profile, const bool *kept,
			       const char *folder)
{
	return write_whole(write_profile, &(struct saver){ .profile = profile, .kept = kept },
			   folder);
}
