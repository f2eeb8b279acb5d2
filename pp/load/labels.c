// SPDX-License-Identifier: GPL-2.0-or-later
/* The names under which images are shown. */
#include "pp/load/steps.h"

#include <inttypes.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"

#define BUILD_TAG_DIGITS 8

static bool is_other_build(const struct op_stored_image *one, const struct op_stored_image *other)
{
	return one->kind == other->kind && one->kind != OP_IMAGE_ANONYMOUS &&
	       !strcmp(one->path, other->path) &&
	       (strcmp(one->identity, other->identity) != 0 ||
		(!*one->identity && one->mtime_ns != other->mtime_ns));
}

static void tag_build(const struct op_stored_image *stored, struct op_buffer *name)
{
	const char *digits = strchr(stored->identity, ':');

	if (digits)
		op_buffer_printf(name, "@%.*s", BUILD_TAG_DIGITS, digits + 1);
	else
		op_buffer_printf(name, "@%.3f",
				 (double)stored->mtime_ns / (double)OP_NS_PER_SECOND);
}

static void describe_memory(const struct pp_image *image, struct op_buffer *name)
{
	const struct op_stored_image *stored = image->stored;
	uint64_t start = UINT64_MAX;
	uint64_t end = 0;

	for (uint32_t i = 0; i < stored->segment_count; i++) {
		start = OP_MIN(start, stored->segments[i].address);
		end = OP_MAX(end, stored->segments[i].address + stored->segments[i].size);
	}
	op_buffer_printf(name, " (tgid:%" PRIu32, stored->tgid);
	if (end)
		op_buffer_printf(name, " range:0x%" PRIx64 "-0x%" PRIx64, start, end);
	op_buffer_append_text(name, ")");
}

/* A co-processor's image is HOST/NAME, as if its host file were a folder. */
static void describe_embedded(const struct op_stored_image *stored, struct op_buffer *name)
{
	const char *own = op_file_base_name(stored->name ? stored->name : "");

	if (*own && (stored->embedded_offset || strcmp(own, op_file_base_name(stored->path)) != 0))
		op_buffer_printf(name, "/%s", own);
	else if (stored->embedded_offset)
		op_buffer_printf(name, "+0x%" PRIx64, stored->embedded_offset);
}

static struct op_error *name_image(struct pp_model *model, struct pp_image *image, bool ambiguous)
{
	OP_AUTO_BUFFER struct op_buffer name = { 0 };

	op_buffer_append_text(&name, image->stored->path);
	describe_embedded(image->stored, &name);

	ptrdiff_t folder_length = op_file_base_name(op_buffer_text(&name)) - op_buffer_text(&name);

	if (image->stored->kind == OP_IMAGE_ANONYMOUS)
		describe_memory(image, &name);
	if (ambiguous)
		tag_build(image->stored, &name);
	image->one_of_several = ambiguous;
	OP_TRY(op_buffer_check(&name));
	image->long_name = op_arena_strdup(&model->arena, op_buffer_text(&name));
	if (!image->long_name)
		return op_error_no_memory();
	image->short_name = image->long_name + folder_length;
	/* An image without any symbol is one row that bears its name. */
	if (image->symbols.count == 1 && image->symbols.items[0]->unknown)
		image->symbols.items[0]->name = image->long_name;
	return NULL;
}

static int compare_paths(const void *left, const void *right)
{
	const struct pp_image *a = *(struct pp_image *const *)left;
	const struct pp_image *b = *(struct pp_image *const *)right;

	return OP_ORDER_BY(strcmp(a->stored->path, b->stored->path), OP_COMPARE(a->id, b->id));
}

struct op_error *pp_labels_assign(struct pp_model *model)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct pp_image *) by_path = { 0 };
	OP_AUTO_FREE bool *is_application = calloc(model->images.count, sizeof(bool));

	if (!is_application)
		return op_error_no_memory();
	op_vector_for_each(sample, &model->samples)
		is_application[pp_sample_application(sample, sample->place->symbol->image)->id] =
			true;
	/* Only an image that shows can be taken for another build. */
	op_vector_for_each(image, &model->images)
		OP_TRY((*image)->symbols.count || is_application[(*image)->id] ?
			       op_vector_push(&by_path, *image) :
			       name_image(model, *image, false));
	op_vector_sort(&by_path, compare_paths);
	for (size_t i = 0; i < by_path.count; i++) {
		struct pp_image **image = &by_path.items[i];
		bool ambiguous = (i && is_other_build(image[0]->stored, image[-1]->stored)) ||
				 (i + 1 < by_path.count &&
				  is_other_build(image[0]->stored, image[1]->stored));

		OP_TRY(name_image(model, *image, ambiguous));
	}
	return NULL;
}
