// SPDX-License-Identifier: GPL-2.0-or-later
#include <stdio.h>

#include "cli/quote.h"
#include "pp/view/html/html.h"

/*
 * The line of page.html that the style, the script and the parts take the place of. They come in
 * that order, and each part has its size, so that a page which was cut short can say so.
 */
#define MARK "<!-- embedded -->\n"

static const struct {
	const char *id;
	struct op_error *(*make)(const struct pp_page *page, struct op_buffer *plain);
} parts[] = {
	{ "profile", pp_page_describe },
	{ "stacks", pp_page_pack_stacks },
	{ "code", pp_page_describe_code },
};

void pp_page_put(struct op_buffer *json, const char *format, ...)
{
	va_list arguments;

	if (*format != ']' && *format != '}' && json->size &&
	    !strchr("[{:\n", json->bytes[json->size - 1]))
		op_buffer_append_text(json, ",");
	va_start(arguments, format);
	op_buffer_vprintf(json, format, arguments);
	va_end(arguments);
}

void pp_page_quote(struct op_buffer *json, const char *before, const char *text)
{
	OP_AUTO_BUFFER struct op_buffer escaped = { 0 };

	op_text_append_escaped(&escaped, text);
	pp_page_put(json, "%s", before);
	cli_quote_json(json, op_buffer_text(&escaped));
	json->failed |= escaped.failed;
}

static void append_base64(struct op_buffer *text, const struct op_buffer *data)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

	for (size_t at = 0; at < data->size; at += 3) {
		size_t size = OP_MIN(data->size - at, 3);
		char group[4] = { '=', '=', '=', '=' };
		uint32_t bits = 0;

		for (size_t i = 0; i < size; i++)
			bits |= (uint32_t)(unsigned char)data->bytes[at + i] << (16 - 8 * i);
		for (size_t i = 0; i <= size; i++)
			group[i] = digits[bits >> (18 - 6 * i) & 63];
		op_buffer_append(text, group, sizeof(group));
	}
}

static struct op_error *append_parts(const struct pp_page *page, struct op_buffer *text)
{
	for (size_t i = 0; i < OP_COUNT_OF(parts); i++) {
		OP_AUTO_BUFFER struct op_buffer plain = { 0 };
		OP_AUTO_BUFFER struct op_buffer packed = { 0 };

		OP_TRY(parts[i].make(page, &plain));
		OP_TRY(pp_gzip(&plain, &packed));
		op_buffer_printf(
			text, "<script type=\"application/gzip\" data-size=\"%zu\" id=\"%s-part\">",
			(packed.size + 2) / 3 * 4, parts[i].id);
		append_base64(text, &packed);
		op_buffer_append_text(text, "</script>\n");
	}
	return op_buffer_check(text);
}

struct op_error *pp_page_write(const struct pp_page *page)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	const char *mark = strstr(pp_page_markup, MARK);
	struct pp_report *report = page->report;

	/* A function's number is then also its place among its siblings in a flame graph. */
	pp_report_sort(report, &(struct pp_order){ .keys = { PP_SORT_SYMBOL }, .count = 1 });
	for (size_t i = 0; i < report->rows.all.count; i++)
		report->rows.all.items[i]->id = (uint32_t)i;
	OP_TRY(append_parts(page, &text));
	OP_TRY(pp_output_begin(page->output));
	printf("%.*s<style>\n%s</style>\n", (int)(mark - pp_page_markup), pp_page_markup,
	       pp_page_style);
	printf("<script type=\"module\">\n%s</script>\n", pp_page_script);
	fputs(op_buffer_text(&text), stdout);
	fputs(mark + strlen(MARK), stdout);
	return NULL;
}
