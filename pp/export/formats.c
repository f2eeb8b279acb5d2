// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/export/formats.h"

#include <ctype.h>
#include <string.h>

#include "libop/base/text.h"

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

const struct pp_stack *pp_export_real_frame(const struct pp_stack *frame)
{
	while (frame->place->symbol->inlined)
		frame = frame->caller;
	return frame;
}

const struct pp_source_file *pp_export_file(const struct pp_place *place)
{
	const struct pp_source_file *declared = place->symbol->declaration.file;

	return declared ? declared : place->position.file;
}
