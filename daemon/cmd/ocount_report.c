// SPDX-License-Identifier: GPL-2.0-or-later
/* One report of counts: as OProfile's table, as its brief CSV, or as a line of JSON. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/quote.h"
#include "daemon/cmd/ocount.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"

#define COLUMN_WIDTH 25
#define CYCLES "cycles CPU_CYCLES CPU_CLK_UNHALTED cpu_clk_unhalted CYCLES PM_CYC PM_RUN_CYC"
#define INSTRUCTIONS "instructions INST_RETIRED RETIRED_INSTRUCTIONS PM_RUN_INST_CMPL"
#define CPU_TIME "task-clock CPU_CLOCK"

/* A figure is one event over another. Each side lists the names that will do. */
static const struct figure {
	const char *key;
	const char *words;
	const char *above;
	/* NULL for the time that has passed. */
	const char *below;
	double factor;
} figures[] = {
	{ "instructions_per_cycle", "instructions per cycle", INSTRUCTIONS, CYCLES, 1 },
	{ "branch_miss_percent", "% of branches mispredicted",
	  "branch-misses BR_MIS_PRED BR_MISS_PRED_RETIRED RETIRED_MISPREDICTED_BRANCH_INSTRUCTIONS",
	  "branches BR_PRED BR_INST_RETIRED RETIRED_BRANCH_INSTRUCTIONS", 100 },
	{ "cache_miss_percent", "% of cache references missed", "cache-misses LLC_MISSES",
	  "cache-references LLC_REFS", 100 },
	{ "l1d_miss_percent", "% of level 1 data accesses missed",
	  "L1-dcache-load-misses L1D_CACHE_REFILL", "L1-dcache-loads L1D_CACHE", 100 },
	{ "gigahertz", "GHz", CYCLES, CPU_TIME, 1 },
	{ "faults_per_cpu_second", "page faults per CPU second", "page-faults", CPU_TIME, 1e9 },
	{ "cpus_used", "CPUs used", CPU_TIME, NULL, 1 },
};

/* The rows of one CPU, one thread, or the whole. */
struct section {
	const struct count_report *report;
	const struct count_row *rows, *end;
};

static bool is_among(const char *name, const char *names)
{
	size_t length = strlen(name);

	for (const char *at = names; (at = strstr(at, name)); at++)
		if ((at == names || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
			return true;
	return false;
}

/* A mask may make it count something else, and a count from some cores only is no whole. */
static bool stands_for(const struct count_row *row, const char *names)
{
	return is_among(row->event->name, names) && !row->event->mask_given &&
	       !row->event->partial && row->reading.running_ns;
}

/* The clocks count all modes whatever they are told; other events must agree in theirs. */
static bool are_comparable(const struct op_event *a, const struct op_event *b)
{
	if (b->nanoseconds)
		return a->kind != OP_EVENT_HARDWARE || (a->kernel && a->user);
	return a->kernel == b->kernel && a->user == b->user;
}

static bool derive(const struct section *section, const struct figure *figure, double *value)
{
	/* On a CPU, the clocks count idle time too. */
	if (count_is_on_cpus(section->report->settings) &&
	    (!figure->below || strcmp(figure->below, CPU_TIME) == 0))
		return false;
	for (const struct count_row *above = section->rows; above < section->end; above++) {
		double divisor = figure->below ? 0 : (double)section->report->elapsed_ns;

		if (!stands_for(above, figure->above))
			continue;
		for (const struct count_row *below = section->rows;
		     figure->below && below < section->end && divisor <= 0; below++)
			if (stands_for(below, figure->below) &&
			    are_comparable(above->event, below->event))
				divisor = (double)below->reading.value;
		if (divisor > 0) {
			*value = figure->factor * (double)above->reading.value / divisor;
			return true;
		}
	}
	return false;
}

/* A task that did not run needed no counter, and its 0 is true. */
static bool was_counted(const struct count_row *row)
{
	return row->reading.running_ns || !row->reading.enabled_ns;
}

static double percent_counted(const struct opscope_reading *reading)
{
	if (!reading->enabled_ns)
		return 100;
	return 100.0 * (double)reading->running_ns / (double)reading->enabled_ns;
}

/* EVENT[:mask[:kernel:user]], with the fields that the user gave. */
static void append_label(struct op_buffer *label, const struct op_event *event)
{
	bool levels = event->levels_given || !event->user;

	op_buffer_append_text(label, event->name);
	if (event->mask_by_name && (levels || event->mask_given))
		op_buffer_printf(label, ":%s", event->mask_name);
	else if (levels || event->mask_given)
		op_buffer_printf(label, ":%#" PRIx64, event->mask);
	if (levels)
		op_buffer_printf(label, ":%d:%d", event->kernel, event->user);
}

static void append_count(struct op_buffer *out, const struct count_row *row)
{
	if (row->event->scale < 1 || row->event->scale > 1)
		op_buffer_printf(out, "%.6f", (double)row->reading.value * row->event->scale);
	else
		op_buffer_printf(out, "%" PRIu64, row->reading.value);
}

static void append_grouped(struct op_buffer *out, const char *number)
{
	for (size_t digits = strspn(number, "0123456789"); digits > 0; digits--)
		op_buffer_printf(out, "%c%s", *number++, digits > 1 && digits % 3 == 1 ? "," : "");
	op_buffer_append_text(out, number);
}

/* Pads what was written since `start` to a column's width, with at least one space. */
static void pad(struct op_buffer *out, size_t start, size_t width)
{
	size_t written = out->size - start;

	op_buffer_printf(out, "%*s", written < width ? (int)(width - written) : 1, "");
}

static const char *id_word(const struct count_report *report)
{
	return report->settings->separate_cpu ? "cpu" : "thread";
}

static void write_table_row(struct op_buffer *out, const struct count_report *report,
			    const struct count_row *row, size_t label_width)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	op_buffer_append_text(out, "\t");

	size_t start = out->size;

	append_label(&text, row->event);
	op_text_append_escaped(out, op_buffer_text(&text));
	pad(out, start, label_width);
	if (row->id != COUNT_ALL)
		op_buffer_printf(out, "%-*d", report->settings->separate_cpu ? 8 : 12, row->id);
	start = out->size;
	op_buffer_truncate(&text, 0);
	append_count(&text, row);
	if (!was_counted(row)) {
		op_buffer_append_text(out, "not counted");
	} else {
		append_grouped(out, op_buffer_text(&text));
		if (*row->event->unit && !row->event->nanoseconds) {
			op_buffer_append_text(out, " ");
			op_text_append_escaped(out, row->event->unit);
		}
	}
	pad(out, start, COLUMN_WIDTH);
	op_buffer_printf(out, "%.2f\n", percent_counted(&row->reading));
}

static void start_json_object(struct op_buffer *out, const struct count_report *report, int id)
{
	op_buffer_append_text(out, op_text_ends_with(op_buffer_text(out), "[") ? "{" : ",{");
	if (id != COUNT_ALL)
		op_buffer_printf(out, "\"%s\":%d,", id_word(report), id);
}

/* Writes each section's figures, for the table or for JSON. */
static void write_figures(struct op_buffer *out, const struct count_report *report)
{
	const struct count_row *last = report->rows.items + report->rows.count;
	struct section section = { report, report->rows.items, report->rows.items };
	const char *heading = "\nDerived figures:\n";
	double value;

	for (; section.rows < last; section.rows = section.end) {
		int id = section.rows->id;

		while (section.end < last && section.end->id == id)
			section.end++;
		for (size_t i = 0; i < OP_COUNT_OF(figures); i++) {
			if (!derive(&section, &figures[i], &value))
				continue;
			if (report->settings->format == COUNT_JSON) {
				start_json_object(out, report, id);
				op_buffer_printf(out, "\"name\":\"%s\",\"value\":%.6g}",
						 figures[i].key, value);
				continue;
			}
			op_buffer_printf(out, "%s\t%.2f %s", heading, value, figures[i].words);
			if (id != COUNT_ALL)
				op_buffer_printf(out, " (%s %d)", id_word(report), id);
			op_buffer_append_text(out, "\n");
			heading = "";
		}
	}
}

static void write_table(const struct count_report *report, struct op_buffer *out)
{
	OP_AUTO_BUFFER struct op_buffer label = { 0 };
	const struct count_settings *settings = report->settings;
	size_t width = COLUMN_WIDTH;
	bool scaled = false;

	op_vector_for_each(row, &report->rows) {
		op_buffer_truncate(&label, 0);
		append_label(&label, row->event);
		width = OP_MAX(width, label.size + 2);
		scaled |= row->reading.value != row->reading.raw;
	}
	if (settings->interval_ms)
		op_buffer_printf(out, "\nCurrent time (seconds since epoch): %" PRId64,
				 report->wall_ns / OP_NS_PER_SECOND);
	op_buffer_printf(out, "\nEvents were actively counted for %" PRId64 " nanoseconds.\n",
			 report->elapsed_ns);
	op_buffer_printf(out, "Event counts (%s) for ", scaled ? "scaled" : "actual");
	op_text_append_escaped(out, op_buffer_text(&report->subject));
	op_buffer_printf(out, ":\n\t%-*s%s%-*s%% time counted\n", (int)width, "Event",
			 settings->separate_cpu	   ? "CPU     " :
			 settings->separate_thread ? "Thread      " :
						     "",
			 COLUMN_WIDTH, "Count");
	op_vector_for_each(row, &report->rows)
		write_table_row(out, report, row, width);
	write_figures(out, report);
}

static void write_brief(const struct count_report *report, struct op_buffer *out)
{
	if (report->settings->interval_ms)
		op_buffer_printf(out, "timestamp,%" PRId64 "\n",
				 report->wall_ns / OP_NS_PER_SECOND);
	op_vector_for_each(row, &report->rows) {
		OP_AUTO_BUFFER struct op_buffer label = { 0 };

		if (row->id != COUNT_ALL)
			op_buffer_printf(out, "%d,", row->id);
		append_label(&label, row->event);
		cli_quote_csv(out, op_buffer_text(&label));
		op_buffer_append_text(out, ",");
		if (was_counted(row))
			append_count(out, row);
		op_buffer_printf(out, ",%.2f\n", percent_counted(&row->reading));
	}
}

static void write_json_row(struct op_buffer *out, const struct count_report *report,
			   const struct count_row *row)
{
	const struct opscope_reading *reading = &row->reading;
	const struct op_event *event = row->event;

	start_json_object(out, report, row->id);
	op_buffer_append_text(out, "\"event\":");
	cli_quote_json(out, event->name);
	op_buffer_printf(out, ",\"mask\":%" PRIu64, event->mask);
	if (event->mask_name) {
		op_buffer_append_text(out, ",\"mask_name\":");
		cli_quote_json(out, event->mask_name);
	}
	op_buffer_printf(out,
			 ",\"kernel\":%s,\"user\":%s,\"count\":", event->kernel ? "true" : "false",
			 event->user ? "true" : "false");
	if (!was_counted(row))
		op_buffer_append_text(out, "null");
	else
		append_count(out, row);
	if (event->partial) {
		struct op_cpu_set cpus;

		op_event_cpus(event, &cpus);
		op_buffer_append_text(out, ",\"only_cpus\":\"");
		op_cpu_set_append_text(out, &cpus);
		op_buffer_append_text(out, "\"");
	}
	op_buffer_append_text(out, ",\"unit\":");
	cli_quote_json(out, event->unit);
	op_buffer_printf(out,
			 ",\"raw\":%" PRIu64 ",\"enabled_ns\":%" PRIu64 ",\"running_ns\":%" PRIu64
			 ",\"percent\":%.2f}",
			 reading->raw, reading->enabled_ns, reading->running_ns,
			 percent_counted(reading));
}

static void write_json(const struct count_report *report, struct op_buffer *out)
{
	op_buffer_append_text(out, "{\"subject\":");
	cli_quote_json(out, op_buffer_text(&report->subject));
	op_buffer_printf(out, ",\"timestamp\":%.3f,\"elapsed_ns\":%" PRId64 ",\"counts\":[",
			 (double)report->wall_ns / OP_NS_PER_SECOND, report->elapsed_ns);
	op_vector_for_each(row, &report->rows)
		write_json_row(out, report, row);
	op_buffer_append_text(out, "],\"derived\":[");
	write_figures(out, report);
	op_buffer_append_text(out, "]}\n");
}

void count_report_write(const struct count_report *report, struct op_buffer *out)
{
	if (report->settings->format == COUNT_JSON)
		write_json(report, out);
	else if (report->settings->format == COUNT_BRIEF)
		write_brief(report, out);
	else
		write_table(report, out);
}
