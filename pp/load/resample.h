/* SPDX-License-Identifier: GPL-2.0-or-later */
/* For readers that take shares from numbers of samples, although samples differ in weight. */
#ifndef OP_PP_LOAD_RESAMPLE_H
#define OP_PP_LOAD_RESAMPLE_H

#include "pp/model/model.h"

/*
 * Shares each event's samples out anew, in proportion to weight, so that all weigh alike. Their
 * total stays, and each
 * function is within one sample of its share. What gets no sample leaves the model. This must come
 * before pp_columns_assign().
 */
OP_MUST_CHECK struct op_error *pp_resample(struct pp_model *model);

#endif
