/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The recorder's side of the image reader. It starts one when needed, and again after a crash. */
#ifndef OP_SYMBOLIZER_CLIENT_H
#define OP_SYMBOLIZER_CLIENT_H

#include <sys/types.h>

#include "daemon/process/image.h"
#include "libop/unwind/compact.h"

/* All zeros is a reader that has not been started. */
struct reader {
	pid_t pid;
	int socket;
	/* For an answer, or 0 for the usual. */
	int patience_seconds;
	/* The last files that crashed or stalled it, which it is not given again. */
	uint64_t offenders[64];
	unsigned int offences;
};

void reader_deinit(struct reader *reader);

/*
 * Has the file `fd` read, and sets the image's identity, segments and `has_names`. If the image has
 * an identity already, the file must match it. An error can come with names, as a warning.
 */
OP_MUST_CHECK struct op_error *reader_load(struct reader *reader, struct image *image, int fd);

typedef struct op_error *reader_name_visitor(void *state, const struct op_name *name);

/*
 * Visits the functions that hold the offsets, leaving each name's `image` zero. The error is
 * OP_ERROR_NOT_FOUND when the image has to be loaded again first.
 */
OP_MUST_CHECK struct op_error *reader_name(struct reader *reader, const struct image *image,
					   const uint64_t *offsets, size_t count,
					   reader_name_visitor *visit, void *state);

typedef struct op_error *reader_rule_visitor(void *state, struct op_unwind_stretch stretch,
					     const struct op_unwind_rule *rule);

/* Visits the unwind rule at the first offset, and any at the others. The image has a `code_fd`. */
OP_MUST_CHECK struct op_error *reader_rules(struct reader *reader, const struct image *image,
					    const uint64_t *offsets, size_t count,
					    reader_rule_visitor *visit, void *state);

/* `*table` is the caller's to free, or NULL where that chunk of the file has no briefs. */
OP_MUST_CHECK struct op_error *reader_briefs(struct reader *reader, const struct image *image,
					     uint64_t chunk, struct op_compact_table **table);

#endif
