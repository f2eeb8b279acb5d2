// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/module/stream.h"

#include <limits.h>
#include <stdio.h>

#include "daemon/process/image_set.h"
#include "daemon/source/module/stream_units.h"
#include "libop/base/clock.h"
#include "libop/store/loss.h"
#include "libop/stream/decoder.h"

/* The module drains each CPU's buffer every 100 ms, but can be held up for a second. */
#define LONGEST_DRAIN_NS (2 * OP_NS_PER_SECOND)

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
	/* Its sample was lost, or its stack has a gap. */
	TRACE_SKIPS_CALLERS,
};

struct cookie_key {
	uint64_t value;
	uint64_t is_for_unit;
	uint64_t embedded_offset;
};

struct cookie {
	struct cookie_key key;
	struct image *image;
};

struct stream {
	struct stream_origin origin;
	struct stream_order order;
	struct image_set images;
	struct op_table cookies;
	struct image *kernel;
	struct stream_units units;

	/* What the last switches said. */
	enum mode mode;
	uint32_t cpu;
	uint64_t cookie;
	uint64_t application_cookie;
	struct task task;
	char cgroup[PATH_MAX];
	struct {
		uint64_t start, end;
		char name[128];
	} anonymous;
	int64_t time_ns;
	uint64_t time_shift;
	bool has_time;

	enum trace trace;
	/* Counted once its trace has ended. Its depth is 0 when there is none. */
	struct sample sample;
	enum mode last_frame_mode;
	struct location frames[MAX_STACK_DEPTH];
};

static struct op_error *renew_kernel(struct stream *stream)
{
	OP_AUTO(image_release) struct image *kernel = NULL;

	OP_TRY(image_create(OP_IMAGE_KERNEL, KERNEL_LABEL, &kernel));
	kernel->announced = true;
	if (stream->origin.describe_kernel)
		OP_TRY(stream->origin.describe_kernel(stream->origin.source, kernel));
	image_assign(&stream->kernel, kernel);
	stream->task.application = NULL;
	return NULL;
}

struct op_error *stream_create(const struct stream_origin *origin, struct stream **result)
{
	struct stream *stream = calloc(1, sizeof(*stream));

	if (!stream)
		return op_error_no_memory();
	stream->origin = *origin;
	stream->order.tally = origin->source->tally;
	stream->cookies = OP_TABLE_INIT_KEYED(struct cookie, key);
	stream->units.origin = &stream->origin;
	stream->units.order = &stream->order;
	stream->application_cookie = op_stream_all_ones(origin->word_size);
	image_set_init(&stream->images);

	struct op_error *error = renew_kernel(stream);

	if (error)
		stream_destroy(stream);
	else
		*result = stream;
	return error;
}

void stream_destroy(struct stream *stream)
{
	if (!stream)
		return;
	stream_order_deinit(&stream->order);
	stream_units_deinit(&stream->units);
	op_table_for_each(struct cookie, cookie, &stream->cookies)
		image_release(cookie->image);
	op_table_deinit(&stream->cookies);
	image_set_deinit(&stream->images);
	image_release(stream->kernel);
	free(stream);
}

void stream_sweep(struct stream *stream)
{
	stream->task.application = NULL;
	image_set_sweep(&stream->images);
}

static struct op_error *find_cookie(struct stream *stream, struct stream_cookie wanted,
				    struct image **image)
{
	if (wanted.value == op_stream_all_ones(stream->origin.word_size))
		return image_set_label(&stream->images, OP_IMAGE_UNKNOWN, UNKNOWN_LABEL, image);

	struct cookie_key key = { wanted.value, wanted.is_for_unit, wanted.embedded_offset };
	struct cookie *cookie = op_table_insert(&stream->cookies, &key, NULL);

	if (!cookie)
		return op_error_no_memory();
	if (!cookie->image)
		OP_TRY(stream->origin.open_cookie(stream->origin.source, &wanted, &cookie->image));
	*image = cookie->image;
	return NULL;
}

static struct op_error *find_application(struct stream *stream)
{
	struct task *task = &stream->task;

	if (task->application)
		return NULL;
	task->slice_serial = 0;
	if (stream->application_cookie != OPROFILE_NO_COOKIE)
		return find_cookie(stream,
				   (struct stream_cookie){ .value = stream->application_cookie },
				   &task->application);
	if (!task->tgid)
		return image_set_label(&stream->images, OP_IMAGE_UNKNOWN, IDLE_LABEL,
				       &task->application);
	task->application = stream->kernel;
	return NULL;
}

static struct op_error *locate(struct stream *stream, uint64_t address, struct location *location)
{
	*location = (struct location){ stream->kernel, address };
	if (stream->mode == MODE_KERNEL)
		return NULL;
	if (stream->mode == MODE_HYPERVISOR) {
		location->offset = 0;
		return image_set_label(&stream->images, OP_IMAGE_HYPERVISOR, HYPERVISOR_LABEL,
				       &location->image);
	}
	if (stream->cookie != OPROFILE_NO_COOKIE)
		return find_cookie(stream, (struct stream_cookie){ .value = stream->cookie },
				   &location->image);

	bool is_described = address >= stream->anonymous.start && address < stream->anonymous.end;
	const char *name = is_described ? stream->anonymous.name : "";

	if (strcmp(name, "[vdso]") != 0)
		return image_set_anonymous(&stream->images, name, stream->task.tgid, 0,
					   &location->image);
	location->offset -= stream->anonymous.start;
	return image_set_vdso(&stream->images, stream->anonymous.start,
			      stream->origin.is_live ? stream->task.tid : 0, &location->image);
}

struct op_error *stream_end_trace(struct stream *stream)
{
	struct sample sample = stream->sample;

	stream->trace = TRACE_OFF;
	stream->sample.depth = 0;
	if (!sample.depth)
		return NULL;
	OP_TRY(find_application(stream));
	return stream_order_sample(&stream->order, &sample);
}

struct op_error *stream_finish(struct stream *stream)
{
	OP_TRY(stream_end_trace(stream));
	return stream_order_release(&stream->order, INT64_MAX);
}

bool stream_needs_drain(const struct stream *stream, int64_t time_ns)
{
	return stream_order_is_early(&stream->order, time_ns);
}

struct op_error *stream_advance(struct stream *stream, int64_t time_ns)
{
	OP_TRY(stream_order_release(&stream->order, time_ns));
	return tally_advance(stream->order.tally, time_ns);
}

static struct op_error *lose(struct stream *stream, uint32_t event, const char *cause,
			     uint64_t samples)
{
	return stream_order_loss(&stream->order, stream->time_ns, event, cause, samples);
}

static bool is_unmapped(const struct stream *stream)
{
	return stream->mode == MODE_USER &&
	       stream->cookie == op_stream_all_ones(stream->origin.word_size);
}

static struct op_error *take_caller(struct stream *stream, uint64_t address)
{
	/* Past a change of side comes where that side was interrupted, not a return address. */
	bool is_return = stream->mode == stream->last_frame_mode && address;

	if (is_unmapped(stream) || stream->sample.depth == MAX_STACK_DEPTH) {
		stream->trace = TRACE_SKIPS_CALLERS;
		return NULL;
	}
	stream->last_frame_mode = stream->mode;
	OP_TRY(locate(stream, address - is_return, &stream->frames[stream->sample.depth]));
	stream->sample.depth++;
	return NULL;
}

static struct op_error *take_sample(struct stream *stream, uint64_t address, uint64_t counter)
{
	bool is_traced = stream->trace == TRACE_AWAITS_SAMPLE;
	uint32_t event = stream_origin_event(&stream->origin, counter);
	const char *loss = event == OP_NONE		? OP_LOSS_UNKNOWN_COUNTER :
			   stream->mode == MODE_UNKNOWN ? OP_LOSS_NO_CONTEXT :
			   is_unmapped(stream) ? op_stream_loss_cause(OPROFILE_LOST_NO_MAPPING) :
						 NULL;

	if (loss) {
		stream->trace = is_traced ? TRACE_SKIPS_CALLERS : TRACE_OFF;
		return lose(stream, event, loss, 1);
	}
	OP_TRY(locate(stream, address, stream->frames));
	stream->sample = (struct sample){ .time_ns = stream->time_ns,
					  .event = event,
					  .weight = stream->origin.counters[counter].period,
					  .cpu = stream->cpu,
					  .task = &stream->task,
					  .frames = stream->frames,
					  .depth = 1,
					  .root = is_traced ? OP_STACK_CUT : OP_STACK_FLAT };
	stream->last_frame_mode = stream->mode;
	stream->trace = TRACE_TAKES_CALLERS;
	return is_traced ? NULL : stream_end_trace(stream);
}

static struct op_error *switch_task(struct stream *stream, const uint64_t *words)
{
	/* A task switch can stand between TRACE_BEGIN and its sample, but ends a trace under way.
	 */
	if (stream->trace != TRACE_AWAITS_SAMPLE)
		OP_TRY(stream_end_trace(stream));
	stream->task = (struct task){ .tid = (uint32_t)words[0], .tgid = (uint32_t)words[2] };
	stream->application_cookie = words[1];
	stream->anonymous.end = 0;
	return NULL;
}

static bool names_file(const struct stream *stream, uint64_t cookie)
{
	return cookie != OPROFILE_NO_COOKIE &&
	       cookie != op_stream_all_ones(stream->origin.word_size);
}

/* The samples of a unit that was never announced are counted as lost when they come. */
static struct op_error *switch_unit(struct stream *stream, const uint64_t *words)
{
	struct unit *unit = stream_units_find(&stream->units, words[0]);
	struct task task = { .tid = (uint32_t)words[1], .tgid = (uint32_t)words[2] };
	struct stream_cookie application = { .value = words[3] };
	struct stream_cookie code = { .value = words[4],
				      .is_for_unit = true,
				      .embedded_offset = words[5] };
	struct image *image = NULL;

	if (!unit)
		return NULL;
	OP_TRY(names_file(stream, application.value) ?
		       find_cookie(stream, application, &task.application) :
		       image_set_label(&stream->images, OP_IMAGE_UNKNOWN, UNKNOWN_LABEL,
				       &task.application));
	if (names_file(stream, code.value))
		OP_TRY(find_cookie(stream, code, &image));
	unit_switch(unit, task, image);
	return NULL;
}

static struct op_error *take_classic(struct stream *stream, const struct op_stream_record *record)
{
	switch (record->code) {
	case OP_STREAM_SAMPLE:
		if (stream->units.has_word_samples)
			return stream_units_count(&stream->units, stream->time_ns, record);
		if (stream->trace == TRACE_TAKES_CALLERS)
			return take_caller(stream, record->words[0]);
		return stream->trace == TRACE_SKIPS_CALLERS ?
			       NULL :
			       take_sample(stream, record->words[0], record->words[1]);
	case OPROFILE_CTX_SWITCH:
		return switch_task(stream, record->words);
	case OPROFILE_CPU_SWITCH:
		stream->cpu = (uint32_t)record->words[0];
		return stream_end_trace(stream);
	case OPROFILE_COOKIE_SWITCH:
		stream->cookie = record->words[0];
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
		if (stream->trace != TRACE_AWAITS_SAMPLE)
			OP_TRY(stream_end_trace(stream));
		/* The module has drained every CPU, and these samples need the old symbols. */
		OP_TRY(stream_order_release(&stream->order, INT64_MAX));
		return renew_kernel(stream);
	case OPROFILE_TRACE_BEGIN:
		OP_TRY(stream_end_trace(stream));
		stream->trace = TRACE_AWAITS_SAMPLE;
		return NULL;
	case OPROFILE_TRACE_END:
		return stream_end_trace(stream);
	case OPROFILE_SPU_PROFILING:
		return stream_units_describe(&stream->units, record);
	case OPROFILE_SPU_CTX_SWITCH:
		return switch_unit(stream, record->words);
	default:
		return lose(stream, OP_NONE, OP_LOSS_UNSUPPORTED_RECORD, 1);
	}
}

static struct op_error *take_time(struct stream *stream, uint64_t time_ns)
{
	if (!stream->has_time && stream->origin.first_time_ns)
		stream->time_shift = (uint64_t)stream->origin.first_time_ns - time_ns;
	stream->has_time = true;
	stream->time_ns = (int64_t)(time_ns + stream->time_shift);

	/* A replay has no clock but these records, and cannot ask for a drain. */
	int64_t drained_ns = OP_MAX(stream->time_ns, 0) - LONGEST_DRAIN_NS;

	if (stream->origin.is_live || !stream_needs_drain(stream, drained_ns))
		return NULL;
	if (stream->trace != TRACE_AWAITS_SAMPLE)
		OP_TRY(stream_end_trace(stream));
	return stream_advance(stream, drained_ns);
}

static struct op_error *take_loss(struct stream *stream, const struct op_stream_record *record)
{
	const char *cause = op_stream_loss_cause(OP_STREAM_FIELD(record, oprofile_loss, cause));

	return lose(stream,
		    stream_origin_event(&stream->origin,
					OP_STREAM_FIELD(record, oprofile_loss, counter)),
		    cause ? cause : OP_LOSS_OTHER, OP_STREAM_FIELD(record, oprofile_loss, samples));
}

static struct op_error *define_cookie(struct stream *stream, const struct op_stream_record *record)
{
	char path[PATH_MAX];
	uint64_t changed_ns =
		OP_STREAM_FIELD(record, oprofile_cookie_def, ctime_seconds) * OP_NS_PER_SECOND +
		OP_STREAM_FIELD(record, oprofile_cookie_def, ctime_nanoseconds);
	struct stream_cookie cookie = {
		.value = OP_STREAM_FIELD(record, oprofile_cookie_def, cookie),
		.is_for_unit = record->code == OPROFILE_UNIT_IMAGE_DEF,
		.path = path,
		.inode = OP_STREAM_FIELD(record, oprofile_cookie_def, inode),
		.changed_ns = (int64_t)changed_ns
	};
	size_t path_at = sizeof(struct oprofile_cookie_def);
	struct image *image;

	if (cookie.is_for_unit) {
		cookie.embedded_offset = OP_STREAM_FIELD(record, oprofile_unit_image_def, offset);
		path_at = sizeof(struct oprofile_unit_image_def);
	}
	op_stream_text_at(record, path_at, path, sizeof(path));
	broker_trim_deleted_mark(path);
	return find_cookie(stream, cookie, &image);
}

static struct op_error *describe_task(struct stream *stream, const struct op_stream_record *record)
{
	if (stream->trace != TRACE_AWAITS_SAMPLE)
		OP_TRY(stream_end_trace(stream));
	stream->task.slice_serial = 0;
	if (record->code == OPROFILE_THREAD_NAME) {
		op_stream_text_at(record, 0, stream->task.name, sizeof(stream->task.name));
	} else {
		op_stream_text_at(record, sizeof(struct oprofile_cgroup), stream->cgroup,
				  sizeof(stream->cgroup));
		stream->task.cgroup = stream->cgroup;
	}
	return NULL;
}

static struct op_error *take_extended(struct stream *stream, const struct op_stream_record *record)
{
	uint64_t counter;

	switch (record->code) {
	case OPROFILE_TIME:
		return take_time(stream, OP_STREAM_FIELD(record, oprofile_time, nanoseconds));
	case OPROFILE_COOKIE_DEF:
	case OPROFILE_UNIT_IMAGE_DEF:
		return define_cookie(stream, record);
	case OPROFILE_UNIT_FORM:
		return stream_units_describe(&stream->units, record);
	case OPROFILE_UNIT_SAMPLES:
		return stream_units_count(&stream->units, stream->time_ns, record);
	case OPROFILE_ANON_MAP:
		stream->anonymous.start = OP_STREAM_FIELD(record, oprofile_anon_map, start);
		stream->anonymous.end = OP_STREAM_FIELD(record, oprofile_anon_map, end);
		op_stream_text_at(record, sizeof(struct oprofile_anon_map), stream->anonymous.name,
				  sizeof(stream->anonymous.name));
		return NULL;
	case OPROFILE_THREAD_NAME:
	case OPROFILE_CGROUP:
		return describe_task(stream, record);
	case OPROFILE_LOSS:
		return take_loss(stream, record);
	case OPROFILE_PERIOD:
		counter = OP_STREAM_FIELD(record, oprofile_period, counter);
		if (counter < MOST_COUNTERS)
			stream->origin.counters[counter].period =
				OP_STREAM_FIELD(record, oprofile_period, period);
		return NULL;
	case OPROFILE_TRACE_STATUS:
		if (stream->trace == TRACE_TAKES_CALLERS &&
		    (OP_STREAM_FIELD(record, oprofile_trace_status, flags) &
		     OPROFILE_TRACE_COMPLETE))
			stream->sample.root = OP_STACK_COMPLETE;
		return stream_end_trace(stream);
	default:
		return NULL;
	}
}

struct op_error *stream_feed(struct stream *stream, const void *bytes, size_t size, size_t *used)
{
	struct op_cursor cursor = op_cursor_over(bytes, size, stream->origin.big_endian);
	struct op_stream_record record;
	bool whole = true;

	for (*used = 0;; *used = cursor.offset) {
		if (!stream->units.has_word_samples ||
		    !op_stream_next_word_sample(&cursor, &record))
			OP_TRY(op_stream_next(&cursor, stream->origin.word_size, &record, &whole));
		if (!whole)
			return NULL;
		OP_TRY(record.code < OPROFILE_FIRST_EXTENDED_CODE ? take_classic(stream, &record) :
								    take_extended(stream, &record));
	}
}
