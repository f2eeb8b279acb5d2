// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/view/xml_setup.h"

#include <stdio.h>
#include <string.h>

#include "pp/view/preamble.h"

void pp_xml_class(struct pp_xml *xml, const char *attribute, size_t column)
{
	char name[32];

	snprintf(name, sizeof(name), "c%zu", column);
	pp_xml_attribute(xml, attribute, name);
}

static size_t count_cpus(const struct pp_model *model)
{
	size_t count = 0;

	op_vector_for_each(column, &model->columns) {
		const struct pp_column *first = model->columns.items;

		while (first->cpu != column->cpu)
			first++;
		count += first == column && column->cpu != OP_NONE;
	}
	return count;
}

static void write_machine(struct pp_xml *xml, const struct pp_model *model)
{
	const struct op_run *run = model->run;
	const char *type = *run->cpu_type ? run->cpu_type : "generic";
	const char *slash = strchr(type, '/');
	const char *family = slash || !*run->architecture ? type : run->architecture;
	const char *processor = slash ? slash + 1 : type;
	char mhz[32];

	pp_xml_token(xml, "cputype", family, strcspn(family, "/"), false);
	pp_xml_token(xml, "processor", processor, strlen(processor), false);
	if (model->axes & PP_AXIS_CPU)
		pp_xml_number(xml, "separatedcpus", count_cpus(model));
	snprintf(mhz, sizeof(mhz), "%g", run->cpu_khz / 1000.0);
	pp_xml_attribute(xml, "mhz", mhz);
}

static void write_list(struct pp_xml *xml, const char *name, const struct pp_list *list)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	pp_list_join(list, ",", SIZE_MAX, &text);
	xml->failed |= text.failed;
	if (text.size)
		pp_xml_attribute(xml, name, text.bytes);
}

static void write_options(struct pp_xml *xml, const struct pp_report *report,
			  const struct pp_command *command, bool lines)
{
	const struct pp_query *query = &command->query;
	OP_SCOPED(pp_list_deinit) struct pp_list sessions = { 0 };

	op_vector_for_each(value, &command->specs.current.terms[PP_TAG_SESSION].values)
		xml->failed |= !op_succeeds(pp_list_add(&sessions, value->text));
	pp_xml_open(xml, "options");
	write_list(xml, "session", &sessions);
	if (lines)
		pp_xml_attribute(xml, "debuginfo", "true");
	if (report->grouping == PP_BY_ADDRESS)
		pp_xml_attribute(xml, "details", "true");
	if (query->exclude_dependent)
		pp_xml_attribute(xml, "excludedependent", "true");
	write_list(xml, "excludesymbols", &query->exclude_symbols);
	write_list(xml, "includesymbols", &query->include_symbols);
	write_list(xml, "imagepath", &query->search.image_path);
	write_list(xml, "merge", &command->merged);
	pp_xml_close(xml);
}

/* The events that have columns are numbered from 0. */
static uint64_t event_number(const struct pp_model *model, const struct pp_event *event)
{
	uint64_t number = 0;

	for (uint32_t id = 0; id < event->id; id++)
		number += pp_event_has_column(model, model->events.items[id]);
	return number;
}

static void write_events(struct pp_xml *xml, const struct pp_model *model)
{
	if (!(model->axes & PP_AXIS_EVENT) && pp_event_is_timer(model->columns.items[0].event)) {
		pp_xml_open(xml, "timersetup");
		pp_xml_number(xml, "rtcinterrupts", 0);
		pp_xml_close(xml);
		return;
	}
	op_vector_for_each(event, &model->events) {
		const struct op_stored_event *stored = (*event)->stored;

		if (!pp_event_has_column(model, *event))
			continue;
		pp_xml_open(xml, "eventsetup");
		pp_xml_number(xml, "id", event_number(model, *event));
		pp_xml_token(xml, "eventname", stored->name, strlen(stored->name), true);
		if (!(*event)->merged_masks)
			pp_xml_number(xml, "unitmask", stored->unit_mask);
		pp_xml_number(xml, "setupcount", (*event)->count);
		pp_xml_close(xml);
	}
}

static void write_classes(struct pp_xml *xml, const struct pp_model *model)
{
	pp_xml_open(xml, "classes");
	op_vector_for_each(column, &model->columns) {
		pp_xml_open(xml, "class");
		pp_xml_class(xml, "name", (size_t)(column - model->columns.items));
		if ((model->axes & PP_AXIS_CPU) && column->cpu != OP_NONE)
			pp_xml_number(xml, "cpu", column->cpu);
		if (model->axes & PP_AXIS_EVENT)
			pp_xml_number(xml, "event", event_number(model, column->event));
		if (column->event->stored->unit_mask && !column->event->merged_masks)
			pp_xml_number(xml, "mask", column->event->stored->unit_mask);
		pp_xml_close(xml);
	}
	pp_xml_close(xml);
}

void pp_xml_begin_profile(struct pp_xml *xml, const struct pp_report *report,
			  const struct pp_command *command, bool lines)
{
	pp_xml_open(xml, "profile");
	pp_xml_attribute(xml, "schemaversion", "3.0");
	write_machine(xml, report->model);
	pp_xml_attribute(xml, "title", op_buffer_text(&command->line));
	write_options(xml, report, command, lines);
	pp_xml_open(xml, "setup");
	write_events(xml, report->model);
	pp_xml_close(xml);
	if (report->columns > 1)
		write_classes(xml, report->model);
}
