/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the files of an events directory share: the search path, comments, includes and tags. */
#ifndef OP_EVENTS_DATA_FILE_H
#define OP_EVENTS_DATA_FILE_H

#include "libop/base/arena.h"
#include "libop/base/text.h"

struct op_search_path {
	const char *directories[3];
	size_t count;
};

/* Appends the user's directory, if there is one, and then ours. */
OP_MUST_CHECK struct op_error *op_search_path_add_defaults(struct op_search_path *path,
							   struct op_arena *arena);
OP_MUST_CHECK struct op_error *op_search_path_add_shipped(struct op_search_path *path,
							  struct op_arena *arena);

bool op_search_path_has(const struct op_search_path *path, const char *cpu_type, const char *file);

/* Receives the problems that a check finds. Each message starts with its file and line. */
struct op_reviewer {
	void (*report)(struct op_reviewer *reviewer, bool is_error, const char *message);
};

struct op_place {
	const char *file;
	unsigned int line;
};

struct op_data_reader {
	const struct op_search_path *path;
	/* Keeps the files' text, so a parser may keep pointers into its line. */
	struct op_arena *arena;
	/* If set, a bad line is reported to the reviewer and reading goes on. */
	struct op_reviewer *reviewer;
	/* Gets each line that is no comment or include, trimmed. */
	struct op_error *(*parse_line)(struct op_data_reader *reader, char *line);
	struct op_place place;
	unsigned int files_read;
};

/* Reads CPU_TYPE/FILE from the first directory that has it, with all that it includes. */
OP_MUST_CHECK struct op_error *op_data_read(struct op_data_reader *reader, const char *cpu_type,
					    const char *file);

/* Reads one file, in which `include:` means nothing. */
OP_MUST_CHECK struct op_error *op_data_read_path(struct op_data_reader *reader, const char *path);

/* Prefixes the error with file and line. With a reviewer, reports it and returns NULL. */
OP_MUST_CHECK struct op_error *op_data_fail(struct op_data_reader *reader, struct op_place place,
					    struct op_error *error);

OP_PRINTF(3, 4)
void op_data_warn(struct op_data_reader *reader, struct op_place place, const char *format, ...);

/* Cuts off the next word and leaves `*text` at the one after it. NULL at the end. */
char *op_data_next_word(char **text);

/*
 * Cuts up `tag:value ... : description`. `tags` ends in NULL; `values` starts as NULLs and gets the
 * value of each tag that is there. A line without a description has "".
 */
OP_MUST_CHECK struct op_error *op_data_split_tags(char *line, const char *const *tags,
						  char **values, const char **description);

/* `what` names the value in the message. Hexadecimal needs its 0x. */
OP_MUST_CHECK struct op_error *op_data_hex(const char *what, const char *text, unsigned int bits,
					   uint64_t *value);
OP_MUST_CHECK struct op_error *op_data_decimal(const char *what, const char *text, uint64_t most,
					       uint64_t *value);

bool op_data_is_hex(const char *text);

#endif
