// SPDX-License-Identifier: GPL-2.0-or-later
/* Stacks that read alike are summed in a tree of names, since their text can take gigabytes. */
#include <stdio.h>
#include <string.h>

#include "libop/base/memory.h"
#include "libop/base/radix.h"
#include "libop/base/text.h"
#include "pp/export/formats.h"

#define LINES_AHEAD 8

/* Node 0 is the root, which has no name. */
struct node {
	/* Of all its names, so that it can be looked up before its caller has been found. */
	uint32_t hash;
	uint32_t caller;
	uint32_t name;
	/* Each is 0 if there is none. */
	uint32_t first_callee;
	uint32_t next_sibling;
	uint32_t descendants;
	uint32_t rank;
	/* Of the last line that led through it, up to here. */
	uint32_t text_size;
};

struct line {
	uint32_t application;
	uint32_t node;
	uint64_t value;
	uint32_t application_rank, rank;
};

struct folding {
	struct op_string_pool names;
	struct op_table nodes;
	struct op_table lines;
	/* By the ids of symbols, images and stacks, until the lines are sorted. */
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
		op_text_append_escaped(&folding->text, (*image)->short_name);
		OP_TRY(keep_text(folding, &name));
		OP_TRY(op_vector_push(&folding->image_names, name));
	}
	return NULL;
}

static struct node *node_at(const struct folding *folding, uint32_t index)
{
	return (struct node *)folding->nodes.entries + index;
}

/* At most OP_TABLE_BATCH, which follow those that have their nodes. */
static struct op_error *add_nodes(struct folding *folding, struct pp_stack *const *stacks,
				  size_t count, uint32_t *hashes)
{
	struct node keys[OP_TABLE_BATCH];

	for (size_t i = 0; i < count; i++) {
		const struct pp_stack *stack = stacks[i];

		keys[i].name = folding->symbol_names.items[stack->place->symbol->id];
		keys[i].caller = stack->caller ? stack->caller->id : OP_NONE;
		keys[i].hash = hashes[stack->id] =
			op_hash_step(stack->caller ? hashes[keys[i].caller] : 0, keys[i].name);
	}
	op_table_warm(&folding->nodes, keys, sizeof(*keys), count);
	for (size_t i = 0; i < count; i++) {
		keys[i].caller =
			keys[i].caller == OP_NONE ? 0 : folding->node_of.items[keys[i].caller];

		struct node *node = op_table_insert(&folding->nodes, &keys[i], NULL);

		if (!node)
			return op_error_no_memory();
		OP_TRY(op_vector_push(&folding->node_of, (uint32_t)(node - node_at(folding, 0))));
	}
	return NULL;
}

static struct op_error *add_lines(struct folding *folding, const struct pp_sample *samples,
				  size_t count, bool by_weight)
{
	struct line keys[OP_TABLE_BATCH];

	for (size_t i = 0; i < count; i++)
		keys[i] = (struct line){ folding->image_names.items[samples[i].program->id],
					 folding->node_of.items[samples[i].stack->id], .value = 0 };
	op_table_warm(&folding->lines, keys, sizeof(*keys), count);
	for (size_t i = 0; i < count; i++) {
		struct line *line = op_table_insert(&folding->lines, &keys[i], NULL);

		if (!line)
			return op_error_no_memory();
		line->value += by_weight ? samples[i].tally.weight : samples[i].tally.samples;
	}
	return NULL;
}

static struct op_error *fold(struct folding *folding, const struct pp_export *export)
{
	const struct pp_model *model = export->model;
	OP_AUTO_FREE uint32_t *hashes = calloc(model->stacks.count + 1, sizeof(*hashes));

	folding->nodes.keys_bring_hash = true;
	op_table_expect(&folding->nodes, model->stacks.count / 2);
	if (!hashes || !op_table_insert(&folding->nodes, &(struct node){ .caller = OP_NONE }, NULL))
		return op_error_no_memory();
	for (size_t i = 0; i < model->stacks.count; i += OP_TABLE_BATCH)
		OP_TRY(add_nodes(folding, model->stacks.items + i,
				 OP_MIN(model->stacks.count - i, OP_TABLE_BATCH), hashes));
	for (size_t i = 0; i < model->samples.count; i += OP_TABLE_BATCH)
		OP_TRY(add_lines(folding, model->samples.items + i,
				 OP_MIN(model->samples.count - i, OP_TABLE_BATCH),
				 export->by_weight));
	return NULL;
}

static int compare_names(const struct folding *folding, uint32_t a, uint32_t b)
{
	return strcmp(op_string_pool_text(&folding->names, a),
		      op_string_pool_text(&folding->names, b));
}

static int compare_siblings(const void *left, const void *right, void *folding)
{
	return compare_names(folding, node_at(folding, *(const uint32_t *)left)->name,
			     node_at(folding, *(const uint32_t *)right)->name);
}

/* Ranks the nodes as their text sorts, frame by frame. A caller comes before its callees. */
static struct op_error *rank_nodes(struct folding *folding)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(uint32_t) callees = { 0 };

	for (uint32_t index = (uint32_t)folding->nodes.count; index-- > 1;) {
		struct node *node = node_at(folding, index),
			    *caller = node_at(folding, node->caller);

		caller->descendants += node->descendants + 1;
		node->next_sibling = caller->first_callee;
		caller->first_callee = index;
	}
	op_table_for_each(struct node, node, &folding->nodes) {
		uint32_t rank = node->rank + 1;

		callees.count = 0;
		for (uint32_t at = node->first_callee; at; at = node_at(folding, at)->next_sibling)
			OP_TRY(op_vector_push(&callees, at));
		if (callees.count > 1)
			qsort_r(callees.items, callees.count, sizeof(uint32_t), compare_siblings,
				folding);
		op_vector_for_each(callee, &callees) {
			node_at(folding, *callee)->rank = rank;
			rank += node_at(folding, *callee)->descendants + 1;
		}
	}
	return NULL;
}

static int compare_texts(const void *left, const void *right, void *folding)
{
	return compare_names(folding, *(const uint32_t *)left, *(const uint32_t *)right);
}

static struct op_error *sort_lines(struct folding *folding)
{
	static const struct op_radix_key order[] = { OP_RADIX_KEY(struct line, application_rank),
						     OP_RADIX_KEY(struct line, rank) };
	OP_AUTO_FREE uint32_t *ranks =
		calloc(op_string_pool_count(&folding->names), sizeof(*ranks));

	if (!ranks)
		return op_error_no_memory();
	qsort_r(folding->image_names.items, folding->image_names.count, sizeof(uint32_t),
		compare_texts, folding);
	for (uint32_t rank = 0; rank < folding->image_names.count; rank++)
		ranks[folding->image_names.items[rank]] = rank;
	op_table_for_each(struct line, line, &folding->lines) {
		line->application_rank = ranks[line->application];
		line->rank = node_at(folding, line->node)->rank;
	}
	return op_radix_sort(folding->lines.entries, folding->lines.count, sizeof(struct line),
			     order, OP_COUNT_OF(order));
}

static bool is_below(const struct node *node, const struct node *ancestor)
{
	return node->rank - ancestor->rank <= ancestor->descendants;
}

/* A line mostly starts like the one before it, whose text is still there. */
static struct op_error *print_line(struct folding *folding, const struct line *line, bool is_first)
{
	struct op_buffer *text = &folding->text;
	const struct node *last = is_first ? NULL : node_at(folding, line[-1].node);
	uint32_t at = line->node;

	if (last && line->application != line[-1].application)
		last = NULL;
	for (; at && !(last && is_below(last, node_at(folding, at)));
	     at = node_at(folding, at)->caller)
		OP_TRY(op_vector_push(&folding->path, at));
	op_buffer_truncate(text, at ? node_at(folding, at)->text_size : 0);
	if (!at)
		op_buffer_append_text(text,
				      op_string_pool_text(&folding->names, line->application));
	while (folding->path.count) {
		struct node *node = node_at(folding, folding->path.items[--folding->path.count]);

		op_buffer_append(text, ";", 1);
		op_buffer_append_text(text, op_string_pool_text(&folding->names, node->name));
		node->text_size = (uint32_t)text->size;
	}
	op_buffer_append(text, " ", 1);
	op_buffer_append_decimal(text, line->value, 1);
	op_buffer_append(text, "\n", 1);
	OP_TRY(op_buffer_check(text));
	fwrite(text->bytes, 1, text->size, stdout);
	return NULL;
}

/* A node's callers mostly lie just before it. */
static void look_ahead(const struct folding *folding, const struct line *line)
{
	const struct node *soon = node_at(folding, line[LINES_AHEAD / 2].node);
	uint32_t later = line[LINES_AHEAD].node;

	op_memory_prefetch(node_at(folding, later - OP_MIN(later, 3)), 4 * sizeof(*soon));
	__builtin_prefetch(node_at(folding, soon->caller));
	op_memory_prefetch(op_string_pool_text(&folding->names, soon->name), OP_CACHE_LINE);
}

struct op_error *pp_export_folded(const struct pp_export *export)
{
	OP_SCOPED(folding_deinit)
	struct folding folding = { .nodes = OP_TABLE_INIT(struct node, first_callee),
				   .lines = OP_TABLE_INIT(struct line, value) };

	OP_TRY(name_all(&folding, export->model));
	OP_TRY(fold(&folding, export));
	OP_TRY(rank_nodes(&folding));
	OP_TRY(sort_lines(&folding));
	for (size_t i = 0; i < folding.lines.count; i++) {
		const struct line *line = op_table_at(&folding.lines, i);

		if (i + LINES_AHEAD < folding.lines.count)
			look_ahead(&folding, line);
		OP_TRY(print_line(&folding, line, !i));
	}
	return NULL;
}
