// SPDX-License-Identifier: GPL-2.0-or-later
/* opannotate --source: each file with its lines' samples in the margin. */
#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "cli/message.h"
#include "cli/output_file.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "pp/analyze/details.h"
#include "pp/load/inputs.h"
#include "pp/view/annotate.h"
#include "pp/view/output_tree.h"

#define MOST_LISTING_BYTES ((size_t)1 << 30)
#define MOST_IMAGES_NAMED 3

/* The samples of one address, or the total of a function that starts on this line. */
struct mark {
	uint32_t line;
	const struct pp_row *row;
	size_t rank;
};

struct sheet {
	struct pp_source *source;
	struct pp_tally *tallies;
	OP_VECTOR(struct mark) marks;
};

struct book {
	struct pp_annotation *annotation;
	/* By their source's id, until they are sorted. */
	OP_VECTOR(struct sheet) sheets;
	/* The samples that have no line, and their images. */
	uint64_t unplaced;
	uint64_t all;
	struct pp_list unplaced_images;
	/* One line's. */
	struct pp_tally *sums;
};

static void book_deinit(struct book *book)
{
	op_vector_for_each(sheet, &book->sheets) {
		free(sheet->tallies);
		op_vector_deinit(&sheet->marks);
	}
	op_vector_deinit(&book->sheets);
	pp_list_deinit(&book->unplaced_images);
	free(book->sums);
}

static void add_tallies(const struct book *book, struct pp_tally *sums, const struct pp_row *row)
{
	for (size_t i = 0; i < book->annotation->report->columns; i++)
		pp_tally_add(&sums[i], row->tallies[i]);
}

static struct op_error *add_mark(struct book *book, const struct pp_row *row,
				 struct pp_position position)
{
	struct pp_annotation *annotation = book->annotation;
	struct pp_source *source;

	if (!position.file || !pp_sources_want(&annotation->sources, position.file))
		return NULL;
	OP_TRY(pp_sources_get(&annotation->sources, position.file, &source));
	if (source->id == book->sheets.count)
		OP_TRY(op_vector_push(&book->sheets, (struct sheet){ .source = source }));
	assert(book->sheets.items);

	struct sheet *sheet = &book->sheets.items[source->id];

	if (!sheet->tallies)
		sheet->tallies = calloc(annotation->report->columns, sizeof(*sheet->tallies));
	if (!sheet->tallies)
		return op_error_no_memory();
	if (row->place)
		add_tallies(book, sheet->tallies, row);
	return op_vector_push(&sheet->marks,
			      (struct mark){ position.line, row, sheet->marks.count });
}

static struct op_error *add_address(struct book *book, const struct pp_row *row)
{
	bool placed = row->place->position.file;

	for (size_t i = 0; i < book->annotation->report->columns; i++) {
		book->all += row->tallies[i].samples;
		book->unplaced += placed ? 0 : row->tallies[i].samples;
	}
	if (!placed && !pp_list_has(&book->unplaced_images, row->image->short_name))
		OP_TRY(pp_list_add(&book->unplaced_images, row->image->short_name));
	return add_mark(book, row, row->place->position);
}

static int compare_marks(const void *left, const void *right)
{
	const struct mark *a = left;
	const struct mark *b = right;

	return a->line != b->line ? OP_COMPARE(a->line, b->line) : OP_COMPARE(a->rank, b->rank);
}

static int compare_sheets(const void *left, const void *right)
{
	const struct sheet *a = left;
	const struct sheet *b = right;
	int order = OP_COMPARE(b->tallies[0].weight, a->tallies[0].weight);

	return order ? order : strcmp(a->source->file->path, b->source->file->path);
}

static struct op_error *fill(struct book *book)
{
	struct pp_report *report = book->annotation->report;

	OP_TRY(pp_lines_resolve(report));
	op_vector_for_each(row, &report->rows.all) {
		OP_TRY(add_mark(book, *row, (*row)->symbol->position));
		op_vector_for_each(address, &(*row)->below[PP_PARTS].all)
			OP_TRY(add_address(book, *address));
	}
	op_vector_for_each(sheet, &book->sheets)
		op_vector_sort(&sheet->marks, compare_marks);
	op_vector_sort(&book->sheets, compare_sheets);
	return NULL;
}

static struct op_error *tell_unplaced(const struct book *book)
{
	OP_AUTO_BUFFER struct op_buffer images = { 0 };

	pp_list_join(&book->unplaced_images, ", ", MOST_IMAGES_NAMED, &images);
	if (book->unplaced == book->all)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"no sample has a source line (they are in %s); build with -g, install the debug package, or use --assembly",
			op_buffer_text(&images));
	if (book->unplaced)
		cli_note("%" PRIu64 " of %" PRIu64
			 " samples have no source line (in %s); --assembly shows them",
			 book->unplaced, book->all, op_buffer_text(&images));
	return NULL;
}

static bool is_wanted(const struct book *book, const struct sheet *sheet)
{
	const struct pp_annotation *annotation = book->annotation;

	return pp_share(sheet->tallies[0], annotation->report->rows.totals[0]) >=
	       annotation->threshold;
}

/* Adds up the addresses from `mark` to the end of line `last`, and returns the mark after them. */
static const struct mark *sum_lines(struct book *book, const struct sheet *sheet,
				    const struct mark *mark, uint32_t last)
{
	memset(book->sums, 0, book->annotation->report->columns * sizeof(*book->sums));
	for (; mark < sheet->marks.items + sheet->marks.count && mark->line <= last; mark++) {
		if (mark->row->place)
			add_tallies(book, book->sums, mark->row);
	}
	return mark;
}

static void write_file_total(struct book *book, const struct sheet *sheet)
{
	struct pp_annotation *annotation = book->annotation;
	struct pp_line *line = &annotation->line;

	pp_line_printf(line, "/* \n * Total samples for file : \"");
	pp_line_name(line, sheet->source->file->path);
	pp_line_printf(line, "\"\n * \n * ");
	pp_annotation_counts(annotation, sheet->tallies);
	pp_line_printf(line, "\n */\n\n");
	if (sum_lines(book, sheet, sheet->marks.items, 0) != sheet->marks.items) {
		pp_line_printf(line, "<credited to line zero> ");
		pp_annotation_margin(annotation, book->sums);
	}
	pp_annotation_end_line(annotation);
}

static void write_totals(struct book *book, const struct mark *mark, const struct mark *end)
{
	for (; mark < end; mark++) {
		if (!mark->row->place)
			pp_annotation_total(book->annotation, mark->row->symbol->name,
					    mark->row->tallies);
	}
}

/* Lines that the file lacks still show their samples, so that the total holds. */
static void write_absent_lines(struct book *book, const struct sheet *sheet,
			       const struct mark *mark)
{
	struct pp_annotation *annotation = book->annotation;

	while (mark < sheet->marks.items + sheet->marks.count) {
		const struct mark *end = sum_lines(book, sheet, mark, mark->line);

		pp_annotation_margin(annotation, book->sums);
		pp_line_printf(&annotation->line, "/* line %" PRIu32 "%s */", mark->line,
			       sheet->source->found ? ", past the end of the file" : "");
		write_totals(book, mark, end);
		pp_annotation_end_line(annotation);
		mark = end;
	}
}

static struct op_error *write_lines(struct book *book, const struct sheet *sheet)
{
	struct pp_annotation *annotation = book->annotation;
	const struct pp_source *source = sheet->source;
	const struct mark *mark = sum_lines(book, sheet, sheet->marks.items, 0);
	OP_AUTO_FREE bool *shown = calloc(source->lines.count + 1, sizeof(*shown));

	if (!shown)
		return op_error_no_memory();
	op_vector_for_each(hot, &sheet->marks) {
		if (hot->line && hot->line <= source->lines.count)
			shown[hot->line - 1] = true;
	}
	pp_annotation_widen(annotation, shown, source->lines.count);
	for (uint32_t i = 0; i < source->lines.count; i++) {
		if (!shown[i])
			continue;
		if (i && !shown[i - 1])
			pp_annotation_remark(annotation, "/* ... line %" PRIu32 " */", i + 1);

		const struct mark *end = sum_lines(book, sheet, mark, i + 1);

		pp_annotation_margin(annotation, book->sums);
		pp_line_code(&annotation->line, source->lines.items[i].text,
			     source->lines.items[i].size);
		write_totals(book, mark, end);
		pp_annotation_end_line(annotation);
		mark = end;
	}
	write_absent_lines(book, sheet, mark);
	return NULL;
}

static struct op_error *print_sheets(struct book *book)
{
	OP_TRY(pp_annotation_begin_output(book->annotation));
	op_vector_for_each(sheet, &book->sheets) {
		if (!is_wanted(book, sheet))
			continue;
		write_file_total(book, sheet);
		OP_TRY(write_lines(book, sheet));
		OP_TRY(pp_annotation_flush(book->annotation));
	}
	return NULL;
}

/* Only an earlier listing may be replaced, which no source can pass for. */
static struct op_error *require_replaceable(const struct book *book, int folder, const char *name)
{
	OP_AUTO_BUFFER struct op_buffer content = { 0 };
	struct stat status;

	if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? NULL : op_error_from_errno(errno, "cannot look at it");

	bool ours = S_ISREG(status.st_mode) &&
		    op_succeeds(op_file_read(folder, name, MOST_LISTING_BYTES, &content)) &&
		    strstr(op_buffer_text(&content), "\n" PP_COMMAND_LINE_LABEL);

	op_vector_for_each(sheet, &book->sheets) {
		const struct pp_source *source = sheet->source;

		if (source->found && op_file_is_same(&source->status, &status))
			ours = false;
	}
	return ours ? NULL :
		      op_error_create(
			      OP_ERROR_INVALID,
			      "a file that is no listing is in the way; choose another --output-dir");
}

static struct op_error *save_sheet(struct book *book, const struct sheet *sheet, int tree)
{
	struct pp_annotation *annotation = book->annotation;
	OP_SCOPED(cli_output_place_deinit) struct cli_output_place place = CLI_OUTPUT_PLACE_INIT;
	OP_SCOPED(cli_output_file_deinit) struct cli_output_file file = CLI_OUTPUT_FILE_INIT;

	op_buffer_truncate(&annotation->page, 0);
	OP_TRY(write_lines(book, sheet));
	write_file_total(book, sheet);
	pp_annotation_heading(annotation);
	OP_TRY(pp_line_check(&annotation->line));
	OP_TRY(op_buffer_check(&annotation->page));
	OP_TRY(pp_output_tree_enter(tree, sheet->source->file->path, &place));
	OP_TRY(require_replaceable(book, place.folder, place.name));
	OP_TRY(cli_output_file_open_at(&file, place.folder, place.name,
				       DEFFILEMODE & pp_inputs_output_permissions()));
	OP_TRY(op_file_write_fd(file.fd, place.name, annotation->page.bytes,
				annotation->page.size));
	return cli_output_file_commit(&file);
}

static struct op_error *save_sheets(struct book *book)
{
	const char *directory = book->annotation->output_dir;
	OP_AUTO_CLOSE int tree = -1;
	size_t saved = 0;

	OP_TRY(pp_output_tree_open(directory, &tree));
	op_vector_for_each(sheet, &book->sheets) {
		if (!is_wanted(book, sheet) || !sheet->source->found)
			continue;

		struct op_error *error = save_sheet(book, sheet, tree);

		if (error)
			return op_error_prefix(error, "cannot write %s below %s",
					       sheet->source->file->path, directory);
		saved++;
	}
	if (!saved)
		return op_error_create(OP_ERROR_NOT_FOUND, "no source was found, so %s got no file",
				       directory);
	return NULL;
}

struct op_error *pp_annotate_source(struct pp_annotation *annotation)
{
	OP_SCOPED(book_deinit)
	struct book book = { .annotation = annotation,
			     .sums = calloc(annotation->report->columns, sizeof(struct pp_tally)) };

	if (!book.sums)
		return op_error_no_memory();
	OP_TRY(fill(&book));
	OP_TRY(tell_unplaced(&book));
	if (!book.sheets.count)
		return op_error_create(OP_ERROR_NOT_FOUND,
				       "--include-file and --exclude-file leave no sampled file");
	if (!is_wanted(&book, &book.sheets.items[0]))
		return op_error_create(OP_ERROR_NOT_FOUND, "--threshold leaves no file");
	op_vector_for_each(sheet, &book.sheets) {
		if (is_wanted(&book, sheet))
			OP_TRY(pp_source_read(&annotation->sources, sheet->source));
	}
	return annotation->output_dir ? save_sheets(&book) : print_sheets(&book);
}
