/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Images may have been crafted by anyone, so only a child process without privilege parses them.
 * The report opens the files, which keeps those under /root within reach, and gets back bytes that
 * it reads through a cursor. A file that crashes the child costs only that file's details.
 */
#ifndef OP_PP_LOAD_IMAGE_READER_H
#define OP_PP_LOAD_IMAGE_READER_H

#include "libop/base/cursor.h"
#include "libop/dwarf/image.h"
#include "pp/load/opener.h"
#include "pp/model/model.h"

/* Runs in the child, so it can read all of the report's memory but change none. */
typedef struct op_error *pp_image_job(struct op_image *image, const void *request,
				      struct op_buffer *answer);

struct pp_reading {
	const struct pp_search *search;
	const struct pp_session *session;
	const struct op_stored_image *image;
	/* NULL only finds the image. */
	pp_image_job *job;
	const void *request;
	/* For a job that only may improve things, and so does not mind the image's age. */
	bool optional;
};

/* All zeros before pp_read_image(). The texts lie in `bytes`. */
struct pp_answer {
	struct op_buffer bytes;
	/* The file that was the image, and the debug files that the job led to. */
	const char *path;
	/* All zeros for a download that was not kept. */
	struct stat status;
	struct pp_grants debug_files;
	/* Over what the job wrote. */
	struct op_cursor cursor;
};

void pp_answer_deinit(struct pp_answer *answer);

/*
 * Finds the image by its identity and runs the job on it. The files that this takes are added to
 * the command's inputs. An error names the remedy.
 */
OP_MUST_CHECK struct op_error *pp_read_image(const struct pp_reading *reading,
					     struct pp_answer *answer);

/* The same for an image of the model. One that cannot be read costs a warning, and gives false. */
bool pp_ask_image(const struct pp_model *model, const struct pp_image *image, pp_image_job *job,
		  const void *request, struct pp_answer *answer);

#define PP_MOST_SURVEYED 32

/*
 * With one child for all, finds those that are sure to have no debug information to give, and no
 * warning. The readings' jobs are not run.
 */
void pp_survey_images(const struct pp_reading *readings, size_t count, bool *is_bare);

/* Prints a warning and destroys it, unless this program has printed the same one before. */
void pp_warn_once(struct op_error *error);

#endif
