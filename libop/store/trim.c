// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * What follows a commit: a full segment is closed, old ones are merged, and retention keeps the
 * session within a size and an age, by merging and then dropping old slices.
 */
#include <inttypes.h>
#include <stdio.h>

#include "libop/base/clock.h"
#include "libop/store/internal.h"

/*
 * A segment that is rewritten goes to the WAL before its old pages are free, so the database gets
 * only a part of the limit. It is cut back well below that, to make dropping rare.
 */
#define HIGH_PERCENT 55
#define LOW_PERCENT 45
/* How much less it gets while a segment is too large, as one from format 1 is. */
#define LARGE_SEGMENT_PERCENT 15
#define SEGMENT_PERCENT 12
#define WAL_PERCENT 5
#define PAGE_SIZE_BYTES 1024
#define USUAL_WAL_PAGES 1000

/* A report on the last minutes reads no more than this of what came before them. */
#define LONGEST_SEGMENT_NS (600 * OP_NS_PER_SECOND)
/* However busy the machine is, a dictionary serves this many commits, or it would never pay. */
#define FEWEST_COMMITS 8
/* The newest segments are not merged, so that recent times stay cheap to report on. */
#define SPARED_SEGMENTS 2
/* A merge costs what the older segment holds, so short runs leave it until so many are there. */
#define RUNS_PER_MERGE 8

/* Dropping rewrites a segment, so it waits until this fraction of the age limit has expired. */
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
	/* The most bytes for one segment. */
	int64_t segment_bytes;
};

static struct op_error *measure(struct trimming *work)
{
	OP_TRY(op_sql_number(work->database, "PRAGMA page_count", OP_SQL_NO_VALUES, &work->size));
	work->size *= PAGE_SIZE_BYTES;
	return NULL;
}

static struct op_error *next_segment(const struct trimming *work)
{
	work->trim->renumbered |= work->store->segment.commits > 0;
	return op_store_next_segment(work->store);
}

static bool is_segment_full(const struct trimming *work)
{
	const struct op_store *store = work->store;

	return store->segment.bytes >= work->segment_bytes ||
	       (store->segment.commits >= FEWEST_COMMITS &&
		(op_dictionary_memory(&store->segment.dictionary) >= OP_SEGMENT_MEMORY ||
		 work->now_ns - store->segment.start_ns >= LONGEST_SEGMENT_NS));
}

static struct op_error *merge_segments(const struct trimming *work, size_t spared, size_t least,
				       bool *merged)
{
	struct op_merging merging = { work->store->segment.id, spared, least, work->segment_bytes };

	OP_TRY(op_store_begin(work->store));
	return op_store_end(work->store, op_segments_merge(work->database, merging, merged));
}

static struct op_error *keep_segments_small(const struct trimming *work)
{
	bool merged;

	if (op_store_current_run(work->store)->finished)
		return merge_segments(work, SPARED_SEGMENTS, RUNS_PER_MERGE, &merged);
	if (!is_segment_full(work))
		return NULL;
	OP_TRY(next_segment(work));
	return merge_segments(work, SPARED_SEGMENTS, 1, &merged);
}

/* A damaged segment keeps its dictionary until its last slice goes, or it would stay for ever. */
static struct op_error *shrink_segment(const struct trimming *work,
				       const struct op_store_segment *segment)
{
	OP_TRY(op_sql_script(work->database, "SAVEPOINT rebuild"));

	struct op_error *error = op_segment_rebuild(work->database, segment);

	if (!error || error->kind != OP_ERROR_INVALID)
		return error;
	op_error_destroy(error);
	OP_TRY(op_sql_script(work->database, "ROLLBACK TO rebuild"));
	OP_TRY(op_segment_remove_pieces(work->database, segment->id, OP_PIECE_TOTALS));
	OP_TRY(op_segment_remove_pieces(work->database, segment->id, OP_PIECE_SUMS));
	return op_segment_update(work->database, segment);
}

static struct op_error *drop_slices(const struct trimming *work, int64_t sequence,
				    struct op_dropped *dropped)
{
	OP_SCOPED(op_vector_deinit) op_segment_list segments = { 0 };

	OP_TRY(op_segments_list(work->database, 0, &segments));
	OP_TRY(op_timeline_drop(work->database, sequence, dropped));
	op_vector_for_each(segment, &segments) {
		if (segment->first_sequence > sequence)
			break;
		segment->first_sequence = sequence + 1;
		if (segment->id == work->store->segment.id)
			OP_TRY(op_segment_update(work->database, segment));
		else if (segment->last_sequence <= sequence)
			OP_TRY(op_segment_remove(work->database, segment->id));
		else
			OP_TRY(shrink_segment(work, segment));
	}
	return NULL;
}

static struct op_error *drop_through(struct trimming *work, int64_t sequence, const char *option,
				     struct op_dropped *sum)
{
	struct op_dropped dropped = { .option = option };

	OP_TRY(op_store_begin(work->store));
	OP_TRY(op_store_end(work->store, drop_slices(work, sequence, &dropped)));
	op_dropped_add(sum, &dropped);
	return measure(work);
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
		OP_TRY(merge_segments(work, 0, 1, &merged));
		if (!merged) {
			OP_TRY(op_store_begin(work->store));
			OP_TRY(op_store_end(work->store,
					    op_timeline_squeeze(work->database, work->now_ns,
								work->goal / 4, &merged)));
		}
		OP_TRY(measure(work));
	}
	return NULL;
}

/* Dropping a share of the bytes of a segment's slices frees about that share of the segment. */
static struct op_error *find_last_to_drop(const struct trimming *work, int64_t *sequence)
{
	return op_sql_number(
		work->database,
		"WITH oldest AS (SELECT * FROM segments WHERE last_sequence >= first_sequence"
		"  ORDER BY id LIMIT 1),"
		" own AS (SELECT s.first_sequence, s.last_sequence, bytes,"
		"  sum(length(data)) OVER (ORDER BY s.first_sequence) - length(data) AS before,"
		"  sum(length(data)) OVER () AS whole FROM oldest CROSS JOIN slices AS s"
		"  WHERE s.first_sequence BETWEEN oldest.first_sequence AND oldest.last_sequence)"
		" SELECT max(last_sequence) FROM own WHERE first_sequence < " NEWEST
		" AND before <= whole * max(1.0 * ? / max(bytes, 1), 0.1)",
		OP_SQL_WITH(OP_SQL_INT(work->size - work->goal)), sequence);
}

static struct op_error *drop_oldest(struct trimming *work)
{
	for (int64_t sequence; work->size > work->goal;) {
		int64_t closed;

		/* The dictionary of the open segment cannot shrink. */
		OP_TRY(op_sql_number(work->database, "SELECT count(*) FROM segments WHERE id != ?",
				     OP_SQL_WITH(OP_SQL_INT(work->store->segment.id)), &closed));
		if (!closed)
			OP_TRY(next_segment(work));
		OP_TRY(find_last_to_drop(work, &sequence));
		if (!sequence)
			return NULL;
		OP_TRY(drop_through(work, sequence, "--max-size", &work->trim->dropped[1]));
	}
	return NULL;
}

static struct op_error *bound_size(struct trimming *work, uint64_t bytes)
{
	uint64_t wal_pages = OP_MIN(bytes / 100 * WAL_PERCENT / PAGE_SIZE_BYTES, USUAL_WAL_PAGES);
	char pragma[64];
	int64_t largest;

	snprintf(pragma, sizeof(pragma), "PRAGMA journal_size_limit = %" PRIu64,
		 wal_pages * PAGE_SIZE_BYTES);
	OP_TRY(op_sql_script(work->database, pragma));
	sqlite3_wal_autocheckpoint(work->database, (int)OP_MAX(wal_pages, 1));
	OP_TRY(measure(work));
	if ((uint64_t)work->size <= bytes / 100 * (HIGH_PERCENT - LARGE_SEGMENT_PERCENT))
		return NULL;
	OP_TRY(op_sql_number(work->database, "SELECT max(bytes) FROM segments", OP_SQL_NO_VALUES,
			     &largest));

	uint64_t less = largest > (int64_t)(bytes / 100 * LARGE_SEGMENT_PERCENT) ?
				LARGE_SEGMENT_PERCENT :
				0;

	if ((uint64_t)work->size <= bytes / 100 * (HIGH_PERCENT - less))
		return NULL;
	work->goal = (int64_t)(bytes / 100 * (LOW_PERCENT - less));

	/* Dropping is the way past a damaged segment, which cannot be merged. */
	struct op_error *error = merge_early(work);

	return op_error_first(error, drop_oldest(work));
}

struct op_error *op_store_trim(struct op_store *store, struct op_store_limits limits,
			       struct op_trim *trim)
{
	const struct op_run *run = op_store_current_run(store);
	struct trimming work = { store, store->database, trim,
				 .now_ns = run->wall_start_ns + run->duration_ns,
				 .segment_bytes = OP_SEGMENT_BYTES };

	*trim = (struct op_trim){ 0 };
	if (limits.bytes)
		work.segment_bytes = (int64_t)OP_MIN(limits.bytes / 100 * SEGMENT_PERCENT,
						     (uint64_t)OP_SEGMENT_BYTES);

	/* A segment that cannot be merged must not keep the limits from working. */
	struct op_error *error = keep_segments_small(&work);

	if (limits.seconds)
		error = op_error_first(error, expire(&work, limits.seconds));
	if (limits.bytes)
		error = op_error_first(error, bound_size(&work, limits.bytes));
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
