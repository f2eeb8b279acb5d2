// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Folded stacks, as flame graph tools read them: "program;outer;inner VALUE", sorted frame by
 * frame. Stacks with the same names are summed in a tree, since their text can take gigabytes.
 */
#include <inttypes.h>
#include <stdio.h>

#include "pp/export/formats.h"

/* The programs are the children of this node, which has no name. As a link, it means none. */
#define ROOT 0

/* Most nodes have one child, so only the later children need an entry in a hash table. */
struct later_child {
	uint32_t parent;
	uint32_t name;
	uint32_t index;
};

struct node {
	uint32_t parent;
	uint32_t name;
	uint32_t first_child;
	uint32_t next_sibling;
	uint64_t value;
	/* While printing: the length of the line up to this node's name. */
	uint32_t text_size;
	/* Some sample ends here, so the node gets a line. */
	bool is_sampled;
};

/* The node that a frame of the model became, below the program that it was last met in. */
struct known_frame {
	uint32_t program_node;
	uint32_t node;
};

struct folding {
	struct op_string_pool names;
	OP_VECTOR(struct node) nodes;
	struct op_table later_children;
	/* By the ids of symbols, images and stacks. */
	OP_VECTOR(uint32_t) symbol_names;
	OP_VECTOR(uint32_t) image_names;
	struct known_frame *frames;
	OP_VECTOR(const struct pp_stack *) new_frames;
	/* The nodes that are still to be printed. The next one is last. */
	OP_VECTOR(uint32_t) unprinted;
	struct op_buffer text;
};

static void folding_deinit(struct folding *folding)
{
	op_string_pool_deinit(&folding->names);
	op_vector_deinit(&folding->nodes);
	op_table_deinit(&folding->later_children);
	op_vector_deinit(&folding->symbol_names);
	op_vector_deinit(&folding->image_names);
	free(folding->frames);
	op_vector_deinit(&folding->new_frames);
	op_vector_deinit(&folding->unprinted);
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
	return &folding->nodes.items[index];
}

/* Replaces `*index` with that of the node's child of this name, which is added if need be. */
static struct op_error *descend(struct folding *folding, uint32_t name, uint32_t *index)
{
	struct node child = { .parent = *index, .name = name };
	uint32_t *link = &node_at(folding, child.parent)->first_child;

	if (*link != ROOT && node_at(folding, *link)->name == name) {
		*index = *link;
		return NULL;
	}
	if (*link != ROOT) {
		struct later_child *later = op_table_insert(
			&folding->later_children, (uint32_t[]){ child.parent, name }, NULL);

		if (!later)
			return op_error_no_memory();
		*index = later->index;
		if (*index != ROOT)
			return NULL;
		later->index = (uint32_t)folding->nodes.count;
		link = &node_at(folding, *link)->next_sibling;
	}
	child.next_sibling = *link;
	*index = *link = (uint32_t)folding->nodes.count;
	return op_vector_push(&folding->nodes, child);
}

static struct op_error *add_sample(struct folding *folding, const struct pp_sample *sample,
				   uint64_t value)
{
	const struct pp_stack *frame = sample->stack;
	uint32_t program = ROOT;

	OP_TRY(descend(folding, folding->image_names.items[sample->program->id], &program));
	for (; frame && folding->frames[frame->id].program_node != program; frame = frame->caller)
		OP_TRY(op_vector_push(&folding->new_frames, frame));

	uint32_t node = frame ? folding->frames[frame->id].node : program;

	while (folding->new_frames.count) {
		frame = folding->new_frames.items[--folding->new_frames.count];
		OP_TRY(descend(folding, folding->symbol_names.items[frame->place->symbol->id],
			       &node));
		folding->frames[frame->id] = (struct known_frame){ program, node };
	}
	node_at(folding, node)->value += value;
	node_at(folding, node)->is_sampled = true;
	return NULL;
}

static const char *name_at(const struct folding *folding, uint32_t index)
{
	return op_string_pool_text(&folding->names, node_at(folding, index)->name);
}

static int compare_backwards(const void *left, const void *right, void *folding)
{
	return strcmp(name_at(folding, *(const uint32_t *)right),
		      name_at(folding, *(const uint32_t *)left));
}

static struct op_error *queue_children(struct folding *folding, const struct node *node)
{
	size_t first = folding->unprinted.count;

	for (uint32_t at = node->first_child; at != ROOT; at = node_at(folding, at)->next_sibling)
		OP_TRY(op_vector_push(&folding->unprinted, at));
	if (folding->unprinted.count - first > 1)
		qsort_r(folding->unprinted.items + first, folding->unprinted.count - first,
			sizeof(uint32_t), compare_backwards, folding);
	return NULL;
}

/* Depth first, so that the text of a node's callers is still there from the line before. */
static struct op_error *print_tree(struct folding *folding)
{
	struct op_buffer *text = &folding->text;

	OP_TRY(queue_children(folding, node_at(folding, ROOT)));
	while (folding->unprinted.count) {
		uint32_t index = folding->unprinted.items[--folding->unprinted.count];
		struct node *node = node_at(folding, index);

		op_buffer_truncate(text, node_at(folding, node->parent)->text_size);
		op_buffer_append_text(text, node->parent == ROOT ? "" : ";");
		op_buffer_append_text(text, name_at(folding, index));
		OP_TRY(op_buffer_check(text));
		node->text_size = (uint32_t)text->size;
		if (node->is_sampled) {
			fwrite(text->bytes, 1, text->size, stdout);
			printf(" %" PRIu64 "\n", node->value);
		}
		OP_TRY(queue_children(folding, node));
	}
	return NULL;
}

struct op_error *pp_export_folded(const struct pp_export *export)
{
	const struct pp_model *model = export->model;
	OP_SCOPED(folding_deinit)
	struct folding folding = { .later_children = OP_TABLE_INIT(struct later_child, index),
				   .frames = calloc(model->stacks.count,
						    sizeof(struct known_frame)) };

	if (!folding.frames)
		return op_error_no_memory();
	OP_TRY(op_vector_push(&folding.nodes, (struct node){ 0 }));
	OP_TRY(name_all(&folding, model));
	op_vector_for_each(sample, &model->samples)
		OP_TRY(add_sample(&folding, sample,
				  export->by_weight ? sample->amount.weight :
						      sample->amount.samples));
	return print_tree(&folding);
}
