// SPDX-License-Identifier: LGPL-2.1-or-later
/* What the files of an events directory share: the search path, comments, includes and tags. */
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/events/directory.h"

#define MAX_FILE_BYTES ((size_t)4 << 20)
/* The most files read for one kind of file of one CPU type. It bounds the depth of includes too. */
#define MAX_FILES 64
#define NO_BREAK_SPACE 0xa0
#define BLANKS " \t"

/* The chain of files that are being read. */
struct inclusion {
	const struct inclusion *parent;
	const char *cpu_type;
	/* NULL where includes are not allowed. */
	const char *file;
	const char *path;
	size_t directory;
};

static struct op_error *add_directory(struct op_event_files *files, const char *directory)
{
	files->directories[files->count] = op_arena_strdup(files->arena, directory);
	return files->directories[files->count++] ? NULL : op_error_no_memory();
}

struct op_error *op_event_files_add_shipped(struct op_event_files *files)
{
	OP_AUTO_FREE char *shipped = NULL;

	OP_TRY(op_file_installed_path(OP_DATADIR "/events", &shipped));
	return add_directory(files, shipped);
}

struct op_error *op_event_files_add_defaults(struct op_event_files *files)
{
	const char *own = secure_getenv("OPROFILE_EVENTS_DIR");

	if (own && *own) {
		OP_AUTO_CLOSE int fd = open(own, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

		if (fd < 0)
			return op_error_create(OP_ERROR_INVALID,
					       "cannot read OPROFILE_EVENTS_DIR, %s: %m", own);
		OP_TRY(add_directory(files, own));
	}
	return op_event_files_add_shipped(files);
}

/* Searches the path from index `*directory` on, and sets that to the one that has the file. */
static char *locate(const struct op_event_files *files, const char *cpu_type, const char *file,
		    size_t *directory)
{
	struct stat status;

	if (!*cpu_type || *cpu_type == '/' || strstr(cpu_type, ".."))
		return NULL;
	for (; *directory < files->count; ++*directory) {
		OP_AUTO_FREE char *candidate =
			op_text_format("%s/%s/%s", files->directories[*directory], cpu_type, file);

		/* A file that cannot be read must fail, rather than give way to one of ours. */
		if (candidate && (lstat(candidate, &status) == 0 || errno == EACCES))
			return op_steal(candidate);
	}
	return NULL;
}

bool op_event_files_have(const struct op_event_files *files, const char *cpu_type, const char *file)
{
	size_t directory = 0;
	OP_AUTO_FREE char *found = locate(files, cpu_type, file, &directory);

	return found != NULL;
}

/* Bytes that are no UTF-8 are taken as Latin-1. A no-break space becomes a plain one. */
static char *keep_as_utf8(struct op_arena *arena, const char *rest)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	while (*rest) {
		uint32_t character = 0;
		size_t size = op_text_character_size(rest, &character);

		if (!size)
			character = (unsigned char)*rest;

		unsigned char latin[] = { 0xc0 | (character >> 6 & 3), 0x80 | (character & 0x3f) };

		if (character == NO_BREAK_SPACE)
			op_buffer_append_text(&text, " ");
		else if (size)
			op_buffer_append(&text, rest, size);
		else
			op_buffer_append(&text, latin, sizeof(latin));
		rest += size ? size : 1;
	}
	return text.failed ? NULL : op_arena_strdup(arena, op_buffer_text(&text));
}

struct op_error *op_reviewer_take(struct op_reviewer *reviewer, struct op_error *error)
{
	if (!reviewer || !error || error->kind == OP_ERROR_NO_MEMORY)
		return error;
	reviewer->report(reviewer, true, error->message);
	op_error_destroy(error);
	return NULL;
}

struct op_error *op_data_fail(struct op_data_reader *reader, struct op_place place,
			      struct op_error *error)
{
	if (!error || error->kind == OP_ERROR_NO_MEMORY)
		return error;
	return op_reviewer_take(reader->files->reviewer,
				op_error_prefix(error, "%s:%u", place.file, place.line));
}

void op_data_warn(struct op_data_reader *reader, struct op_place place, const char *format, ...)
{
	OP_AUTO_BUFFER struct op_buffer message = { 0 };
	struct op_reviewer *reviewer = reader->files->reviewer;
	va_list arguments;

	if (!reviewer)
		return;
	op_buffer_printf(&message, "%s:%u: warning: ", place.file, place.line);
	va_start(arguments, format);
	op_buffer_vprintf(&message, format, arguments);
	va_end(arguments);
	reviewer->report(reviewer, false, op_buffer_text(&message));
}

static struct op_error *cycle_error(const struct inclusion *child)
{
	OP_AUTO_BUFFER struct op_buffer chain = { 0 };

	for (const struct inclusion *link = child->parent; link; link = link->parent)
		op_buffer_printf(&chain, " <- %s", link->cpu_type);
	return op_error_create(OP_ERROR_INVALID, "include cycle: %s%s", child->cpu_type,
			       op_buffer_text(&chain));
}

/* Finds the file that `child` names. A file that includes its own type extends the next one. */
static struct op_error *resolve(struct op_data_reader *reader, struct inclusion *child)
{
	const struct inclusion *parent = child->parent;
	bool extends = parent && strcmp(parent->cpu_type, child->cpu_type) == 0;

	child->directory = extends ? parent->directory + 1 : 0;

	OP_AUTO_FREE char *path =
		locate(reader->files, child->cpu_type, child->file, &child->directory);

	if (!path && extends)
		return cycle_error(child);
	if (!path)
		return op_error_create(OP_ERROR_INVALID, "no events directory has %s/%s",
				       child->cpu_type, child->file);
	for (const struct inclusion *link = parent; link; link = link->parent)
		if (strcmp(link->path, path) == 0)
			return cycle_error(child);
	if (++reader->files_read > MAX_FILES)
		return op_error_create(OP_ERROR_INVALID, "more than %d files are included",
				       MAX_FILES);
	child->path = op_arena_strdup(reader->files->arena, path);
	return child->path ? NULL : op_error_no_memory();
}

static struct op_error *resolve_include(struct op_data_reader *reader, char *rest,
					struct inclusion *child)
{
	child->cpu_type = op_data_next_word(&rest);
	if (!child->cpu_type || *rest)
		return op_error_create(OP_ERROR_INVALID,
				       "'include:' takes one CPU type, and nothing may follow it");
	return resolve(reader, child);
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_FILES bounds it. */
static struct op_error *read_lines(struct op_data_reader *reader, const struct inclusion *current)
{
	OP_AUTO_BUFFER struct op_buffer content = { 0 };
	struct op_lines lines;

	OP_TRY(op_file_read(AT_FDCWD, current->path, MAX_FILE_BYTES, &content));
	OP_TRY(op_lines_init(&lines, &content, current->path));
	lines.next = keep_as_utf8(reader->files->arena, lines.next);
	if (!lines.next)
		return op_error_no_memory();
	for (char *line; (line = op_lines_next(&lines));) {
		line = op_text_trim(line);
		if (!*line || *line == '#')
			continue;

		struct op_place place = { current->path, lines.number };
		struct inclusion child = { .parent = current, .file = current->file };
		bool includes = current->file && op_text_after(line, "include:");

		reader->place = place;
		OP_TRY(op_data_fail(
			reader, place,
			includes ? resolve_include(reader, line + strlen("include:"), &child) :
				   reader->parse_line(reader, line)));
		if (child.path)
			OP_TRY(read_lines(reader, &child));
	}
	return NULL;
}

struct op_error *op_data_read(struct op_data_reader *reader, const char *cpu_type, const char *file)
{
	struct inclusion first = { .cpu_type = cpu_type, .file = file };

	reader->files_read = 0;
	OP_TRY(resolve(reader, &first));
	return read_lines(reader, &first);
}

struct op_error *op_data_read_path(struct op_data_reader *reader, const char *path)
{
	struct inclusion only = { .path = op_arena_strdup(reader->files->arena, path) };

	return only.path ? read_lines(reader, &only) : op_error_no_memory();
}

char *op_data_next_word(char **text)
{
	char *word = *text + strspn(*text, BLANKS);
	char *end = word + strcspn(word, BLANKS);

	*text = end + strspn(end, BLANKS);
	*end = '\0';
	return *word ? word : NULL;
}

static struct op_error *unknown_tag(const char *word, const struct op_tag *tags)
{
	OP_AUTO_BUFFER struct op_buffer known = { 0 };

	for (size_t i = 0; tags[i].name; i++)
		op_buffer_printf(&known, "%s%s:", i ? " " : "", tags[i].name);
	return op_error_create(OP_ERROR_INVALID, "'%s' is not one of the tags (%s)", word,
			       op_buffer_text(&known));
}

struct op_error *op_data_split_tags(char *line, const struct op_tag *tags, const char **description)
{
	while (*line && *line != ':') {
		char *word = op_data_next_word(&line);
		size_t length = strcspn(word, ":");
		const struct op_tag *tag = tags;

		while (tag->name && (strncmp(tag->name, word, length) != 0 || tag->name[length]))
			tag++;
		if (!tag->name || !word[length])
			return unknown_tag(word, tags);
		if (*tag->value)
			return op_error_create(OP_ERROR_INVALID, "the tag '%s:' is repeated",
					       tag->name);
		if (!word[length + 1])
			return op_error_create(OP_ERROR_INVALID,
					       "'%s' needs a value straight after its colon", word);
		*tag->value = word + length + 1;
	}
	*description = *line ? op_text_trim(line + 1) : "";
	return NULL;
}

bool op_data_is_hex(const char *text)
{
	return strncasecmp(text, "0x", 2) == 0;
}

struct op_error *op_data_hex(const char *what, const char *text, unsigned int bits, uint64_t *value)
{
	if (!op_data_is_hex(text) || !op_text_to_u64(text, 16, value) ||
	    (bits < 64 && *value >> bits))
		return op_error_create(OP_ERROR_INVALID,
				       "%s must be 0x and up to %u bits in hexadecimal, not '%s'",
				       what, bits, text);
	return NULL;
}

struct op_error *op_data_decimal(const char *what, const char *text, uint64_t most, uint64_t *value)
{
	if (!op_text_to_u64(text, 10, value) || *value > most)
		return op_error_create(OP_ERROR_INVALID,
				       "%s must be a decimal number up to %" PRIu64 ", not '%s'",
				       what, most, text);
	return NULL;
}
