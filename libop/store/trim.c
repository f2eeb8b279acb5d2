// SPDX-License-Identifier: GPL-2.0-or-later
/* Retention: keeps a session within a size and an age, by merging and then dropping old slices. */
#include <inttypes.h>
#include <stdio.h>

#include "libop/base/clock.h"
#include "libop/store/internal.h"

/*
 * Garbage collection writes the whole database to its WAL before the old pages are free. So the
 * database gets less than half of the limit, and is cut back well below that to make it rare.
 */
#define HIGH_PERCENT 40
#define LOW_PERCENT 30
#define WAL_PERCENT 5
#define PAGE_SIZE_BYTES 1024
#define USUAL_WAL_PAGES 1000

/* Dropping rewrites the totals, so it waits until this fraction of the age limit has expired. */
#define EXPIRY_BATCHES 16

/*
 * A slice's end on today's wall clock: a run of this boot is placed by the monotonic clock, since
 * the wall clock may have been set since. ?1 is the boot, and ?2 its start on the wall clock.
 */
#define END_NOW                                                      \
	"(end_ns + (SELECT CASE WHEN boot_id = ?1 AND ?1 != '' THEN" \
	" ?2 - wall_start_ns + monotonic_start_ns ELSE 0 END FROM runs WHERE id = run))"
#define NEWEST "(SELECT max(first_sequence) FROM slices)"

struct trimming {
	struct op_store *store;
	sqlite3 *database;
	struct op_trim *trim;
	int64_t now_ns;
	/* The database's bytes, and the most that are to be left. */
	int64_t size, goal;
};

static struct op_error *measure(struct trimming *work)
{
	OP_TRY(op_sql_number(work->database, "PRAGMA page_count", OP_SQL_NO_VALUES, &work->size));
	work->size *= PAGE_SIZE_BYTES;
	return NULL;
}

static struct op_error *begin(const struct trimming *work)
{
	/* Each step starts from an empty WAL, so that two steps do not add up there. */
	op_error_destroy(op_sql_script(work->database, "PRAGMA wal_checkpoint(PASSIVE)"));
	return op_sql_script(work->database, "BEGIN IMMEDIATE");
}

static struct op_error *end(const struct trimming *work, struct op_error *error)
{
	if (!error)
		error = op_sql_script(work->database, "PRAGMA incremental_vacuum");
	return op_sql_end(work->database, error);
}

static struct op_error *collect_garbage(struct trimming *work, bool force)
{
	OP_AUTO(op_profile_destroy) struct op_profile *kept = NULL;

	OP_TRY(begin(work));
	OP_TRY(end(work, op_gc_run(work->database, force, &kept)));
	if (kept) {
		work->trim->renumbered = true;
		op_intern_reset(work->store, kept);
	}
	return measure(work);
}

static struct op_error *drop_through(struct trimming *work, int64_t sequence, const char *option,
				     struct op_dropped *sum)
{
	struct op_dropped dropped = { .option = option };

	OP_TRY(begin(work));
	OP_TRY(end(work, op_timeline_drop(work->database, sequence, &dropped)));
	op_dropped_add(sum, &dropped);
	return collect_garbage(work, false);
}

static struct op_error *expire(struct trimming *work, uint64_t seconds)
{
	const struct op_run *run = op_store_current_run(work->store);
	struct op_sql_value boot = OP_SQL_TEXT(run->boot_id);
	struct op_sql_value boot_ns = OP_SQL_INT(run->wall_start_ns - run->monotonic_start_ns);
	int64_t life_ns = (int64_t)seconds * OP_NS_PER_SECOND;
	int64_t is_due, first_kept;

	OP_TRY(op_sql_number(
		work->database,
		"SELECT first_sequence < " NEWEST " AND " END_NOW " <= ?3"
		" FROM slices ORDER BY first_sequence LIMIT 1",
		OP_SQL_WITH(boot, boot_ns,
			    OP_SQL_INT(work->now_ns - life_ns -
				       (run->finished ? 0 : life_ns / EXPIRY_BATCHES))),
		&is_due));
	if (!is_due)
		return NULL;
	OP_TRY(op_sql_number(work->database,
			     "SELECT first_sequence FROM slices WHERE first_sequence = " NEWEST
			     " OR " END_NOW " > ?3 ORDER BY +first_sequence LIMIT 1",
			     OP_SQL_WITH(boot, boot_ns, OP_SQL_INT(work->now_ns - life_ns)),
			     &first_kept));
	return drop_through(work, first_kept - 1, "--keep", &work->trim->dropped[0]);
}

static struct op_error *merge_early(struct trimming *work)
{
	for (bool merged = true; merged && work->size > work->goal;) {
		OP_TRY(begin(work));

		struct op_error *error = op_logs_compact(work->database, 8);

		if (!error)
			error = op_timeline_squeeze(work->database, work->now_ns, work->goal / 4,
						    &merged);
		OP_TRY(end(work, error));
		OP_TRY(measure(work));
	}
	return NULL;
}

/*
 * Dropping a share of the slices' bytes frees about that share of the whole, once garbage is
 * collected.
 */
static struct op_error *drop_oldest(struct trimming *work)
{
	while (work->size > work->goal) {
		int64_t sequence;

		OP_TRY(op_sql_number(
			work->database,
			"SELECT max(last_sequence) FROM (SELECT first_sequence, last_sequence,"
			"  sum(length(data)) OVER (ORDER BY first_sequence) - length(data) AS before"
			"  FROM slices) WHERE first_sequence < " NEWEST
			" AND before <= (SELECT sum(length(data)) FROM slices) * ? / 100",
			OP_SQL_WITH(OP_SQL_INT(
				OP_MAX(100 * (work->size - work->goal) / work->size, 5))),
			&sequence));
		if (!sequence)
			return collect_garbage(work, true);
		OP_TRY(drop_through(work, sequence, "--max-size", &work->trim->dropped[1]));
	}
	return NULL;
}

static struct op_error *bound_size(struct trimming *work, uint64_t bytes)
{
	uint64_t wal_pages = OP_MIN(bytes / 100 * WAL_PERCENT / PAGE_SIZE_BYTES, USUAL_WAL_PAGES);
	char pragma[64];

	snprintf(pragma, sizeof(pragma), "PRAGMA journal_size_limit = %" PRIu64,
		 wal_pages * PAGE_SIZE_BYTES);
	OP_TRY(op_sql_script(work->database, pragma));
	sqlite3_wal_autocheckpoint(work->database, (int)OP_MAX(wal_pages, 1));
	OP_TRY(measure(work));
	if ((uint64_t)work->size <= bytes / 100 * HIGH_PERCENT)
		return NULL;
	work->goal = (int64_t)(bytes / 100 * LOW_PERCENT);
	OP_TRY(merge_early(work));
	return drop_oldest(work);
}

struct op_error *op_store_trim(struct op_store *store, struct op_store_limits limits,
			       struct op_trim *trim)
{
	const struct op_run *run = op_store_current_run(store);
	struct trimming work = { store, store->database, trim,
				 .now_ns = run->wall_start_ns + run->duration_ns };

	*trim = (struct op_trim){ 0 };

	struct op_error *error = limits.seconds ? expire(&work, limits.seconds) : NULL;

	if (!error && limits.bytes)
		error = bound_size(&work, limits.bytes);
	return error ? op_error_prefix(error, "cannot trim the session %s", store->folder) : NULL;
}

void op_dropped_add(struct op_dropped *sum, const struct op_dropped *later)
{
	if (later->option)
		*sum = (struct op_dropped){ later->option, sum->samples + later->samples,
					    sum->lost + later->lost,
					    sum->option ? sum->start_ns : later->start_ns,
					    later->end_ns };
}

void op_dropped_describe(const struct op_dropped *dropped, struct op_buffer *text)
{
	op_buffer_printf(
		text,
		"%" PRIu64
		" samples from %s to %s UTC were dropped, as %s asked; raise it to keep more",
		dropped->samples, op_time_text(dropped->start_ns, gmtime_r, "%F %T").text,
		op_time_text(dropped->end_ns, gmtime_r, "%F %T").text, dropped->option);
}
