/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Intern tables: describing an image, a context, a function, a frame or a stack gives the same
 * number each time. The writer has a dictionary for its open segment, and a reader joins several
 * segments in one.
 */
#ifndef OP_STORE_DICTIONARY_H
#define OP_STORE_DICTIONARY_H

#include "libop/base/table.h"
#include "libop/store/profile.h"

struct op_dictionary {
	/*
	 * Borrowed. New entries are appended to it, with copies of their texts. Its owner may take
	 * them out again, all but the stacks.
	 */
	struct op_profile *added;
	/* In these four, the index of an entry's key is its number. */
	struct op_table images, contexts, functions, frames;
	/* The stacks that do not come straight after their parents. */
	struct op_table branches;
	struct op_table names;
	/* How many of the contexts are of a thread or process that was not separated. */
	size_t task_contexts;
};

/* `added` must have no entries. op_dictionary_deinit() is needed even after a failure. */
OP_MUST_CHECK struct op_error *op_dictionary_init(struct op_dictionary *dictionary,
						  struct op_profile *added);
void op_dictionary_deinit(struct op_dictionary *dictionary);

/* Roughly the bytes that it takes. Processes count for far more, so that churn stays small. */
int64_t op_dictionary_memory(const struct op_dictionary *dictionary);

OP_MUST_CHECK struct op_error *op_dictionary_image(struct op_dictionary *dictionary,
						   const struct op_stored_image *image,
						   uint32_t *number);
OP_MUST_CHECK struct op_error *op_dictionary_context(struct op_dictionary *dictionary,
						     struct op_context context, uint32_t *number);
OP_MUST_CHECK struct op_error *op_dictionary_function(struct op_dictionary *dictionary,
						      struct op_function function,
						      uint32_t *number);
OP_MUST_CHECK struct op_error *op_dictionary_frame(struct op_dictionary *dictionary,
						   struct op_frame frame, uint32_t *number);
OP_MUST_CHECK struct op_error *op_dictionary_stack(struct op_dictionary *dictionary,
						   struct op_stack stack, uint32_t *number);

/* Replaces any name of exactly that range. */
OP_MUST_CHECK struct op_error *op_dictionary_name(struct op_dictionary *dictionary,
						  struct op_name name);

/* Copies entries from a profile into a dictionary, each when it is first needed. */
struct op_copier {
	const struct op_profile *from;
	struct op_dictionary *to;
	/* By the old number: the new one plus 1, or 0 for an entry that has not been copied. */
	uint32_t *images, *contexts, *frames, *stacks;
	bool *has_name;
	OP_VECTOR(uint32_t) pending;
};

/* `copier` starts as zeros, and needs op_copier_deinit() even after a failure. */
OP_MUST_CHECK struct op_error *
op_copier_init(struct op_copier *copier, const struct op_profile *from, struct op_dictionary *to);
void op_copier_deinit(struct op_copier *copier);

/* Replaces `*image` with its number in the dictionary. */
OP_MUST_CHECK struct op_error *op_copier_image(struct op_copier *copier, uint32_t *image);

/* The same for a count's context and stack. The names of its frames come too. */
OP_MUST_CHECK struct op_error *op_copier_count(struct op_copier *copier, struct op_count *count);

/* Copies every entry in order, which gives an empty dictionary the profile's own numbers. */
OP_MUST_CHECK struct op_error *op_copier_everything(struct op_copier *copier);

#endif
