/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef OP_PP_VIEW_XML_SETUP_H
#define OP_PP_VIEW_XML_SETUP_H

#include "pp/view/views.h"
#include "pp/view/xml_writer.h"

/* Opens `profile`, and writes all that precedes the samples: options, events and classes. */
void pp_xml_begin_profile(struct pp_xml *xml, const struct pp_report *report,
			  const struct pp_command *command, bool lines);

/* Says which column the open element is of. */
void pp_xml_class(struct pp_xml *xml, const char *attribute, size_t column);

#endif
