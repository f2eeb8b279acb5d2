// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/load/progress.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define WIPE "\r\033[K"
#define TICK_US 250000
#define NS_PER_US 1000
/* A line that wraps cannot be wiped. */
#define WIDTH 78

static char line[WIDTH + sizeof(WIPE "\r")];
static size_t line_size;
static size_t spinner_at;
static volatile sig_atomic_t ticks;
static int64_t first_step_ns;
static bool disabled;

static void put(const char *bytes, size_t size)
{
	int saved = errno;

	if (write(STDERR_FILENO, bytes, size) < 0)
		errno = saved;
}

static void tick(int signal_number OP_UNUSED)
{
	line[spinner_at] = "|/-\\"[ticks % 4];
	ticks = ticks % 4 + 1;
	put(line, line_size);
}

void pp_progress_begin(const char *doing, const char *subject)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	const char *terminal = getenv("TERM");

	if (disabled || !isatty(STDERR_FILENO) || !terminal || !strcmp(terminal, "dumb"))
		return;
	if (!first_step_ns)
		first_step_ns = op_clock_ns(CLOCK_MONOTONIC);
	op_buffer_printf(&text, "  %s ", doing);
	op_text_append_escaped(&text, op_file_base_name(subject));
	line_size =
		(size_t)snprintf(line, sizeof(line), WIPE "%.*s\r", WIDTH, op_buffer_text(&text));
	spinner_at = strlen(WIPE);

	int64_t wait_ns = first_step_ns + OP_NS_PER_SECOND - op_clock_ns(CLOCK_MONOTONIC);
	int64_t wait_us = OP_MIN(OP_MAX(wait_ns / NS_PER_US, 1), 999999);
	struct sigaction action = { .sa_handler = tick, .sa_flags = SA_RESTART };
	struct itimerval timer = { .it_value.tv_usec = (suseconds_t)wait_us,
				   .it_interval.tv_usec = TICK_US };

	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &timer, NULL);
}

void pp_progress_end(void)
{
	if (!line_size)
		return;
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	if (ticks)
		put(WIPE, strlen(WIPE));
	ticks = 0;
	line_size = 0;
}

void pp_progress_disable(void)
{
	disabled = true;
}
