// SPDX-License-Identifier: GPL-2.0-or-later
/* Finds the functions that the user has named, and applies --include-symbols and its opposite. */
#include "cli/message.h"
#include "pp/load/steps.h"
#include "pp/model/function_name.h"

#define MOST_NAMED 4

/* The search for one of the user's words. */
struct search {
	const struct pp_model *model;
	struct pp_typed_name typed;
	/* An enum pp_likeness for each symbol, and the best of them. */
	unsigned char *likeness;
	enum pp_likeness best;
	struct op_buffer demangled;
	struct op_buffer bare;
	/* Bare names, for a message. */
	struct op_string_pool named;
};

static void search_deinit(struct search *search)
{
	pp_typed_name_deinit(&search->typed);
	free(search->likeness);
	op_buffer_deinit(&search->demangled);
	op_buffer_deinit(&search->bare);
	op_string_pool_deinit(&search->named);
}

/* A name is found in each of its spellings, whichever --demangle shows. */
static struct op_error *compare(struct search *search, const struct pp_symbol *symbol,
				enum pp_likeness *likeness)
{
	enum pp_likeness other = PP_UNLIKE;
	bool is_mangled =
		op_text_after(search->typed.text, "_Z") || op_text_after(search->typed.text, "_R");

	*likeness = PP_LIKE_EXACTLY;
	if (!strcmp(search->typed.text, symbol->raw_name))
		return NULL;
	OP_TRY(pp_typed_name_compare(&search->typed, symbol->name, likeness));
	if (is_mangled) {
		OP_TRY(pp_typed_name_compare(&search->typed, symbol->raw_name, &other));
	} else if (search->model->demangling != OP_DEMANGLE_NORMAL) {
		op_buffer_truncate(&search->demangled, 0);
		op_demangle(&search->demangled, symbol->raw_name, OP_DEMANGLE_NORMAL);
		OP_TRY(op_buffer_check(&search->demangled));
		OP_TRY(pp_typed_name_compare(&search->typed, op_buffer_text(&search->demangled),
					     &other));
	}
	*likeness = OP_MAX(*likeness, other);
	return NULL;
}

/* Lists the bare names that were taken or, if none was, those that contain the word. */
static struct op_error *list_names(struct search *search, enum pp_likeness least,
				   struct op_buffer *text)
{
	OP_SCOPED(pp_list_deinit) struct pp_list names = { 0 };
	uint32_t id;

	op_vector_for_each(symbol, &search->model->symbols) {
		if (search->best && search->likeness[(*symbol)->id] < least)
			continue;
		pp_function_name_bare((*symbol)->name, &search->bare);
		OP_TRY(op_buffer_check(&search->bare));
		if (search->best || strcasestr(op_buffer_text(&search->bare), search->typed.text))
			OP_TRY(op_string_pool_add(&search->named, op_buffer_text(&search->bare),
						  &id));
	}
	for (id = 0; id < op_string_pool_count(&search->named); id++)
		OP_TRY(pp_list_add(&names, op_string_pool_text(&search->named, id)));
	pp_list_sort(&names);
	pp_list_join(&names, ", ", MOST_NAMED, text);
	return op_buffer_check(text);
}

static struct op_error *explain(struct search *search, const struct pp_query *query,
				enum pp_likeness least)
{
	OP_AUTO_BUFFER struct op_buffer names = { 0 };
	const char *word = search->typed.text;

	if (query->live || (search->best && least != PP_LIKE_INNER_NAME))
		return NULL;
	OP_TRY(list_names(search, least, &names));
	if (!search->best && names.size)
		cli_warn("no sampled symbol is named '%s'; '*%s*' would match %s", word, word,
			 names.bytes);
	else if (!search->best)
		cli_warn(
			"no sampled symbol is named '%s'; it has no sample, %sor its name needs a debug file",
			word, query->detail.inlined ? "" : "it was inlined (add --inline), ");
	else if (op_string_pool_count(&search->named) > 1 && !query->verbosity.quiet)
		cli_note("'%s' stands for %s", word, names.bytes);
	return NULL;
}

static struct op_error *find_word(const struct pp_model *model, const struct pp_query *query,
				  const char *word, enum pp_likeness beside_exact, bool *chosen)
{
	OP_SCOPED(search_deinit)
	struct search search = { .model = model, .likeness = calloc(model->symbols.count, 1) };

	if (!search.likeness)
		return op_error_no_memory();
	OP_TRY(pp_typed_name_init(&search.typed, word));
	op_vector_for_each(symbol, &model->symbols) {
		enum pp_likeness likeness;

		OP_TRY(compare(&search, *symbol, &likeness));
		search.likeness[(*symbol)->id] = (unsigned char)likeness;
		search.best = OP_MAX(search.best, likeness);
	}

	enum pp_likeness least =
		search.best > PP_LIKE_PATTERN ? PP_LIKE_INNER_NAME : PP_LIKE_PATTERN;

	if (search.best == PP_LIKE_EXACTLY)
		least = beside_exact;
	for (size_t i = 0; i < model->symbols.count; i++)
		chosen[i] |= search.likeness[i] >= least;
	return explain(&search, query, least);
}

struct op_error *pp_functions_find(const struct pp_model *model, const struct pp_query *query,
				   const struct pp_list *words, bool with_clones, bool **chosen)
{
	*chosen = calloc(model->symbols.count, sizeof(bool));
	if (!*chosen)
		return op_error_no_memory();
	op_vector_for_each(word, &words->words)
		OP_TRY(find_word(model, query, *word,
				 with_clones ? PP_LIKE_WHOLE_NAME : PP_LIKE_EXACTLY, *chosen));
	return NULL;
}

struct op_error *pp_functions_filter(struct pp_model *model, const struct pp_query *query)
{
	const struct pp_filter *filter = &query->filter;
	OP_AUTO_FREE bool *included = NULL;
	OP_AUTO_FREE bool *excluded = NULL;
	bool any_left = false;

	OP_TRY(pp_functions_find(model, query, &filter->include_symbols, false, &included));
	OP_TRY(pp_functions_find(model, query, &filter->exclude_symbols, false, &excluded));
	op_vector_for_each(entry, &model->symbols) {
		struct pp_symbol *symbol = *entry;

		symbol->excluded = excluded[symbol->id] ||
				   (filter->include_symbols.words.count && !included[symbol->id]);
		any_left |= !symbol->excluded;
	}
	if (query->detail.depth != PP_DEPTH_STACKS)
		op_vector_keep_if(sample, &model->samples, !sample->place->symbol->excluded);
	if (!any_left || !model->samples.count)
		return op_error_create(OP_ERROR_NOT_FOUND,
				       "--include-symbols and --exclude-symbols leave no symbol");
	return NULL;
}
