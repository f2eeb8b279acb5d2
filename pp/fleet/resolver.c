// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/fleet/query.h"

/* What a key became in the profile. `scope` is what else that depends on, or 0. */
struct number {
	uint64_t table;
	uint64_t key;
	uint64_t scope;
	uint32_t number;
};

struct fetching {
	struct pp_resolver *resolver;
	enum pp_table table;
};

struct op_error *pp_resolver_init(struct pp_resolver *resolver, struct pp_server *server,
				  struct op_profile *profile)
{
	resolver->server = server;
	resolver->profile = profile;
	resolver->numbers = OP_TABLE_INIT(struct number, number);
	resolver->stacks = OP_TABLE_INIT_SET(struct op_stack);
	for (enum pp_table table = 0; table < PP_DICTIONARIES; table++) {
		resolver->rows[table] = (struct op_table){ .entry_size = pp_tables[table].row_size,
							   .key_size = sizeof(uint64_t) };
		resolver->wanted[table] = PP_KEYS_INIT;
	}
	for (uint32_t root = 0; root < OP_STACK_ROOTS; root++)
		OP_TRY(op_vector_push(&profile->stacks, (struct op_stack){ OP_NONE, OP_NONE }));
	return NULL;
}

void pp_resolver_deinit(struct pp_resolver *resolver)
{
	for (enum pp_table table = 0; table < PP_DICTIONARIES; table++) {
		op_table_deinit(&resolver->rows[table]);
		op_table_deinit(&resolver->wanted[table]);
	}
	op_table_deinit(&resolver->numbers);
	op_table_deinit(&resolver->stacks);
}

struct op_error *pp_resolver_want(struct pp_resolver *resolver, enum pp_table table, uint64_t key)
{
	if (!key || op_table_find(&resolver->rows[table], &key))
		return NULL;
	return op_table_insert(&resolver->wanted[table], &key, NULL) ? NULL : op_error_no_memory();
}

struct op_error *pp_resolver_want_sum(struct pp_resolver *resolver, const struct pp_sum *sum)
{
	OP_TRY(pp_resolver_want(resolver, PP_TABLE_PROGRAMS, sum->program));
	OP_TRY(pp_resolver_want(resolver, PP_TABLE_THREADS, sum->thread));
	OP_TRY(pp_resolver_want(resolver, PP_TABLE_STACKS, sum->callers));
	return pp_resolver_want(resolver, PP_TABLE_FRAMES, sum->frame);
}

static struct op_error *want_references(struct pp_resolver *resolver, enum pp_table table,
					const void *row)
{
	const struct pp_program_row *program = row;
	const struct pp_stack_row *stack = row;
	const struct pp_frame_row *frame = row;

	switch (table) {
	case PP_TABLE_PROGRAMS:
		OP_TRY(pp_resolver_want(resolver, PP_TABLE_EVENTS, program->event));
		return pp_resolver_want(resolver, PP_TABLE_IMAGES, program->application);
	case PP_TABLE_STACKS:
		for (size_t i = 0; i < stack->frames.count; i++)
			OP_TRY(pp_resolver_want(resolver, PP_TABLE_FRAMES, stack->frames.items[i]));
		return NULL;
	case PP_TABLE_FRAMES:
		OP_TRY(pp_resolver_want(resolver, PP_TABLE_IMAGES, frame->image));
		return pp_resolver_want(resolver, PP_TABLE_SYMBOLS, frame->symbol);
	default:
		return NULL;
	}
}

/* Machines may name one frame differently. The highest key wins, so any name beats none. */
static struct op_error *take_row(void *state, void *row)
{
	const struct fetching *fetching = state;
	struct op_table *rows = &fetching->resolver->rows[fetching->table];
	bool added;
	void *known = op_table_insert(rows, row, &added);

	if (!known)
		return op_error_no_memory();
	if (!added &&
	    (fetching->table != PP_TABLE_FRAMES ||
	     ((struct pp_frame_row *)row)->symbol <= ((struct pp_frame_row *)known)->symbol))
		return NULL;
	memcpy(known, row, rows->entry_size);
	return want_references(fetching->resolver, fetching->table, row);
}

/* A row refers only to earlier tables. */
struct op_error *pp_resolver_fetch(struct pp_resolver *resolver)
{
	for (enum pp_table table = PP_DICTIONARIES; table-- > 0;) {
		if (!resolver->wanted[table].count)
			continue;

		OP_AUTO_FREE void *row = calloc(1, pp_tables[table].row_size);
		struct pp_selection selection = { .sets = { { "wanted",
							      &resolver->wanted[table] } },
						  .row = row,
						  .arena = &resolver->profile->arena,
						  .visit = take_row,
						  .state = &(struct fetching){ resolver, table } };

		OP_TRY(row ? pp_server_read(resolver->server, table, "key IN wanted", selection) :
			     op_error_no_memory());
		op_table_deinit(&resolver->wanted[table]);
	}
	return NULL;
}

static struct op_error *damaged(const struct pp_resolver *resolver, enum pp_table table)
{
	return op_error_create(
		OP_ERROR_INVALID,
		"the table %s at %s lacks a sound row for some samples; check that no row policy hides it from this account, or leave those samples out with time:",
		pp_tables[table].name, resolver->server->access.url);
}

/* Adds a row to the profile, and gives its number there. */
typedef struct op_error *row_adder(struct pp_resolver *resolver, const void *row, uint64_t scope,
				   uint32_t *number);

static struct op_error *number_of(struct pp_resolver *resolver, struct number key, row_adder *add,
				  uint32_t *number)
{
	struct number *known = op_table_find(&resolver->numbers, &key);

	if (!known) {
		const void *row = op_table_find(&resolver->rows[key.table], &key.key);

		if (!row)
			return damaged(resolver, (enum pp_table)key.table);
		OP_TRY(add(resolver, row, key.scope, &key.number));
		known = op_table_insert(&resolver->numbers, &key, NULL);
		if (!known)
			return op_error_no_memory();
		*known = key;
	}
	*number = known->number;
	return NULL;
}

static struct op_error *add_image(struct pp_resolver *resolver, const void *record,
				  uint64_t scope OP_UNUSED, uint32_t *number)
{
	const struct pp_image_row *row = record;
	struct op_stored_image image = row->image;
	size_t count = row->segments.count / 3;
	struct op_segment *segments =
		op_arena_allocate(&resolver->profile->arena, (count + 1) * sizeof(*segments));

	if (!segments)
		return op_error_no_memory();
	if (row->kind > OP_IMAGE_RUNTIME)
		return damaged(resolver, PP_TABLE_IMAGES);
	for (size_t i = 0; i < count; i++) {
		const uint64_t *words = &row->segments.items[3 * i];

		segments[i] = (struct op_segment){ words[0], words[1], words[2] };
	}
	image.kind = row->kind;
	image.segments = segments;
	image.segment_count = (uint32_t)count;
	*number = (uint32_t)resolver->profile->images.count;
	return op_vector_push(&resolver->profile->images, image);
}

static struct op_error *image_of(struct pp_resolver *resolver, uint64_t key, uint32_t *number)
{
	return number_of(resolver, (struct number){ PP_TABLE_IMAGES, key, 0, 0 }, add_image,
			 number);
}

static struct op_error *add_name(struct pp_resolver *resolver, const void *row, uint64_t image,
				 uint32_t *number)
{
	struct op_name name = ((const struct pp_symbol_row *)row)->name;

	name.image = (uint32_t)image;
	*number = (uint32_t)resolver->profile->names.count;
	return op_vector_push(&resolver->profile->names, name);
}

static struct op_error *add_frame(struct pp_resolver *resolver, const void *record,
				  uint64_t scope OP_UNUSED, uint32_t *number)
{
	const struct pp_frame_row *row = record;
	struct op_frame frame = { .offset = row->offset };
	uint32_t name = OP_NONE;

	OP_TRY(image_of(resolver, row->image, &frame.image));
	if (row->symbol)
		OP_TRY(number_of(resolver,
				 (struct number){ PP_TABLE_SYMBOLS, row->symbol, frame.image, 0 },
				 add_name, &name));
	*number = (uint32_t)resolver->profile->frames.count;
	OP_TRY(op_vector_push(&resolver->profile->frame_names, name));
	return op_vector_push(&resolver->profile->frames, frame);
}

/* Makes `stack` one frame deeper. */
static struct op_error *descend(struct pp_resolver *resolver, uint64_t frame, uint32_t *stack)
{
	struct op_stack deeper = { .parent = *stack };
	bool added;

	OP_TRY(number_of(resolver, (struct number){ PP_TABLE_FRAMES, frame, 0, 0 }, add_frame,
			 &deeper.frame));
	OP_TRY(op_table_number(&resolver->stacks, &deeper, stack, &added));
	*stack += OP_STACK_ROOTS;
	return added ? op_vector_push(&resolver->profile->stacks, deeper) : NULL;
}

static struct op_error *add_callers(struct pp_resolver *resolver, const void *row, uint64_t root,
				    uint32_t *number)
{
	struct pp_words frames = ((const struct pp_stack_row *)row)->frames;

	*number = (uint32_t)root;
	for (size_t i = 0; i < frames.count; i++)
		OP_TRY(descend(resolver, frames.items[i], number));
	return NULL;
}

static struct op_error *add_event(struct pp_resolver *resolver, const void *row,
				  uint64_t scope OP_UNUSED, uint32_t *number)
{
	*number = (uint32_t)resolver->profile->events.count;
	return op_vector_push(&resolver->profile->events,
			      ((const struct pp_event_row *)row)->event);
}

struct op_error *pp_resolver_event(struct pp_resolver *resolver, uint64_t key, uint32_t *number)
{
	return number_of(resolver, (struct number){ PP_TABLE_EVENTS, key, 0, 0 }, add_event,
			 number);
}

static struct op_error *add_context(struct pp_resolver *resolver, const void *program,
				    uint64_t thread, uint32_t *number)
{
	const struct pp_thread_row *row = op_table_find(&resolver->rows[PP_TABLE_THREADS], &thread);
	struct op_context context = { 0, "", "", OP_NONE, OP_NONE, .cpu = OP_NONE };

	if (thread && !row)
		return damaged(resolver, PP_TABLE_THREADS);
	if (row)
		context = row->context;
	OP_TRY(image_of(resolver, ((const struct pp_program_row *)program)->application,
			&context.application));
	*number = (uint32_t)resolver->profile->contexts.count;
	return op_vector_push(&resolver->profile->contexts, context);
}

struct op_error *pp_resolver_count(struct pp_resolver *resolver, const struct pp_sum *sum,
				   struct op_count *count)
{
	const struct pp_program_row *program =
		op_table_find(&resolver->rows[PP_TABLE_PROGRAMS], &sum->program);

	if (!program || program->root >= OP_STACK_ROOTS)
		return damaged(resolver, PP_TABLE_PROGRAMS);
	*count = (struct op_count){ .stack = program->root,
				    .samples = sum->samples,
				    .weight = sum->weight };
	OP_TRY(pp_resolver_event(resolver, program->event, &count->event));
	OP_TRY(number_of(resolver,
			 (struct number){ PP_TABLE_PROGRAMS, sum->program, sum->thread, 0 },
			 add_context, &count->context));
	if (sum->callers)
		OP_TRY(number_of(resolver,
				 (struct number){ PP_TABLE_STACKS, sum->callers, program->root, 0 },
				 add_callers, &count->stack));
	return descend(resolver, sum->frame, &count->stack);
}
