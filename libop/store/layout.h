/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The names of the files and folders in a session directory. */
#ifndef OP_STORE_LAYOUT_H
#define OP_STORE_LAYOUT_H

#include "libop/base/error.h"

#define OP_SYSTEM_SESSION_DIR "/var/lib/oprofile"
#define OP_LOCAL_SESSION_DIR "oprofile_data"

/* In a session directory. */
#define OP_SAMPLES_FOLDER "samples"
#define OP_IMAGES_FOLDER "images"
#define OP_LOCK_FILE "lock"

/* In the samples folder. */
#define OP_CURRENT_SESSION "current"
#define OP_PREVIOUS_SESSION "previous"

/* In a session's folder. */
#define OP_DATABASE_FILE "profile.db"

#define OP_OPEN_FOLDER_PREFIX "/proc/self/fd/"

/* A path to an open folder that passes through none of its parents. The store never resolves it. */
struct op_open_folder {
	char path[32];
};

struct op_open_folder op_layout_open_folder(int fd);

/* Where the recorder's copy of an image is, if it kept one. The caller frees it. */
OP_MUST_CHECK struct op_error *op_layout_cached_image(const char *session_dir, const char *identity,
						      char **path);

/*
 * Anyone can give a file another program's build id. So the copy of a file that belongs to neither
 * root nor the user who records serves only the path that it was sampled at. Its name is the one
 * above, this mark, and a hash of `image_path`.
 */
#define OP_PATH_MARK '@'

OP_MUST_CHECK struct op_error *op_layout_cached_user_image(const char *session_dir,
							   const char *identity,
							   const char *image_path, char **path);

#endif
