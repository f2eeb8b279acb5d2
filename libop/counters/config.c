// SPDX-License-Identifier: LGPL-2.1-or-later
/* The plain values of the public interface: the last error, and configurations. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "libop/counters/objects.h"

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

static _Thread_local char last_message[1024];

const char *opscope_last_error(void)
{
	return last_message;
}

int op_counters_result(struct op_error *error)
{
	static const int numbers[] = {
		[OP_ERROR_NO_MEMORY] = ENOMEM,	[OP_ERROR_SYSTEM] = EIO,
		[OP_ERROR_INVALID] = EINVAL,	[OP_ERROR_NOT_FOUND] = ENOENT,
		[OP_ERROR_PERMISSION] = EACCES, [OP_ERROR_UNSUPPORTED] = EOPNOTSUPP,
		[OP_ERROR_BUSY] = EBUSY,
	};

	if (!error)
		return 0;

	int number = error->number > 0 ? error->number : numbers[error->kind];

	snprintf(last_message, sizeof(last_message), "%s", error->message);
	op_error_destroy(error);
	return -number;
}

/* Locking changes nothing that a caller sees, so a constant configuration may be locked. */
static pthread_mutex_t *lock_of(const struct opscope_config *config)
{
	return (pthread_mutex_t *)&config->lock;
}

static struct op_config_value *find_value(const struct opscope_config *config, const char *key)
{
	op_vector_for_each(value, &config->values)
		if (strcmp(value->key, key) == 0)
			return value;
	return NULL;
}

static struct op_error *set_value(struct opscope_config *config, const char *key, uint64_t value)
{
	struct op_config_value *known = find_value(config, key);

	if (known) {
		known->value = value;
		return NULL;
	}

	struct op_config_value added = { op_arena_strdup(&config->keys, key), value };

	return added.key ? op_vector_push(&config->values, added) : op_error_no_memory();
}

struct op_error *op_config_copy(const struct opscope_config *config, struct opscope_config **result)
{
	OP_AUTO(opscope_config_unref) struct opscope_config *copy = malloc(sizeof(*copy));

	if (!copy)
		return op_error_no_memory();
	*copy = (struct opscope_config){ .references = 1, .lock = PTHREAD_MUTEX_INITIALIZER };
	if (config) {
		OP_HOLD(lock_of(config));

		op_vector_for_each(value, &config->values)
			OP_TRY(set_value(copy, value->key, value->value));
		copy->threshold = config->threshold;
		copy->callback = config->callback;
		copy->callback_data = config->callback_data;
	}
	*result = op_steal(copy);
	return NULL;
}

int opscope_config_create(struct opscope_config **config)
{
	return op_counters_result(op_config_copy(NULL, config));
}

struct opscope_config *opscope_config_ref(struct opscope_config *config)
{
	config->references++;
	return config;
}

void opscope_config_unref(struct opscope_config *config)
{
	if (!config || --config->references)
		return;
	pthread_mutex_destroy(&config->lock);
	op_vector_deinit(&config->values);
	op_arena_deinit(&config->keys);
	free(config);
}

int opscope_config_set(struct opscope_config *config, const char *key, uint64_t value)
{
	OP_HOLD(&config->lock);

	if (!*key || key[strspn(key, KEY_CHARACTERS)])
		return op_counters_result(op_error_create(
			OP_ERROR_INVALID, "a key is letters, digits, '_' and '-', not '%s'", key));
	return op_counters_result(set_value(config, key, value));
}

int opscope_config_get(const struct opscope_config *config, const char *key, uint64_t *value)
{
	OP_HOLD(lock_of(config));
	const struct op_config_value *known = find_value(config, key);

	if (!known)
		return op_counters_result(
			op_error_create(OP_ERROR_NOT_FOUND, "the key '%s' is not set", key));
	*value = known->value;
	return 0;
}

int opscope_config_set_threshold(struct opscope_config *config, uint64_t threshold,
				 opscope_overflow_fn *callback, void *data)
{
	OP_HOLD(&config->lock);

	if (threshold > INT64_MAX || (threshold && !callback))
		return op_counters_result(op_error_create(
			OP_ERROR_INVALID, "a threshold must be below 2^63, and needs a callback"));
	config->threshold = threshold;
	config->callback = callback;
	config->callback_data = data;
	return 0;
}
