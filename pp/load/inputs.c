// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/inputs.h"

#include <fts.h>

#include "libop/base/file.h"

OP_DEFINE_AUTO(FTS, fts_close)

static pp_input_list inputs;
static struct op_string_pool paths;
static bool has_samples;
/* Set for samples whose readers are unknown: remote ones, or those of a file that has gone. */
static bool has_unknown_readers;

const pp_input_list *pp_inputs(void)
{
	return &inputs;
}

struct op_error *pp_inputs_add(struct pp_input input)
{
	uint32_t id;

	OP_TRY(op_string_pool_add(&paths, input.path, &id));
	input.path = op_string_pool_text(&paths, id);
	return op_vector_push(&inputs, input);
}

struct op_error *pp_inputs_add_samples(const char *path)
{
	char *starts[] = { (char *)path, NULL };
	OP_AUTO(fts_close)
	FTS *walk = fts_open(starts, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
	size_t before = inputs.count;

	for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
		struct pp_input input = { .path = entry->fts_path };

		if (stat(input.path, &input.status) == 0 && S_ISREG(input.status.st_mode))
			OP_TRY(pp_inputs_add(input));
	}
	has_samples = true;
	has_unknown_readers |= inputs.count == before;
	return NULL;
}

struct op_error *pp_inputs_add_sessions(const struct pp_sessions *sessions)
{
	/* A remote session has a URL for its folder, which yields no file. */
	op_vector_for_each(session, &sessions->all)
		OP_TRY(pp_inputs_add_samples(session->folder));
	return NULL;
}

mode_t pp_inputs_output_permissions(void)
{
	static const struct pp_user anyone = { .id = PP_ANY_USER };
	static size_t public_count;

	for (; public_count < inputs.count; public_count++) {
		const struct pp_input *input = &inputs.items[public_count];

		if (!pp_user_may(&anyone, R_OK, NULL, input->path, &input->status))
			return S_IRWXU;
	}
	return has_samples && !has_unknown_readers ? ACCESSPERMS : S_IRWXU;
}

struct op_error *pp_inputs_protect(const char *path, const struct stat *status)
{
	op_vector_for_each(input, &inputs) {
		if (op_file_is_same(&input->status, status))
			return op_error_create(
				OP_ERROR_INVALID,
				"%s is an input of this command (%s), which writing would destroy; name another file",
				path, input->path);
	}
	return NULL;
}
