// SPDX-License-Identifier: GPL-2.0-or-later
/* Loads the fleet as one session, whose samples the server has summed. */

#include <inttypes.h>

#include "cli/message.h"
#include "libop/store/layout.h"
#include "pp/fleet/query.h"
#include "pp/load/progress.h"
#include "pp/load/session.h"

/* Each period can repeat the whole result, so there are fewer than a local time line has. */
#define MOST_PERIODS 60
/* With this many hours or days, periods are made of whole ones, which can be read from sums. */
#define FEWEST_WHOLE_PERIODS 12

/* What the sums are kept apart by, beside program and frame. */
struct grouping {
	bool threads;
	bool callers;
	/* The length of a period, or 0 for none. */
	uint64_t seconds;
	/* Or the periods are made of runs. */
	bool runs;
};

/* All the slices that start in one second, or some of those that start in one hour. */
struct moment {
	uint32_t second;
	int64_t start_ns;
	int64_t end_ns;
};

struct loader {
	const struct pp_query *query;
	struct pp_spec *spec;
	struct pp_session *session;
	struct op_profile *profile;
	struct pp_server server;
	struct pp_scope scope;
	struct pp_resolver resolver;
	OP_VECTOR(struct pp_sum) sums;
	OP_VECTOR(struct pp_loss_row) losses;
	OP_VECTOR(struct moment) moments;
	/* With `counts_runs`, for each period of runs: the first of them in the profile. */
	OP_VECTOR(uint32_t) first_runs;
	/* The selected addresses, each as the sum of its program, frame and thread keys. */
	struct op_table addresses;
};

static void loader_deinit(struct loader *loader)
{
	op_table_deinit(&loader->addresses);
	op_vector_deinit(&loader->moments);
	op_vector_deinit(&loader->first_runs);
	op_vector_deinit(&loader->losses);
	op_vector_deinit(&loader->sums);
	pp_resolver_deinit(&loader->resolver);
	pp_scope_deinit(&loader->scope);
	pp_server_deinit(&loader->server);
}

/* "SELECT COLUMNS FROM TABLE CONDITION REST", and where the rows go. */
struct question {
	const char *columns;
	const char *rest;
	const struct pp_field *fields;
	void *row;
	struct op_error *(*visit)(void *loader, void *row);
	/* A set that `rest` refers to, if it has a name. */
	struct pp_key_set set;
};

static struct op_error *ask(struct loader *loader, const struct question *question,
			    enum pp_table table, const struct op_buffer *condition)
{
	struct pp_selection selection =
		pp_scope_selection(&loader->scope, condition, question->set);

	if (!condition->size)
		return NULL;
	selection.fields = question->fields;
	selection.row = question->row;
	selection.visit = question->visit;
	selection.arena = &loader->profile->arena;
	selection.state = loader;
	return pp_server_select(&loader->server, &selection, "SELECT %s FROM `%s`.%s%s %s %s",
				question->columns, loader->server.access.database,
				pp_tables[table].name, loader->server.suffix, condition->bytes,
				question->rest);
}

/* `frame` comes as the row's whole key, which spares the server a column. */
static struct op_error *take_sum(void *state, void *row)
{
	struct loader *loader = state;
	struct pp_sum sum = *(struct pp_sum *)row;

	sum.frame -= sum.program + sum.thread + sum.callers + sum.period;
	OP_TRY(pp_resolver_want_sum(&loader->resolver, &sum));
	return op_vector_push(&loader->sums, sum);
}

/* The columns of a statement that sums. */
struct sum_columns {
	struct pp_field fields[8];
	size_t count;
	struct op_buffer selected;
	/* All that tell rows apart, as one number. */
	struct op_buffer key;
};

static void sum_columns_deinit(struct sum_columns *columns)
{
	op_buffer_deinit(&columns->selected);
	op_buffer_deinit(&columns->key);
}

static void add_column(struct sum_columns *columns, struct pp_field field, const char *function,
		       const char *argument)
{
	op_buffer_printf(&columns->selected, "%s%s(%s)", columns->count ? ", " : "", function,
			 argument);
	columns->fields[columns->count++] = field;
}

/*
 * ClickHouse groups by one number several times as fast as by two. The keys are hashes, so their
 * sums are as unlikely to collide as they are.
 */
static void add_key(struct sum_columns *columns, struct pp_field field, const char *value)
{
	op_buffer_printf(&columns->key, " + %s", value);
	add_column(columns, field, "any", value);
}

#define SUM_FIELD(member) ((struct pp_field)PP_FIELD(pp_sum, member, U64))

static bool groups_runs(const struct loader *loader)
{
	/* The host is known only of a whole run. */
	return loader->scope.run_keys.count > MOST_PERIODS &&
	       !pp_keys_have(&loader->query->layout.keys, PP_KEY_HOST);
}

static struct op_error *choose_columns(const struct loader *loader, struct grouping grouping,
				       struct sum_columns *columns)
{
	OP_AUTO_BUFFER struct op_buffer period = { 0 };

	op_buffer_append_text(&columns->key, "frame");
	add_key(columns, SUM_FIELD(program), "program");
	if (grouping.threads)
		add_key(columns, SUM_FIELD(thread), "thread");
	if (grouping.callers)
		add_key(columns, SUM_FIELD(callers), "callers");
	if (grouping.seconds)
		op_buffer_printf(&period, "toUInt64(intDiv(second, %" PRIu64 "))",
				 grouping.seconds);
	else if (grouping.runs && groups_runs(loader))
		op_buffer_printf(&period, "toUInt64(run %% %d)", PP_MOST_BATCHES);
	else if (grouping.runs)
		op_buffer_append_text(&period, "run");
	if (period.size)
		add_key(columns, SUM_FIELD(period), period.bytes);
	add_column(columns, SUM_FIELD(frame), "", op_buffer_text(&columns->key));
	add_column(columns, SUM_FIELD(samples), "sum", "samples");
	add_column(columns, SUM_FIELD(weight), "sum", "weight");
	OP_TRY(op_buffer_check(&period));
	OP_TRY(op_buffer_check(&columns->key));
	return op_buffer_check(&columns->selected);
}

static int compare_sums(const void *left, const void *right)
{
	const struct pp_sum *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(a->period, b->period),
			   memcmp(a, b, offsetof(struct pp_sum, samples)));
}

/* A key can come twice: from the hours that are summed, and from the slices of the others. */
static void merge_sums(struct loader *loader)
{
	size_t kept = 0;

	op_vector_sort(&loader->sums, compare_sums);
	op_vector_for_each(sum, &loader->sums) {
		if (kept && !compare_sums(&loader->sums.items[kept - 1], sum)) {
			loader->sums.items[kept - 1].samples += sum->samples;
			loader->sums.items[kept - 1].weight += sum->weight;
		} else {
			loader->sums.items[kept++] = *sum;
		}
	}
	loader->sums.count = kept;
}

/* Replaces `sums`, with those of `addresses` if there are any, in the order of their periods. */
static struct op_error *fetch_sums(struct loader *loader, struct grouping grouping)
{
	bool functions = loader->query->detail.without_addresses &&
			 loader->query->detail.depth < PP_DEPTH_STACKS;
	struct pp_key_set addresses = { 0 };
	OP_SCOPED(sum_columns_deinit) struct sum_columns columns = { 0 };
	OP_AUTO_BUFFER struct op_buffer rest = { 0 };

	OP_TRY(choose_columns(loader, grouping, &columns));
	if (loader->addresses.count) {
		addresses = (struct pp_key_set){ "addresses", &loader->addresses };
		op_buffer_printf(&rest, "AND program + frame%s IN addresses ",
				 grouping.threads ? " + thread" : "");
	}
	op_buffer_printf(&rest, "GROUP BY %s", columns.key.bytes);
	OP_TRY(op_buffer_check(&rest));

	struct question question = { columns.selected.bytes, rest.bytes, columns.fields,
				     &(struct pp_sum){ 0 },  take_sum,	 addresses };

	loader->sums.count = 0;
	OP_TRY(ask(loader, &question, functions ? PP_TABLE_FUNCTION_SUMS : PP_TABLE_SAMPLE_SUMS,
		   &loader->scope.by_sum));
	OP_TRY(ask(loader, &question, functions ? PP_TABLE_FUNCTIONS : PP_TABLE_SAMPLES,
		   functions && !grouping.seconds ? &loader->scope.by_batch :
						    &loader->scope.by_slice));
	merge_sums(loader);
	return pp_resolver_fetch(&loader->resolver);
}

static struct op_error *take_loss(void *state, void *row)
{
	struct loader *loader = state;
	const struct pp_loss_row *loss = row;

	op_vector_for_each(known, &loader->losses) {
		if (known->event == loss->event && !strcmp(known->cause, loss->cause)) {
			known->samples += loss->samples;
			return NULL;
		}
	}
	OP_TRY(pp_resolver_want(&loader->resolver, PP_TABLE_EVENTS, loss->event));
	return op_vector_push(&loader->losses, *loss);
}

/* The largest first. */
static int compare_losses(const void *left, const void *right)
{
	const struct pp_loss_row *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(b->samples, a->samples), OP_COMPARE(a->event, b->event),
			   strcmp(a->cause, b->cause));
}

static struct op_error *load_losses(struct loader *loader)
{
	static const struct pp_field fields[] = { PP_FIELD(pp_loss_row, event, U64),
						  PP_FIELD(pp_loss_row, cause, TEXT),
						  PP_FIELD(pp_loss_row, samples, U64),
						  { 0 } };
	struct question question = { .columns = "event, cause, sum(samples)",
				     .rest = "GROUP BY event, cause",
				     .fields = fields,
				     .row = &(struct pp_loss_row){ .event = 0 },
				     .visit = take_loss };

	OP_TRY(ask(loader, &question, PP_TABLE_LOSS_SUMS, &loader->scope.by_sum));
	OP_TRY(ask(loader, &question, PP_TABLE_LOSSES, &loader->scope.by_slice));
	op_vector_sort(&loader->losses, compare_losses);
	OP_TRY(pp_resolver_fetch(&loader->resolver));
	op_vector_for_each(row, &loader->losses) {
		struct op_loss loss = { OP_NONE, row->cause, row->samples };

		if (row->event)
			OP_TRY(pp_resolver_event(&loader->resolver, row->event, &loss.event));
		OP_TRY(op_vector_push(&loader->profile->losses, loss));
	}
	return NULL;
}

static struct op_error *take_moment(void *state, void *row)
{
	return op_vector_push(&((struct loader *)state)->moments, *(struct moment *)row);
}

static size_t count_periods(const struct loader *loader, uint64_t seconds)
{
	size_t count = 0;

	op_vector_for_each(moment, &loader->moments)
		count += moment == loader->moments.items ||
			 moment->second / seconds != moment[-1].second / seconds;
	return count;
}

static int compare_moments(const void *left, const void *right)
{
	return OP_COMPARE(((const struct moment *)left)->second,
			  ((const struct moment *)right)->second);
}

/* Replaces `moments`, with at least one for each hour or each second that has slices. */
static struct op_error *fetch_moments(struct loader *loader, bool hours)
{
	static const struct pp_field fields[] = { PP_FIELD(moment, second, U32),
						  PP_FIELD(moment, start_ns, I64),
						  PP_FIELD(moment, end_ns, I64),
						  { 0 } };
	struct question question = { .columns = "min(second), min(start_ns), max(end_ns)",
				     .rest = hours ? "GROUP BY intDiv(second, 3600)" :
						     "GROUP BY second",
				     .fields = fields,
				     .row = &(struct moment){ 0 },
				     .visit = take_moment };

	loader->moments.count = 0;
	OP_TRY(ask(loader, &question, PP_TABLE_SLICES, &loader->scope.by_slice));
	op_vector_for_each(hour, &loader->scope.hours) {
		const struct pp_sums_row *sums = hours ? hour->sums : NULL;

		if (sums && op_table_find(&loader->scope.origins.chosen, &sums->origin))
			OP_TRY(op_vector_push(&loader->moments,
					      (struct moment){ sums->stamp.second, sums->start_ns,
							       sums->end_ns }));
	}
	op_vector_sort(&loader->moments, compare_moments);
	return NULL;
}

/*
 * Only periods that have slices count, so that a pause between two recordings costs none. Their
 * length does not depend on which sums there are, so neither does the report.
 */
static struct op_error *choose_periods(struct loader *loader, uint64_t *seconds)
{
	uint32_t unit = 1;

	if (loader->scope.hours.count >= FEWEST_WHOLE_PERIODS)
		OP_TRY(fetch_moments(loader, true));
	if (count_periods(loader, PP_SECONDS_PER_DAY) >= FEWEST_WHOLE_PERIODS)
		unit = PP_SECONDS_PER_DAY;
	else if (count_periods(loader, PP_SECONDS_PER_HOUR) >= FEWEST_WHOLE_PERIODS)
		unit = PP_SECONDS_PER_HOUR;
	OP_TRY(pp_scope_plan(&loader->scope, unit));
	if (unit == 1)
		OP_TRY(fetch_moments(loader, false));
	for (*seconds = unit; count_periods(loader, *seconds) > MOST_PERIODS;)
		*seconds += (*seconds / unit / 4 + 1) * unit;
	return NULL;
}

static struct op_error *add_count(struct loader *loader, const struct pp_sum *sum)
{
	struct op_count count;

	OP_TRY(pp_resolver_count(&loader->resolver, sum, &count));
	return op_vector_push(&loader->profile->counts, count);
}

/* What was pushed while we asked may lie in a period that we have not seen, and joins the next. */
static struct op_error *add_periods(struct loader *loader, uint64_t seconds)
{
	struct op_profile *profile = loader->profile;
	struct op_period period = { .run = OP_NONE, .start_ns = INT64_MAX };
	size_t next = 0;

	op_vector_for_each(moment, &loader->moments) {
		bool last = moment + 1 == loader->moments.items + loader->moments.count;
		uint64_t number = moment->second / seconds;

		period.start_ns = OP_MIN(period.start_ns, moment->start_ns);
		period.end_ns = OP_MAX(period.end_ns, moment->end_ns);
		if (!last && moment[1].second / seconds == number)
			continue;
		while (next < loader->sums.count &&
		       (last || loader->sums.items[next].period <= number))
			OP_TRY(add_count(loader, &loader->sums.items[next++]));
		period.counts_end = profile->counts.count;
		OP_TRY(op_vector_push(&profile->periods, period));
		period = (struct op_period){ .run = OP_NONE, .start_ns = INT64_MAX };
	}
	return NULL;
}

static bool ends_period(const struct loader *loader, const struct pp_sum *sum)
{
	return sum + 1 == loader->sums.items + loader->sums.count || sum[1].period != sum->period;
}

static int compare_keys(const void *left, const void *right)
{
	return OP_COMPARE(((const struct pp_keyed_run *)left)->key,
			  ((const struct pp_keyed_run *)right)->key);
}

/* `later` is another origin of the same run. */
static void join_origins(struct op_run *run, const struct op_run *later)
{
	int64_t end_ns = OP_MAX(run->wall_start_ns + run->duration_ns,
				later->wall_start_ns + later->duration_ns);

	run->wall_start_ns = OP_MIN(run->wall_start_ns, later->wall_start_ns);
	run->duration_ns = end_ns - run->wall_start_ns;
	run->finished |= later->finished;
	if (strlen(later->notes) > strlen(run->notes))
		run->notes = later->notes;
}

/* Leaves the profile with the runs of each period of `sums` in turn, and each run once. */
static struct op_error *order_runs_by_period(struct loader *loader)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct pp_keyed_run) all = { 0 };
	struct op_profile *profile = loader->profile;

	for (size_t i = 0; i < profile->runs.count; i++)
		OP_TRY(op_vector_push(&all,
				      (struct pp_keyed_run){ profile->runs.items[i],
							     loader->scope.run_keys.items[i] }));
	op_vector_sort(&all, compare_keys);
	profile->runs.count = 0;
	op_vector_for_each(sum, &loader->sums) {
		if (!ends_period(loader, sum))
			continue;
		OP_TRY(op_vector_push(&loader->first_runs, (uint32_t)profile->runs.count));
		op_vector_for_each(keyed, &all) {
			if (sum->period !=
			    (groups_runs(loader) ? keyed->key % PP_MOST_BATCHES : keyed->key))
				continue;
			if (keyed > all.items && keyed[-1].key == keyed->key)
				join_origins(&profile->runs.items[profile->runs.count - 1],
					     &keyed->run);
			else
				OP_TRY(op_vector_push(&profile->runs, keyed->run));
		}
	}
	return NULL;
}

static struct op_error *add_periods_of_runs(struct loader *loader)
{
	struct op_profile *profile = loader->profile;
	struct pp_time_span span = pp_recorded_span(profile);

	loader->session->periods_are_sessions = true;
	op_vector_for_each(sum, &loader->sums) {
		size_t number = profile->periods.count;
		uint32_t run = number < loader->first_runs.count ?
				       loader->first_runs.items[number] :
				       OP_NONE;

		OP_TRY(add_count(loader, sum));
		if (ends_period(loader, sum))
			OP_TRY(op_vector_push(
				&profile->periods,
				(struct op_period){ run, span.start_ns, span.end_ns,
						    .counts_end = profile->counts.count }));
	}
	return NULL;
}

static struct op_error *add_counts(struct loader *loader)
{
	op_vector_for_each(sum, &loader->sums)
		OP_TRY(add_count(loader, sum));
	return NULL;
}

/*
 * Stacks and periods multiply a result, so they are fetched only for the addresses that the terms
 * select. The others stay as flat counts, from which an error can tell what there is.
 */
static struct op_error *select_addresses(struct loader *loader, bool threads)
{
	struct op_profile *profile = loader->profile;
	OP_SCOPED(pp_selector_deinit) struct pp_selector selector = { 0 };
	size_t kept = 0;

	OP_TRY(fetch_sums(loader, (struct grouping){ .threads = threads }));
	OP_TRY(add_counts(loader));
	OP_TRY(pp_selector_init(&selector, profile, &loader->query->filter, loader->spec));
	loader->addresses = PP_KEYS_INIT;
	for (size_t i = 0; i < loader->sums.count; i++) {
		const struct pp_sum *sum = &loader->sums.items[i];
		bool selected;

		OP_TRY(pp_selector_test(&selector, &profile->counts.items[i], &selected));
		if (!selected)
			profile->counts.items[kept++] = profile->counts.items[i];
		else if (!op_table_insert(&loader->addresses,
					  &(uint64_t){ sum->program + sum->frame + sum->thread },
					  NULL))
			return op_error_no_memory();
	}
	profile->counts.count = kept;
	return NULL;
}

static bool has_terms(const struct pp_spec *spec, enum pp_tag first, enum pp_tag end)
{
	while (first < end && !spec->terms[first].values.count)
		first++;
	return first < end;
}

static bool needs_threads(const struct loader *loader)
{
	unsigned int merge = loader->query->layout.merge;
	uint32_t separation = 0;

	op_vector_for_each(run, &loader->profile->runs)
		separation |= run->separation;
	return loader->query->detail.contexts || loader->query->detail.tasks ||
	       has_terms(loader->spec, PP_TAG_TGID, PP_TAGS) ||
	       ((separation & OP_SEPARATE_THREAD) && !(merge & PP_MERGE_TGID)) ||
	       ((separation & OP_SEPARATE_CPU) && !(merge & PP_MERGE_CPU));
}

/* Noise is what differs between sessions, or over time if only one session is selected. */
static struct op_error *load_periods(struct loader *loader, struct grouping grouping)
{
	const struct pp_query *query = loader->query;

	if (query->timeline.counts_runs ? loader->profile->runs.count > 1 :
					  loader->scope.many_sessions && !query->timeline.shown) {
		grouping.runs = true;
		OP_TRY(fetch_sums(loader, grouping));
		if (query->timeline.counts_runs && loader->sums.count)
			OP_TRY(order_runs_by_period(loader));
		if (loader->sums.count && !query->timeline.shown &&
		    loader->sums.items->period != loader->sums.items[loader->sums.count - 1].period)
			return add_periods_of_runs(loader);
	}
	OP_TRY(choose_periods(loader, &grouping.seconds));
	OP_TRY(fetch_sums(loader, grouping));
	return add_periods(loader, grouping.seconds);
}

static struct op_error *load_counts(struct loader *loader)
{
	struct grouping grouping = { .threads = needs_threads(loader),
				     .callers = loader->query->detail.depth == PP_DEPTH_STACKS };

	if ((grouping.callers || loader->query->timeline.wanted) &&
	    has_terms(loader->spec, PP_TAG_IMAGE, PP_TAGS)) {
		OP_TRY(select_addresses(loader, grouping.threads));
		if (!loader->addresses.count)
			return NULL;
	}
	if (loader->query->timeline.wanted)
		return load_periods(loader, grouping);
	OP_TRY(fetch_sums(loader, grouping));
	return add_counts(loader);
}

static struct op_error *load(struct loader *loader)
{
	OP_TRY(pp_server_check(&loader->server));
	if (!loader->server.has_sums)
		cli_note(
			"%s has schema 1, in which long ranges are slow; upgrade it with 'opexport --init-fleet' for each server",
			loader->server.access.url);
	OP_TRY(pp_scope_init(&loader->scope, &loader->server, loader->spec, loader->profile));
	OP_TRY(pp_resolver_init(&loader->resolver, &loader->server, loader->profile));
	OP_TRY(load_counts(loader));
	return load_losses(loader);
}

struct op_error *pp_fleet_load(const struct pp_loader *base, const struct pp_query *query,
			       struct pp_spec *spec, struct pp_sessions *sessions)
{
	const struct pp_fleet_loader *fleet =
		OP_CONTAINER_OF(base, const struct pp_fleet_loader, loader);
	OP_SCOPED(loader_deinit) struct loader loader = { .query = query, .spec = spec };

	if (spec->terms[PP_TAG_ARCHIVE].values.count || query->filter.last_ns)
		return op_error_create(
			OP_ERROR_INVALID,
			"archive: and --live are for this machine's sessions, and do not go with --fleet");
	OP_TRY(pp_server_init(&loader.server, &fleet->options));
	OP_TRY(op_vector_push(&sessions->all, (struct pp_session){ .remote = true }));

	struct pp_session *session = loader.session = sessions->all.items;

	session->folder = strdup(loader.server.access.url);
	/* Its copies of images serve for lines and code, if it has those of the same builds. */
	session->directory =
		strdup(query->session_dir ? query->session_dir : OP_SYSTEM_SESSION_DIR);
	session->profile = loader.profile = calloc(1, sizeof(*loader.profile));
	if (!session->folder || !session->directory || !session->profile)
		return op_error_no_memory();
	session->profile->uuid = "";
	pp_progress_begin("asking", session->folder);

	struct op_error *error = load(&loader);

	pp_progress_end();
	return error;
}
