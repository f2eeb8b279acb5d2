// SPDX-License-Identifier: GPL-2.0-or-later
/* Notes on stderr about the names in a report: which build is which, and how to name JIT code. */
#include "cli/message.h"
#include "libop/base/clock.h"
#include "pp/view/views.h"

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

static void explain_row(const struct pp_row *row, struct op_table *explained, bool *hinted)
{
	const struct pp_image *images[] = { row->application, row->image };

	for (size_t i = 0; i < OP_COUNT_OF(images); i++) {
		bool added;

		if (images[i] && images[i]->one_of_several &&
		    op_table_insert(explained, &images[i], &added) && added)
			explain_build(images[i]);
	}
	if (*hinted || !wants_jit_names(row))
		return;
	*hinted = true;
	cli_note(
		"some samples are in code that was made at run time and has no names; record %s to get them",
		jit_flag(row->application));
}

void pp_view_hints(const struct pp_report *report)
{
	OP_SCOPED(op_table_deinit) struct op_table explained = OP_TABLE_INIT_SET(uintptr_t);
	bool hinted = false;

	if (report->model->quiet)
		return;
	op_vector_for_each(row, &report->rows.all) {
		explain_row(*row, &explained, &hinted);
		for (size_t role = 0; role < PP_ROLES; role++) {
			op_vector_for_each(nested, &(*row)->below[role].all)
				explain_row(*nested, &explained, &hinted);
		}
	}
}
