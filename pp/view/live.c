// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * opreport --live. On a terminal it takes the whole screen and reads single keys. The terminal is
 * given back on any exit, and while the program is stopped.
 */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "libop/store/layout.h"
#include "libop/store/loss.h"
#include "pp/load/inputs.h"
#include "pp/load/session.h"
#include "pp/view/own_recorder.h"
#include "pp/view/views.h"

/* Loads are this many times their own duration apart, so that they hardly show in the profile. */
#define PAUSE_PER_LOAD 10
/* A recorder commits each second in which it has samples. */
#define STALE_NS (5 * OP_NS_PER_SECOND)
#define PIPED_ROWS 20

enum {
	KEY_TIMEOUT = -1,
	/* The window has another size, or the program was continued. */
	KEY_REDRAW = -2,
};

struct live {
	const struct pp_live_options *options;
	bool on_screen;
	bool by_image;
	bool paused;
	/* The model, or else the error that says why there is none. */
	struct pp_model *model;
	struct op_error *absence;
	int64_t next_load_ns;
	struct pp_own_recorder recorder;
};

/* The alternate screen, no cursor and no wrapping. */
#define TAKE "\033[?1049h\033[?25l\033[?7l"
#define RELEASE "\033[?7h\033[?25h\033[?1049l"
#define CLEAR "\033[H\033[J"
#define USUAL_LINES 24

static struct termios original;
static bool has_keys;
static volatile sig_atomic_t taken;

/* Takes the screen or gives it back. Signal handlers call this too. */
static void set_taken(bool wanted)
{
	const char *codes = wanted ? TAKE : RELEASE;
	struct termios mode = original;

	taken = wanted;
	if (wanted) {
		mode.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
		mode.c_cc[VMIN] = 1;
		mode.c_cc[VTIME] = 0;
	}
	if (has_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, &mode);
	if (write(STDOUT_FILENO, codes, strlen(codes)) < 0)
		taken = false;
}

/* Lets the signal have its usual effect on a restored terminal, and goes on if that was a stop. */
static void pass_on(int number)
{
	struct sigaction usual = { .sa_handler = SIG_DFL }, ours;
	bool was_taken = taken;
	int saved = errno;

	if (was_taken)
		set_taken(false);
	sigaction(number, &usual, &ours);
	raise(number);
	sigaction(number, &ours, NULL);
	if (was_taken)
		set_taken(true);
	errno = saved;
}

static void interrupt_wait(OP_UNUSED int number)
{
}

static void terminal_take(void)
{
	static const int passed[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP };
	/* A frame that arrives in one piece does not flicker. */
	static char frame[1 << 16];

	has_keys = tcgetattr(STDIN_FILENO, &original) == 0;
	for (size_t i = 0; i < OP_COUNT_OF(passed); i++)
		sigaction(passed[i],
			  &(struct sigaction){ .sa_handler = pass_on,
					       .sa_flags = SA_NODEFER | SA_RESTART },
			  NULL);
	sigaction(SIGWINCH,
		  &(struct sigaction){ .sa_handler = interrupt_wait, .sa_flags = SA_RESTART },
		  NULL);
	setvbuf(stdout, frame, _IOFBF, sizeof(frame));
	set_taken(true);
}

static size_t terminal_lines(void)
{
	struct winsize size;

	return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row ? size.ws_row :
									     USUAL_LINES;
}

static int terminal_wait_for_key(int milliseconds)
{
	struct pollfd keys = { has_keys ? STDIN_FILENO : -1, POLLIN, 0 };
	int ready = poll(&keys, 1, milliseconds);
	unsigned char key;

	if (ready <= 0)
		return ready ? KEY_REDRAW : KEY_TIMEOUT;
	return read(STDIN_FILENO, &key, 1) == 1 ? key : 'q';
}

static void live_deinit(struct live *live)
{
	if (taken) {
		fflush(stdout);
		set_taken(false);
	}
	pp_model_destroy(live->model);
	op_error_destroy(live->absence);
	pp_own_recorder_deinit(&live->recorder);
}

static bool is_recording(const struct pp_sessions *sessions)
{
	op_vector_for_each(session, &sessions->all) {
		if (session->profile->recording)
			return true;
	}
	return false;
}

static struct op_error *require_recording(const struct pp_live_options *options)
{
	OP_SCOPED(pp_sessions_deinit) struct pp_sessions sessions = { 0 };

	OP_TRY(pp_sessions_load(&sessions, options->query, options->spec));
	if (is_recording(&sessions))
		return pp_inputs_add_sessions(&sessions);
	return op_error_create(
		OP_ERROR_NOT_FOUND,
		"%s is not being recorded; run 'opcontrol --start', name another directory with --session-dir, or leave out --live",
		pp_session_label(sessions.all.items));
}

/* A finished session in the working directory must not hide the daemon's recording. */
static struct op_error *find_recording(struct live *live)
{
	const struct pp_live_options *options = live->options;
	bool is_named = options->query->session_dir ||
			options->spec->terms[PP_TAG_SESSION].values.count ||
			options->spec->terms[PP_TAG_ARCHIVE].values.count;

	if (!options->query->session_dir) {
		if (op_succeeds(require_recording(options)))
			return NULL;
		options->query->session_dir = OP_SYSTEM_SESSION_DIR;
	}

	struct op_error *error = require_recording(options);

	if (!error || is_named)
		return error ? op_error_prefix(error, PP_LIVE_NEEDS_RECORDER) : NULL;
	op_error_destroy(error);
	OP_TRY(pp_own_recorder_start(&live->recorder, PP_LIVE_MOST_SECONDS));
	options->query->session_dir = live->recorder.directory;
	return require_recording(options);
}

/* What matches nothing now, or was reset, may be there a second later. */
static struct op_error *load(struct live *live)
{
	int64_t start_ns = op_clock_ns(CLOCK_MONOTONIC);

	pp_model_destroy(op_steal(live->model));
	op_error_destroy(live->absence);
	pp_spec_forget_matches(live->options->spec);
	live->absence =
		pp_model_load(live->options->query, live->options->spec, NULL, &live->model);
	live->next_load_ns =
		start_ns + OP_MAX(OP_NS_PER_SECOND,
				  PAUSE_PER_LOAD * (op_clock_ns(CLOCK_MONOTONIC) - start_ns));
	return live->absence && live->absence->kind != OP_ERROR_NOT_FOUND ?
		       op_steal(live->absence) :
		       NULL;
}

static void describe_window(const struct live *live, struct pp_line *line)
{
	const struct pp_session *session = live->model->sessions.all.items;
	int64_t end_ns = pp_recorded_span(session->profile).end_ns;
	int64_t age_ns = op_clock_ns(CLOCK_REALTIME) - end_ns;
	uint64_t samples = 0, lost = 0;

	op_vector_for_each(column, &live->model->columns)
		samples += column->total.samples;
	op_vector_for_each(loss, &session->profile->losses)
		lost += strcmp(loss->cause, OP_LOSS_FILTERED) != 0 ? loss->samples : 0;
	pp_line_printf(line,
		       "Last %" PRId64 " s up to %s: %" PRIu64 " samples, %" PRIu64 " lost, in ",
		       live->options->query->filter.last_ns / OP_NS_PER_SECOND,
		       op_time_text(end_ns, localtime_r, "%T").text, samples, lost);
	pp_line_name(line, live->recorder.subject ?: session->directory);
	if (live->paused)
		pp_line_printf(line, " (paused)");
	else if (!is_recording(&live->model->sessions))
		pp_line_printf(line, " (stopped)");
	else if (age_ns > STALE_NS)
		pp_line_printf(line, " (nothing new for %" PRId64 " s)", age_ns / OP_NS_PER_SECOND);
}

static struct op_error *print_report(const struct live *live)
{
	OP_AUTO(pp_report_destroy) struct pp_report *report = NULL;
	OP_SCOPED(pp_line_deinit) struct pp_line preamble = { 0 };
	const struct pp_style *style = &live->options->style;
	enum pp_grouping grouping = PP_BY_SYMBOL;

	if (live->by_image)
		grouping = live->model->keys.count ? PP_BY_GROUP : PP_BY_IMAGE;
	OP_TRY(pp_report_create(live->model, grouping, false, &report));
	pp_report_apply_threshold(report, live->options->threshold);
	pp_report_sort(report, live->options->order);
	if (style->header)
		pp_preamble_append(live->model, "", &preamble);

	/* The window's line, the table's titles and the keys. */
	size_t used = grouping == PP_BY_IMAGE ? 5 : 3;

	for (const char *next = op_buffer_text(&preamble.text); *next; next++)
		used += *next == '\n';

	size_t room = live->on_screen ? OP_MAX(terminal_lines(), used + 1) - used : PIPED_ROWS;

	report->rows.all.count = OP_MIN(report->rows.all.count, room);
	op_vector_for_each(row, &report->rows.all)
		(*row)->below[PP_PARTS].all.count = 0;
	return grouping == PP_BY_IMAGE ? pp_view_images(report, style) :
					 pp_view_symbols(report, style);
}

static struct op_error *draw(const struct live *live)
{
	OP_SCOPED(pp_line_deinit) struct pp_line line = { 0 };
	const char *summary = live->options->query->layout.keys.count ? "groups" : "applications";

	pp_output_measure(&live->options->output);
	if (live->on_screen)
		fputs(CLEAR, stdout);
	if (live->model) {
		describe_window(live, &line);
	} else if (live->recorder.subject && !pp_spec_chooses_samples(live->options->spec)) {
		pp_line_printf(&line, "Waiting for the first samples of %s",
			       live->recorder.subject);
	} else {
		pp_line_printf(&line, "Waiting: ");
		pp_line_name(&line, live->absence->message);
	}
	pp_line_end(&line);
	pp_line_flush(&line);
	if (live->model)
		OP_TRY(print_report(live));
	if (live->on_screen)
		printf("q quit   space %s   a %s   + - longer or shorter window",
		       live->paused ? "go on" : "pause", live->by_image ? "symbols" : summary);
	else
		putchar('\n');
	fflush(stdout);
	return op_buffer_check(&line.text);
}

static void resize_window(struct live *live, bool longer)
{
	int64_t *last_ns = &live->options->query->filter.last_ns;
	int64_t seconds = *last_ns / OP_NS_PER_SECOND;

	seconds = longer ? OP_MIN(2 * seconds, PP_LIVE_MOST_SECONDS) : OP_MAX(seconds / 2, 1);
	*last_ns = seconds * OP_NS_PER_SECOND;
	live->next_load_ns = 0;
	live->paused = false;
}

/* Returns false when the user quits. */
static bool await_change(struct live *live)
{
	int64_t left_ns = OP_MAX(live->next_load_ns - op_clock_ns(CLOCK_MONOTONIC), 0);
	int key = terminal_wait_for_key(live->paused ? -1 : (int)(left_ns / OP_NS_PER_MS) + 1);

	if (key == ' ')
		live->paused = !live->paused;
	else if (key == 'a')
		live->by_image = !live->by_image;
	else if (key == '+' || key == '=' || key == '-')
		resize_window(live, key != '-');
	return key != 'q';
}

static bool has_ended(struct live *live)
{
	if (ferror(stdout))
		return true;
	if (live->on_screen)
		return false;
	return live->model ? !is_recording(&live->model->sessions) :
			     !op_succeeds(require_recording(live->options));
}

struct op_error *pp_view_live(const struct pp_live_options *options)
{
	OP_SCOPED(live_deinit)
	struct live live = { .options = options, .by_image = options->starts_with_groups };
	struct pp_output output = options->output;

	options->query->verbosity.quiet = options->query->live = true;
	output.no_pager = output.streams = true;
	OP_TRY(find_recording(&live));
	OP_TRY(pp_output_begin(&output));
	live.on_screen = pp_output_is_terminal();
	if (live.on_screen)
		terminal_take();
	do {
		if (!live.paused && op_clock_ns(CLOCK_MONOTONIC) >= live.next_load_ns)
			OP_TRY(load(&live));
		OP_TRY(draw(&live));
	} while (!has_ended(&live) && await_change(&live));
	return NULL;
}
