// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/runtime/jits.h"

#include "daemon/aggregate/aggregator.h"
#include "daemon/runtime/runtime.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"

#define FIRST_SEARCH_PAUSE_NS (50 * OP_NS_PER_MS)
#define LONGEST_SEARCH_PAUSE_NS (5 * OP_NS_PER_SECOND)
#define LIFE_CHECK_NS OP_NS_PER_SECOND

/*
 * A jitdump can be written long after its code ran, and a frame that spans a change of code then
 * has to stay unnamed. So a frame spans at most a sixteenth of the time for which we have known the
 * process, which bounds both that loss and the number of generations.
 */
#define SHORTEST_SPAN_NS (50 * OP_NS_PER_MS)
#define SPANS_PER_AGE 16

struct frame {
	uint64_t address;
	int64_t first_ns;
	int64_t last_ns;
	uint32_t generation;
	uint32_t name;
	/* The last slice that was told its name. */
	uint32_t told_serial;
	/* The index plus one of the frame before it in its block, or 0. */
	uint32_t older;
};

/* The index plus one of the newest frame for an address, or in a block. */
struct newest {
	uint64_t key;
	uint32_t frame;
};

struct jit {
	struct runtime runtime;
	struct code_file file;
	struct code_map map;
	/* Its file is not to be trusted, or is damaged. */
	bool given_up;
	int64_t created_ns;
	int64_t searched_ns;
	int64_t checked_ns;
	bool was_gone;

	OP_VECTOR(struct image *) generations;
	OP_VECTOR(struct frame) frames;
	struct op_table by_address, by_block;
};

struct slot {
	struct slot_key {
		int64_t tgid;
		int64_t birth_ns;
	} key;
	struct jit *jit;
};

struct jits {
	struct tally *tally;
	struct op_table slots;
};

static void jit_destroy(struct jit *jit)
{
	if (!jit)
		return;
	runtime_deinit(&jit->runtime);
	code_file_deinit(&jit->file);
	code_map_deinit(&jit->map);
	op_vector_for_each(image, &jit->generations)
		image_release(*image);
	op_vector_deinit(&jit->generations);
	op_vector_deinit(&jit->frames);
	op_table_deinit(&jit->by_address);
	op_table_deinit(&jit->by_block);
	free(jit);
}

static struct jit *jit_create(const struct image *memory, int64_t time_ns)
{
	struct jit *jit = calloc(1, sizeof(*jit));
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	int64_t known_since_ns = memory->mtime_ns ? memory->mtime_ns : time_ns - OP_NS_PER_SECOND;

	if (!jit)
		return NULL;
	runtime_init(&jit->runtime, memory->tgid,
		     op_clock_ns(CLOCK_REALTIME) - (now_ns - known_since_ns), memory->saw_birth);
	code_file_init(&jit->file);
	code_map_init(&jit->map);
	jit->created_ns = jit->checked_ns = now_ns;
	jit->by_address = jit->by_block = OP_TABLE_INIT_KEYED(struct newest, key);
	return jit;
}

struct op_error *jits_create(struct tally *tally, struct jits **jits)
{
	*jits = malloc(sizeof(**jits));
	if (!*jits)
		return op_error_no_memory();
	**jits = (struct jits){ tally, OP_TABLE_INIT_KEYED(struct slot, key) };
	return NULL;
}

void jits_destroy(struct jits *jits)
{
	if (!jits)
		return;
	op_table_for_each(struct slot, slot, &jits->slots)
		jit_destroy(slot->jit);
	op_table_deinit(&jits->slots);
	free(jits);
}

static struct op_error *set_name(struct jits *jits, struct jit *jit, struct frame *frame,
				 uint32_t name)
{
	if (name == frame->name)
		return NULL;
	frame->name = name;
	return tally_name(
		jits->tally,
		(struct location){ jit->generations.items[frame->generation], frame->address },
		name == OP_NONE ? "" : op_string_pool_text(&jit->map.names, name));
}

static struct op_error *rename_changed(struct jits *jits, struct jit *jit)
{
	op_table_for_each(uint64_t, number, &jit->map.changed_blocks) {
		const struct newest *block = op_table_find(&jit->by_block, number);

		for (uint32_t link = block ? block->frame : 0; link;
		     link = jit->frames.items[link - 1].older) {
			struct frame *frame = &jit->frames.items[link - 1];

			OP_TRY(set_name(jits, jit, frame,
					code_map_name(&jit->map, frame->address, frame->first_ns,
						      frame->last_ns)));
		}
	}
	op_table_deinit(&jit->map.changed_blocks);
	return NULL;
}

static struct op_error *give_up(struct jits *jits, struct jit *jit, struct op_error *cause)
{
	OP_AUTO(op_error_destroy)
	struct op_error *error = op_error_prefix(
		cause, "generated code of process %u stays unnamed, since its %s cannot be used",
		jit->runtime.tgid, jit->file.is_jitdump ? "jitdump" : "map");
	OP_AUTO_BUFFER struct op_buffer line = { 0 };

	jit->given_up = true;
	op_text_append_escaped(&line, error->message);
	return tally_note(jits->tally, op_buffer_text(&line));
}

/* Looking for a file reads the process's mappings, so it is done less and less often. */
static bool is_time_to_search(const struct jit *jit, int64_t now_ns)
{
	int64_t pause_ns = OP_MIN(OP_MAX((now_ns - jit->created_ns) / 4, FIRST_SEARCH_PAUSE_NS),
				  LONGEST_SEARCH_PAUSE_NS);

	return now_ns - jit->searched_ns >= pause_ns;
}

static struct op_error *read_on(struct jit *jit, int64_t now_ns, bool insist)
{
	struct code_file *file = &jit->file;

	if (file->fd >= 0) {
		OP_TRY(code_file_read(file, &jit->map));
		if (!file->is_removed || file->is_jitdump)
			return NULL;
		/* Its runtime may have written another map in its place. */
		op_close(&file->fd);
		file->offset = 0;
	} else if (!insist && !is_time_to_search(jit, now_ns)) {
		return NULL;
	}
	jit->searched_ns = now_ns;
	OP_TRY(runtime_find_file(&jit->runtime, file));
	return file->fd < 0 ? NULL : code_file_read(file, &jit->map);
}

static struct op_error *catch_up(struct jits *jits, struct jit *jit, int64_t now_ns, bool insist)
{
	struct op_error *error = jit->given_up ? NULL : read_on(jit, now_ns, insist);

	if (error)
		OP_TRY(give_up(jits, jit, error));
	return rename_changed(jits, jit);
}

static struct op_error *add_generation(struct jit *jit, const struct image *memory)
{
	OP_AUTO(image_release) struct image *image = NULL;

	OP_TRY(image_create(OP_IMAGE_ANONYMOUS, memory->path, &image));
	image->tgid = memory->tgid;
	image->mtime_ns = jit->created_ns;
	image->generation = (uint32_t)jit->generations.count;
	OP_TRY(op_vector_push(&jit->generations, image));
	op_steal(image);
	return NULL;
}

static struct op_error *add_frame(struct jit *jit, const struct location *location,
				  struct newest *at_address, int64_t time_ns)
{
	struct newest *block = op_table_insert(
		&jit->by_block, &(uint64_t){ location->offset >> CODE_BLOCK_BITS }, NULL);
	uint32_t generation =
		at_address->frame ? jit->frames.items[at_address->frame - 1].generation + 1 : 0;

	if (!block)
		return op_error_no_memory();
	if (generation == jit->generations.count)
		OP_TRY(add_generation(jit, location->image));
	OP_TRY(op_vector_push(&jit->frames,
			      (struct frame){ location->offset, time_ns, time_ns, generation,
					      OP_NONE, 0, block->frame }));
	at_address->frame = block->frame = (uint32_t)jit->frames.count;
	return NULL;
}

static bool can_take(const struct jit *jit, const struct frame *frame, uint32_t name,
		     int64_t time_ns)
{
	int64_t span_ns = OP_MAX((time_ns - jit->created_ns) / SPANS_PER_AGE, SHORTEST_SPAN_NS);

	return frame->name == name &&
	       (!jit->file.is_jitdump || time_ns - frame->first_ns < span_ns);
}

struct op_error *jits_place(struct jits *jits, int64_t time_ns, struct location *location)
{
	struct slot *slot = op_table_insert(
		&jits->slots,
		&(struct slot_key){ location->image->tgid, location->image->mtime_ns }, NULL);

	if (slot && !slot->jit && !(slot->jit = jit_create(location->image, time_ns)))
		op_table_remove(&jits->slots, op_steal(slot));
	if (!slot)
		return op_error_no_memory();

	struct jit *jit = slot->jit;

	if (time_ns > (jit->file.fd < 0 ? jit->searched_ns : jit->file.read_ns))
		OP_TRY(catch_up(jits, jit, op_clock_ns(CLOCK_MONOTONIC), false));

	uint32_t name = code_map_name(&jit->map, location->offset, time_ns, time_ns);
	struct newest *at_address = op_table_insert(&jit->by_address, &location->offset, NULL);

	if (!at_address)
		return op_error_no_memory();
	if (!at_address->frame ||
	    !can_take(jit, &jit->frames.items[at_address->frame - 1], name, time_ns))
		OP_TRY(add_frame(jit, location, at_address, time_ns));

	struct frame *frame = &jit->frames.items[at_address->frame - 1];

	frame->first_ns = OP_MIN(frame->first_ns, time_ns);
	frame->last_ns = OP_MAX(frame->last_ns, time_ns);
	location->image = jit->generations.items[frame->generation];
	/* Each slice brings its names, since a session that drops old samples drops theirs. */
	if (name != OP_NONE && frame->told_serial != (uint32_t)jits->tally->serial)
		frame->name = OP_NONE;
	frame->told_serial = (uint32_t)jits->tally->serial;
	return set_name(jits, jit, frame, name);
}

struct op_error *jits_follow(struct jits *jits, bool everything)
{
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);

	for (size_t i = jits->slots.count; i-- > 0;) {
		struct slot *slot = op_table_at(&jits->slots, i);
		struct jit *jit = slot->jit;
		bool is_due = now_ns - jit->checked_ns >= LIFE_CHECK_NS;
		/* It is let go one check later, by when its last samples have come. */
		bool is_over = is_due && jit->was_gone;

		if (is_due) {
			jit->checked_ns = now_ns;
			jit->was_gone = !runtime_is_alive(&jit->runtime);
		}
		OP_TRY(catch_up(jits, jit, now_ns, everything || (is_due && jit->was_gone)));
		if (is_over) {
			jit_destroy(jit);
			op_table_remove(&jits->slots, slot);
		}
	}
	return NULL;
}
