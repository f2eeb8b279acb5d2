/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Decides which of one session's counts a specification selects. */
#ifndef OP_PP_LOAD_SELECT_H
#define OP_PP_LOAD_SELECT_H

#include "pp/load/load.h"

struct pp_selector {
	const struct op_profile *profile;
	const struct pp_filter *filter;
	struct pp_spec *spec;
	/* No term or option chooses among the counts. */
	bool takes_all;
	/* OP_SEPARATE_LIB and OP_SEPARATE_KERNEL, as recorded or as the filter overrides them. */
	uint32_t separation;
	/* For each image, whether it is a program that the specification names. */
	bool *named;
	/* Each event's samples in the whole session. */
	struct pp_amount *recorded;
	struct op_table verdicts;
};

/* `selector` starts as zeros, and needs pp_selector_deinit() even after a failure. */
OP_MUST_CHECK struct op_error *pp_selector_init(struct pp_selector *selector,
						const struct op_profile *profile,
						const struct pp_filter *filter,
						struct pp_spec *spec);
void pp_selector_deinit(struct pp_selector *selector);

OP_MUST_CHECK struct op_error *pp_selector_test(struct pp_selector *selector,
						const struct op_count *count, bool *selected);

/*
 * The separation of one context. Idle time always stays apart from the kernel's work. A program
 * that the specification names has all of its samples filed under it, unless the query says
 * otherwise.
 */
uint32_t pp_selector_separation(const struct pp_selector *selector,
				const struct op_context *context);

/* What reports print as the count: the event's own, or the mean period of its samples. */
uint64_t pp_event_count(const struct op_stored_event *event, struct pp_amount recorded);

#endif
