// SPDX-License-Identifier: GPL-2.0-or-later
/* docs/internals/stream.md says what each of the stream's records means. */
#include "daemon/source/module/stream.h"

#include <inttypes.h>
#include <limits.h>

#include "daemon/source/module/copied_stack.h"
#include "daemon/system/procfs.h"
#include "libop/base/clock.h"
#include "libop/base/string_pool.h"
#include "libop/store/loss.h"

/* The module drains each CPU's buffer every 100 ms, but can be held up for a second. */
#define LONGEST_DRAIN_NS (2 * OP_NS_PER_SECOND)
#define MOST_LABELS 1024
#define LONGEST_LABEL 640
/*
 * The module remembers the 16,384 files that it saw last. A file is forgotten here once a whole
 * round has passed without it, in which this many others were used.
 */
#define FILES_IN_ROUND (16384 + 4096)

enum mode {
	MODE_UNKNOWN,
	MODE_USER,
	MODE_KERNEL,
	MODE_HYPERVISOR
};

enum trace {
	TRACE_OFF,
	TRACE_AWAITS_SAMPLE,
	TRACE_TAKES_CALLERS,
	/* The trace's sample was lost, or its stack has a gap. */
	TRACE_SKIPS_CALLERS,
};

struct file_key {
	uint64_t cookie;
	uint64_t is_for_unit;
	uint64_t embedded_offset;
};

struct file {
	struct file_key key;
	/* Of its RECORD_FILE. */
	uint32_t number;
	/* The last one in which it was used. */
	uint32_t round;
};

/* What one of a co-processor's units runs. */
struct unit {
	bool has_context;
	uint32_t tgid, tid;
	uint32_t application;
	/* RECORD_UNKNOWN_FILE for a context that has no image. */
	uint32_t file;
};

struct stream {
	const struct source *source;
	struct stream_form form;
	struct op_table files;
	uint32_t next_number, round, files_in_round;
	/* The names of anonymous memory and of __init functions, which a trace's frames point to.
	 */
	struct op_string_pool labels;

	/* What the last switches said. */
	enum mode mode;
	uint32_t cpu;
	struct sample_id id;
	uint64_t cookie;
	uint64_t application_cookie;
	char thread_name[THREAD_NAME_SIZE];
	char cgroup[PATH_MAX];
	struct {
		uint64_t start, end;
		const char *label;
	} anonymous;
	struct {
		uint64_t start, size;
		struct record_frame first;
	} init_function;
	uint64_t time_shift;
	bool has_time;
	/* Since the last stream_put_notes(). A stretch is a period divided by the usual one. */
	uint64_t lost_stacks, longest_stretch;
	/* The periods that were asked for. `form` has those in effect. */
	uint64_t usual_periods[MOST_COUNTERS];

	enum trace trace;
	/* It is yielded once its trace has ended. Its depth is 0 when there is none. */
	struct record sample;
	enum mode last_frame_mode;
	struct record_frame frames[MAX_STACK_DEPTH];
	struct copied_stack stack;

	OP_VECTOR(struct unit) units;
	uint32_t unit_counter;
	/* The units' samples come in records of their own, beside those of the CPUs. */
	bool units_share_run;
	/* Each sample is one word and a unit's, as in OProfile's form for the Cell processor. */
	bool has_word_samples;
};

struct op_error *stream_create(const struct source *source, const struct stream_form *form,
			       struct stream **result)
{
	struct stream *stream = calloc(1, sizeof(*stream));

	if (!stream)
		return op_error_no_memory();
	stream->source = source;
	stream->form = *form;
	for (size_t i = 0; i < MOST_COUNTERS; i++)
		stream->usual_periods[i] = form->counters[i].period;
	stream->files = OP_TABLE_INIT_KEYED(struct file, key);
	stream->application_cookie = op_stream_all_ones(form->word_size);
	*result = stream;
	return NULL;
}

void stream_destroy(struct stream *stream)
{
	if (!stream)
		return;
	op_table_deinit(&stream->files);
	op_string_pool_deinit(&stream->labels);
	op_vector_deinit(&stream->units);
	copied_stack_deinit(&stream->stack);
	free(stream);
}

/* Any number will do. The answer may be OP_NONE. */
static uint32_t event_of(const struct stream *stream, uint64_t counter)
{
	return counter < MOST_COUNTERS && stream->form.counters[counter].is_used ?
		       stream->form.counters[counter].event :
		       OP_NONE;
}

static struct op_error *lose(const struct stream *stream, uint32_t event, const char *cause,
			     uint64_t samples)
{
	return record_put_loss(stream->source->sink, stream->id.time_ns, event, cause, samples);
}

static bool is_unknown_cookie(const struct stream *stream, uint64_t cookie)
{
	return cookie == op_stream_all_ones(stream->form.word_size);
}

static bool is_on_unit(const struct stream *stream, uint32_t number)
{
	op_vector_for_each(unit, &stream->units)
		if (unit->has_context && (unit->file == number || unit->application == number))
			return true;
	return false;
}

static struct op_error *end_file(struct stream *stream, struct file *file)
{
	struct record end = { RECORD_FILE_END, stream->id, .file.number = file->number };

	op_table_remove(&stream->files, file);
	return record_put(stream->source->sink, &end);
}

static struct op_error *end_round(struct stream *stream)
{
	for (size_t i = stream->files.count; i-- > 0;) {
		struct file *file = op_table_at(&stream->files, i);

		if (file->round != stream->round && !is_on_unit(stream, file->number))
			OP_TRY(end_file(stream, file));
	}
	stream->round++;
	stream->files_in_round = 0;
	return NULL;
}

/* Yields a RECORD_FILE the first time that a file is met. */
static struct op_error *number_file(struct stream *stream, struct record_file file,
				    uint32_t *number)
{
	struct file_key key = { file.cookie, file.is_for_unit, file.embedded_offset };
	bool is_new;

	*number = RECORD_UNKNOWN_FILE;
	if (file.cookie == OPROFILE_NO_COOKIE || is_unknown_cookie(stream, file.cookie))
		return NULL;
	if (stream->files_in_round == FILES_IN_ROUND)
		OP_TRY(end_round(stream));

	struct file *entry = op_table_insert(&stream->files, &key, &is_new);

	if (!entry)
		return op_error_no_memory();
	if (is_new)
		entry->number = stream->next_number++ % RECORD_NO_FILE;
	stream->files_in_round += is_new || entry->round != stream->round;
	entry->round = stream->round;
	*number = file.number = entry->number;
	file.path = file.path ? file.path : "";
	return is_new ? record_put(stream->source->sink,
				   &(struct record){ RECORD_FILE, stream->id, .file = file }) :
			NULL;
}

static struct op_error *number_cookie(struct stream *stream, uint64_t cookie, uint32_t *number)
{
	return number_file(stream, (struct record_file){ .cookie = cookie }, number);
}

/* Turns a frame of anonymous memory that starts at `start` into one of the vdso, if it is that. */
static void recognise_vdso(struct record_frame *frame, uint64_t start)
{
	if (strcmp(frame->label, "[vdso]") != 0)
		return;
	frame->space = start >> 32 ? FRAME_VDSO_64 : FRAME_VDSO_32;
	frame->address -= start;
}

static struct op_error *add_frame(struct stream *stream, uint64_t address)
{
	struct record_frame *frame = &stream->frames[stream->sample.sample.depth++];
	bool is_described = address >= stream->anonymous.start && address < stream->anonymous.end;

	stream->last_frame_mode = stream->mode;
	*frame = (struct record_frame){ address, FRAME_ANONYMOUS,
					.label = is_described ? stream->anonymous.label : "" };
	if (stream->mode == MODE_KERNEL &&
	    address - stream->init_function.start < stream->init_function.size) {
		*frame = stream->init_function.first;
	} else if (stream->mode != MODE_USER) {
		frame->space = stream->mode == MODE_KERNEL ? FRAME_KERNEL : FRAME_HYPERVISOR;
	} else if (stream->cookie != OPROFILE_NO_COOKIE) {
		frame->space = FRAME_FILE;
		return number_cookie(stream, stream->cookie, &frame->file);
	} else {
		recognise_vdso(frame, stream->anonymous.start);
	}
	return NULL;
}

struct op_error *stream_end_trace(struct stream *stream)
{
	struct record record = stream->sample;

	stream->trace = TRACE_OFF;
	stream->sample.sample.depth = 0;
	if (!record.sample.depth)
		return NULL;
	copied_stack_attach(&stream->stack, stream->frames, &record.sample);
	if (stream->application_cookie != OPROFILE_NO_COOKIE)
		OP_TRY(number_cookie(stream, stream->application_cookie,
				     &record.sample.application));
	return record_put(stream->source->sink, &record);
}

/* A switch can stand between TRACE_BEGIN and its sample, but it ends a trace that is under way. */
static struct op_error *interrupt_trace(struct stream *stream)
{
	return stream->trace == TRACE_AWAITS_SAMPLE ? NULL : stream_end_trace(stream);
}

static bool is_unmapped(const struct stream *stream)
{
	return stream->mode == MODE_USER && is_unknown_cookie(stream, stream->cookie);
}

static struct op_error *take_caller(struct stream *stream, uint64_t address)
{
	/* Past a change of side comes where that side was interrupted, not a return address. */
	bool is_return = stream->mode == stream->last_frame_mode && address;

	if (!is_unmapped(stream) && stream->sample.sample.depth < MAX_STACK_DEPTH)
		return add_frame(stream, address - is_return);
	stream->trace = TRACE_SKIPS_CALLERS;
	return NULL;
}

static struct op_error *take_sample(struct stream *stream, uint64_t address, uint64_t counter)
{
	bool is_traced = stream->trace == TRACE_AWAITS_SAMPLE;
	uint32_t event = event_of(stream, counter);
	const char *loss = event == OP_NONE		? OP_LOSS_UNKNOWN_COUNTER :
			   stream->mode == MODE_UNKNOWN ? OP_LOSS_NO_CONTEXT :
			   is_unmapped(stream) ? op_stream_loss_cause(OPROFILE_LOST_NO_MAPPING) :
						 NULL;

	if (loss) {
		stream->trace = is_traced ? TRACE_SKIPS_CALLERS : TRACE_OFF;
		return lose(stream, event, loss, 1);
	}
	stream->sample =
		(struct record){ RECORD_SAMPLE, stream->id,
				 .sample = { .event = event,
					     .cpu = stream->cpu,
					     .weight = stream->form.counters[counter].period,
					     .flags = SAMPLE_DESCRIBES_TASK,
					     .root = is_traced ? OP_STACK_CUT : OP_STACK_FLAT,
					     .frames = stream->frames,
					     .application = RECORD_NO_FILE,
					     .thread_name = stream->thread_name,
					     .cgroup = stream->cgroup } };
	stream->trace = TRACE_TAKES_CALLERS;
	OP_TRY(add_frame(stream, address));
	return is_traced ? NULL : stream_end_trace(stream);
}

static struct op_error *switch_task(struct stream *stream, const uint64_t *words)
{
	OP_TRY(interrupt_trace(stream));
	stream->id.tid = (uint32_t)words[0];
	stream->application_cookie = words[1];
	stream->id.tgid = (uint32_t)words[2];
	*stream->thread_name = *stream->cgroup = '\0';
	stream->anonymous.end = 0;
	return NULL;
}

/* A batch states all of its context anew. */
static struct op_error *switch_cpu(struct stream *stream, uint32_t cpu)
{
	OP_TRY(stream_end_trace(stream));
	stream->cpu = cpu;
	stream->init_function.size = 0;
	if (op_string_pool_count(&stream->labels) <= MOST_LABELS)
		return NULL;
	stream->anonymous.end = 0;
	op_string_pool_deinit(&stream->labels);
	return NULL;
}

static struct op_error *announce_units(struct stream *stream, uint64_t count)
{
	if (!count || count > OPROFILE_MAX_UNITS)
		return op_error_create(OP_ERROR_INVALID,
				       "a co-processor has 1 to %d units, not %" PRIu64,
				       OPROFILE_MAX_UNITS, count);
	if (!stream->units_share_run && stream->form.word_size != sizeof(uint64_t))
		return op_error_create(OP_ERROR_INVALID,
				       "the classic form of SPU samples needs 8-byte words");
	stream->has_word_samples = !stream->units_share_run;
	/* OProfile's driver repeats the record for each unit. */
	while (stream->units.count < count)
		OP_TRY(op_vector_push(&stream->units, (struct unit){ 0 }));
	return NULL;
}

/* The samples of a unit that was never announced are counted as lost when they come. */
static struct op_error *switch_unit(struct stream *stream, const uint64_t *words)
{
	struct record_file code = { .cookie = words[4],
				    .is_for_unit = true,
				    .embedded_offset = words[5] };

	if (words[0] >= stream->units.count)
		return NULL;

	struct unit *unit = &stream->units.items[words[0]];

	*unit = (struct unit){ true, .tid = (uint32_t)words[1], .tgid = (uint32_t)words[2] };
	OP_TRY(number_cookie(stream, words[3], &unit->application));
	return number_file(stream, code, &unit->file);
}

static struct op_error *take_unit_sample(struct stream *stream, uint32_t number, uint32_t offset)
{
	const struct unit *unit =
		number < stream->units.count ? &stream->units.items[number] : NULL;
	uint32_t event = event_of(stream, stream->unit_counter);
	uint32_t cause = !unit				   ? OPROFILE_LOST_BAD_UNIT :
			 !unit->has_context		   ? OPROFILE_LOST_EMPTY_UNIT :
			 unit->file == RECORD_UNKNOWN_FILE ? OPROFILE_LOST_BAD_IMAGE :
							     0;

	if (event == OP_NONE)
		return lose(stream, event, OP_LOSS_UNKNOWN_COUNTER, 1);
	if (cause)
		return lose(stream, event, op_stream_loss_cause(cause), 1);

	struct record record = {
		RECORD_SAMPLE,
		{ unit->tgid, unit->tid, stream->id.time_ns },
		.sample = { .event = event,
			    .cpu = number,
			    .weight = stream->form.counters[stream->unit_counter].period,
			    .flags = SAMPLE_DESCRIBES_TASK | SAMPLE_ON_UNIT,
			    .root = OP_STACK_FLAT,
			    .frames =
				    &(struct record_frame){ offset, FRAME_FILE, unit->file, NULL },
			    .depth = 1,
			    .application = unit->application,
			    .thread_name = "",
			    .cgroup = "" }
	};

	return record_put(stream->source->sink, &record);
}

static struct op_error *take_unit_samples(struct stream *stream,
					  const struct op_stream_record *record)
{
	uint32_t number = (uint32_t)OP_STREAM_FIELD(record, oprofile_unit_samples, unit);
	uint64_t samples = OP_STREAM_FIELD(record, oprofile_unit_samples, count);
	struct op_cursor offsets = record->payload;

	op_cursor_seek(&offsets, sizeof(struct oprofile_unit_samples));
	if (samples > op_cursor_left(&offsets) / sizeof(uint32_t))
		return op_error_create(OP_ERROR_INVALID,
				       "a record is too short for its %" PRIu64 " samples",
				       samples);
	for (; samples; samples--)
		OP_TRY(take_unit_sample(stream, number, op_cursor_u32(&offsets)));
	return NULL;
}

static struct op_error *take_classic(struct stream *stream, const struct op_stream_record *record)
{
	const uint64_t *words = record->words;

	switch (record->code) {
	case OP_STREAM_SAMPLE:
		if (stream->has_word_samples)
			return take_unit_sample(stream, (uint32_t)(words[0] >> 32),
						(uint32_t)words[0]);
		if (stream->trace == TRACE_TAKES_CALLERS)
			return take_caller(stream, words[0]);
		return stream->trace == TRACE_SKIPS_CALLERS ?
			       NULL :
			       take_sample(stream, words[0], words[1]);
	case OPROFILE_CTX_SWITCH:
		return switch_task(stream, words);
	case OPROFILE_CPU_SWITCH:
		return switch_cpu(stream, (uint32_t)words[0]);
	case OPROFILE_COOKIE_SWITCH:
		stream->cookie = words[0];
		return NULL;
	case OPROFILE_KERNEL_ENTER:
		stream->mode = MODE_KERNEL;
		return NULL;
	case OPROFILE_KERNEL_EXIT:
		stream->mode = MODE_USER;
		return NULL;
	case OPROFILE_XEN_ENTER:
		stream->mode = MODE_HYPERVISOR;
		return NULL;
	case OPROFILE_MODULE_LOADED:
		OP_TRY(interrupt_trace(stream));
		return record_put(
			stream->source->sink,
			&(struct record){ .kind = RECORD_MODULE_LOADED, .id = stream->id });
	case OPROFILE_TRACE_BEGIN:
		OP_TRY(stream_end_trace(stream));
		stream->trace = TRACE_AWAITS_SAMPLE;
		return NULL;
	case OPROFILE_TRACE_END:
		return stream_end_trace(stream);
	case OPROFILE_SPU_PROFILING:
		return announce_units(stream, words[0]);
	case OPROFILE_SPU_CTX_SWITCH:
		return switch_unit(stream, words);
	default:
		return lose(stream, OP_NONE, OP_LOSS_UNSUPPORTED_RECORD, 1);
	}
}

static struct op_error *take_time(struct stream *stream, uint64_t stamp)
{
	if (!stream->has_time && stream->form.first_time_ns)
		stream->time_shift = (uint64_t)stream->form.first_time_ns - stamp;
	stream->has_time = true;

	int64_t time_ns = (int64_t)(stamp + stream->time_shift);

	stream->id.time_ns = OP_MIN(OP_MAX(time_ns, 0), LATEST_TIME_NS);
	/* A replay has no clock but these records, and cannot ask the module to drain the CPUs. */
	if (stream->source->kind == SOURCE_OF_MODULE || stream->id.time_ns < LONGEST_DRAIN_NS)
		return NULL;
	return source_put_progress(stream->source, stream->id.time_ns - LONGEST_DRAIN_NS);
}

static struct op_error *take_loss(struct stream *stream, const struct op_stream_record *record)
{
	const char *cause = op_stream_loss_cause(OP_STREAM_FIELD(record, oprofile_loss, cause));

	return lose(stream, event_of(stream, OP_STREAM_FIELD(record, oprofile_loss, counter)),
		    cause ? cause : OP_LOSS_OTHER, OP_STREAM_FIELD(record, oprofile_loss, samples));
}

static struct op_error *define_cookie(struct stream *stream, const struct op_stream_record *record)
{
	char path[PATH_MAX];
	uint64_t changed_ns =
		OP_STREAM_FIELD(record, oprofile_cookie_def, ctime_seconds) * OP_NS_PER_SECOND +
		OP_STREAM_FIELD(record, oprofile_cookie_def, ctime_nanoseconds);
	struct record_file file = { .cookie = OP_STREAM_FIELD(record, oprofile_cookie_def, cookie),
				    .is_for_unit = record->code == OPROFILE_UNIT_IMAGE_DEF,
				    .path = path,
				    .inode = OP_STREAM_FIELD(record, oprofile_cookie_def, inode),
				    .changed_ns = (int64_t)changed_ns };
	size_t path_at = sizeof(struct oprofile_cookie_def);

	if (file.is_for_unit) {
		file.embedded_offset = OP_STREAM_FIELD(record, oprofile_unit_image_def, offset);
		path_at = sizeof(struct oprofile_unit_image_def);
	}
	op_stream_text_at(record, path_at, path, sizeof(path));
	broker_trim_deleted_mark(path);
	return number_file(stream, file, &(uint32_t){ 0 });
}

static struct op_error *keep_label(struct stream *stream, const struct op_stream_record *record,
				   size_t offset, const char **kept)
{
	char label[LONGEST_LABEL];
	uint32_t id;

	op_stream_text_at(record, offset, label, sizeof(label));
	OP_TRY(op_string_pool_add(&stream->labels, label, &id));
	*kept = op_string_pool_text(&stream->labels, id);
	return NULL;
}

static struct op_error *describe_anonymous(struct stream *stream,
					   const struct op_stream_record *record)
{
	OP_TRY(keep_label(stream, record, sizeof(struct oprofile_anon_map),
			  &stream->anonymous.label));
	stream->anonymous.start = OP_STREAM_FIELD(record, oprofile_anon_map, start);
	stream->anonymous.end = OP_STREAM_FIELD(record, oprofile_anon_map, end);
	return NULL;
}

static struct op_error *describe_init_function(struct stream *stream,
					       const struct op_stream_record *record)
{
	struct record_frame first = {
		OP_STREAM_FIELD(record, oprofile_init_function, offset), FRAME_MODULE_INIT,
		(uint32_t)OP_STREAM_FIELD(record, oprofile_init_function, layout), NULL
	};

	OP_TRY(keep_label(stream, record, sizeof(struct oprofile_init_function), &first.label));
	stream->init_function.start = OP_STREAM_FIELD(record, oprofile_init_function, start);
	stream->init_function.size = OP_STREAM_FIELD(record, oprofile_init_function, size);
	stream->init_function.first = first;
	return NULL;
}

static struct op_error *take_user_code(struct stream *stream, const struct op_stream_record *record)
{
	uint64_t cookie = OP_STREAM_FIELD(record, oprofile_user_code, cookie);
	struct record_code_range code = { OP_STREAM_FIELD(record, oprofile_user_code, start),
					  OP_STREAM_FIELD(record, oprofile_user_code, end),
					  { OP_STREAM_FIELD(record, oprofile_user_code, offset),
					    FRAME_FILE, 0, NULL } };

	if (cookie != OPROFILE_NO_COOKIE) {
		OP_TRY(number_cookie(stream, cookie, &code.first.file));
	} else {
		code.first = (struct record_frame){ code.start, FRAME_ANONYMOUS, 0, NULL };
		OP_TRY(keep_label(stream, record, sizeof(struct oprofile_user_code),
				  &code.first.label));
		recognise_vdso(&code.first, code.start);
	}
	return copied_stack_add_code(&stream->stack, code);
}

static struct op_error *end_cookie(struct stream *stream, uint64_t cookie)
{
	OP_TRY(interrupt_trace(stream));

	struct file *file = op_table_find(&stream->files, &(struct file_key){ .cookie = cookie });

	return file ? end_file(stream, file) : NULL;
}

static void take_period(struct stream *stream, uint64_t counter, uint64_t period)
{
	if (counter >= MOST_COUNTERS)
		return;
	stream->form.counters[counter].period = period;
	/* A boot's samples have a period of their own, which the stream states first. */
	if (counter != OPROFILE_BOOT_COUNTER && stream->usual_periods[counter])
		stream->longest_stretch =
			OP_MAX(stream->longest_stretch, period / stream->usual_periods[counter]);
}

static struct op_error *take_trace_status(struct stream *stream, uint64_t flags)
{
	if (stream->trace == TRACE_TAKES_CALLERS && (flags & OPROFILE_TRACE_COMPLETE))
		stream->sample.sample.root = OP_STACK_COMPLETE;
	stream->lost_stacks += (flags & OPROFILE_TRACE_STACK_LOST) != 0;
	return stream_end_trace(stream);
}

static struct op_error *take_extended(struct stream *stream, const struct op_stream_record *record)
{
	switch (record->code) {
	case OPROFILE_TIME:
		return take_time(stream, OP_STREAM_FIELD(record, oprofile_time, nanoseconds));
	case OPROFILE_COOKIE_DEF:
	case OPROFILE_UNIT_IMAGE_DEF:
		return define_cookie(stream, record);
	case OPROFILE_UNIT_FORM:
		stream->unit_counter =
			(uint32_t)OP_STREAM_FIELD(record, oprofile_unit_form, counter);
		stream->units_share_run = true;
		return NULL;
	case OPROFILE_UNIT_SAMPLES:
		return take_unit_samples(stream, record);
	case OPROFILE_ANON_MAP:
		return describe_anonymous(stream, record);
	case OPROFILE_THREAD_NAME:
		OP_TRY(interrupt_trace(stream));
		op_stream_text_at(record, 0, stream->thread_name, sizeof(stream->thread_name));
		return NULL;
	case OPROFILE_CGROUP:
		OP_TRY(interrupt_trace(stream));
		op_stream_text_at(record, sizeof(struct oprofile_cgroup), stream->cgroup,
				  sizeof(stream->cgroup));
		return NULL;
	case OPROFILE_LOSS:
		return take_loss(stream, record);
	case OPROFILE_PERIOD:
		take_period(stream, OP_STREAM_FIELD(record, oprofile_period, counter),
			    OP_STREAM_FIELD(record, oprofile_period, period));
		return NULL;
	case OPROFILE_TRACE_STATUS:
		return take_trace_status(stream,
					 OP_STREAM_FIELD(record, oprofile_trace_status, flags));
	case OPROFILE_USER_REGISTERS:
		if (stream->trace == TRACE_TAKES_CALLERS)
			copied_stack_begin(&stream->stack, record);
		return NULL;
	case OPROFILE_USER_CODE:
		return take_user_code(stream, record);
	case OPROFILE_USER_STACK:
		return copied_stack_add_bytes(&stream->stack, record);
	case OPROFILE_COOKIE_END:
		return end_cookie(stream, OP_STREAM_FIELD(record, oprofile_cookie_end, cookie));
	case OPROFILE_INIT_FUNCTION:
		return describe_init_function(stream, record);
	default:
		return NULL;
	}
}

struct op_error *stream_feed(struct stream *stream, const void *bytes, size_t size, size_t *used)
{
	struct op_cursor cursor = op_cursor_over(bytes, size, stream->form.big_endian);
	struct op_stream_record record;
	bool whole = true;

	for (*used = 0;; *used = cursor.offset) {
		if (!stream->has_word_samples || !op_stream_next_word_sample(&cursor, &record))
			OP_TRY(op_stream_next(&cursor, stream->form.word_size, &record, &whole));
		if (!whole)
			return NULL;
		OP_TRY(record.code < OPROFILE_FIRST_EXTENDED_CODE ? take_classic(stream, &record) :
								    take_extended(stream, &record));
	}
}

int64_t stream_time_ns(const struct stream *stream)
{
	return stream->id.time_ns;
}

struct op_error *stream_put_notes(struct stream *stream)
{
	uint64_t lost_stacks = stream->lost_stacks, stretch = stream->longest_stretch;

	stream->lost_stacks = stream->longest_stretch = 0;
	if (stretch > 1)
		OP_TRY(record_put_note(
			stream->source->sink,
			"sampling as often as asked would have swamped a CPU, so the module's period was up to %" PRIu64
			" times as long; each sample weighs its true period, and a larger count avoids this",
			stretch));
	if (!lost_stacks)
		return NULL;
	return record_put_note(
		stream->source->sink,
		"%" PRIu64
		" samples lost their user stacks, since the module's buffers were full; lower the rate or --stack-size, or raise --cpu-buffer-size and --buffer-size",
		lost_stacks);
}
