/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finding and reading the source files that debug information names. */
#ifndef OP_PP_LOAD_SOURCES_H
#define OP_PP_LOAD_SOURCES_H

#include "pp/load/inputs.h"

struct pp_source_line {
	const char *text;
	/* Without its LF, CRLF or CR. */
	size_t size;
};

/* An image's mention of a source. */
struct pp_source_mention {
	const struct pp_source_file *file;
	/* The image's builders may read the file that was found. */
	bool permitted;
};

struct pp_source {
	uint32_t id;
	/* The first mention of this path. */
	const struct pp_source_file *file;
	/* One for each image. */
	OP_VECTOR(struct pp_source_mention) mentions;
	/* Set by pp_source_read(): where it is, or NULL when it is nowhere. */
	char *found;
	struct stat status;
	struct op_buffer content;
	OP_VECTOR(struct pp_source_line) lines;
	bool sought;
	/* The file differs, or may differ, from the one that was compiled. */
	bool changed;
};

/* All zeros is none. The lists and `search` are the caller's to fill. */
struct pp_sources {
	struct pp_list search_dirs;
	struct pp_list base_dirs;
	struct pp_list include_files;
	struct pp_list exclude_files;
	const struct pp_search *search;
	/* Leaves it to the caller to name missing sources. */
	bool quiet;
	/* What pp_sources_sum_up() has yet to tell: the missing sources, and the first of those. */
	size_t missing;
	struct op_buffer first_missing;
	/* How many other warnings there have been. Only the first few are printed. */
	size_t warnings;
	struct op_string_pool paths;
	OP_VECTOR(struct pp_source *) all;
	/* One for each image whose sources were sought. */
	OP_VECTOR(struct pp_builders) builders;
};

void pp_sources_deinit(struct pp_sources *sources);

/* The one source that has this file's path. Nothing is read yet. */
OP_MUST_CHECK struct op_error *pp_sources_get(struct pp_sources *sources,
					      const struct pp_source_file *file,
					      struct pp_source **source);

/* By --include-file and --exclude-file. */
bool pp_sources_want(const struct pp_sources *sources, const struct pp_source_file *file);

/*
 * Looks for the source, once, for the images that have named it by now. One that is refused, or
 * not the one that was compiled, gets a warning.
 */
OP_MUST_CHECK struct op_error *pp_source_read(struct pp_sources *sources, struct pp_source *source);

/* After the last pp_source_read(): one line for all that are missing, and one for warnings left
 * out. */
void pp_sources_sum_up(struct pp_sources *sources);

/*
 * After pp_source_read(): whether the positions in this image may choose lines to show. A source
 * that one image has brought in must not be quoted for another, whose builder may not read it.
 */
bool pp_source_is_open_to(const struct pp_source *source, const struct pp_image *image);

#endif
