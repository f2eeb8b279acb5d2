// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Overlays are linked at one address, and DWARF knows code by its address alone. What tells their
 * entries apart is the symbol table, which does name each function's section.
 */
#include "libop/base/text.h"
#include "libop/dwarf/units.h"

#define UNRELATED UINT64_MAX

struct search {
	struct op_units *units;
	struct op_symbols *symbols;
	/* The overlay that is meant, and the function in it. */
	const struct op_segment *overlay;
	struct op_symbol symbol;
	uint64_t entry_address;

	struct op_code_place best;
	uint64_t best_distance;
	bool is_tied;
};

/* A compiler's copies of a function, such as "mix.isra.0", keep the plain name in DWARF. */
static bool is_named(Dwarf_Die *die, const char *symbol)
{
	const char *name = op_die_function_name(die);
	const char *rest = *name ? op_text_after(symbol, name) : NULL;

	return rest && (!*rest || *rest == '.');
}

static struct op_scope *find_function(const struct search *search, struct op_scope *root)
{
	uint64_t address = search->best.address;

	op_spans_for_each_at(span, &root->spans, address) {
		struct op_scope *function = &root->children.items[span->item];

		if (span->start == search->entry_address && span->size == search->symbol.size &&
		    is_named(&function->die, search->symbol.name))
			return function;
	}
	return NULL;
}

/* Whether the sequence starts and ends where functions of that overlay do. */
static bool fits(const struct search *search, const struct op_span *sequence,
		 const struct op_segment *overlay)
{
	uint64_t within = sequence->start - overlay->address;
	uint64_t start = overlay->offset + within, end = start + sequence->size;
	struct op_symbol first, last;

	return within < overlay->size && sequence->size <= overlay->size - within &&
	       op_symbols_find(search->symbols, start, &first) && first.offset == start &&
	       op_symbols_find(search->symbols, end - 1, &last) && last.offset + last.size == end;
}

static bool fits_no_other(const struct search *search, const struct op_span *sequence)
{
	op_vector_for_each(other, &search->units->code)
		if (fits(search, sequence, other) != (other == search->overlay))
			return false;
	return true;
}

/* How closely the sequence's lines for the function follow its declaration. */
static uint64_t distance_from(const struct search *search, struct op_unit *unit,
			      struct op_scope *function, const struct op_span *span)
{
	const struct op_line_sequence *sequence = &unit->lines.sequences.items[span->item];
	struct op_source_line declared = op_die_declaration(search->units, unit, &function->die);
	uint64_t distance = UNRELATED;

	for (size_t i = 0; declared.line && i < sequence->row_count; i++) {
		const struct op_line_row *row = &unit->lines.rows.items[sequence->first_row + i];

		if (row->address - search->entry_address < search->symbol.size &&
		    row->line >= declared.line &&
		    !strcmp(op_line_table_file(&unit->lines, row->file)->path, declared.file->path))
			distance = OP_MIN(distance, row->line - declared.line);
	}
	return distance;
}

static void propose(struct search *search, struct op_code_place place, uint64_t distance)
{
	if (distance == UNRELATED || distance > search->best_distance)
		return;
	search->is_tied = distance == search->best_distance;
	search->best_distance = distance;
	search->best = place;
}

/* One unit has several sequences here if its functions went into different overlays. */
static void search_unit(struct search *search, struct op_unit *unit)
{
	struct op_scope *root = op_scopes_root(search->units, unit);
	struct op_scope *function = find_function(search, root);
	uint64_t address = search->best.address;
	size_t sequences = 0;

	if (!function && op_spans_find(&root->spans, address))
		return;
	op_spans_for_each_at(span, &unit->lines.spans, address)
		sequences++;
	op_spans_for_each_at(span, &unit->lines.spans, address) {
		struct op_code_place place = { address, unit, span, function };

		if ((function && sequences == 1) || fits_no_other(search, span))
			propose(search, place, 0);
		else if (function && fits(search, span, search->overlay))
			propose(search, place, distance_from(search, unit, function, span));
	}
}

bool op_overlay_find(struct op_image *image, uint64_t offset, struct op_code_place *place)
{
	struct op_units *units = image->units;
	struct search search = { .units = units,
				 .symbols = op_image_symbols(image),
				 .best = *place,
				 .best_distance = UNRELATED };
	OP_SCOPED(op_table_deinit) struct op_table seen = OP_TABLE_INIT_SET(uint32_t);

	op_vector_for_each(segment, &units->code)
		if (offset - segment->offset < segment->size)
			search.overlay = segment;
	if (!search.symbols || !search.overlay ||
	    !op_symbols_find(search.symbols, offset, &search.symbol))
		return false;
	search.entry_address = place->address - (offset - search.symbol.offset);
	op_spans_for_each_at(span, &units->spans, place->address) {
		struct op_unit *unit = op_units_at(units, span->item);
		bool is_new;

		if (!op_table_insert(&seen, &span->item, &is_new))
			return false;
		if (unit && is_new)
			search_unit(&search, unit);
	}
	*place = search.best;
	return place->unit && !search.is_tied;
}
