// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/export/formats.h"

#include <ctype.h>

const struct pp_format pp_formats[] = {
	{ .name = "folded",
	  .detail = { .depth = PP_DEPTH_STACKS, .without_addresses = true },
	  .has_one_value = true,
	  .prefers_weight = true,
	  .inlines_on_request = true,
	  .write = pp_export_folded },
	{ .name = "pprof",
	  .detail = { .depth = PP_DEPTH_STACKS, .inlined = true, .contexts = true },
	  .is_binary = true,
	  .write = pp_export_pprof },
	{ .name = "callgrind",
	  .detail = { .depth = PP_DEPTH_STACKS, .inlined = true },
	  .inlines_on_request = true,
	  .write = pp_export_callgrind },
	/* Weights as they are would overflow LLVM's branch weights, which have 32 bits. */
	{ .name = "llvm-sample",
	  .detail = { .depth = PP_DEPTH_SYMBOLS, .inlined = true, .samples_follow_weight = true },
	  .has_one_value = true,
	  .check = pp_export_check_llvm_sample,
	  .write = pp_export_llvm_sample },
	{ 0 },
};

void pp_export_name(const struct pp_symbol *symbol, struct op_buffer *name)
{
	const char *text = symbol->unknown ? symbol->image->short_name : symbol->name;
	bool bracketed = symbol->unknown && *text != '[';

	op_buffer_truncate(name, 0);
	op_buffer_append_text(name, bracketed ? "[" : "");
	op_text_append_escaped(name, text);
	op_buffer_append_text(name, bracketed ? "]" : "");
}

void pp_export_event_name(const struct pp_model *model, size_t column, struct op_buffer *name)
{
	const char *own = model->columns.items[column].event->stored->name;
	size_t earlier = 0;

	op_buffer_truncate(name, 0);
	for (const char *next = own; *next; next++)
		op_buffer_append(name, isalnum((unsigned char)*next) ? next : "_", 1);
	for (size_t i = 0; i < column; i++)
		earlier += !strcmp(model->columns.items[i].event->stored->name, own);
	if (earlier)
		op_buffer_printf(name, "_%zu", earlier + 1);
}

const struct pp_source_file *pp_export_file(const struct pp_place *place)
{
	const struct pp_source_file *declared = place->symbol->declaration.file;

	return declared ? declared : place->position.file;
}
