// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Creates the fleet's tables on one server. Schema 2 is schema 1 and more tables, so the same steps
 * migrate. Each step can be repeated, and none changes what an older opscope reads or writes.
 */

#include "cli/message.h"
#include "pp/fleet/sums.h"

#define MOST_LISTED 20

struct member {
	const char *cluster;
	const char *host;
	uint32_t replica;
};

struct survey {
	const char *wanted;
	struct pp_list clusters;
	struct pp_list hosts;
	size_t shards;
	bool has_replicas;
	struct op_arena arena;
};

static void survey_deinit(struct survey *survey)
{
	pp_list_deinit(&survey->clusters);
	pp_list_deinit(&survey->hosts);
	op_arena_deinit(&survey->arena);
}

static struct op_error *take_member(void *state, void *row)
{
	struct survey *survey = state;
	const struct member *member = row;

	if (!pp_list_has(&survey->clusters, member->cluster))
		OP_TRY(pp_list_add(&survey->clusters, member->cluster));
	if (strcmp(member->cluster, survey->wanted) != 0)
		return NULL;
	survey->has_replicas |= member->replica > 1;
	survey->shards++;
	return pp_list_has(&survey->hosts, member->host) ?
		       NULL :
		       pp_list_add(&survey->hosts, member->host);
}

static struct op_error *find_cluster(struct pp_server *server, struct survey *survey)
{
	static const struct pp_field fields[] = { PP_FIELD(member, cluster, TEXT),
						  PP_FIELD(member, host, TEXT),
						  PP_FIELD(member, replica, U32),
						  { 0 } };
	struct pp_selection selection = { .fields = fields,
					  .row = &(struct member){ 0 },
					  .arena = &survey->arena,
					  .visit = take_member,
					  .state = survey };
	OP_AUTO_BUFFER struct op_buffer known = { 0 };

	OP_TRY(pp_server_select(
		server, &selection,
		"SELECT cluster, host_name, toUInt32(replica_num) FROM system.clusters"));
	pp_list_join(&survey->clusters, ", ", MOST_LISTED, &known);
	if (!survey->hosts.words.count)
		return op_error_create(
			OP_ERROR_NOT_FOUND,
			"%s knows no cluster '%s'; add it to remote_servers in each server's configuration%s%s",
			server->access.url, survey->wanted, known.size ? ", or choose from " : "",
			op_buffer_text(&known));
	if (survey->has_replicas)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"the cluster '%s' has replicas, which would drift apart, as the fleet's tables are not replicated; add a cluster with one server for each shard",
			survey->wanted);
	return NULL;
}

static struct op_error *create_local(struct pp_server *server, const char *name,
				     const struct pp_field *fields, const char *engine,
				     const char *order)
{
	OP_AUTO_BUFFER struct op_buffer columns = { 0 };

	pp_record_describe(fields, true, &columns);
	OP_TRY(op_buffer_check(&columns));
	return pp_server_execute(server,
				 "CREATE TABLE IF NOT EXISTS `%s`.%s (%s) ENGINE = %s ORDER BY %s",
				 server->access.database, name, columns.bytes, engine, order);
}

static void append_literal(struct op_buffer *sql, const char *text)
{
	op_buffer_append_text(sql, "'");
	for (; *text; text++)
		op_buffer_printf(sql, "\\x%02x", (unsigned char)*text);
	op_buffer_append_text(sql, "'");
}

/* `cluster` is a literal. */
static struct op_error *create_distributed(struct pp_server *server, const char *cluster,
					   const char *name, const char *sharding)
{
	const char *database = server->access.database;

	return pp_server_execute(server,
				 "CREATE TABLE IF NOT EXISTS `%s`.%s" PP_CLUSTER_SUFFIX
				 " AS `%s`.%s ENGINE = Distributed(%s, '%s', '%s', %s)",
				 database, name, database, name, cluster, database, name, sharding);
}

/* All of a run lies on one shard, which can then tell by itself which of its slices count. */
static struct op_error *create_tables(struct pp_server *server, const char *cluster)
{
	OP_AUTO_BUFFER struct op_buffer literal = { 0 };

	append_literal(&literal, cluster ? cluster : "");
	OP_TRY(op_buffer_check(&literal));
	OP_TRY(pp_server_execute(server, "CREATE DATABASE IF NOT EXISTS `%s`",
				 server->access.database));
	for (enum pp_table table = 0; table < PP_TABLES; table++) {
		const struct pp_table_layout *layout = &pp_tables[table];
		bool dictionary = table < PP_DICTIONARIES;

		OP_TRY(create_local(server, layout->name, layout->fields,
				    dictionary ? "ReplacingMergeTree(day)" :
						 "MergeTree() PARTITION BY day",
				    layout->order));
		if (cluster)
			OP_TRY(create_distributed(server, literal.bytes, layout->name,
						  dictionary ? "key" : "run"));
	}
	if (cluster)
		OP_TRY(pp_server_execute(
			server,
			"CREATE TABLE IF NOT EXISTS `%s`.settings" PP_CLUSTER_SUFFIX
			" (name String, value String) ENGINE = Distributed(%s, 'system', 'settings')",
			server->access.database, literal.bytes));
	/* Commands take this table as proof that the server has all the others. */
	OP_TRY(create_local(server, "state", pp_state_fields, "MergeTree()", "serial"));
	if (cluster)
		OP_TRY(create_distributed(server, literal.bytes, "state", "shard"));
	return create_local(server, "version", pp_version_fields, "MergeTree()", "version");
}

/* Without ZooKeeper no server can create tables on another, so each needs its own call. */
static struct op_error *report_on_cluster(struct pp_server *server, const struct survey *survey)
{
	static const struct pp_field fields[] = { PP_FIELD(pp_entry, key, U64), { 0 } };
	struct pp_selection selection = { .fields = fields, .row = &(struct pp_entry){ 0 } };
	OP_AUTO_BUFFER struct op_buffer hosts = { 0 };

	pp_list_join(&survey->hosts, ", ", MOST_LISTED, &hosts);

	struct op_error *error = pp_server_select(
		server, &selection, "SELECT count() FROM `%s`.state" PP_CLUSTER_SUFFIX,
		server->access.database);

	if (error && error->kind == OP_ERROR_PERMISSION)
		return error;
	if (error)
		cli_note("%s is ready, but not all of %s yet; run the same for each server on %s",
			 server->access.url, survey->wanted, op_buffer_text(&hosts));
	else
		cli_note("all %zu shards of %s are ready", survey->shards, survey->wanted);
	op_error_destroy(error);
	return NULL;
}

struct op_error *pp_fleet_create(const struct pp_fleet_options *options, const char *cluster,
				 struct pp_fleet_keep keep)
{
	OP_SCOPED(pp_server_deinit) struct pp_server server = { 0 };
	OP_SCOPED(survey_deinit) struct survey survey = { .wanted = cluster };
	OP_AUTO_BUFFER struct op_buffer row = { 0 };
	struct pp_version_row present;
	struct pp_version_row wanted = { PP_FLEET_OLDEST_CLIENT, cluster ? cluster : "" };

	OP_TRY(pp_server_init(&server, options));
	OP_TRY(pp_server_pin_settings(&server));
	OP_TRY(pp_server_read_version(&server, &survey.arena, &present));
	if (cluster)
		OP_TRY(find_cluster(&server, &survey));
	if (present.version && strcmp(present.cluster, wanted.cluster) != 0)
		return op_error_create(
			OP_ERROR_INVALID,
			"the database %s at %s was made %s%s; give the same, or another database with ?database=NAME",
			server.access.database, server.access.url,
			*present.cluster ? "with --cluster=" : "without --cluster",
			present.cluster);
	OP_TRY(create_tables(&server, cluster));
	OP_TRY(pp_retention_apply(&server, keep));
	/* After the tables, so that nobody uses a schema that is half made. */
	pp_record_encode(pp_version_fields, &wanted, &row);
	if (!present.version)
		OP_TRY(pp_server_insert(&server, "version", pp_version_fields, &row, false));
	else
		OP_TRY(pp_sums_make_all(&server));
	if (cluster)
		return report_on_cluster(&server, &survey);
	cli_note("%s is ready", server.access.url);
	return NULL;
}
