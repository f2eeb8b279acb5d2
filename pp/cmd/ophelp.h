/* SPDX-License-Identifier: GPL-2.0-or-later */
/* ophelp's listing: chosen in ophelp_select.c, shown by ophelp_text.c or ophelp_xml.c. */
#ifndef OP_PP_CMD_OPHELP_H
#define OP_PP_CMD_OPHELP_H

#include "libop/events/listing.h"

enum help_ability {
	/* It was not tried. */
	HELP_UNKNOWN,
	HELP_ABSENT,
	HELP_DENIED,
	HELP_COUNTS,
	HELP_SAMPLES,
	HELP_MODULE_SAMPLES,
};

struct help_item {
	struct op_entry entry;
	enum help_ability ability;
};

struct help_listing {
	const struct op_cpu_type *type;
	OP_VECTOR(struct help_item) items;
};

struct help_choice {
	/* Only the CPU type's files are wanted, as it was asked for by name. */
	bool files_only;
	bool all;
	bool available_only;
	/* Try each event on this machine. */
	bool mark;
	/* Words that must all occur, or NULL. */
	const char *search;
};

OP_MUST_CHECK struct op_error *help_select(struct op_catalog *catalog,
					   const struct help_choice *choice,
					   struct help_listing *listing);

/* OProfile's listings leave out the masks of the set with this name. */
bool help_shows_masks(const struct op_definition *definition);

/* Cell's events are in groups by their number. -1 for any other. */
int help_group(const struct help_listing *listing, const struct help_item *item);

void help_write_text(const struct help_listing *listing, struct op_buffer *out);
/* Writes to stdout. */
OP_MUST_CHECK struct op_error *help_write_xml(const struct help_listing *listing);

#endif
