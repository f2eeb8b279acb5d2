// SPDX-License-Identifier: GPL-2.0-or-later
/* A profile in memory. */
#include <string.h>

#include "libop/store/internal.h"

void op_profile_forget_entries(struct op_profile *profile)
{
	op_vector_deinit(&profile->images);
	op_vector_deinit(&profile->contexts);
	op_vector_deinit(&profile->functions);
	op_vector_deinit(&profile->frames);
	op_vector_deinit(&profile->names);
	op_vector_deinit(&profile->frame_names);
	op_vector_deinit(&profile->counts);
	op_vector_deinit(&profile->losses);
	op_buffer_deinit(&profile->name_log);
	op_arena_deinit(&profile->arena);
}

void op_profile_deinit(struct op_profile *profile)
{
	op_profile_forget_entries(profile);
	op_vector_deinit(&profile->runs);
	op_vector_deinit(&profile->events);
	op_vector_deinit(&profile->run_events);
	op_vector_deinit(&profile->stacks);
	op_vector_deinit(&profile->periods);
	op_vector_deinit(&profile->dropped);
}

void op_profile_destroy(struct op_profile *profile)
{
	if (profile)
		op_profile_deinit(profile);
	free(profile);
}

struct op_error *op_profile_keep_text(struct op_profile *profile, const char **text)
{
	return op_arena_keep(&profile->arena, *text, text);
}

struct op_error *op_profile_add_roots(struct op_profile *profile)
{
	while (profile->stacks.count < OP_STACK_ROOTS)
		OP_TRY(op_vector_push(&profile->stacks, (struct op_stack){ OP_NONE, OP_NONE }));
	return NULL;
}

struct op_error *op_profile_add_loss(struct op_profile *profile, size_t first, struct op_loss loss)
{
	for (size_t i = first; i < profile->losses.count; i++) {
		struct op_loss *known = &profile->losses.items[i];

		if (known->event == loss.event && !strcmp(known->cause, loss.cause)) {
			known->samples += loss.samples;
			return NULL;
		}
	}
	OP_TRY(op_profile_keep_text(profile, &loss.cause));
	return op_vector_push(&profile->losses, loss);
}

struct op_error *op_profile_check_counts(const struct op_profile *profile,
					 const op_count_list *counts)
{
	op_vector_for_each(count, counts) {
		if (count->context >= profile->contexts.count || count->stack < OP_STACK_ROOTS ||
		    count->stack >= profile->stacks.count)
			return op_sql_damaged("a count refers to something that is missing");
	}
	return NULL;
}
