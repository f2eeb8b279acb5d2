// SPDX-License-Identifier: GPL-2.0-or-later
#include "cli/message.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

static atomic_int log_fd = -1;

void cli_copy_to_log(int fd)
{
	log_fd = fd;
}

/* Uses one write, so that lines of several threads stay whole. A failure cannot be reported. */
static void write_line(int fd, const char *prefix, const char *label, const char *text)
{
	OP_AUTO_BUFFER struct op_buffer line = { 0 };

	op_buffer_printf(&line, "%s: %s", prefix, label);
	op_text_append_escaped(&line, text);
	op_buffer_append_text(&line, "\n");
	op_error_destroy(op_file_write_fd(fd, "a message", line.bytes, line.size));
}

static void log_line(const char *label, const char *text)
{
	time_t now = time(NULL);
	struct tm parts;
	char stamp[32];
	int fd = log_fd;

	if (fd >= 0 && gmtime_r(&now, &parts) && strftime(stamp, sizeof(stamp), "%FT%TZ", &parts))
		write_line(fd, stamp, label, text);
}

static void say(const char *label, const char *text)
{
	write_line(STDERR_FILENO, program_invocation_short_name, label, text);
	log_line(label, text);
}

#define DEFINE_FORMATTED(name, output, label)                 \
	void name(const char *format, ...)                    \
	{                                                     \
		OP_AUTO_BUFFER struct op_buffer text = { 0 }; \
		va_list arguments;                            \
                                                              \
		va_start(arguments, format);                  \
		op_buffer_vprintf(&text, format, arguments);  \
		va_end(arguments);                            \
		output(label, op_buffer_text(&text));         \
	}

DEFINE_FORMATTED(cli_note, say, "")
DEFINE_FORMATTED(cli_warn, say, "warning: ")
DEFINE_FORMATTED(cli_log, log_line, "")

void cli_warn_of(struct op_error *error)
{
	if (error)
		say("warning: ", error->message);
	op_error_destroy(error);
}

int cli_finish(struct op_error *error, int failure_status)
{
	errno = EIO;
	if ((fflush(stdout) != 0 || ferror(stdout)) && !error)
		error = op_error_from_errno(errno, "cannot write the output");
	if (!error)
		return 0;
	say("", error->message);
	op_error_destroy(error);
	return failure_status;
}
