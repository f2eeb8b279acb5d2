// SPDX-License-Identifier: GPL-2.0-or-later
/* opannotate --source: each file with its lines' samples in the margin. */
#include <assert.h>
#include <errno.h>
#include <inttypes.h>

#include "cli/message.h"
#include "cli/output_file.h"
#include "libop/base/file.h"
#include "pp/view/annotate.h"

#define MOST_LISTING_BYTES ((size_t)1 << 30)
/* In percent: less gets no note. Every program has a few samples in the kernel, without lines. */
#define NOTABLE_MISSING_SHARE 1
#define NOTABLE_UNPLACED_SHARE 5
#define MOST_IMAGES_NAMED 3

/* The samples of one address, or the total of a function that starts on this line. */
struct mark {
	uint32_t line;
	const struct pp_row *row;
	size_t rank;
};

struct annotated_file {
	struct pp_source *source;
	struct pp_amount *amounts;
	/* With total costs: the last sample that `amounts` has, and whether it is the user's own.
	 */
	const struct pp_sample *counted;
	bool is_own;
	OP_VECTOR(struct mark) marks;
};

struct listing {
	struct pp_annotation *annotation;
	/* By their source's id, until they are sorted. */
	OP_VECTOR(struct annotated_file) files;
	/* The samples that have no line, and their images. */
	uint64_t unplaced;
	uint64_t all;
	struct pp_list unplaced_images;
	/* One line's. */
	struct pp_amount *sums;
};

static void listing_deinit(struct listing *listing)
{
	op_vector_for_each(annotated, &listing->files)
		op_vector_deinit(&annotated->marks);
	op_vector_deinit(&listing->files);
	pp_list_deinit(&listing->unplaced_images);
}

static void add_amounts(const struct listing *listing, struct pp_amount *sums,
			const struct pp_row *row)
{
	for (size_t i = 0; i < listing->annotation->report->columns; i++)
		pp_amount_add(&sums[i], row->amounts[i]);
}

static struct op_error *add_mark(struct listing *listing, const struct pp_row *row,
				 struct pp_position position)
{
	struct pp_annotation *annotation = listing->annotation;
	struct pp_source *source;

	if (!position.file || !pp_sources_want(annotation->sources, position.file))
		return NULL;
	OP_TRY(pp_sources_get(annotation->sources, position.file, &source));
	if (source->id == listing->files.count)
		OP_TRY(op_vector_push(&listing->files,
				      (struct annotated_file){ .source = source,
							       .amounts = pp_report_new_amounts(
								       annotation->report) }));
	assert(listing->files.items);

	struct annotated_file *annotated = &listing->files.items[source->id];

	if (!annotated->amounts)
		return op_error_no_memory();
	if (row->place && !annotation->report->has_totals)
		add_amounts(listing, annotated->amounts, row);
	return op_vector_push(&annotated->marks,
			      (struct mark){ position.line, row, annotated->marks.count });
}

static struct op_error *add_address(struct listing *listing, const struct pp_row *row)
{
	bool placed = row->place->position.file;

	for (size_t i = 0; i < listing->annotation->report->columns; i++) {
		listing->all += row->amounts[i].samples;
		listing->unplaced += placed ? 0 : row->amounts[i].samples;
	}
	if (!placed && !pp_list_has(&listing->unplaced_images, row->image->short_name))
		OP_TRY(pp_list_add(&listing->unplaced_images, row->image->short_name));
	return add_mark(listing, row, row->place->position);
}

static int compare_marks(const void *left, const void *right)
{
	const struct mark *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(a->line, b->line), OP_COMPARE(a->rank, b->rank));
}

static int compare_files(const void *left, const void *right)
{
	const struct annotated_file *a = left, *b = right;

	return OP_ORDER_BY(b->is_own - a->is_own,
			   OP_COMPARE(b->amounts[0].weight, a->amounts[0].weight),
			   strcmp(a->source->file->path, b->source->file->path));
}

/*
 * A stack can pass through several lines of a file, and counts once for the file. Every stack
 * passes through the C library's start-up code, so the programs' own files are put first.
 */
static struct op_error *add_file_totals(struct listing *listing)
{
	const struct pp_model *model = listing->annotation->report->model;
	OP_AUTO_FREE struct annotated_file **file_of =
		calloc(model->places.count, sizeof(struct annotated_file *));

	if (!file_of)
		return op_error_no_memory();
	op_vector_for_each(annotated, &listing->files) {
		const struct pp_source_file *file = annotated->source->file;

		annotated->is_own = file->image->is_program && !pp_source_is_of_system(file);
		op_vector_for_each(mark, &annotated->marks) {
			if (mark->row->place)
				file_of[mark->row->place->id] = annotated;
		}
	}
	op_vector_for_each(sample, &model->samples) {
		for (uint32_t frame = sample->frame; frame; frame = pp_frame_caller(model, frame)) {
			struct annotated_file *annotated =
				file_of[pp_frame_place(model, frame)->id];

			if (!annotated || annotated->counted == sample)
				continue;
			annotated->counted = sample;
			pp_amounts_add(model, annotated->amounts, sample);
		}
	}
	return NULL;
}

static struct op_error *fill(struct listing *listing)
{
	struct pp_report *report = listing->annotation->report;

	OP_TRY(pp_lines_resolve(report));
	op_vector_for_each(row, &report->rows.all) {
		OP_TRY(add_mark(listing, *row, (*row)->symbol->position));
		op_vector_for_each(address, &(*row)->below[PP_PARTS].all)
			OP_TRY(add_address(listing, *address));
	}
	if (report->has_totals)
		OP_TRY(add_file_totals(listing));
	op_vector_for_each(annotated, &listing->files)
		op_vector_sort(&annotated->marks, compare_marks);
	op_vector_sort(&listing->files, compare_files);
	return NULL;
}

static struct op_error *tell_unplaced(const struct listing *listing)
{
	OP_AUTO_BUFFER struct op_buffer images = { 0 };

	pp_list_join(&listing->unplaced_images, ", ", MOST_IMAGES_NAMED, &images);
	if (listing->unplaced == listing->all)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"no sample has a source line (they are in %s); build with -g, install the debug package, or use --assembly",
			op_buffer_text(&images));
	/* With total costs, the lines of their callers have those samples. */
	if ((double)listing->unplaced * 100 >= NOTABLE_UNPLACED_SHARE * (double)listing->all &&
	    !listing->annotation->report->has_totals)
		cli_note("%" PRIu64 " of %" PRIu64
			 " samples have no source line (in %s); --assembly shows them",
			 listing->unplaced, listing->all, op_buffer_text(&images));
	return NULL;
}

/* Adds up the addresses from `mark` to the end of line `last`, and returns the mark after them. */
static const struct mark *sum_lines(struct listing *listing, const struct annotated_file *annotated,
				    const struct mark *mark, uint32_t last)
{
	memset(listing->sums, 0, listing->annotation->report->columns * sizeof(*listing->sums));
	for (; mark < annotated->marks.items + annotated->marks.count && mark->line <= last;
	     mark++) {
		if (mark->row->place)
			add_amounts(listing, listing->sums, mark->row);
	}
	return mark;
}

static void write_file_total(struct listing *listing, const struct annotated_file *annotated)
{
	struct pp_annotation *annotation = listing->annotation;
	struct pp_line *line = &annotation->line;

	pp_line_printf(line, "/* \n * Total samples for file : \"");
	pp_line_name(line, annotated->source->file->path);
	pp_line_printf(line, "\"\n * \n * ");
	pp_annotation_counts(annotation, annotated->amounts);
	pp_line_printf(line, "\n */\n\n");
	if (sum_lines(listing, annotated, annotated->marks.items, 0) != annotated->marks.items) {
		pp_line_printf(line, "<credited to line zero> ");
		pp_annotation_margin(annotation, listing->sums);
	}
	pp_line_end(&annotation->line);
}

static void write_totals(struct listing *listing, const struct mark *mark, const struct mark *end)
{
	for (; mark < end; mark++) {
		if (!mark->row->place)
			pp_annotation_total(listing->annotation, mark->row->symbol->name,
					    mark->row->amounts);
	}
}

/*
 * For the marks of the line that was summed last. Most lines have some total cost, so with
 * --context the threshold is for lines too.
 */
static bool is_notable(const struct listing *listing, const struct mark *mark,
		       const struct mark *end)
{
	const struct pp_annotation *annotation = listing->annotation;
	struct pp_amount most = listing->sums[0];

	if (!annotation->report->has_totals || annotation->context == SIZE_MAX)
		return true;
	for (; mark < end; mark++)
		most.weight = OP_MAX(most.weight, mark->row->amounts[0].weight);
	return pp_share(most, annotation->report->rows.totals[0]) >= annotation->threshold;
}

/* Lines that the file lacks still show their samples, so that the total holds. */
static void write_absent_lines(struct listing *listing, const struct annotated_file *annotated,
			       const struct mark *mark)
{
	struct pp_annotation *annotation = listing->annotation;

	while (mark < annotated->marks.items + annotated->marks.count) {
		const struct mark *end = sum_lines(listing, annotated, mark, mark->line);

		if (is_notable(listing, mark, end)) {
			pp_annotation_margin(annotation, listing->sums);
			pp_line_printf(&annotation->line, "/* line %" PRIu32 "%s */", mark->line,
				       annotated->source->found ? ", past the end of the file" :
								  "");
			write_totals(listing, mark, end);
			pp_line_end(&annotation->line);
		}
		mark = end;
	}
}

static struct op_error *write_lines(struct listing *listing, const struct annotated_file *annotated)
{
	struct pp_annotation *annotation = listing->annotation;
	const struct pp_source *source = annotated->source;
	const struct mark *mark = sum_lines(listing, annotated, annotated->marks.items, 0);
	OP_AUTO_FREE bool *shown = calloc(source->lines.count + 1, sizeof(*shown));

	if (!shown)
		return op_error_no_memory();
	for (const struct mark *next = mark;
	     next < annotated->marks.items + annotated->marks.count;) {
		const struct mark *first = next;

		next = sum_lines(listing, annotated, first, first->line);
		if (first->line <= source->lines.count)
			shown[first->line - 1] = is_notable(listing, first, next);
	}
	pp_annotation_widen(annotation, shown, source->lines.count);
	for (uint32_t i = 0; i < source->lines.count; i++) {
		if (!shown[i]) {
			mark = sum_lines(listing, annotated, mark, i + 1);
			continue;
		}
		if (i && !shown[i - 1])
			pp_annotation_remark(annotation, "/* ... line %" PRIu32 " */", i + 1);

		const struct mark *end = sum_lines(listing, annotated, mark, i + 1);

		pp_annotation_margin(annotation, listing->sums);
		pp_line_code(&annotation->line, source->lines.items[i].text,
			     source->lines.items[i].size);
		write_totals(listing, mark, end);
		pp_line_end(&annotation->line);
		mark = end;
	}
	write_absent_lines(listing, annotated, mark);
	return NULL;
}

static struct op_error *print_files(struct listing *listing)
{
	OP_TRY(pp_output_begin(listing->annotation->output));
	pp_annotation_heading(listing->annotation);
	op_vector_for_each(annotated, &listing->files) {
		write_file_total(listing, annotated);
		OP_TRY(write_lines(listing, annotated));
		pp_line_flush(&listing->annotation->line);
	}
	return op_buffer_check(&listing->annotation->line.text);
}

/* Only an earlier listing may be replaced, which no source can pass for. */
static struct op_error *require_replaceable(const struct listing *listing, int folder,
					    const char *name)
{
	OP_AUTO_BUFFER struct op_buffer content = { 0 };
	struct stat status;

	if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? NULL : op_error_from_errno(errno, "cannot look at it");

	bool ours = S_ISREG(status.st_mode) &&
		    op_succeeds(op_file_read(folder, name, MOST_LISTING_BYTES, &content)) &&
		    strstr(op_buffer_text(&content), "\n" PP_COMMAND_LINE_LABEL);

	op_vector_for_each(annotated, &listing->files) {
		const struct pp_source *source = annotated->source;

		if (source->found && op_file_is_same(&source->status, &status))
			ours = false;
	}
	return ours ? NULL :
		      op_error_create(
			      OP_ERROR_INVALID,
			      "a file that is no listing is in the way; choose another --output-dir");
}

static struct op_error *save_file(struct listing *listing, const struct annotated_file *annotated,
				  int tree)
{
	struct op_buffer *text = &listing->annotation->line.text;
	OP_SCOPED(cli_output_place_deinit) struct cli_output_place place = CLI_OUTPUT_PLACE_INIT;
	OP_SCOPED(cli_output_file_deinit) struct cli_output_file file = CLI_OUTPUT_FILE_INIT;

	op_buffer_truncate(text, 0);
	OP_TRY(write_lines(listing, annotated));
	write_file_total(listing, annotated);
	pp_annotation_heading(listing->annotation);
	OP_TRY(op_buffer_check(text));
	OP_TRY(pp_output_tree_enter(tree, annotated->source->file->path, &place));
	OP_TRY(require_replaceable(listing, place.folder, place.name));
	OP_TRY(cli_output_file_open_at(&file, place.folder, place.name,
				       DEFFILEMODE & pp_inputs_output_permissions()));
	OP_TRY(op_file_write_fd(file.fd, place.name, text->bytes, text->size));
	return cli_output_file_commit(&file);
}

static struct op_error *save_files(struct listing *listing)
{
	const char *directory = listing->annotation->output_dir;
	OP_AUTO_CLOSE int tree = -1;
	size_t saved = 0;

	OP_TRY(pp_output_tree_open(directory, &tree));
	op_vector_for_each(annotated, &listing->files) {
		if (!annotated->source->found)
			continue;

		struct op_error *error = save_file(listing, annotated, tree);

		if (error)
			return op_error_prefix(error, "cannot write %s below %s",
					       annotated->source->file->path, directory);
		saved++;
	}
	if (!saved)
		return op_error_create(OP_ERROR_NOT_FOUND, "no source was found, so %s got no file",
				       directory);
	return NULL;
}

/* With total costs, a library's missing source is no loss: the program's lines have its samples. */
static struct op_error *read_files(struct listing *listing)
{
	struct pp_sources *sources = listing->annotation->sources;

	op_vector_for_each(annotated, &listing->files) {
		bool is_beside_own = listing->files.items->is_own && !annotated->is_own;

		sources->quiet =
			is_beside_own || pp_share(annotated->amounts[0],
						  listing->annotation->report->rows.totals[0]) <
						 NOTABLE_MISSING_SHARE;
		OP_TRY(pp_source_read(sources, annotated->source));
		if (is_beside_own && !annotated->source->found)
			op_vector_deinit(&annotated->marks);
	}
	pp_sources_sum_up(sources);
	op_vector_keep_if(annotated, &listing->files, annotated->marks.count);
	return NULL;
}

struct op_error *pp_annotate_source(struct pp_annotation *annotation)
{
	OP_SCOPED(listing_deinit)
	struct listing listing = { .annotation = annotation,
				   .sums = pp_report_new_amounts(annotation->report) };

	if (!listing.sums)
		return op_error_no_memory();
	OP_TRY(fill(&listing));
	OP_TRY(tell_unplaced(&listing));
	if (!listing.files.count)
		return op_error_create(OP_ERROR_NOT_FOUND,
				       "--include-file and --exclude-file leave no sampled file");
	op_vector_for_each(annotated, &listing.files) {
		if (pp_share(annotated->amounts[0], annotation->report->rows.totals[0]) <
		    annotation->threshold)
			op_vector_deinit(&annotated->marks);
	}
	op_vector_keep_if(annotated, &listing.files, annotated->marks.count);
	if (!listing.files.count)
		return op_error_create(OP_ERROR_NOT_FOUND, "--threshold leaves no file");
	OP_TRY(read_files(&listing));
	return annotation->output_dir ? save_files(&listing) : print_files(&listing);
}
