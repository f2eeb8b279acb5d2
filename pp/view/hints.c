// SPDX-License-Identifier: GPL-2.0-or-later
/* Notes on stderr about the names in a report: which build is which, and how to get missing ones.
 */
#include "cli/message.h"
#include "libop/base/clock.h"
#include "libop/elf/debuginfod.h"
#include "pp/load/details.h"
#include "pp/view/views.h"

/* In percent, of the rows without names. */
#define NOTABLE_UNNAMED_SHARE 1
#define MOST_IMAGES_NAMED 3

#define NODE_FLAG "'node --perf-basic-prof'"
#define JAVA_FLAG "'java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit'"
#define PYTHON_FLAG "'python -X perf'"

static void explain_build(const struct pp_image *image)
{
	int64_t mtime_ns = image->stored->mtime_ns;

	cli_note("several builds of one path were sampled: %s was written %s", image->long_name,
		 mtime_ns ? op_time_text(mtime_ns, localtime_r, "%F %T").text :
			    "at an unknown time");
}

/* A process that has some names was run with the flag already. */
static bool wants_jit_names(const struct pp_row *row)
{
	return row->symbol && row->symbol->unknown && row->image && row->application &&
	       row->image->symbols.count == 1 && row->image->stored->kind == OP_IMAGE_ANONYMOUS &&
	       !row->image->session->legacy;
}

static const char *jit_flag(const struct pp_image *application)
{
	if (op_text_after(application->short_name, "node"))
		return NODE_FLAG;
	if (op_text_after(application->short_name, "java"))
		return JAVA_FLAG;
	return NODE_FLAG ", " JAVA_FLAG " or " PYTHON_FLAG;
}

static void explain_row(const struct pp_model *model, const struct pp_row *row,
			struct op_table *explained, bool *hinted)
{
	const struct pp_image *images[] = { row->application, row->image };

	for (size_t i = 0; i < OP_COUNT_OF(images); i++) {
		bool added;

		if (images[i] && images[i]->one_of_several &&
		    pp_image_is_notable(model, images[i]) &&
		    op_table_insert(explained, &images[i], &added) && added)
			explain_build(images[i]);
	}
	if (*hinted || !wants_jit_names(row) || !pp_image_is_notable(model, row->image))
		return;
	*hinted = true;
	cli_note(
		"some samples are in code that was made at run time and has no names; record %s to get them",
		jit_flag(row->application));
}

/* The recorder calls a function that only the unwind table knows "libz.so+0x1a0". */
static bool wants_debug_file(const struct pp_symbol *symbol)
{
	if (!symbol || !symbol->image || symbol->program ||
	    symbol->image->stored->kind != OP_IMAGE_FILE || !*symbol->image->stored->identity)
		return false;

	const char *plus = strrchr(symbol->raw_name, '+');

	return symbol->unknown || (plus && op_text_after(plus, "+0x"));
}

struct unnamed_image {
	const struct pp_image *image;
	double share;
};

static int compare_unnamed(const void *left, const void *right)
{
	const struct unnamed_image *a = left, *b = right;

	return OP_ORDER_BY(OP_COMPARE(b->share, a->share), OP_COMPARE(a->image->id, b->image->id));
}

static struct op_error *hint_at_debug_files(const struct pp_report *report)
{
	OP_SCOPED(op_table_deinit)
	struct op_table shares = { .entry_size = sizeof(struct unnamed_image),
				   .key_size = sizeof(uintptr_t) };
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct unnamed_image) notable = { 0 };
	OP_SCOPED(pp_list_deinit) struct pp_list names = { 0 };
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	op_vector_for_each(row, &report->rows.all) {
		if (!wants_debug_file((*row)->symbol))
			continue;

		struct unnamed_image *entry =
			op_table_insert(&shares, &(*row)->symbol->image, NULL);

		if (!entry)
			return op_error_no_memory();
		for (size_t i = 0; i < report->columns; i++)
			entry->share += pp_row_share(*row, i);
	}
	op_table_for_each(struct unnamed_image, entry, &shares)
		if (entry->share >= NOTABLE_UNNAMED_SHARE)
			OP_TRY(op_vector_push(&notable, *entry));
	op_vector_sort(&notable, compare_unnamed);
	op_vector_for_each(entry, &notable)
		OP_TRY(pp_list_add(&names, entry->image->short_name));
	pp_list_join(&names, ", ", MOST_IMAGES_NAMED, &text);
	if (notable.count)
		cli_note(
			"functions in %s have no names; install the debug package%s, and report again",
			op_buffer_text(&text),
			op_debuginfod_is_wanted() ? "" : " or set DEBUGINFOD_URLS");
	return NULL;
}

void pp_view_hints(const struct pp_report *report)
{
	OP_SCOPED(op_table_deinit) struct op_table explained = OP_TABLE_INIT_SET(uintptr_t);
	bool hinted = false;

	if (report->model->quiet)
		return;
	cli_warn_of(hint_at_debug_files(report));
	op_vector_for_each(row, &report->rows.all) {
		explain_row(report->model, *row, &explained, &hinted);
		for (size_t role = 0; role < PP_ROLES; role++) {
			op_vector_for_each(nested, &(*row)->below[role].all)
				explain_row(report->model, *nested, &explained, &hinted);
		}
	}
}
