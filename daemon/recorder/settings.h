/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What to record and where: the same for opcontrol, its daemonrc, oprofiled and operf. */
#ifndef OP_DAEMON_RECORDER_SETTINGS_H
#define OP_DAEMON_RECORDER_SETTINGS_H

#include <popt.h>

#include "daemon/commit/retention.h"
#include "libop/base/arena.h"
#include "libop/base/vector.h"
#include "libop/store/model.h"

#define DEFAULT_FREQUENCY 997
#define DEEPEST_CALL_GRAPH 4095
/* A sample's size has 16 bits, and the kernel takes its other fields out of this. */
#define LARGEST_STACK_COPY 65528

enum source_choice {
	SOURCE_AUTO,
	SOURCE_MODULE,
	SOURCE_PERF
};

/* All zeros is the defaults, and so is a NULL text. Paths are absolute. */
struct settings {
	OP_VECTOR(const char *) events;
	uint32_t separation;
	uint32_t callgraph;
	/* --unwind=fp */
	bool trusts_frame_pointers;
	uint32_t stack_size;
	bool off_cpu;
	uint32_t frequency;
	/* "0" to "3", or "best". */
	const char *precise;
	enum source_choice source;
	/* Paths with commas between them. */
	const char *image_filter;
	const char *vmlinux;
	const char *kernel_range;
	const char *session_dir;
	uint32_t buffer_size;
	uint32_t buffer_watershed;
	uint32_t cpu_buffer_size;
	bool no_image_cache;
	struct op_store_limits limits;

	/* These two are never saved. */
	bool verbose;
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

/* Those that opcontrol and oprofiled share. */
extern struct poptOption settings_options[];

void settings_deinit(struct settings *settings);

/* SET_EVENT adds to the list. The others replace. */
OP_MUST_CHECK struct op_error *settings_apply(struct settings *settings, enum setting setting,
					      const char *value);

/* Copies a text that is to live as long as the settings. */
OP_MUST_CHECK struct op_error *settings_keep(struct settings *settings, const char *text,
					     const char **kept);

/* What only the settings as a whole can show to be wrong. */
OP_MUST_CHECK struct op_error *settings_check(const struct settings *settings);

const char *settings_session_dir(const struct settings *settings);
const char *settings_source_name(enum source_choice source);
bool settings_list_image(const struct settings *settings, const char *path);

/* Without its callers, every wait would be in the scheduler. */
static inline uint32_t settings_callgraph(const struct settings *settings)
{
	return settings->callgraph || !settings->off_cpu ? settings->callgraph : DEEPEST_CALL_GRAPH;
}

static inline uint32_t settings_frequency(const struct settings *settings)
{
	return settings->frequency ? settings->frequency : DEFAULT_FREQUENCY;
}

#endif
