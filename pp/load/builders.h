/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Debug information can name any file as a source, such as /etc/shadow. So a source is read only
 * with the rights of everyone who could have written the image or one of its debug files.
 */
#ifndef OP_PP_LOAD_BUILDERS_H
#define OP_PP_LOAD_BUILDERS_H

#include "pp/load/permissions.h"
#include "pp/model/model.h"

struct pp_builders {
	const struct pp_image *image;
	/* All who could have written the image, except root and the user of this command. */
	OP_VECTOR(struct pp_user) users;
};

/* Goes by the files that were read for the image. It needs a deinit even after a failure. */
OP_MUST_CHECK struct op_error *pp_builders_init(struct pp_builders *builders,
						const struct pp_image *image);
void pp_builders_deinit(struct pp_builders *builders);

/*
 * Fails, with the reason, unless all of them may read the file, or it came in the image's archive.
 * `sysroot` may be NULL.
 */
OP_MUST_CHECK struct op_error *pp_builders_check(const struct pp_builders *builders,
						 const char *sysroot, const char *path,
						 const struct stat *status);

#endif
