/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A server's refusal, in plain words and without credentials. */
#ifndef OP_PP_FLEET_REFUSAL_H
#define OP_PP_FLEET_REFUSAL_H

#include "pp/fleet/access.h"

OP_NEW_ERROR struct op_error *pp_refusal_explain(const struct pp_access *access, long status,
						 const char *answer);

#endif
