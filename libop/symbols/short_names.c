// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbols/short_names.h"

#include <ctype.h>
#include <string.h>

#include "libop/base/text.h"

static const char *const hidden_parts[] = { "__cxx11::", "__1::", "__ndk1::", "[abi:cxx11]" };

/* Each is a default where it is applied to the template's first argument. */
static const char *const default_arguments[] = {
	"std::allocator<", "std::char_traits<",	   "std::less<",  "std::hash<",
	"std::equal_to<",  "std::default_delete<", "std::deque<",
};

/* The templates that have such defaults, by how their names start after "std::". */
static const char *const containers[] = {
	"basic_", "vector<",   "deque<",     "list<",	    "forward_list<", "set<",   "multiset<",
	"map<",	  "multimap<", "unordered_", "unique_ptr<", "stack<",	     "queue<",
};

/* The last template-id in a text that lacks only its closing bracket, as indexes. */
struct template
{
	size_t name;
	size_t first_argument;
	size_t first_end;
	/* Equal to first_argument when there is only one. */
	size_t last_argument;
};

static size_t match_any(const char *text, const char *const *choices, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (op_text_after(text, choices[i]))
			return strlen(choices[i]);
	}
	return 0;
}

static bool is_name_character(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == ':';
}

static bool find_open_template(const struct op_buffer *text, struct template *found)
{
	size_t depth = 0;

	*found = (struct template){ .first_end = text->size };
	for (size_t i = text->size; i-- > 0;) {
		char c = text->bytes[i];

		if (c == '>' || c == ')') {
			depth++;
		} else if (depth) {
			depth -= c == '<' || c == '(';
		} else if (c == ',' && text->bytes[i + 1] == ' ') {
			found->last_argument = OP_MAX(found->last_argument, i + 2);
			found->first_end = i;
		} else if (c == '<') {
			found->first_argument = i + 1;
			found->last_argument = OP_MAX(found->last_argument, i + 1);
			while (i && is_name_character(text->bytes[i - 1]))
				i--;
			found->name = i;
			return true;
		}
	}
	return false;
}

static bool ends_with_default(const char *text, const struct template *template)
{
	const char *name = op_text_after(text + template->name, "std::");
	const char *last = text + template->last_argument;
	size_t prefix = match_any(last, default_arguments, OP_COUNT_OF(default_arguments));
	size_t size = template->first_end - template->first_argument;

	if (!name || !match_any(name, containers, OP_COUNT_OF(containers)) || !prefix ||
	    template->last_argument == template->first_argument)
		return false;
	/* A map's allocator is of pairs, and no container takes one of another type. */
	if (op_text_after(last, "std::allocator<"))
		return true;
	return !strncmp(last + prefix, text + template->first_argument, size) &&
	       (!strcmp(last + prefix + size, ">") || !strcmp(last + prefix + size, " >"));
}

/* std::basic_string<char is std::string, and likewise the streams and their wide forms. */
static bool use_type_name(struct op_buffer *text, const struct template *template)
{
	const char *name = op_text_after(op_buffer_text(text) + template->name, "std::basic_");
	const char *argument = op_buffer_text(text) + template->first_argument;
	bool wide = !strcmp(argument, "wchar_t");
	char kind[32];

	if (!name || (!wide && strcmp(argument, "char") != 0))
		return false;

	size_t size = (size_t)(argument - 1 - name);

	if (size >= sizeof(kind) || memchr(name, ':', size))
		return false;
	memcpy(kind, name, size);
	op_buffer_truncate(text, template->name);
	op_buffer_printf(text, "std::%s%.*s", wide ? "w" : "", (int)size, kind);
	return true;
}

static void close_template(struct op_buffer *text)
{
	struct template template;

	if (op_text_ends_with(op_buffer_text(text), " "))
		op_buffer_truncate(text, text->size - 1);
	while (find_open_template(text, &template)) {
		if (use_type_name(text, &template))
			return;
		if (!ends_with_default(op_buffer_text(text), &template))
			break;
		op_buffer_truncate(text, template.last_argument - 2);
	}
	op_buffer_append_text(text, op_text_ends_with(op_buffer_text(text), ">") ? " >" : ">");
}

void op_shorten_name(struct op_buffer *text, const char *name)
{
	OP_AUTO_BUFFER struct op_buffer shorter = { 0 };

	for (const char *at = name; *at && !shorter.failed;) {
		size_t hidden = match_any(at, hidden_parts, OP_COUNT_OF(hidden_parts));
		const char *symbol = op_text_after(at, "operator");
		size_t size = symbol ? (size_t)(symbol - at) + strspn(symbol, "<>=-") : 1;

		if (hidden && (*at == '[' || (at > name && at[-1] == ':'))) {
			at += hidden;
			continue;
		}
		if (*at == '>' && at > name && at[-1] != '-')
			close_template(&shorter);
		else
			op_buffer_append(&shorter, at, size);
		at += size;
	}
	op_buffer_append_text(text, shorter.failed ? name : op_buffer_text(&shorter));
}
