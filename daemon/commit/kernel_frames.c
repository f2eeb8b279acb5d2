// SPDX-License-Identifier: GPL-2.0-or-later
/* Turns the kernel's addresses into named offsets, so that none is stored as it was in memory. */
#include "daemon/commit/naming.h"

#include <string.h>

#define UNNAMED_KERNEL_LABEL "/no-vmlinux"
#define OTHER_KERNEL_CODE_LABEL "[unknown kernel code]"

void kernel_frames_deinit(struct kernel_frames *frames)
{
	image_release(frames->image);
	kernel_map_destroy(frames->map);
	kernel_map_destroy(frames->former);
}

static struct op_error *reload(struct kernel_frames *frames)
{
	struct kernel_map *map;

	OP_TRY(kernel_map_load(named_image_of(frames->image)->fd, &map));
	kernel_map_destroy(frames->former);
	frames->former = frames->map;
	frames->map = map;
	return NULL;
}

struct op_error *kernel_frames_prepare(struct kernel_frames *frames, struct image *image,
				       struct op_error *missing)
{
	image_assign(&frames->image, image);
	/* A snapshot that lacks the symbols still tells the modules apart. */
	if (missing)
		return op_error_first(missing,
				      named_image_of(image)->fd < 0 ? NULL : reload(frames));
	if (frames->map && named_image_of(image)->fd < 0 && !kernel_map_is_stale(frames->map))
		return NULL;
	return reload(frames);
}

void kernel_frames_end_slice(struct kernel_frames *frames)
{
	kernel_map_destroy(op_steal(frames->former));
	frames->checked_in_this_slice = false;
}

static struct op_error *store_label(struct op_store *store, const char *label, uint32_t *id)
{
	struct op_stored_image image = { .kind = OP_IMAGE_UNKNOWN, .path = label, .tgid = OP_NONE };

	return op_store_image(store, &image, id);
}

static struct op_error *store_part(struct op_store *store, const struct kernel_part *part,
				   uint32_t *id)
{
	struct op_stored_image image = { .kind = part->is_module ? OP_IMAGE_MODULE :
								   OP_IMAGE_KERNEL,
					 .identity = part->identity,
					 .path = part->name,
					 .size = part->end - part->start,
					 .tgid = OP_NONE };

	return op_store_image(store, &image, id);
}

static bool has_symbols(const struct kernel_frames *frames)
{
	return frames->map && !kernel_map_core(frames->map)->lacks_symbols;
}

struct op_error *kernel_frames_store_core(struct kernel_frames *frames, struct op_store *store,
					  uint32_t *id)
{
	return has_symbols(frames) ? store_part(store, kernel_map_core(frames->map), id) :
				     store_label(store, UNNAMED_KERNEL_LABEL, id);
}

/* In the kernel proper, the function is left to be looked up, which only a new frame needs. */
static bool find_place(struct kernel_frames *frames, const struct image *image, uint64_t address,
		       struct kernel_place *place)
{
	struct kernel_place before;

	place->part = kernel_map_core(frames->map);
	if (address >= place->part->start && address < place->part->end)
		return true;
	/* Not every source announces modules. If reloading fails, the old map has to do. */
	if (!frames->checked_in_this_slice && kernel_map_is_stale(frames->map))
		op_error_destroy(reload(frames));
	frames->checked_in_this_slice = true;

	bool is_there = kernel_map_find(frames->map, address, place);

	if (!frames->former || !kernel_map_find(frames->former, address, &before))
		return is_there;
	/* An older image was sampled before the announcement that brought the newer map. */
	if (!is_there || image != frames->image) {
		*place = before;
		return true;
	}
	/* Otherwise, where one module took another's place, there is no telling which one ran. */
	return (frames->are_loads_announced && *place->part->identity) ||
	       strcmp(before.part->name, place->part->name) == 0;
}

struct op_error *kernel_frames_store(struct kernel_frames *frames, struct op_store *store,
				     const struct image *image, uint64_t address,
				     uint32_t *frame_id)
{
	struct op_frame frame = { 0 };
	struct kernel_place place = { 0 };
	bool is_new, is_in_core = false;

	if (frames->map)
		address = kernel_map_frame_address(frames->map, address);
	if (frames->map && find_place(frames, image, address, &place)) {
		is_in_core = !place.part->is_module;
		frame.offset = address - place.part->start;
		OP_TRY(store_part(store, place.part, &frame.image));
	} else {
		place.name = NULL;
		OP_TRY(store_label(
			store, has_symbols(frames) ? OTHER_KERNEL_CODE_LABEL : UNNAMED_KERNEL_LABEL,
			&frame.image));
	}
	OP_TRY(op_store_frame(store, frame, frame_id, &is_new));
	if (is_new && is_in_core)
		kernel_map_find(frames->map, address, &place);
	if (!is_new || !place.name)
		return NULL;
	return op_store_name(store, &(struct op_name){ frame.image, place.name_offset,
						       place.name_size, place.name });
}
