// SPDX-License-Identifier: GPL-2.0-or-later
/* Sessions: OProfile's sample files, and the blobs in our own database. */
#include "libop/legacy/file.h"
#include "libop/legacy/legacy.h"
#include "libop/store/internal.h"
#include "libop/store/layout.h"
#include "libop/store/sql.h"
#include "libop/store/writer.h"
#include "tests/fuzz/fuzz.h"

#define OLD_PROGRAM "old/{root}/demo/{dep}/"
#define OLD_EVENT "/CPU_CYCLES.1000.0.7.8.all"
#define OLD_FLAT OLD_PROGRAM "{root}/demo" OLD_EVENT

/* Reports follow a profile's numbers without looking. Returns its samples. */
static uint64_t check_profile(const struct op_profile *profile)
{
	uint64_t samples = 0;

	op_vector_for_each(context, &profile->contexts)
		FUZZ_ASSERT(context->application < profile->images.count);
	FUZZ_ASSERT(profile->frame_names.count == profile->frames.count);
	for (size_t i = 0; i < profile->frames.count; i++) {
		const struct op_frame *frame = &profile->frames.items[i];
		uint32_t index = profile->frame_names.items[i];

		FUZZ_ASSERT(frame->image < profile->images.count);
		if (index == OP_NONE)
			continue;
		FUZZ_ASSERT(index < profile->names.count);

		const struct op_name *name = &profile->names.items[index];

		FUZZ_ASSERT(name->image == frame->image &&
			    frame->offset - name->offset < name->size);
	}
	for (size_t id = OP_STACK_ROOTS; id < profile->stacks.count; id++)
		FUZZ_ASSERT(profile->stacks.items[id].parent < id &&
			    profile->stacks.items[id].frame < profile->frames.count);
	op_vector_for_each(count, &profile->counts) {
		FUZZ_ASSERT(count->event < profile->events.count &&
			    count->context < profile->contexts.count);
		FUZZ_ASSERT(count->stack >= OP_STACK_ROOTS && count->stack < profile->stacks.count);
		samples += count->samples;
	}
	return samples;
}

static uint64_t samples_in_old_file(const char *path, const char *converted)
{
	OP_SCOPED(op_legacy_file_deinit) struct op_legacy_file file = { 0 };
	uint64_t samples = 0;

	if (!fuzz_accepts(op_legacy_file_read(path, &file)))
		return 0;
	op_table_for_each(struct op_legacy_count, count, &file.counts)
		samples += count->samples;
	if (converted)
		FUZZ_MUST(op_legacy_file_write(converted, &file));
	return samples;
}

/* A file's name, a form feed, and its content. Neither converting nor loading loses a sample. */
bool fuzz_old_samples(struct op_cursor input)
{
	OP_AUTO(op_profile_destroy) struct op_profile *profile = NULL;
	OP_AUTO_BUFFER struct op_buffer path = { 0 };
	struct op_legacy_name name;

	fuzz_copy(fuzz_take_page(&input), &path);

	bool is_named = op_legacy_name_parse(path.bytes, &name);

	FUZZ_ASSERT(!is_named || (name.image.path && name.image.start <= name.image.end));
	fuzz_write(OLD_FLAT, input);
	fuzz_write(OLD_PROGRAM "{anon:anon}/7.0x1000.0x2000/{cg}/{kern}/ext4" OLD_EVENT, input);

	uint64_t samples = samples_in_old_file(OLD_FLAT, "converted");

	FUZZ_ASSERT(fuzz_accepts(op_legacy_load("old", &profile)) == (samples > 0));
	if (!samples)
		return false;
	FUZZ_ASSERT(check_profile(profile) == samples);
	FUZZ_ASSERT(samples_in_old_file("converted", NULL) == samples);
	return is_named;
}

/* A session with one event, three images and a slice, for the input to fill. */
static sqlite3 *open_session(void)
{
	static sqlite3 *database;
	struct op_stored_event event = { .name = "E", .description = "", .mask_description = "" };
	struct op_stored_image images[] = { { .path = "/a" },
					    { OP_IMAGE_ANONYMOUS, .path = "anon" },
					    { OP_IMAGE_RUNTIME, .path = "[python]" } };
	struct op_store *store;
	uint32_t id;

	if (database)
		return database;
	FUZZ_MUST(op_store_open("session", &store));
	FUZZ_MUST(op_store_begin_run(store, &(struct op_run){ .word_size = 8 }, &event, 1, &id));
	for (size_t i = 0; i < OP_COUNT_OF(images); i++)
		FUZZ_MUST(op_store_image(store, &images[i], &id));
	FUZZ_MUST(op_store_loss(store, &(struct op_loss){ OP_NONE, "other", 1 }));
	FUZZ_MUST(op_store_end_run(store, 1));
	op_store_close(store);
	FUZZ_ASSERT(sqlite3_open("session/" OP_DATABASE_FILE, &database) == SQLITE_OK);
	FUZZ_MUST(op_sql_script(database, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF"));
	return database;
}

/*
 * Each behind its size: a piece of each kind, an image's layout and the slice. Those are compressed
 * here, since no mutation gets past a checksum, unless the first byte says that the slice is.
 */
bool fuzz_stored_blobs(struct op_cursor input)
{
	static const char *const kinds[] = { OP_PIECE_NAMES, OP_PIECE_STACKS, OP_PIECE_RENAMES,
					     OP_PIECE_TOTALS, OP_PIECE_SUMS };
	OP_AUTO(op_profile_destroy) struct op_profile *whole = NULL;
	OP_AUTO(op_profile_destroy) struct op_profile *flat = NULL;
	OP_AUTO_BUFFER struct op_buffer plain = { 0 };
	OP_AUTO_BUFFER struct op_buffer packed = { 0 };
	struct op_store_segment segment = { 1, 1, .last_sequence = 1 };
	sqlite3 *database = open_session();
	bool is_packed = op_cursor_u8(&input) == 'z';

	FUZZ_MUST(op_sql_script(database, "BEGIN; DELETE FROM pieces"));
	for (size_t i = 0; i < OP_COUNT_OF(kinds); i++) {
		fuzz_copy(fuzz_take_sized(&input), &plain);
		FUZZ_MUST(op_segment_add_piece(database, &segment, kinds[i], &plain));
	}
	FUZZ_MUST(op_segment_update(database, &segment));
	fuzz_copy(fuzz_take_sized(&input), &plain);
	FUZZ_MUST(op_sql_run(database, "UPDATE images SET layout = ?",
			     OP_SQL_WITH(OP_SQL_BLOB(&plain))));
	fuzz_copy(fuzz_take_sized(&input), is_packed ? &packed : &plain);
	if (!is_packed)
		FUZZ_MUST(op_blob_pack(&plain, &packed));
	FUZZ_MUST(op_sql_run(database, "UPDATE slices SET data = ?",
			     OP_SQL_WITH(OP_SQL_BLOB(&packed))));
	FUZZ_MUST(op_sql_script(database, "COMMIT"));
	if (fuzz_accepts(op_profile_load_part(
		    "session", &(struct op_load_plan){ .detail = OP_DETAIL_FUNCTIONS }, &flat)))
		check_profile(flat);
	return fuzz_accepts(op_profile_load_part("session", &(struct op_load_plan){ 0 }, &whole)) &&
	       check_profile(whole);
}
