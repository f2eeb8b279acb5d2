// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/recorder/settings.h"

#include <string.h>

#include "cli/options.h"
#include "libop/base/file.h"
#include "libop/base/safe_path.h"
#include "libop/base/text.h"
#include "libop/store/layout.h"

#define VALUE(name, letter, setting, help, what)                         \
	{                                                                \
		name, letter, POPT_ARG_STRING, NULL, setting, help, what \
	}
#define FLAG(name, setting, help)                                    \
	{                                                            \
		name, '\0', POPT_ARG_NONE, NULL, setting, help, NULL \
	}
#define REFUSED(name, setting)                                                                   \
	{                                                                                        \
		name, '\0', POPT_ARG_STRING | POPT_ARGFLAG_DOC_HIDDEN, NULL, setting, NULL, NULL \
	}

struct poptOption settings_options[] = {
	VALUE("event", 'e', SET_EVENT, "an event to sample, or 'default'; may be repeated",
	      "NAME[:COUNT[:MASK[:KERNEL[:USER]]]]"),
	VALUE("frequency", 'F', SET_FREQUENCY, "samples a second for events without a count", "HZ"),
	VALUE("source", '\0', SET_SOURCE, "where samples come from", "auto|module|perf"),
	VALUE("precise", '\0', SET_PRECISE, "perf_event's precise_ip (0)", "best|0|1|2|3"),
	VALUE("separate", 'p', SET_SEPARATE, "of none, lib, kernel, thread, cpu and all", "LIST"),
	VALUE("callgraph", 'c', SET_CALLGRAPH, "the most callers to record; 0 is off", "DEPTH"),
	VALUE("unwind", '\0', SET_UNWIND, "fp is cheaper, and needs frame pointers", "auto|fp"),
	VALUE("stack-size", '\0', SET_STACK_SIZE,
	      "the most to copy of each stack; 0 is the default", "BYTES"),
	FLAG("off-cpu", SET_OFF_CPU, "also record where threads block, as OFF_CPU"),
	FLAG("no-off-cpu", SET_NO_OFF_CPU, "do not, which is the default"),
	VALUE("image", 'i', SET_IMAGE, "record only these images, or 'all'", "PATH,..."),
	VALUE("session-dir", '\0', SET_SESSION_DIR, "in place of " OP_SYSTEM_SESSION_DIR, "DIR"),
	VALUE("vmlinux", 'k', SET_VMLINUX, "the kernel's image, for its lines and code", "FILE"),
	FLAG("no-vmlinux", SET_NO_VMLINUX, "do without it; the kernel's symbols are still named"),
	VALUE("kernel-range", 'r', SET_KERNEL_RANGE, "accepted, and never needed", "START,END"),
	VALUE("buffer-size", '\0', SET_BUFFER_SIZE, "the module's event buffer", "WORDS"),
	VALUE("buffer-watershed", '\0', SET_BUFFER_WATERSHED, "read it when this much is free",
	      "WORDS"),
	VALUE("cpu-buffer-size", '\0', SET_CPU_BUFFER_SIZE, "each CPU's buffer", "SAMPLES"),
	FLAG("no-image-cache", SET_NO_IMAGE_CACHE, "keep no copies of sampled images"),
	FLAG("image-cache", SET_IMAGE_CACHE, "keep them, which is the default"),
	VALUE("max-size", '\0', SET_MAX_SIZE,
	      "merge and then drop old samples, to stay within this", "SIZE|none"),
	VALUE("keep", '\0', SET_KEEP, "drop samples that are older, such as 30d", "TIME|none"),
	VALUE("capture", '\0', SET_CAPTURE, "also save the raw input there, for oprofiled --replay",
	      "DIR"),
	{ "verbose", 'V', POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL, NULL, SET_VERBOSE,
	  "write more to the log", "LIST" },
	REFUSED("xen", SET_XEN),
	REFUSED("xen-image", SET_XEN),
	REFUSED("xen-range", SET_XEN),
	REFUSED("active-domains", SET_XEN),
	REFUSED("s390hwsampbufsize", SET_S390),
	POPT_TABLEEND,
};

static const char *const source_names[] = {
	[SOURCE_AUTO] = "auto", [SOURCE_MODULE] = "module", [SOURCE_PERF] = "perf"
};

void settings_deinit(struct settings *settings)
{
	op_vector_deinit(&settings->sampling.events);
	op_vector_deinit(&settings->foreign_lines);
	op_arena_deinit(&settings->texts);
}

static struct op_error *add_event(struct settings *settings, const char *spec)
{
	if (strcmp(spec, "default") == 0) {
		settings->sampling.events.count = 0;
		return NULL;
	}
	OP_TRY(op_arena_keep(&settings->texts, spec, &spec));
	return op_vector_push(&settings->sampling.events, spec);
}

struct word {
	const char *text;
	uint32_t bits;
};

/* ORs the bits of a comma list's words. */
static struct op_error *parse_words(const char *option, const char *list, const struct word *words,
				    uint32_t *result)
{
	OP_AUTO_FREE char *copy = strdup(list);
	uint32_t bits = 0;

	if (!copy)
		return op_error_no_memory();
	for (char *rest = copy; rest;) {
		const char *given = op_text_trim(strsep(&rest, ","));
		OP_AUTO_BUFFER struct op_buffer known = { 0 };
		const struct word *word = words;

		for (; word->text && strcmp(word->text, given) != 0; word++)
			op_buffer_printf(&known, "%s%s", word == words ? "" : ", ", word->text);
		if (*given && !word->text)
			return op_error_create(OP_ERROR_INVALID,
					       "%s does not know '%s'; it takes %s", option, given,
					       op_buffer_text(&known));
		bits |= word->bits;
	}
	*result = bits;
	return NULL;
}

static const struct word separations[] = {
	{ "none", 0 },
	{ "lib", OP_SEPARATE_LIB },
	{ "library", OP_SEPARATE_LIB },
	{ "kernel", OP_SEPARATE_LIB | OP_SEPARATE_KERNEL },
	{ "thread", OP_SEPARATE_THREAD },
	{ "cpu", OP_SEPARATE_CPU },
	{ "all", OP_SEPARATE_LIB | OP_SEPARATE_KERNEL | OP_SEPARATE_THREAD | OP_SEPARATE_CPU },
	{ 0 },
};

/* The topics of OProfile's opcontrol and operf. Here any of them gives all the detail there is. */
static const struct word log_topics[] = {
	{ "all", 0 },	 { "sfile", 0 },   { "arcs", 0 }, { "samples", 0 },
	{ "module", 0 }, { "misc", 0 },	   { "ext", 0 },  { "debug", 0 },
	{ "record", 0 }, { "convert", 0 }, { 0 },
};

static struct op_error *set_number(const char *option, const char *text, uint32_t most,
				   uint32_t *result)
{
	uint64_t number;

	OP_TRY(cli_parse_number(option, text, 0, most, &number));
	*result = (uint32_t)number;
	return NULL;
}

static struct op_error *set_path(struct settings *settings, const char *option, const char *path,
				 const char **result)
{
	OP_AUTO_FREE char *absolute = NULL;

	if (!*path)
		return op_error_create(OP_ERROR_INVALID, "%s needs a path", option);
	if (op_text_after(path, "~/") || *path == '$')
		return op_error_create(
			OP_ERROR_INVALID,
			"%s: nothing has expanded the %c in %s; write the whole path", option,
			*path, path);
	OP_TRY(op_file_absolute_path(path, &absolute));
	return op_arena_keep(&settings->texts, absolute, result);
}

/* Once its links are resolved, a path no longer shows whose they were. */
static struct op_error *check_links(const char *option, const char *path)
{
	OP_AUTO_CLOSE int fd = -1;
	OP_AUTO(op_error_destroy)
	struct op_error *error = op_safe_path_open_directory(path, false, &fd);

	if (geteuid() != 0 || !error || error->kind != OP_ERROR_INVALID)
		return NULL;
	return op_error_prefix(op_steal(error), "%s", option);
}

/* The working directory or a link can bring what the list would lose when it is read again. */
static struct op_error *check_listable(const char *path)
{
	OP_AUTO_FREE char *copy = strdup(path);

	if (!copy)
		return op_error_no_memory();
	if (!strchr(path, ',') && strcmp(op_text_trim(copy), path) == 0)
		return NULL;
	return op_error_create(
		OP_ERROR_INVALID,
		"--image cannot list '%s', which has a comma or ends in a space; move it, or record everything and choose with 'opreport image:NAME'",
		path);
}

static struct op_error *set_image_filter(struct settings *settings, const char *list)
{
	OP_AUTO_BUFFER struct op_buffer paths = { 0 };
	OP_AUTO_FREE char *copy = strdup(strcmp(list, "all") == 0 ? "" : list);

	if (!copy)
		return op_error_no_memory();
	for (char *rest = copy; rest;) {
		const char *path = op_text_trim(strsep(&rest, ","));

		if (!*path)
			continue;
		OP_TRY(set_path(settings, "--image", path, &path));
		OP_TRY(check_listable(path));
		op_buffer_printf(&paths, "%s%s", paths.size ? "," : "", path);
	}
	OP_TRY(op_buffer_check(&paths));
	settings->counting.image_filter = NULL;
	return paths.size ? op_arena_keep(&settings->texts, paths.bytes,
					  &settings->counting.image_filter) :
			    NULL;
}

static struct op_error *set_kernel_range(struct settings *settings, const char *range)
{
	OP_AUTO_FREE char *copy = strdup(range);
	char *end_text = copy;
	uint64_t start, end;

	if (!copy)
		return op_error_no_memory();
	strsep(&end_text, ",");
	if (!end_text || !op_text_to_u64(copy, 16, &start) || !op_text_to_u64(end_text, 16, &end) ||
	    start > end)
		return op_error_create(
			OP_ERROR_INVALID,
			"--kernel-range takes START,END in hexadecimal, not '%s'; it can also be left out",
			range);
	return op_arena_keep(&settings->texts, range, &settings->kernel_range);
}

static struct op_error *set_source(struct settings *settings, const char *name)
{
	for (enum source_choice source = 0; source < OP_COUNT_OF(source_names); source++) {
		if (strcmp(name, source_names[source]) == 0) {
			settings->source = source;
			return NULL;
		}
	}
	return op_error_create(OP_ERROR_INVALID, "--source takes auto, module or perf, not '%s'",
			       name);
}

static struct op_error *set_precise(struct settings *settings, const char *level)
{
	if (strcmp(level, "best") != 0 && (strlen(level) != 1 || !strchr("0123", *level)))
		return op_error_create(OP_ERROR_INVALID,
				       "--precise takes best, 0, 1, 2 or 3, not '%s'", level);
	return op_arena_keep(&settings->texts, level, &settings->sampling.precise);
}

static struct op_error *set_unwind(struct settings *settings, const char *mode)
{
	if (strcmp(mode, "auto") != 0 && strcmp(mode, "fp") != 0)
		return op_error_create(OP_ERROR_INVALID, "--unwind takes auto or fp, not '%s'",
				       mode);
	settings->sampling.trusts_frame_pointers = strcmp(mode, "fp") == 0;
	return NULL;
}

struct op_error *settings_apply(struct settings *settings, enum setting setting, const char *value)
{
	switch (setting) {
	case SET_EVENT:
		return add_event(settings, value);
	case SET_SEPARATE:
		return parse_words("--separate", value, separations,
				   &settings->counting.separation);
	case SET_CALLGRAPH:
		return set_number("--callgraph", value, DEEPEST_CALL_GRAPH,
				  &settings->sampling.callgraph);
	case SET_UNWIND:
		return set_unwind(settings, value);
	case SET_STACK_SIZE:
		return set_number("--stack-size", value, LARGEST_STACK_SIZE,
				  &settings->sampling.stack_size);
	case SET_OFF_CPU:
	case SET_NO_OFF_CPU:
		settings->sampling.off_cpu = setting == SET_OFF_CPU;
		return NULL;
	case SET_FREQUENCY:
		return set_number("--frequency", value, 100000, &settings->sampling.frequency);
	case SET_PRECISE:
		return set_precise(settings, value);
	case SET_SOURCE:
		return set_source(settings, value);
	case SET_IMAGE:
		return set_image_filter(settings, value);
	case SET_VMLINUX:
		if (strcmp(value, "none") != 0)
			return set_path(settings, "--vmlinux", value, &settings->counting.vmlinux);
		/* fall through */
	case SET_NO_VMLINUX:
		settings->counting.vmlinux = settings->kernel_range = NULL;
		return NULL;
	case SET_KERNEL_RANGE:
		return set_kernel_range(settings, value);
	case SET_SESSION_DIR:
		OP_TRY(check_links("--session-dir", value));
		return set_path(settings, "--session-dir", value, &settings->session_dir);
	case SET_BUFFER_SIZE:
		return set_number("--buffer-size", value, INT32_MAX,
				  &settings->sampling.buffer_size);
	case SET_BUFFER_WATERSHED:
		return set_number("--buffer-watershed", value, INT32_MAX,
				  &settings->sampling.buffer_watershed);
	case SET_CPU_BUFFER_SIZE:
		return set_number("--cpu-buffer-size", value, 1 << 24,
				  &settings->sampling.cpu_buffer_size);
	case SET_IMAGE_CACHE:
	case SET_NO_IMAGE_CACHE:
		settings->session.no_image_cache = setting == SET_NO_IMAGE_CACHE;
		return NULL;
	case SET_MAX_SIZE:
		return retention_parse_size(value, &settings->session.limits.bytes);
	case SET_KEEP:
		return retention_parse_age(value, &settings->session.limits.seconds);
	case SET_VERBOSE:
		settings->session.verbose = true;
		return parse_words("--verbose", value ? value : "", log_topics, &(uint32_t){ 0 });
	case SET_CAPTURE:
		OP_TRY(check_links("--capture", value));
		return set_path(settings, "--capture", value, &settings->capture);
	case SET_XEN:
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"the Xen options need Xen's own patched driver, which no current kernel has; leave them out, and profile inside each domain");
	case SET_S390:
	case SETTING_COUNT:
		break;
	}
	return op_error_create(
		OP_ERROR_UNSUPPORTED,
		"the s390 hardware sampler belongs to perf_event now, which sizes its buffer itself; leave --s390hwsampbufsize out");
}

struct op_error *settings_check(const struct settings *settings)
{
	if (settings->sampling.buffer_size &&
	    settings->sampling.buffer_watershed >= settings->sampling.buffer_size)
		return op_error_create(
			OP_ERROR_INVALID,
			"--buffer-watershed (%u) must be below --buffer-size (%u); a quarter of it is usual",
			settings->sampling.buffer_watershed, settings->sampling.buffer_size);
	return NULL;
}

const char *settings_session_dir(const struct settings *settings)
{
	return settings->session_dir ? settings->session_dir : OP_SYSTEM_SESSION_DIR;
}

const char *settings_source_name(enum source_choice source)
{
	return source_names[source];
}
