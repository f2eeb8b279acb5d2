// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * LLVM's text sample profile: a tree of functions, the calls inlined into them, and their lines.
 * A line is known by its distance from its function's declaration, and by its discriminator.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "cli/message.h"
#include "libop/dwarf/image.h"
#include "pp/export/formats.h"

#define LINE_OFFSET_MASK 0xffff
/* What -funique-internal-linkage-names adds. LLVM drops every other suffix before it compares. */
#define UNIQUE_SUFFIX ".__uniq."
#define ADVICE "build with 'clang -O2 -g -fdebug-info-for-profiling' and record again"

/* A function at the top or inlined at a line of its parent; or, without a name, such a line. */
struct node {
	uint32_t parent;
	uint32_t offset;
	uint32_t discriminator;
	uint32_t name;
	uint64_t samples;
	/* Of a function at the top: those on its first instruction. */
	uint64_t head;
	/* In the sorted order. */
	size_t first_child;
	size_t children;
};

struct tree {
	struct op_string_pool names;
	struct op_table nodes;
	OP_VECTOR(struct node *) sorted;
	struct op_buffer text;
};

static void tree_deinit(struct tree *tree)
{
	op_string_pool_deinit(&tree->names);
	op_table_deinit(&tree->nodes);
	op_vector_deinit(&tree->sorted);
	op_buffer_deinit(&tree->text);
}

/*
 * clang packs several numbers into DWARF's discriminator, and looks lines up by the lowest. That
 * is a set bit for 0, or else a clear bit, five bits, and a flag that announces seven more. The
 * next says how often a loop was unrolled, which scales counts of executions but not of time.
 */
static uint32_t base_discriminator(uint32_t packed)
{
	uint32_t bits = packed & 1 ? 0 : packed >> 1;

	return (bits & 0x1f) | (bits & 0x20 ? bits >> 1 & 0xfe0 : 0);
}

/* The format has no quoting, and a digit or a bracket at the start means something else. */
static bool is_writable(const char *name)
{
	if (!isalpha((unsigned char)*name) && *name != '_' && *name != '$' && !(*name & 0x80))
		return false;
	for (; *name; name++) {
		if ((unsigned char)*name <= ' ' || *name == 0x7f)
			return false;
	}
	return true;
}

static bool is_usable(const struct pp_symbol *symbol)
{
	return !symbol->unknown && symbol->declaration.line && is_writable(symbol->raw_name);
}

static struct op_error *name_of(struct tree *tree, const struct pp_symbol *symbol, uint32_t *id)
{
	const char *name = symbol->raw_name;
	size_t length = strcspn(name, ".@");
	const char *unique = op_text_after(name + length, UNIQUE_SUFFIX);

	if (unique)
		length = (size_t)(unique - name) + strcspn(unique, ".@");
	op_buffer_truncate(&tree->text, 0);
	op_buffer_append(&tree->text, name, length);
	OP_TRY(op_buffer_check(&tree->text));
	return op_string_pool_add(&tree->names, op_buffer_text(&tree->text), id);
}

static struct op_error *add_sample(struct tree *tree, const struct pp_model *model,
				   const struct pp_sample *sample, uint64_t samples)
{
	const struct pp_place *chain[OP_MAX_INLINE_DEPTH];
	uint32_t end = pp_frame_caller(model, pp_frame_real(model, sample->frame));
	struct node key = { .parent = OP_NONE };
	struct node *node;
	size_t depth = 0;

	for (uint32_t frame = sample->frame; frame != end; frame = pp_frame_caller(model, frame))
		chain[depth++] = pp_frame_place(model, frame);
	while (depth--) {
		const struct pp_place *place = chain[depth];

		if (!is_usable(place->symbol))
			return NULL;
		OP_TRY(name_of(tree, place->symbol, &key.name));
		node = op_table_insert(&tree->nodes, &key, NULL);
		if (!node)
			return op_error_no_memory();
		node->samples += samples;
		if (key.parent == OP_NONE && place->offset == place->symbol->offset)
			node->head += samples;
		/* Code that belongs to no line counts for its function alone. */
		if (!depth && !place->position.line)
			return NULL;
		key.parent = op_table_index(&tree->nodes, node);
		key.offset =
			(place->position.line - place->symbol->declaration.line) & LINE_OFFSET_MASK;
		key.discriminator = base_discriminator(place->discriminator);
	}
	key.name = OP_NONE;
	node = op_table_insert(&tree->nodes, &key, NULL);
	if (!node)
		return op_error_no_memory();
	node->samples += samples;
	return NULL;
}

/* The functions at the top come last, the hottest first. Lines come before inlined calls. */
static int compare_nodes(const void *left, const void *right)
{
	const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;

	return OP_ORDER_BY(OP_COMPARE(a->parent, b->parent),
			   (a->parent == OP_NONE ? OP_COMPARE(b->samples, a->samples) : 0),
			   OP_COMPARE(a->name != OP_NONE, b->name != OP_NONE),
			   OP_COMPARE(a->offset, b->offset),
			   OP_COMPARE(a->discriminator, b->discriminator),
			   OP_COMPARE(a->name, b->name));
}

static struct op_error *sort_nodes(struct tree *tree)
{
	op_table_for_each(struct node, node, &tree->nodes)
		OP_TRY(op_vector_push(&tree->sorted, node));
	op_vector_sort(&tree->sorted, compare_nodes);
	for (size_t i = 0; i < tree->sorted.count && tree->sorted.items[i]->parent != OP_NONE;
	     i++) {
		struct node *parent = op_table_at(&tree->nodes, tree->sorted.items[i]->parent);

		if (!parent->children++)
			parent->first_child = i;
	}
	return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): no chain is longer than OP_MAX_INLINE_DEPTH. */
static void print_node(const struct tree *tree, const struct node *node, int depth)
{
	if (depth) {
		printf("%*s%" PRIu32, depth, "", node->offset);
		if (node->discriminator)
			printf(".%" PRIu32, node->discriminator);
		fputs(": ", stdout);
	}
	if (node->name != OP_NONE)
		printf("%s:", op_string_pool_text(&tree->names, node->name));
	printf("%" PRIu64, node->samples);
	if (!depth)
		printf(":%" PRIu64, node->head);
	putchar('\n');
	for (size_t i = 0; i < node->children; i++)
		print_node(tree, tree->sorted.items[node->first_child + i], depth + 1);
}

struct op_error *pp_export_check_llvm_sample(const struct pp_model *model)
{
	const struct pp_image *program = NULL;
	const struct pp_image *second = NULL;
	uint64_t all = model->columns.items->total.samples;
	uint64_t usable = 0;

	op_vector_for_each(sample, &model->samples) {
		if (!is_usable(pp_frame_place(model, pp_frame_real(model, sample->frame))->symbol))
			continue;
		usable += sample->amount.samples;
		if (sample->place->symbol->image != sample->program)
			continue;
		if (program && program != sample->program)
			second = sample->program;
		else
			program = sample->program;
	}
	if (!usable)
		return op_error_create(OP_ERROR_NOT_FOUND,
				       "no sampled function has debug information; " ADVICE);
	if (usable < all)
		cli_note(
			"%" PRIu64 " of %" PRIu64
			" samples are left out, as their code has no debug information, or a name that the format cannot hold",
			all - usable, all);
	if (second)
		cli_warn("functions of one name in %s and %s are summed; choose one with image:",
			 program->long_name, second->long_name);
	return NULL;
}

struct op_error *pp_export_llvm_sample(const struct pp_export *export)
{
	const struct pp_model *model = export->model;
	OP_SCOPED(tree_deinit) struct tree tree = { .nodes = OP_TABLE_INIT(struct node, samples) };

	op_vector_for_each(sample, &model->samples)
		OP_TRY(add_sample(&tree, model, sample, pp_export_value(export, sample)));
	OP_TRY(sort_nodes(&tree));
	op_vector_for_each(node, &tree.sorted) {
		if ((*node)->parent == OP_NONE)
			print_node(&tree, *node, 0);
	}
	return NULL;
}
