// SPDX-License-Identifier: GPL-2.0-or-later
/* opannotate --assembly: each function's instructions, laid out as objdump does. */
#include <inttypes.h>

#include "pp/view/annotate.h"

/* Source lines shown before one that the code jumps ahead to. */
#define LEADING_LINES 5

struct listing {
	struct pp_annotation *annotation;
	/* By symbol id. */
	const struct pp_code *code;
	const struct pp_image *last_image;
	const char *last_section;
	/* By source id: the furthest line that this function has shown. */
	uint32_t *furthest;
	struct pp_position last_position;
	/* One instruction's. */
	struct pp_amount *sums;
};

/* Before any output, so that the warnings are not lost in it. */
static struct op_error *read_sources(struct listing *listing)
{
	struct pp_sources *sources = listing->annotation->sources;

	op_vector_for_each(row, &listing->annotation->report->rows.all) {
		const struct pp_code *code = &listing->code[(*row)->symbol->id];

		for (size_t i = 0; i < code->instruction_count; i++) {
			struct pp_source *source;

			if (code->instructions[i].position.file)
				OP_TRY(pp_sources_get(sources, code->instructions[i].position.file,
						      &source));
		}
	}
	op_vector_for_each(source, &sources->all)
		OP_TRY(pp_source_read(sources, *source));
	pp_sources_sum_up(sources);
	listing->furthest = op_arena_allocate(&listing->annotation->report->arena,
					      sources->all.count * sizeof(*listing->furthest));
	return listing->furthest ? NULL : op_error_no_memory();
}

static struct op_error *write_source(struct listing *listing, struct pp_position position)
{
	struct pp_annotation *annotation = listing->annotation;
	struct pp_source *source;

	if (!position.file || !position.line ||
	    (position.file == listing->last_position.file &&
	     position.line == listing->last_position.line))
		return NULL;
	listing->last_position = position;
	OP_TRY(pp_sources_get(annotation->sources, position.file, &source));
	if (position.line > source->lines.count ||
	    !pp_source_is_open_to(source, position.file->image)) {
		pp_annotation_remark(annotation, "/* %s:%" PRIu32 " */", position.file->path,
				     position.line);
		return NULL;
	}

	uint32_t *furthest = &listing->furthest[source->id];
	uint32_t leading = annotation->context == SIZE_MAX ? LEADING_LINES : 0;
	uint32_t first = position.line > leading ? position.line - leading : 1;

	for (first = OP_MIN(OP_MAX(first, *furthest + 1), position.line); first <= position.line;
	     first++) {
		pp_annotation_margin(annotation, NULL);
		pp_line_code(&annotation->line, source->lines.items[first - 1].text,
			     source->lines.items[first - 1].size);
		pp_line_end(&annotation->line);
	}
	*furthest = OP_MAX(*furthest, position.line);
	return NULL;
}

static void write_heading(struct listing *listing, const struct pp_row *row,
			  const struct pp_code *code)
{
	struct pp_annotation *annotation = listing->annotation;
	bool new_image = row->image != listing->last_image;
	bool wide = code->format ? strstr(code->format, "64") != NULL :
				   annotation->report->model->run->word_size != 4;

	pp_annotation_remark(annotation, "%s", "");
	if (new_image) {
		pp_annotation_remark(annotation, "%s:     %s%s", row->image->long_name,
				     code->format ? "file format " : "no code, so addresses only",
				     code->format ? code->format : "");
		pp_annotation_remark(annotation, "%s", "");
		listing->last_image = row->image;
		listing->last_section = "";
	}
	if (code->section && strcmp(code->section, listing->last_section) != 0) {
		if (new_image)
			pp_annotation_remark(annotation, "%s", "");
		pp_annotation_remark(annotation, "Disassembly of section %s:", code->section);
		pp_annotation_remark(annotation, "%s", "");
		listing->last_section = code->section;
	}
	pp_line_printf(&annotation->line, "%0*" PRIx64 " <", wide ? 16 : 8,
		       code->instruction_count ? code->instructions[0].address :
						 row->symbol->address);
	/* The name stands here twice, and the second time needs the counts' room too. */
	pp_line_function(&annotation->line, row->symbol->name, pp_output_width() / 2);
	pp_line_printf(&annotation->line, ">:");
	pp_annotation_total(annotation, row->symbol->name, row->amounts);
	pp_line_end(&annotation->line);
}

/* In steps of four, with at least one space before the digits. */
static int address_width(uint64_t last_address)
{
	int width = 4;

	while (width < 16 && last_address >> (4 * (width - 1)))
		width += 4;
	return width;
}

/* `target` ends in its closing bracket, which an offset may precede. */
static void write_target(struct pp_line *line, const char *target)
{
	const char *plus = strrchr(target, '+');
	const char *end = plus && op_text_after(plus, "+0x") ? plus : strrchr(target, '>');
	OP_AUTO_FREE char *name = strndup(target, (size_t)(end - target));

	line->text.failed |= !name;
	pp_line_printf(line, " <");
	pp_line_function(line, name ? name : "", strlen(end));
	pp_line_name(line, end);
}

static void write_instruction(struct listing *listing, const struct pp_amount *amounts, int width,
			      uint64_t address, const char *text)
{
	struct pp_annotation *annotation = listing->annotation;

	pp_annotation_margin(annotation, amounts);
	pp_line_printf(&annotation->line, "%*" PRIx64 ":\t", width, address);

	/* A jump or a call ends in its target, as in "<parse+0x1c>". */
	const char *target =
		pp_output_width() && op_text_ends_with(text, ">") ? strstr(text, " <") : NULL;

	pp_line_code(&annotation->line, text, target ? (size_t)(target - text) : strlen(text));
	if (target)
		write_target(&annotation->line, target + strlen(" <"));
	pp_line_end(&annotation->line);
}

/* Adds up the addresses of instruction `index`, from `next` on. The last takes all that remain. */
static size_t sum_instruction(struct listing *listing, const struct pp_row *row, size_t index,
			      size_t next)
{
	const struct pp_code *code = &listing->code[row->symbol->id];
	const struct pp_rows *addresses = &row->below[PP_PARTS];
	size_t columns = listing->annotation->report->columns;

	memset(listing->sums, 0, columns * sizeof(*listing->sums));
	for (; next < addresses->all.count; next++) {
		const struct pp_row *address = addresses->all.items[next];

		if (index + 1 < code->instruction_count &&
		    address->place->offset >= code->instructions[index + 1].offset)
			break;
		for (size_t i = 0; i < columns; i++)
			pp_amount_add(&listing->sums[i], address->amounts[i]);
	}
	return next;
}

static struct op_error *write_code(struct listing *listing, const struct pp_row *row,
				   const struct pp_code *code)
{
	size_t count = code->instruction_count;
	OP_AUTO_FREE bool *shown = calloc(count, sizeof(*shown));
	int width = address_width(code->instructions[count - 1].address);

	if (!shown)
		return op_error_no_memory();
	for (size_t i = 0, next = 0; i < count; i++) {
		size_t end = sum_instruction(listing, row, i, next);

		shown[i] = end > next;
		next = end;
	}
	pp_annotation_widen(listing->annotation, shown, count);
	listing->last_position = (struct pp_position){ NULL, 0 };
	memset(listing->furthest, 0,
	       listing->annotation->sources->all.count * sizeof(*listing->furthest));
	for (size_t i = 0, next = 0; i < count; i++) {
		const struct pp_instruction *instruction = &code->instructions[i];

		if (!shown[i])
			continue;
		if (i && !shown[i - 1])
			pp_annotation_remark(listing->annotation, "/* ... */");
		OP_TRY(write_source(listing, instruction->position));
		next = sum_instruction(listing, row, i, next);
		write_instruction(listing, listing->sums, width, instruction->address,
				  instruction->text);
	}
	return NULL;
}

/* Without code the samples still show, so that the total holds. */
static void write_addresses(struct listing *listing, const struct pp_row *row)
{
	const struct pp_rows *addresses = &row->below[PP_PARTS];
	int width = address_width(addresses->all.items[addresses->all.count - 1]->place->address);

	op_vector_for_each(address, &addresses->all)
		write_instruction(listing, (*address)->amounts, width, (*address)->place->address,
				  "(no code)");
}

static struct op_error *choose_functions(struct pp_annotation *annotation)
{
	const struct pp_sources *sources = annotation->sources;
	struct pp_rows *rows = &annotation->report->rows;
	size_t kept = 0;

	pp_report_apply_threshold(annotation->report, annotation->threshold);
	if (sources->include_files.words.count || sources->exclude_files.words.count)
		OP_TRY(pp_lines_resolve(annotation->report));
	op_vector_for_each(row, &rows->all) {
		const struct pp_source_file *file = (*row)->symbol->position.file;

		if (file ? pp_sources_want(sources, file) : !sources->include_files.words.count)
			rows->all.items[kept++] = *row;
	}
	rows->all.count = kept;
	if (!kept)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"--threshold, --include-file and --exclude-file leave no symbol");
	return NULL;
}

struct op_error *pp_annotate_assembly(struct pp_annotation *annotation)
{
	struct pp_report *report = annotation->report;
	struct pp_code_request request = { .positions = annotation->source,
					   .objdump_words = annotation->objdump_words };
	struct listing listing = { .annotation = annotation,
				   .last_section = "",
				   .sums = pp_report_new_amounts(report) };
	bool any_code = false;

	if (!listing.sums)
		return op_error_no_memory();
	OP_TRY(choose_functions(annotation));
	OP_TRY(pp_code_load(report, &request, &listing.code));
	op_vector_for_each(row, &report->rows.all)
		any_code = any_code || listing.code[(*row)->symbol->id].instruction_count;
	if (!any_code)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"no sampled function could be disassembled; 'opreport --details' lists the addresses");
	OP_TRY(read_sources(&listing));
	OP_TRY(pp_output_begin(annotation->output));
	pp_annotation_heading(annotation);
	op_vector_for_each(row, &report->rows.all) {
		const struct pp_code *code = &listing.code[(*row)->symbol->id];

		write_heading(&listing, *row, code);
		if (code->instruction_count)
			OP_TRY(write_code(&listing, *row, code));
		else
			write_addresses(&listing, *row);
		pp_line_flush(&annotation->line);
	}
	return op_buffer_check(&annotation->line.text);
}
