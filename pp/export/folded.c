// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Folded stacks, as flame graph tools read them: "program;outer;inner VALUE", sorted frame by
 * frame. Stacks with the same names are summed in a tree, since their text can take gigabytes.
 */
#include <inttypes.h>
#include <stdio.h>

#include "pp/analyze/paths.h"
#include "pp/export/formats.h"

/* What is printed for a path. */
struct line {
	uint64_t value;
	/* The length of the text up to the end of the path's last name. */
	uint32_t text_size;
	/* Only a path that some sample ends on is printed. */
	bool is_sampled;
};

struct folding {
	struct op_string_pool names;
	/* By the ids of symbols and images. Equal names are one pointer. */
	OP_VECTOR(const char *) symbol_names;
	OP_VECTOR(const char *) image_names;
	struct pp_paths paths;
	struct op_buffer text;
};

static void folding_deinit(struct folding *folding)
{
	op_string_pool_deinit(&folding->names);
	op_vector_deinit(&folding->symbol_names);
	op_vector_deinit(&folding->image_names);
	pp_paths_deinit(&folding->paths);
	op_buffer_deinit(&folding->text);
}

/* The format has no escape for its separator, which Java's signatures are full of. */
static struct op_error *keep_text(struct folding *folding, uint32_t *name)
{
	OP_TRY(op_buffer_check(&folding->text));
	for (size_t i = 0; i < folding->text.size; i++) {
		if (folding->text.bytes[i] == ';')
			folding->text.bytes[i] = ':';
	}
	return op_string_pool_add(&folding->names, op_buffer_text(&folding->text), name);
}

static struct op_error *name_all(struct folding *folding, const struct pp_model *model)
{
	uint32_t name;

	op_vector_for_each(symbol, &model->symbols) {
		pp_export_name(*symbol, &folding->text);
		OP_TRY(keep_text(folding, &name));
		OP_TRY(op_vector_push(&folding->symbol_names,
				      op_string_pool_text(&folding->names, name)));
	}
	op_vector_for_each(image, &model->images) {
		op_buffer_truncate(&folding->text, 0);
		op_text_append_escaped(&folding->text, (*image)->short_name);
		OP_TRY(keep_text(folding, &name));
		OP_TRY(op_vector_push(&folding->image_names,
				      op_string_pool_text(&folding->names, name)));
	}
	return NULL;
}

static struct op_error *label_with_name(void *state, const struct pp_sample *sample,
					struct pp_symbol *symbol, const void **label)
{
	const struct folding *folding = state;

	*label = symbol ? folding->symbol_names.items[symbol->id] :
			  folding->image_names.items[sample->program->id];
	return NULL;
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(*(const void *const *)left, *(const void *const *)right);
}

/* Depth first, so that the text of a path's callers is still there from the line before. */
static struct op_error *print_lines(const struct pp_paths *paths, struct line *lines,
				    struct op_buffer *text)
{
	for (uint32_t at = PP_ROOT; (at = pp_paths_next(paths, at)) != PP_ROOT;) {
		const struct pp_path *path = &paths->all.items[at];

		op_buffer_truncate(text, lines[path->parent].text_size);
		for (size_t i = 0; i < path->length; i++) {
			op_buffer_append_text(text, path->depth + i ? ";" : "");
			op_buffer_append_text(text, pp_path_label(paths, path, i));
		}
		OP_TRY(op_buffer_check(text));
		lines[at].text_size = (uint32_t)text->size;
		if (lines[at].is_sampled) {
			fwrite(text->bytes, 1, text->size, stdout);
			printf(" %" PRIu64 "\n", lines[at].value);
		}
	}
	return NULL;
}

struct op_error *pp_export_folded(const struct pp_export *export)
{
	const struct pp_model *model = export->model;
	OP_SCOPED(folding_deinit) struct folding folding = { 0 };

	OP_TRY(name_all(&folding, model));
	OP_TRY(pp_paths_init(&folding.paths, model,
			     (struct pp_labeller){ label_with_name, .state = &folding }));
	OP_TRY(pp_paths_sort(&folding.paths, compare_names));

	OP_AUTO_FREE struct line *lines = calloc(folding.paths.all.count, sizeof(*lines));

	if (!lines)
		return op_error_no_memory();
	for (size_t i = 0; i < model->samples.count; i++) {
		struct line *line = &lines[folding.paths.ends[PP_CURRENT][i]];

		line->value += pp_export_value(export, &model->samples.items[i]);
		line->is_sampled = true;
	}
	return print_lines(&folding.paths, lines, &folding.text);
}
