// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Each table loses its old rows at its own pace. So `state` says which days are kept, reports and
 * pushes leave out the others, and the rows are deleted only later.
 */
#include <inttypes.h>

#include "cli/message.h"
#include "pp/fleet/server.h"

#define MOST_DAYS 3650
/* A TTL counts from the start of a row's day in the server's time zone, and not from its end. */
#define GRACE_DAYS 2
/* The first release with all the TTL settings that are used here. */
#define FIRST_RELEASE_WITH_TTL 22

struct op_error *pp_fleet_parse_keep(const char *text, struct pp_fleet_keep *keep)
{
	size_t digits = strspn(text, "0123456789");
	unsigned long days = strtoul(text, NULL, 10);

	if (strcmp(text, "none") != 0 &&
	    (strcmp(text + digits, "d") != 0 || !days || days > MOST_DAYS))
		return op_error_create(OP_ERROR_INVALID,
				       "--keep takes whole days from 1d to %dd, or none, not '%s'",
				       MOST_DAYS, text);
	*keep = (struct pp_fleet_keep){ true, (uint32_t)days };
	return NULL;
}

/* Gives the row in force, with the first day that it keeps today, or leaves `state` zero. */
static struct op_error *read_state(struct pp_server *server, struct pp_state_row *state)
{
	return pp_server_select(server,
				&(struct pp_selection){ .fields = pp_state_fields, .row = state },
				"SELECT shard, serial, version, keep_days, " PP_FIRST_KEPT_DAY
				" FROM `%s`.state ORDER BY serial DESC LIMIT 1",
				server->access.database);
}

static struct op_error *write_state(struct pp_server *server, struct pp_state_row *state,
				    uint32_t keep_days)
{
	OP_AUTO_BUFFER struct op_buffer row = { 0 };

	if (!state->serial++)
		OP_TRY(pp_random_key(&state->shard));
	state->version = OP_MAX(state->version, PP_FLEET_VERSION);
	state->keep_days = keep_days;
	pp_record_encode(pp_state_fields, state, &row);
	OP_TRY(op_buffer_check(&row));
	OP_TRY(pp_server_insert(server, "state", pp_state_fields, &row, false));
	return read_state(server, state);
}

/* A part of these tables has one day, so it is dropped whole and never rewritten. */
static struct op_error *drop_whole_parts(struct pp_server *server)
{
	for (enum pp_table table = PP_DICTIONARIES; table < PP_TABLES; table++)
		OP_TRY(pp_server_execute(
			server,
			"ALTER TABLE `%s`.%s MODIFY SETTING ttl_only_drop_parts = 1, materialize_ttl_recalculate_only = 1",
			server->access.database, pp_tables[table].name));
	return NULL;
}

/*
 * No limit is a far TTL. After REMOVE TTL each part would keep its old expiry, and be dropped by it
 * as soon as the table has a TTL again.
 */
static struct op_error *set_ttl(struct pp_server *server, uint32_t days)
{
	OP_AUTO_FREE char *expiry = days ? op_text_format("day + %" PRIu32, days + GRACE_DAYS) :
					   strdup("greatest(day, toDate('2100-01-01'))");

	if (!expiry)
		return op_error_no_memory();
	for (enum pp_table table = 0; table < PP_TABLES; table++)
		OP_TRY(pp_server_execute(
			server,
			"ALTER TABLE `%s`.%s MODIFY TTL %s SETTINGS materialize_ttl_after_modify = 1, replication_alter_partitions_sync = 0",
			server->access.database, pp_tables[table].name, expiry));
	return NULL;
}

/* Unlike DROP PARTITION, a mutation has no limit on what it deletes. */
static struct op_error *delete_old_days(struct pp_server *server, uint32_t first_day)
{
	/* The day before stays for reports that began before midnight. */
	for (enum pp_table table = PP_TABLES; table-- > 0;)
		OP_TRY(pp_server_execute(
			server, "ALTER TABLE `%s`.%s DELETE WHERE day < toDate(%" PRIu32 ")",
			server->access.database, pp_tables[table].name, first_day - 1));
	cli_note("%s is too old to delete by itself; run this command daily to free the room",
		 server->access.url);
	return NULL;
}

struct op_error *pp_retention_apply(struct pp_server *server, struct pp_fleet_keep keep)
{
	struct pp_state_row state = { 0 };
	struct pp_version_row release = { 0 };
	static const struct pp_field fields[] = { PP_FIELD(pp_version_row, version, U32), { 0 } };

	OP_TRY(read_state(server, &state));

	uint32_t days = keep.given ? keep.days : state.keep_days;
	/* Until all tables have the new TTL, the shorter of the two limits is in force. */
	uint32_t shorter = days && state.keep_days ? OP_MIN(days, state.keep_days) :
						     OP_MAX(days, state.keep_days);

	OP_TRY(pp_server_select(server, &(struct pp_selection){ .fields = fields, .row = &release },
				"SELECT toUInt32(splitByChar('.', version())[1])"));

	bool has_ttl = shorter && release.version >= FIRST_RELEASE_WITH_TTL;

	/* An account that may not alter tables fails here, before any day is given up. */
	if (has_ttl)
		OP_TRY(drop_whole_parts(server));
	if (state.version < PP_FLEET_VERSION || shorter != state.keep_days)
		OP_TRY(write_state(server, &state, shorter));
	server->first_day = state.first_day;
	if (has_ttl)
		OP_TRY(set_ttl(server, days));
	if (days != state.keep_days)
		OP_TRY(write_state(server, &state, days));
	if (days && state.first_day && release.version < FIRST_RELEASE_WITH_TTL)
		OP_TRY(delete_old_days(server, state.first_day));
	return NULL;
}
