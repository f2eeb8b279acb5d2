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

#endif
