// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/details.h"

#include "pp/load/image_reader.h"

/* One image's sites, and what is wanted of them. */
struct batch {
	struct pp_source_files files;
	const struct pp_site *sites;
	size_t count;
	const struct pp_code_request *request;
	/* By symbol id. */
	struct pp_code *code;
	/* Those of the symbol that is being disassembled. */
	struct pp_instruction *instructions;
	/* Why the first symbol without a listing has none, for after the progress line. */
	struct op_error *warning;
};

typedef OP_VECTOR(struct op_frame_query) query_list;

static uint64_t offset_of(const struct pp_site *site)
{
	return site->place ? site->place->offset : site->symbol->offset;
}

/* The two sides of a differential number their images alike, so pointers tell them apart. */
static int compare_sites(const void *left, const void *right)
{
	const struct pp_site *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(a->symbol->image->id, b->symbol->image->id),
			   OP_COMPARE((uintptr_t)a->symbol->image, (uintptr_t)b->symbol->image),
			   OP_COMPARE(offset_of(a), offset_of(b)),
			   OP_COMPARE(a->symbol->id, b->symbol->id),
			   OP_COMPARE((uintptr_t)a->place, (uintptr_t)b->place));
}

struct op_error *pp_sites_add(pp_site_list *sites, struct pp_symbol *symbol, struct pp_place *place)
{
	/* Where inlined calls are frames, a place has the position of its own frame already. */
	if (place && place->position.file)
		return NULL;
	if (!symbol || ((symbol->unknown || symbol->inlined) && !place) ||
	    !pp_image_has_file(symbol->image->stored))
		return NULL;
	return op_vector_push(sites, (struct pp_site){ symbol, place });
}

static struct op_error *run_batches(struct pp_model *model, struct batch batch, pp_site_list *sites,
				    pp_image_job *job)
{
	op_vector_sort(sites, compare_sites);
	op_vector_keep_if(site, sites, site == sites->items || compare_sites(site, site - 1));
	for (size_t first = 0; first < sites->count; first += batch.count) {
		const struct pp_image *image = sites->items[first].symbol->image;

		batch.files = (struct pp_source_files){ .model = model, .image = image };
		batch.sites = &sites->items[first];
		for (batch.count = 1; first + batch.count < sites->count; batch.count++) {
			if (batch.sites[batch.count].symbol->image != image)
				break;
		}

		struct op_error *error = pp_ask_image(model, image, job, &batch);

		op_vector_deinit(&batch.files.all);
		pp_warn_once(op_steal(batch.warning));
		OP_TRY(error);
	}
	return NULL;
}

static struct op_error *take_line(void *state, size_t index, const struct op_remote_frame *frames,
				  size_t depth)
{
	struct batch *batch = state;
	const struct pp_site *site = &batch->sites[index];

	return pp_source_files_position(
		&batch->files, depth ? frames->position : (struct op_remote_line){ 0 },
		site->place ? &site->place->position : &site->symbol->position);
}

static struct op_error *load_lines(struct op_remote_image *image, void *state)
{
	OP_SCOPED(op_vector_deinit) query_list queries = { 0 };
	struct batch *batch = state;

	batch->files.remote = image;
	/* A function that starts with inlined code still has its own position. */
	for (const struct pp_site *site = batch->sites; site < batch->sites + batch->count; site++)
		OP_TRY(op_vector_push(
			&queries, (struct op_frame_query){ offset_of(site),
							   site->place ? OP_FRAMES_INNERMOST :
									 OP_FRAMES_OUTERMOST }));
	return op_remote_image_find_frames(image, queries.items, queries.count, take_line, batch);
}

struct op_error *pp_sites_load_lines(struct pp_model *model, pp_site_list *sites)
{
	return run_batches(model, (struct batch){ 0 }, sites, load_lines);
}

struct op_error *pp_lines_resolve_all(struct pp_model *model)
{
	OP_SCOPED(op_vector_deinit) pp_site_list sites = { 0 };

	op_vector_for_each(symbol, &model->symbols)
		OP_TRY(pp_sites_add(&sites, *symbol, NULL));
	op_vector_for_each(place, &model->places)
		OP_TRY(pp_sites_add(&sites, (*place)->symbol, *place));
	return pp_sites_load_lines(model, &sites);
}

static struct op_error *load_bytes(struct op_remote_image *image, void *state)
{
	const struct batch *batch = state;

	for (size_t i = 0; i < batch->count; i++) {
		const struct pp_symbol *symbol = batch->sites[i].symbol;
		struct pp_code *code = &batch->code[symbol->id];
		const void *bytes = NULL;

		OP_TRY(op_remote_image_code(image, symbol->offset, symbol->size, &bytes));
		if (!bytes || !symbol->size)
			continue;
		code->size = (size_t)symbol->size;
		code->bytes = op_arena_copy(&batch->files.model->arena, bytes, code->size);
		if (!code->bytes)
			return op_error_no_memory();
	}
	return NULL;
}

static struct op_error *take_instruction_line(void *state, size_t index,
					      const struct op_remote_frame *frames, size_t depth)
{
	struct batch *batch = state;

	return depth ? pp_source_files_position(&batch->files, frames->position,
						&batch->instructions[index].position) :
		       NULL;
}

static struct op_error *take_listing(struct op_remote_image *image, struct batch *batch,
				     const struct op_listing *listing, struct pp_code *result)
{
	OP_SCOPED(op_vector_deinit) query_list queries = { 0 };
	struct op_arena *arena = &batch->files.model->arena;
	size_t count = listing->instructions.count;

	batch->instructions =
		count < SIZE_MAX / sizeof(struct pp_instruction) ?
			op_arena_allocate(arena, (count + 1) * sizeof(struct pp_instruction)) :
			NULL;

	struct pp_code code = { .format = op_arena_strdup(arena, listing->format),
				.section = op_arena_strdup(arena, listing->section),
				.instructions = batch->instructions,
				.instruction_count = count };

	if (!code.format || !code.section || !code.instructions)
		return op_error_no_memory();
	for (size_t i = 0; i < count; i++) {
		const struct op_instruction *each = &listing->instructions.items[i];

		batch->instructions[i] =
			(struct pp_instruction){ each->offset, each->address,
						 .text = op_arena_strdup(arena, each->text) };
		if (!batch->instructions[i].text)
			return op_error_no_memory();
		OP_TRY(op_vector_push(
			&queries, (struct op_frame_query){ each->offset, OP_FRAMES_INNERMOST }));
	}
	*result = code;
	if (!batch->request->positions)
		return NULL;
	return op_remote_image_find_frames(image, queries.items, count, take_instruction_line,
					   batch);
}

static void listing_deinit(struct op_listing *listing)
{
	op_vector_deinit(&listing->instructions);
}

static struct op_error *load_listings(struct op_remote_image *image, void *state)
{
	struct batch *batch = state;
	struct op_listing_options options = { .demangling = batch->files.model->demangling,
					      .objdump_words = batch->request->objdump_words };
	OP_SCOPED(listing_deinit) struct op_listing listing = { 0 };

	batch->files.remote = image;
	for (size_t i = 0; i < batch->count; i++) {
		const struct pp_symbol *symbol = batch->sites[i].symbol;
		struct op_error *error = op_remote_image_disassemble(
			image, symbol->offset, symbol->size, &options, &listing);

		/* These two concern one function, and any other error the whole image. */
		if (error && (error->kind == OP_ERROR_INVALID || error->kind == OP_ERROR_NOT_FOUND))
			batch->warning = op_error_first(batch->warning, error);
		else
			OP_TRY(error ? error :
				       take_listing(image, batch, &listing,
						    &batch->code[symbol->id]));
	}
	return NULL;
}

struct op_error *pp_sites_load_code(struct pp_model *model, pp_site_list *sites,
				    const struct pp_code_request *request,
				    const struct pp_code **code)
{
	struct batch batch = {
		.request = request,
		.code = op_arena_allocate(&model->arena,
					  model->symbols.count * sizeof(struct pp_code)),
	};

	if (!batch.code)
		return op_error_no_memory();
	OP_TRY(run_batches(model, batch, sites, request->bytes ? load_bytes : load_listings));
	*code = batch.code;
	return NULL;
}

struct op_error *pp_code_load_symbols(struct pp_model *model, struct pp_symbol *const *symbols,
				      size_t count, const struct pp_code_request *request,
				      const struct pp_code **code)
{
	OP_SCOPED(op_vector_deinit) pp_site_list sites = { 0 };

	for (size_t i = 0; i < count; i++)
		OP_TRY(pp_sites_add(&sites, symbols[i], NULL));
	return pp_sites_load_code(model, &sites, request, code);
}
