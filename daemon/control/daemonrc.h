/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Settings as text, one KEY=value a line. They are data, and are never run. */
#ifndef OP_DAEMON_CONTROL_DAEMONRC_H
#define OP_DAEMON_CONTROL_DAEMONRC_H

#include "daemon/recorder/settings.h"
#include "libop/base/buffer.h"

/* .oprofile/daemonrc in the effective user's home, as the password file gives it. */
OP_MUST_CHECK struct op_error *daemonrc_default_path(char **path);

/* Applies the file to `settings`. The error is OP_ERROR_NOT_FOUND when there is none. */
OP_MUST_CHECK struct op_error *daemonrc_read(const char *path, struct settings *settings);

/* Changes `content`. `name` is for messages. */
OP_MUST_CHECK struct op_error *daemonrc_parse(struct op_buffer *content, const char *name,
					      struct settings *settings);

/* Two settings that record alike give the same text. */
OP_MUST_CHECK struct op_error *daemonrc_format(const struct settings *settings,
					       struct op_buffer *text);

OP_MUST_CHECK struct op_error *daemonrc_write(const char *path, const struct settings *settings);

/* Whether both files exist, and the first was written later. */
bool daemonrc_is_newer(const char *path, const char *other);

#endif
