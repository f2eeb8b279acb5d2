// SPDX-License-Identifier: GPL-2.0-or-later
#include <elf.h>
#include <stdio.h>

#include "libop/base/file.h"
#include "pp/cmd/command.h"
#include "pp/export/formats.h"
#include "pp/load/image_reader.h"

#define MOST_LISTED 10

static const struct poptOption options[] = {
	{ "output-filename", 'o', POPT_ARG_STRING, NULL, PP_OPTION_OUTPUT_FILE,
	  "write here, not to gmon.out", "FILE" },
	{ "threshold", 't', POPT_ARG_STRING, NULL, PP_OPTION_THRESHOLD,
	  "leave out functions with less than this share", "PERCENT" },
	PP_INCLUDE_OPTIONS(pp_stack_options, "Which stacks and frames:"),
	PP_INCLUDE_OPTIONS(pp_session_options, "Where to look:"),
	CLI_AUTOHELP POPT_TABLEEND
};

/* The only sampled image, or else the only application. */
static struct op_error *choose_image(const struct pp_model *model, const struct pp_image **chosen)
{
	const struct pp_sample *first = model->samples.items;
	const struct pp_image *application =
		pp_sample_application(first, first->place->symbol->image);
	OP_SCOPED(pp_list_deinit) struct pp_list names = { 0 };
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	OP_AUTO_FREE bool *sampled = calloc(model->images.count, sizeof(*sampled));
	bool one_application = true;

	if (!sampled)
		return op_error_no_memory();
	op_vector_for_each(sample, &model->samples) {
		const struct pp_image *image = sample->place->symbol->image;

		one_application &= pp_sample_application(sample, image) == application;
		if (!sampled[image->id])
			OP_TRY(pp_list_add(&names, image->long_name));
		sampled[image->id] = true;
	}
	*chosen = names.words.count == 1 ? first->place->symbol->image : application;
	if (names.words.count == 1 || (one_application && sampled[application->id]))
		return NULL;
	pp_list_sort(&names);
	pp_list_join(&names, ", ", MOST_LISTED, &text);
	return op_error_create(OP_ERROR_INVALID,
			       "gprof reads one image, so choose one with lib-image: from %s",
			       op_buffer_text(&text));
}

/* A 64-bit machine may have run a 32-bit program, so the file knows better than the session. */
static void choose_layout(struct pp_gmon *gmon)
{
	OP_SCOPED(pp_image_files_deinit) struct pp_image_files files = { 0 };
	struct pp_reading reading = { .search = gmon->model->search,
				      .session = gmon->image->session,
				      .image = gmon->image->stored };
	OP_AUTO_CLOSE int fd = -1;
	unsigned char start[EI_NIDENT];
	struct op_error *error = pp_read_image(&reading, &files);

	gmon->word_size = gmon->model->run->word_size == 4 ? 4 : 8;
	gmon->big_endian = gmon->model->run->big_endian;
	if (!error)
		error = op_file_open_regular(AT_FDCWD, files.remote.path, &fd);
	if (!error && read(fd, start, sizeof(start)) == sizeof(start) &&
	    !memcmp(start, ELFMAG, SELFMAG)) {
		gmon->word_size = start[EI_CLASS] == ELFCLASS32 ? 4 : 8;
		gmon->big_endian = start[EI_DATA] == ELFDATA2MSB;
	}
	pp_warn_once(error);
}

static struct op_error *run(int argc, char **argv)
{
	static const struct cli_syntax syntax = { .table = options,
						  .usage = "[OPTION...] [SPECIFICATION]" };
	OP_SCOPED(pp_command_deinit) struct pp_command command = { 0 };
	OP_AUTO(pp_model_destroy) struct pp_model *model = NULL;
	OP_AUTO_BUFFER struct op_buffer bytes = { 0 };
	OP_SCOPED(op_vector_deinit) pp_arc_list arcs = { 0 };

	OP_TRY(pp_command_parse(&command, &syntax, argc, argv, NULL));
	if (command.given[PP_OPTION_VERSION])
		return NULL;
	OP_TRY(pp_command_parse_one_spec(&command));
	command.query.detail.depth = PP_DEPTH_STACKS;
	command.query.layout.merge = PP_MERGE_ALL & ~PP_MERGE_LIB;
	OP_TRY(pp_command_load(&command, &command.specs.current, &arcs, &model));
	if (model->columns.count > 1)
		return op_error_create(
			OP_ERROR_INVALID,
			"gprof reads one event, so choose one, such as 'event:%s count:%llu'",
			model->columns.items[0].event->stored->name,
			(unsigned long long)model->columns.items[0].event->count);

	const char *path = command.output.path;
	struct pp_gmon gmon = { .model = model, .arcs = &arcs, .threshold = command.threshold };

	OP_TRY(choose_image(model, &gmon.image));
	if (gmon.image->stored->kind != OP_IMAGE_FILE && !gmon.image->stored->segment_count)
		return op_error_create(OP_ERROR_UNSUPPORTED,
				       "%s has no link-time addresses that gprof could use",
				       gmon.image->long_name);
	choose_layout(&gmon);
	OP_TRY(pp_gmon_encode(&gmon, &bytes));
	OP_TRY(pp_output_begin(
		&(struct pp_output){ .path = path ? path : "gmon.out", .no_pager = true }));
	fwrite(bytes.bytes, 1, bytes.size, stdout);
	return NULL;
}

int main(int argc, char **argv)
{
	return pp_output_finish(run(argc, argv));
}
