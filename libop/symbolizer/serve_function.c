// SPDX-License-Identifier: GPL-2.0-or-later
/* Finds a function by its name, for a uprobe. Unlike a table of symbols, this sees every alias. */
#include "libop/base/table.h"
#include "libop/base/text.h"
#include "libop/elf/debug_file.h"
#include "libop/symbolizer/client.h"
#include "libop/symbolizer/server.h"
#include "libop/symbols/demangle.h"
#include "libop/symbols/symbol_table.h"

/* Of each kind of fit. */
#define MOST_FOUND 8

struct search {
	const char *wanted;
	/* Or 0, if `wanted` is no number. */
	uint64_t wanted_address;
	const struct op_elf *image;
	struct op_layout layout;
	/* Of an address and a fit. */
	struct op_table seen;
	size_t counts[OP_FUNCTION_IS_SIMILAR + 1];
	struct op_buffer name;
	struct op_buffer *answer;
};

static void search_deinit(struct search *search)
{
	op_layout_deinit(&search->layout);
	op_table_deinit(&search->seen);
	op_buffer_deinit(&search->name);
}

/* A version, parameters or an ABI tag may follow. A cold part is jumped to, and never called. */
static bool is_named(const char *name, const char *wanted)
{
	const char *rest = op_text_after(name, wanted);

	return rest && (!*rest || (strchr("@([", *rest) && !strstr(rest, ".cold") &&
				   !strstr(rest, ")::") && !strstr(rest, ") const::")));
}

static struct op_error *take_symbol(void *state, const struct op_raw_symbol *symbol)
{
	struct search *search = state;
	uint64_t address = symbol->address & (search->image->arch->address_bits ?: UINT64_MAX);

	if (!symbol->function || !symbol->in_code || symbol->superseded)
		return NULL;
	op_buffer_truncate(&search->name, 0);
	op_demangle(&search->name, symbol->name, OP_DEMANGLE_NORMAL);

	const struct op_region *region = op_layout_at_address(&search->layout, NULL, address);
	const char *name = op_buffer_text(&search->name);
	bool fits = is_named(symbol->name, search->wanted) || is_named(name, search->wanted) ||
		    (address && address == search->wanted_address);
	enum op_function_fit fit = !fits	    ? OP_FUNCTION_IS_SIMILAR :
				   symbol->indirect ? OP_FUNCTION_IS_INDIRECT :
						      OP_FUNCTION_FITS;
	bool is_new;

	if (!region || search->counts[fit] == MOST_FOUND ||
	    (!fits && !strstr(name, search->wanted)))
		return NULL;
	if (!op_table_insert(&search->seen, (uint64_t[]){ address, fit }, &is_new))
		return op_error_no_memory();
	if (!is_new)
		return NULL;
	search->counts[fit]++;
	op_buffer_append_varint(search->answer, fit);
	op_buffer_append_varint(search->answer, op_region_offset(region, address));
	op_buffer_append_varint(search->answer, address);
	op_buffer_append_string(search->answer, name);
	return NULL;
}

struct op_error *serve_find_function(struct job *job)
{
	OP_AUTO(op_elf_destroy) struct op_elf *image = NULL;
	OP_SCOPED(search_deinit)
	struct search search = { .seen = OP_TABLE_INIT_SET(uint64_t[2]), .answer = &job->answer };
	struct op_debug_search places = { .path = op_cursor_string(&job->request.fields),
					  .folder = -1 };

	search.wanted = op_cursor_string(&job->request.fields);
	if (op_text_after(search.wanted, "0x"))
		op_text_to_u64(search.wanted, 16, &search.wanted_address);
	OP_TRY(op_elf_open(job->request.fd, places.path, 0, &image));
	OP_TRY(op_layout_of_file(&search.layout, image, NULL, 0));
	search.image = image;
	op_buffer_append_varint(&job->answer, image->header.e_machine);
	OP_TRY(op_symbol_reader_run(image, take_symbol, &search));

	OP_AUTO(op_elf_destroy) struct op_elf *debug = op_debug_file_find(&places, image);

	return debug ? op_symbol_reader_run(debug, take_symbol, &search) : NULL;
}
