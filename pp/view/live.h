/* SPDX-License-Identifier: GPL-2.0-or-later */
/* opreport --live: the last seconds of a session that is recording, over and over. */
#ifndef OP_PP_VIEW_LIVE_H
#define OP_PP_VIEW_LIVE_H

#include "pp/view/views.h"

#define PP_LIVE_MOST_SECONDS 3600

/* The window is the query's `last_ns`. Returns when the user quits, or a pipe's recording ends. */
OP_MUST_CHECK struct op_error *pp_live_run(struct pp_command *command, const struct pp_order *order,
					   struct pp_style style);

#endif
