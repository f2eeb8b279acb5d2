/* SPDX-License-Identifier: LGPL-2.1-or-later */
/*
 * The files of an events directory. `cpu_types` gives each CPU type's properties, and how to
 * recognize it in /proc/cpuinfo. A type's `events` lists its events, and its `unit_masks` the sets
 * of values that narrow what an event counts. All share a search path, comments, includes and tags.
 */
#ifndef OP_EVENTS_DIRECTORY_H
#define OP_EVENTS_DIRECTORY_H

#include "libop/base/arena.h"
#include "libop/base/text.h"
#include "libop/events/catalog.h"

/* data_file.c */

/* Receives the results of a check. */
struct op_reviewer {
	/* Each message starts with its file and line. */
	void (*report)(struct op_reviewer *reviewer, bool is_error, const char *message);
	/* Called after each CPU type's problems, with the number of its events that are sound. */
	void (*checked)(struct op_reviewer *reviewer, const char *cpu_type, size_t events);
};

/* Reports the error and returns NULL. Without a reviewer, or memory, returns the error. */
OP_MUST_CHECK struct op_error *op_reviewer_take(struct op_reviewer *reviewer,
						struct op_error *error);

/* Where event files are looked for, and where the results of reading them go. */
struct op_event_files {
	const char *directories[3];
	size_t count;
	/* Keeps the files' text, so a parser may keep pointers into its line. */
	struct op_arena *arena;
	/* If set, a bad line is reported to the reviewer and reading goes on. */
	struct op_reviewer *reviewer;
};

/* Appends the user's directory, if there is one, and then ours. */
OP_MUST_CHECK struct op_error *op_event_files_add_defaults(struct op_event_files *files);
OP_MUST_CHECK struct op_error *op_event_files_add_shipped(struct op_event_files *files);

bool op_event_files_have(const struct op_event_files *files, const char *cpu_type,
			 const char *file);

struct op_place {
	const char *file;
	unsigned int line;
};

struct op_data_reader {
	const struct op_event_files *files;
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

struct op_tag {
	const char *name;
	/* Starts as NULL, and stays so if the line lacks the tag. */
	char **value;
};

/* Cuts up `tag:value ... : description`, whose description may be "". `tags` ends in zeros. */
OP_MUST_CHECK struct op_error *op_data_split_tags(char *line, const struct op_tag *tags,
						  const char **description);

/* `what` names the value in the message. Hexadecimal needs its 0x. */
OP_MUST_CHECK struct op_error *op_data_hex(const char *what, const char *text, unsigned int bits,
					   uint64_t *value);
OP_MUST_CHECK struct op_error *op_data_decimal(const char *what, const char *text, uint64_t most,
					       uint64_t *value);

bool op_data_is_hex(const char *text);

/* unit_masks.c */

/* Bits of `extra`. All but PEBS lie where x86's event select register has them. */
#define OP_EXTRA_EDGE (1U << 18)
#define OP_EXTRA_PEBS (1U << 19)
#define OP_EXTRA_ANY (1U << 21)
#define OP_EXTRA_INV (1U << 23)
#define OP_EXTRA_CMASK_SHIFT 24

enum op_mask_type {
	OP_MASK_MANDATORY,
	OP_MASK_EXCLUSIVE,
	OP_MASK_BITMASK
};

struct op_mask {
	uint64_t value;
	uint32_t extra;
	/* NULL when it has none. */
	const char *name;
	const char *description;
	/* It was chosen by its name rather than its value. */
	bool by_name;
};

struct op_mask_set {
	const char *name;
	enum op_mask_type type;
	const struct op_mask *entries;
	size_t count;
	struct op_mask preset;
	/* There is no default, and `preset` means nothing. */
	bool needs_choice;
	struct op_place place;
	bool used;
};

typedef OP_VECTOR(struct op_mask_set *) op_mask_sets;

/* The set "zero" of an event that has no masks. */
extern const struct op_mask_set op_no_masks;

const char *op_mask_type_name(enum op_mask_type type);

/* A type without the file has no sets. */
OP_MUST_CHECK struct op_error *op_mask_sets_read(const struct op_event_files *files,
						 const char *cpu_type, op_mask_sets *sets);

/* The set for an event's `um:` value, which may name several to merge. It cuts `names` up. */
OP_MUST_CHECK struct op_error *op_mask_sets_find(const op_mask_sets *sets, char *names,
						 struct op_arena *arena,
						 const struct op_mask_set **found);

/* The mask that a user wrote: a number, a name, names with `+` between, or "" for the default. */
OP_MUST_CHECK struct op_error *op_mask_set_choose(const struct op_mask_set *set, const char *text,
						  struct op_arena *arena, struct op_mask *mask);

/* event_file.c */

#define OP_MAX_COUNTERS 64
#define OP_ANY_COUNTER UINT64_MAX
#define OP_NO_FILTER (-1)

struct op_definition {
	const char *name;
	const char *description;
	/* Every field is set but the mask. */
	struct op_native_event native;
	const struct op_mask_set *masks;
	uint64_t minimum;
	/* The bit of CPUID leaf 0xA's EBX that hides it, or OP_NO_FILTER. */
	int filter;
};

typedef OP_VECTOR(struct op_definition) op_definitions;

OP_MUST_CHECK struct op_error *op_definitions_read(const struct op_event_files *files,
						   const char *cpu_type,
						   op_definitions *definitions);

/* cpu_types.c */

typedef OP_VECTOR(struct op_cpu_type) op_cpu_type_list;

/* Reads each directory's file. Each `match` line repeats its type, with that line's conditions. */
OP_MUST_CHECK struct op_error *op_cpu_types_read(const struct op_event_files *files,
						 op_cpu_type_list *types);

const struct op_cpu_type *op_cpu_types_find(const op_cpu_type_list *types, const char *name);

/* The name of the first type that fits that CPU and has an events file, or NULL. */
const char *op_cpu_types_detect(const op_cpu_type_list *types, const struct op_event_files *files,
				const char *cpuinfo, int cpu);

/* Copies a field of that CPU, or else of the whole machine. False when there is none. */
bool op_cpuinfo_field(const char *cpuinfo, int cpu, const char *field, struct op_buffer *value);

/* directory.c */

typedef OP_VECTOR(const char *) op_names;

/* Appends the sorted names in a directory, but for hidden ones. An unreadable one has none. */
OP_MUST_CHECK OP_PRINTF(3, 4) struct op_error *op_directory_names(struct op_arena *arena,
								  op_names *names,
								  const char *path_format, ...);

/* Appends each CPU type that has an `events` file in the directory, unless `types` has it. */
OP_MUST_CHECK struct op_error *op_directory_cpu_types(const char *directory, struct op_arena *arena,
						      op_names *types);

/* Checks an events directory, or one architecture or CPU type within one. */
OP_MUST_CHECK struct op_error *op_directory_check(const char *directory,
						  struct op_reviewer *reviewer);

#endif
