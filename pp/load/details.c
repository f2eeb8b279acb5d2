// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/details.h"

#include "libop/disasm/code.h"
#include "pp/load/locate.h"
#include "pp/load/position.h"

/* A symbol, or one of its places. */
struct item {
	struct pp_symbol *symbol;
	struct pp_place *place;
};

struct items {
	OP_VECTOR(struct item) all;
};

/* One image's items, and what is wanted of them. */
struct batch {
	const struct item *items;
	size_t count;
	struct pp_model *model;
	const struct pp_code_request *request;
	struct pp_code *code;
};

typedef struct op_error *answer_taker(const struct batch *batch, struct pp_position_reader *reader);

static uint64_t offset_of(const struct item *item)
{
	return item->place ? item->place->offset : item->symbol->offset;
}

/* The two sides of a differential number their images alike, so pointers tell them apart. */
static int compare_items(const void *left, const void *right)
{
	const struct item *a = left;
	const struct item *b = right;

	if (a->symbol->image->id != b->symbol->image->id)
		return OP_COMPARE(a->symbol->image->id, b->symbol->image->id);
	if (a->symbol->image != b->symbol->image)
		return OP_COMPARE((uintptr_t)a->symbol->image, (uintptr_t)b->symbol->image);
	if (offset_of(a) != offset_of(b))
		return OP_COMPARE(offset_of(a), offset_of(b));
	return a->symbol != b->symbol ? OP_COMPARE(a->symbol->id, b->symbol->id) :
					OP_COMPARE((uintptr_t)a->place, (uintptr_t)b->place);
}

static struct op_error *add_item(struct items *items, struct pp_symbol *symbol,
				 struct pp_place *place)
{
	/* Where inlined calls are frames, a place has the position of its own frame already. */
	if (place && place->position.file)
		return NULL;
	if (!symbol || ((symbol->unknown || symbol->inlined) && !place) ||
	    !pp_image_has_file(symbol->image->stored))
		return NULL;
	return op_vector_push(&items->all, (struct item){ symbol, place });
}

static struct op_error *collect(const struct pp_report *report, bool nested, struct items *items)
{
	op_vector_for_each(row, &report->rows.all) {
		OP_TRY(add_item(items, (*row)->symbol, (*row)->place));
		for (size_t role = 0; nested && role < PP_ROLES; role++) {
			op_vector_for_each(part, &(*row)->below[role].all)
				OP_TRY(add_item(items, (*part)->symbol, (*part)->place));
		}
	}
	return NULL;
}

static void sort_distinct(struct items *items)
{
	size_t kept = 0;

	op_vector_sort(&items->all, compare_items);
	op_vector_for_each(item, &items->all) {
		if (!kept || compare_items(item, &items->all.items[kept - 1]))
			items->all.items[kept++] = *item;
	}
	items->all.count = kept;
}

static struct op_error *run_batch(const struct batch *batch, pp_image_job *job, answer_taker *take)
{
	struct pp_model *model = batch->model;
	const struct pp_image *image = batch->items->symbol->image;
	OP_SCOPED(pp_answer_deinit) struct pp_answer answer = { 0 };
	OP_SCOPED(pp_position_reader_deinit)
	struct pp_position_reader reader = { .cursor = &answer.cursor,
					     .image = image,
					     .arena = &model->arena };

	return pp_ask_image(model, image, job, batch, &answer) ? take(batch, &reader) : NULL;
}

static struct op_error *run_batches(struct batch batch, struct items *items, pp_image_job *job,
				    answer_taker *take)
{
	sort_distinct(items);
	for (size_t first = 0; first < items->all.count; first += batch.count) {
		batch.items = &items->all.items[first];
		for (batch.count = 1; first + batch.count < items->all.count; batch.count++) {
			if (batch.items[batch.count].symbol->image != batch.items->symbol->image)
				break;
		}
		OP_TRY(run_batch(&batch, job, take));
	}
	return NULL;
}

static struct op_error *find_lines(struct op_image *image, const void *request,
				   struct op_buffer *answer)
{
	const struct batch *batch = request;
	OP_SCOPED(pp_position_writer_deinit)
	struct pp_position_writer writer = pp_position_writer_to(answer);

	for (const struct item *item = batch->items; item < batch->items + batch->count; item++)
		OP_TRY(item->place ? pp_position_write(&writer, image, offset_of(item)) :
				     pp_position_write_outermost(&writer, image, offset_of(item)));
	return NULL;
}

static struct op_error *take_lines(const struct batch *batch, struct pp_position_reader *reader)
{
	for (const struct item *item = batch->items; item < batch->items + batch->count; item++)
		OP_TRY(pp_position_read(reader, item->place ? &item->place->position :
							      &item->symbol->position));
	return NULL;
}

struct op_error *pp_lines_resolve(struct pp_report *report)
{
	OP_SCOPED(op_vector_deinit) struct items items = { 0 };

	OP_TRY(collect(report, true, &items));
	return run_batches((struct batch){ .model = report->model }, &items, find_lines,
			   take_lines);
}

struct op_error *pp_lines_resolve_all(struct pp_model *model)
{
	OP_SCOPED(op_vector_deinit) struct items items = { 0 };

	op_vector_for_each(symbol, &model->symbols)
		OP_TRY(add_item(&items, *symbol, NULL));
	op_vector_for_each(place, &model->places)
		OP_TRY(add_item(&items, (*place)->symbol, *place));
	return run_batches((struct batch){ .model = model }, &items, find_lines, take_lines);
}

static struct op_error *find_bytes(struct op_image *image, const void *request,
				   struct op_buffer *answer)
{
	const struct batch *batch = request;

	for (size_t i = 0; i < batch->count; i++) {
		const struct pp_symbol *symbol = batch->items[i].symbol;
		const unsigned char *bytes = op_image_code(image, symbol->offset, symbol->size);

		op_buffer_append_varint(answer, bytes ? symbol->size : 0);
		if (bytes)
			op_buffer_append(answer, bytes, (size_t)symbol->size);
	}
	return NULL;
}

static struct op_error *take_bytes(const struct batch *batch, struct pp_position_reader *reader)
{
	for (size_t i = 0; i < batch->count; i++) {
		struct pp_code *code = &batch->code[batch->items[i].symbol->id];
		uint64_t size = op_cursor_varint(reader->cursor);
		const void *bytes = op_cursor_take(reader->cursor, size);

		if (!bytes || !size)
			continue;
		code->size = (size_t)size;
		code->bytes = op_arena_copy(reader->arena, bytes, code->size);
		if (!code->bytes)
			return op_error_no_memory();
	}
	return NULL;
}

/* For each symbol: an error, or an empty text and its listing. */
static struct op_error *disassemble(struct op_image *image, const void *request,
				    struct op_buffer *answer)
{
	const struct batch *batch = request;
	struct op_listing_options options = { batch->model->demangling,
					      batch->request->objdump_words, op_objdump_run };
	OP_SCOPED(op_listing_deinit) struct op_listing listing = { 0 };
	OP_SCOPED(pp_position_writer_deinit)
	struct pp_position_writer writer = pp_position_writer_to(answer);

	for (size_t i = 0; i < batch->count; i++) {
		const struct pp_symbol *symbol = batch->items[i].symbol;
		OP_AUTO(op_error_destroy)
		struct op_error *error = op_image_disassemble(image, symbol->offset, symbol->size,
							      &options, &listing);

		if (error && error->kind == OP_ERROR_UNSUPPORTED)
			return op_steal(error);
		op_buffer_append_string(answer, error ? error->message : "");
		if (error)
			continue;
		op_buffer_append_string(answer, listing.format);
		op_buffer_append_string(answer, listing.section);
		op_buffer_append_varint(answer, listing.instructions.count);
		op_vector_for_each(instruction, &listing.instructions) {
			op_buffer_append_varint(answer, instruction->offset);
			op_buffer_append_varint(answer, instruction->address);
			op_buffer_append_string(answer, instruction->text);
			if (batch->request->positions)
				OP_TRY(pp_position_write(&writer, image, instruction->offset));
		}
	}
	return NULL;
}

static struct op_error *take_listing(const struct batch *batch, struct pp_position_reader *reader,
				     struct pp_code *code)
{
	struct op_cursor *cursor = reader->cursor;

	code->format = op_arena_strdup(reader->arena, op_cursor_string(cursor));
	code->section = op_arena_strdup(reader->arena, op_cursor_string(cursor));

	uint64_t claimed = op_cursor_varint(cursor);
	size_t count = (size_t)OP_MIN(claimed, op_cursor_left(cursor));
	struct pp_instruction *instructions =
		count < SIZE_MAX / sizeof(*instructions) ?
			op_arena_allocate(reader->arena, (count + 1) * sizeof(*instructions)) :
			NULL;

	if (!code->format || !code->section || !instructions)
		return op_error_no_memory();
	for (struct pp_instruction *next = instructions; next < instructions + count; next++) {
		next->offset = op_cursor_varint(cursor);
		next->address = op_cursor_varint(cursor);
		next->text = op_arena_strdup(reader->arena, op_cursor_string(cursor));
		if (!next->text)
			return op_error_no_memory();
		if (batch->request->positions)
			OP_TRY(pp_position_read(reader, &next->position));
	}
	code->instructions = instructions;
	code->instruction_count = count;
	return NULL;
}

static struct op_error *take_listings(const struct batch *batch, struct pp_position_reader *reader)
{
	bool warned = false;

	for (size_t i = 0; i < batch->count; i++) {
		const char *failure = op_cursor_string(reader->cursor);

		if (!*failure)
			OP_TRY(take_listing(batch, reader,
					    &batch->code[batch->items[i].symbol->id]));
		else if (!warned)
			pp_warn_once(op_error_create(OP_ERROR_INVALID, "%s", failure));
		warned = warned || *failure;
	}
	return NULL;
}

static struct op_error *load_code(struct pp_model *model, struct items *items,
				  const struct pp_code_request *request,
				  const struct pp_code **code)
{
	struct batch batch = {
		.model = model,
		.request = request,
		.code = op_arena_allocate(&model->arena,
					  model->symbols.count * sizeof(struct pp_code)),
	};

	if (!batch.code)
		return op_error_no_memory();
	OP_TRY(request->bytes ? run_batches(batch, items, find_bytes, take_bytes) :
				run_batches(batch, items, disassemble, take_listings));
	*code = batch.code;
	return NULL;
}

struct op_error *pp_code_load(struct pp_report *report, const struct pp_code_request *request,
			      const struct pp_code **code)
{
	OP_SCOPED(op_vector_deinit) struct items items = { 0 };

	OP_TRY(collect(report, false, &items));
	return load_code(report->model, &items, request, code);
}

struct op_error *pp_code_load_symbols(struct pp_model *model, struct pp_symbol *const *symbols,
				      size_t count, const struct pp_code_request *request,
				      const struct pp_code **code)
{
	OP_SCOPED(op_vector_deinit) struct items items = { 0 };

	for (size_t i = 0; i < count; i++)
		OP_TRY(add_item(&items, symbols[i], NULL));
	return load_code(model, &items, request, code);
}
