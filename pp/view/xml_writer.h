/* SPDX-License-Identifier: GPL-2.0-or-later */
/* XML on stdout, through libxml2. A failure is remembered, and reported by pp_xml_finish(). */
#ifndef OP_PP_VIEW_XML_WRITER_H
#define OP_PP_VIEW_XML_WRITER_H

#include "libop/base/buffer.h"

struct pp_xml {
	void *writer;
	struct op_buffer escaped;
	bool failed;
};

/* `xml` starts as zeros. Each level of elements is indented by `indent`. */
OP_MUST_CHECK struct op_error *pp_xml_init(struct pp_xml *xml, const char *indent);
void pp_xml_deinit(struct pp_xml *xml);
OP_MUST_CHECK struct op_error *pp_xml_finish(struct pp_xml *xml);

void pp_xml_open(struct pp_xml *xml, const char *element);
void pp_xml_close(struct pp_xml *xml);

/* For any bytes: what XML cannot hold becomes \xNN. */
void pp_xml_attribute(struct pp_xml *xml, const char *name, const char *value);
void pp_xml_number(struct pp_xml *xml, const char *name, uint64_t value);
/* For a value of the program's own text. */
OP_PRINTF(3, 4) void pp_xml_printf(struct pp_xml *xml, const char *name, const char *format, ...);

/* For a value that the schema wants to be an XML name: other characters become underscores. */
void pp_xml_token(struct pp_xml *xml, const char *name, const char *value, size_t length,
		  bool allows_colon);

/* The open element's content, on a line of its own. */
void pp_xml_content(struct pp_xml *xml, const char *text);

#endif
