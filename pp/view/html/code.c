// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The page's third part: each function's heat, its instructions, and the source around them. A line
 * is a symbol's id or "sources", a space, and JSON, so that the page parses only what it shows.
 */
#include <inttypes.h>

#include "cli/message.h"
#include "cli/quote.h"
#include "pp/view/html/html.h"
#include "pp/view/views.h"

/* Disassembling takes time and room, so the coldest functions of a huge program go without. */
#define MOST_CODE_BYTES ((uint64_t)2 << 20)
#define CONTEXT_LINES 4
/* Sampled lines that are no further apart are shown with all that lies between. */
#define MOST_BRIDGED_LINES 40

/* The weight on an address, a source line or a function, without and with that of its calls. */
struct heat {
	uint64_t own;
	uint64_t total;
	/* The innermost frame of the last stack that was added, so that recursion counts once. */
	uint32_t last;
};

struct heat_map {
	size_t columns;
	/* By a place's id: the first place of its symbol that has its file and line. */
	uint32_t *line_of;
	/* Each has one for each column: by a place's id, by `line_of`, and by a symbol's id. */
	struct heat *places;
	struct heat *lines;
	struct heat *symbols;
	/* By the id of an inlined symbol, a function that it was inlined into. */
	const struct pp_symbol **hosts;
};

struct stack_weight {
	uint32_t frame;
	uint32_t column;
	uint64_t weight;
};

struct line_entry {
	const struct pp_symbol *symbol;
	const struct pp_source_file *file;
	uintptr_t line;
	uint32_t place;
};

static struct op_error *find_lines(struct heat_map *map, const struct pp_model *model)
{
	OP_SCOPED(op_table_deinit) struct op_table lines = OP_TABLE_INIT(struct line_entry, place);

	op_vector_for_each(entry, &model->places) {
		const struct pp_place *place = *entry;
		struct line_entry key = { place->symbol, place->position.file, place->position.line,
					  0 };
		bool added;
		struct line_entry *line = op_table_insert(&lines, &key, &added);

		if (!line)
			return op_error_no_memory();
		if (added)
			line->place = place->id;
		map->line_of[place->id] = line->place;
	}
	return NULL;
}

static void add_heat(struct heat *heat, uint32_t stack, uint64_t weight, bool own)
{
	if (heat->last == stack)
		return;
	heat->last = stack;
	heat->total += weight;
	heat->own += own ? weight : 0;
}

/* An inlined call's instructions are its caller's too, so they count as that one's own. */
static void add_stack(struct heat_map *map, const struct pp_model *model, struct stack_weight sum)
{
	uint32_t stack = sum.frame;
	size_t column = sum.column;
	uint64_t weight = sum.weight;
	bool own = true;

	for (uint32_t frame = stack; frame; frame = pp_frame_caller(model, frame)) {
		const struct pp_place *place = pp_frame_place(model, frame);

		add_heat(&map->places[place->id * map->columns + column], stack, weight, own);
		add_heat(&map->lines[map->line_of[place->id] * map->columns + column], stack,
			 weight, own);
		add_heat(&map->symbols[place->symbol->id * map->columns + column], stack, weight,
			 own);
		own &= place->symbol->inlined;
	}
}

static void find_hosts(struct heat_map *map, const struct pp_model *model)
{
	for (uint32_t frame = 0; frame < model->frames.count; frame++) {
		if (model->frames.items[frame].frame == OP_NONE)
			continue;

		const struct pp_symbol **host =
			&map->hosts[pp_frame_place(model, frame)->symbol->id];
		const struct pp_symbol *outer =
			pp_frame_place(model, pp_frame_real(model, frame))->symbol;

		if (!*host || map->symbols[outer->id * map->columns].own >
				      map->symbols[(*host)->id * map->columns].own)
			*host = outer;
	}
}

static struct op_error *heat_map_init(struct heat_map *map, const struct pp_model *model,
				      struct op_arena *arena)
{
	size_t columns = model->columns.count;
	OP_SCOPED(op_table_deinit)
	struct op_table sums = OP_TABLE_INIT(struct stack_weight, weight);

	*map = (struct heat_map){
		.columns = columns,
		.line_of = op_arena_allocate(arena, model->places.count * sizeof(uint32_t)),
		.places = op_arena_allocate(arena,
					    model->places.count * columns * sizeof(struct heat)),
		.lines = op_arena_allocate(arena,
					   model->places.count * columns * sizeof(struct heat)),
		.symbols = op_arena_allocate(arena,
					     model->symbols.count * columns * sizeof(struct heat)),
		.hosts =
			op_arena_allocate(arena, model->symbols.count * sizeof(struct pp_symbol *)),
	};
	if (!map->line_of || !map->places || !map->lines || !map->symbols || !map->hosts)
		return op_error_no_memory();
	OP_TRY(find_lines(map, model));
	op_vector_for_each(sample, &model->samples) {
		struct stack_weight *sum =
			op_table_insert(&sums, (uint32_t[]){ sample->frame, sample->column }, NULL);

		if (!sum)
			return op_error_no_memory();
		if (!sample->place->symbol->excluded)
			sum->weight += sample->amount.weight;
	}
	op_table_for_each(struct stack_weight, sum, &sums)
		add_stack(map, model, *sum);
	find_hosts(map, model);
	return NULL;
}

/* Lines of one source that some function shows. */
struct excerpt {
	uint32_t source;
	uint32_t first;
	uint32_t last;
	/* The image whose positions refer to the lines. */
	const struct pp_image *image;
};

struct writer {
	struct pp_model *model;
	struct pp_sources *sources;
	struct op_buffer *json;
	struct heat_map heat;
	const struct pp_code *code;
	OP_VECTOR(struct excerpt) excerpts;
	/* The excerpts of the function that is being written. */
	OP_VECTOR(struct excerpt) wanted;
};

static void writer_deinit(struct writer *writer)
{
	op_vector_deinit(&writer->excerpts);
	op_vector_deinit(&writer->wanted);
}

/* A function's own samples count for more than those that only pass through it. */
static double worth_of(const struct writer *writer, const struct pp_symbol *symbol)
{
	double worth = 0;

	for (size_t i = 0; i < writer->heat.columns; i++) {
		const struct heat *heat =
			&writer->heat.symbols[symbol->id * writer->heat.columns + i];

		worth += ((double)heat->own + (double)heat->total / 4) /
			 (double)OP_MAX(writer->model->columns.items[i].total.weight, 1);
	}
	return worth;
}

static int compare_worth(const void *left, const void *right, void *writer)
{
	return OP_COMPARE(worth_of(writer, *(struct pp_symbol *const *)right),
			  worth_of(writer, *(struct pp_symbol *const *)left));
}

static struct op_error *load_code(struct writer *writer)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct pp_symbol *) chosen = { 0 };
	uint64_t room = MOST_CODE_BYTES;
	size_t kept = 0;

	op_vector_for_each(symbol, &writer->model->symbols) {
		if (worth_of(writer, *symbol) > 0)
			OP_TRY(op_vector_push(&chosen, *symbol));
	}
	if (chosen.count > 1)
		qsort_r(chosen.items, chosen.count, sizeof(struct pp_symbol *), compare_worth,
			writer);
	op_vector_for_each(symbol, &chosen) {
		if ((*symbol)->size <= room) {
			room -= (*symbol)->size;
			chosen.items[kept++] = *symbol;
		}
	}
	return pp_code_load_symbols(writer->model, chosen.items, kept,
				    &(struct pp_code_request){ .positions = true }, &writer->code);
}

/* The source's number or -1, and the line. With `shown`, the present function wants that line. */
static struct op_error *put_position(struct writer *writer, struct pp_position position, bool shown)
{
	struct pp_source *source;

	if (!position.file) {
		pp_page_put(writer->json, "-1,0");
		return NULL;
	}
	OP_TRY(pp_sources_get(writer->sources, position.file, &source));
	pp_page_put(writer->json, "%" PRIu32 ",%" PRIu32, source->id, position.line);
	if (!shown || !position.line || position.line > INT32_MAX)
		return NULL;
	return op_vector_push(
		&writer->wanted,
		(struct excerpt){ source->id,
				  OP_MAX(position.line, CONTEXT_LINES + 1) - CONTEXT_LINES,
				  position.line + CONTEXT_LINES, position.file->image });
}

/* Ends the open array with the own and the total weight of each column. */
static void put_heat(struct writer *writer, const struct heat *all, uint32_t id)
{
	const struct heat *heat = &all[id * writer->heat.columns];

	for (size_t i = 0; i < writer->heat.columns; i++)
		pp_page_put(writer->json, "%" PRIu64 ",%" PRIu64, heat[i].own, heat[i].total);
	pp_page_put(writer->json, "]");
}

static int compare_excerpts(const void *left, const void *right)
{
	const struct excerpt *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(a->source, b->source), OP_COMPARE(a->first, b->first));
}

static struct op_error *put_excerpts(struct writer *writer)
{
	op_vector_sort(&writer->wanted, compare_excerpts);
	pp_page_put(writer->json, "],\"excerpts\":[");
	for (size_t i = 0; i < writer->wanted.count;) {
		struct excerpt joined = writer->wanted.items[i];

		for (;
		     i < writer->wanted.count && writer->wanted.items[i].source == joined.source &&
		     writer->wanted.items[i].first <= joined.last + MOST_BRIDGED_LINES;
		     i++)
			joined.last = OP_MAX(joined.last, writer->wanted.items[i].last);
		pp_page_put(writer->json, "[%" PRIu32 ",%" PRIu32 ",%" PRIu32 "]", joined.source,
			    joined.first, joined.last);
		OP_TRY(op_vector_push(&writer->excerpts, joined));
	}
	writer->wanted.count = 0;
	return NULL;
}

/* Adds a further item to the open array. Escapes all control characters but tabs. */
static void put_code_text(struct writer *writer, const char *text, size_t size)
{
	OP_SCOPED(pp_line_deinit) struct pp_line line = { 0 };

	pp_line_code(&line, text, size);
	op_buffer_append_text(writer->json, ",");
	cli_quote_json(writer->json, op_buffer_text(&line.text));
	writer->json->failed |= line.text.failed;
}

/* Addresses count from the symbol's, since a number of JSON holds only 53 bits. */
static struct op_error *put_instructions(struct writer *writer, const struct pp_symbol *symbol)
{
	const struct pp_code *code = &writer->code[symbol->id];

	pp_page_put(writer->json, "],\"instructions\":[");
	for (size_t i = 0; i < code->instruction_count; i++) {
		const struct pp_instruction *instruction = &code->instructions[i];

		pp_page_put(writer->json, "[%" PRIu64, instruction->offset - symbol->offset);
		OP_TRY(put_position(writer, instruction->position, false));
		put_code_text(writer, instruction->text, strlen(instruction->text));
		pp_page_put(writer->json, "]");
	}
	return NULL;
}

static struct op_error *put_function(struct writer *writer, struct pp_place *const *places,
				     size_t count)
{
	const struct pp_symbol *symbol = places[0]->symbol;
	const struct pp_symbol *host = writer->heat.hosts[symbol->id];
	struct op_buffer *json = writer->json;

	pp_page_put(json,
		    "%" PRIu32 " {\"address\":\"0x%" PRIx64 "\",\"host\":%" PRIu32 ",\"start\":[",
		    symbol->id, symbol->address, host ? host->id : symbol->id);
	OP_TRY(put_position(writer, symbol->position, true));
	pp_page_put(json, "],\"places\":[");
	for (size_t i = 0; i < count; i++) {
		pp_page_put(json, "[%" PRIu64, places[i]->offset - symbol->offset);
		put_heat(writer, writer->heat.places, places[i]->id);
	}
	pp_page_put(json, "],\"lines\":[");
	for (size_t i = 0; i < count; i++) {
		if (!places[i]->position.file ||
		    writer->heat.line_of[places[i]->id] != places[i]->id)
			continue;
		pp_page_put(json, "[");
		OP_TRY(put_position(writer, places[i]->position, true));
		put_heat(writer, writer->heat.lines, places[i]->id);
	}
	OP_TRY(put_excerpts(writer));
	OP_TRY(put_instructions(writer, symbol));
	pp_page_put(json, "]}\n");
	return NULL;
}

static int compare_places(const void *left, const void *right)
{
	const struct pp_place *a = *(struct pp_place *const *)left;
	const struct pp_place *b = *(struct pp_place *const *)right;

	return OP_ORDER_BY(OP_COMPARE(a->symbol->id, b->symbol->id),
			   OP_COMPARE(a->offset, b->offset));
}

static struct op_error *put_functions(struct writer *writer)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct pp_place *) places = { 0 };

	op_vector_for_each(place, &writer->model->places) {
		if (!(*place)->symbol->truncated && worth_of(writer, (*place)->symbol) > 0)
			OP_TRY(op_vector_push(&places, *place));
	}
	op_vector_sort(&places, compare_places);
	for (size_t start = 0, end = 0; start < places.count; start = end) {
		while (end < places.count &&
		       places.items[end]->symbol == places.items[start]->symbol)
			end++;
		OP_TRY(put_function(writer, &places.items[start], end - start));
	}
	return NULL;
}

/* Takes the source's excerpts off the front of `*next`. */
static struct op_error *put_source(struct writer *writer, struct pp_source *source, size_t *next)
{
	struct op_buffer *json = writer->json;
	size_t written = 0;

	pp_page_quote(json, "{\"path\":", source->file->path);
	pp_page_put(json, "\"lines\":[");
	for (; *next < writer->excerpts.count && writer->excerpts.items[*next].source == source->id;
	     ++*next) {
		const struct excerpt *excerpt = &writer->excerpts.items[*next];

		OP_TRY(pp_source_read(writer->sources, source));
		if (!pp_source_is_open_to(source, excerpt->image))
			continue;
		for (size_t line = OP_MAX(excerpt->first, written + 1);
		     line <= OP_MIN(excerpt->last, source->lines.count); line++) {
			pp_page_put(json, "[%zu", line);
			put_code_text(writer, source->lines.items[line - 1].text,
				      source->lines.items[line - 1].size);
			pp_page_put(json, "]");
			written = line;
		}
	}
	pp_page_put(json, "],\"found\":%d,\"changed\":%d}", source->found != NULL, source->changed);
	return NULL;
}

static struct op_error *put_sources(struct writer *writer)
{
	const struct pp_source *example = NULL;
	size_t missing = 0, next = 0;

	op_vector_sort(&writer->excerpts, compare_excerpts);
	writer->sources->quiet = true;
	op_vector_for_each(source, &writer->sources->all) {
		OP_TRY(put_source(writer, *source, &next));
		if ((*source)->sought && !(*source)->found && !missing++)
			example = *source;
	}
	if (example)
		cli_note("the page lacks %zu source file%s %s; name directories with --search-dirs",
			 missing, missing == 1 ? "," : "s, such as", example->file->path);
	return NULL;
}

struct op_error *pp_page_describe_code(const struct pp_page *page, struct op_buffer *json)
{
	OP_SCOPED(writer_deinit)
	struct writer writer = { .model = page->report->model,
				 .sources = page->sources,
				 .json = json };

	if (!page->sources)
		return NULL;
	OP_TRY(pp_lines_resolve_all(writer.model));
	OP_TRY(heat_map_init(&writer.heat, writer.model, &page->report->arena));
	OP_TRY(load_code(&writer));
	OP_TRY(put_functions(&writer));
	pp_page_put(json, "sources [");
	OP_TRY(put_sources(&writer));
	pp_page_put(json, "]\n");
	return NULL;
}
