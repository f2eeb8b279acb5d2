// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/aggregate/slice.h"

#include "libop/store/counts.h"

struct op_error *slice_create(int64_t start_ns, struct slice **result)
{
	struct slice *slice = malloc(sizeof(*slice));

	if (!slice)
		return op_error_no_memory();
	*slice = (struct slice){ .start_ns = start_ns,
				 .contexts = OP_TABLE_INIT_SET(struct slice_context),
				 .stacks = OP_TABLE_INIT_SET(struct slice_stack),
				 .counts = OP_COUNTS_INIT };
	slice->stacks.keys_bring_hash = true;
	*result = slice;
	return NULL;
}

void slice_destroy(struct slice *slice)
{
	if (!slice)
		return;
	op_vector_for_each(image, &slice->images)
		image_release(*image);
	op_vector_deinit(&slice->images);
	op_string_pool_deinit(&slice->texts);
	op_table_deinit(&slice->contexts);
	op_table_deinit(&slice->stacks);
	op_table_deinit(&slice->counts);
	op_vector_deinit(&slice->losses);
	op_vector_deinit(&slice->names);
	op_string_pool_deinit(&slice->notes);
	free(slice);
}

bool slice_is_empty(const struct slice *slice)
{
	return !slice->counts.count && !slice->losses.count && !slice->names.count &&
	       !op_string_pool_count(&slice->notes);
}
