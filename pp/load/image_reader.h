/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Finds the file of a session's image, opens it in a symbolizer, and runs a job that asks about it.
 * The report opens the files itself, which keeps those under /root within reach. A file that
 * crashes the symbolizer costs only that file's details.
 */
#ifndef OP_PP_LOAD_IMAGE_READER_H
#define OP_PP_LOAD_IMAGE_READER_H

#include "libop/symbolizer/remote_image.h"
#include "pp/model/model.h"

typedef struct op_error *pp_image_job(struct op_remote_image *image, void *state);

struct pp_reading {
	const struct pp_search *search;
	const struct pp_session *session;
	const struct op_stored_image *image;
	/* NULL only finds the image. */
	pp_image_job *job;
	void *state;
	/*
	 * Or NULL, for a symbolizer that sees this image alone. A job that asks for source files
	 * needs that: a crafted image could make a shared symbolizer name secrets as another
	 * image's sources.
	 */
	struct op_symbolizer *shared;
	/* For a job that can only improve on the session, and so does not mind the file's age. */
	bool optional;
	/* What costs only some detail gets no warning. */
	bool quiet;
};

/* The files that a reading took. All zeros before pp_read_image(). */
struct pp_image_files {
	/* It takes no more requests. */
	struct op_remote_image remote;
	/* Of the image's own file. All zeros for a download that was not kept. */
	struct stat status;
};

void pp_image_files_deinit(struct pp_image_files *files);

/* The files are added to the command's inputs. An error names the remedy. */
OP_MUST_CHECK struct op_error *pp_read_image(const struct pp_reading *reading,
					     struct pp_image_files *files);

/* The same for an image of the model. One that cannot be read costs at most a warning. */
OP_MUST_CHECK struct op_error *pp_ask_image(const struct pp_model *model,
					    const struct pp_image *image, pp_image_job *job,
					    void *state);

/* Brings the source files that one job meets into the model. The caller frees the vector. */
struct pp_source_files {
	OP_VECTOR(const struct pp_source_file *) all;
	struct pp_model *model;
	const struct pp_image *image;
	const struct op_remote_image *remote;
};

OP_MUST_CHECK struct op_error *pp_source_files_position(struct pp_source_files *files,
							struct op_remote_line line,
							struct pp_position *position);

/* Prints a warning and destroys it, unless this program has printed the same one before. */
void pp_warn_once(struct op_error *error);

#endif
