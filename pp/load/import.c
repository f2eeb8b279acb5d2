// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/steps.h"

#include <inttypes.h>

#define TRUNCATED "[truncated]"

/* The unknown symbol has the size 0. */
struct symbol_entry {
	uint64_t image;
	uint64_t offset;
	uint64_t size;
	uint64_t name_hash;
	/* Two functions of a runtime can have one name. */
	const struct pp_source_file *file;
	uintptr_t line;
	struct pp_symbol *symbol;
};

struct place_entry {
	uint64_t symbol;
	uint64_t offset;
	uint32_t id;
};

struct pp_import_stack {
	/* OP_STACK_FLAT, OP_STACK_COMPLETE or OP_STACK_CUT. */
	uint8_t root : 2;
	/* Its frame and all outer ones have their places. */
	uint8_t is_imported : 1;
};

struct pp_import pp_import_into(struct pp_model *model, const struct pp_query *query,
				pp_arc_list *arcs)
{
	return (struct pp_import){ .model = model,
				   .query = query,
				   .arcs = arcs,
				   .symbolizer = op_symbolizer_for_report(),
				   .symbols = OP_TABLE_INIT(struct symbol_entry, symbol),
				   .places = OP_TABLE_INIT(struct place_entry, id) };
}

static void forget_session(struct pp_import *import)
{
	free(import->image_of);
	free(op_steal(import->place_of));
	free(import->lacks_names);
	op_vector_deinit(&import->name_of);
	free(import->stack_of);
}

void pp_import_deinit(struct pp_import *import)
{
	op_symbolizer_deinit(&import->symbolizer);
	forget_session(import);
	op_string_pool_deinit(&import->image_keys);
	op_table_deinit(&import->symbols);
	op_table_deinit(&import->places);
	op_string_pool_deinit(&import->file_keys);
	op_vector_deinit(&import->files);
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

struct op_error *pp_import_begin_session(struct pp_import *import, struct pp_session *session)
{
	const struct op_profile *profile = session->profile;

	forget_session(import);
	import->session = session;
	import->image_of = calloc(profile->images.count + 1, sizeof(struct pp_image *));
	import->lacks_names = calloc(profile->images.count + 1, sizeof(*import->lacks_names));
	import->stack_of = calloc(profile->stacks.count + 1, sizeof(*import->stack_of));
	if (!import->image_of || !import->lacks_names || !import->stack_of)
		return op_error_no_memory();
	if (import->query->detail.depth == PP_DEPTH_STACKS) {
		import->place_of = calloc(profile->frames.count + 1, sizeof(struct pp_place *));
		if (!import->place_of)
			return op_error_no_memory();
	}
	while (import->model->frames.count < OP_STACK_ROOTS)
		OP_TRY(op_vector_push(&import->model->frames, (struct op_stack){ 0, OP_NONE }));
	for (size_t i = 0; i < profile->stacks.count; i++)
		import->stack_of[i].root =
			i < OP_STACK_ROOTS ? i : import->stack_of[profile->stacks.items[i].parent].root;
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

static struct op_error *import_image(struct pp_import *import, uint32_t number,
				     struct pp_image **image)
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
static bool has_range(const struct pp_image *image)
{
	return image->stored->kind != OP_IMAGE_ANONYMOUS && image->stored->kind != OP_IMAGE_RUNTIME;
}

/* Where a runtime's function is defined. Zeros for any other name. */
static struct op_error *find_definition(struct pp_import *import, const struct pp_image *image,
					const struct op_name *name, struct pp_position *position)
{
	const struct op_profile *profile = import->session->profile;
	uint32_t number = name ? op_runtime_function(name->offset) : OP_NONE, id;

	if (image->stored->kind != OP_IMAGE_RUNTIME || number >= profile->functions.count)
		return NULL;

	const struct op_function *function = &profile->functions.items[number];
	OP_AUTO_FREE char *key = op_text_format("%u %s", image->id, function->file);

	OP_TRY(key ? op_string_pool_add(&import->file_keys, key, &id) : op_error_no_memory());
	if (id == import->files.count) {
		struct pp_source_file file = { function->file, function->file, "", .image = image };
		const void *copy = op_arena_copy(&import->model->arena, &file, sizeof(file));

		OP_TRY(copy ? op_vector_push(&import->files, copy) : op_error_no_memory());
	}
	*position = (struct pp_position){ import->files.items[id], function->line };
	return NULL;
}

/* `name` is NULL for the unknown symbol. */
static struct op_error *intern_symbol(struct pp_import *import, struct pp_image *image,
				      const struct op_name *name, struct pp_symbol **result)
{
	struct pp_position definition = { 0 };

	OP_TRY(find_definition(import, image, name, &definition));

	bool ranged = name && has_range(image);
	struct symbol_entry key = { image->id,
				    ranged ? name->offset : UINT64_MAX,
				    ranged ? OP_MAX(name->size, 1) : name != NULL,
				    name ? op_hash_bytes(name->text, strlen(name->text)) : 0,
				    definition.file,
				    definition.line,
				    NULL };
	struct symbol_entry *entry = op_table_insert(&import->symbols, &key, NULL);
	struct pp_symbol fresh = { .raw_name = name ? name->text : PP_UNKNOWN_SYMBOL,
				   .unknown = !name,
				   .offset = key.offset,
				   .size = key.size,
				   .position = definition,
				   .declaration = definition };

	if (!entry)
		return op_error_no_memory();
	if (!entry->symbol)
		OP_TRY(pp_model_add_symbol(import->model, image, fresh, &entry->symbol));
	*result = entry->symbol;
	return NULL;
}

/* `number` is the index of one of the session's names, or OP_NONE. */
static struct op_error *import_symbol(struct pp_import *import, struct pp_image *image,
				      uint32_t number, struct pp_symbol **result)
{
	if (number == OP_NONE)
		return intern_symbol(import, image, NULL, result);
	while (import->name_of.count <= number)
		OP_TRY(op_vector_push(&import->name_of, NULL));

	struct pp_symbol **symbol = &import->name_of.items[number];

	if (!*symbol)
		OP_TRY(intern_symbol(import, image, &import->session->profile->names.items[number],
				     symbol));
	*result = *symbol;
	return NULL;
}

/* Adds the place unless the model has it. `added` tells which. */
static struct op_error *intern_place(struct pp_import *import, struct pp_place place, bool *added,
				     struct pp_place **result)
{
	struct pp_model *model = import->model;
	/* Without addresses each symbol comes with one place, so the two have the same id. */
	uint32_t id = place.symbol->id;

	if (!import->query->detail.without_addresses) {
		struct place_entry *entry = op_table_insert(
			&import->places, (uint64_t[]){ place.symbol->id, place.offset }, added);

		if (!entry)
			return op_error_no_memory();
		if (*added)
			entry->id = (uint32_t)model->places.count;
		id = entry->id;
	}
	*added = id == model->places.count;
	if (*added)
		return pp_model_add_place(model, place, result);
	*result = model->places.items[id];
	return NULL;
}

static struct op_error *import_place(struct pp_import *import, uint32_t number,
				     struct pp_place **result)
{
	const struct pp_query *query = import->query;
	const struct op_profile *profile = import->session->profile;
	struct op_frame frame = profile->frames.items[number];
	struct pp_place place = { .offset = frame.offset };
	struct pp_image *image;
	bool added;

	OP_TRY(import_image(import, frame.image, &image));
	if (import->lacks_names[frame.image]) {
		import->lacks_names[frame.image] = false;
		OP_TRY(pp_names_complete(&import->symbolizer, &query->search, import->session,
					 frame.image));
	}

	uint32_t name = query->detail.depth > PP_DEPTH_IMAGES ? profile->frame_names.items[number] :
								OP_NONE;
	bool ranged = name != OP_NONE && has_range(image);

	OP_TRY(import_symbol(import, image, name, &place.symbol));
	/* A function's number differs from session to session, so the line alone is its address. */
	if (image->stored->kind == OP_IMAGE_RUNTIME) {
		place.offset = op_runtime_line(frame.offset);
		place.position = (struct pp_position){ place.symbol->position.file,
						       op_runtime_line(frame.offset) };
	}
	place.address = address_of(&profile->images.items[frame.image], place.offset);
	OP_TRY(intern_place(import, place, &added, result));
	/* A symbol without a range starts at its lowest place. */
	if (ranged ? added : place.offset <= place.symbol->offset) {
		place.symbol->offset = OP_MIN(place.symbol->offset, place.offset);
		place.symbol->address = place.address - (place.offset - place.symbol->offset);
	}
	return NULL;
}

static struct op_error *add_truncated(struct pp_import *import)
{
	static const struct op_stored_image stored = { .kind = OP_IMAGE_UNKNOWN,
						       .identity = "",
						       .path = TRUNCATED };
	struct pp_model *model = import->model;
	struct pp_place place = { 0 }, *added;
	struct pp_image *image;

	OP_TRY(intern_image(import, &stored, &image));
	OP_TRY(pp_model_add_symbol(
		model, image,
		(struct pp_symbol){ .raw_name = TRUNCATED, .unknown = true, .truncated = true },
		&place.symbol));
	OP_TRY(pp_model_add_place(model, place, &added));
	model->frames.items[PP_TRUNCATED_FRAME].frame = added->id;
	return NULL;
}

/* Goes outwards to a frame that is known, and finds the places of the frames on the way back. */
static struct op_error *import_stack(struct pp_import *import, uint32_t number)
{
	const struct op_stack *stored = import->session->profile->stacks.items;

	for (; number >= OP_STACK_ROOTS && !import->stack_of[number].is_imported;
	     number = stored[number].parent)
		OP_TRY(op_vector_push(&import->pending, number));
	if (number == OP_STACK_CUT &&
	    import->model->frames.items[PP_TRUNCATED_FRAME].frame == OP_NONE)
		OP_TRY(add_truncated(import));
	while (import->pending.count) {
		number = import->pending.items[--import->pending.count];

		uint32_t frame = stored[number].frame;

		if (!import->place_of[frame])
			OP_TRY(import_place(import, frame, &import->place_of[frame]));
		import->stack_of[number].is_imported = true;
	}
	return NULL;
}

/* The session's stacks are to follow the frames that the model has, in their own order. */
static uint32_t frame_of_stack(size_t frames_before, uint32_t stack)
{
	if (stack < OP_STACK_ROOTS)
		return stack == OP_STACK_CUT ? PP_TRUNCATED_FRAME : 0;
	return (uint32_t)(frames_before + stack - OP_STACK_ROOTS);
}

/* The stacks can be most of a report's memory, so those of the first session are turned in place.
 */
static struct op_error *move_stacks(struct pp_import *import)
{
	struct op_profile *profile = import->session->profile;
	struct pp_model *model = import->model;
	const struct op_stack *stored = profile->stacks.items;
	size_t before = model->frames.count, count = profile->stacks.count;

	if (count <= OP_STACK_ROOTS)
		return NULL;
	if (count >= OP_NONE - before)
		return op_error_create(OP_ERROR_INVALID,
				       "the sessions have too many stacks; narrow them with time:");
	if (before == OP_STACK_ROOTS && !import->query->detail.keeps_profiles) {
		memcpy(profile->stacks.items, model->frames.items, before * sizeof(*stored));
		free(model->frames.items);
		model->frames.items = op_steal(profile->stacks.items);
		model->frames.capacity = profile->stacks.capacity;
		op_vector_deinit(&profile->stacks);
	}
	OP_TRY(op_vector_reserve(&model->frames, before + count - OP_STACK_ROOTS));
	for (size_t i = OP_STACK_ROOTS; i < count; i++)
		model->frames.items[model->frames.count++] =
			(struct op_stack){ frame_of_stack(before, stored[i].parent),
					   import->stack_of[i].is_imported ?
						   import->place_of[stored[i].frame]->id :
						   OP_NONE };
	return NULL;
}

static struct op_error *import_arc(struct pp_import *import, const struct op_count *count,
				   struct pp_sample sample)
{
	const struct op_profile *profile = import->session->profile;
	struct op_stack call = profile->stacks.items[count->stack];
	struct pp_place *caller, *callee;

	if (call.parent < OP_STACK_ROOTS)
		return NULL;
	OP_TRY(import_place(import, profile->stacks.items[call.parent].frame, &caller));
	OP_TRY(import_place(import, call.frame, &callee));
	sample.amount.samples =
		count->weight / OP_MAX(profile->events.items[count->event].count, 1);
	return op_vector_push(import->arcs, (struct pp_arc){ caller, callee, sample });
}

/* Without callers many counts come to one place, so those that are alike are summed. */
static struct op_error *add_flat_sample(struct pp_import *import, struct pp_sample *sample)
{
	struct pp_model *model = import->model;

	while (import->latest_sample.count <= sample->place->id)
		OP_TRY(op_vector_push(&import->latest_sample, SIZE_MAX));

	size_t *latest = &import->latest_sample.items[sample->place->id];
	struct pp_sample *alike = *latest == SIZE_MAX ? NULL : &model->samples.items[*latest];

	if (alike && alike->context == sample->context && alike->column == sample->column &&
	    alike->period == sample->period && alike->root == sample->root) {
		pp_amount_add(&alike->amount, sample->amount);
		return NULL;
	}
	sample->frame = alike ? alike->frame : (uint32_t)model->frames.count;
	if (!alike)
		OP_TRY(op_vector_push(&model->frames, (struct op_stack){ 0, sample->place->id }));
	*latest = model->samples.count;
	return op_vector_push(&model->samples, *sample);
}

struct op_error *pp_import_count(struct pp_import *import, const struct op_count *count,
				 struct pp_sample sample)
{
	const struct pp_detail *detail = &import->query->detail;
	struct pp_image *program;

	if (op_count_is_arc(count) && detail->depth < PP_DEPTH_STACKS)
		return NULL;
	sample.context = &import->session->profile->contexts.items[count->context];
	sample.amount = (struct pp_amount){ count->samples, count->weight };
	OP_TRY(import_image(import, sample.context->application, &program));
	program->is_program = true;
	sample.program = program;
	if (op_count_is_arc(count))
		return import_arc(import, count, sample);

	uint32_t frame = import->session->profile->stacks.items[count->stack].frame;

	sample.root = import->stack_of[count->stack].root;
	if (detail->depth == PP_DEPTH_STACKS) {
		OP_TRY(import_stack(import, count->stack));
		sample.frame = frame_of_stack(import->model->frames.count, count->stack);
		sample.place = import->place_of[frame];
		return op_vector_push(&import->model->samples, sample);
	}
	OP_TRY(import_place(import, frame, &sample.place));
	return add_flat_sample(import, &sample);
}

struct op_error *pp_import_end_session(struct pp_import *import)
{
	return import->place_of ? move_stacks(import) : NULL;
}
