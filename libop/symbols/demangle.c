// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbols/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <string.h>

/* Keeps libiberty.h from declaring a basename() that clashes with the C library's. */
#define HAVE_DECL_BASENAME 1
#ifdef HAVE_LIBIBERTY_DEMANGLE_H
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#include "libop/base/text.h"

/*
 * libiberty's own guard refuses every C++ name of over 1,024 bytes, which templates often exceed.
 * The parser recurses at most once a byte, so this limit bounds its stack too.
 */
#define MAX_MANGLED_SIZE 8192
/* Back references let a short name stand for an exponentially long one. */
#define MAX_DEMANGLED_SIZE 65536
/* Rust's older names end in a hash, as a component of 17 letters. */
#define RUST_HASH_MARK "17h"

typedef int demangler(const char *name, int options, demangle_callbackref take, void *context);

struct output {
	struct op_buffer *text;
	jmp_buf too_long;
};

/* A longjmp is the only way to stop a demangler. These two use only the stack, so none leaks. */
static void take_piece(const char *piece, size_t size, void *context)
{
	struct output *output = context;

	op_buffer_append(output->text, piece, size);
	if (output->text->size > MAX_DEMANGLED_SIZE || output->text->failed)
		longjmp(output->too_long, 1);
}

static bool try_demangler(demangler *demangle, const char *name, int options,
			  struct op_buffer *text)
{
	struct output output = { .text = text };

	op_buffer_truncate(text, 0);
	if (setjmp(output.too_long))
		return false;
	return demangle(name, DMGL_PARAMS | DMGL_ANSI | options, take_piece, &output) && text->size;
}

static const char *const hidden_parts[] = { "__cxx11::", "__1::", "__ndk1::", "[abi:cxx11]" };

/* Each of these is a default argument when applied to the template's first argument. */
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
struct template_id {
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

static bool find_open_template(const struct op_buffer *text, struct template_id *found)
{
	size_t depth = 0;

	*found = (struct template_id){ .first_end = text->size };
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

static bool ends_with_default(const char *text, const struct template_id *template)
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
static bool use_type_name(struct op_buffer *text, const struct template_id *template)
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
	struct template_id template;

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

/*
 * Appends a demangled C++ name without the standard library's inline namespaces and default
 * template arguments, and with its usual type names, such as std::string.
 */
static void shorten_name(struct op_buffer *text, const char *name)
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

void op_demangle(struct op_buffer *text, const char *name, enum op_demangling style)
{
	OP_AUTO_BUFFER struct op_buffer plain = { 0 };
	char mangled[MAX_MANGLED_SIZE];
	size_t size = strcspn(name, "@");

	if (style == OP_DEMANGLE_NONE || name[0] != '_' || size >= sizeof(mangled)) {
		op_buffer_append_text(text, name);
		return;
	}
	memcpy(mangled, name, size);
	mangled[size] = '\0';

	/* Rust's older names are valid C++ names too, so it goes first. */
	bool may_be_rust = mangled[1] == 'R' || strstr(mangled, RUST_HASH_MARK);
	bool rust = may_be_rust && try_demangler(rust_demangle_callback, mangled, 0, &plain);

	if (!rust &&
	    !try_demangler(cplus_demangle_v3_callback, mangled, DMGL_NO_RECURSE_LIMIT, &plain))
		op_buffer_append_text(text, mangled);
	else if (!rust && style == OP_DEMANGLE_SMART)
		shorten_name(text, plain.bytes);
	else
		op_buffer_append_text(text, plain.bytes);
	op_buffer_append_text(text, name + size);
}
