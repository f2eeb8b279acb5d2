// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The page's third part. A line is a key, a space, and JSON, so that the page parses only what it
 * shows. The key SYMBOL has a function's instructions, SYMBOL.APPLICATION its heat in one
 * application, and "sources" the source around all heat. The capitals stand for ids.
 */
#include <inttypes.h>

#include "cli/message.h"
#include "cli/quote.h"
#include "pp/view/html/heat.h"
#include "pp/view/html/html.h"
#include "pp/view/views.h"

/* Disassembling takes time and room, so the coldest functions of a huge program go without. */
#define MOST_CODE_BYTES ((uint64_t)2 << 20)
#define CONTEXT_LINES 4
/* Sampled lines that are no further apart are shown with all that lies between. */
#define MOST_BRIDGED_LINES 40
/* Of an event. Every program starts in the C library, whose sources are seldom installed. */
#define NOTABLE_MISSING_SHARE 0.05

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
	struct pp_heat_map heat;
	/* By a symbol's id: how much its code deserves to be in the page. */
	double *worth;
	const struct pp_code *code;
	OP_VECTOR(struct excerpt) excerpts;
	/* The excerpts of the function that is being written. */
	OP_VECTOR(struct excerpt) wanted;
};

static void writer_deinit(struct writer *writer)
{
	pp_heat_map_deinit(&writer->heat);
	free(writer->worth);
	op_vector_deinit(&writer->excerpts);
	op_vector_deinit(&writer->wanted);
}

/* A function's own samples count for more than those that only pass through it. */
static struct op_error *find_worth(struct writer *writer)
{
	const struct pp_model *model = writer->model;

	writer->worth = calloc(model->symbols.count, sizeof(*writer->worth));
	if (!writer->worth)
		return op_error_no_memory();
	op_table_for_each(const struct pp_spot, spot, &writer->heat.spots) {
		const struct pp_heat *heat =
			pp_spot_heat(&writer->heat, op_table_index(&writer->heat.spots, spot));

		for (size_t i = 0; spot->kind == PP_SPOT_FUNCTION && i < model->columns.count; i++)
			writer->worth[spot->symbol->id] +=
				((double)heat[i].own + (double)heat[i].total / 4) /
				(double)OP_MAX(model->columns.items[i].total.weight, 1);
	}
	return NULL;
}

static int compare_worth(const void *left, const void *right, void *worth)
{
	const struct pp_symbol *a = *(struct pp_symbol *const *)left;
	const struct pp_symbol *b = *(struct pp_symbol *const *)right;

	return OP_COMPARE(((double *)worth)[b->id], ((double *)worth)[a->id]);
}

static struct op_error *load_code(struct writer *writer)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct pp_symbol *) chosen = { 0 };
	uint64_t room = MOST_CODE_BYTES;
	size_t kept = 0;

	op_vector_for_each(symbol, &writer->model->symbols) {
		if (writer->worth[(*symbol)->id] > 0)
			OP_TRY(op_vector_push(&chosen, *symbol));
	}
	if (chosen.count > 1)
		qsort_r(chosen.items, chosen.count, sizeof(struct pp_symbol *), compare_worth,
			writer->worth);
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
static void put_heat(struct writer *writer, const struct pp_spot *spot)
{
	const struct pp_heat *heat =
		pp_spot_heat(&writer->heat, op_table_index(&writer->heat.spots, spot));

	for (size_t i = 0; i < writer->model->columns.count; i++)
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

	pp_page_put(writer->json, "%" PRIu32 " {\"address\":\"0x%" PRIx64 "\",\"instructions\":[",
		    symbol->id, symbol->address);
	for (size_t i = 0; i < code->instruction_count; i++) {
		const struct pp_instruction *instruction = &code->instructions[i];

		pp_page_put(writer->json, "[%" PRIu64, instruction->offset - symbol->offset);
		OP_TRY(put_position(writer, instruction->position, false));
		put_code_text(writer, instruction->text, strlen(instruction->text));
		pp_page_put(writer->json, "]");
	}
	pp_page_put(writer->json, "]}\n");
	return NULL;
}

/* `spots` has a function, then its addresses, then its lines. */
static struct op_error *put_function(struct writer *writer, const struct pp_spot *const *spots,
				     size_t count)
{
	const struct pp_symbol *symbol = spots[0]->symbol;
	const struct pp_spot *host = op_table_at(&writer->heat.spots, spots[0]->host);
	struct op_buffer *json = writer->json;
	size_t at = 1;

	pp_page_put(json, PP_PAGE_CODE_KEY " {\"host\":\"" PP_PAGE_CODE_KEY "\",\"start\":[",
		    symbol->id, spots[0]->application->id, host->symbol->id, host->application->id);
	OP_TRY(put_position(writer, symbol->position, true));
	pp_page_put(json, "],\"places\":[");
	for (; at < count && spots[at]->kind == PP_SPOT_ADDRESS; at++) {
		pp_page_put(json, "[%" PRIu64, spots[at]->where - symbol->offset);
		put_heat(writer, spots[at]);
	}
	pp_page_put(json, "],\"lines\":[");
	for (; at < count; at++) {
		struct pp_position position = { spots[at]->file, (uint32_t)spots[at]->where };

		if (!position.file)
			continue;
		pp_page_put(json, "[");
		OP_TRY(put_position(writer, position, true));
		put_heat(writer, spots[at]);
	}
	OP_TRY(put_excerpts(writer));
	pp_page_put(json, "]}\n");
	return NULL;
}

/* Ties keep the table's order, so that the page does not depend on where memory lies. */
static int compare_spots(const void *left, const void *right)
{
	const struct pp_spot *a = *(const struct pp_spot *const *)left;
	const struct pp_spot *b = *(const struct pp_spot *const *)right;

	return OP_ORDER_BY(OP_COMPARE(a->symbol->id, b->symbol->id),
			   OP_COMPARE(a->application->id, b->application->id),
			   OP_COMPARE(a->kind, b->kind), OP_COMPARE(a->where, b->where),
			   OP_COMPARE(a, b));
}

static struct op_error *put_functions(struct writer *writer)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(const struct pp_spot *) spots = { 0 };

	op_table_for_each(const struct pp_spot, spot, &writer->heat.spots) {
		if (!spot->symbol->truncated)
			OP_TRY(op_vector_push(&spots, spot));
	}
	op_vector_sort(&spots, compare_spots);
	for (size_t start = 0, end = 1; start < spots.count; start = end++) {
		const struct pp_symbol *symbol = spots.items[start]->symbol;

		while (end < spots.count && spots.items[end]->kind != PP_SPOT_FUNCTION)
			end++;
		if (!start || spots.items[start - 1]->symbol != symbol)
			OP_TRY(put_instructions(writer, symbol));
		OP_TRY(put_function(writer, &spots.items[start], end - start));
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

static bool is_missing(const struct pp_source *source)
{
	return source->sought && !source->found;
}

/* Sets `example` to the missing source with the hottest line, if enough samples fell in such. */
static struct op_error *find_missed(struct writer *writer, const struct pp_source **example)
{
	const struct pp_model *model = writer->model;
	double sum = 0, highest = 0;

	op_table_for_each(const struct pp_spot, spot, &writer->heat.spots) {
		const struct pp_heat *heat =
			pp_spot_heat(&writer->heat, op_table_index(&writer->heat.spots, spot));
		struct pp_source *source;
		double share = 0;

		if (spot->kind != PP_SPOT_LINE || !spot->file)
			continue;
		OP_TRY(pp_sources_get(writer->sources, spot->file, &source));
		for (size_t i = 0; is_missing(source) && i < model->columns.count; i++)
			share += (double)heat[i].own /
				 (double)OP_MAX(model->columns.items[i].total.weight, 1);
		sum += share;
		if (share > highest) {
			highest = share;
			*example = source;
		}
	}
	if (sum < NOTABLE_MISSING_SHARE)
		*example = NULL;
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
		missing += is_missing(*source);
	}
	OP_TRY(find_missed(writer, &example));
	pp_sources_sum_up(writer->sources);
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
	OP_TRY(pp_heat_map_init(&writer.heat, writer.model));
	OP_TRY(find_worth(&writer));
	OP_TRY(load_code(&writer));
	OP_TRY(put_functions(&writer));
	pp_page_put(json, "sources [");
	OP_TRY(put_sources(&writer));
	pp_page_put(json, "]\n");
	return NULL;
}
