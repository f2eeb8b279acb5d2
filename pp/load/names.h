/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Names that a session lacks: those of debug files that came late, and all of OProfile's. */
#ifndef OP_PP_LOAD_NAMES_H
#define OP_PP_LOAD_NAMES_H

#include "libop/symbolizer/remote_image.h"
#include "pp/model/model.h"

/* `is_lacking` has an entry for each of the profile's images, and starts as all false. */
void pp_names_find_lacking(const struct op_profile *profile, bool *is_lacking);

/*
 * Improves the names of one image's frames in the loaded profile, whose `names` lose their order.
 * One symbolizer from op_symbolizer_for_report() can serve all images.
 */
OP_MUST_CHECK struct op_error *pp_names_complete(struct op_symbolizer *symbolizer,
						 const struct pp_search *search,
						 struct pp_session *session, uint32_t image);

#endif
