/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The fleet's tables, which docs/internals/fleet-schema.md explains. Those before `samples` are
 * dictionaries, whose keys are hashes of content: every machine arrives at the same ones, and the
 * server keeps one row.
 */
#ifndef OP_PP_FLEET_TABLES_H
#define OP_PP_FLEET_TABLES_H

#include "libop/base/cursor.h"
#include "libop/base/table.h"
#include "libop/store/model.h"
#include "libop/store/profile.h"
#include "pp/model/text.h"

/* With the C type of each. */
enum pp_field_type {
	PP_FIELD_FLAG,	/* bool */
	PP_FIELD_DAY,	/* uint16_t, since 1970 */
	PP_FIELD_U32,	/* uint32_t */
	PP_FIELD_U64,	/* uint64_t */
	PP_FIELD_I64,	/* int64_t */
	PP_FIELD_TEXT,	/* const char * */
	PP_FIELD_WORDS, /* struct pp_words */
	PP_FIELD_TEXTS, /* struct pp_texts */
};

struct pp_words {
	const uint64_t *items;
	size_t count;
};

struct pp_texts {
	const char *const *items;
	size_t count;
};

/* Maps a struct's member to a RowBinary column. A list of fields ends in one without a name. */
struct pp_field {
	const char *name;
	enum pp_field_type type;
	size_t offset;
};

#define PP_FIELD(record, member, type) PP_NAMED_FIELD(record, #member, member, type)
#define PP_NAMED_FIELD(record, name, member, type)                     \
	{                                                              \
		name, PP_FIELD_##type, offsetof(struct record, member) \
	}

/* "a, b", or with `typed` "a UInt32, b String". */
void pp_record_describe(const struct pp_field *fields, bool typed, struct op_buffer *sql);

void pp_record_encode(const struct pp_field *fields, const void *record, struct op_buffer *rows);

/* Texts and arrays go into `arena`. Damage fails the cursor. */
OP_MUST_CHECK struct op_error *pp_record_decode(const struct pp_field *fields,
						struct op_cursor *rows, struct op_arena *arena,
						void *record);

/* 64 bits of SHA-1, and never 0, which stands for none. */
uint64_t pp_content_key(const void *bytes, size_t size);

/* The same for numbers, alike on machines of either byte order. */
uint64_t pp_pair_key(uint64_t first, uint64_t second);

/* Any new table needs a new version, which the table `state` records. */
#define PP_FLEET_VERSION 2

/*
 * The table `version` holds the oldest schema whose commands can still use the database. Schema 2
 * only adds tables. A change to an older table, or to how a key is made, must raise this.
 */
#define PP_FLEET_OLDEST_CLIENT 1

/* Added to a table's name, it gives the Distributed table over the cluster. */
#define PP_CLUSTER_SUFFIX "_all"

#define PP_SECONDS_PER_HOUR 3600
#define PP_SECONDS_PER_DAY 86400
/* The last one whose seconds fit a stamp. */
#define PP_LAST_DAY ((int64_t)UINT32_MAX / PP_SECONDS_PER_DAY)

/* A batch fills them in this order, so a row is there before any that refers to it. */
enum pp_table {
	PP_TABLE_IMAGES,
	PP_TABLE_SYMBOLS,
	PP_TABLE_SOURCES,
	PP_TABLE_FRAMES,
	PP_TABLE_STACKS,
	PP_TABLE_EVENTS,
	PP_TABLE_PROGRAMS,
	PP_TABLE_THREADS,
	PP_TABLE_ORIGINS,
	PP_TABLE_SAMPLES,
	PP_TABLE_FUNCTIONS,
	PP_TABLE_LOSSES,
	PP_TABLE_SLICES,
	/* The server fills these three from its other tables: see sums.c. */
	PP_TABLE_SAMPLE_SUMS,
	PP_TABLE_FUNCTION_SUMS,
	PP_TABLE_LOSS_SUMS,
	PP_TABLE_SUMS,
	PP_TABLES,
	PP_DICTIONARIES = PP_TABLE_SAMPLES,
};

/* How each row of a dictionary starts. These are its first two fields. */
struct pp_entry {
	uint64_t key;
	/* The last day on which samples referred to the row. */
	uint16_t day;
};

struct pp_image_row {
	struct pp_entry entry;
	uint32_t kind;
	struct op_stored_image image;
	/* Three words for each segment: offset, size and address. */
	struct pp_words segments;
};

struct pp_symbol_row {
	struct pp_entry entry;
	struct op_name name;
};

/* The place in the source of a language runtime's frame, under that frame's key. */
struct pp_source_row {
	struct pp_entry entry;
	const char *file;
	uint32_t line;
};

/* The key leaves out `symbol`, so a name that comes late also serves the earlier samples. */
struct pp_frame_row {
	struct pp_entry entry;
	uint64_t image;
	uint64_t offset;
	uint64_t symbol;
};

/* The callers of a sampled frame, outermost first. */
struct pp_stack_row {
	struct pp_entry entry;
	struct pp_words frames;
};

struct pp_event_row {
	struct pp_entry entry;
	struct op_stored_event event;
};

/* What every report tells samples apart by, beside their frame. */
struct pp_program_row {
	struct pp_entry entry;
	uint64_t event;
	uint64_t application;
	/* OP_STACK_FLAT, OP_STACK_COMPLETE or OP_STACK_CUT. */
	uint32_t root;
};

/* What only some reports tell samples apart by. */
struct pp_thread_row {
	struct pp_entry entry;
	struct op_context context;
};

/* A run with the labels that it was sent under. The key leaves out what changes as it goes on. */
struct pp_origin_row {
	struct pp_entry entry;
	uint64_t run_key;
	const char *session;
	const char *uuid;
	/* "KEY=VALUE", sorted. */
	struct pp_texts labels;
	struct op_run run;
};

/* How each row of the other tables starts. */
struct pp_stamp {
	uint16_t day;
	/* The start of the slice. */
	uint32_t second;
	uint64_t run;
	/* New with each attempt to send the slice. Those of a batch follow the batch's number. */
	uint64_t slice;
};

/*
 * `functions` has the same samples again without callers, each under its function's own frame: once
 * by slice, and once `summed` over the batch, with the batch's number in place of a slice's.
 */
struct pp_sample_row {
	struct pp_stamp stamp;
	uint64_t program;
	uint64_t thread;
	uint64_t frame;
	uint64_t callers;
	uint64_t samples;
	uint64_t weight;
	bool summed;
};

struct pp_loss_row {
	struct pp_stamp stamp;
	uint64_t event;
	const char *cause;
	uint64_t samples;
};

/* Written last. A slice's samples and losses count only once this row has arrived. */
struct pp_slice_row {
	struct pp_stamp stamp;
	/* Random. A batch of one slice has no sums, and has that slice's number. */
	uint64_t batch;
	uint32_t batch_size;
	uint64_t origin;
	int64_t first_sequence;
	int64_t last_sequence;
	int64_t start_ns;
	int64_t end_ns;
};

/* Written last. Vouches for the sums of one run over one hour or one day. */
struct pp_sums_row {
	/* The sum of the numbers of all rows of `slices` in that time. Any new row changes it. */
	uint64_t mark;
	/* `second` starts the hour or day, and `slice` is the number that the summed rows have. */
	struct pp_stamp stamp;
	uint32_t seconds;
	uint64_t origin;
	int64_t start_ns;
	int64_t end_ns;
	int64_t last_start_ns;
};

struct pp_table_layout {
	const char *name;
	const struct pp_field *fields;
	size_t row_size;
	const char *order;
};

extern const struct pp_table_layout pp_tables[PP_TABLES];

/* The one row of the table `version`. The cluster is empty for a single server. */
struct pp_version_row {
	uint32_t version;
	const char *cluster;
};

extern const struct pp_field pp_version_fields[];

/* A row of the table `state`. Each server's row with the highest `serial` is in force. */
struct pp_state_row {
	/* Random, and the same in all rows of one server. */
	uint64_t shard;
	uint32_t serial;
	uint32_t version;
	/* Or 0 for no limit. */
	uint32_t keep_days;
	/* An earlier limit may have deleted a part of the days before this one. */
	uint32_t first_day;
};

extern const struct pp_field pp_state_fields[];

/* For a row of `state`: the first day that is certain to be whole, by the server's clock. */
#define PP_FIRST_KEPT_DAY \
	"toUInt32(greatest(toInt64(first_day), if(keep_days = 0, toInt64(0), toInt64(intDiv(toUInt32(now()), 86400)) - keep_days)))"

/* Some slices of a session, and the rows that they become. */
struct pp_batch {
	const struct op_backlog *backlog;
	/* The session's name. */
	const char *name;
	/* "KEY=VALUE". */
	const struct pp_list *labels;
	/* The hashes of the dictionary rows that were sent. Encoding adds the new ones. */
	struct op_table *sent;
	/* The results, which start as zeros. */
	struct op_buffer rows[PP_TABLES];
};

void pp_batch_deinit(struct pp_batch *batch);

/* The slices, if there are any, are of one run and one day. */
OP_MUST_CHECK struct op_error *pp_batch_encode(struct pp_batch *batch);

/* Differs between two copies of a session from where each went on by itself. */
OP_MUST_CHECK struct op_error *pp_run_key(const struct op_profile *profile, uint32_t run,
					  uint64_t *key);

uint16_t pp_day_of(int64_t time_ns);

#endif
