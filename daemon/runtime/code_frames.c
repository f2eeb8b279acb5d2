// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/runtime/code_frames.h"

#include "libop/base/clock.h"

/*
 * A jitdump can be written long after its code ran, and a frame that spans a change of code then
 * has to stay unnamed. So a frame spans at most a sixteenth of the time for which we have known the
 * process, which bounds both that loss and the number of generations.
 */
#define SHORTEST_SPAN_NS (50 * OP_NS_PER_MS)
#define SPANS_PER_AGE 16
/* With the frame's entries in the two tables, and with what the commit thread adds to an image. */
#define FRAME_BYTES (sizeof(struct code_frame) + 48)
#define GENERATION_BYTES 512

/* One address of generated code, over a span of time. */
struct code_frame {
	uint64_t address;
	int64_t first_ns;
	int64_t last_ns;
	/* Its generation, which it holds. */
	struct image *image;
	uint32_t name;
	/* The index plus one of the frame before it in its block, or 0. */
	uint32_t older;
};

/* The index plus one of the newest frame for an address, or in a block. */
struct newest {
	uint64_t key;
	uint32_t frame;
};

void code_frames_init(struct code_frames *code, int64_t created_ns)
{
	*code = (struct code_frames){ .created_ns = created_ns };
	code_map_init(&code->map);
	code->by_address = code->by_block = OP_TABLE_INIT_KEYED(struct newest, key);
}

static void forget_renamed(struct code_frames *code)
{
	op_vector_for_each(location, &code->renamed)
		image_release(location->image);
	op_vector_deinit(&code->renamed);
	op_string_pool_deinit(&code->new_names);
}

void code_frames_deinit(struct code_frames *code)
{
	code_map_deinit(&code->map);
	op_vector_for_each(frame, &code->frames)
		image_release(frame->image);
	op_vector_deinit(&code->frames);
	op_table_deinit(&code->by_address);
	op_table_deinit(&code->by_block);
	op_vector_for_each(image, &code->generations)
		image_release(*image);
	op_vector_deinit(&code->generations);
	forget_renamed(code);
}

size_t code_frames_bytes(const struct code_frames *code)
{
	return code_map_bytes(&code->map) + code->frames.count * FRAME_BYTES +
	       code->generations.count * GENERATION_BYTES;
}

static struct op_error *add_generation(struct code_frames *code, const struct image *memory)
{
	OP_AUTO(image_release) struct image *image = NULL;

	OP_TRY(image_create(OP_IMAGE_ANONYMOUS, memory->path, &image));
	image->tgid = memory->tgid;
	image->mtime_ns = code->created_ns;
	image->generation = code->first_generation + (uint32_t)code->generations.count;
	OP_TRY(op_vector_push(&code->generations, image));
	op_steal(image);
	return NULL;
}

static struct op_error *add_frame(struct code_frames *code, struct code_frame frame)
{
	struct newest *block = op_table_insert(
		&code->by_block, &(uint64_t){ frame.address >> CODE_BLOCK_BITS }, NULL);

	if (!block)
		return op_error_no_memory();
	frame.older = block->frame;
	OP_TRY(op_vector_push(&code->frames, frame));
	image_hold(frame.image);
	block->frame = (uint32_t)code->frames.count;
	return NULL;
}

struct op_error *code_frames_place(struct code_frames *code, int64_t time_ns, bool is_from_jitdump,
				   struct location *location)
{
	int64_t span_ns = OP_MAX((time_ns - code->created_ns) / SPANS_PER_AGE, SHORTEST_SPAN_NS);
	uint32_t name = code_map_name(&code->map, location->offset, time_ns, time_ns);
	struct newest *newest = op_table_insert(&code->by_address, &location->offset, NULL);

	if (!newest)
		return op_error_no_memory();

	struct code_frame *frame = newest->frame ? &code->frames.items[newest->frame - 1] : NULL;

	if (!frame || frame->name != name ||
	    (is_from_jitdump && time_ns - frame->first_ns >= span_ns)) {
		size_t next = frame ? frame->image->generation - code->first_generation + 1 : 0;

		if (next == code->generations.count)
			OP_TRY(add_generation(code, location->image));
		OP_TRY(add_frame(code,
				 (struct code_frame){ location->offset, time_ns, time_ns,
						      code->generations.items[next], name, 0 }));
		newest->frame = (uint32_t)code->frames.count;
		frame = &code->frames.items[newest->frame - 1];
	}
	frame->first_ns = OP_MIN(frame->first_ns, time_ns);
	frame->last_ns = OP_MAX(frame->last_ns, time_ns);
	location->image = frame->image;
	location->name = name == OP_NONE ? NULL : code_map_text(&code->map, name);
	return NULL;
}

static struct op_error *set_name(struct code_frames *code, struct code_frame *frame, uint32_t name)
{
	uint32_t id;

	if (name == frame->name)
		return NULL;
	OP_TRY(op_string_pool_add(&code->new_names, code_map_text(&code->map, name), &id));
	OP_TRY(op_vector_push(&code->renamed,
			      (struct location){ frame->image, frame->address,
						 op_string_pool_text(&code->new_names, id) }));
	image_hold(frame->image);
	frame->name = name;
	return NULL;
}

struct op_error *code_frames_rename(struct code_frames *code)
{
	op_table_for_each(uint64_t, number, &code->map.changed_blocks) {
		const struct newest *block = op_table_find(&code->by_block, number);

		for (uint32_t link = block ? block->frame : 0; link;
		     link = code->frames.items[link - 1].older) {
			struct code_frame *frame = &code->frames.items[link - 1];

			OP_TRY(set_name(code, frame,
					code_map_name(&code->map, frame->address, frame->first_ns,
						      frame->last_ns)));
		}
	}
	op_table_deinit(&code->map.changed_blocks);
	return NULL;
}

struct op_error *code_frames_tell(struct code_frames *code,
				  struct op_error *(*rename)(void *state, struct location location),
				  void *state)
{
	op_vector_for_each(location, &code->renamed)
		OP_TRY(rename(state, *location));
	forget_renamed(code);
	return NULL;
}

/* A frame without a name may get one at any time, from a map that is written at exit. */
static bool is_final(const struct code_frames *code, const struct code_frame *frame)
{
	return frame->name != OP_NONE && frame->last_ns < code->map.settled_ns;
}

/* `copy` is empty. Its frames take no more samples, and are kept only to be named again. */
static struct op_error *copy_but_for(struct code_frames *code, enum code_loss loss,
				     struct code_frames *copy)
{
	const struct op_table *blocks[] = { NULL, &code->by_block, &(struct op_table){ 0 } };

	OP_TRY(code_map_compact(&code->map, blocks[loss], &copy->map));
	op_vector_for_each(frame, &code->frames) {
		struct code_frame kept = *frame;

		if (is_final(code, frame))
			continue;
		/* The name could no longer be corrected, should the file show it to be wrong. */
		if (loss == CODE_LOST_ALL) {
			OP_TRY(set_name(code, frame, OP_NONE));
			continue;
		}
		/* Up to there its name is final, and the copy may lack the reason for it. */
		if (frame->name != OP_NONE)
			kept.first_ns = OP_MAX(kept.first_ns, copy->map.compacted_ns);
		OP_TRY(code_map_add_name(&copy->map, code_map_text(&code->map, frame->name),
					 &kept.name));
		OP_TRY(add_frame(copy, kept));
	}
	return NULL;
}

struct op_error *code_frames_shrink(struct code_frames *code, enum code_loss least)
{
	OP_TRY(code_frames_rename(code));
	for (enum code_loss loss = least;; loss++) {
		OP_SCOPED(code_frames_deinit) struct code_frames copy;

		code_frames_init(&copy, code->created_ns);
		OP_TRY(copy_but_for(code, loss, &copy));
		if (loss < CODE_LOST_ALL &&
		    code_frames_bytes(&copy) > code_frames_bytes(code) / 4 * 3)
			continue;
		copy.loss = OP_MAX(loss, code->loss);
		copy.first_generation = code->first_generation + (uint32_t)code->generations.count;
		copy.renamed = code->renamed;
		copy.new_names = code->new_names;

		struct code_frames former = *code;

		former.renamed = (__typeof__(former.renamed)){ 0 };
		former.new_names = (struct op_string_pool){ 0 };
		*code = copy;
		copy = former;
		return NULL;
	}
}
