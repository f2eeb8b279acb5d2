/* SPDX-License-Identifier: GPL-2.0-or-later */
/* --by sorts samples into groups: those of one group agree in the values of the chosen keys. */
#ifndef OP_PP_MODEL_GROUP_H
#define OP_PP_MODEL_GROUP_H

#include "pp/model/text.h"

enum pp_key {
	PP_KEY_PROCESS,
	PP_KEY_THREAD,
	PP_KEY_COMM,
	PP_KEY_CGROUP,
	PP_KEY_CPU,
	PP_KEY_HOST,
	PP_KEY_APPLICATION,
	/* The values of these depend on the frame. */
	PP_KEY_IMAGE,
	PP_KEY_FILE,
	PP_KEY_LINE,
	PP_KEYS,
};

/* As --by takes them, and then NULL. */
extern const char *const pp_key_names[PP_KEYS + 1];

/* In the order of their columns. */
struct pp_keys {
	enum pp_key all[PP_KEYS];
	size_t count;
};

/* Adds the keys of a comma list. */
OP_MUST_CHECK struct op_error *pp_keys_parse(struct pp_keys *keys, const char *text);
bool pp_keys_have(const struct pp_keys *keys, enum pp_key key);

static inline bool pp_keys_need_lines(const struct pp_keys *keys)
{
	return pp_keys_have(keys, PP_KEY_FILE) || pp_keys_have(keys, PP_KEY_LINE);
}

static inline bool pp_keys_depend_on_frame(const struct pp_keys *keys)
{
	return pp_keys_have(keys, PP_KEY_IMAGE) || pp_keys_need_lines(keys);
}

/* Values compare as bytes. */
struct pp_key_value {
	/* A name or a whole path, which the model has once. NULL if it is unknown, and for a CPU.
	 */
	const char *text;
	/* The id of a process, thread or CPU, or a line. Otherwise, and if unknown, OP_NONE. */
	uintptr_t number;
};

/* Appends the value as reports show it, such as "postgres (812)" or "parse.c:40". Not escaped. */
void pp_key_value_describe(enum pp_key key, struct pp_key_value value, bool long_names,
			   struct op_buffer *text);

#endif
