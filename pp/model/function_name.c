// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/model/function_name.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>

#define OPENING "<([{"
#define CLOSING ">)]}"
#define ALL_LEVELS UINT_MAX

/* Which parts of a name are written. */
struct form {
	/* How many levels of template arguments. */
	unsigned int levels;
	bool parameters;
	bool return_type;
	/* Such as " const", "[abi:cxx11]", ".cold" and "@plt". */
	bool suffixes;
	/* What is left out between brackets leaves PP_ELLIPSIS there. */
	bool marks;
};

static bool is_word_character(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

/* The length of the first of `choices` that `text` starts with, or 0. They end in NULL. */
static size_t starts_with_any(const char *text, const char *const *choices)
{
	for (; *choices; choices++) {
		if (op_text_after(text, *choices))
			return strlen(*choices);
	}
	return 0;
}

/* The length of a piece at `at` whose brackets, commas and spaces mean nothing, or 0. */
static size_t atom_length(const char *name, const char *at)
{
	static const char *const atoms[] = { "(anonymous namespace)", "->", NULL };
	static const char *const operators[] = { "<=>", "<<=", ">>=", "->*", "<<", ">>",
						 "<=",	">=",  "->",  "()",  "[]", "*=",
						 "<",	">",   ",",   "*",   NULL };
	const char *after = *at == 'o' ? op_text_after(at, "operator") : NULL;

	if (!after || (at > name && is_word_character(at[-1])))
		return *at == '(' || *at == '-' ? starts_with_any(at, atoms) : 0;

	/* The space is that of "operator new", or of "operator< <int>". */
	size_t length = *after == ' ' ? strcspn(after, "(<,") : starts_with_any(after, operators);

	return (size_t)(after - at) + length + (op_text_after(after + length, " <") != NULL);
}

/* What follows the character, the atom or the pair of brackets at `at`. */
static const char *skip(const char *name, const char *at)
{
	const char *next = at;
	size_t depth = 0;

	do {
		size_t atom = atom_length(name, next);

		if (!*next)
			return at + 1;
		if (!atom && strchr(OPENING, *next))
			depth++;
		else if (!atom && depth && strchr(CLOSING, *next))
			depth--;
		next += OP_MAX(atom, 1);
	} while (depth);
	return next;
}

struct op_error *pp_function_names_split(struct pp_list *list, const char *text)
{
	OP_AUTO_BUFFER struct op_buffer word = { 0 };

	for (const char *at = text;;) {
		if (*at && *at != ',') {
			const char *end = op_text_after(at, "\\,") ? at + 2 : skip(text, at);

			for (; at < end; at++)
				op_buffer_append(&word, at, !op_text_after(at, "\\,"));
			continue;
		}
		OP_TRY(op_buffer_check(&word));
		if (word.size)
			OP_TRY(pp_list_add(list, word.bytes));
		if (!*at++)
			return NULL;
		op_buffer_truncate(&word, 0);
	}
}

/* As in "operator<<" and "operator&", whose last character could also open a type. */
static bool follows_operator(const char *name, const char *at)
{
	while (at > name && strchr("<&", at[-1]))
		at--;
	if ((size_t)(at - name) < strlen("operator"))
		return false;
	at -= strlen("operator");
	return op_text_after(at, "operator") && (at == name || !is_word_character(at[-1]));
}

/* Other brackets hold a type that serves as a scope, as in Go's "main.(*T).f" or Rust's "<T>::f".
 */
static bool follows_name(const char *name, const char *at)
{
	return at > name && (!strchr(".:<(&", at[-1]) || follows_operator(name, at));
}

static const char *after_return_type(const char *name)
{
	const char *start = name;

	for (const char *at = name; *at; at = skip(name, at)) {
		if (*at == ' ')
			start = at + 1;
		else if (*at == '(' && at > start && follows_name(name, at))
			return start;
	}
	return name;
}

static size_t suffix_length(const char *name, const char *at)
{
	static const char *const tags[] = { "[abi:", " [clone ", " [inlined]", " [self]", NULL };
	static const char *const clones[] = { ".isra.", ".part.", ".constprop.", ".lto_priv.",
					      ".llvm.", ".cold.", "@",		 NULL };
	static const char *const qualifiers[] = { " const", " volatile", " &&", " &", NULL };

	if (at == name || !strchr("[ .@", *at))
		return 0;
	if (starts_with_any(at, tags))
		return (size_t)(skip(name, at + (*at == ' ')) - at);
	if (starts_with_any(at, clones) || !strcmp(at, ".cold"))
		return strlen(at);

	size_t length = starts_with_any(at, qualifiers);

	return !at[length] || strchr(" :", at[length]) ? length : 0;
}

static void write_form(const char *name, struct form form, struct op_buffer *text)
{
	unsigned int level = 0;

	op_buffer_truncate(text, 0);
	for (const char *at = form.return_type ? name : after_return_type(name), *end; *at;
	     at = end) {
		size_t atom = atom_length(name, at);
		size_t suffix = form.suffixes || level ? 0 : suffix_length(name, at);
		bool is_list = !atom && strchr("<(", *at) && follows_name(name, at);
		bool is_hidden = *at == '<' ? level >= form.levels : !form.parameters && !level;

		end = at + OP_MAX(OP_MAX(atom, suffix), 1);
		if (suffix)
			continue;
		if (is_list && (is_hidden || (*at == '(' && !form.marks)))
			end = skip(name, at);
		else if (!atom)
			level += (*at == '<') - (*at == '>' && level);

		size_t size = (size_t)(end - at);

		if (!is_list || !is_hidden || (form.marks && size <= sizeof(PP_ELLIPSIS) + 1))
			op_buffer_append(text, at, size);
		else if (form.marks)
			op_buffer_printf(text, "%c" PP_ELLIPSIS "%c", *at, end[-1]);
	}
}

void pp_function_name_bare(const char *name, struct op_buffer *bare)
{
	write_form(name, (struct form){ 0 }, bare);
}

static void remove_spaces(struct op_buffer *text)
{
	size_t kept = 0;

	for (size_t i = 0; i < text->size; i++) {
		if (text->bytes[i] != ' ')
			text->bytes[kept++] = text->bytes[i];
	}
	if (kept)
		op_buffer_truncate(text, kept);
}

/* A star that follows a type between brackets is a pointer, and square brackets are no class. */
static void write_pattern(const char *text, struct op_buffer *pattern)
{
	bool has_wildcard = false;
	size_t depth = 0, atom = 0;

	for (const char *at = text; *at; at++) {
		atom = atom > 1 ? atom - 1 : atom_length(text, at);
		if (op_text_after(at, PP_ELLIPSIS)) {
			op_buffer_append_text(pattern, "*");
			at += strlen(PP_ELLIPSIS) - 1;
			has_wildcard = true;
			continue;
		}
		if (!atom)
			depth += (*at == '<' || *at == '(') - (depth && (*at == '>' || *at == ')'));

		bool is_wildcard = *at == '?' || (*at == '*' && (!depth || strchr("<(,", at[-1])));

		has_wildcard |= is_wildcard;
		op_buffer_printf(pattern, "%s%c", !is_wildcard && strchr("*[\\", *at) ? "\\" : "",
				 *at);
	}
	if (!has_wildcard)
		op_buffer_truncate(pattern, 0);
}

struct op_error *pp_typed_name_init(struct pp_typed_name *typed, const char *text)
{
	static const char *const remarks[] = { "[inlined]", "[self]" };
	struct op_buffer *literal = &typed->literal;

	typed->text = text;
	typed->is_anchored = op_text_after(text, "::") != NULL;
	op_buffer_append_text(literal, typed->is_anchored ? text + 2 : text);
	OP_TRY(op_buffer_check(literal));
	remove_spaces(literal);
	for (size_t i = OP_COUNT_OF(remarks); i-- > 0;) {
		if (op_text_ends_with(op_buffer_text(literal), remarks[i]))
			op_buffer_truncate(literal, literal->size - strlen(remarks[i]));
	}
	write_pattern(op_buffer_text(literal), &typed->pattern);
	return op_buffer_check(&typed->pattern);
}

void pp_typed_name_deinit(struct pp_typed_name *typed)
{
	op_buffer_deinit(&typed->literal);
	op_buffer_deinit(&typed->pattern);
	op_buffer_deinit(&typed->form);
}

/* Tries the form as a whole, and from each of its scopes on. */
static enum pp_likeness compare_form(const struct pp_typed_name *typed)
{
	const char *form = op_buffer_text(&typed->form);
	enum pp_likeness likeness = PP_UNLIKE;

	for (const char *at = form; *at; at = skip(form, at)) {
		if (at > form && (typed->is_anchored || !strchr(":./", at[-1])))
			continue;
		if (!strcmp(at, op_buffer_text(&typed->literal)))
			return at == form ? PP_LIKE_WHOLE_NAME : PP_LIKE_INNER_NAME;
		if (typed->pattern.size && !fnmatch(typed->pattern.bytes, at, 0))
			likeness = PP_LIKE_PATTERN;
	}
	return likeness;
}

struct op_error *pp_typed_name_compare(struct pp_typed_name *typed, const char *name,
				       enum pp_likeness *likeness)
{
	/* Only the first two serve a text without brackets, or "*alloc*" would match most of C++.
	 */
	static const struct form forms[] = {
		{ 0 },
		{ .suffixes = true },
		{ .parameters = true },
		{ .levels = ALL_LEVELS },
		{ .levels = ALL_LEVELS, .parameters = true },
		{ .levels = ALL_LEVELS, .parameters = true, .suffixes = true },
		{ .levels = ALL_LEVELS, .parameters = true, .suffixes = true, .return_type = true },
	};
	size_t count = strpbrk(typed->text, "<(") ? OP_COUNT_OF(forms) : 2;

	*likeness = strcmp(typed->text, name) ? PP_UNLIKE : PP_LIKE_EXACTLY;
	for (size_t i = 0; i < count && *likeness < PP_LIKE_WHOLE_NAME; i++) {
		write_form(name, forms[i], &typed->form);
		OP_TRY(op_buffer_check(&typed->form));
		remove_spaces(&typed->form);

		enum pp_likeness found = compare_form(typed);

		*likeness = OP_MAX(*likeness, found);
	}
	return NULL;
}

static bool starts_character(char byte)
{
	return ((unsigned char)byte & 0xc0) != 0x80;
}

size_t pp_text_width(const char *text)
{
	size_t width = 0;

	for (; *text; text++)
		width += starts_character(*text);
	return width;
}

static size_t size_of_characters(const char *text, size_t count)
{
	size_t size = 0;

	while (text[size] && (!starts_character(text[size]) || count--))
		size++;
	return size;
}

void pp_text_cut(struct op_buffer *text, size_t width, size_t tail)
{
	if (text->failed || pp_text_width(op_buffer_text(text)) <= width)
		return;

	size_t room = width - strlen(PP_ELLIPSIS);
	size_t head = room - OP_MIN(room, tail);
	size_t from = size_of_characters(text->bytes, head);
	size_t to = size_of_characters(text->bytes, pp_text_width(text->bytes) - (room - head));

	memcpy(text->bytes + from, PP_ELLIPSIS, strlen(PP_ELLIPSIS));
	from += strlen(PP_ELLIPSIS);
	memmove(text->bytes + from, text->bytes + to, text->size - to);
	op_buffer_truncate(text, from + text->size - to);
}

void pp_function_name_shorten(const char *name, size_t width, struct op_buffer *result)
{
	static const struct form forms[] = {
		{ ALL_LEVELS, true, true, true, true },
		{ 2, true, true, true, true },
		{ 1, true, true, true, true },
		{ 0, true, true, true, true },
		{ .parameters = true, .suffixes = true, .marks = true },
		{ .suffixes = true, .marks = true },
		{ .suffixes = true },
		{ 0 },
	};

	for (size_t i = 0; i < OP_COUNT_OF(forms); i++) {
		/* The suffix of a name from C is all that tells it from the function's other parts.
		 */
		if (!forms[i].suffixes && !strchr(name, '('))
			break;
		write_form(name, forms[i], result);
		if (result->failed || pp_text_width(op_buffer_text(result)) <= width)
			return;
	}
	/* A scoped name says most at its end, and any other at both ends. */
	pp_text_cut(result, width, strstr(op_buffer_text(result), "::") ? width : width / 3);
}
