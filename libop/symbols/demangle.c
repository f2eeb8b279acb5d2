// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbols/demangle.h"

#include <setjmp.h>
#include <string.h>

/* Keeps libiberty.h from declaring a basename() that clashes with the C library's. */
#define HAVE_DECL_BASENAME 1
#ifdef HAVE_LIBIBERTY_DEMANGLE_H
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#include "libop/symbols/short_names.h"

/*
 * libiberty's own guard refuses every C++ name of over 1,024 bytes, which templates often exceed.
 * The parser recurses at most once a byte, so this limit bounds its stack too.
 */
#define MAX_MANGLED_SIZE 8192
/* Back references let a short name stand for an exponentially long one. */
#define MAX_DEMANGLED_SIZE 65536
/* The older names end in a hash, as a part of 17 letters. */
#define RUST_HASH_MARK "17h"

typedef int demangler(const char *name, int options, demangle_callbackref take, void *context);

struct output {
	struct op_buffer *text;
	jmp_buf too_long;
};

/* The only way to stop a demangler. These ones work on the stack, so nothing is left behind. */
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
		op_shorten_name(text, plain.bytes);
	else
		op_buffer_append_text(text, plain.bytes);
	op_buffer_append_text(text, name + size);
}
