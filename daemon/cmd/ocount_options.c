// SPDX-License-Identifier: GPL-2.0-or-later
#include <string.h>

#include "daemon/cmd/ocount.h"

#define MAX_INTERVAL_MS (UINT64_C(365) * 24 * 60 * 60 * 1000)

enum option {
	/* The options that choose a mode have its value. */
	EVENTS = COUNT_THREADS + 1,
	SEPARATE_CPU,
	SEPARATE_THREAD,
	INTERVAL,
	OUTPUT_FILE,
	BRIEF,
	JSON,
	VERBOSE,
};

/* clang-format off */
static const struct poptOption option_table[] = {
	{ "events", 'e', POPT_ARG_STRING, NULL, EVENTS, "count these events; ophelp lists them", "NAME[:MASK[:KERNEL[:USER]]],..." },
	{ "system-wide", 's', POPT_ARG_NONE, NULL, COUNT_SYSTEM, "count on all CPUs", NULL },
	{ "cpu-list", 'C', POPT_ARG_STRING, NULL, COUNT_CPUS, "count on these CPUs", "2,4-7" },
	{ "process-list", 'p', POPT_ARG_STRING, NULL, COUNT_PROCESSES, "count these processes", "PID,..." },
	{ "thread-list", 'r', POPT_ARG_STRING, NULL, COUNT_THREADS, "count these threads", "TID,..." },
	{ "separate-cpu", 'c', POPT_ARG_NONE, NULL, SEPARATE_CPU, "show each CPU, with -s or -C", NULL },
	{ "separate-thread", 't', POPT_ARG_NONE, NULL, SEPARATE_THREAD, "show each thread, with -p or -r", NULL },
	{ "time-interval", 'i', POPT_ARG_STRING, NULL, INTERVAL, "report every MS milliseconds, N times", "MS[:N]" },
	{ "output-file", 'f', POPT_ARG_STRING, NULL, OUTPUT_FILE, "write the counts to a file", "FILE" },
	{ "brief-format", 'b', POPT_ARG_NONE, NULL, BRIEF, "write CSV", NULL },
	{ "json", 0, POPT_ARG_NONE, NULL, JSON, "write a line of JSON for each report", NULL },
	{ "verbose", 'V', POPT_ARG_NONE, NULL, VERBOSE, "show how each event is encoded", NULL },
	{ "version", 'v', POPT_ARG_NONE, NULL, CLI_OPTION_VERSION, "print the version", NULL },
	{ "help", 'h', POPT_ARG_NONE, NULL, CLI_OPTION_HELP, "print this help", NULL },
	{ "usage", 'u', POPT_ARG_NONE, NULL, CLI_OPTION_USAGE, "print a short usage message", NULL },
	POPT_TABLEEND
};
/* clang-format on */

static struct op_error *add_id(struct count_settings *settings, int id)
{
	op_vector_for_each(known, &settings->ids)
		if (*known == id)
			return NULL;
	return op_vector_push(&settings->ids, id);
}

static struct op_error *add_cpus(struct count_settings *settings, const char *list)
{
	struct op_cpu_set cpus;

	OP_TRY(op_cpu_set_parse(list, &cpus));
	if (!op_cpu_set_count(&cpus))
		return op_error_create(OP_ERROR_INVALID, "--cpu-list needs at least one CPU");
	op_cpu_set_for_each(cpu, &cpus)
		OP_TRY(add_id(settings, cpu));
	return NULL;
}

/* White space also separates the ids, as in the output of pidof and pgrep. */
static struct op_error *add_tasks(struct count_settings *settings, const char *option,
				  const char *list)
{
	OP_AUTO_FREE char *copy = strdup(list);
	char *rest = copy;
	uint64_t id = 0;

	if (!copy)
		return op_error_no_memory();
	for (const char *word; (word = strsep(&rest, ", \t\n"));) {
		if (!*word)
			continue;
		OP_TRY(cli_parse_number(option, word, 1, INT32_MAX, &id));
		OP_TRY(add_id(settings, (int)id));
	}
	return id ? NULL : op_error_create(OP_ERROR_INVALID, "%s needs at least one id", option);
}

static struct op_error *set_mode(struct count_settings *settings, enum count_mode mode,
				 const char *list)
{
	if (settings->mode != COUNT_COMMAND && settings->mode != mode)
		return op_error_create(
			OP_ERROR_INVALID,
			"choose only one of --system-wide, --cpu-list, --process-list and --thread-list");
	settings->mode = mode;
	if (mode == COUNT_SYSTEM)
		return NULL;
	if (mode == COUNT_CPUS)
		return add_cpus(settings, list);
	return add_tasks(settings, mode == COUNT_THREADS ? "--thread-list" : "--process-list",
			 list);
}

static struct op_error *set_interval(struct count_settings *settings, const char *text)
{
	OP_AUTO_FREE char *copy = strdup(text);
	char *times = copy;

	if (!copy)
		return op_error_no_memory();
	OP_TRY(cli_parse_number("--time-interval, in milliseconds,", strsep(&times, ":"), 1,
				MAX_INTERVAL_MS, &settings->interval_ms));
	settings->interval_count = 0;
	return times ? cli_parse_number("the number of intervals", times, 1, UINT32_MAX,
					&settings->interval_count) :
		       NULL;
}

static struct op_error *set_format(struct count_settings *settings, enum count_format format)
{
	if (settings->format != COUNT_TABLE && settings->format != format)
		return op_error_create(OP_ERROR_INVALID,
				       "choose only one of --brief-format and --json");
	settings->format = format;
	return NULL;
}

static struct op_error *handle_option(void *state, int option, const char *value)
{
	struct count_settings *settings = state;

	switch (option) {
	case EVENTS:
		return op_vector_push(&settings->specs, value);
	case INTERVAL:
		return set_interval(settings, value);
	case BRIEF:
	case JSON:
		return set_format(settings, option == JSON ? COUNT_JSON : COUNT_BRIEF);
	case OUTPUT_FILE:
		settings->output_file = value;
		break;
	default:
		if (option < EVENTS)
			return set_mode(settings, option, value);
	}
	settings->separate_cpu |= option == SEPARATE_CPU;
	settings->separate_thread |= option == SEPARATE_THREAD;
	settings->verbose |= option == VERBOSE;
	return NULL;
}

struct op_error *count_settings_parse(struct count_settings *settings, int argc, char **argv)
{
	static const struct cli_syntax syntax = { .table = option_table,
						  .usage = "[OPTION...] [COMMAND [ARGUMENT...]]",
						  .takes_command = true,
						  .handle = handle_option };

	OP_TRY(cli_options_parse(&settings->options, &syntax, argc, argv, settings));

	enum count_mode mode = settings->mode;

	if (settings->options.question)
		return NULL;
	if (mode == COUNT_COMMAND && !settings->options.arguments[0])
		return op_error_create(
			OP_ERROR_INVALID,
			"name a command to count, or give --system-wide, --cpu-list, --process-list or --thread-list");
	if (settings->separate_cpu && !count_is_on_cpus(settings))
		return op_error_create(OP_ERROR_INVALID,
				       "--separate-cpu needs --system-wide or --cpu-list");
	if (settings->separate_thread && mode != COUNT_PROCESSES && mode != COUNT_THREADS)
		return op_error_create(OP_ERROR_INVALID,
				       "--separate-thread needs --process-list or --thread-list");
	return NULL;
}

void count_settings_deinit(struct count_settings *settings)
{
	op_vector_deinit(&settings->ids);
	op_vector_deinit(&settings->specs);
	cli_options_deinit(&settings->options);
}
