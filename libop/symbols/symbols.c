// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/symbols/symbols.h"

#include <inttypes.h>
#include <stdio.h>

#include "libop/elf/debug_file.h"
#include "libop/symbols/symbol_table.h"

struct op_error *op_symbols_load(int fd, const char *path, uint64_t embedded_offset,
				 struct op_warning *warning, struct op_symbols **symbols)
{
	OP_AUTO(op_elf_destroy) struct op_elf *image = NULL;
	OP_SCOPED(op_layout_deinit) struct op_layout layout = { 0 };

	OP_TRY(op_elf_open(fd, path, embedded_offset, &image));
	OP_TRY(op_layout_of_file(&layout, image, NULL, 0));

	struct op_debug_search search = { .path = path, .folder = -1, .warning = warning };
	OP_AUTO(op_elf_destroy) struct op_elf *debug = op_debug_file_find(&search, image);

	return op_symbols_build(image, debug, &layout, false, warning, symbols);
}

void op_symbols_destroy(struct op_symbols *symbols)
{
	if (!symbols)
		return;
	op_vector_deinit(&symbols->spans);
	op_vector_deinit(&symbols->unnamed);
	op_buffer_deinit(&symbols->names);
	op_vector_deinit(&symbols->segments);
	op_vector_deinit(&symbols->marks);
	op_vector_deinit(&symbols->variables);
	free(symbols->synthetic_name);
	free(symbols);
}

size_t op_symbols_bytes(const struct op_symbols *symbols)
{
	if (!symbols)
		return 0;
	return symbols->names.size + symbols->spans.count * sizeof(*symbols->spans.items) +
	       symbols->unnamed.count * sizeof(*symbols->unnamed.items);
}

static bool find_unnamed(struct op_symbols *symbols, uint64_t offset, struct op_symbol *symbol)
{
	uint64_t distance = offset - symbols->unnamed_start;
	size_t count = op_vector_count_up_to(&symbols->unnamed, distance << 32 | UINT32_MAX);
	uint64_t function = count ? symbols->unnamed.items[count - 1] : 0;
	uint64_t start = symbols->unnamed_start + (function >> 32), size = (uint32_t)function;
	uint64_t address = start + symbols->base;

	if (offset - start >= size)
		return false;
	op_segments_address(symbols->segments.items, symbols->segments.count, start, &address);
	snprintf(strrchr(symbols->synthetic_name, '+'), sizeof(OP_LONGEST_DISTANCE), "+0x%" PRIx64,
		 address - symbols->base);
	*symbol = (struct op_symbol){ start, size, symbols->synthetic_name, true };
	return true;
}

bool op_symbols_find(struct op_symbols *symbols, uint64_t offset, struct op_symbol *symbol)
{
	const struct op_span *span = op_spans_find(&symbols->spans, offset);

	if (!span)
		return find_unnamed(symbols, offset, symbol);
	*symbol = (struct op_symbol){ span->start, span->size, symbols->names.bytes + span->item,
				      false };
	return true;
}
