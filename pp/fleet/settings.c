// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The settings with which ClickHouse would give a wrong or partial answer, or lose an insert, and
 * report success. Limits that end a query with an error stay as the administrator set them.
 */
#include "pp/fleet/server.h"

/* With the text that system.settings shows for the value. */
static const struct pin {
	const char *name;
	const char *value;
	/* It has no effect on reading. */
	bool for_writers;
} pins[] = {
	/* These leave out shards, or have one shard's slices decide for all. */
	{ "skip_unavailable_shards", "0", false },
	{ "prefer_global_in_and_join", "0", false },
	{ "distributed_group_by_no_merge", "0", false },
	{ "allow_experimental_parallel_reading_from_replicas", "0", false },
	/* These cut or filter an answer, or give an old one. */
	{ "limit", "0", false },
	{ "offset", "0", false },
	{ "additional_table_filters", "{}", false },
	{ "additional_result_filter", "", false },
	{ "use_query_cache", "0", false },
	{ "read_overflow_mode", "throw", false },
	{ "read_overflow_mode_leaf", "throw", false },
	{ "group_by_overflow_mode", "throw", false },
	{ "sort_overflow_mode", "throw", false },
	{ "result_overflow_mode", "throw", false },
	{ "timeout_overflow_mode", "throw", false },
	{ "timeout_overflow_mode_leaf", "throw", false },
	{ "set_overflow_mode", "throw", false },
	{ "transfer_overflow_mode", "throw", false },
	/* These change the types of columns. */
	{ "aggregate_functions_null_for_empty", "0", false },
	{ "data_type_default_nullable", "0", true },
	/* These answer before rows are stored, skip rows, or store a run on another shard. */
	{ "wait_for_async_insert", "1", true },
	{ "input_format_allow_errors_num", "0", true },
	{ "input_format_allow_errors_ratio", "0", true },
	{ "insert_shard_id", "0", true },
};

struct settings {
	struct pp_texts names;
	struct pp_texts values;
};

/* NULL for a setting that the server does not have. */
static const char *value_of(const struct settings *settings, const char *name)
{
	for (size_t i = 0; i < settings->names.count && i < settings->values.count; i++) {
		if (!strcmp(settings->names.items[i], name))
			return settings->values.items[i];
	}
	return NULL;
}

/* The answer is one row, so that `limit` cannot cut it. */
static struct op_error *read_settings(struct pp_server *server, struct op_arena *arena,
				      struct settings *settings)
{
	static const struct pp_field fields[] = { PP_FIELD(settings, names, TEXTS),
						  PP_FIELD(settings, values, TEXTS),
						  { 0 } };
	OP_AUTO_BUFFER struct op_buffer names = { 0 };

	for (const struct pin *pin = pins; pin < pins + OP_COUNT_OF(pins); pin++)
		op_buffer_printf(&names, ", '%s'", pin->name);
	OP_TRY(op_buffer_check(&names));
	return pp_server_select(
		server, &(struct pp_selection){ .fields = fields, .row = settings, .arena = arena },
		"SELECT groupArray(name), groupArray(value) FROM system.settings WHERE name IN ('readonly'%s)",
		names.bytes);
}

static struct op_error *refuse(struct pp_server *server, struct op_error *error,
			       const char *harmful)
{
	if (error && error->kind != OP_ERROR_PERMISSION)
		return error;
	op_error_destroy(error);
	server->failed = true;
	return op_error_create(
		OP_ERROR_PERMISSION,
		"%s has %s for this account, which would make answers wrong, and does not let it change that; correct the account's profile, or give it readonly=2",
		server->access.url, harmful);
}

/* An account with readonly=1 may pin nothing, so its settings must be right as they are. */
struct op_error *pp_server_pin_settings(struct pp_server *server)
{
	OP_SCOPED(op_arena_deinit) struct op_arena arena = { 0 };
	OP_AUTO_BUFFER struct op_buffer harmful = { 0 };
	struct settings settings = { 0 };

	op_buffer_truncate(&server->pins, 0);
	OP_TRY(read_settings(server, &arena, &settings));
	if (!value_of(&settings, "readonly")) {
		op_buffer_append_text(
			&server->pins,
			"offset=0&read_overflow_mode=throw&additional_result_filter=&");

		struct op_error *error = read_settings(server, &arena, &settings);

		if (error || !value_of(&settings, "readonly"))
			return refuse(server, error, "offset, read_overflow_mode or a filter set");
		op_buffer_truncate(&server->pins, 0);
		op_buffer_append_text(&harmful, "offset, read_overflow_mode or a filter set");
	}

	const char *readonly = value_of(&settings, "readonly");

	server->may_write = !strcmp(readonly, "0");
	for (const struct pin *pin = pins; pin < pins + OP_COUNT_OF(pins); pin++) {
		const char *value = value_of(&settings, pin->name);

		if (!value || (pin->for_writers && !server->may_write))
			continue;

		bool differs = strcmp(value, pin->value) != 0;

		if (differs)
			op_buffer_printf(&harmful, "%s%s set", harmful.size ? " and " : "",
					 pin->name);
		if (differs || strcmp(readonly, "1") != 0)
			pp_add_parameter(&server->pins, pin->name, "", pin->value);
	}
	OP_TRY(op_buffer_check(&server->pins));
	OP_TRY(op_buffer_check(&harmful));

	struct op_error *error = harmful.size ? read_settings(server, &arena, &settings) : NULL;

	return error ? refuse(server, error, harmful.bytes) : NULL;
}

/* A current server passes a pin on to the other shards only if it changed the setting here. */
struct op_error *pp_server_check_shards(struct pp_server *server)
{
	static const struct pp_field fields[] = { PP_FIELD(settings, names, TEXTS), { 0 } };
	OP_SCOPED(op_arena_deinit) struct op_arena arena = { 0 };
	OP_AUTO_BUFFER struct op_buffer differs = { 0 };
	struct settings settings = { 0 };

	for (const struct pin *pin = pins; pin < pins + OP_COUNT_OF(pins); pin++)
		op_buffer_printf(&differs, " OR (name = '%s' AND value != '%s')", pin->name,
				 pin->value);
	OP_TRY(op_buffer_check(&differs));
	OP_TRY(pp_server_select(
		server,
		&(struct pp_selection){ .fields = fields, .row = &settings, .arena = &arena },
		"SELECT arraySort(groupUniqArray(name)) FROM `%s`.settings" PP_CLUSTER_SUFFIX
		" WHERE 0%s",
		server->access.database, differs.bytes));
	for (const struct pin *pin = pins; pin < pins + OP_COUNT_OF(pins); pin++) {
		for (size_t i = 0; i < settings.names.count; i++) {
			if (strcmp(settings.names.items[i], pin->name) != 0 ||
			    (pin->for_writers && !server->may_write))
				continue;
			server->failed = true;
			return op_error_create(
				OP_ERROR_PERMISSION,
				"a shard of %s has %s set, which would make answers wrong; correct the profile of the account in remote_servers",
				server->access.url, pin->name);
		}
	}
	return NULL;
}
