/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The passes that pp_model_load() makes over a model once it has all samples, in their order. */
#ifndef OP_PP_LOAD_PASSES_H
#define OP_PP_LOAD_PASSES_H

#include "pp/load/load.h"

/*
 * Gives every sample a stack with a frame for each inlined call, and every place its position.
 * Frames in an image without debug information stay as they are.
 */
OP_MUST_CHECK struct op_error *pp_inlined_expand(struct pp_model *model);

/* Gives images and unknown symbols the names that reports show. */
OP_MUST_CHECK struct op_error *pp_labels_assign(struct pp_model *model);

/*
 * For readers that take shares from numbers of samples, although samples differ in weight. Shares
 * each event's samples out anew, in proportion to weight, so that all weigh alike. The total stays,
 * and each function is within one sample of its share. What gets no sample leaves the model.
 */
OP_MUST_CHECK struct op_error *pp_resample(struct pp_model *model);

/*
 * Makes a column for each event, thread and CPU that is not merged. Until this pass, a sample's
 * `column` holds the id of its event.
 */
OP_MUST_CHECK struct op_error *pp_columns_assign(struct pp_model *model,
						 const struct pp_layout *layout, pp_arc_list *arcs);

#endif
