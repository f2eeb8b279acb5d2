/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where a fleet's server is, and who we are to it. */
#ifndef OP_PP_FLEET_ACCESS_H
#define OP_PP_FLEET_ACCESS_H

#include <stdbool.h>

#include "libop/base/arena.h"
#include "libop/base/error.h"

/* As the user gave them. Each may be NULL. */
struct pp_fleet_options {
	const char *url;
	const char *credentials;
	const char *ca_file;
};

/* All zeros before pp_access_init(), and needs pp_access_deinit() even after a failure. */
struct pp_access {
	/* Without a query, and safe to show. */
	const char *url;
	/* The URL names localhost, or one of its addresses. */
	bool is_loopback;
	/* A plain identifier. */
	const char *database;
	/* Each may be NULL. */
	const char *user;
	const char *password;
	const char *ca_file;
	struct op_arena texts;
};

/* No error repeats the URL that was refused, or a line of the credentials. */
OP_MUST_CHECK struct op_error *pp_access_init(struct pp_access *access,
					      const struct pp_fleet_options *options);
void pp_access_deinit(struct pp_access *access);

#endif
