/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A demangled name has more than people type or want to read: a return type, scopes, template
 * arguments, parameters and the compiler's suffixes. These functions take such a name apart by its
 * brackets alone, so they serve for C++, Rust, Go and Java, and do no harm to any other text.
 */
#ifndef OP_PP_MODEL_FUNCTION_NAME_H
#define OP_PP_MODEL_FUNCTION_NAME_H

#include "pp/model/text.h"

#define PP_ELLIPSIS "..."

/* As pp_list_split(), but a comma between brackets belongs to its name. */
OP_MUST_CHECK struct op_error *pp_function_names_split(struct pp_list *list, const char *text);

/* Replaces `bare` with the scopes and the function's own name, such as "app::sum". */
void pp_function_name_bare(const char *name, struct op_buffer *bare);

/* How well what was typed fits a name, from worst to best. */
enum pp_likeness {
	PP_UNLIKE,
	PP_LIKE_PATTERN,
	/* Outer scopes were left out. */
	PP_LIKE_INNER_NAME,
	/* All scopes were given: the function is an overload, an instance or a compiler's clone. */
	PP_LIKE_WHOLE_NAME,
	PP_LIKE_EXACTLY,
};

/* A name as it was typed, ready to be compared with many. */
struct pp_typed_name {
	const char *text;
	/* Without spaces, and the same for fnmatch(), which is empty if it has no wildcard. */
	struct op_buffer literal;
	struct op_buffer pattern;
	/* It starts with "::", so no outer scope may be left out. */
	bool is_anchored;
	/* The form of a name that is being compared. */
	struct op_buffer form;
};

/* `typed` starts as zeros, and needs its deinit even after a failure. `text` must outlive it. */
OP_MUST_CHECK struct op_error *pp_typed_name_init(struct pp_typed_name *typed, const char *text);
void pp_typed_name_deinit(struct pp_typed_name *typed);

OP_MUST_CHECK struct op_error *pp_typed_name_compare(struct pp_typed_name *typed, const char *name,
						     enum pp_likeness *likeness);

/* The characters of a text in UTF-8. */
size_t pp_text_width(const char *text);

/*
 * Puts PP_ELLIPSIS in place of what exceeds `width` characters, which must be more than it has. Up
 * to `tail` characters are kept of the end, and the rest of the start.
 */
void pp_text_cut(struct op_buffer *text, size_t width, size_t tail);

/*
 * Replaces `result` with the name in at most `width` characters, as for pp_text_cut(). Template
 * arguments go first, then the return type, the parameters and the outer scopes.
 */
void pp_function_name_shorten(const char *name, size_t width, struct op_buffer *result);

#endif
