// SPDX-License-Identifier: GPL-2.0-or-later
/* Turns slices of a session into rows for the fleet's tables. */

#include <inttypes.h>

#include "libop/base/clock.h"
#include "pp/fleet/server.h"

#define HOST_LABEL "host="
/* Each query expands a slice's sequence numbers, so a damaged range would stop all reports. */
#define MOST_MERGED 1000000

/* What the session's numbers became. A key is 0 until it is needed. */
struct stack_keys {
	uint64_t key;
	uint32_t root;
	bool has_row;
};

struct program_keys {
	uint32_t event;
	uint32_t context;
	uint32_t root;
	uint32_t unused;
	uint64_t program;
	uint64_t thread;
};

typedef OP_VECTOR(struct pp_sample_row) sample_rows;

struct encoder {
	struct pp_batch *batch;
	const struct op_profile *profile;
	uint16_t day;
	/* The stamp of the rows that are summed over the batch. */
	struct pp_stamp stamp;
	uint64_t *images;
	uint64_t *frames;
	uint64_t *names;
	struct stack_keys *stacks;
	struct op_table programs;
	OP_VECTOR(uint32_t) path;
	OP_VECTOR(uint64_t) words;
	sample_rows samples, functions, sums;
	struct op_buffer bytes;
};

static void encoder_deinit(struct encoder *encoder)
{
	free(encoder->images);
	free(encoder->frames);
	free(encoder->names);
	free(encoder->stacks);
	op_table_deinit(&encoder->programs);
	op_vector_deinit(&encoder->path);
	op_vector_deinit(&encoder->words);
	op_vector_deinit(&encoder->samples);
	op_vector_deinit(&encoder->functions);
	op_vector_deinit(&encoder->sums);
	op_buffer_deinit(&encoder->bytes);
}

void pp_batch_deinit(struct pp_batch *batch)
{
	for (enum pp_table table = 0; table < PP_TABLES; table++)
		op_buffer_deinit(&batch->rows[table]);
}

uint16_t pp_day_of(int64_t time_ns)
{
	return (uint16_t)(time_ns / OP_NS_PER_SECOND / PP_SECONDS_PER_DAY);
}

struct op_error *pp_run_key(const struct op_profile *profile, uint32_t run, uint64_t *key)
{
	const struct op_run *stored = &profile->runs.items[run];
	OP_AUTO_FREE char *text = op_text_format("%s %" PRIu32 " %" PRId64 " %s", profile->uuid,
						 run, stored->wall_start_ns, stored->boot_id);

	if (!text)
		return op_error_no_memory();
	*key = pp_content_key(text, strlen(text));
	return NULL;
}

/* Sets the row's key to a hash of its fields, which lack key and day so far, and of `scope`. */
static struct op_error *derive_key(struct encoder *encoder, enum pp_table table,
				   struct pp_entry *row, const char *scope)
{
	op_buffer_truncate(&encoder->bytes, 0);
	pp_record_encode(pp_tables[table].fields, row, &encoder->bytes);
	op_buffer_append_text(&encoder->bytes, scope);
	OP_TRY(op_buffer_check(&encoder->bytes));
	row->key = pp_content_key(encoder->bytes.bytes, encoder->bytes.size);
	return NULL;
}

/* Each dictionary row is sent once a day, which tells the server that it is still in use. */
static struct op_error *add_entry(struct encoder *encoder, enum pp_table table,
				  struct pp_entry *row)
{
	struct op_buffer *rows = &encoder->batch->rows[table];
	size_t start = rows->size;
	bool added;

	row->day = encoder->day;
	pp_record_encode(pp_tables[table].fields, row, rows);
	OP_TRY(op_buffer_check(rows));

	uint64_t mark = op_hash_bytes(rows->bytes + start, rows->size - start);

	if (!op_table_insert(encoder->batch->sent, &mark, &added))
		return op_error_no_memory();
	if (!added)
		op_buffer_truncate(rows, start);
	return NULL;
}

static struct op_error *add_whole(struct encoder *encoder, enum pp_table table,
				  struct pp_entry *row, uint64_t *key)
{
	OP_TRY(derive_key(encoder, table, row, ""));
	*key = row->key;
	return add_entry(encoder, table, row);
}

/* Code without an identity, such as a JIT's, is not known to be the same anywhere else. */
static struct op_error *add_image(struct encoder *encoder, uint32_t number, uint64_t *key)
{
	const struct op_stored_image *image = &encoder->profile->images.items[number];
	struct pp_image_row row = { .kind = image->kind, .image = *image };
	bool shared = *image->identity || image->kind == OP_IMAGE_UNKNOWN ||
		      image->kind == OP_IMAGE_HYPERVISOR;

	*key = encoder->images[number];
	if (*key)
		return NULL;

	OP_AUTO_FREE uint64_t *words = calloc((size_t)3 * image->segment_count + 1, sizeof(*words));

	if (!words)
		return op_error_no_memory();
	for (uint32_t i = 0; i < image->segment_count; i++) {
		words[row.segments.count++] = image->segments[i].offset;
		words[row.segments.count++] = image->segments[i].size;
		words[row.segments.count++] = image->segments[i].address;
	}
	row.segments.items = words;
	if (shared) {
		row.image.mtime_ns = 0;
		row.image.size = 0;
	}
	OP_TRY(derive_key(encoder, PP_TABLE_IMAGES, &row.entry,
			  shared ? "" : encoder->profile->uuid));
	row.image = *image;
	*key = encoder->images[number] = row.entry.key;
	return add_entry(encoder, PP_TABLE_IMAGES, &row.entry);
}

static struct op_error *add_frame(struct encoder *encoder, uint32_t number)
{
	const struct op_profile *profile = encoder->profile;
	struct pp_frame_row row = { .offset = profile->frames.items[number].offset };
	uint32_t name = profile->frame_names.items[number];

	if (encoder->frames[number])
		return NULL;
	OP_TRY(add_image(encoder, profile->frames.items[number].image, &row.image));
	if (name != OP_NONE) {
		struct pp_symbol_row symbol = { .name = profile->names.items[name] };

		OP_TRY(add_whole(encoder, PP_TABLE_SYMBOLS, &symbol.entry, &row.symbol));
	}
	encoder->frames[number] = row.entry.key = pp_pair_key(row.image, row.offset);
	return add_entry(encoder, PP_TABLE_FRAMES, &row.entry);
}

/* Replaces a frame's key with that of a frame for all of its function, if it has a name yet. */
static struct op_error *add_function(struct encoder *encoder, uint32_t frame, uint64_t *key)
{
	uint32_t name = encoder->profile->frame_names.items[frame];

	if (name == OP_NONE)
		return NULL;
	if (!encoder->names[name]) {
		struct pp_symbol_row symbol = { .name = encoder->profile->names.items[name] };
		struct pp_frame_row row = { .offset = symbol.name.offset };

		OP_TRY(add_image(encoder, symbol.name.image, &row.image));
		OP_TRY(add_whole(encoder, PP_TABLE_SYMBOLS, &symbol.entry, &row.symbol));
		OP_TRY(add_whole(encoder, PP_TABLE_FRAMES, &row.entry, &encoder->names[name]));
	}
	*key = encoder->names[name];
	return NULL;
}

/* A stack's key chains its caller's with its own frame's. The roots have the key 0. */
static struct op_error *add_callers(struct encoder *encoder, uint32_t number)
{
	const struct op_stack *stored = encoder->profile->stacks.items;
	struct stack_keys *keys = encoder->stacks;

	if (number < OP_STACK_ROOTS || keys[number].has_row)
		return NULL;
	keys[number].has_row = true;
	encoder->words.count = 0;
	for (uint32_t at = number; at >= OP_STACK_ROOTS; at = stored[at].parent)
		OP_TRY(op_vector_push(&encoder->path, at));
	while (encoder->path.count) {
		uint32_t at = encoder->path.items[--encoder->path.count];
		const struct stack_keys *caller = &keys[stored[at].parent];

		OP_TRY(add_frame(encoder, stored[at].frame));
		OP_TRY(op_vector_push(&encoder->words, encoder->frames[stored[at].frame]));
		if (!keys[at].key)
			keys[at].key = pp_pair_key(caller->key, encoder->frames[stored[at].frame]);
		keys[at].root = caller->root;
	}

	struct pp_stack_row row = { { .key = keys[number].key },
				    { encoder->words.items, encoder->words.count } };

	return add_entry(encoder, PP_TABLE_STACKS, &row.entry);
}

static struct op_error *add_event(struct encoder *encoder, uint32_t number, uint64_t *key)
{
	struct pp_event_row row = { .event = encoder->profile->events.items[number] };

	return add_whole(encoder, PP_TABLE_EVENTS, &row.entry, key);
}

static struct op_error *add_program(struct encoder *encoder, struct program_keys *keys)
{
	struct pp_thread_row thread = { .context =
						encoder->profile->contexts.items[keys->context] };
	struct pp_program_row program = { .root = keys->root };

	OP_TRY(add_event(encoder, keys->event, &program.event));
	OP_TRY(add_image(encoder, thread.context.application, &program.application));
	OP_TRY(add_whole(encoder, PP_TABLE_THREADS, &thread.entry, &keys->thread));
	return add_whole(encoder, PP_TABLE_PROGRAMS, &program.entry, &keys->program);
}

static struct op_error *add_count(struct encoder *encoder, struct pp_stamp stamp,
				  const struct op_count *count)
{
	struct op_stack stack = encoder->profile->stacks.items[count->stack];

	OP_TRY(add_callers(encoder, stack.parent));
	OP_TRY(add_frame(encoder, stack.frame));

	struct program_keys wanted = { .event = count->event,
				       .context = count->context,
				       .root = encoder->stacks[stack.parent].root };
	struct program_keys *keys = op_table_insert(&encoder->programs, &wanted, NULL);

	if (!keys)
		return op_error_no_memory();
	if (!keys->program)
		OP_TRY(add_program(encoder, keys));

	struct pp_sample_row row = { .stamp = stamp,
				     .program = keys->program,
				     .thread = keys->thread,
				     .frame = encoder->frames[stack.frame],
				     .callers = encoder->stacks[stack.parent].key,
				     .samples = count->samples,
				     .weight = count->weight };

	OP_TRY(op_vector_push(&encoder->samples, row));
	row.callers = 0;
	OP_TRY(add_function(encoder, stack.frame, &row.frame));
	OP_TRY(op_vector_push(&encoder->functions, row));
	if (stamp.slice == encoder->stamp.slice)
		return NULL;
	row.stamp = encoder->stamp;
	row.summed = true;
	return op_vector_push(&encoder->sums, row);
}

static struct op_error *add_loss(struct encoder *encoder, struct pp_stamp stamp,
				 const struct op_loss *loss)
{
	struct pp_loss_row row = { stamp, 0, loss->cause, loss->samples };

	if (loss->event != OP_NONE)
		OP_TRY(add_event(encoder, loss->event, &row.event));
	pp_record_encode(pp_tables[PP_TABLE_LOSSES].fields, &row,
			 &encoder->batch->rows[PP_TABLE_LOSSES]);
	return NULL;
}

static struct op_error *add_origin(struct encoder *encoder, uint32_t run, uint64_t *key)
{
	const struct op_run *stored = &encoder->profile->runs.items[run];
	OP_SCOPED(pp_list_deinit) struct pp_list labels = { 0 };
	OP_AUTO_FREE char *own_host = op_text_format(HOST_LABEL "%s", stored->host);
	struct pp_origin_row row = { .run_key = encoder->stamp.run,
				     .session = encoder->batch->name,
				     .uuid = encoder->profile->uuid,
				     .run = *stored };

	op_vector_for_each(label, &encoder->batch->labels->words) {
		if (op_text_after(*label, HOST_LABEL))
			row.run.host = op_text_after(*label, HOST_LABEL);
		OP_TRY(pp_list_add(&labels, *label));
	}
	if (row.run.host == stored->host)
		OP_TRY(own_host ? pp_list_add(&labels, own_host) : op_error_no_memory());
	pp_list_sort(&labels);
	row.labels = (struct pp_texts){ labels.words.items, labels.words.count };
	row.run.notes = "";
	row.run.finished = false;
	OP_TRY(derive_key(encoder, PP_TABLE_ORIGINS, &row.entry, ""));
	row.run.notes = stored->notes;
	row.run.finished = stored->finished;
	*key = row.entry.key;
	return add_entry(encoder, PP_TABLE_ORIGINS, &row.entry);
}

/* Slices that list their keys in one order compress better, on the way and on the server. */
static int compare_samples(const void *left, const void *right)
{
	const struct pp_sample_row *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(a->program, b->program), OP_COMPARE(a->thread, b->thread),
			   OP_COMPARE(a->callers, b->callers), OP_COMPARE(a->frame, b->frame));
}

static void flush(sample_rows *pending, enum pp_table table, struct op_buffer rows[PP_TABLES])
{
	op_vector_sort(pending, compare_samples);
	op_vector_for_each(row, pending) {
		if (row + 1 < pending->items + pending->count && !compare_samples(row, row + 1)) {
			row[1].samples += row->samples;
			row[1].weight += row->weight;
		} else {
			pp_record_encode(pp_tables[table].fields, row, &rows[table]);
		}
	}
	pending->count = 0;
}

static struct op_error *add_slice(struct encoder *encoder, struct pp_slice_row row,
				  const struct op_backlog_slice *slice,
				  const struct op_backlog_slice *previous)
{
	struct op_buffer *rows = encoder->batch->rows;

	if (slice->last_sequence - slice->first_sequence >= MOST_MERGED)
		return op_error_create(
			OP_ERROR_INVALID,
			"the session %s is damaged: a slice claims to be merged from %" PRId64
			" others; leave it out with session-exclude:",
			encoder->batch->name, slice->last_sequence - slice->first_sequence + 1);
	row.stamp.second = (uint32_t)(slice->start_ns / OP_NS_PER_SECOND);
	row.first_sequence = slice->first_sequence;
	row.last_sequence = slice->last_sequence;
	row.start_ns = slice->start_ns;
	row.end_ns = slice->end_ns;
	for (size_t i = previous->counts_end; i < slice->counts_end; i++)
		OP_TRY(add_count(encoder, row.stamp, &encoder->profile->counts.items[i]));
	flush(&encoder->samples, PP_TABLE_SAMPLES, rows);
	flush(&encoder->functions, PP_TABLE_FUNCTIONS, rows);
	for (size_t i = previous->losses_end; i < slice->losses_end; i++)
		OP_TRY(add_loss(encoder, row.stamp, &encoder->profile->losses.items[i]));
	pp_record_encode(pp_tables[PP_TABLE_SLICES].fields, &row, &rows[PP_TABLE_SLICES]);
	return NULL;
}

static struct op_error *add_slices(struct encoder *encoder, const struct op_backlog *backlog)
{
	const struct op_backlog_slice *first = backlog->slices.items;
	const struct op_backlog_slice *previous = &(struct op_backlog_slice){ 0 };
	struct pp_stamp *stamp = &encoder->stamp;

	stamp->day = encoder->day;
	stamp->second = (uint32_t)(first->start_ns / OP_NS_PER_SECOND);
	OP_TRY(pp_run_key(encoder->profile, first->run, &stamp->run));
	OP_TRY(pp_random_key(&stamp->slice));

	struct pp_slice_row row = { .stamp = *stamp,
				    .batch = stamp->slice,
				    .batch_size = (uint32_t)backlog->slices.count };

	OP_TRY(add_origin(encoder, first->run, &row.origin));
	op_vector_for_each(slice, &backlog->slices) {
		row.stamp.slice += row.batch_size > 1;
		OP_TRY(add_slice(encoder, row, slice, previous));
		previous = slice;
	}
	flush(&encoder->sums, PP_TABLE_FUNCTIONS, encoder->batch->rows);
	return NULL;
}

/* A runtime may name its code only as it exits, long after the samples were sent. */
static struct op_error *add_late_names(struct encoder *encoder)
{
	const struct op_profile *profile = encoder->profile;

	for (uint32_t i = 0; i < profile->frames.count; i++) {
		if (profile->frame_names.items[i] != OP_NONE &&
		    profile->images.items[profile->frames.items[i].image].kind ==
			    OP_IMAGE_ANONYMOUS)
			OP_TRY(add_frame(encoder, i));
	}
	return NULL;
}

struct op_error *pp_batch_encode(struct pp_batch *batch)
{
	const struct op_backlog *backlog = batch->backlog;
	const struct op_profile *profile = backlog->profile;
	OP_SCOPED(encoder_deinit)
	struct encoder encoder = {
		.batch = batch,
		.profile = profile,
		.day = pp_day_of(backlog->slices.count ? backlog->slices.items->start_ns :
							 op_clock_ns(CLOCK_REALTIME)),
		.images = calloc(profile->images.count + 1, sizeof(uint64_t)),
		.frames = calloc(profile->frames.count + 1, sizeof(uint64_t)),
		.names = calloc(profile->names.count + 1, sizeof(uint64_t)),
		.stacks = calloc(profile->stacks.count + OP_STACK_ROOTS, sizeof(struct stack_keys)),
		.programs = OP_TABLE_INIT(struct program_keys, program),
	};

	if (!encoder.images || !encoder.frames || !encoder.names || !encoder.stacks)
		return op_error_no_memory();
	for (uint32_t root = 0; root < OP_STACK_ROOTS; root++)
		encoder.stacks[root].root = root;
	if (backlog->slices.count)
		OP_TRY(add_slices(&encoder, backlog));
	return add_late_names(&encoder);
}
