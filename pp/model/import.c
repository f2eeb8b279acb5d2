// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/model/import.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "cli/message.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "pp/images/names.h"

#define UNKNOWN_SYMBOL "(unknown)"
#define BUILD_TAG_DIGITS 8

/* The unknown symbol has the size 0. */
struct symbol_entry {
	uint64_t image;
	uint64_t offset;
	uint64_t size;
	/* JIT code of several generations can have one range. */
	uint64_t name_hash;
	struct pp_symbol *symbol;
};

struct place_entry {
	uint64_t symbol;
	uint64_t offset;
	struct pp_place *place;
};

struct stack_entry {
	const struct pp_stack *caller;
	struct pp_place *place;
	uintptr_t root;
	struct pp_stack *stack;
};

struct pp_import pp_import_into(struct pp_model *model)
{
	return (struct pp_import){ .model = model,
				   .symbols = OP_TABLE_INIT(struct symbol_entry, symbol),
				   .places = OP_TABLE_INIT(struct place_entry, place),
				   .stacks = OP_TABLE_INIT(struct stack_entry, stack) };
}

static void end_session(struct pp_import *import)
{
	free(import->image_of);
	free(import->place_of);
	free(import->stack_of);
	free(import->named);
}

void pp_import_deinit(struct pp_import *import)
{
	end_session(import);
	op_string_pool_deinit(&import->image_keys);
	op_table_deinit(&import->symbols);
	op_table_deinit(&import->places);
	op_table_deinit(&import->stacks);
	op_vector_deinit(&import->pending);
}

struct op_error *pp_import_begin_session(struct pp_import *import, struct pp_session *session)
{
	const struct op_profile *profile = session->profile;

	end_session(import);
	import->session = session;
	import->image_of = calloc(profile->images.count + 1, sizeof(struct pp_image *));
	import->place_of = calloc(profile->frames.count + 1, sizeof(struct pp_place *));
	import->stack_of = calloc(profile->stacks.count + 1, sizeof(struct pp_stack *));
	import->named = calloc(profile->images.count + 1, sizeof(bool));
	return import->image_of && import->place_of && import->stack_of && import->named ?
		       NULL :
		       op_error_no_memory();
}

/* The generations of a process's anonymous memory are one image. */
static struct op_error *intern_image(struct pp_import *import, const struct op_stored_image *stored,
				     struct pp_image **image)
{
	struct pp_model *model = import->model;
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

static struct op_error *name_symbol(struct pp_model *model, struct pp_symbol *symbol,
				    const char *raw_name)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	op_demangle(&text, raw_name, model->query->demangling);
	OP_TRY(op_buffer_check(&text));
	symbol->raw_name = raw_name;
	symbol->name = strcmp(raw_name, op_buffer_text(&text)) != 0 ?
			       op_arena_strdup(&model->arena, op_buffer_text(&text)) :
			       raw_name;
	return symbol->name ? NULL : op_error_no_memory();
}

/* `name` is NULL for the unknown symbol. */
static struct op_error *intern_symbol(struct pp_import *import, struct pp_image *image,
				      const struct op_name *name, struct pp_symbol **result)
{
	struct pp_model *model = import->model;
	struct symbol_entry key = { image->id, name ? name->offset : 0,
				    name ? OP_MAX(name->size, 1) : 0,
				    name ? op_hash_bytes(name->text, strlen(name->text)) : 0,
				    NULL };
	struct symbol_entry *entry = op_table_insert(&import->symbols, &key, NULL);

	if (!entry)
		return op_error_no_memory();
	if (!entry->symbol) {
		struct pp_symbol fresh = { .id = (uint32_t)model->symbols.count,
					   .image = image,
					   .unknown = !name,
					   .offset = name ? name->offset : UINT64_MAX,
					   .size = key.size };

		OP_TRY(name_symbol(model, &fresh, name ? name->text : UNKNOWN_SYMBOL));
		entry->symbol = op_arena_copy(&model->arena, &fresh, sizeof(fresh));
		if (!entry->symbol)
			return op_error_no_memory();
		OP_TRY(op_vector_push(&model->symbols, entry->symbol));
		OP_TRY(op_vector_push(&image->symbols, entry->symbol));
	}
	*result = entry->symbol;
	return NULL;
}

static struct op_error *import_place(struct pp_import *import, uint32_t number,
				     struct pp_place **result)
{
	const struct pp_query *query = import->model->query;
	const struct op_profile *profile = import->session->profile;
	struct op_frame frame = profile->frames.items[number];
	struct pp_image *image;

	*result = import->place_of[number];
	if (*result)
		return NULL;
	OP_TRY(pp_import_image(import, frame.image, &image));
	if (query->depth > PP_DEPTH_IMAGES && !import->named[frame.image]) {
		import->named[frame.image] = true;
		OP_TRY(pp_names_complete(&query->search, import->session, frame.image));
	}

	uint32_t name =
		query->depth > PP_DEPTH_IMAGES ? profile->frame_names.items[number] : OP_NONE;
	struct pp_place place = {
		.offset = frame.offset,
		.address = address_of(&profile->images.items[frame.image], frame.offset),
	};

	OP_TRY(intern_symbol(import, image, name == OP_NONE ? NULL : &profile->names.items[name],
			     &place.symbol));

	struct place_entry key = { place.symbol->id, frame.offset, NULL };
	struct place_entry *entry = op_table_insert(&import->places, &key, NULL);

	if (!entry)
		return op_error_no_memory();
	if (!entry->place) {
		if (place.symbol->unknown)
			place.symbol->offset = OP_MIN(place.symbol->offset, place.offset);
		if (!place.symbol->unknown || place.symbol->offset == place.offset)
			place.symbol->address =
				place.address - (place.offset - place.symbol->offset);
		entry->place = op_arena_copy(&import->model->arena, &place, sizeof(place));
	}
	*result = import->place_of[number] = entry->place;
	return entry->place ? NULL : op_error_no_memory();
}

static struct op_error *import_frame(struct pp_import *import, uint32_t number,
				     const struct pp_stack *caller, uint32_t root)
{
	struct stack_entry key = { .caller = caller, .root = root };

	OP_TRY(import_place(import, import->session->profile->stacks.items[number].frame,
			    &key.place));

	struct stack_entry *entry = op_table_insert(&import->stacks, &key, NULL);
	struct pp_stack stack = { caller, key.place, root };

	if (entry && !entry->stack)
		entry->stack = op_arena_copy(&import->model->arena, &stack, sizeof(stack));
	if (!entry || !entry->stack)
		return op_error_no_memory();
	import->stack_of[number] = entry->stack;
	return NULL;
}

struct op_error *pp_import_stack(struct pp_import *import, uint32_t number,
				 const struct pp_stack **stack)
{
	const struct op_stack *stored = import->session->profile->stacks.items;
	bool whole = import->model->query->depth == PP_DEPTH_STACKS;
	uint32_t known = number;

	while (known >= OP_STACK_ROOTS && !import->stack_of[known]) {
		OP_TRY(op_vector_push(&import->pending, known));
		known = whole ? stored[known].parent : OP_STACK_FLAT;
	}

	const struct pp_stack *caller = known < OP_STACK_ROOTS ? NULL : import->stack_of[known];
	uint32_t root = caller ? caller->root : known;

	while (import->pending.count) {
		uint32_t next = import->pending.items[--import->pending.count];

		OP_TRY(import_frame(import, next, caller, root));
		caller = import->stack_of[next];
	}
	*stack = caller;
	return NULL;
}

static bool is_other_build(const struct op_stored_image *one, const struct op_stored_image *other)
{
	return one->kind == other->kind && one->kind != OP_IMAGE_ANONYMOUS &&
	       !strcmp(one->path, other->path) &&
	       (strcmp(one->identity, other->identity) != 0 ||
		(!*one->identity && one->mtime_ns != other->mtime_ns));
}

static void tag_build(const struct pp_model *model, const struct pp_image *image,
		      struct op_buffer *name)
{
	const struct op_stored_image *stored = image->stored;
	const char *digits = strchr(stored->identity, ':');
	time_t seconds = (time_t)(stored->mtime_ns / OP_NS_PER_SECOND);
	char written[32] = "at an unknown time";
	struct tm parts;

	if (digits)
		op_buffer_printf(name, "@%.*s", BUILD_TAG_DIGITS, digits + 1);
	else
		op_buffer_printf(name, "@%lld", (long long)seconds);
	if (seconds && localtime_r(&seconds, &parts))
		strftime(written, sizeof(written), "%F %T", &parts);
	if (!model->query->quiet)
		cli_note("several builds of one path were sampled: %s was written %s",
			 op_buffer_text(name), written);
}

static void describe_memory(const struct pp_image *image, struct op_buffer *name)
{
	const struct op_stored_image *stored = image->stored;
	uint64_t start = UINT64_MAX;
	uint64_t end = 0;

	for (uint32_t i = 0; i < stored->segment_count; i++) {
		start = OP_MIN(start, stored->segments[i].address);
		end = OP_MAX(end, stored->segments[i].address + stored->segments[i].size);
	}
	op_buffer_printf(name, " (tgid:%" PRIu32, stored->tgid);
	if (end)
		op_buffer_printf(name, " range:0x%" PRIx64 "-0x%" PRIx64, start, end);
	op_buffer_append_text(name, ")");
}

static struct op_error *name_image(struct pp_model *model, struct pp_image *image, bool ambiguous)
{
	OP_AUTO_BUFFER struct op_buffer name = { 0 };
	const char *path = image->stored->path;

	op_buffer_append_text(&name, path);
	if (image->stored->kind == OP_IMAGE_ANONYMOUS)
		describe_memory(image, &name);
	if (ambiguous)
		tag_build(model, image, &name);
	OP_TRY(op_buffer_check(&name));
	image->long_name = op_arena_strdup(&model->arena, op_buffer_text(&name));
	if (!image->long_name)
		return op_error_no_memory();
	image->short_name = image->long_name + (op_file_base_name(path) - path);
	/* An image without any symbol is one row that bears its name. */
	if (image->symbols.count == 1 && image->symbols.items[0]->unknown)
		image->symbols.items[0]->name = image->long_name;
	return NULL;
}

static int compare_paths(const void *left, const void *right)
{
	const struct pp_image *a = *(struct pp_image *const *)left;
	const struct pp_image *b = *(struct pp_image *const *)right;
	int order = strcmp(a->stored->path, b->stored->path);

	return order ? order : OP_COMPARE(a->id, b->id);
}

struct op_error *pp_import_finish(struct pp_import *import)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct pp_image *) by_path = { 0 };
	struct pp_model *model = import->model;
	OP_AUTO_FREE bool *is_application = calloc(model->images.count, sizeof(bool));

	if (!is_application)
		return op_error_no_memory();
	op_vector_for_each(sample, &model->samples)
		is_application[pp_sample_application(sample, sample->stack->place->symbol->image)
				       ->id] = true;
	/* Only an image that shows can be taken for another build. */
	op_vector_for_each(image, &model->images)
		OP_TRY((*image)->symbols.count || is_application[(*image)->id] ?
			       op_vector_push(&by_path, *image) :
			       name_image(model, *image, false));
	op_vector_sort(&by_path, compare_paths);
	for (size_t i = 0; i < by_path.count; i++) {
		struct pp_image **image = &by_path.items[i];
		bool ambiguous = (i && is_other_build(image[0]->stored, image[-1]->stored)) ||
				 (i + 1 < by_path.count &&
				  is_other_build(image[0]->stored, image[1]->stored));

		OP_TRY(name_image(model, *image, ambiguous));
	}
	return NULL;
}
