/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A perf.data file becomes a session, by way of 'oprofiled --replay'. */
#ifndef OP_PP_LOAD_PERF_DATA_H
#define OP_PP_LOAD_PERF_DATA_H

#include "libop/perf/file.h"
#include "pp/model/model.h"

/* In a session directory: the build-id caches out of 'perf archive', numbered from 0. */
#define PP_ARCHIVE_FOLDER "perf-archive"
#define PP_ARCHIVE_CACHE "%s/" PP_ARCHIVE_FOLDER "/%u"

struct pp_conversion {
	/* A file, a directory of perf's, or "-". */
	const char *input;
	const struct pp_search *search;
	/* The session directory, which exists. */
	const char *directory;
	/* The session is to outlive the files that were sampled. */
	bool keeps_images;
	/* Set on success: the paths at which a file could still appear, each with a zero behind it.
	 */
	struct op_buffer missing;
};

/*
 * Between these two, a signal that would end the command makes a conversion fail instead, so that
 * the caller can clean up. The release then delivers the signal.
 */
void pp_conversion_hold_signals(void);
void pp_conversion_release_signals(void);

void pp_conversion_deinit(struct pp_conversion *conversion);

/* The archives of the recording: those beside it, and the files that --image-path names. */
OP_MUST_CHECK struct op_error *pp_perf_archives(const char *input, const struct pp_search *search,
						struct pp_list *archives);

OP_MUST_CHECK struct op_error *pp_perf_require_access(const char *input);

/* Writes the directory's current session. */
OP_MUST_CHECK struct op_error *pp_perf_convert(struct pp_conversion *conversion);

/*
 * perf_cache.c: the session directory for a recording, in the user's cache. It is converted unless
 * that was done before, and nothing has changed since. The caller frees the path.
 */
OP_MUST_CHECK struct op_error *pp_perf_cached(const char *input, const struct pp_search *search,
					      char **directory);

#endif
