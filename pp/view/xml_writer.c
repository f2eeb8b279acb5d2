// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/view/xml_writer.h"

#include <ctype.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <libxml/xmlwriter.h>
#include <stdio.h>
#include <string.h>

#include "libop/base/text.h"

/* With ICU it takes 4 ms to load, so only a command that writes XML does that. */
#define LIBRARY (LIBXML_VERSION >= 21400 ? "libxml2.so.16" : "libxml2.so.2")
#define FIND(library, member, name) \
	(libxml.member = (__typeof__(libxml.member))dlsym(library, #name))

static struct {
	__typeof__(xmlOutputBufferCreateIO) *create_output;
	__typeof__(xmlOutputBufferClose) *close_output;
	__typeof__(xmlNewTextWriter) *create;
	__typeof__(xmlFreeTextWriter) *destroy;
	__typeof__(xmlTextWriterSetIndentString) *set_indent_string;
	__typeof__(xmlTextWriterSetIndent) *set_indent;
	__typeof__(xmlTextWriterFlush) *flush;
	__typeof__(xmlTextWriterStartElement) *start;
	__typeof__(xmlTextWriterEndElement) *end;
	__typeof__(xmlTextWriterWriteAttribute) *write_attribute;
	__typeof__(xmlTextWriterWriteString) *write_string;
} libxml;

static bool load_library(void)
{
	void *library = dlopen(LIBRARY, RTLD_NOW);

	return library && FIND(library, create_output, xmlOutputBufferCreateIO) &&
	       FIND(library, close_output, xmlOutputBufferClose) &&
	       FIND(library, create, xmlNewTextWriter) &&
	       FIND(library, destroy, xmlFreeTextWriter) &&
	       FIND(library, set_indent_string, xmlTextWriterSetIndentString) &&
	       FIND(library, set_indent, xmlTextWriterSetIndent) &&
	       FIND(library, flush, xmlTextWriterFlush) &&
	       FIND(library, start, xmlTextWriterStartElement) &&
	       FIND(library, end, xmlTextWriterEndElement) &&
	       FIND(library, write_attribute, xmlTextWriterWriteAttribute) &&
	       FIND(library, write_string, xmlTextWriterWriteString);
}

/* stdout keeps a failed write for the program's end, so libxml2 need not hear of it. */
static int write_out(void *context OP_UNUSED, const char *bytes, int size)
{
	fwrite(bytes, 1, (size_t)size, stdout);
	return size;
}

static void check(struct pp_xml *xml, int result)
{
	xml->failed |= result < 0 || xml->escaped.failed;
}

struct op_error *pp_xml_init(struct pp_xml *xml, const char *indent)
{
	if (!load_library())
		return op_error_create(OP_ERROR_UNSUPPORTED,
				       "cannot write XML: %s; install libxml2", dlerror());

	xmlOutputBufferPtr output = libxml.create_output(write_out, NULL, NULL, NULL);

	xml->writer = output ? libxml.create(output) : NULL;
	if (!xml->writer) {
		libxml.close_output(output);
		return op_error_no_memory();
	}
	check(xml, libxml.set_indent(xml->writer, 1));
	check(xml, libxml.set_indent_string(xml->writer, BAD_CAST indent));
	return NULL;
}

void pp_xml_deinit(struct pp_xml *xml)
{
	if (xml->writer)
		libxml.destroy(xml->writer);
	op_buffer_deinit(&xml->escaped);
}

struct op_error *pp_xml_finish(struct pp_xml *xml)
{
	check(xml, libxml.flush(xml->writer));
	return xml->failed ? op_error_no_memory() : NULL;
}

void pp_xml_open(struct pp_xml *xml, const char *element)
{
	check(xml, libxml.start(xml->writer, BAD_CAST element));
}

void pp_xml_close(struct pp_xml *xml)
{
	check(xml, libxml.end(xml->writer));
}

static void write_attribute(struct pp_xml *xml, const char *name)
{
	check(xml, libxml.write_attribute(xml->writer, BAD_CAST name,
					  BAD_CAST op_buffer_text(&xml->escaped)));
	op_buffer_truncate(&xml->escaped, 0);
}

void pp_xml_attribute(struct pp_xml *xml, const char *name, const char *value)
{
	op_text_append_escaped(&xml->escaped, value);
	/* U+FFFE and U+FFFF are UTF-8 but no XML, and become U+FFFD. */
	for (char *next = xml->escaped.bytes; next && (next = strstr(next, "\xef\xbf"));
	     next += 2) {
		if (next[2] == '\xbe' || next[2] == '\xbf')
			next[2] = '\xbd';
	}
	write_attribute(xml, name);
}

void pp_xml_printf(struct pp_xml *xml, const char *name, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	op_buffer_vprintf(&xml->escaped, format, arguments);
	va_end(arguments);
	write_attribute(xml, name);
}

void pp_xml_number(struct pp_xml *xml, const char *name, uint64_t value)
{
	pp_xml_printf(xml, name, "%" PRIu64, value);
}

void pp_xml_token(struct pp_xml *xml, const char *name, const char *value, size_t length,
		  bool allows_colon)
{
	if (!length || !(isalpha((unsigned char)*value) || *value == '_'))
		op_buffer_append_text(&xml->escaped, "_");
	for (size_t i = 0; i < length; i++) {
		bool allowed = isalnum((unsigned char)value[i]) ||
			       strchr(allows_colon ? "-._:" : "-._", value[i]);

		op_buffer_append(&xml->escaped, allowed ? &value[i] : "_", 1);
	}
	write_attribute(xml, name);
}

void pp_xml_content(struct pp_xml *xml, const char *text)
{
	check(xml, libxml.write_string(xml->writer, BAD_CAST "\n"));
	check(xml, libxml.write_string(xml->writer, BAD_CAST text));
}
