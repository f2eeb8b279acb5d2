/* SPDX-License-Identifier: GPL-2.0-or-later */
/* ocount: ocount_options.c reads what to count, ocount.c counts, and ocount_report.c shows it. */
#ifndef OP_DAEMON_CMD_OCOUNT_H
#define OP_DAEMON_CMD_OCOUNT_H

#include "cli/options.h"
#include "libop/counters/counting.h"
#include "libop/events/catalog.h"

enum count_mode {
	COUNT_COMMAND,
	COUNT_SYSTEM,
	COUNT_CPUS,
	COUNT_PROCESSES,
	COUNT_THREADS
};
enum count_format {
	COUNT_TABLE,
	COUNT_BRIEF,
	COUNT_JSON
};

struct count_settings {
	struct cli_options options;
	enum count_mode mode;
	/* The CPUs, processes or threads, each once. */
	op_thread_ids ids;
	OP_VECTOR(const char *) specs;
	bool separate_cpu;
	bool separate_thread;
	/* 0 for one report at the end, and for no limit. */
	uint64_t interval_ms;
	uint64_t interval_count;
	enum count_format format;
	const char *output_file;
	bool verbose;
};

/* `settings` starts as zeros, and needs count_settings_deinit() even after a failure. */
OP_MUST_CHECK struct op_error *count_settings_parse(struct count_settings *settings, int argc,
						    char **argv);
void count_settings_deinit(struct count_settings *settings);

static inline bool count_is_on_cpus(const struct count_settings *settings)
{
	return settings->mode == COUNT_SYSTEM || settings->mode == COUNT_CPUS;
}

#define COUNT_ALL (-1)

struct count_row {
	const struct op_event *event;
	/* The CPU or thread, if each is shown, or COUNT_ALL. Rows with one id are adjacent. */
	int id;
	struct op_count_sum sum;
	struct opscope_reading reading;
};

struct count_report {
	const struct count_settings *settings;
	/* What was counted, in words. */
	struct op_buffer subject;
	OP_VECTOR(struct count_row) rows;
	int64_t elapsed_ns;
	/* When the interval ended, since the epoch. */
	int64_t wall_ns;
};

void count_report_write(const struct count_report *report, struct op_buffer *out);

#endif
