// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/view/terminal.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "libop/base/macros.h"

/* The other screen, no cursor and no wrapping. */
#define TAKE "\033[?1049h\033[?25l\033[?7l"
#define RELEASE "\033[?7h\033[?25h\033[?1049l"
#define CLEAR "\033[H\033[J"
#define USUAL_LINES 24

static struct termios original;
static bool has_keys;
static volatile sig_atomic_t taken;

/* Signal handlers call this too. */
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

void pp_terminal_take(void)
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

void pp_terminal_release(void)
{
	fflush(stdout);
	if (taken)
		set_taken(false);
}

size_t pp_terminal_lines(void)
{
	struct winsize size;

	return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row ? size.ws_row :
									     USUAL_LINES;
}

void pp_terminal_begin_frame(void)
{
	fputs(CLEAR, stdout);
}

int pp_terminal_wait_for_key(int milliseconds)
{
	struct pollfd keys = { has_keys ? STDIN_FILENO : -1, POLLIN, 0 };
	int ready = poll(&keys, 1, milliseconds);
	unsigned char key;

	if (ready <= 0)
		return ready ? PP_KEY_REDRAW : PP_KEY_TIMEOUT;
	return read(STDIN_FILENO, &key, 1) == 1 ? key : 'q';
}
