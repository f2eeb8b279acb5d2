// SPDX-License-Identifier: GPL-2.0-or-later
/* opreport -X: the rows nested by process, thread and image, and the tables that they refer to. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "pp/view/xml_setup.h"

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
	struct op_buffer text;
};

static void document_deinit(struct document *document)
{
	op_table_for_each(struct listed, listed, &document->listed)
		op_vector_deinit(&listed->details);
	op_table_deinit(&document->listed);
	op_vector_deinit(&document->entries);
	op_buffer_deinit(&document->text);
	pp_xml_deinit(&document->xml);
}

static int compare_images(const struct pp_image *a, const struct pp_image *b)
{
	int order = a == b ? 0 : strcmp(a->long_name, b->long_name);

	return order ? order : OP_COMPARE(a->id, b->id);
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left;
	const struct entry *b = right;
	const int orders[] = {
		OP_COMPARE(b->application_heat, a->application_heat),
		compare_images(a->row->application, b->row->application),
		OP_COMPARE(a->row->tgid, b->row->tgid),
		OP_COMPARE(a->row->tid, b->row->tid),
		(b->row->image == b->row->application) - (a->row->image == a->row->application),
		OP_COMPARE(b->image_heat, a->image_heat),
		compare_images(a->row->image, b->row->image),
	};

	for (size_t i = 0; i < OP_COUNT_OF(orders); i++) {
		if (orders[i])
			return orders[i];
	}
	return OP_COMPARE(a->rank, b->rank);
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
			heat[(*row)->application->id] += (double)(*row)->tallies[i].samples;
			heat[images + (*row)->image->id] += (double)(*row)->tallies[i].samples;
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
		pp_xml_class(&document->xml, "class", column);
	else if (detail)
		pp_xml_attribute(&document->xml, "class", "");
	snprintf(text, sizeof(text), "%" PRIu64, samples);
	pp_xml_content(&document->xml, text);
	pp_xml_close(&document->xml);
}

static void write_counts(struct document *document, const struct pp_row *row)
{
	for (size_t i = 0; i < document->report->columns; i++) {
		if (row->tallies[i].samples)
			write_count(document, i, row->tallies[i].samples, row->place);
	}
}

/* There is always one, or a reader would take the first count below for this element's. */
static void write_sums(struct document *document, struct run run)
{
	bool any = false;

	for (size_t i = 0; i < document->report->columns; i++) {
		uint64_t sum = 0;

		for (const struct entry *entry = run.first; entry < run.end; entry++)
			sum += entry->row->tallies[i].samples;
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
	char text[32];

	snprintf(text, sizeof(text), "%0*" PRIx64, address > UINT32_MAX ? 16 : 8, address);
	pp_xml_attribute(xml, name, text);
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

		if (!own->size)
			continue;
		if (!opened)
			pp_xml_open(xml, "bytestable");
		opened = true;
		op_buffer_truncate(&document->text, 0);
		for (size_t i = 0; i < own->size; i++)
			op_buffer_printf(&document->text, "%02X", own->bytes[i]);
		OP_TRY(op_buffer_check(&document->text));
		pp_xml_open(xml, "bytes");
		pp_xml_number(xml, "id", op_table_index(&document->listed, listed));
		pp_xml_content(xml, document->text.bytes);
		pp_xml_close(xml);
	}
	if (opened)
		pp_xml_close(xml);
	return NULL;
}

struct op_error *pp_view_xml(const struct pp_report *report, const struct pp_command *command,
			     bool lines, const struct pp_code *code)
{
	OP_SCOPED(document_deinit)
	struct document document = { .report = report,
				     .threshold = command->threshold,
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
	OP_TRY(pp_xml_init(&document.xml));
	pp_xml_begin_profile(&document.xml, report, command, lines);
	for (struct run group; next_group(&document, &rest, APPLICATION, &group);)
		OP_TRY(by_process ? write_process(&document, group) :
				    write_binary(&document, group));
	write_symbol_table(&document);
	if (report->grouping == PP_BY_ADDRESS)
		write_detail_table(&document);
	if (code)
		OP_TRY(write_bytes_table(&document, code));
	pp_xml_close(&document.xml);
	return pp_xml_finish(&document.xml);
}
