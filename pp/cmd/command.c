// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/cmd/command.h"

#include <errno.h>

#include "libop/base/file.h"
#include "libop/base/memory.h"
#include "pp/load/inputs.h"
#include "pp/model/function_name.h"

const struct poptOption pp_session_options[] = {
	{ "session-dir", 0, POPT_ARG_STRING, NULL, PP_OPTION_SESSION_DIR,
	  "where the sessions are (./oprofile_data, else /var/lib/oprofile), or a perf.data file",
	  "DIR" },
	{ "image-path", 'p', POPT_ARG_STRING, NULL, PP_OPTION_IMAGE_PATH,
	  "also look for images and kernel modules here", "DIRS" },
	{ "root", 'R', POPT_ARG_STRING, NULL, PP_OPTION_ROOT,
	  "look for images, debug files and sources below this sysroot", "DIR" },
	{ "vmlinux", 0, POPT_ARG_STRING, NULL, PP_OPTION_VMLINUX,
	  "the sampled kernel, with its symbols", "FILE" },
	{ "kallsyms", 0, POPT_ARG_STRING, NULL, PP_OPTION_KALLSYMS,
	  "for a perf.data file: a copy of its machine's /proc/kallsyms", "FILE" },
	{ "verbose", 'V', POPT_ARG_STRING, NULL, PP_OPTION_VERBOSE,
	  "tell what is read: sfile (sessions), bfd (images) or all", "LIST" },
	{ "version", 'v', POPT_ARG_NONE, NULL, PP_OPTION_VERSION, "print the version", NULL },
	POPT_TABLEEND
};

const struct poptOption pp_view_options[] = {
	{ "include-symbols", 'i', POPT_ARG_STRING, NULL, PP_OPTION_INCLUDE_SYMBOLS,
	  "keep only these functions, such as sum, app::sum or 'parse_*'", "NAMES" },
	{ "exclude-symbols", 'e', POPT_ARG_STRING, NULL, PP_OPTION_EXCLUDE_SYMBOLS,
	  "leave out these functions", "NAMES" },
	{ "threshold", 't', POPT_ARG_STRING, NULL, PP_OPTION_THRESHOLD,
	  "hide what has less than this share", "PERCENT" },
	{ "merge", 'm', POPT_ARG_STRING, NULL, PP_OPTION_MERGE,
	  "sum over cpu, tid, tgid, unitmask, lib or all", "LIST" },
	{ "separate", 0, POPT_ARG_STRING, NULL, PP_OPTION_SEPARATE,
	  "file lib, kernel or none under the application, whatever was recorded", "LIST" },
	{ "exclude-dependent", 'x', POPT_ARG_NONE, NULL, PP_OPTION_EXCLUDE_DEPENDENT,
	  "leave out the libraries and kernel filed under an application", NULL },
	{ "demangle", 'D', POPT_ARG_STRING, NULL, PP_OPTION_DEMANGLE,
	  "how to show C++ and Rust names", "none|normal|smart" },
	{ "color", 0, POPT_ARG_STRING, NULL, PP_OPTION_COLOUR, "when to show heat as colour",
	  "auto|always|never" },
	{ "width", 0, POPT_ARG_STRING, NULL, PP_OPTION_WIDTH,
	  "shorten names to fit this width, not the terminal's; 0 keeps them whole", "COLUMNS" },
	{ "no-pager", 0, POPT_ARG_NONE, NULL, PP_OPTION_NO_PAGER, "do not page on a terminal",
	  NULL },
	POPT_TABLEEND
};

const struct poptOption pp_stack_options[] = {
	{ "focus", 0, POPT_ARG_STRING, NULL, PP_OPTION_FOCUS,
	  "keep only the stacks that pass through one of these functions", "NAMES" },
	{ "ignore", 0, POPT_ARG_STRING, NULL, PP_OPTION_IGNORE,
	  "drop the stacks that pass through one of these functions", "NAMES" },
	{ "hide-kernel", 0, POPT_ARG_NONE, NULL, PP_OPTION_HIDE_KERNEL,
	  "leave out kernel frames, and count their samples for the caller", NULL },
	{ "charge", 0, POPT_ARG_STRING, NULL, PP_OPTION_CHARGE,
	  "count a sample for the last frame in the program's own code, or where it fell",
	  "program|sampled" },
	POPT_TABLEEND
};

const struct poptOption pp_fleet_options[] = {
	{ "fleet", 0, POPT_ARG_STRING, NULL, PP_OPTION_FLEET,
	  "take the samples from this ClickHouse server", "URL" },
	{ "credentials", 0, POPT_ARG_STRING, NULL, PP_OPTION_CREDENTIALS,
	  "log in with the lines user=NAME and password=TEXT in this file", "FILE" },
	{ "ca-file", 0, POPT_ARG_STRING, NULL, PP_OPTION_CA_FILE,
	  "trust the certificates in this file", "FILE" },
	{ "timeout", 0, POPT_ARG_STRING, NULL, PP_OPTION_TIMEOUT,
	  "give up on a server that is silent for this long (120)", "SECONDS" },
	POPT_TABLEEND
};

void pp_command_deinit(struct pp_command *command)
{
	pp_list_deinit(&command->query.search.image_path);
	pp_list_deinit(&command->query.filter.include_symbols);
	pp_list_deinit(&command->query.filter.exclude_symbols);
	pp_list_deinit(&command->query.filter.focus);
	pp_list_deinit(&command->query.filter.ignore);
	pp_list_deinit(&command->merged);
	pp_sources_deinit(&command->sources);
	pp_specs_deinit(&command->specs);
	op_buffer_deinit(&command->line);
	cli_options_deinit(&command->options);
}

/* ORs `bits[N]` into `flags` for each word of the list that is `choices[N]`. */
static struct op_error *parse_flags(const char *option, const char *const *choices,
				    const unsigned int *bits, const char *text, unsigned int *flags)
{
	OP_SCOPED(pp_list_deinit) struct pp_list words = { 0 };

	OP_TRY(pp_list_split(&words, text));
	op_vector_for_each(word, &words.words) {
		unsigned int index;

		OP_TRY(pp_choose(option, choices, *word, &index));
		*flags |= bits[index];
	}
	return NULL;
}

static struct op_error *parse_merge(struct pp_command *command, const char *text)
{
	static const char *const choices[] = {
		"cpu", "lib", "tid", "tgid", "unitmask", "all", NULL
	};
	static const unsigned int bits[] = { PP_MERGE_CPU,  PP_MERGE_LIB,	PP_MERGE_TID,
					     PP_MERGE_TGID, PP_MERGE_UNIT_MASK, PP_MERGE_ALL };

	OP_TRY(pp_list_split(&command->merged, text));
	return parse_flags("--merge", choices, bits, text, &command->query.layout.merge);
}

static struct op_error *parse_separate(struct pp_query *query, const char *text)
{
	static const char *const choices[] = { "none", "lib", "library", "kernel", NULL };
	static const unsigned int bits[] = { 0, OP_SEPARATE_LIB, OP_SEPARATE_LIB,
					     OP_SEPARATE_LIB | OP_SEPARATE_KERNEL };

	query->filter.overrides_separation = true;
	return parse_flags("--separate", choices, bits, text, &query->filter.separation);
}

static struct op_error *parse_verbose(struct pp_query *query, const char *text)
{
	enum {
		SESSIONS = 1,
		IMAGES = 2,
		BOTH = 3
	};
	static const char *const choices[] = { "sfile",	 "stats",  "bfd",    "debug", "level1",
					       "level2", "level3", "level4", "all",   NULL };
	static const unsigned int bits[] = { SESSIONS, SESSIONS, IMAGES, BOTH, BOTH,
					     BOTH,     BOTH,	 BOTH,	 BOTH };
	unsigned int flags = 0;

	OP_TRY(parse_flags("--verbose", choices, bits, text, &flags));
	query->verbosity.verbose |= (flags & SESSIONS) != 0;
	query->search.verbose |= (flags & IMAGES) != 0;
	return NULL;
}

bool pp_parse_percent(const char *text, double least, double *percent)
{
	char *end;

	*percent = strtod(text, &end);
	return end != text && (!*end || !strcmp(end, "%")) && *percent >= least && *percent <= 100;
}

static struct op_error *require_directory(const char *option, const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return op_error_from_errno(errno, "%s: cannot use '%s'", option, path);
	if (!S_ISDIR(status.st_mode))
		return op_error_create(OP_ERROR_INVALID, "%s: '%s' is no directory", option, path);
	return NULL;
}

static struct op_error *add_functions(const char *option, struct pp_list *list, const char *text)
{
	if (!text[strspn(text, ",")])
		return op_error_create(OP_ERROR_INVALID, "%s needs the name of a function", option);
	return pp_function_names_split(list, text);
}

static struct op_error *require_file(const char *option, const char *path)
{
	OP_AUTO_CLOSE int fd = -1;
	struct op_error *error = op_file_open_regular(AT_FDCWD, path, &fd);

	return error ? op_error_prefix(error, "%s", option) : NULL;
}

static struct op_error *parse_value(struct pp_command *command, int option, const char *value)
{
	static const char *const demanglings[] = { "none", "normal", "smart", NULL };
	static const char *const colours[] = { "auto", "always", "never", NULL };
	static const char *const charges[] = { "program", "sampled", NULL };
	struct pp_query *query = &command->query;
	unsigned int index;

	switch (option) {
	case PP_OPTION_SESSION_DIR:
		query->session_dir = value;
		return *value ?
			       NULL :
			       op_error_create(OP_ERROR_INVALID, "--session-dir needs a directory");
	case PP_OPTION_IMAGE_PATH:
		return pp_list_split(&query->search.image_path, value);
	case PP_OPTION_ROOT:
		query->search.root = value;
		return require_directory("--root", value);
	case PP_OPTION_VMLINUX:
		query->search.vmlinux = value;
		return require_file("--vmlinux", value);
	case PP_OPTION_KALLSYMS:
		query->search.kallsyms = value;
		return require_file("--kallsyms", value);
	case PP_OPTION_VERBOSE:
		return parse_verbose(query, value);
	case PP_OPTION_VERSION:
		cli_print_version();
		return NULL;
	case PP_OPTION_INCLUDE_SYMBOLS:
		return pp_function_names_split(&query->filter.include_symbols, value);
	case PP_OPTION_EXCLUDE_SYMBOLS:
		return pp_function_names_split(&query->filter.exclude_symbols, value);
	case PP_OPTION_FOCUS:
		return add_functions("--focus", &query->filter.focus, value);
	case PP_OPTION_IGNORE:
		return add_functions("--ignore", &query->filter.ignore, value);
	case PP_OPTION_CHARGE:
		OP_TRY(pp_choose("--charge", charges, value, &index));
		query->filter.charge = index ? PP_CHARGE_SAMPLED : PP_CHARGE_PROGRAM;
		return NULL;
	case PP_OPTION_WIDTH:
		command->output.has_width = true;
		return cli_parse_number("--width", value, 0, UINT16_MAX, &command->output.width);
	case PP_OPTION_THRESHOLD:
		if (pp_parse_percent(value, 0, &command->threshold))
			return NULL;
		return op_error_create(OP_ERROR_INVALID,
				       "--threshold takes a percentage from 0 to 100, not '%s'",
				       value);
	case PP_OPTION_MERGE:
		return parse_merge(command, value);
	case PP_OPTION_SEPARATE:
		return parse_separate(query, value);
	case PP_OPTION_DEMANGLE:
		OP_TRY(pp_choose("--demangle", demanglings, value, &index));
		query->detail.demangling = index;
		return NULL;
	case PP_OPTION_COLOUR:
		OP_TRY(pp_choose("--color", colours, value, &index));
		command->output.colour = index;
		return NULL;
	case PP_OPTION_SEARCH_DIRS:
		return pp_list_split(&command->sources.search_dirs, value);
	case PP_OPTION_TIMEOUT:
		return cli_parse_number("--timeout", value, 1, PP_FLEET_LONGEST_TIMEOUT,
					&command->fleet.options.timeout_seconds);
	default:
		return NULL;
	}
}

static struct op_error *handle_option(void *state, int option, const char *value)
{
	struct pp_command *command = state;

	if (option >= PP_OPTION_OWN && command->handle)
		OP_TRY(command->handle(command->state, option, value));
	command->given[option] = true;
	command->values[option] = value;
	return parse_value(command, option, value);
}

struct op_error *pp_command_parse(struct pp_command *command, const struct cli_syntax *syntax,
				  int argc, char **argv, void *state)
{
	struct cli_syntax shared = *syntax;

	op_memory_use_huge_pages();
	pp_output_prepare();
	shared.handle = handle_option;
	command->handle = syntax->handle;
	command->state = state;
	command->sources.search = &command->query.search;
	command->fleet.loader.load = pp_fleet_load;
	command->query.detail.demangling = OP_DEMANGLE_NORMAL;
	for (int i = 0; i < argc; i++)
		op_buffer_printf(&command->line, "%s ",
				 i ? argv[i] : program_invocation_short_name);
	OP_TRY(op_buffer_check(&command->line));
	OP_TRY(cli_options_parse(&command->options, &shared, argc, argv, command));
	command->query.filter.exclude_dependent = command->given[PP_OPTION_EXCLUDE_DEPENDENT];
	command->query.filter.hides_kernel = command->given[PP_OPTION_HIDE_KERNEL];
	command->query.loader = command->given[PP_OPTION_FLEET] ? &command->fleet.loader : NULL;
	command->fleet.options.url = command->values[PP_OPTION_FLEET];
	command->fleet.options.credentials = command->values[PP_OPTION_CREDENTIALS];
	command->fleet.options.ca_file = command->values[PP_OPTION_CA_FILE];
	command->output.path = command->values[PP_OPTION_OUTPUT_FILE];
	command->output.no_pager = command->given[PP_OPTION_NO_PAGER];
	if (command->query.filter.exclude_dependent && pp_list_has(&command->merged, "lib"))
		return op_error_create(
			OP_ERROR_INVALID,
			"--merge=lib sums the libraries that --exclude-dependent leaves out; give only one of them");
	return NULL;
}

struct op_error *pp_check_rules(const struct pp_rule *rules, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (rules[i].broken)
			return op_error_create(OP_ERROR_INVALID, "%s", rules[i].message);
	}
	return NULL;
}

struct op_error *pp_command_parse_one_spec(struct pp_command *command)
{
	OP_TRY(pp_specs_parse(&command->specs, command->options.arguments));
	if (command->specs.differential)
		return op_error_create(OP_ERROR_INVALID,
				       "only opreport makes differentials; leave out the braces");
	return NULL;
}

struct op_error *pp_command_check_spec(const struct pp_command *command, const struct pp_spec *spec)
{
	if (command->query.loader ||
	    !(spec->terms[PP_TAG_HOST].values.count || spec->terms[PP_TAG_LABEL].values.count))
		return NULL;
	return op_error_create(
		OP_ERROR_INVALID,
		"host: and label: choose among many machines, so they need --fleet=URL");
}

struct op_error *pp_command_load(const struct pp_command *command, struct pp_spec *spec,
				 pp_arc_list *arcs, struct pp_model **model)
{
	OP_TRY(pp_command_check_spec(command, spec));
	OP_TRY(pp_model_load(&command->query, spec, arcs, model));
	return pp_inputs_add_sessions(&(*model)->sessions);
}
