/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where the file of a sampled image may be today. Nothing here looks inside a file. */
#ifndef OP_PP_LOAD_LOCATE_H
#define OP_PP_LOAD_LOCATE_H

#include "pp/model/model.h"

/* Where an archive keeps the modules of OProfile's sessions, which have no identity. */
#define PP_ARCHIVED_MODULES "/lib/modules"

/* Whether an image of this kind ever was a file. */
bool pp_image_has_file(const struct op_stored_image *image);

/* The paths to try, best first. */
OP_MUST_CHECK struct op_error *pp_locate(const struct pp_search *search,
					 const struct pp_session *session,
					 const struct op_stored_image *image,
					 struct pp_list *paths);

/* How the user can help when none of those paths leads to the image. */
const char *pp_locate_remedy(const struct op_stored_image *image);

#endif
