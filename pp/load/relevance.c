// SPDX-License-Identifier: GPL-2.0-or-later
/* Which images have enough of a selection for a note on them to be worth reading. */
#include "pp/load/details.h"

/* In percent. Every program spends some time in the kernel, and few reports are about that. */
#define NOTABLE_SHARE 1
#define NOTABLE_KERNEL_SHARE 25

struct op_error *pp_images_weigh(struct pp_model *model)
{
	OP_AUTO_FREE double *totals = calloc(model->events.count + 1, sizeof(*totals));

	if (!totals)
		return op_error_no_memory();
	op_vector_for_each(sample, &model->samples)
		totals[sample->column] += (double)sample->amount.weight;
	op_vector_for_each(image, &model->images)
		(*image)->share = 0;
	op_vector_for_each(sample, &model->samples) {
		const struct pp_image *image = sample->place->symbol->image;
		double total = totals[sample->column];
		double share = total > 0 ? 100 * (double)sample->amount.weight / total : 0;

		/* Every wait ends in the scheduler, and is about its callers. */
		if (!pp_event_is_waiting(model->events.items[sample->column]))
			model->images.items[image->id]->share += share;
		if (sample->program != image && sample->program->stored->kind == OP_IMAGE_FILE)
			model->images.items[sample->program->id]->share += share;
	}
	return NULL;
}

bool pp_image_is_notable(const struct pp_model *model, const struct pp_image *image)
{
	return model->search->verbose || image->share >= NOTABLE_SHARE;
}

bool pp_image_failure_is_notable(const struct pp_model *model, const struct pp_image *image,
				 const struct op_error *error)
{
	enum op_image_kind kind = image->stored->kind;
	bool is_seldom_installed = kind == OP_IMAGE_KERNEL || kind == OP_IMAGE_MODULE;

	/* Nobody has the vdso as a file. */
	if (kind == OP_IMAGE_VDSO)
		return false;
	if (is_seldom_installed && error->kind == OP_ERROR_NOT_FOUND && !model->search->verbose)
		return image->share >= NOTABLE_KERNEL_SHARE;
	return pp_image_is_notable(model, image);
}
