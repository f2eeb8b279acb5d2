// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/import.h"

#include <inttypes.h>
#include <string.h>

#include "libop/base/memory.h"
#include "libop/base/text.h"

#define TRUNCATED "[truncated]"
#define COUNTS_AHEAD ((size_t)3)
#define USUAL_NAME_SIZE 128

/* The unknown symbol has the size 0. */
struct symbol_entry {
	uint64_t image;
	uint64_t offset;
	uint64_t size;
	uint64_t name_hash;
	struct pp_symbol *symbol;
};

struct place_entry {
	uint64_t symbol;
	uint64_t offset;
	struct pp_place *place;
};

struct stack_entry {
	/* A root, or OP_STACK_ROOTS more than the caller's id. */
	uint32_t caller;
	uint32_t place;
	uint32_t id;
};

struct pp_import pp_import_into(struct pp_model *model, const struct pp_query *query,
				pp_arc_list *arcs)
{
	return (struct pp_import){ .model = model,
				   .query = query,
				   .arcs = arcs,
				   .symbolizer = op_symbolizer_for_report(),
				   .symbols = OP_TABLE_INIT(struct symbol_entry, symbol),
				   .places = OP_TABLE_INIT(struct place_entry, place),
				   .stacks = OP_TABLE_INIT(struct stack_entry, id) };
}

static void end_session(struct pp_import *import)
{
	free(import->image_of);
	free(op_steal(import->place_of));
	free(op_steal(import->stack_of));
	free(import->lacks_names);
	op_vector_deinit(&import->name_of);
	free(import->root_of);
}

void pp_import_deinit(struct pp_import *import)
{
	op_symbolizer_deinit(&import->symbolizer);
	end_session(import);
	op_string_pool_deinit(&import->image_keys);
	op_table_deinit(&import->symbols);
	op_table_deinit(&import->places);
	op_table_deinit(&import->stacks);
	op_vector_deinit(&import->whole_places);
	op_vector_deinit(&import->lone_stacks);
	op_vector_deinit(&import->pending);
	op_vector_deinit(&import->latest_sample);
}

/* This machine seldom has a remote session's images, so they are sought only if the user asks. */
static bool improves_names(const struct pp_query *query, const struct pp_session *session)
{
	if (query->detail.depth == PP_DEPTH_IMAGES || query->live)
		return false;
	if (!session->remote || query->search.root || query->search.image_path.words.count)
		return true;

	const char *servers = getenv("DEBUGINFOD_URLS");

	return servers && *servers;
}

static struct op_error *prepare_for_addresses(struct pp_import *import,
					      const struct op_profile *profile)
{
	import->place_of =
		op_memory_zeroed((profile->frames.count + 1) * sizeof(struct pp_place *));
	import->stack_of =
		op_memory_zeroed((profile->stacks.count + 1) * sizeof(struct pp_stack *));
	return import->place_of && import->stack_of ? NULL : op_error_no_memory();
}

struct op_error *pp_import_begin_session(struct pp_import *import, struct pp_session *session)
{
	const struct op_profile *profile = session->profile;

	end_session(import);
	import->session = session;
	import->image_of = calloc(profile->images.count + 1, sizeof(struct pp_image *));
	import->lacks_names = calloc(profile->images.count + 1, sizeof(*import->lacks_names));
	import->root_of = calloc(profile->stacks.count + 1, sizeof(uint8_t));
	if (!import->image_of || !import->lacks_names || !import->root_of)
		return op_error_no_memory();
	if (!pp_import_sums_by_name(import))
		OP_TRY(prepare_for_addresses(import, profile));
	for (size_t i = 0; i < profile->stacks.count; i++)
		import->root_of[i] = i < OP_STACK_ROOTS ?
					     (uint8_t)i :
					     import->root_of[profile->stacks.items[i].parent];
	if (import->query->detail.depth > PP_DEPTH_IMAGES)
		op_table_expect(&import->symbols, profile->names.count);
	if (improves_names(import->query, session))
		pp_names_find_lacking(profile, import->lacks_names);
	return NULL;
}

/* OProfile knew no process's birth, and its reports have a row for each mapping. */
static bool is_process_memory(const struct op_stored_image *image)
{
	return image->kind == OP_IMAGE_ANONYMOUS && (image->mtime_ns || !image->segment_count);
}

/* All mappings and generations of a process's anonymous memory are one image. */
static struct op_error *intern_image(struct pp_import *import, const struct op_stored_image *stored,
				     struct pp_image **image)
{
	struct pp_model *model = import->model;

	if (is_process_memory(stored)) {
		struct op_stored_image whole = { .kind = OP_IMAGE_ANONYMOUS,
						 .identity = "",
						 .path = "anon",
						 .mtime_ns = stored->mtime_ns,
						 .tgid = stored->tgid };

		stored = op_arena_copy(&model->arena, &whole, sizeof(whole));
		if (!stored)
			return op_error_no_memory();
	}

	bool anonymous = stored->kind == OP_IMAGE_ANONYMOUS && stored->segment_count;
	OP_AUTO_FREE char *key = op_text_format(
		"%u %" PRIx64 " %x %" PRIx64 " %" PRIx64 " %s %s", stored->kind,
		stored->embedded_offset, stored->tgid, anonymous ? stored->segments[0].address : 0,
		*stored->identity ? 0 : (uint64_t)stored->mtime_ns, stored->identity, stored->path);
	uint32_t id;

	if (!key)
		return op_error_no_memory();
	OP_TRY(op_string_pool_add(&import->image_keys, key, &id));
	if (id == model->images.count) {
		struct pp_image fresh = { .id = id, .stored = stored, .session = import->session };
		struct pp_image *copy = op_arena_copy(&model->arena, &fresh, sizeof(fresh));

		OP_TRY(copy ? op_vector_push(&model->images, copy) : op_error_no_memory());
	}
	*image = model->images.items[id];
	return NULL;
}

struct op_error *pp_import_image(struct pp_import *import, uint32_t number, struct pp_image **image)
{
	if (!import->image_of[number])
		OP_TRY(intern_image(import, &import->session->profile->images.items[number],
				    &import->image_of[number]));
	*image = import->image_of[number];
	return NULL;
}

static uint64_t address_of(const struct op_stored_image *image, uint64_t offset)
{
	uint64_t address = offset;

	op_segments_address(image->segments, image->segment_count, offset, &address);
	return address;
}

/* JIT code is moved and compiled anew, so only its name tells one function from another. */
static bool has_range(const struct pp_image *image, const struct op_name *name)
{
	return name && image->stored->kind != OP_IMAGE_ANONYMOUS;
}

/* `name` is NULL for the unknown symbol. */
static struct op_error *intern_symbol(struct pp_import *import, struct pp_image *image,
				      const struct op_name *name, struct pp_symbol **result)
{
	bool ranged = has_range(image, name);
	struct symbol_entry key = { image->id, ranged ? name->offset : UINT64_MAX,
				    ranged ? OP_MAX(name->size, 1) : name != NULL,
				    name ? op_hash_bytes(name->text, strlen(name->text)) : 0,
				    NULL };
	struct symbol_entry *entry = op_table_insert(&import->symbols, &key, NULL);
	struct pp_symbol fresh = { .raw_name = name ? name->text : PP_UNKNOWN_SYMBOL,
				   .unknown = !name,
				   .offset = key.offset,
				   .size = key.size };

	if (!entry)
		return op_error_no_memory();
	if (!entry->symbol)
		OP_TRY(pp_model_add_symbol(import->model, image, fresh, &entry->symbol));
	*result = entry->symbol;
	return NULL;
}

static struct op_error *import_name(struct pp_import *import, struct pp_image *image,
				    uint32_t number, struct pp_import_name **result)
{
	while (import->name_of.count <= number)
		OP_TRY(op_vector_push(&import->name_of, (struct pp_import_name){ 0 }));
	*result = &import->name_of.items[number];
	if ((*result)->symbol)
		return NULL;
	return intern_symbol(import, image, &import->session->profile->names.items[number],
			     &(*result)->symbol);
}

/* Where the model's place for the offset is kept. NULL means no memory. */
static struct pp_place **slot_of_place(struct pp_import *import, const struct pp_symbol *symbol,
				       uint64_t offset)
{
	if (!import->query->detail.without_addresses) {
		struct place_entry *entry = op_table_insert(
			&import->places, &(struct place_entry){ symbol->id, offset, NULL }, NULL);

		return entry ? &entry->place : NULL;
	}
	while (import->whole_places.count <= symbol->id)
		if (!op_succeeds(op_vector_push(&import->whole_places, NULL)))
			return NULL;
	return &import->whole_places.items[symbol->id];
}

static struct op_error *import_place(struct pp_import *import, uint32_t number,
				     struct pp_place **result)
{
	const struct pp_query *query = import->query;
	const struct op_profile *profile = import->session->profile;
	struct op_frame frame = profile->frames.items[number];
	struct pp_place place = { .offset = frame.offset };
	struct pp_image *image;

	OP_TRY(pp_import_image(import, frame.image, &image));
	if (import->lacks_names[frame.image]) {
		import->lacks_names[frame.image] = false;
		OP_TRY(pp_names_complete(&import->symbolizer, &query->search, import->session,
					 frame.image));
	}

	uint32_t name = query->detail.depth > PP_DEPTH_IMAGES ? profile->frame_names.items[number] :
								OP_NONE;

	struct pp_import_name *known = NULL;

	if (name == OP_NONE)
		OP_TRY(intern_symbol(import, image, NULL, &place.symbol));
	else
		OP_TRY(import_name(import, image, name, &known));
	if (known && known->whole) {
		*result = known->whole;
		return NULL;
	}
	if (known)
		place.symbol = known->symbol;

	struct pp_place **slot = slot_of_place(import, place.symbol, frame.offset);
	bool ranged = has_range(image, name == OP_NONE ? NULL : &profile->names.items[name]);

	if (!slot)
		return op_error_no_memory();
	if (!*slot || !ranged)
		place.address = address_of(&profile->images.items[frame.image], frame.offset);
	/* A symbol without a range starts at its lowest place. */
	if (ranged ? !*slot : place.offset <= place.symbol->offset) {
		place.symbol->offset = OP_MIN(place.symbol->offset, place.offset);
		place.symbol->address = place.address - (place.offset - place.symbol->offset);
	}
	if (!*slot)
		OP_TRY(pp_model_add_place(import->model, place, slot));
	if (known && ranged && query->detail.without_addresses)
		known->whole = *slot;
	*result = *slot;
	return NULL;
}

static struct op_error *intern_stack(struct pp_import *import, struct pp_stack stack,
				     const struct pp_stack **result)
{
	const struct pp_stack *caller = stack.caller;
	bool added;

	/* One session has few stacks twice, and searching for them is half of a report's work. */
	if (caller && import->model->sessions.all.count == 1)
		return pp_model_add_stack(import->model, stack, result);
	while (!caller && import->lone_stacks.count <= stack.place->id)
		OP_TRY(op_vector_push(&import->lone_stacks, NULL));
	if (!caller) {
		const struct pp_stack **lone = &import->lone_stacks.items[stack.place->id];

		if (!*lone)
			OP_TRY(pp_model_add_stack(import->model, stack, lone));
		*result = *lone;
		if ((*lone)->root == stack.root)
			return NULL;
	}

	struct stack_entry key = { caller ? OP_STACK_ROOTS + caller->id : stack.root,
				   stack.place->id, 0 };
	struct stack_entry *entry = op_table_insert(&import->stacks, &key, &added);

	if (!entry)
		return op_error_no_memory();
	if (added) {
		entry->id = (uint32_t)import->model->stacks.count;
		return pp_model_add_stack(import->model, stack, result);
	}
	*result = import->model->stacks.items[entry->id];
	return NULL;
}

static struct op_error *import_frame(struct pp_import *import, uint32_t number,
				     const struct pp_stack *caller, const struct pp_stack **result)
{
	uint32_t frame = import->session->profile->stacks.items[number].frame;

	if (!import->place_of[frame])
		OP_TRY(import_place(import, frame, &import->place_of[frame]));
	return intern_stack(import,
			    (struct pp_stack){ .caller = caller,
					       .place = import->place_of[frame],
					       .root = import->root_of[number] },
			    result);
}

static struct op_error *import_leaf_alone(struct pp_import *import, uint32_t number,
					  const struct pp_stack **result)
{
	struct pp_stack stack = { .root = import->root_of[number] };

	OP_TRY(import_place(import, import->session->profile->stacks.items[number].frame,
			    &stack.place));
	return intern_stack(import, stack, result);
}

static struct op_error *add_truncated(struct pp_import *import)
{
	static const struct op_stored_image stored = { .kind = OP_IMAGE_UNKNOWN,
						       .identity = "",
						       .path = TRUNCATED };
	struct pp_model *model = import->model;
	struct pp_stack stack = { .root = OP_STACK_CUT };
	struct pp_place place = { 0 };
	struct pp_image *image;

	OP_TRY(intern_image(import, &stored, &image));
	OP_TRY(pp_model_add_symbol(
		model, image,
		(struct pp_symbol){ .raw_name = TRUNCATED, .unknown = true, .truncated = true },
		&place.symbol));
	OP_TRY(pp_model_add_place(model, place, &stack.place));
	return pp_model_add_stack(model, stack, &model->truncated);
}

void pp_import_look_ahead(const struct pp_import *import, const struct op_count *count, size_t left)
{
	const struct op_profile *profile = import->session->profile;
	uint32_t frames[3];

	if (left <= 4 * COUNTS_AHEAD)
		return;
	__builtin_prefetch(&profile->stacks.items[count[4 * COUNTS_AHEAD].stack]);
	for (size_t i = 0; i < OP_COUNT_OF(frames); i++) {
		frames[i] = profile->stacks.items[count[(i + 1) * COUNTS_AHEAD].stack].frame;
		if (frames[i] == OP_NONE)
			return;
	}
	__builtin_prefetch(&profile->frames.items[frames[2]]);
	__builtin_prefetch(&profile->frame_names.items[frames[2]]);
	if (!pp_import_sums_by_name(import)) {
		__builtin_prefetch(&import->stack_of[count[4 * COUNTS_AHEAD].stack]);
		__builtin_prefetch(&import->place_of[frames[2]]);
	}

	uint32_t later = profile->frame_names.items[frames[1]];
	uint32_t sooner = profile->frame_names.items[frames[0]];

	if (later != OP_NONE)
		__builtin_prefetch(&profile->names.items[later]);
	if (later < import->name_of.count)
		__builtin_prefetch(&import->name_of.items[later]);
	if (sooner != OP_NONE &&
	    (sooner >= import->name_of.count || !import->name_of.items[sooner].symbol))
		op_memory_prefetch(profile->names.items[sooner].text, USUAL_NAME_SIZE);
}

struct op_error *pp_import_stack(struct pp_import *import, const struct op_count *count,
				 const struct pp_stack **stack)
{
	const struct op_stack *stored = import->session->profile->stacks.items;
	struct pp_model *model = import->model;
	bool whole = import->query->detail.depth == PP_DEPTH_STACKS;
	uint32_t known = count->stack;

	if (pp_import_sums_by_name(import))
		return import_leaf_alone(import, known, stack);
	while (known >= OP_STACK_ROOTS && !import->stack_of[known]) {
		OP_TRY(op_vector_push(&import->pending, known));
		known = whole ? stored[known].parent : OP_STACK_FLAT;
	}

	bool cut = known == OP_STACK_CUT;

	if (cut && !model->truncated)
		OP_TRY(add_truncated(import));

	const struct pp_stack *caller = cut ? model->truncated : import->stack_of[known];

	while (import->pending.count) {
		uint32_t next = import->pending.items[--import->pending.count];

		OP_TRY(import_frame(import, next, caller, &import->stack_of[next]));
		caller = import->stack_of[next];
	}
	*stack = caller;
	return NULL;
}

struct op_error *pp_import_add_sample(struct pp_import *import, const struct pp_sample *sample)
{
	struct pp_model *model = import->model;

	if (import->query->detail.depth == PP_DEPTH_STACKS)
		return op_vector_push(&model->samples, *sample);
	while (import->latest_sample.count <= sample->stack->id)
		OP_TRY(op_vector_push(&import->latest_sample, SIZE_MAX));

	size_t *latest = &import->latest_sample.items[sample->stack->id];
	struct pp_sample *alike = *latest == SIZE_MAX ? NULL : &model->samples.items[*latest];

	if (alike && alike->context == sample->context && alike->column == sample->column &&
	    alike->period == sample->period) {
		pp_tally_add(&alike->tally, sample->tally);
		return NULL;
	}
	*latest = model->samples.count;
	return op_vector_push(&model->samples, *sample);
}

struct op_error *pp_import_arc(struct pp_import *import, const struct op_count *count,
			       struct pp_sample sample)
{
	const struct op_profile *profile = import->session->profile;
	struct op_stack call = profile->stacks.items[count->stack];
	struct pp_place *caller, *callee;

	if (call.parent < OP_STACK_ROOTS)
		return NULL;
	OP_TRY(import_place(import, profile->stacks.items[call.parent].frame, &caller));
	OP_TRY(import_place(import, call.frame, &callee));
	sample.tally.samples = count->weight / OP_MAX(profile->events.items[count->event].count, 1);
	return op_vector_push(import->arcs, (struct pp_arc){ caller, callee, sample });
}
