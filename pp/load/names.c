// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/names.h"

#include "libop/base/text.h"
#include "libop/elf/sorted.h"
#include "pp/load/image_reader.h"
#include "pp/load/locate.h"

#define FEWEST_SURVEYED 2

struct wanted_frame {
	uint64_t offset;
	uint32_t number;
};

struct request {
	const struct op_profile *profile;
	uint32_t image;
	/* The recorder named what it could, so only a debug file can do better. */
	bool recorded;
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

void pp_names_find_lacking(const struct op_profile *profile, enum pp_naming *naming)
{
	/* Saves reading a name again for each of its frames. */
	OP_AUTO_FREE bool *is_judged = calloc(profile->names.count + 1, sizeof(bool));

	for (uint32_t i = 0; i < profile->frames.count; i++) {
		uint32_t image = profile->frames.items[i].image;
		uint32_t name = profile->frame_names.items[i];

		if (naming[image] != PP_NAMES_FINAL ||
		    (is_judged && name != OP_NONE && is_judged[name]))
			continue;
		naming[image] = lacks_name(profile, i) ? PP_NAMES_LACKING : PP_NAMES_FINAL;
		if (is_judged && name != OP_NONE)
			is_judged[name] = true;
	}
}

/* For each frame, by offset: its number and address, and its function's name, offset and size. */
static struct op_error *look_up(struct op_image *image, const void *state, struct op_buffer *answer)
{
	const struct request *request = state;
	const struct op_profile *profile = request->profile;
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct wanted_frame) frames = { 0 };

	if (request->recorded && !op_image_has_debug_info(image))
		return NULL;

	struct op_symbols *symbols = op_image_symbols(image);

	for (uint32_t i = 0; i < profile->frames.count; i++) {
		const struct op_frame *frame = &profile->frames.items[i];

		if (frame->image == request->image && lacks_name(profile, i))
			OP_TRY(op_vector_push(&frames, (struct wanted_frame){ frame->offset, i }));
	}
	op_vector_sort(&frames, op_compare_keys);
	op_vector_for_each(frame, &frames) {
		struct op_symbol symbol;
		uint64_t address = frame->offset;

		if (!symbols || !op_symbols_find(symbols, frame->offset, &symbol) ||
		    (request->recorded && symbol.synthetic))
			symbol = (struct op_symbol){ .name = "" };
		op_image_address(image, frame->offset, &address);
		op_buffer_append_varint(answer, frame->number);
		op_buffer_append_varint(answer, address);
		op_buffer_append_string(answer, symbol.name);
		op_buffer_append_varint(answer, symbol.offset);
		op_buffer_append_varint(answer, symbol.size);
	}
	return NULL;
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

static struct op_error *take_answer(struct op_profile *profile, uint32_t image,
				    const struct request *request, struct op_cursor *cursor)
{
	struct op_stored_image *stored = &profile->images.items[image];
	struct op_segment segments[64];
	uint32_t count = 0;

	while (op_cursor_left(cursor)) {
		uint64_t number = op_cursor_varint(cursor), address = op_cursor_varint(cursor);

		if (number >= profile->frames.count || profile->frames.items[number].image != image)
			break;

		const struct op_frame *frame = &profile->frames.items[number];
		struct op_name name = { .image = image, .text = op_cursor_string(cursor) };
		struct op_segment *last = count ? &segments[count - 1] : NULL;

		name.offset = op_cursor_varint(cursor);
		name.size = op_cursor_varint(cursor);
		if (*name.text && frame->offset - name.offset < name.size)
			OP_TRY(add_name(profile, (uint32_t)number, name));
		if (last && last->address - last->offset == address - frame->offset)
			last->size = frame->offset - last->offset + 1;
		else if (count < OP_COUNT_OF(segments))
			segments[count++] = (struct op_segment){ frame->offset, 1, address };
	}
	if (request->recorded)
		return NULL;
	stored->segments = op_arena_copy(&profile->arena, segments, count * sizeof(*segments));
	stored->segment_count = stored->segments ? count : 0;
	return stored->segments ? NULL : op_error_no_memory();
}

static bool can_complete(const struct pp_session *session, const struct op_stored_image *image)
{
	return session->legacy ? pp_image_has_file(image) :
				 image->kind == OP_IMAGE_FILE && *image->identity;
}

void pp_names_survey(const struct pp_search *search, const struct pp_session *session,
		     uint32_t image, enum pp_naming *naming)
{
	const struct op_profile *profile = session->profile;
	const char *servers = getenv("DEBUGINFOD_URLS");
	struct pp_reading readings[PP_MOST_SURVEYED];
	bool is_bare[PP_MOST_SURVEYED];
	size_t count = 0;

	/* The other images may not be in the report, and are neither downloaded nor spoken of. */
	if (!can_complete(session, &profile->images.items[image]) || session->legacy ||
	    search->verbose || (servers && *servers))
		return;
	for (size_t i = 0; i < profile->images.count && count < PP_MOST_SURVEYED; i++) {
		size_t other = (image + i) % profile->images.count;

		if (naming[other] == PP_NAMES_LACKING &&
		    can_complete(session, &profile->images.items[other]))
			readings[count++] =
				(struct pp_reading){ search, session,
						     .image = &profile->images.items[other] };
	}
	if (count < FEWEST_SURVEYED)
		return;
	pp_survey_images(readings, count, is_bare);
	for (size_t i = 0; i < count; i++)
		naming[readings[i].image - profile->images.items] =
			is_bare[i] ? PP_NAMES_FINAL : PP_NAMES_TO_BE_HAD;
}

struct op_error *pp_names_complete(const struct pp_search *search, struct pp_session *session,
				   uint32_t image)
{
	struct op_profile *profile = session->profile;
	const struct op_stored_image *stored = &profile->images.items[image];
	struct request request = { profile, image, !session->legacy };
	OP_SCOPED(pp_answer_deinit) struct pp_answer answer = { 0 };
	struct pp_reading reading = {
		search, session, stored, look_up, &request, request.recorded
	};

	if (!can_complete(session, stored))
		return NULL;

	struct op_error *error = pp_read_image(&reading, &answer);

	if (!error)
		return take_answer(profile, image, &request, &answer.cursor);
	if (request.recorded)
		op_error_destroy(error);
	else
		pp_warn_once(error);
	return NULL;
}
