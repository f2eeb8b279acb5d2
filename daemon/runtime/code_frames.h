/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The sampled addresses of one process's generated code, and their names. An address gets a new
 * generation, and so a new frame, whenever its code may have changed. A frame is named from what
 * the map has at the sample's time, and named again if what it gets later shows otherwise.
 */
#ifndef OP_DAEMON_RUNTIME_CODE_FRAMES_H
#define OP_DAEMON_RUNTIME_CODE_FRAMES_H

#include "daemon/process/sample.h"
#include "daemon/runtime/code_map.h"

/* What has been given up to save memory. Each step includes those before it. */
enum code_loss {
	/* Replaced code, and the frames whose names are final. No name is lost. */
	CODE_LOST_HISTORY,
	/* The blocks in which no frame lies. */
	CODE_LOST_IDLE,
	CODE_LOST_ALL,
};

struct code_frames {
	struct code_map map;
	/* When the process was first sampled, which tells its images from another's. */
	int64_t created_ns;
	enum code_loss loss;

	OP_VECTOR(struct code_frame) frames;
	struct op_table by_address, by_block;
	/* Since the last shrinking. The numbers before `first_generation` are never used again. */
	OP_VECTOR(struct image *) generations;
	uint32_t first_generation;
	/* The new names that are yet to be told. Each holds its image. */
	OP_VECTOR(struct location) renamed;
	struct op_string_pool new_names;
};

void code_frames_init(struct code_frames *code, int64_t created_ns);
void code_frames_deinit(struct code_frames *code);

/* About how much memory the frames and the map take. */
size_t code_frames_bytes(const struct code_frames *code);

/* Moves a location in anonymous memory to its generation, and names it. */
OP_MUST_CHECK struct op_error *code_frames_place(struct code_frames *code, int64_t time_ns,
						 bool is_from_jitdump, struct location *location);

/* Names the frames again in whose blocks the map has gained code. */
OP_MUST_CHECK struct op_error *code_frames_rename(struct code_frames *code);

/* Hands over the new names. An empty one withdraws a name. */
OP_MUST_CHECK struct op_error *
code_frames_tell(struct code_frames *code,
		 struct op_error *(*rename)(void *state, struct location location), void *state);

/*
 * Gives up at least `least`, and as much more as it takes to free a quarter of the memory. That
 * ends the life of the images and names that code_frames_place() has given.
 */
OP_MUST_CHECK struct op_error *code_frames_shrink(struct code_frames *code, enum code_loss least);

#endif
