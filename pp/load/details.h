/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What only an image's file can tell: the names that a session lacks, source positions, and code.
 * An image that cannot be found or read costs one warning, and its symbols go without.
 */
#ifndef OP_PP_LOAD_DETAILS_H
#define OP_PP_LOAD_DETAILS_H

#include "libop/symbolizer/remote_image.h"
#include "pp/model/model.h"

/* Where an archive keeps the modules of OProfile's sessions, which have no identity. */
#define PP_ARCHIVED_MODULES "/lib/modules"

/* Whether an image of this kind ever was a file. */
bool pp_image_has_file(const struct op_stored_image *image);

/* The paths to try, best first. */
OP_MUST_CHECK struct op_error *pp_locate(const struct pp_search *search,
					 const struct pp_session *session,
					 const struct op_stored_image *image,
					 struct pp_list *paths);

/* How the user can help when no path from pp_locate() leads to the image. */
const char *pp_locate_remedy(const struct op_stored_image *image);

/* `is_lacking` has an entry for each of the profile's images, and starts as all false. */
void pp_names_find_lacking(const struct op_profile *profile, bool *is_lacking);

/*
 * Improves the names of one image's frames in the loaded profile, whose `names` lose their order.
 * One symbolizer from op_symbolizer_for_report() can serve all images.
 */
OP_MUST_CHECK struct op_error *pp_names_complete(struct op_symbolizer *symbolizer,
						 const struct pp_search *search,
						 struct pp_session *session, uint32_t image);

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

/* Fills in the position of every symbol and place of the model. */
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

/* relevance.c: sets each image's `share`. The samples' columns must still be their events. */
OP_MUST_CHECK struct op_error *pp_images_weigh(struct pp_model *model);

/* Whether a note on the image, or the failure to read it, bears on enough of the model's samples.
 */
bool pp_image_is_notable(const struct pp_model *model, const struct pp_image *image);
bool pp_image_failure_is_notable(const struct pp_model *model, const struct pp_image *image,
				 const struct op_error *error);

#endif
