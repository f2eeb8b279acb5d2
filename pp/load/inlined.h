/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Inlined calls as frames of their own. */
#ifndef OP_PP_LOAD_INLINED_H
#define OP_PP_LOAD_INLINED_H

#include "pp/model/model.h"

/*
 * Gives every sample a stack with a frame for each inlined call, and every place its position.
 * Frames in an image without debug information stay as they are.
 */
OP_MUST_CHECK struct op_error *pp_inlined_expand(struct pp_model *model);

#endif
