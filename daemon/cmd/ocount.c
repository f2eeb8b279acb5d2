// SPDX-License-Identifier: GPL-2.0-or-later
/* ocount: counts events for a command, processes, threads, CPUs or the whole system. */
#include "daemon/cmd/ocount.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/launch.h"
#include "cli/message.h"
#include "cli/output_file.h"
#include "daemon/system/procfs.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/counters/objects.h"
#include "libop/counters/perf.h"

/* How often to look whether the processes or threads that are counted have ended. */
#define LIVENESS_INTERVAL_NS (50 * OP_NS_PER_MS)

struct meter {
	struct opscope_reservation *reservation;
	/* The index of the report's row that the meter adds to. */
	size_t row;
};

struct counting_run {
	struct count_settings settings;
	struct op_catalog *catalog;
	op_event_list events;
	OP_VECTOR(struct opscope_counter *) counters;
	OP_VECTOR(struct meter) meters;
	struct count_report report;
	struct cli_launch command;
	sigset_t signals;
	/* Its descriptor is -1 without --output-file. */
	struct cli_output_file output;
	int64_t reported_at;
	/* The command was ended by us, so its status says nothing. */
	bool cut_short;
};

static struct op_error *library_result(int result)
{
	if (!result)
		return NULL;
	return op_error_create(result == -ESRCH			     ? OP_ERROR_NOT_FOUND :
			       result == -EACCES || result == -EPERM ? OP_ERROR_PERMISSION :
								       OP_ERROR_SYSTEM,
			       "%s", opscope_last_error());
}

static struct op_error *add_default_event(struct counting_run *run)
{
	struct op_event event;

	OP_TRY(op_catalog_parse(run->catalog, op_catalog_cycles_name(run->catalog),
				OP_SPEC_COUNTING, &event));

	struct op_event tried = event;

	op_perf_drop_kernel_if_denied(&tried);
	if (!op_succeeds(op_perf_try(&tried, false)))
		OP_TRY(op_catalog_parse(run->catalog, OP_CLOCK_EVENT, OP_SPEC_COUNTING, &event));
	return op_vector_push(&run->events, event);
}

static struct op_error *choose_events(struct counting_run *run, bool *kernel_left_out)
{
	OP_TRY(op_catalog_create(NULL, &run->catalog));
	op_vector_for_each(specs, &run->settings.specs)
		OP_TRY(op_catalog_parse_list(run->catalog, *specs, OP_SPEC_COUNTING, &run->events));
	if (!run->events.count)
		OP_TRY(add_default_event(run));
	OP_TRY(op_events_check_distinct(run->events.items, run->events.count));
	OP_TRY(op_vector_reserve(&run->counters, run->events.count));
	op_vector_for_each(event, &run->events) {
		OP_AUTO_BUFFER struct op_buffer text = { 0 };

		/* The clocks count both modes whatever they are told. */
		if (op_perf_drop_kernel_if_denied(event) && !event->nanoseconds)
			*kernel_left_out = true;
		OP_TRY(op_perf_drop_absent_cores(run->catalog, event));
		OP_TRY(op_counter_for_event(event, &run->counters.items[run->counters.count]));
		run->counters.count++;
		for (size_t i = 0; run->settings.verbose && i < event->encoding_count; i++) {
			op_buffer_truncate(&text, 0);
			op_encoding_append_text(&text, &event->encodings[i]);
			cli_note("%s %s", event->name, op_buffer_text(&text));
		}
	}
	return NULL;
}

static struct op_error *find_row(struct count_report *report, const struct op_event *event, int id,
				 size_t *index)
{
	for (*index = id == COUNT_ALL ? 0 : report->rows.count; *index < report->rows.count;
	     ++*index)
		if (report->rows.items[*index].event == event)
			return NULL;
	return op_vector_push(&report->rows, (struct count_row){ .event = event, .id = id });
}

/* A PMU that only some of the chosen CPUs can use is left out on the others. */
static bool is_elsewhere(const struct counting_run *run, const struct opscope_counter *counter,
			 int cpu)
{
	if (cpu == OPSCOPE_ALL_CPUS || opscope_counter_usable_on(counter, cpu))
		return false;
	op_vector_for_each(other, &run->settings.ids)
		if (counter->monitor->pmu->cpus && opscope_counter_usable_on(counter, *other))
			return true;
	return false;
}

static struct op_error *reserve_all(struct counting_run *run, enum opscope_scope scope, int id,
				    unsigned int flags)
{
	bool separate = run->settings.separate_cpu || run->settings.separate_thread;

	for (size_t i = 0; i < run->events.count; i++) {
		struct opscope_counter *counter = run->counters.items[i];
		struct meter meter = { 0 };

		if (scope == OPSCOPE_SCOPE_SYSTEM && is_elsewhere(run, counter, id))
			continue;
		if (scope != OPSCOPE_SCOPE_SYSTEM && counter->monitor->pmu->system_only)
			return op_error_create(
				OP_ERROR_UNSUPPORTED,
				"the PMU %s cannot follow a process or a thread; count %s with --system-wide",
				counter->monitor->name, counter->name);
		OP_TRY(op_vector_reserve(&run->meters, run->meters.count + 1));
		OP_TRY(library_result(
			opscope_reserve(counter, NULL, scope, id, flags, &meter.reservation)));
		run->meters.items[run->meters.count++] = meter;
		OP_TRY(find_row(&run->report, &run->events.items[i], separate ? id : COUNT_ALL,
				&run->meters.items[run->meters.count - 1].row));
	}
	return NULL;
}

/* The kernel does not tell whether such a thread has inherited a counter. */
static void warn_of_new_threads(pid_t process, size_t count)
{
	if (count)
		cli_warn(
			"process %d kept starting threads while ocount attached, so up to %zu of them may be left out; for an exact count, pause it with 'kill -STOP' until counting has begun",
			process, count);
}

static struct op_error *reserve_process(struct counting_run *run, pid_t process)
{
	size_t first = run->meters.count, uncertain = 0;

	OP_TRY(reserve_all(run, OPSCOPE_SCOPE_PROCESS, process, OPSCOPE_RESERVE_CHILDREN));
	for (size_t i = first; i < run->meters.count; i++) {
		struct op_counting *counting =
			op_reservation_counting(run->meters.items[i].reservation);

		uncertain = OP_MAX(uncertain, op_counting_uncertain_threads(counting));
	}
	warn_of_new_threads(process, uncertain);
	return NULL;
}

static struct op_error *reserve_listed_threads(struct counting_run *run, pid_t process,
					       size_t *born)
{
	OP_SCOPED(op_vector_deinit) op_thread_ids threads = { 0 };
	OP_SCOPED(op_vector_deinit) op_thread_ids after = { 0 };

	OP_TRY(op_process_threads(process, &threads));
	if (!threads.count)
		return op_error_from_errno(ESRCH, "cannot count process %d", process);
	op_vector_for_each(thread, &threads) {
		struct op_error *error =
			reserve_all(run, OPSCOPE_SCOPE_THREAD, *thread, OPSCOPE_RESERVE_CHILDREN);

		if (error && error->kind != OP_ERROR_NOT_FOUND)
			return error;
		op_error_destroy(error);
	}
	OP_TRY(op_process_threads(process, &after));
	*born = op_threads_count_new(&threads, &after);
	return NULL;
}

/* Each thread's row includes the threads and processes that it goes on to start. */
static struct op_error *reserve_each_thread(struct counting_run *run, pid_t process)
{
	size_t meters = run->meters.count, rows = run->report.rows.count, born = 0;
	struct op_attach_tries tries = op_attach_tries_begin();

	do {
		while (run->meters.count > meters)
			opscope_reservation_unref(
				run->meters.items[--run->meters.count].reservation);
		run->report.rows.count = rows;
		OP_TRY(reserve_listed_threads(run, process, &born));
	} while (born && op_attach_tries_go_on(&tries));
	warn_of_new_threads(process, born);
	return run->meters.count > meters ?
		       NULL :
		       op_error_from_errno(ESRCH, "cannot count process %d", process);
}

/* A descendant may have gone, or be closed to us. A process that the user has named must not. */
static struct op_error *reserve_member(void *state, uint32_t tgid)
{
	struct counting_run *run = state;
	pid_t process = (pid_t)tgid;
	struct op_error *error = run->settings.separate_thread ? reserve_each_thread(run, process) :
								 reserve_process(run, process);

	if (!error || (error->kind != OP_ERROR_NOT_FOUND && error->kind != OP_ERROR_PERMISSION))
		return error;
	op_vector_for_each(named, &run->settings.ids)
		if (*named == process)
			return error;
	if (error->kind == OP_ERROR_PERMISSION)
		cli_warn(
			"the descendant %d is left out, since it is another user's or is protected; to include it, use sudo",
			process);
	op_error_destroy(error);
	return NULL;
}

static struct op_error *reserve_targets(struct counting_run *run)
{
	struct count_settings *settings = &run->settings;
	struct op_cpu_set online;

	if (settings->mode == COUNT_COMMAND)
		return reserve_all(run, OPSCOPE_SCOPE_THREAD, run->command.pid,
				   OPSCOPE_RESERVE_CHILDREN | OPSCOPE_RESERVE_START_ON_EXEC);
	if (settings->mode == COUNT_PROCESSES)
		return procfs_each_descendant((const uint32_t *)settings->ids.items,
					      settings->ids.count, reserve_member, run);
	if (settings->mode == COUNT_SYSTEM && !settings->separate_cpu)
		return reserve_all(run, OPSCOPE_SCOPE_SYSTEM, OPSCOPE_ALL_CPUS, 0);
	if (settings->mode == COUNT_SYSTEM) {
		OP_TRY(op_cpu_set_online(&online));
		op_cpu_set_for_each(cpu, &online)
			OP_TRY(op_vector_push(&settings->ids, cpu));
	}
	op_vector_for_each(id, &settings->ids) {
		if (count_is_on_cpus(&run->settings))
			OP_TRY(reserve_all(run, OPSCOPE_SCOPE_SYSTEM, *id, 0));
		else
			OP_TRY(reserve_all(run, OPSCOPE_SCOPE_THREAD, *id, 0));
	}
	return NULL;
}

static struct op_error *name_subject(struct counting_run *run)
{
	static const char *const nouns[][2] = { [COUNT_CPUS] = { "CPU", "CPUs" },
						[COUNT_PROCESSES] = { "process", "processes" },
						[COUNT_THREADS] = { "thread", "threads" } };
	const struct count_settings *settings = &run->settings;
	const op_thread_ids *ids = &settings->ids;
	struct op_buffer *subject = &run->report.subject;

	if (settings->mode == COUNT_COMMAND) {
		op_buffer_append_text(subject, settings->options.arguments[0]);
	} else if (settings->mode == COUNT_SYSTEM) {
		op_buffer_append_text(subject, "the whole system");
	} else {
		op_buffer_append_text(subject, nouns[settings->mode][ids->count > 1]);
		for (size_t i = 0; i < ids->count; i++)
			op_buffer_printf(subject, "%c%d", i ? ',' : ' ', ids->items[i]);
	}
	run->report.settings = settings;
	return op_buffer_check(subject);
}

static struct op_error *report(struct counting_run *run)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	const char *file = run->settings.output_file;
	int64_t now = op_clock_ns(CLOCK_MONOTONIC);

	run->report.elapsed_ns = now - run->reported_at;
	run->report.wall_ns = op_clock_ns(CLOCK_REALTIME);
	run->reported_at = now;
	op_vector_for_each(row, &run->report.rows)
		row->sum = (struct op_count_sum){ 0 };
	op_vector_for_each(meter, &run->meters)
		OP_TRY(op_counting_add_change(op_reservation_counting(meter->reservation),
					      &run->report.rows.items[meter->row].sum));
	op_vector_for_each(row, &run->report.rows)
		row->reading = op_count_sum_reading(&row->sum);
	count_report_write(&run->report, &text);
	OP_TRY(op_buffer_check(&text));
	if (!file)
		return op_file_write_fd(STDOUT_FILENO, "the output", text.bytes, text.size);
	OP_TRY(op_file_write_fd(run->output.fd, file, text.bytes, text.size));
	/* The first report replaces an older file, so that later intervals can be watched. */
	return cli_output_file_commit(&run->output);
}

static bool is_running(pid_t thread)
{
	OP_AUTO_BUFFER struct op_buffer stat = { 0 };
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/stat", thread);
	if (!op_succeeds(op_file_read_value(AT_FDCWD, path, &stat)))
		return false;

	const char *name_end = strrchr(op_buffer_text(&stat), ')');

	return name_end && strncmp(name_end, ") Z", 3) != 0 && strncmp(name_end, ") X", 3) != 0;
}

/* A process whose first thread has ended looks like a zombie, and may still have others. */
static bool any_target_runs(const struct counting_run *run)
{
	OP_SCOPED(op_vector_deinit) op_thread_ids threads = { 0 };

	op_vector_for_each(id, &run->settings.ids)
		if (is_running(*id) ||
		    (run->settings.mode == COUNT_PROCESSES &&
		     op_succeeds(op_process_threads(*id, &threads)) && threads.count > 1))
			return true;
	return false;
}

/* Returns false, sooner, when counting is over. */
static bool wait_until(struct counting_run *run, int64_t deadline)
{
	bool has_command = run->command.name;
	bool watches_tasks = !has_command && !count_is_on_cpus(&run->settings);

	for (;;) {
		int64_t left = deadline - op_clock_ns(CLOCK_MONOTONIC);
		int64_t pause =
			OP_MIN(left, watches_tasks ? LIVENESS_INTERVAL_NS : OP_NS_PER_SECOND);
		struct timespec timeout = op_ns_timespec(OP_MAX(pause, 0));
		siginfo_t info;
		int signal = sigtimedwait(&run->signals, &info, &timeout);
		bool asks_to_stop = signal > 0 && signal != SIGCHLD && signal != SIGPIPE;

		/* A terminal's signal has reached the command as well. */
		if (asks_to_stop && has_command && info.si_code != SI_KERNEL)
			kill(run->command.pid, signal);
		if (has_command ? cli_launch_reap(&run->command, false) :
				  asks_to_stop || (watches_tasks && !any_target_runs(run)))
			return false;
		if (left <= 0)
			return true;
	}
}

static struct op_error *count_to_the_end(struct counting_run *run)
{
	int64_t interval = (int64_t)run->settings.interval_ms * OP_NS_PER_MS;
	int64_t deadline = interval ? run->reported_at + interval : INT64_MAX;

	for (uint64_t reports = 1; wait_until(run, deadline); reports++) {
		OP_TRY(report(run));
		if (reports == run->settings.interval_count) {
			run->cut_short = true;
			return NULL;
		}
		/* After a stall, keep to the grid without a burst of empty intervals. */
		if (interval)
			deadline += ((run->reported_at - deadline) / interval + 1) * interval;
	}
	op_vector_for_each(meter, &run->meters)
		OP_TRY(library_result(opscope_reservation_stop(meter->reservation)));
	return report(run);
}

static void note_partial_events(const struct counting_run *run)
{
	op_vector_for_each(event, &run->events) {
		OP_AUTO_BUFFER struct op_buffer note = { 0 };

		if (!event->partial)
			continue;
		op_event_append_partial_note(&note, event);
		cli_note("%s", op_buffer_text(&note));
	}
}

static struct op_error *count(struct counting_run *run)
{
	static const int awaited[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD, SIGPIPE };
	const char **words = run->settings.options.arguments;
	bool kernel_left_out = false;
	sigset_t original;

	OP_TRY(choose_events(run, &kernel_left_out));
	OP_TRY(name_subject(run));
	sigemptyset(&run->signals);
	for (size_t i = 0; i < OP_COUNT_OF(awaited); i++)
		sigaddset(&run->signals, awaited[i]);
	sigprocmask(SIG_BLOCK, &run->signals, &original);
	if (words[0])
		OP_TRY(cli_launch_prepare(&run->command, words, &original));
	OP_TRY(reserve_targets(run));
	if (run->settings.output_file)
		OP_TRY(cli_output_file_open(&run->output, run->settings.output_file, DEFFILEMODE));
	if (kernel_left_out)
		cli_note(
			"counting user mode only, as kernel.perf_event_paranoid is %d; sudo includes the kernel",
			op_perf_paranoid());
	note_partial_events(run);
	run->reported_at = op_clock_ns(CLOCK_MONOTONIC);
	if (run->settings.mode != COUNT_COMMAND)
		op_vector_for_each(meter, &run->meters)
			OP_TRY(library_result(opscope_reservation_start(meter->reservation)));
	if (words[0])
		OP_TRY(cli_launch_release(&run->command));
	else if (!run->settings.interval_count)
		cli_note("counting; press Ctrl-C, or run 'kill -INT %d', to stop", getpid());

	struct op_error *error = count_to_the_end(run);

	if (run->cut_short && run->command.pid)
		kill(run->command.pid, SIGTERM);
	/* The command is waited for even after a failure, but must not make ocount unkillable. */
	if (run->command.pid)
		sigprocmask(SIG_SETMASK, &original, NULL);
	cli_launch_reap(&run->command, true);
	return error;
}

static void run_deinit(struct counting_run *run)
{
	cli_launch_deinit(&run->command);
	cli_output_file_deinit(&run->output);
	op_vector_for_each(meter, &run->meters)
		opscope_reservation_unref(meter->reservation);
	op_vector_for_each(counter, &run->counters)
		opscope_counter_unref(*counter);
	op_vector_deinit(&run->meters);
	op_vector_deinit(&run->counters);
	op_vector_deinit(&run->events);
	op_vector_deinit(&run->report.rows);
	op_buffer_deinit(&run->report.subject);
	op_catalog_destroy(run->catalog);
	count_settings_deinit(&run->settings);
}

int main(int argc, char **argv)
{
	OP_SCOPED(run_deinit) struct counting_run run = { .output = CLI_OUTPUT_FILE_INIT };
	struct op_error *error = count_settings_parse(&run.settings, argc, argv);

	if (!error && !cli_options_answer(&run.settings.options))
		error = count(&run);
	if (!error && run.output.fd >= 0 && close(op_steal_fd(&run.output.fd)) < 0)
		error = op_error_from_errno(errno, "cannot write %s", run.settings.output_file);

	int status = run.cut_short ? 0 : run.command.status;
	int failure = cli_finish(error, status ? status : CLI_OWN_FAILURE);

	return failure ? failure : status;
}
