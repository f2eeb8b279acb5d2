/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finding and loading the sessions that a specification names. */
#ifndef OP_PP_LOAD_SESSION_H
#define OP_PP_LOAD_SESSION_H

#include "pp/load/load.h"

/* A directory that the query does not name is told on stderr, unless it is quiet. */
OP_MUST_CHECK struct op_error *pp_sessions_load(struct pp_sessions *sessions,
						const struct pp_query *query, struct pp_spec *spec);

/* Passes on each session's losses, and the notes that pp_sessions_require_samples() does not. */
void pp_sessions_warn(const struct pp_sessions *sessions);

/* Fails, with the reason, when no session has a sample. */
OP_MUST_CHECK struct op_error *pp_sessions_require_samples(const struct pp_sessions *sessions);

/* Fails for an event: term that names only events that were counted but never fired. */
OP_MUST_CHECK struct op_error *pp_sessions_require_events(const struct pp_sessions *sessions,
							  const struct pp_spec *spec);

/* Whether the recorder's notes say that the run lacks samples which no count of losses includes. */
bool pp_notes_tell_of_gaps(const struct op_run *run);

/* Removes the notes that name only unselected images, for which `image_of` holds NULL. */
OP_MUST_CHECK struct op_error *pp_notes_drop_unrelated(struct op_profile *profile,
						       struct pp_image *const *image_of);

#endif
