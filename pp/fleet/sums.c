// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/fleet/sums.h"

#include <inttypes.h>

#include "cli/message.h"
#include "libop/base/clock.h"

/* Bounds a statement's length. After a failure, a statement takes this many times fewer. */
#define RUNS_AT_ONCE 50
#define FEWER_RUNS 7
#define HOURS_PER_DAY (PP_SECONDS_PER_DAY / PP_SECONDS_PER_HOUR)
/* A sum's number starts with its hour, or 24 for a day, so that what is read together is adjacent.
 */
#define HOUR_BITS 5

static const struct summed_table {
	enum pp_table slices;
	enum pp_table sums;
	const char *keys;
	const char *values;
} summed_tables[] = {
	{ PP_TABLE_SAMPLES, PP_TABLE_SAMPLE_SUMS, "program, thread, frame, callers",
	  "sum(samples), sum(weight)" },
	{ PP_TABLE_FUNCTIONS, PP_TABLE_FUNCTION_SUMS, "program, thread, frame",
	  "sum(samples), sum(weight)" },
	{ PP_TABLE_LOSSES, PP_TABLE_LOSS_SUMS, "event, cause", "sum(samples)" },
};

/* The slices of one run that start in one hour. */
struct hour {
	/* `stamp.slice` is 0 while it has no sums. */
	struct pp_sums_row row;
	/* Differs from the row's origin if the labels changed. Such an hour gets no sums. */
	uint64_t last_origin;
	uint64_t slices;
};

/* The work on one day. */
struct summer {
	struct pp_server *server;
	int64_t day;
	uint32_t until;
	size_t runs_at_once;
	/* By run, then time. */
	OP_VECTOR(struct hour) hours;
	struct op_table known;
	/* The sums that the next statements make, and the numbers by which they find their input.
	 */
	OP_VECTOR(struct pp_sums_row *) pending;
	struct op_buffer inputs;
	size_t made;
};

static void summer_deinit(struct summer *summer)
{
	op_vector_deinit(&summer->hours);
	op_table_deinit(&summer->known);
	op_vector_deinit(&summer->pending);
	op_buffer_deinit(&summer->inputs);
}

void pp_append_seconds(struct op_buffer *sql, int64_t first, int64_t last)
{
	first = OP_MIN(OP_MAX(first, 0), UINT32_MAX);
	last = OP_MIN(OP_MAX(last, 0), UINT32_MAX);
	op_buffer_printf(sql,
			 "day >= toDate(%" PRId64 ") AND day <= toDate(%" PRId64
			 ") AND second >= %" PRId64 " AND second <= %" PRId64,
			 first / PP_SECONDS_PER_DAY, last / PP_SECONDS_PER_DAY, first, last);
}

/*
 * This query keeps samples from counting twice. Two slices of a run are apart, or one holds the
 * other: it is the same one sent again, or the recorder has merged it with its neighbours. So each
 * sequence number goes to the widest slice that has it, and a slice counts if it gets its own
 * first. The batch's number settles ties, so that a batch which was sent twice wins or loses whole.
 *
 * Each shard evaluates this on its own table, and reads that only once: a slice that arrived
 * between two readings could count beside those that it holds.
 */
void pp_append_winners(struct op_buffer *sql, struct pp_contest contest)
{
	op_buffer_printf(
		sql,
		"slice IN (%sSELECT argMax(slice, standing) AS winner%s FROM (SELECT run, slice, batch,"
		" batch_size, toUInt64(last_sequence - first_sequence) AS width,"
		" bitOr(bitShiftLeft(width, 40), bitShiftRight(batch, 24)) AS standing,"
		" arrayJoin(range(width + 1)) AS step, first_sequence + toInt64(step) AS number,"
		" step = 0%s AS wanted FROM `%s`.slices %s)"
		" GROUP BY run, number HAVING argMax(wanted, standing) = 1%s)",
		contest.batches ?
			"SELECT arrayJoin(if(count() = any(size), [home], groupArray(winner))) FROM (" :
			"",
		contest.batches ?
			", argMax(batch, standing) AS home, argMax(batch_size, standing) AS size" :
			"",
		contest.wanted, contest.database, contest.candidates,
		contest.batches ? ") GROUP BY home" : "");
}

/* Sums with one mark are equal, so any of them will do. */
static struct op_error *take_sums(void *rows, void *row)
{
	struct pp_sums_row *known = op_table_insert(rows, row, NULL);

	if (!known)
		return op_error_no_memory();
	*known = *(struct pp_sums_row *)row;
	return NULL;
}

struct op_error *pp_sums_read(struct pp_server *server, struct pp_selection selection,
			      const char *where, struct op_table *rows)
{
	OP_AUTO_BUFFER struct op_buffer columns = { 0 };

	op_table_deinit(rows);
	*rows = OP_TABLE_INIT_KEYED(struct pp_sums_row, mark);
	selection.fields = pp_tables[PP_TABLE_SUMS].fields;
	selection.row = &(struct pp_sums_row){ 0 };
	selection.visit = take_sums;
	selection.state = rows;
	pp_record_describe(selection.fields, false, &columns);
	OP_TRY(op_buffer_check(&columns));
	return pp_server_select(server, &selection, "SELECT %s FROM `%s`.sums%s WHERE %s",
				columns.bytes, server->access.database, server->suffix, where);
}

static struct op_error *take_hour(void *state, void *record)
{
	struct summer *summer = state;
	struct hour hour = *(struct hour *)record;
	const struct pp_sums_row *known = op_table_find(&summer->known, &hour.row.mark);

	hour.row.stamp.day = (uint16_t)summer->day;
	hour.row.stamp.second -= hour.row.stamp.second % PP_SECONDS_PER_HOUR;
	hour.row.stamp.slice = known ? known->stamp.slice : 0;
	hour.row.seconds = PP_SECONDS_PER_HOUR;
	return op_vector_push(&summer->hours, hour);
}

static struct op_error *survey_day(struct summer *summer, const char *runs)
{
	static const struct pp_field fields[] = {
		PP_FIELD(hour, row.stamp.run, U64), PP_FIELD(hour, row.stamp.second, U32),
		PP_FIELD(hour, row.mark, U64),	    PP_FIELD(hour, row.origin, U64),
		PP_FIELD(hour, last_origin, U64),   PP_FIELD(hour, row.start_ns, I64),
		PP_FIELD(hour, row.end_ns, I64),    PP_FIELD(hour, row.last_start_ns, I64),
		PP_FIELD(hour, slices, U64),	    { 0 }
	};
	struct pp_server *server = summer->server;
	struct pp_selection selection = { .fields = fields,
					  .row = &(struct hour){ .slices = 0 },
					  .visit = take_hour,
					  .state = summer };
	OP_AUTO_FREE char *where = op_text_format("day = toDate(%" PRId64 ")%s", summer->day, runs);

	if (!where)
		return op_error_no_memory();
	summer->hours.count = 0;
	OP_TRY(pp_sums_read(server, (struct pp_selection){ 0 }, where, &summer->known));
	return pp_server_select(
		server, &selection,
		"SELECT any(run) AS one_run, min(second) AS first_second, sum(slice), min(origin),"
		" max(origin), min(start_ns), max(end_ns), max(start_ns), count() FROM `%s`.slices%s"
		" WHERE %s GROUP BY " PP_HOUR_KEY " ORDER BY one_run, first_second",
		server->access.database, server->suffix, where);
}

static void append_input(const struct summer *summer, const struct summed_table *table,
			 const struct pp_sums_row *first, struct op_buffer *sql)
{
	const struct pp_server *server = summer->server;
	bool daily = first->seconds == PP_SECONDS_PER_DAY;
	OP_AUTO_BUFFER struct op_buffer where = { 0 };

	op_buffer_append_text(&where, "PREWHERE ");
	pp_append_seconds(&where, first->stamp.second,
			  (int64_t)first->stamp.second + first->seconds - 1);
	op_buffer_printf(&where, " WHERE %s IN (%s)", daily ? "slice" : "run",
			 summer->inputs.bytes);
	op_buffer_printf(sql, "`%s`.%s%s %s", server->access.database,
			 pp_tables[daily ? table->sums : table->slices].name, server->suffix,
			 op_buffer_text(&where));
	sql->failed |= where.failed;
	if (daily)
		return;
	op_buffer_append_text(sql, " AND ");
	pp_append_winners(sql, (struct pp_contest){ server->access.database, op_buffer_text(&where),
						    "", table->slices == PP_TABLE_FUNCTIONS });
}

static struct op_error *take_mark(void *marks, void *row)
{
	return op_table_insert(marks, &((struct pp_sums_row *)row)->mark, NULL) ?
		       NULL :
		       op_error_no_memory();
}

/* Reads the marks that the hours of the pending sums have now. */
static struct op_error *read_marks(struct summer *summer, uint32_t second, struct op_table *marks)
{
	static const struct pp_field fields[] = { PP_FIELD(pp_sums_row, mark, U64), { 0 } };
	struct pp_server *server = summer->server;
	struct pp_selection selection = { .fields = fields,
					  .row = &(struct pp_sums_row){ 0 },
					  .visit = take_mark,
					  .state = marks };
	OP_AUTO_BUFFER struct op_buffer hour = { 0 };

	pp_append_seconds(&hour, second, (int64_t)second + PP_SECONDS_PER_HOUR - 1);
	OP_TRY(op_buffer_check(&hour));
	return pp_server_select(
		server, &selection,
		"SELECT sum(slice) FROM `%s`.slices%s WHERE %s AND run IN (%s) GROUP BY run",
		server->access.database, server->suffix, hour.bytes, summer->inputs.bytes);
}

/*
 * Enters the pending sums in `sums`. An hour in which a slice has arrived since its mark was read
 * is left out, since its sums may hold more than that mark stands for.
 */
static struct op_error *vouch_for_pending(struct summer *summer, uint64_t salt)
{
	const struct pp_sums_row *first = *summer->pending.items;
	bool hourly = first->seconds == PP_SECONDS_PER_HOUR;
	OP_SCOPED(op_table_deinit) struct op_table marks = PP_KEYS_INIT;
	OP_AUTO_BUFFER struct op_buffer rows = { 0 };

	if (hourly)
		OP_TRY(read_marks(summer, first->stamp.second, &marks));
	op_vector_for_each(row, &summer->pending) {
		if (hourly && !op_table_find(&marks, &(*row)->mark))
			continue;
		(*row)->stamp.slice = (*row)->stamp.run >> HOUR_BITS ^ salt;
		pp_record_encode(pp_tables[PP_TABLE_SUMS].fields, *row, &rows);
		summer->made++;
	}
	summer->pending.count = 0;
	op_buffer_truncate(&summer->inputs, 0);
	OP_TRY(op_buffer_check(&rows));
	return rows.size ? pp_server_insert(summer->server, pp_tables[PP_TABLE_SUMS].name,
					    pp_tables[PP_TABLE_SUMS].fields, &rows, false) :
			   NULL;
}

/*
 * The pending sums are all of one hour, or all of the day. Each attempt has new numbers, and rows
 * whose numbers never reach `sums` are never read.
 */
static struct op_error *make_pending(struct summer *summer)
{
	struct pp_server *server = summer->server;
	uint64_t attempt;

	if (!summer->pending.count)
		return NULL;
	OP_TRY(op_buffer_check(&summer->inputs));
	OP_TRY(pp_random_key(&attempt));

	const struct pp_sums_row *first = *summer->pending.items;
	uint64_t hour = first->seconds == PP_SECONDS_PER_DAY ?
				HOURS_PER_DAY :
				first->stamp.second % PP_SECONDS_PER_DAY / PP_SECONDS_PER_HOUR;
	uint64_t salt = hour << (64 - HOUR_BITS) | attempt >> HOUR_BITS;

	for (size_t i = 0; i < OP_COUNT_OF(summed_tables); i++) {
		const struct summed_table *table = &summed_tables[i];
		OP_AUTO_BUFFER struct op_buffer input = { 0 };

		append_input(summer, table, first, &input);
		OP_TRY(op_buffer_check(&input));
		OP_TRY(pp_server_execute(
			server,
			"INSERT INTO `%s`.%s%s SELECT any(day), toUInt32(min(second) - min(second) %% %" PRIu32
			"), run, bitXor(bitShiftRight(run, %d), toUInt64(%" PRIu64
			")), %s, %s FROM %s GROUP BY run, %s",
			server->access.database, pp_tables[table->sums].name, server->suffix,
			first->seconds, HOUR_BITS, salt, table->keys, table->values, input.bytes,
			table->keys));
	}
	return vouch_for_pending(summer, salt);
}

static void add_input(struct summer *summer, uint64_t number)
{
	op_buffer_printf(&summer->inputs, "%s%" PRIu64, summer->inputs.size ? ", " : "", number);
}

static struct op_error *add_pending(struct summer *summer, struct pp_sums_row *row)
{
	OP_TRY(op_vector_push(&summer->pending, row));
	return summer->pending.count < summer->runs_at_once ? NULL : make_pending(summer);
}

/* How many hours from `at` on are of the same run. */
static size_t count_hours(const struct summer *summer, size_t at)
{
	const struct hour *hours = summer->hours.items;
	size_t end = at;

	while (end < summer->hours.count && hours[end].row.stamp.run == hours[at].row.stamp.run)
		end++;
	return end - at;
}

static void leave_out_short_runs(struct summer *summer)
{
	size_t kept = 0;

	for (size_t at = 0, count; at < summer->hours.count; at += count) {
		uint64_t slices = 0;

		count = count_hours(summer, at);
		for (size_t i = 0; i < count; i++)
			slices += summer->hours.items[at + i].slices;
		for (size_t i = 0; i < count && slices >= PP_FEWEST_SUMMED_SLICES; i++)
			summer->hours.items[kept++] = summer->hours.items[at + i];
	}
	summer->hours.count = kept;
}

static struct op_error *sum_hour(struct summer *summer, int64_t second)
{
	op_vector_for_each(hour, &summer->hours) {
		if (hour->row.stamp.second != second || hour->row.stamp.slice ||
		    hour->row.origin != hour->last_origin)
			continue;
		add_input(summer, hour->row.stamp.run);
		OP_TRY(add_pending(summer, &hour->row));
	}
	return make_pending(summer);
}

/* Turns the row of a run's first hour into that of its day, if all its hours have sums. */
static struct op_error *sum_hours_of_run(struct summer *summer, struct hour *hours, size_t count)
{
	struct pp_sums_row day = hours->row;

	day.mark = 0;
	day.seconds = PP_SECONDS_PER_DAY;
	day.stamp.second -= day.stamp.second % PP_SECONDS_PER_DAY;
	for (const struct hour *hour = hours; hour < hours + count; hour++) {
		if (!hour->row.stamp.slice || hour->row.origin != day.origin)
			return NULL;
		day.mark += hour->row.mark;
		day.end_ns = OP_MAX(day.end_ns, hour->row.end_ns);
		day.last_start_ns = hour->row.last_start_ns;
	}
	if (count == 1 || op_table_find(&summer->known, &day.mark))
		return NULL;
	for (size_t i = 0; i < count; i++)
		add_input(summer, hours[i].row.stamp.slice);
	hours->row = day;
	return add_pending(summer, &hours->row);
}

/* `runs` is empty, or " AND ..." to choose among them. */
static struct op_error *sum_day(struct summer *summer, int64_t day, const char *runs)
{
	int64_t end = (day + 1) * PP_SECONDS_PER_DAY;

	summer->day = day;
	summer->pending.count = 0;
	op_buffer_truncate(&summer->inputs, 0);
	OP_TRY(survey_day(summer, runs));
	leave_out_short_runs(summer);
	for (int64_t second = day * PP_SECONDS_PER_DAY;
	     second + PP_SECONDS_PER_HOUR <= OP_MIN(end, summer->until);
	     second += PP_SECONDS_PER_HOUR)
		OP_TRY(sum_hour(summer, second));
	for (size_t at = 0, count; end <= summer->until && at < summer->hours.count; at += count) {
		count = count_hours(summer, at);
		OP_TRY(sum_hours_of_run(summer, &summer->hours.items[at], count));
	}
	return make_pending(summer);
}

/* Busy runs may need more memory or time together than the server allows one statement. */
static struct op_error *sum_day_within_limits(struct summer *summer, int64_t day, const char *runs)
{
	for (;; summer->runs_at_once /= FEWER_RUNS) {
		struct op_error *error = sum_day(summer, day, runs);

		if (!error || error->kind != OP_ERROR_BUSY || summer->runs_at_once < FEWER_RUNS)
			return error;
		op_error_destroy(error);
	}
}

struct day_list {
	struct pp_words days;
};

/* Oldest first, so that the newest sum tells how far the work has come. */
static struct op_error *sum_days(struct summer *summer, int64_t first_day, const char *runs)
{
	static const struct pp_field fields[] = { PP_FIELD(day_list, days, WORDS), { 0 } };
	struct pp_server *server = summer->server;
	OP_SCOPED(op_arena_deinit) struct op_arena arena = { 0 };
	struct day_list list = { 0 };

	OP_TRY(pp_server_select(
		server, &(struct pp_selection){ .fields = fields, .row = &list, .arena = &arena },
		"SELECT arraySort(groupUniqArray(toUInt64(toUInt16(day)))) FROM `%s`.slices%s"
		" WHERE day >= toDate(%" PRId64 ")%s",
		server->access.database, server->suffix, OP_MAX(first_day, server->first_day),
		runs));

	struct op_error *first = NULL;

	/* One day that is too large for the server must not hold up all later ones. */
	for (size_t i = 0, failures = 0; i < list.days.count && failures < 2; i++) {
		struct op_error *error =
			sum_day_within_limits(summer, (uint16_t)list.days.items[i], runs);

		failures = error ? failures + 1 : 0;
		first = op_error_first(first, error);
	}
	return first;
}

struct op_error *pp_sums_make_for_run(struct pp_server *server, uint64_t run, int64_t start,
				      uint32_t until)
{
	static const struct pp_field fields[] = { PP_FIELD(pp_stamp, second, U32), { 0 } };
	OP_SCOPED(summer_deinit)
	struct summer summer = { .server = server, .until = until, .runs_at_once = 1 };
	OP_AUTO_FREE char *runs = op_text_format(" AND run = %" PRIu64, run);
	struct pp_stamp newest = { 0 };

	if (!runs)
		return op_error_no_memory();
	OP_TRY(pp_server_select(server, &(struct pp_selection){ .fields = fields, .row = &newest },
				"SELECT max(second) FROM `%s`.sums%s WHERE run = %" PRIu64,
				server->access.database, server->suffix, run));
	return sum_days(&summer, OP_MAX(newest.second, start) / PP_SECONDS_PER_DAY, runs);
}

struct op_error *pp_sums_make_all(struct pp_server *server)
{
	OP_SCOPED(summer_deinit)
	struct summer summer = { .server = server,
				 .runs_at_once = RUNS_AT_ONCE,
				 .until = (uint32_t)(op_clock_ns(CLOCK_REALTIME) /
						     OP_NS_PER_SECOND) };
	struct op_error *error = sum_days(&summer, 0, "");

	if (summer.made)
		cli_note("made %zu sums by hour and day", summer.made);
	return error ? op_error_advise(error, "the same command goes on from here") : NULL;
}
