/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A profile specification: the words of a command line that say which samples to report on. */
#ifndef OP_PP_LOAD_SPEC_H
#define OP_PP_LOAD_SPEC_H

#include <time.h>

#include "libop/base/string_pool.h"
#include "libop/store/model.h"
#include "pp/model/text.h"

enum pp_moment_kind {
	PP_MOMENT_OPEN,
	PP_MOMENT_ELAPSED,
	PP_MOMENT_TIME_OF_DAY,
	PP_MOMENT_DATE,
	/* `elapsed_ns` before the end of what was recorded. */
	PP_MOMENT_BEFORE_END,
};

struct pp_moment {
	enum pp_moment_kind kind;
	/* With a time of day, the fraction of its second. */
	int64_t elapsed_ns;
	struct tm clock;
	bool utc;
};

/* The value of a time: term. It is resolved against the times that a session recorded. */
struct pp_time_range {
	struct pp_moment from;
	struct pp_moment to;
};

/* Nanoseconds since 1970. */
struct pp_time_span {
	int64_t start_ns;
	int64_t end_ns;
};

OP_MUST_CHECK struct op_error *pp_time_range_parse(const char *text, struct pp_time_range *range);

/* A time without a date is the latest one that `recorded` has reached. */
struct pp_time_span pp_time_range_resolve(const struct pp_time_range *range,
					  struct pp_time_span recorded);

/* In local time, as a time: term takes it. */
void pp_time_span_describe(struct pp_time_span span, struct op_buffer *text);

enum pp_tag {
	/* These choose sessions. */
	PP_TAG_ARCHIVE,
	PP_TAG_SESSION,
	PP_TAG_SESSION_EXCLUDE,
	/* These choose among the sessions of many machines. */
	PP_TAG_HOST,
	PP_TAG_LABEL,
	/* This chooses among the sessions' slices. */
	PP_TAG_TIME,
	/* The rest choose among the samples. */
	PP_TAG_IMAGE,
	PP_TAG_LIB_IMAGE,
	PP_TAG_IMAGE_EXCLUDE,
	/* A word without a tag. */
	PP_TAG_PATH,
	PP_TAG_EVENT,
	PP_TAG_COUNT,
	PP_TAG_UNIT_MASK,
	PP_TAG_TGID,
	PP_TAG_TID,
	PP_TAG_CPU,
	PP_TAG_COMM,
	PP_TAG_CGROUP,
	PP_TAGS,
};

struct pp_value {
	const char *text;
	/* For an image: the text as a path from the root, and whether a file is there. */
	const char *absolute;
	bool exists;
	/* For a number: in decimal. */
	const char *decimal;
	struct pp_time_range time;
	bool matched;
};

struct pp_term {
	OP_VECTOR(struct pp_value) values;
	/* All that the term was compared with, for telling the user what there is. */
	struct op_string_pool offered;
};

struct pp_spec {
	struct pp_term terms[PP_TAGS];
	struct op_arena texts;
};

/* All zeros before pp_specs_parse(). */
struct pp_specs {
	struct pp_spec current;
	/* What `current` is compared with. */
	struct pp_spec old;
	bool differential;
};

/* `words` ends in NULL. */
OP_MUST_CHECK struct op_error *pp_specs_parse(struct pp_specs *specs, const char *const *words);
void pp_specs_deinit(struct pp_specs *specs);

/* What a specification can ask about a sample. */
struct pp_facts {
	const struct op_stored_event *event;
	/* The event's count as reports print it. */
	uint64_t count;
	const struct op_context *context;
	/* The program that ran. NULL for a kernel thread. */
	const struct op_stored_image *program;
	/* What the sample is filed under, and what it fell in. */
	const struct op_stored_image *application;
	const struct op_stored_image *image;
};

/* Whether image: or a word without a tag matches the program. */
bool pp_spec_names_program(const struct pp_spec *spec, const struct op_stored_image *program);

/* Whether any term chooses among the samples of a slice. */
bool pp_spec_chooses_samples(const struct pp_spec *spec);
/* Whether it has a tgid:, tid: or cpu: term. */
bool pp_spec_chooses_tasks(const struct pp_spec *spec);

/* Also remembers which values matched, for pp_spec_check(). */
OP_MUST_CHECK struct op_error *pp_spec_match(struct pp_spec *spec, const struct pp_facts *facts,
					     bool *matches);

/* For a tag that pp_spec_match() leaves out: sets `found[tag]` if a value matches `fact`. */
OP_MUST_CHECK struct op_error *pp_spec_offer(struct pp_spec *spec, enum pp_tag tag,
					     const char *fact, bool *found);
OP_MUST_CHECK struct op_error *pp_spec_check_term(const struct pp_spec *spec, enum pp_tag tag);

/* Clears what pp_spec_match() has remembered, so that the specification can be used again. */
void pp_spec_forget_matches(struct pp_spec *spec);

/* After all samples: fails for a term that matched nothing, and warns of such a single value. */
OP_MUST_CHECK struct op_error *pp_spec_check(const struct pp_spec *spec);

#endif
