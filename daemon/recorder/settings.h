/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What to record and where: the same for opcontrol, its daemonrc, oprofiled and operf. */
#ifndef OP_DAEMON_RECORDER_SETTINGS_H
#define OP_DAEMON_RECORDER_SETTINGS_H

#include <popt.h>

#include "daemon/aggregate/aggregator.h"
#include "daemon/commit/retention.h"
#include "daemon/commit/session.h"
#include "daemon/source/source.h"

enum source_choice {
	SOURCE_AUTO,
	SOURCE_MODULE,
	SOURCE_PERF
};

/* All zeros is the defaults, and so is a NULL text. Paths are absolute. */
struct settings {
	enum source_choice source;
	struct source_options sampling;
	struct aggregator_options counting;
	struct session_options session;
	const char *session_dir;
	const char *kernel_range;
	/* Neither this nor `session.verbose` is ever saved. */
	const char *capture;

	/* Lines of a daemonrc that mean nothing to us, which are written back as they were. */
	OP_VECTOR(const char *) foreign_lines;
	struct op_arena texts;
};

/* The `val` of an option. Those of a command's own options start at SETTING_COUNT. */
enum setting {
	SET_EVENT = 1,
	SET_SEPARATE,
	SET_CALLGRAPH,
	SET_UNWIND,
	SET_STACK_SIZE,
	SET_OFF_CPU,
	SET_NO_OFF_CPU,
	SET_FREQUENCY,
	SET_PRECISE,
	SET_SOURCE,
	SET_IMAGE,
	SET_VMLINUX,
	SET_NO_VMLINUX,
	SET_KERNEL_RANGE,
	SET_SESSION_DIR,
	SET_BUFFER_SIZE,
	SET_BUFFER_WATERSHED,
	SET_CPU_BUFFER_SIZE,
	SET_IMAGE_CACHE,
	SET_NO_IMAGE_CACHE,
	SET_MAX_SIZE,
	SET_KEEP,
	SET_VERBOSE,
	SET_CAPTURE,
	SET_XEN,
	SET_S390,
	SETTING_COUNT,
};

/* The options that opcontrol and oprofiled share. */
extern struct poptOption settings_options[];

void settings_deinit(struct settings *settings);

/* SET_EVENT adds to the list. The others replace. */
OP_MUST_CHECK struct op_error *settings_apply(struct settings *settings, enum setting setting,
					      const char *value);

/* What only the settings as a whole can show to be wrong. */
OP_MUST_CHECK struct op_error *settings_check(const struct settings *settings);

const char *settings_session_dir(const struct settings *settings);
const char *settings_source_name(enum source_choice source);

#endif
