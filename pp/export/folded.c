// SPDX-License-Identifier: GPL-2.0-or-later
/* Stacks that read alike are summed in a tree of names, since their text can take gigabytes. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "libop/base/text.h"
#include "pp/export/formats.h"

/* Node 0 is the root, which has no name. */
struct node {
	uint32_t caller;
	uint32_t name;
	uint32_t depth;
};

struct line {
	uint32_t application;
	uint32_t node;
	uint64_t value;
};

struct folding {
	struct op_string_pool names;
	struct op_table nodes;
	struct op_table lines;
	/* By the ids of symbols, images and stacks. */
	OP_VECTOR(uint32_t) symbol_names;
	OP_VECTOR(uint32_t) image_names;
	OP_VECTOR(uint32_t) node_of;
	OP_VECTOR(uint32_t) path;
	struct op_buffer text;
};

static void folding_deinit(struct folding *folding)
{
	op_string_pool_deinit(&folding->names);
	op_table_deinit(&folding->nodes);
	op_table_deinit(&folding->lines);
	op_vector_deinit(&folding->symbol_names);
	op_vector_deinit(&folding->image_names);
	op_vector_deinit(&folding->node_of);
	op_vector_deinit(&folding->path);
	op_buffer_deinit(&folding->text);
}

/* The format has no escape for its separator, which Java's signatures are full of. */
static struct op_error *keep_text(struct folding *folding, uint32_t *name)
{
	OP_TRY(op_buffer_check(&folding->text));
	for (size_t i = 0; i < folding->text.size; i++) {
		if (folding->text.bytes[i] == ';')
			folding->text.bytes[i] = ':';
	}
	return op_string_pool_add(&folding->names, op_buffer_text(&folding->text), name);
}

static struct op_error *name_all(struct folding *folding, const struct pp_model *model)
{
	uint32_t name;

	op_vector_for_each(symbol, &model->symbols) {
		pp_export_name(*symbol, &folding->text);
		OP_TRY(keep_text(folding, &name));
		OP_TRY(op_vector_push(&folding->symbol_names, name));
	}
	op_vector_for_each(image, &model->images) {
		op_buffer_truncate(&folding->text, 0);
		op_text_append_inert(&folding->text, (*image)->short_name);
		OP_TRY(keep_text(folding, &name));
		OP_TRY(op_vector_push(&folding->image_names, name));
	}
	return NULL;
}

static const struct node *node_at(const struct folding *folding, uint32_t index)
{
	return op_table_at(&folding->nodes, index);
}

static struct op_error *fold(struct folding *folding, const struct pp_export *export)
{
	if (!op_table_insert(&folding->nodes, &(struct node){ OP_NONE, OP_NONE, 0 }, NULL))
		return op_error_no_memory();
	op_vector_for_each(entry, &export->model->stacks) {
		const struct pp_stack *stack = *entry;
		struct node key = { stack->caller ? folding->node_of.items[stack->caller->id] : 0,
				    folding->symbol_names.items[stack->place->symbol->id], 0 };
		struct node *node = op_table_insert(&folding->nodes, &key, NULL);

		if (!node)
			return op_error_no_memory();
		node->depth = node_at(folding, key.caller)->depth + 1;
		OP_TRY(op_vector_push(&folding->node_of, op_table_index(&folding->nodes, node)));
	}
	op_vector_for_each(sample, &export->model->samples) {
		struct line key = { folding->image_names.items[sample->program->id],
				    folding->node_of.items[sample->stack->id], 0 };
		struct line *line = op_table_insert(&folding->lines, &key, NULL);

		if (!line)
			return op_error_no_memory();
		line->value += export->by_weight ? sample->tally.weight : sample->tally.samples;
	}
	return NULL;
}

static int compare_names(const struct folding *folding, uint32_t a, uint32_t b)
{
	return strcmp(op_string_pool_text(&folding->names, a),
		      op_string_pool_text(&folding->names, b));
}

/* Frame by frame from the root. */
static int compare_lines(const void *left, const void *right, void *state)
{
	const struct folding *folding = state;
	const struct line *one = left, *other = right;
	const struct node *a = node_at(folding, one->node), *b = node_at(folding, other->node);
	int deeper = OP_COMPARE(a->depth, b->depth);

	if (one->application != other->application)
		return compare_names(folding, one->application, other->application);
	while (a->depth > b->depth)
		a = node_at(folding, a->caller);
	while (b->depth > a->depth)
		b = node_at(folding, b->caller);
	while (a->caller != b->caller) {
		a = node_at(folding, a->caller);
		b = node_at(folding, b->caller);
	}
	return a == b ? deeper : compare_names(folding, a->name, b->name);
}

static struct op_error *print_line(struct folding *folding, const struct line *line)
{
	for (uint32_t at = line->node; at; at = node_at(folding, at)->caller)
		OP_TRY(op_vector_push(&folding->path, node_at(folding, at)->name));
	fputs(op_string_pool_text(&folding->names, line->application), stdout);
	while (folding->path.count) {
		uint32_t name = folding->path.items[--folding->path.count];

		putchar(';');
		fputs(op_string_pool_text(&folding->names, name), stdout);
	}
	printf(" %" PRIu64 "\n", line->value);
	return NULL;
}

struct op_error *pp_export_folded(const struct pp_export *export)
{
	OP_SCOPED(folding_deinit)
	struct folding folding = { .nodes = OP_TABLE_INIT(struct node, depth),
				   .lines = OP_TABLE_INIT(struct line, value) };

	OP_TRY(name_all(&folding, export->model));
	OP_TRY(fold(&folding, export));
	qsort_r(folding.lines.entries, folding.lines.count, sizeof(struct line), compare_lines,
		&folding);
	op_table_for_each(struct line, line, &folding.lines)
		OP_TRY(print_line(&folding, line));
	return NULL;
}
