// SPDX-License-Identifier: GPL-2.0-or-later
#include "cli/quote.h"

#include <string.h>

#include "libop/base/text.h"

void cli_quote_json(struct op_buffer *buffer, const char *text)
{
	op_buffer_append_text(buffer, "\"");
	while (*text) {
		uint32_t character = 0;
		size_t size = op_text_character_size(text, &character);

		if (!size)
			op_buffer_append_text(buffer, "\\ufffd");
		else if (character == '"' || character == '\\')
			op_buffer_printf(buffer, "\\%c", *text);
		else if (character < ' ' || (character >= 0x7f && character < 0xa0))
			op_buffer_printf(buffer, "\\u%04x", (unsigned int)character);
		else
			op_buffer_append(buffer, text, size);
		text += size ? size : 1;
	}
	op_buffer_append_text(buffer, "\"");
}

void cli_quote_csv(struct op_buffer *buffer, const char *text)
{
	OP_AUTO_BUFFER struct op_buffer escaped = { 0 };
	const char *quote = strpbrk(text, ",\"") ? "\"" : "";

	op_text_append_escaped(&escaped, text);
	buffer->failed |= escaped.failed;
	op_buffer_printf(buffer, "%s%s", quote, *text && strchr("=+-@", *text) ? "'" : "");
	for (const char *at = op_buffer_text(&escaped); *at; at++)
		op_buffer_printf(buffer, "%s%c", *at == '"' ? "\"" : "", *at);
	op_buffer_append_text(buffer, quote);
}
