// SPDX-License-Identifier: GPL-2.0-or-later
#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "cli/message.h"
#include "libop/base/file.h"
#include "libop/base/safe_path.h"
#include "libop/legacy/file.h"
#include "libop/legacy/legacy.h"
#include "libop/store/layout.h"
#include "libop/store/profile.h"
#include "pp/cmd/command.h"
#include "pp/load/details.h"
#include "pp/load/inputs.h"
#include "pp/load/perf_data.h"
#include "pp/load/session.h"

#define MOST_ABI_BYTES 65536

enum option {
	OUTPUT = PP_OPTION_OWN,
	ABI,
	FORCE,
	VERBOSE,
};

static const struct poptOption options[] = {
	{ "output", 'o', POPT_ARG_STRING, NULL, OUTPUT,
	  "the new session directory, or the new sample file", "PATH" },
	{ "abi", 'a', POPT_ARG_STRING, NULL, ABI, "check a sample file against this abi file",
	  "FILE" },
	{ "force", 'f', POPT_ARG_NONE, NULL, FORCE, "replace sessions that the output has already",
	  NULL },
	{ "image-path", 'p', POPT_ARG_STRING, NULL, PP_OPTION_IMAGE_PATH,
	  "also look for images and kernel modules here", "DIRS" },
	{ "root", 'R', POPT_ARG_STRING, NULL, PP_OPTION_ROOT, "look for images below this sysroot",
	  "DIR" },
	{ "vmlinux", 0, POPT_ARG_STRING, NULL, PP_OPTION_VMLINUX,
	  "the sampled kernel, with its symbols", "FILE" },
	{ "kallsyms", 0, POPT_ARG_STRING, NULL, PP_OPTION_KALLSYMS,
	  "for a perf.data file: a copy of its machine's /proc/kallsyms", "FILE" },
	{ "verbose", 'V', POPT_ARG_NONE, NULL, VERBOSE, "tell what is read", NULL },
	{ "version", 'v', POPT_ARG_NONE, NULL, PP_OPTION_VERSION, "print the version", NULL },
	CLI_AUTOHELP POPT_TABLEEND
};

/* A sample file tells its own layout, so the abi file can only show that it is the wrong one. */
static struct op_error *check_abi(const char *path, const char *input,
				  const struct op_legacy_file *file)
{
	OP_AUTO_BUFFER struct op_buffer content = { 0 };
	struct op_lines lines;
	const struct {
		const char *key;
		uint64_t value;
	} facts[] = { { "little_endian", !file->big_endian },
		      { "sizeof_struct_opd_header", file->header_size } };
	bool seen = false;

	OP_TRY(op_file_read(AT_FDCWD, path, MOST_ABI_BYTES, &content));
	OP_TRY(op_lines_init(&lines, &content, path));
	for (char *line; (line = op_lines_next(&lines));) {
		line = op_text_trim(line);
		for (size_t i = 0; i < OP_COUNT_OF(facts); i++) {
			uint64_t value;

			if (!op_text_after(line, facts[i].key))
				continue;
			seen = true;
			if (!op_text_to_u64(op_text_trim(line + strlen(facts[i].key)), 10,
					    &value) ||
			    value != facts[i].value)
				return op_error_create(
					OP_ERROR_INVALID,
					"%s:%u: %s has %s %" PRIu64
					", so this is another machine's abi file; leave out --abi",
					path, lines.number, input, facts[i].key, facts[i].value);
		}
	}
	return seen ? NULL :
		      op_error_create(OP_ERROR_INVALID, "%s is no abi file; leave out --abi", path);
}

static struct op_error *add_present_counts(const char *input, const char *output,
					   struct op_legacy_file *file)
{
	OP_SCOPED(op_legacy_file_deinit) struct op_legacy_file present = { 0 };
	struct stat from;
	struct stat to;

	if (stat(output, &to) < 0)
		return NULL;
	if (stat(input, &from) == 0 && op_file_is_same(&from, &to))
		return op_error_create(OP_ERROR_INVALID, "%s is the input; choose another --output",
				       output);
	OP_TRY(op_legacy_file_read(output, &present));
	OP_TRY(pp_inputs_add_samples(output));
	if (present.event_number != file->event_number || present.count != file->count ||
	    present.unit_mask != file->unit_mask)
		return op_error_create(OP_ERROR_INVALID,
				       "%s holds another event; choose another --output", output);
	op_table_for_each(struct op_legacy_count, count, &present.counts)
		OP_TRY(op_legacy_file_add(file, *count));
	return NULL;
}

static struct op_error *write_sample_file(const void *file, const char *folder, const char *name)
{
	OP_AUTO_FREE char *path = op_text_format("%s/%s", folder, name);

	return path ? op_legacy_file_write(path, file) : op_error_no_memory();
}

static struct op_error *convert_file(const struct pp_command *command, const char *input)
{
	OP_SCOPED(op_legacy_file_deinit) struct op_legacy_file file = { 0 };
	OP_SCOPED(cli_output_place_deinit) struct cli_output_place place = CLI_OUTPUT_PLACE_INIT;
	OP_AUTO_BUFFER struct op_buffer folder = { 0 };
	const char *output = command->values[OUTPUT];

	OP_TRY(op_legacy_file_read(input, &file));
	OP_TRY(pp_inputs_add_samples(input));
	if (command->query.search.verbose)
		cli_note("%s: version %#x, %s-endian, a header of %u bytes, %zu addresses", input,
			 file.version, file.big_endian ? "big" : "little", file.header_size,
			 file.counts.count);
	if (command->values[ABI])
		OP_TRY(check_abi(command->values[ABI], input, &file));
	OP_TRY(add_present_counts(input, output, &file));
	pp_path_folder(output, &folder);
	OP_TRY(op_buffer_check(&folder));
	OP_TRY(cli_output_place_find(output, pp_inputs_output_permissions(), &place));
	return pp_output_tree_make(&place, folder.bytes, write_sample_file, &file);
}

static struct op_error *write_database(const void *profile, const char *folder,
				       const char *name OP_UNUSED)
{
	return op_store_save(profile, NULL, folder);
}

static struct op_error *save_session(const struct op_profile *profile, const char *folder)
{
	OP_SCOPED(cli_output_place_deinit) struct cli_output_place place = CLI_OUTPUT_PLACE_INIT;
	OP_AUTO_CLOSE int tree = -1;

	OP_TRY(pp_output_tree_open(folder, &tree));
	OP_TRY(pp_output_tree_enter(tree, OP_DATABASE_FILE, &place));
	return pp_output_tree_make(&place, folder, write_database, profile);
}

static struct op_error *session_in_the_way(const char *folder)
{
	return op_error_create(
		OP_ERROR_BUSY,
		"%s holds a session already; choose another --output, or replace it with --force",
		folder);
}

static struct op_error *convert_session(const struct pp_command *command, const char *input)
{
	OP_SCOPED(pp_sessions_deinit) struct pp_sessions sessions = { 0 };

	OP_TRY(op_vector_push(&sessions.all, (struct pp_session){ .legacy = true }));

	struct pp_session *session = sessions.all.items;

	OP_TRY(op_file_absolute_path(input, &session->folder));
	session->directory = strdup(session->folder);

	OP_AUTO_FREE char *folder =
		op_text_format("%s/" OP_SAMPLES_FOLDER "/%s", command->values[OUTPUT],
			       op_file_base_name(session->folder));
	OP_AUTO_FREE char *database = op_text_format("%s/" OP_DATABASE_FILE, folder ? folder : "");

	if (!session->directory || !folder || !database)
		return op_error_no_memory();
	if (!command->given[FORCE] && access(database, F_OK) == 0)
		return session_in_the_way(folder);
	OP_TRY(op_legacy_load(session->folder, &session->profile));
	pp_sessions_warn(&sessions);
	OP_TRY(pp_inputs_add_sessions(&sessions));

	OP_SCOPED(op_symbolizer_deinit)
	struct op_symbolizer symbolizer = op_symbolizer_for_report();

	for (uint32_t image = 0; image < session->profile->images.count; image++)
		OP_TRY(pp_names_complete(&symbolizer, &command->query.search, session, image));
	OP_TRY(save_session(session->profile, folder));
	cli_note("converted %s into %s", session->folder, folder);
	return NULL;
}

static struct op_error *convert_directory(const struct pp_command *command, const char *input)
{
	OP_SCOPED(pp_list_deinit) struct pp_list found = { 0 };
	OP_AUTO_FREE char *samples = op_text_format("%s/" OP_SAMPLES_FOLDER, input);

	if (!samples)
		return op_error_no_memory();

	const char *parent = access(samples, F_OK) == 0 ? samples : input;
	OP_AUTO(closedir) DIR *folder = opendir(parent);

	if (!folder)
		return op_error_from_errno(errno, "cannot read %s", parent);
	for (const struct dirent *entry; (entry = readdir(folder));) {
		OP_AUTO_FREE char *path = op_text_format("%s/%s", parent, entry->d_name);

		if (!path)
			return op_error_no_memory();
		if (strcmp(entry->d_name, "..") != 0 && op_legacy_is_session(path))
			OP_TRY(pp_list_add(&found, path));
	}
	if (!found.words.count)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"%s has no session of OProfile's; name the directory that holds 'samples'",
			input);
	pp_list_sort(&found);
	op_vector_for_each(session, &found.words)
		OP_TRY(convert_session(command, *session));
	return NULL;
}

/* What a report would say first, so that the user can still fetch what is missing. */
static struct op_error *tell_of_session(const struct pp_command *command, const char *input)
{
	OP_SCOPED(pp_sessions_deinit)
	struct pp_sessions sessions = { .detail = OP_DETAIL_FUNCTIONS };
	struct pp_query query = { .session_dir = command->values[OUTPUT] };
	uint64_t samples = 0;

	OP_TRY(pp_sessions_load(&sessions, &query, &(struct pp_spec){ 0 }));
	pp_sessions_warn(&sessions);
	op_vector_for_each(count, &sessions.all.items->profile->counts)
		samples += count->samples;
	cli_note("converted %" PRIu64 " samples of %s into %s", samples,
		 strcmp(input, "-") ? input : "the input", sessions.all.items->folder);
	return NULL;
}

/* The converter would add to a session that is there, which so steps aside until it is replaced. */
static struct op_error *replace_session(struct pp_conversion *conversion, const char *folder)
{
	OP_AUTO_FREE char *former = op_text_format("%s.replaced-%d", folder, (int)getpid());

	if (!former)
		return op_error_no_memory();
	if (rename(folder, former) < 0 && errno != ENOENT)
		return op_error_from_errno(errno, "cannot replace %s", folder);

	struct op_error *error = pp_perf_convert(conversion);

	op_error_destroy(op_file_remove_tree(AT_FDCWD, error ? folder : former));
	if (error)
		rename(former, folder);
	return error;
}

static struct op_error *convert_perf_data(const struct pp_command *command, const char *input)
{
	const char *output = command->values[OUTPUT];
	OP_SCOPED(pp_conversion_deinit)
	struct pp_conversion conversion = { input, &command->query.search, output,
					    .keeps_images = true };
	OP_AUTO_FREE char *folder =
		op_text_format("%s/" OP_SAMPLES_FOLDER "/" OP_CURRENT_SESSION, output);
	OP_AUTO_CLOSE int tree = -1;

	if (!folder)
		return op_error_no_memory();
	if (!strcmp(input, "-") && isatty(STDIN_FILENO))
		return op_error_create(OP_ERROR_INVALID,
				       "'-' reads a pipe, as from 'perf record -o - COMMAND |'");
	if (!command->given[FORCE] && access(folder, F_OK) == 0)
		return session_in_the_way(folder);
	OP_TRY(pp_inputs_add_samples(strcmp(input, "-") ? input : ""));
	OP_TRY(pp_output_tree_open(output, &tree));
	umask(umask(0) | (ACCESSPERMS & ~pp_inputs_output_permissions()));
	/* Ctrl-C is how a recording is ended. perf then writes the rest, and closes the pipe. */
	if (!strcmp(input, "-") && lseek(STDIN_FILENO, 0, SEEK_CUR) < 0)
		signal(SIGINT, SIG_IGN);
	pp_conversion_hold_signals();

	struct op_error *error = replace_session(&conversion, folder);

	pp_conversion_release_signals();
	OP_TRY(error);
	return tell_of_session(command, input);
}

static struct op_error *run(int argc, char **argv)
{
	static const struct cli_syntax syntax = {
		.table = options,
		.usage = "-o PATH [OPTION...] PERF_DATA|-|SESSION_DIR|SESSION|SAMPLE_FILE",
	};
	OP_SCOPED(pp_command_deinit) struct pp_command command = { 0 };
	struct stat status;

	OP_TRY(pp_command_parse(&command, &syntax, argc, argv, NULL));
	if (command.given[PP_OPTION_VERSION])
		return NULL;
	command.query.search.verbose = command.given[VERBOSE];

	const char **inputs = command.options.arguments;
	const struct pp_rule rules[] = {
		{ !inputs[0] || inputs[1],
		  "name one perf.data file, session directory, session or sample file" },
		{ !command.values[OUTPUT] || !*command.values[OUTPUT],
		  "say where to write with --output" },
	};

	OP_TRY(pp_check_rules(rules, OP_COUNT_OF(rules)));
	assert(inputs[0] && command.values[OUTPUT]);
	if (!strcmp(inputs[0], "-") || op_perf_is_recording(inputs[0]))
		return convert_perf_data(&command, inputs[0]);
	if (stat(inputs[0], &status) < 0)
		return op_error_from_errno(errno, "cannot read %s", inputs[0]);
	return S_ISDIR(status.st_mode) ? convert_directory(&command, inputs[0]) :
					 convert_file(&command, inputs[0]);
}

int main(int argc, char **argv)
{
	return pp_output_finish(run(argc, argv));
}
