/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Texts that come from the user, from sessions or from debug information, and so may be anything:
 * lists of words, patterns and paths.
 */
#ifndef OP_PP_MODEL_TEXT_H
#define OP_PP_MODEL_TEXT_H

#include "libop/base/arena.h"
#include "libop/base/buffer.h"
#include "libop/base/text.h"
#include "libop/base/vector.h"

/* All zeros is an empty list. */
struct pp_list {
	OP_VECTOR(const char *) words;
	struct op_arena texts;
};

void pp_list_deinit(struct pp_list *list);

OP_MUST_CHECK struct op_error *pp_list_add(struct pp_list *list, const char *word);

/* Adds each word of `text`. "\," is a comma within a word, and empty words are left out. */
OP_MUST_CHECK struct op_error *pp_list_split(struct pp_list *list, const char *text);

bool pp_list_has(const struct pp_list *list, const char *word);

/* Whether a word is `text`, or a shell pattern for it in which `*` also matches a slash. */
bool pp_list_matches(const struct pp_list *list, const char *text);
bool pp_pattern_matches(const char *pattern, const char *text);

void pp_list_sort(struct pp_list *list);

/* Joins the first `most` words, and says how many more there are. */
void pp_list_join(const struct pp_list *list, const char *separator, size_t most,
		  struct op_buffer *text);

/* The index of `word` in `choices`, which ends in NULL. `option` is for the message. */
OP_MUST_CHECK struct op_error *pp_choose(const char *option, const char *const *choices,
					 const char *word, unsigned int *index);

/* Appends `path` without its ".", its ".." and its double slashes. Links are not looked at. */
void pp_path_normalize(const char *path, struct op_buffer *result);

/* Appends all before the last slash, or "." when there is none. */
void pp_path_folder(const char *path, struct op_buffer *result);

#endif
