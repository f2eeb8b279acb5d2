/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Names that a session lacks: those of debug files that came late, and all of OProfile's. */
#ifndef OP_PP_IMAGES_NAMES_H
#define OP_PP_IMAGES_NAMES_H

#include "pp/model/model.h"

/* Improves the names of one image's frames in the loaded profile, whose `names` lose their order.
 */
OP_MUST_CHECK struct op_error *pp_names_complete(const struct pp_search *search,
						 struct pp_session *session, uint32_t image);

/* Sets the flag of each image for which that could do any good. */
void pp_names_find_lacking(const struct op_profile *profile, bool *images);

#endif
