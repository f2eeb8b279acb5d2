/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finding and loading the sessions that a specification names. */
#ifndef OP_PP_MODEL_SESSION_H
#define OP_PP_MODEL_SESSION_H

#include "libop/store/profile.h"
#include "pp/model/spec.h"

struct pp_session {
	/* DIRECTORY/samples/NAME, with links resolved. */
	char *folder;
	char *directory;
	/* The root of the archive that it lies in, or NULL. */
	const char *archive;
	/* Read from OProfile's sample files, which hold no names. */
	bool legacy;
	struct op_profile *profile;
};

/* All zeros is none. */
struct pp_sessions {
	OP_VECTOR(struct pp_session) all;
};

void pp_sessions_deinit(struct pp_sessions *sessions);

/*
 * `directory` is the user's --session-dir, or NULL. With `announce`, a directory that was not named
 * is told on stderr.
 */
OP_MUST_CHECK struct op_error *pp_sessions_load(struct pp_sessions *sessions, const char *directory,
						const struct pp_spec *spec, bool announce);

/* Passes on each session's losses and notes. */
void pp_sessions_warn(const struct pp_sessions *sessions);

/* Fails, with the reason, when no session has a sample. */
OP_MUST_CHECK struct op_error *pp_sessions_require_samples(const struct pp_sessions *sessions);

/* Fails for an event: term that names only events that were counted but never fired. */
OP_MUST_CHECK struct op_error *pp_sessions_require_events(const struct pp_sessions *sessions,
							  const struct pp_spec *spec);

#endif
