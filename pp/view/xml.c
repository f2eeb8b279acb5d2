// SPDX-License-Identifier: GPL-2.0-or-later
/* opreport -X: the rows nested by process, thread and image, and the tables that they refer to. */
#include <inttypes.h>
#include <stdio.h>

#include "pp/view/views.h"
#include "pp/view/xml_writer.h"

/* How far two neighbouring rows must agree to share an element. */
enum level {
	APPLICATION,
	THREAD,
	MODULE
};

struct entry {
	const struct pp_row *row;
	size_t rank;
	/* The hottest application comes first, as some readers look at no other. */
	double application_heat;
	double image_heat;
};

struct run {
	const struct entry *first;
	const struct entry *end;
};

/* A symbol that was referred to. Its place in `listed` is its id. */
struct listed {
	const struct pp_symbol *symbol;
	/* Of all its rows, in the order of their ids. */
	OP_VECTOR(const struct pp_row *) details;
};

struct document {
	const struct pp_report *report;
	double threshold;
	struct pp_xml xml;
	OP_VECTOR(struct entry) entries;
	struct op_table listed;
};

static void document_deinit(struct document *document)
{
	op_table_for_each(struct listed, listed, &document->listed)
		op_vector_deinit(&listed->details);
	op_table_deinit(&document->listed);
	op_vector_deinit(&document->entries);
	pp_xml_deinit(&document->xml);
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

	pp_xml_token(xml, "cputype", family, strcspn(family, "/"), false);
	pp_xml_token(xml, "processor", processor, strlen(processor), false);
	if (model->axes & PP_AXIS_CPU)
		pp_xml_number(xml, "separatedcpus", count_cpus(model));
	pp_xml_printf(xml, "mhz", "%g", run->cpu_khz / 1000.0);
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
			  const struct pp_xml_options *options)
{
	const struct pp_filter *filter = options->filter;
	OP_SCOPED(pp_list_deinit) struct pp_list sessions = { 0 };

	op_vector_for_each(value, &options->spec->terms[PP_TAG_SESSION].values)
		xml->failed |= !op_succeeds(pp_list_add(&sessions, value->text));
	pp_xml_open(xml, "options");
	write_list(xml, "session", &sessions);
	if (options->lines)
		pp_xml_attribute(xml, "debuginfo", "true");
	if (report->grouping == PP_BY_ADDRESS)
		pp_xml_attribute(xml, "details", "true");
	if (filter->exclude_dependent)
		pp_xml_attribute(xml, "excludedependent", "true");
	write_list(xml, "excludesymbols", &filter->exclude_symbols);
	write_list(xml, "includesymbols", &filter->include_symbols);
	write_list(xml, "imagepath", &report->model->search->image_path);
	write_list(xml, "merge", options->merged);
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
		pp_xml_printf(xml, "name", "c%td", column - model->columns.items);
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

/* Opens `profile`, and writes all that precedes the samples: options, events and classes. */
static void begin_profile(struct pp_xml *xml, const struct pp_report *report,
			  const struct pp_xml_options *options)
{
	puts("<?xml version=\"1.0\" ?>");
	pp_xml_open(xml, "profile");
	pp_xml_attribute(xml, "schemaversion", "3.0");
	write_machine(xml, report->model);
	pp_xml_attribute(xml, "title", options->command_line);
	write_options(xml, report, options);
	pp_xml_open(xml, "setup");
	write_events(xml, report->model);
	pp_xml_close(xml);
	if (report->columns > 1)
		write_classes(xml, report->model);
}

static int compare_images(const struct pp_image *a, const struct pp_image *b)
{
	return OP_ORDER_BY((a == b ? 0 : strcmp(a->long_name, b->long_name)),
			   OP_COMPARE(a->id, b->id));
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return OP_ORDER_BY(
		OP_COMPARE(b->application_heat, a->application_heat),
		compare_images(a->row->application, b->row->application),
		OP_COMPARE(a->row->tgid, b->row->tgid), OP_COMPARE(a->row->tid, b->row->tid),
		OP_COMPARE(a->row->image != a->row->application,
			   b->row->image != b->row->application),
		OP_COMPARE(b->image_heat, a->image_heat),
		compare_images(a->row->image, b->row->image), OP_COMPARE(a->rank, b->rank));
}

static struct op_error *arrange(struct document *document)
{
	const struct pp_report *report = document->report;
	size_t images = report->model->images.count;
	OP_AUTO_FREE double *heat = calloc(2 * images, sizeof(*heat));

	if (!heat)
		return op_error_no_memory();
	op_vector_for_each(row, &report->rows.all) {
		for (size_t i = 0; i < report->columns; i++) {
			heat[(*row)->application->id] += (double)(*row)->amounts[i].samples;
			heat[images + (*row)->image->id] += (double)(*row)->amounts[i].samples;
		}
	}
	op_vector_for_each(row, &report->rows.all) {
		struct entry entry = { *row, document->entries.count, heat[(*row)->application->id],
				       heat[images + (*row)->image->id] };

		OP_TRY(op_vector_push(&document->entries, entry));
	}
	op_vector_sort(&document->entries, compare_entries);
	return NULL;
}

static bool is_shown(const struct document *document, const struct pp_row *row)
{
	return pp_row_share(row, 0) >= document->threshold;
}

static bool shows_any(const struct document *document, struct run run)
{
	while (run.first < run.end && !is_shown(document, run.first->row))
		run.first++;
	return run.first < run.end;
}

/* Cuts the next group that has something to show off `rest`. */
static bool next_group(const struct document *document, struct run *rest, enum level level,
		       struct run *group)
{
	while (rest->first < rest->end) {
		const struct pp_row *a = rest->first->row;

		group->first = rest->first;
		for (; rest->first < rest->end; rest->first++) {
			const struct pp_row *b = rest->first->row;

			if (a->application != b->application || a->tgid != b->tgid ||
			    (level >= THREAD && a->tid != b->tid) ||
			    (level >= MODULE && a->image != b->image))
				break;
		}
		group->end = rest->first;
		if (shows_any(document, *group))
			return true;
	}
	return false;
}

static void write_count(struct document *document, size_t column, uint64_t samples, bool detail)
{
	char text[32];

	pp_xml_open(&document->xml, "count");
	if (document->report->columns > 1)
		pp_xml_printf(&document->xml, "class", "c%zu", column);
	else if (detail)
		pp_xml_attribute(&document->xml, "class", "");
	snprintf(text, sizeof(text), "%" PRIu64, samples);
	pp_xml_content(&document->xml, text);
	pp_xml_close(&document->xml);
}

static void write_counts(struct document *document, const struct pp_row *row)
{
	for (size_t i = 0; i < document->report->columns; i++) {
		if (row->amounts[i].samples)
			write_count(document, i, row->amounts[i].samples, row->place);
	}
}

/* Always writes a count, or a reader would take the first nested count for this element's. */
static void write_sums(struct document *document, struct run run)
{
	bool any = false;

	for (size_t i = 0; i < document->report->columns; i++) {
		uint64_t sum = 0;

		for (const struct entry *entry = run.first; entry < run.end; entry++)
			sum += entry->row->amounts[i].samples;
		if (sum)
			write_count(document, i, sum, false);
		any = any || sum;
	}
	if (!any)
		write_count(document, 0, 0, false);
}

static struct op_error *open_symbol(struct document *document, const struct pp_row *row)
{
	const struct pp_rows *details = &row->below[PP_PARTS];
	struct listed *listed = op_table_insert(&document->listed, &row->symbol, NULL);

	if (!listed)
		return op_error_no_memory();
	pp_xml_open(&document->xml, "symbol");
	pp_xml_number(&document->xml, "idref", op_table_index(&document->listed, listed));
	if (row->self)
		pp_xml_attribute(&document->xml, "self", "true");
	if (!details->all.count)
		return NULL;
	pp_xml_number(&document->xml, "detaillo", listed->details.count);
	op_vector_for_each(detail, &details->all)
		OP_TRY(op_vector_push(&listed->details, *detail));
	pp_xml_number(&document->xml, "detailhi", listed->details.count - 1);
	return NULL;
}

static struct op_error *write_calls(struct document *document, const char *element,
				    const struct pp_rows *calls, bool in_module)
{
	struct pp_xml *xml = &document->xml;

	pp_xml_open(xml, element);
	op_vector_for_each(call, &calls->all) {
		if (in_module) {
			pp_xml_open(xml, "module");
			pp_xml_attribute(xml, "name", (*call)->image->long_name);
		}
		OP_TRY(open_symbol(document, *call));
		write_counts(document, *call);
		pp_xml_close(xml);
		if (in_module)
			pp_xml_close(xml);
	}
	pp_xml_close(xml);
	return NULL;
}

static struct op_error *write_symbols(struct document *document, struct run run, bool in_module)
{
	for (; run.first < run.end; run.first++) {
		const struct pp_row *row = run.first->row;

		if (!is_shown(document, row))
			continue;
		OP_TRY(open_symbol(document, row));
		if (document->report->grouping == PP_BY_CALL) {
			OP_TRY(write_calls(document, "callers", &row->below[PP_CALLERS],
					   in_module));
			OP_TRY(write_calls(document, "callees", &row->below[PP_CALLEES],
					   in_module));
		}
		write_counts(document, row);
		pp_xml_close(&document->xml);
	}
	return NULL;
}

static struct op_error *write_modules(struct document *document, struct run rest)
{
	for (struct run module; next_group(document, &rest, MODULE, &module);) {
		pp_xml_open(&document->xml, "module");
		pp_xml_attribute(&document->xml, "name", module.first->row->image->long_name);
		write_sums(document, module);
		OP_TRY(write_symbols(document, module, true));
		pp_xml_close(&document->xml);
	}
	return NULL;
}

static struct op_error *write_binary(struct document *document, struct run run)
{
	const struct pp_image *application = run.first->row->application;
	struct run own = { run.first, run.first };

	while (own.end < run.end && own.end->row->image == application)
		own.end++;
	pp_xml_open(&document->xml, "binary");
	pp_xml_attribute(&document->xml, "name", application->long_name);
	write_sums(document, own);
	OP_TRY(write_symbols(document, own, false));
	OP_TRY(write_modules(document, (struct run){ own.end, run.end }));
	pp_xml_close(&document->xml);
	return NULL;
}

static struct op_error *write_process(struct document *document, struct run run)
{
	struct pp_xml *xml = &document->xml;
	uint32_t tgid = run.first->row->tgid == OP_NONE ? 0 : run.first->row->tgid;

	pp_xml_open(xml, "process");
	pp_xml_number(xml, "pid", tgid);
	pp_xml_attribute(xml, "name", run.first->row->application->long_name);
	write_sums(document, run);
	for (struct run thread; next_group(document, &run, THREAD, &thread);) {
		pp_xml_open(xml, "thread");
		pp_xml_number(xml, "tid",
			      thread.first->row->tid == OP_NONE ? tgid : thread.first->row->tid);
		write_sums(document, thread);
		OP_TRY(write_modules(document, thread));
		pp_xml_close(xml);
	}
	pp_xml_close(xml);
	return NULL;
}

static void write_address(struct pp_xml *xml, const char *name, uint64_t address)
{
	pp_xml_printf(xml, name, "%0*" PRIx64, address > UINT32_MAX ? 16 : 8, address);
}

/* The file is left out where it is `implied`. */
static void write_position(struct pp_xml *xml, struct pp_position position,
			   const struct pp_source_file *implied)
{
	if (!position.file)
		return;
	if (!implied || strcmp(implied->path, position.file->path) != 0)
		pp_xml_attribute(xml, "file", position.file->path);
	pp_xml_number(xml, "line", position.line);
}

static void write_symbol_table(struct document *document)
{
	struct pp_xml *xml = &document->xml;

	pp_xml_open(xml, "symboltable");
	op_table_for_each(struct listed, listed, &document->listed) {
		pp_xml_open(xml, "symboldata");
		pp_xml_number(xml, "id", op_table_index(&document->listed, listed));
		pp_xml_attribute(xml, "name", listed->symbol->name);
		write_position(xml, listed->symbol->position, NULL);
		write_address(xml, "startingaddr", listed->symbol->address);
		pp_xml_close(xml);
	}
	pp_xml_close(xml);
}

static void write_detail_table(struct document *document)
{
	struct pp_xml *xml = &document->xml;

	pp_xml_open(xml, "detailtable");
	op_table_for_each(struct listed, listed, &document->listed) {
		pp_xml_open(xml, "symboldetails");
		pp_xml_number(xml, "id", op_table_index(&document->listed, listed));
		op_vector_for_each(detail, &listed->details) {
			pp_xml_open(xml, "detaildata");
			pp_xml_number(xml, "id", (uint64_t)(detail - listed->details.items));
			write_address(xml, "vmaoffset", (*detail)->place->address);
			write_position(xml, (*detail)->place->position,
				       listed->symbol->position.file);
			write_counts(document, *detail);
			pp_xml_close(xml);
		}
		pp_xml_close(xml);
	}
	pp_xml_close(xml);
}

static struct op_error *write_bytes_table(struct document *document, const struct pp_code *code)
{
	struct pp_xml *xml = &document->xml;
	bool opened = false;

	op_table_for_each(struct listed, listed, &document->listed) {
		const struct pp_code *own = &code[listed->symbol->id];
		OP_AUTO_BUFFER struct op_buffer text = { 0 };

		if (!own->size)
			continue;
		if (!opened)
			pp_xml_open(xml, "bytestable");
		opened = true;
		for (size_t i = 0; i < own->size; i++)
			op_buffer_printf(&text, "%02X", own->bytes[i]);
		OP_TRY(op_buffer_check(&text));
		pp_xml_open(xml, "bytes");
		pp_xml_number(xml, "id", op_table_index(&document->listed, listed));
		pp_xml_content(xml, text.bytes);
		pp_xml_close(xml);
	}
	if (opened)
		pp_xml_close(xml);
	return NULL;
}

struct op_error *pp_view_xml(const struct pp_report *report, const struct pp_xml_options *options)
{
	OP_SCOPED(document_deinit)
	struct document document = { .report = report,
				     .threshold = options->threshold,
				     .listed = OP_TABLE_INIT(struct listed, details) };
	bool by_process = false;

	OP_TRY(arrange(&document));

	struct run rest = { document.entries.items,
			    document.entries.items + document.entries.count };

	if (!shows_any(&document, rest))
		return op_error_create(OP_ERROR_NOT_FOUND,
				       "--threshold leaves no symbol, and the XML needs one");
	op_vector_for_each(row, &report->rows.all)
		by_process |= (*row)->tgid != OP_NONE;
	OP_TRY(pp_xml_init(&document.xml, ""));
	begin_profile(&document.xml, report, options);
	for (struct run group; next_group(&document, &rest, APPLICATION, &group);)
		OP_TRY(by_process ? write_process(&document, group) :
				    write_binary(&document, group));
	write_symbol_table(&document);
	if (report->grouping == PP_BY_ADDRESS)
		write_detail_table(&document);
	if (options->code)
		OP_TRY(write_bytes_table(&document, options->code));
	pp_xml_close(&document.xml);
	return pp_xml_finish(&document.xml);
}
