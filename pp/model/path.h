/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Paths that come from sessions and debug information, and so may be anything. */
#ifndef OP_PP_MODEL_PATH_H
#define OP_PP_MODEL_PATH_H

#include "libop/base/buffer.h"

/* Appends `path` without its ".", its ".." and its double slashes. Links are not looked at. */
void pp_path_normalize(const char *path, struct op_buffer *result);

/* Appends all before the last slash, or "." when there is none. */
void pp_path_folder(const char *path, struct op_buffer *result);

#endif
