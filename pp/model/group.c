// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/model/group.h"

#include <inttypes.h>

#include "libop/base/file.h"
#include "pp/model/model.h"

const char *const pp_key_names[PP_KEYS + 1] = {
	[PP_KEY_PROCESS] = "process",
	[PP_KEY_THREAD] = "thread",
	[PP_KEY_COMM] = "comm",
	[PP_KEY_CGROUP] = "cgroup",
	[PP_KEY_CPU] = "cpu",
	[PP_KEY_HOST] = "host",
	[PP_KEY_APPLICATION] = "application",
	[PP_KEY_IMAGE] = "image",
	[PP_KEY_FILE] = "file",
	[PP_KEY_LINE] = "line",
};

bool pp_keys_have(const struct pp_keys *keys, enum pp_key key)
{
	for (size_t i = 0; i < keys->count; i++) {
		if (keys->all[i] == key)
			return true;
	}
	return false;
}

struct op_error *pp_keys_parse(struct pp_keys *keys, const char *text)
{
	OP_SCOPED(pp_list_deinit) struct pp_list words = { 0 };
	unsigned int key;

	OP_TRY(pp_list_split(&words, text));
	if (!words.words.count)
		return pp_choose("--by", pp_key_names, text, &key);
	op_vector_for_each(word, &words.words) {
		OP_TRY(pp_choose("--by", pp_key_names, *word, &key));
		if (!pp_keys_have(keys, key))
			keys->all[keys->count++] = key;
	}
	return NULL;
}

void pp_key_value_describe(enum pp_key key, struct pp_key_value value, bool long_names,
			   struct op_buffer *text)
{
	const char *name = value.text ? value.text : PP_UNKNOWN_SYMBOL;

	if (key >= PP_KEY_APPLICATION || key == PP_KEY_PROCESS)
		name = long_names || *name != '/' ? name : op_file_base_name(name);
	if (value.number == OP_NONE)
		op_buffer_append_text(text, name);
	else if (key == PP_KEY_CPU)
		op_buffer_printf(text, "%" PRIuPTR, value.number);
	else if (key == PP_KEY_LINE)
		op_buffer_printf(text, "%s:%" PRIuPTR, name, value.number);
	else
		op_buffer_printf(text, "%s (%" PRIuPTR ")", name, value.number);
}
