/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What only an image itself can tell about the model's symbols and places: source positions, and
 * code. An image that cannot be found or read costs one warning, and its symbols go without.
 */
#ifndef OP_PP_LOAD_DETAILS_H
#define OP_PP_LOAD_DETAILS_H

#include "pp/model/model.h"

/* A symbol, or one of its places. */
struct pp_site {
	struct pp_symbol *symbol;
	struct pp_place *place;
};

typedef OP_VECTOR(struct pp_site) pp_site_list;

/* Leaves out a site that no file can tell more about. Both pointers may be NULL. */
OP_MUST_CHECK struct op_error *pp_sites_add(pp_site_list *sites, struct pp_symbol *symbol,
					    struct pp_place *place);

/* Fills in each site's `position`. The list is sorted for that. */
OP_MUST_CHECK struct op_error *pp_sites_load_lines(struct pp_model *model, pp_site_list *sites);

/* The same for all that the model has. */
OP_MUST_CHECK struct op_error *pp_lines_resolve_all(struct pp_model *model);

struct pp_instruction {
	uint64_t offset;
	uint64_t address;
	/* Has tabs, and is not escaped. */
	const char *text;
	struct pp_position position;
};

/* All zeros where the code could not be had. */
struct pp_code {
	/* Such as "elf64-x86-64" and ".text". */
	const char *format;
	const char *section;
	const struct pp_instruction *instructions;
	size_t instruction_count;
	const unsigned char *bytes;
	size_t size;
};

struct pp_code_request {
	/* Bytes instead of instructions. */
	bool bytes;
	bool positions;
	/* Or NULL: more words for objdump, ended by NULL. */
	const char *const *objdump_words;
};

/* Gives the code of the symbols, by symbol id. It lives as long as the model. */
OP_MUST_CHECK struct op_error *pp_sites_load_code(struct pp_model *model, pp_site_list *sites,
						  const struct pp_code_request *request,
						  const struct pp_code **code);
OP_MUST_CHECK struct op_error *pp_code_load_symbols(struct pp_model *model,
						    struct pp_symbol *const *symbols, size_t count,
						    const struct pp_code_request *request,
						    const struct pp_code **code);

#endif
