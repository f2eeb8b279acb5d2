// SPDX-License-Identifier: GPL-2.0-or-later
/* Callgrind's profile format, version 1, with an address and a line for each cost. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "pp/export/formats.h"

#define NO_FILE "???"

/* What a place costs by itself, or through its calls of one function. */
struct cost {
	const struct pp_place *place;
	/* NULL for its own. */
	const struct pp_symbol *callee;
	/* The samples in which the call was on the stack, and the last of them. */
	uint64_t calls;
	const struct pp_sample *last;
	/* One for each column. */
	struct pp_amount *amounts;
};

struct function {
	/* The first of its places that was seen, which settles its file. */
	const struct pp_place *place;
	/* The last sample whose stack has entered it. */
	const struct pp_sample *entered;
};

/* The format numbers each kind of name on its own. */
enum names {
	OBJECTS,
	FILES,
	FUNCTIONS,
	NAME_KINDS,
};

struct writer {
	const struct pp_export *export;
	struct op_table costs;
	/* By symbol id. */
	struct function *functions;
	OP_VECTOR(const struct pp_place *) path;
	struct op_string_pool names[NAME_KINDS];
	struct op_buffer text;
	struct op_arena arena;
};

static void writer_deinit(struct writer *writer)
{
	op_table_deinit(&writer->costs);
	free(writer->functions);
	op_vector_deinit(&writer->path);
	for (size_t i = 0; i < NAME_KINDS; i++)
		op_string_pool_deinit(&writer->names[i]);
	op_buffer_deinit(&writer->text);
	op_arena_deinit(&writer->arena);
}

static struct op_error *charge(struct writer *writer, struct cost key,
			       const struct pp_sample *sample, bool costs)
{
	size_t columns = writer->export->model->columns.count;
	struct cost *cost = op_table_insert(&writer->costs, &key, NULL);

	if (cost && !cost->amounts)
		cost->amounts = op_arena_allocate(&writer->arena, columns * sizeof(*cost->amounts));
	if (!cost || !cost->amounts)
		return op_error_no_memory();
	if (cost->last != sample)
		cost->calls += sample->amount.samples;
	cost->last = sample;
	if (costs)
		pp_amount_add(&cost->amounts[sample->column], sample->amount);
	return NULL;
}

/*
 * Readers take a function's inclusive cost for the sum of the calls to it. So only the outermost
 * call of each function carries the sample, or recursion would pass 100%.
 */
static struct op_error *add_sample(struct writer *writer, const struct pp_sample *sample)
{
	const struct pp_model *model = writer->export->model;
	const struct pp_place *caller = NULL;

	for (uint32_t frame = sample->frame; frame; frame = pp_frame_caller(model, frame)) {
		if (writer->export->inlined || !pp_frame_place(model, frame)->symbol->inlined)
			OP_TRY(op_vector_push(&writer->path, pp_frame_place(model, frame)));
	}
	while (writer->path.count) {
		const struct pp_place *place = writer->path.items[--writer->path.count];
		struct function *function = &writer->functions[place->symbol->id];

		if (caller)
			OP_TRY(charge(writer,
				      (struct cost){ .place = caller, .callee = place->symbol },
				      sample, function->entered != sample));
		if (!function->place)
			function->place = place;
		function->entered = sample;
		caller = place;
	}
	return charge(writer, (struct cost){ .place = caller }, sample, true);
}

static int compare_costs(const void *left, const void *right)
{
	const struct cost *a = left, *b = right;

	return OP_ORDER_BY(
		OP_COMPARE(a->place->symbol->id, b->place->symbol->id),
		OP_COMPARE(a->place->address, b->place->address),
		OP_COMPARE(a->place->id, b->place->id),
		OP_COMPARE(a->callee ? a->callee->id + 1 : 0, b->callee ? b->callee->id + 1 : 0));
}

/* "KEY=(NUMBER)", followed by the name in `text` the first time. */
static struct op_error *print_text(struct writer *writer, const char *key, enum names kind)
{
	size_t known = op_string_pool_count(&writer->names[kind]);
	const char *name = op_buffer_text(&writer->text);
	uint32_t id;

	OP_TRY(op_buffer_check(&writer->text));
	OP_TRY(op_string_pool_add(&writer->names[kind], name, &id));
	printf("%s=(%" PRIu32 ")%s%s\n", key, id + 1, id < known ? "" : " ",
	       id < known ? "" : name);
	return NULL;
}

static struct op_error *print_path(struct writer *writer, const char *key, enum names kind,
				   const char *path)
{
	op_buffer_truncate(&writer->text, 0);
	op_text_append_escaped(&writer->text, *path ? path : NO_FILE);
	return print_text(writer, key, kind);
}

static const char *file_of(const struct writer *writer, const struct pp_symbol *symbol)
{
	assert(symbol);

	const struct pp_source_file *file = pp_export_file(writer->functions[symbol->id].place);

	return file ? file->path : NO_FILE;
}

static struct op_error *print_function(struct writer *writer, const struct pp_symbol *symbol,
				       bool called)
{
	OP_TRY(print_path(writer, called ? "cob" : "ob", OBJECTS, symbol->image->long_name));
	OP_TRY(print_path(writer, called ? "cfi" : "fl", FILES, file_of(writer, symbol)));
	pp_export_name(symbol, &writer->text);
	return print_text(writer, called ? "cfn" : "fn", FUNCTIONS);
}

static void print_amount(struct pp_amount amount)
{
	printf(" %" PRIu64 " %" PRIu64, amount.samples, amount.weight);
}

/* A line of another file would cut the function in two for callgrind_annotate, so it gets none. */
static struct op_error *print_cost(struct writer *writer, const struct cost *cost)
{
	struct pp_position position = cost->place->position;
	bool in_own_file =
		position.file && !strcmp(position.file->path, file_of(writer, cost->place->symbol));

	if (cost->callee) {
		OP_TRY(print_function(writer, cost->callee, true));
		printf("calls=%" PRIu64 " 0x%" PRIx64 " %" PRIu32 "\n", cost->calls,
		       cost->callee->address, cost->callee->declaration.line);
	}
	printf("0x%" PRIx64 " %" PRIu32, cost->place->address, in_own_file ? position.line : 0);
	for (size_t i = 0; i < writer->export->model->columns.count; i++)
		print_amount(cost->amounts[i]);
	putchar('\n');
	return NULL;
}

static struct op_error *print_header(struct writer *writer)
{
	const struct pp_model *model = writer->export->model;

	op_text_append_escaped(&writer->text, model->run->target);
	printf("# callgrind format\nversion: 1\ncreator: " PACKAGE_STRING "\n");
	if (writer->text.size)
		printf("cmd: %s\n", op_buffer_text(&writer->text));
	printf("positions: instr line\nevents:");
	for (size_t i = 0; i < model->columns.count; i++) {
		pp_export_event_name(model, i, &writer->text);
		OP_TRY(op_buffer_check(&writer->text));
		printf(" %s_samples %s%s", op_buffer_text(&writer->text),
		       op_buffer_text(&writer->text),
		       model->columns.items[i].event->stored->timed ? "_ns" : "");
	}
	printf("\nsummary:");
	op_vector_for_each(column, &model->columns)
		print_amount(column->total);
	putchar('\n');
	return NULL;
}

struct op_error *pp_export_callgrind(const struct pp_export *export)
{
	const struct pp_symbol *current = NULL;
	OP_SCOPED(writer_deinit)
	struct writer writer = {
		.export = export,
		.costs = OP_TABLE_INIT(struct cost, calls),
		.functions = calloc(export->model->symbols.count, sizeof(struct function)),
	};

	if (!writer.functions)
		return op_error_no_memory();
	op_vector_for_each(sample, &export->model->samples)
		OP_TRY(add_sample(&writer, sample));
	op_sort(writer.costs.entries, writer.costs.count, sizeof(struct cost), compare_costs);
	OP_TRY(print_header(&writer));
	op_table_for_each(struct cost, cost, &writer.costs) {
		if (cost->place->symbol != current) {
			current = cost->place->symbol;
			putchar('\n');
			OP_TRY(print_function(&writer, current, false));
		}
		OP_TRY(print_cost(&writer, cost));
	}
	return NULL;
}
