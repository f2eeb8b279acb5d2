/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The lines that a recorder leaves with each run, and which of them bear on a report. */
#ifndef OP_PP_LOAD_NOTES_H
#define OP_PP_LOAD_NOTES_H

#include "pp/load/import.h"

/* Each distinct line of all runs, in order. */
OP_MUST_CHECK struct op_error *pp_notes_list(const struct op_profile *profile,
					     struct op_string_pool *lines);

/* False for what a recorder says of every run on such a machine, be it short or long. */
bool pp_note_may_explain_emptiness(const char *line);

/* Whether the run lacks samples that no count of losses includes. */
bool pp_notes_tell_of_gaps(const struct op_run *run);

/* Once a session's counts are imported: removes the lines that name only images without any. */
OP_MUST_CHECK struct op_error *pp_notes_drop_unrelated(const struct pp_import *import);

#endif
