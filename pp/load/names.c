// SPDX-License-Identifier: GPL-2.0-or-later
/* Names that a session lacks: those of debug files that came late, and all of OProfile's. */
#include "pp/load/details.h"

#include "pp/load/image_reader.h"

/* Of an image of OProfile's, whose segments are worked out from its samples' addresses. */
#define MOST_SEGMENTS 64

struct wanted_frame {
	uint64_t offset;
	uint32_t number;
};

struct completion {
	struct pp_session *session;
	struct op_profile *profile;
	uint32_t image;
	/* The recorder named what it could, so only a debug file can do better. */
	bool is_recorded;
	/* Unless it is loaded here, a module in a perf.data file has only its own file for names.
	 */
	bool is_perfs_module;
	/* In the order of their offsets. */
	const struct wanted_frame *frames;
	struct op_segment segments[MOST_SEGMENTS];
	uint32_t segment_count;
};

static bool lacks_name(const struct op_profile *profile, uint32_t frame)
{
	uint32_t name = profile->frame_names.items[frame];

	if (name == OP_NONE)
		return true;

	/* The recorder's name for a function that only the unwind table knows: "libz.so+0x1a0". */
	const char *plus = strrchr(profile->names.items[name].text, '+');

	return plus && op_text_after(plus, "+0x");
}

void pp_names_find_lacking(const struct op_profile *profile, bool *is_lacking)
{
	for (uint32_t i = 0; i < profile->frames.count; i++) {
		uint32_t image = profile->frames.items[i].image;

		is_lacking[image] = is_lacking[image] || lacks_name(profile, i);
	}
}

static struct op_error *add_name(struct op_profile *profile, uint32_t frame, struct op_name name)
{
	const struct op_name *last =
		profile->names.count ? &profile->names.items[profile->names.count - 1] : NULL;

	if (!last || last->image != name.image || last->offset != name.offset ||
	    last->size != name.size || strcmp(last->text, name.text) != 0) {
		name.text = op_arena_strdup(&profile->arena, name.text);
		OP_TRY(name.text ? op_vector_push(&profile->names, name) : op_error_no_memory());
	}
	profile->frame_names.items[frame] = (uint32_t)profile->names.count - 1;
	return NULL;
}

/* In sums, one frame stands for all of its recorded function, which the symbol may not cover. */
static bool splits_sum(const struct op_profile *profile, uint32_t frame,
		       const struct op_symbol *symbol)
{
	uint32_t number = profile->frame_names.items[frame];
	const struct op_name *name = number == OP_NONE ? NULL : &profile->names.items[number];

	return profile->is_summed && name &&
	       (symbol->offset > name->offset ||
		symbol->offset + symbol->size < name->offset + name->size);
}

static struct op_error *take_symbol(void *state, size_t index, uint64_t address,
				    const struct op_symbol *symbol)
{
	struct completion *completion = state;
	const struct wanted_frame *frame = &completion->frames[index];
	uint32_t count = completion->segment_count;
	struct op_segment *last = count ? &completion->segments[count - 1] : NULL;

	if (last && last->address - last->offset == address - frame->offset)
		last->size = frame->offset - last->offset + 1;
	else if (count < MOST_SEGMENTS)
		completion->segments[completion->segment_count++] =
			(struct op_segment){ frame->offset, 1, address };
	completion->session->needs_addresses |=
		splits_sum(completion->profile, frame->number, symbol);
	if (!*symbol->name || (completion->is_recorded && symbol->synthetic))
		return NULL;
	return add_name(
		completion->profile, frame->number,
		(struct op_name){ completion->image, symbol->offset, symbol->size, symbol->name });
}

static struct op_error *look_up(struct op_remote_image *image, void *state)
{
	struct completion *completion = state;
	struct op_profile *profile = completion->profile;
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct wanted_frame) frames = { 0 };
	OP_SCOPED(op_vector_deinit) OP_VECTOR(uint64_t) offsets = { 0 };
	bool can_improve = true;

	if (completion->is_recorded && !completion->is_perfs_module)
		OP_TRY(op_remote_image_find_debug_info(image, false, &can_improve));
	if (!can_improve)
		return NULL;
	for (uint32_t i = 0; i < profile->frames.count; i++) {
		const struct op_frame *frame = &profile->frames.items[i];

		if (frame->image == completion->image && lacks_name(profile, i))
			OP_TRY(op_vector_push(&frames, (struct wanted_frame){ frame->offset, i }));
	}
	op_vector_sort(&frames, op_compare_keys);
	op_vector_for_each(frame, &frames)
		OP_TRY(op_vector_push(&offsets, frame->offset));
	completion->frames = frames.items;
	OP_TRY(op_remote_image_find_symbols(image, offsets.items, offsets.count, take_symbol,
					    completion));
	if (completion->is_recorded)
		return NULL;

	struct op_stored_image *stored = &profile->images.items[completion->image];

	stored->segments = op_arena_copy(&profile->arena, completion->segments,
					 completion->segment_count * sizeof(struct op_segment));
	stored->segment_count = stored->segments ? completion->segment_count : 0;
	return stored->segments ? NULL : op_error_no_memory();
}

struct op_error *pp_names_complete(struct op_symbolizer *symbolizer, const struct pp_search *search,
				   struct pp_session *session, uint32_t image)
{
	const struct op_stored_image *stored = &session->profile->images.items[image];
	struct completion completion = { session, session->profile, image,
					 .is_recorded = !session->legacy,
					 .is_perfs_module = stored->kind == OP_IMAGE_MODULE &&
							    pp_session_is_perfs(session) };
	OP_SCOPED(pp_image_files_deinit) struct pp_image_files files = { 0 };
	struct pp_reading reading = { search,
				      session,
				      stored,
				      look_up,
				      &completion,
				      symbolizer,
				      .optional = completion.is_recorded };

	if (session->legacy ? !pp_image_has_file(stored) :
			      (stored->kind != OP_IMAGE_FILE && !completion.is_perfs_module) ||
				      !*stored->identity)
		return NULL;

	struct op_error *error = pp_read_image(&reading, &files);

	if (!error || error->kind == OP_ERROR_NO_MEMORY)
		return error;
	if (completion.is_recorded)
		op_error_destroy(error);
	else
		pp_warn_once(error);
	return NULL;
}
