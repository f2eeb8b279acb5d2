/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Names that a session lacks: those of debug files that came late, and all of OProfile's. */
#ifndef OP_PP_LOAD_NAMES_H
#define OP_PP_LOAD_NAMES_H

#include "pp/model/model.h"

/* Of an image. */
enum pp_naming {
	PP_NAMES_FINAL,
	PP_NAMES_LACKING,
	/* And it seems to have a debug file. */
	PP_NAMES_TO_BE_HAD,
};

/* `naming` has one for each of the profile's images, and starts as all zeros. */
void pp_names_find_lacking(const struct op_profile *profile, enum pp_naming *naming);

/* Most lacking images have no debug file, and one child can tell that of this one and of others. */
void pp_names_survey(const struct pp_search *search, const struct pp_session *session,
		     uint32_t image, enum pp_naming *naming);

/* Improves the names of one image's frames in the loaded profile, whose `names` lose their order.
 */
OP_MUST_CHECK struct op_error *pp_names_complete(const struct pp_search *search,
						 struct pp_session *session, uint32_t image);

#endif
