// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/control/daemonrc.h"

#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/message.h"
#include "cli/options.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define LARGEST_FILE ((size_t)1 << 20)
#define MOST_EVENTS 64
#define EVENT_KEY "CHOSEN_EVENTS_"

static const struct {
	const char *key;
	enum setting setting;
	/* What an empty value stands for. */
	const char *blank;
} plain_keys[] = {
	{ "SESSION_DIR", SET_SESSION_DIR, NULL },
	{ "CALLGRAPH", SET_CALLGRAPH, "0" },
	{ "UNWIND", SET_UNWIND, "auto" },
	{ "STACK_SIZE", SET_STACK_SIZE, "0" },
	{ "IMAGE_FILTER", SET_IMAGE, "all" },
	{ "VMLINUX", SET_VMLINUX, NULL },
	{ "KERNEL_RANGE", SET_KERNEL_RANGE, NULL },
	{ "BUF_SIZE", SET_BUFFER_SIZE, "0" },
	{ "BUF_WATERSHED", SET_BUFFER_WATERSHED, "0" },
	{ "CPU_BUF_SIZE", SET_CPU_BUFFER_SIZE, "0" },
	{ "SOURCE", SET_SOURCE, "auto" },
	{ "FREQUENCY", SET_FREQUENCY, "0" },
	{ "PRECISE", SET_PRECISE, "best" },
	{ "MAX_SIZE", SET_MAX_SIZE, "none" },
	{ "KEEP", SET_KEEP, "none" },
};

static const struct {
	const char *key;
	uint32_t bit;
} separation_keys[] = {
	{ "SEPARATE_LIB", OP_SEPARATE_LIB },
	{ "SEPARATE_KERNEL", OP_SEPARATE_KERNEL },
	{ "SEPARATE_THREAD", OP_SEPARATE_THREAD },
	{ "SEPARATE_CPU", OP_SEPARATE_CPU },
};

/* OProfile wrote these, and they no longer have anything to act on. */
static const char *const obsolete_keys[] = { "XEN_RANGE", "NOTE_SIZE", "S390_HW_SAMPLER_BUFSIZE" };

struct parse {
	struct settings *settings;
	const char *events[MOST_EVENTS];
	/* NR_CHOSEN: OProfile can leave more events in the file than are chosen. */
	uint64_t chosen;
	bool has_chosen;
};

struct op_error *daemonrc_default_path(char **path)
{
	const struct passwd *user = getpwuid(geteuid());

	if (!user && geteuid() != 0)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"user %u has no home in the password file; name the settings with --config=FILE",
			geteuid());
	*path = op_text_format("%s/.oprofile/daemonrc", user ? user->pw_dir : "/root");
	return *path ? NULL : op_error_no_memory();
}

bool daemonrc_is_newer(const char *path, const char *other)
{
	struct stat ours, theirs;

	return stat(path, &ours) == 0 && stat(other, &theirs) == 0 &&
	       op_timespec_ns(ours.st_mtim) > op_timespec_ns(theirs.st_mtim);
}

static struct op_error *parse_flag(const char *key, const char *value, bool *flag)
{
	if (strcmp(value, "0") != 0 && strcmp(value, "1") != 0)
		return op_error_create(OP_ERROR_INVALID, "%s takes 0 or 1, not '%s'", key, value);
	*flag = *value == '1';
	return NULL;
}

/* OP_ERROR_NOT_FOUND means a key that we do not know. */
static struct op_error *apply_key(struct parse *parse, const char *key, const char *value)
{
	struct settings *settings = parse->settings;
	uint64_t number;
	bool flag = false;

	for (size_t i = 0; i < OP_COUNT_OF(plain_keys); i++) {
		if (strcmp(key, plain_keys[i].key) != 0)
			continue;
		value = *value ? value : plain_keys[i].blank;
		return value ? settings_apply(settings, plain_keys[i].setting, value) : NULL;
	}
	for (size_t i = 0; i < OP_COUNT_OF(separation_keys); i++) {
		if (strcmp(key, separation_keys[i].key) != 0)
			continue;
		OP_TRY(parse_flag(key, *value ? value : "0", &flag));
		settings->counting.separation &= ~separation_keys[i].bit;
		settings->counting.separation |= flag ? separation_keys[i].bit : 0;
		return NULL;
	}
	if (op_text_after(key, EVENT_KEY)) {
		OP_TRY(cli_parse_number(EVENT_KEY, key + strlen(EVENT_KEY), 0, MOST_EVENTS - 1,
					&number));
		parse->events[number] = *value ? value : NULL;
		return NULL;
	}
	if (strcmp(key, "NR_CHOSEN") == 0) {
		parse->has_chosen = *value;
		return *value ? cli_parse_number(key, value, 0, MOST_EVENTS, &parse->chosen) : NULL;
	}
	if (strcmp(key, "OFF_CPU") == 0)
		return parse_flag(key, *value ? value : "0", &settings->sampling.off_cpu);
	if (strcmp(key, "IMAGE_CACHE") == 0) {
		OP_TRY(parse_flag(key, *value ? value : "1", &flag));
		settings->session.no_image_cache = !flag;
		return NULL;
	}
	for (size_t i = 0; i < OP_COUNT_OF(obsolete_keys); i++)
		if (strcmp(key, obsolete_keys[i]) == 0)
			return NULL;
	if (strcmp(key, "XENIMAGE") == 0 && (!*value || strcmp(value, "none") == 0))
		return NULL;
	return op_error_create(OP_ERROR_NOT_FOUND, "opscope has no setting %s, and ignores it",
			       key);
}

static bool is_comment(const char *text)
{
	size_t gap = strspn(text, " \t");

	return gap && text[gap] == '#';
}

/* The file was once a shell script, so people quote and comment in it. Nothing is expanded. */
static char *value_in(char *text)
{
	char *value = op_text_trim(text);
	char *end = *value && strchr("\"'", *value) ? strrchr(value + 1, *value) : NULL;

	if (!end || (end[1] && !is_comment(end + 1)))
		end = value;
	while (*end && !is_comment(end))
		end++;
	*end = '\0';
	return op_text_unquote(value);
}

static struct op_error *parse_line(struct parse *parse, char *line)
{
	char *value = line;
	char *key = op_text_trim(strsep(&value, "="));

	if (!value)
		return op_error_create(OP_ERROR_INVALID,
				       "'%s' is not KEY=value; correct or remove the line", key);
	if (op_text_after(key, "export "))
		key = op_text_trim(key + strlen("export "));
	for (char *letter = key; *letter; letter++)
		*letter = (char)toupper((unsigned char)*letter);
	return apply_key(parse, key, value_in(value));
}

static struct op_error *take_events(const struct parse *parse, const char *name)
{
	for (size_t i = 0; i < (parse->has_chosen ? parse->chosen : MOST_EVENTS); i++) {
		if (parse->events[i])
			OP_TRY(settings_apply(parse->settings, SET_EVENT, parse->events[i]));
		else if (parse->has_chosen)
			return op_error_create(OP_ERROR_INVALID,
					       "%s: NR_CHOSEN is %u, but " EVENT_KEY
					       "%zu is missing; correct either",
					       name, (unsigned int)parse->chosen, i);
	}
	return NULL;
}

struct op_error *daemonrc_parse(struct op_buffer *content, const char *name,
				struct settings *settings)
{
	struct parse parse = { .settings = settings };
	struct op_lines lines;

	OP_TRY(op_lines_init(&lines, content, name));
	for (char *line; (line = op_lines_next(&lines));) {
		const char *original;

		line = op_text_trim(line);
		if (!*line)
			continue;
		OP_TRY(op_arena_keep(&settings->texts, line, &original));

		struct op_error *error = *line == '#' ? NULL : parse_line(&parse, line);

		if (!error && *line != '#')
			continue;
		if (error)
			error = op_error_prefix(error, "%s:%u", name, lines.number);
		if (error && error->kind != OP_ERROR_NOT_FOUND)
			return error;
		cli_warn_of(error);
		OP_TRY(op_vector_push(&settings->foreign_lines, original));
	}
	if (settings->counting.separation & OP_SEPARATE_KERNEL)
		settings->counting.separation |= OP_SEPARATE_LIB;
	return take_events(&parse, name);
}

struct op_error *daemonrc_read(const char *path, struct settings *settings)
{
	OP_AUTO_BUFFER struct op_buffer content = { 0 };
	OP_AUTO_CLOSE int fd = -1;
	struct stat status;

	OP_TRY(op_file_open_regular(AT_FDCWD, path, &fd));
	if (fstat(fd, &status) < 0)
		return op_error_from_errno(errno, "cannot read %s", path);
	/* Root's settings are safe for anyone to follow, but not the other way round. */
	if (status.st_uid != geteuid() && status.st_uid != 0)
		return op_error_create(
			OP_ERROR_PERMISSION,
			"%s belongs to user %u, who could choose where user %u writes; chown it, or name another with --config=FILE",
			path, status.st_uid, geteuid());
	OP_TRY(op_file_read_fd(fd, path, LARGEST_FILE, &content));
	return daemonrc_parse(&content, path, settings);
}

static struct op_error *format_text(struct op_buffer *text, const char *key, const char *value)
{
	if (!value)
		return NULL;
	if (strpbrk(value, "\r\n"))
		return op_error_create(
			OP_ERROR_INVALID,
			"'%s' holds a line break, which a saved setting cannot; use another name",
			value);

	OP_AUTO_FREE char *copy = strdup(value);
	const char *quote = copy && strcmp(value_in(copy), value) != 0 ? "\"" : "";

	op_buffer_printf(text, "%s=%s%s%s\n", key, quote, value, quote);
	return NULL;
}

static void format_number(struct op_buffer *text, const char *key, uint32_t value)
{
	if (value)
		op_buffer_printf(text, "%s=%u\n", key, value);
}

struct op_error *daemonrc_format(const struct settings *settings, struct op_buffer *text)
{
	if (settings->sampling.events.count > MOST_EVENTS)
		return op_error_create(OP_ERROR_INVALID, "at most %d events can be chosen",
				       MOST_EVENTS);
	OP_TRY(format_text(text, "SESSION_DIR", settings_session_dir(settings)));
	for (size_t i = 0; i < settings->sampling.events.count; i++) {
		op_buffer_printf(text, EVENT_KEY "%zu", i);
		OP_TRY(format_text(text, "", settings->sampling.events.items[i]));
	}
	op_buffer_printf(text, "NR_CHOSEN=%zu\n", settings->sampling.events.count);
	for (size_t i = 0; i < OP_COUNT_OF(separation_keys); i++)
		op_buffer_printf(text, "%s=%d\n", separation_keys[i].key,
				 !!(settings->counting.separation & separation_keys[i].bit));
	OP_TRY(format_text(text, "VMLINUX",
			   settings->counting.vmlinux ? settings->counting.vmlinux : "none"));
	OP_TRY(format_text(text, "IMAGE_FILTER",
			   settings->counting.image_filter ? settings->counting.image_filter : ""));
	op_buffer_printf(text, "CALLGRAPH=%u\n", settings->sampling.callgraph);
	OP_TRY(format_text(text, "UNWIND", settings->sampling.trusts_frame_pointers ? "fp" : NULL));
	format_number(text, "STACK_SIZE", settings->sampling.stack_size);
	format_number(text, "OFF_CPU", settings->sampling.off_cpu);
	OP_TRY(format_text(text, "KERNEL_RANGE", settings->kernel_range));
	format_number(text, "BUF_SIZE", settings->sampling.buffer_size);
	format_number(text, "BUF_WATERSHED", settings->sampling.buffer_watershed);
	format_number(text, "CPU_BUF_SIZE", settings->sampling.cpu_buffer_size);
	format_number(text, "FREQUENCY", settings->sampling.frequency);
	OP_TRY(format_text(text, "PRECISE", settings->sampling.precise));
	if (settings->source != SOURCE_AUTO)
		OP_TRY(format_text(text, "SOURCE", settings_source_name(settings->source)));
	if (settings->session.limits.bytes)
		OP_TRY(format_text(text, "MAX_SIZE",
				   retention_size_text(settings->session.limits.bytes).text));
	if (settings->session.limits.seconds)
		OP_TRY(format_text(text, "KEEP",
				   retention_age_text(settings->session.limits.seconds).text));
	if (settings->session.no_image_cache)
		op_buffer_append_text(text, "IMAGE_CACHE=0\n");
	return op_buffer_check(text);
}

struct op_error *daemonrc_write(const char *path, const struct settings *settings)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	OP_AUTO_FREE char *copy = strdup(path);

	if (!copy)
		return op_error_no_memory();
	op_vector_for_each(line, &settings->foreign_lines)
		op_buffer_printf(&text, "%s\n", *line);
	OP_TRY(daemonrc_format(settings, &text));
	OP_TRY(op_file_make_directories(dirname(copy), 0755));
	return op_file_replace(AT_FDCWD, path, 0644, text.bytes, text.size);
}
