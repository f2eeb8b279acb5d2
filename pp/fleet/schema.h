/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Creates the fleet's tables on one server. */
#ifndef OP_PP_FLEET_SCHEMA_H
#define OP_PP_FLEET_SCHEMA_H

#include "pp/fleet/access.h"

/* `cluster` may be NULL. Doing it again changes nothing, but completes what is missing. */
OP_MUST_CHECK struct op_error *pp_fleet_create(const struct pp_fleet_options *options,
					       const char *cluster);

#endif
