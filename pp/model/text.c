// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/model/text.h"

#include <fnmatch.h>

void pp_list_deinit(struct pp_list *list)
{
	op_vector_deinit(&list->words);
	op_arena_deinit(&list->texts);
}

struct op_error *pp_list_add(struct pp_list *list, const char *word)
{
	const char *copy = op_arena_strdup(&list->texts, word);

	return copy ? op_vector_push(&list->words, copy) : op_error_no_memory();
}

struct op_error *pp_list_split(struct pp_list *list, const char *text)
{
	OP_AUTO_BUFFER struct op_buffer word = { 0 };

	while (*text) {
		op_buffer_truncate(&word, 0);
		for (; *text && *text != ','; text++) {
			if (text[0] == '\\' && text[1] == ',')
				text++;
			op_buffer_append(&word, text, 1);
		}
		OP_TRY(op_buffer_check(&word));
		if (word.size)
			OP_TRY(pp_list_add(list, word.bytes));
		if (*text)
			text++;
	}
	return NULL;
}

bool pp_list_has(const struct pp_list *list, const char *word)
{
	op_vector_for_each(own, &list->words) {
		if (!strcmp(*own, word))
			return true;
	}
	return false;
}

bool pp_pattern_matches(const char *pattern, const char *text)
{
	return !strcmp(pattern, text) || !fnmatch(pattern, text, 0);
}

bool pp_list_matches(const struct pp_list *list, const char *text)
{
	op_vector_for_each(pattern, &list->words) {
		if (pp_pattern_matches(*pattern, text))
			return true;
	}
	return false;
}

static int compare_words(const void *left, const void *right)
{
	return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

void pp_list_sort(struct pp_list *list)
{
	op_vector_sort(&list->words, compare_words);
}

void pp_list_join(const struct pp_list *list, const char *separator, size_t most,
		  struct op_buffer *text)
{
	for (size_t i = 0; i < OP_MIN(most, list->words.count); i++)
		op_buffer_printf(text, "%s%s", i ? separator : "", list->words.items[i]);
	if (list->words.count > most)
		op_buffer_printf(text, " and %zu more", list->words.count - most);
}

struct op_error *pp_choose(const char *option, const char *const *choices, const char *word,
			   unsigned int *index)
{
	OP_AUTO_BUFFER struct op_buffer known = { 0 };

	for (unsigned int i = 0; choices[i]; i++) {
		if (!strcmp(choices[i], word)) {
			*index = i;
			return NULL;
		}
		if (i)
			op_buffer_append_text(&known, choices[i + 1] ? ", " : " or ");
		op_buffer_append_text(&known, choices[i]);
	}
	return op_error_create(OP_ERROR_INVALID, "%s takes %s, not '%s'", option,
			       op_buffer_text(&known), word);
}

void pp_path_normalize(const char *path, struct op_buffer *result)
{
	bool absolute = *path == '/';

	if (absolute)
		op_buffer_append_text(result, "/");

	size_t start = result->size;
	/* The leading ".." of a relative path stay. */
	size_t fixed = start;

	for (size_t length; *(path += strspn(path, "/")); path += length) {
		length = strcspn(path, "/");

		bool up = length == 2 && !strncmp(path, "..", 2);

		if (length == 1 && *path == '.')
			continue;
		if (up && result->size > fixed) {
			const char *slash =
				memrchr(result->bytes + fixed, '/', result->size - fixed);

			op_buffer_truncate(result, slash ? (size_t)(slash - result->bytes) : fixed);
		} else if (!up || !absolute) {
			if (result->size > start)
				op_buffer_append_text(result, "/");
			op_buffer_append(result, path, length);
			if (up)
				fixed = result->size;
		}
	}
}

void pp_path_folder(const char *path, struct op_buffer *result)
{
	const char *slash = strrchr(path, '/');

	if (slash)
		op_buffer_append(result, path, OP_MAX((size_t)(slash - path), 1));
	else
		op_buffer_append_text(result, ".");
}
