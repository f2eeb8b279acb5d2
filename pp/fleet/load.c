// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/fleet/load.h"

#include <inttypes.h>

#include "libop/store/layout.h"
#include "pp/fleet/resolver.h"
#include "pp/fleet/scope.h"
#include "pp/model/select.h"
#include "pp/progress.h"

/* Each period can repeat the whole result, so there are fewer than a local time line has. */
#define MOST_PERIODS 60

/* What the sums are kept apart by, beside program and frame. */
struct grouping {
	bool threads;
	bool callers;
	/* The length of a period, or 0 for none. */
	uint64_t seconds;
};

/* All the slices that start in one second. */
struct moment {
	uint32_t second;
	int64_t start_ns;
	int64_t end_ns;
};

/* A sampled address that the specification selects. */
struct address {
	uint64_t program;
	uint64_t frame;
	uint64_t thread;
};

struct loader {
	const struct pp_query *query;
	struct pp_spec *spec;
	struct op_profile *profile;
	struct pp_server server;
	struct pp_scope scope;
	struct pp_resolver resolver;
	OP_VECTOR(struct pp_sum) sums;
	OP_VECTOR(struct pp_loss_row) losses;
	OP_VECTOR(struct moment) moments;
	struct op_table addresses;
};

static void loader_deinit(struct loader *loader)
{
	op_table_deinit(&loader->addresses);
	op_vector_deinit(&loader->moments);
	op_vector_deinit(&loader->losses);
	op_vector_deinit(&loader->sums);
	pp_resolver_deinit(&loader->resolver);
	pp_scope_deinit(&loader->scope);
	pp_server_deinit(&loader->server);
}

/* "SELECT COLUMNS FROM TABLE WHERE the scope REST". */
static struct op_error *ask(struct loader *loader, struct pp_selection *selection,
			    const char *columns, enum pp_table table, const char *rest)
{
	selection->arena = &loader->profile->arena;
	selection->state = loader;
	return pp_server_select(&loader->server, selection, "SELECT %s FROM `%s`.%s%s WHERE %s %s",
				columns, loader->server.access.database, pp_tables[table].name,
				loader->server.suffix, loader->scope.condition.bytes, rest);
}

static struct op_error *take_sum(void *state, void *row)
{
	struct loader *loader = state;

	OP_TRY(pp_resolver_want_sum(&loader->resolver, row));
	return op_vector_push(&loader->sums, *(struct pp_sum *)row);
}

/* Replaces `sums`, with those of `addresses` if there are any. */
static struct op_error *fetch_sums(struct loader *loader, struct grouping grouping)
{
	struct pp_field fields[8] = { PP_FIELD(pp_sum, program, U64),
				      PP_FIELD(pp_sum, frame, U64) };
	struct pp_field *next = &fields[2];
	enum pp_table table =
		loader->query->whole_functions ? PP_TABLE_FUNCTIONS : PP_TABLE_SAMPLES;
	struct pp_key_set addresses = { 0 };
	OP_AUTO_BUFFER struct op_buffer columns = { 0 };
	OP_AUTO_BUFFER struct op_buffer rest = { 0 };

	if (grouping.threads)
		*next++ = (struct pp_field)PP_FIELD(pp_sum, thread, U64);
	if (loader->addresses.count) {
		addresses = (struct pp_key_set){ "addresses",
						 grouping.threads ? "a UInt64, b UInt64, c UInt64" :
								    "a UInt64, b UInt64",
						 &loader->addresses };
		op_buffer_printf(&rest, "AND (program, frame%s) IN addresses ",
				 grouping.threads ? ", thread" : "");
	}
	if (grouping.callers)
		*next++ = (struct pp_field)PP_FIELD(pp_sum, callers, U64);
	pp_record_describe(fields, false, &columns);
	op_buffer_printf(&rest, "GROUP BY %s", op_buffer_text(&columns));
	if (grouping.seconds) {
		*next++ = (struct pp_field)PP_FIELD(pp_sum, period, U64);
		op_buffer_printf(&columns, ", toUInt64(intDiv(second, %" PRIu64 ")) AS period",
				 grouping.seconds);
		op_buffer_append_text(&rest, ", period");
	}
	*next++ = (struct pp_field)PP_FIELD(pp_sum, samples, U64);
	*next = (struct pp_field)PP_FIELD(pp_sum, weight, U64);
	op_buffer_append_text(&columns, ", sum(samples), sum(weight)");
	OP_TRY(op_error_first(op_buffer_check(&columns), op_buffer_check(&rest)));

	struct pp_selection selection = pp_scope_selection(&loader->scope, addresses);

	selection.fields = fields;
	selection.row = &(struct pp_sum){ 0 };
	selection.visit = take_sum;
	loader->sums.count = 0;
	OP_TRY(ask(loader, &selection, columns.bytes, table, rest.bytes));
	return pp_resolver_fetch(&loader->resolver);
}

static struct op_error *take_loss(void *state, void *row)
{
	struct loader *loader = state;
	const struct pp_loss_row *loss = row;

	OP_TRY(pp_resolver_want(&loader->resolver, PP_TABLE_EVENTS, loss->event));
	return op_vector_push(&loader->losses, *loss);
}

static struct op_error *load_losses(struct loader *loader)
{
	static const struct pp_field fields[] = { PP_FIELD(pp_loss_row, event, U64),
						  PP_FIELD(pp_loss_row, cause, TEXT),
						  PP_FIELD(pp_loss_row, samples, U64),
						  { 0 } };
	struct pp_selection selection =
		pp_scope_selection(&loader->scope, (struct pp_key_set){ 0 });

	selection.fields = fields;
	selection.row = &(struct pp_loss_row){ 0 };
	selection.visit = take_loss;
	OP_TRY(ask(loader, &selection, "event, cause, sum(samples) AS lost", PP_TABLE_LOSSES,
		   "GROUP BY event, cause ORDER BY lost DESC"));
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

/* Only periods that have slices count, so that a pause between two recordings costs none. */
static struct op_error *choose_periods(struct loader *loader, uint64_t *seconds)
{
	static const struct pp_field fields[] = { PP_FIELD(moment, second, U32),
						  PP_FIELD(moment, start_ns, I64),
						  PP_FIELD(moment, end_ns, I64),
						  { 0 } };
	struct pp_selection selection =
		pp_scope_selection(&loader->scope, (struct pp_key_set){ 0 });

	selection.fields = fields;
	selection.row = &(struct moment){ 0 };
	selection.visit = take_moment;
	OP_TRY(ask(loader, &selection, "second, min(start_ns), max(end_ns)", PP_TABLE_SLICES,
		   "GROUP BY second ORDER BY second"));
	for (*seconds = 1; count_periods(loader, *seconds) > MOST_PERIODS;)
		*seconds += *seconds / 4 + 1;
	return NULL;
}

static int compare_sums(const void *left, const void *right)
{
	return OP_COMPARE(((const struct pp_sum *)left)->period,
			  ((const struct pp_sum *)right)->period);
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
	struct op_period period = { OP_NONE, INT64_MAX, 0, 0 };
	size_t next = 0;

	op_vector_sort(&loader->sums, compare_sums);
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
		period = (struct op_period){ OP_NONE, INT64_MAX, 0, 0 };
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
	OP_TRY(pp_selector_init(&selector, profile, loader->query, loader->spec));
	loader->addresses =
		threads ? OP_TABLE_INIT_SET(struct address) : OP_TABLE_INIT(struct address, thread);
	for (size_t i = 0; i < loader->sums.count; i++) {
		const struct pp_sum *sum = &loader->sums.items[i];
		bool selected;

		OP_TRY(pp_selector_test(&selector, &profile->counts.items[i], &selected));
		if (!selected)
			profile->counts.items[kept++] = profile->counts.items[i];
		else if (!op_table_insert(
				 &loader->addresses,
				 &(struct address){ sum->program, sum->frame, sum->thread }, NULL))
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
	unsigned int merge = loader->query->merge;
	uint32_t separation = 0;

	op_vector_for_each(run, &loader->profile->runs)
		separation |= run->separation;
	return loader->query->contexts || has_terms(loader->spec, PP_TAG_TGID, PP_TAGS) ||
	       ((separation & OP_SEPARATE_THREAD) && !(merge & PP_MERGE_TGID)) ||
	       ((separation & OP_SEPARATE_CPU) && !(merge & PP_MERGE_CPU));
}

static struct op_error *load_counts(struct loader *loader)
{
	struct grouping grouping = { needs_threads(loader), loader->query->depth == PP_DEPTH_STACKS,
				     0 };

	if (loader->query->timeline)
		OP_TRY(choose_periods(loader, &grouping.seconds));
	if ((grouping.callers || grouping.seconds) &&
	    has_terms(loader->spec, PP_TAG_IMAGE, PP_TAGS)) {
		OP_TRY(select_addresses(loader, grouping.threads));
		if (!loader->addresses.count)
			return NULL;
	}
	OP_TRY(fetch_sums(loader, grouping));
	return grouping.seconds ? add_periods(loader, grouping.seconds) : add_counts(loader);
}

static struct op_error *load(struct loader *loader)
{
	OP_TRY(pp_server_check(&loader->server));
	OP_TRY(pp_scope_init(&loader->scope, &loader->server, loader->spec, loader->profile));
	OP_TRY(pp_resolver_init(&loader->resolver, &loader->server, loader->profile));
	OP_TRY(load_counts(loader));
	return load_losses(loader);
}

struct op_error *pp_fleet_load(struct pp_sessions *sessions, const struct pp_query *query,
			       struct pp_spec *spec)
{
	OP_SCOPED(loader_deinit) struct loader loader = { .query = query, .spec = spec };

	if (spec->terms[PP_TAG_ARCHIVE].values.count || query->last_ns)
		return op_error_create(
			OP_ERROR_INVALID,
			"archive: and --live are for this machine's sessions, and do not go with --fleet");
	OP_TRY(pp_server_init(&loader.server, &query->fleet));
	OP_TRY(op_vector_push(&sessions->all, (struct pp_session){ 0 }));

	struct pp_session *session = sessions->all.items;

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
