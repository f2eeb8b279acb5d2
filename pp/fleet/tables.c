// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/fleet/tables.h"

#define ENTRY PP_FIELD(pp_entry, key, U64), PP_FIELD(pp_entry, day, DAY)
#define STAMP                                                          \
	PP_FIELD(pp_stamp, day, DAY), PP_FIELD(pp_stamp, second, U32), \
		PP_FIELD(pp_stamp, run, U64), PP_FIELD(pp_stamp, slice, U64)
#define IMAGE(member, type) PP_NAMED_FIELD(pp_image_row, #member, image.member, type)
#define EVENT(member, type) PP_NAMED_FIELD(pp_event_row, #member, event.member, type)
#define THREAD(member, type) PP_NAMED_FIELD(pp_thread_row, #member, context.member, type)
#define RUN(member, type) PP_NAMED_FIELD(pp_origin_row, #member, run.member, type)

static const struct pp_field images[] = {
	ENTRY,
	PP_FIELD(pp_image_row, kind, U32),
	IMAGE(identity, TEXT),
	IMAGE(path, TEXT),
	IMAGE(size, U64),
	IMAGE(mtime_ns, I64),
	IMAGE(embedded_offset, U64),
	IMAGE(name, TEXT),
	IMAGE(tgid, U32),
	IMAGE(generation, U32),
	PP_FIELD(pp_image_row, segments, WORDS),
	{ 0 },
};

static const struct pp_field symbols[] = {
	ENTRY,
	PP_NAMED_FIELD(pp_symbol_row, "name", name.text, TEXT),
	PP_NAMED_FIELD(pp_symbol_row, "start", name.offset, U64),
	PP_NAMED_FIELD(pp_symbol_row, "size", name.size, U64),
	{ 0 },
};

static const struct pp_field sources[] = {
	ENTRY,
	PP_FIELD(pp_source_row, file, TEXT),
	PP_FIELD(pp_source_row, line, U32),
	{ 0 },
};

static const struct pp_field frames[] = {
	ENTRY,
	PP_FIELD(pp_frame_row, image, U64),
	PP_NAMED_FIELD(pp_frame_row, "image_offset", offset, U64),
	PP_FIELD(pp_frame_row, symbol, U64),
	{ 0 },
};

static const struct pp_field stacks[] = { ENTRY, PP_FIELD(pp_stack_row, frames, WORDS), { 0 } };

static const struct pp_field events[] = {
	ENTRY,
	EVENT(name, TEXT),
	EVENT(description, TEXT),
	EVENT(mask_description, TEXT),
	EVENT(unit_mask, U64),
	PP_NAMED_FIELD(pp_event_row, "period", event.count, U64),
	EVENT(frequency, U32),
	EVENT(precise, U32),
	PP_NAMED_FIELD(pp_event_row, "in_kernel", event.kernel, FLAG),
	PP_NAMED_FIELD(pp_event_row, "in_user", event.user, FLAG),
	EVENT(timed, FLAG),
	{ 0 },
};

static const struct pp_field programs[] = {
	ENTRY,
	PP_FIELD(pp_program_row, event, U64),
	PP_FIELD(pp_program_row, application, U64),
	PP_FIELD(pp_program_row, root, U32),
	{ 0 },
};

static const struct pp_field threads[] = {
	ENTRY,
	THREAD(thread_name, TEXT),
	THREAD(cgroup, TEXT),
	THREAD(tgid, U32),
	THREAD(tid, U32),
	THREAD(cpu, U32),
	{ 0 },
};

static const struct pp_field origins[] = {
	ENTRY,
	PP_NAMED_FIELD(pp_origin_row, "run", run_key, U64),
	PP_FIELD(pp_origin_row, session, TEXT),
	PP_FIELD(pp_origin_row, uuid, TEXT),
	PP_FIELD(pp_origin_row, labels, TEXTS),
	RUN(host, TEXT),
	RUN(boot_id, TEXT),
	RUN(kernel_release, TEXT),
	RUN(architecture, TEXT),
	RUN(cpu_type, TEXT),
	RUN(cpu_name, TEXT),
	RUN(source, TEXT),
	RUN(backend, TEXT),
	RUN(target, TEXT),
	RUN(vmlinux, TEXT),
	RUN(notes, TEXT),
	RUN(word_size, U32),
	RUN(big_endian, FLAG),
	RUN(cpu_count, U32),
	RUN(cpu_khz, U32),
	RUN(separation, U32),
	RUN(callgraph_depth, U32),
	RUN(wall_start_ns, I64),
	RUN(finished, FLAG),
	{ 0 },
};

static const struct pp_field samples[] = {
	STAMP,
	PP_FIELD(pp_sample_row, program, U64),
	PP_FIELD(pp_sample_row, thread, U64),
	PP_FIELD(pp_sample_row, frame, U64),
	PP_FIELD(pp_sample_row, callers, U64),
	PP_FIELD(pp_sample_row, samples, U64),
	PP_FIELD(pp_sample_row, weight, U64),
	{ 0 },
};

static const struct pp_field functions[] = {
	STAMP,
	PP_FIELD(pp_sample_row, summed, FLAG),
	PP_FIELD(pp_sample_row, program, U64),
	PP_FIELD(pp_sample_row, thread, U64),
	PP_FIELD(pp_sample_row, frame, U64),
	PP_FIELD(pp_sample_row, samples, U64),
	PP_FIELD(pp_sample_row, weight, U64),
	{ 0 },
};

static const struct pp_field losses[] = {
	STAMP,
	PP_FIELD(pp_loss_row, event, U64),
	PP_FIELD(pp_loss_row, cause, TEXT),
	PP_FIELD(pp_loss_row, samples, U64),
	{ 0 },
};

static const struct pp_field slices[] = {
	STAMP,
	PP_FIELD(pp_slice_row, batch, U64),
	PP_FIELD(pp_slice_row, batch_size, U32),
	PP_FIELD(pp_slice_row, origin, U64),
	PP_FIELD(pp_slice_row, first_sequence, I64),
	PP_FIELD(pp_slice_row, last_sequence, I64),
	PP_FIELD(pp_slice_row, start_ns, I64),
	PP_FIELD(pp_slice_row, end_ns, I64),
	{ 0 },
};

static const struct pp_field function_sums[] = {
	STAMP,
	PP_FIELD(pp_sample_row, program, U64),
	PP_FIELD(pp_sample_row, thread, U64),
	PP_FIELD(pp_sample_row, frame, U64),
	PP_FIELD(pp_sample_row, samples, U64),
	PP_FIELD(pp_sample_row, weight, U64),
	{ 0 },
};

static const struct pp_field sums[] = {
	PP_NAMED_FIELD(pp_sums_row, "day", stamp.day, DAY),
	PP_NAMED_FIELD(pp_sums_row, "second", stamp.second, U32),
	PP_NAMED_FIELD(pp_sums_row, "run", stamp.run, U64),
	PP_NAMED_FIELD(pp_sums_row, "slice", stamp.slice, U64),
	PP_FIELD(pp_sums_row, seconds, U32),
	PP_FIELD(pp_sums_row, mark, U64),
	PP_FIELD(pp_sums_row, origin, U64),
	PP_FIELD(pp_sums_row, start_ns, I64),
	PP_FIELD(pp_sums_row, end_ns, I64),
	PP_FIELD(pp_sums_row, last_start_ns, I64),
	{ 0 },
};

#define TABLE(table, row, sorting)                                                 \
	{                                                                          \
		.name = #table, .fields = (table), .row_size = sizeof(struct row), \
		.order = (sorting)                                                 \
	}

/* Of the rows that are alike in their order's columns, a dictionary keeps one. */
const struct pp_table_layout pp_tables[PP_TABLES] = {
	[PP_TABLE_IMAGES] = TABLE(images, pp_image_row, "key"),
	[PP_TABLE_SYMBOLS] = TABLE(symbols, pp_symbol_row, "key"),
	[PP_TABLE_SOURCES] = TABLE(sources, pp_source_row, "key"),
	[PP_TABLE_FRAMES] = TABLE(frames, pp_frame_row, "(key, symbol)"),
	[PP_TABLE_STACKS] = TABLE(stacks, pp_stack_row, "key"),
	[PP_TABLE_EVENTS] = TABLE(events, pp_event_row, "key"),
	[PP_TABLE_PROGRAMS] = TABLE(programs, pp_program_row, "key"),
	[PP_TABLE_THREADS] = TABLE(threads, pp_thread_row, "key"),
	[PP_TABLE_ORIGINS] = TABLE(origins, pp_origin_row, "key"),
	[PP_TABLE_SAMPLES] = TABLE(samples, pp_sample_row, "(run, second)"),
	[PP_TABLE_FUNCTIONS] = TABLE(functions, pp_sample_row, "(summed, slice)"),
	[PP_TABLE_LOSSES] = TABLE(losses, pp_loss_row, "(run, second)"),
	[PP_TABLE_SLICES] = TABLE(slices, pp_slice_row, "(run, second)"),
	[PP_TABLE_SAMPLE_SUMS] = { "sample_sums", samples, sizeof(struct pp_sample_row), "slice" },
	[PP_TABLE_FUNCTION_SUMS] = TABLE(function_sums, pp_sample_row, "slice"),
	[PP_TABLE_LOSS_SUMS] = { "loss_sums", losses, sizeof(struct pp_loss_row), "slice" },
	[PP_TABLE_SUMS] = TABLE(sums, pp_sums_row, "(run, second)"),
};

const struct pp_field pp_version_fields[] = {
	PP_FIELD(pp_version_row, version, U32),
	PP_FIELD(pp_version_row, cluster, TEXT),
	{ 0 },
};

const struct pp_field pp_state_fields[] = {
	PP_FIELD(pp_state_row, shard, U64),	PP_FIELD(pp_state_row, serial, U32),
	PP_FIELD(pp_state_row, version, U32),	PP_FIELD(pp_state_row, keep_days, U32),
	PP_FIELD(pp_state_row, first_day, U32), { 0 },
};
