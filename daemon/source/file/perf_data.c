// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/file/perf_data.h"

#include <errno.h>
#include <stdio.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/store/loss.h"

#define PROGRESS_NS (100 * OP_NS_PER_MS)
#define MISC_LOST_TO_FILTER (1U << 15)

struct last_count {
	struct count_key {
		uint64_t id;
		uint64_t tid;
	} key;
	uint64_t value;
};

static const struct source_ops ops;

struct perf_data *perf_data_of(struct source *source)
{
	return source->ops == &ops ? OP_CONTAINER_OF(source, struct perf_data, source) : NULL;
}

static const struct op_perf_header *header_of(const struct perf_data *data)
{
	return op_perf_file_header(data->file);
}

/* A pipe can announce events after its first sample, which the session cannot take any more. */
static uint32_t event_of(const struct perf_data *data, uint32_t index)
{
	return index < data->event_of.count ? data->event_of.items[index] : OP_NONE;
}

/* The sample stands for each counter that it has read, by what that has counted since the last. */
static struct op_error *put_for_each_count(struct perf_data *data, struct op_cursor counts,
					   uint32_t sampled, struct record *record)
{
	const struct perf_event_attr *attr = &header_of(data)->events.items[sampled].attr;
	/* An inherited counter is read for the sampled thread alone. */
	struct count_key key = { .tid = attr->inherit ? record->id.tid : 0 };

	for (uint64_t value; op_perf_next_count(&counts, attr->read_format, &key.id, &value);) {
		struct last_count *last = op_table_insert(&data->counts, &key, NULL);

		if (!last)
			return op_error_no_memory();
		record->sample.event =
			event_of(data, op_perf_header_event(header_of(data), key.id));
		record->sample.weight = value >= last->value ? value - last->value : value;
		last->value = value;
		if (record->sample.weight && record->sample.event != OP_NONE)
			OP_TRY(record_put(data->source.sink, record));
	}
	return NULL;
}

static void add_stack(struct perf_data *data, const struct op_perf_sample *decoded,
		      const struct perf_event_attr *attr, struct record_sample *sample)
{
	const struct op_arch *arch =
		perf_convert_stack(decoded, attr, data->finder.arch, &data->room, sample);

	/* perf does not say where signatures start, but no address of code has had a higher bit. */
	if (arch)
		data->room.registers.address_bits =
			arch->address_bits &
			(arch->strip_signature ? data->tasks.address_bits : UINT64_MAX);
}

static struct op_error *put_sample(struct perf_data *data, const struct op_perf_record *decoded,
				   uint32_t event)
{
	const struct perf_event_attr *attr = &header_of(data)->events.items[event].attr;
	struct record_frame frame = perf_convert_address(decoded);
	struct record_sink sink = data->source.sink;
	struct record record = { RECORD_SAMPLE,
				 { decoded->tgid, decoded->tid, (int64_t)decoded->time_ns },
				 .sample = { .event = event_of(data, event),
					     .cpu = decoded->cpu,
					     .weight = attr->freq ? 1 : attr->sample_period,
					     .frames = &frame,
					     .depth = 1,
					     .cgroup_id = decoded->sample.cgroup } };

	if (attr->sample_type & PERF_SAMPLE_PERIOD)
		record.sample.weight = decoded->sample.period;
	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		add_stack(data, &decoded->sample, attr, &record.sample);
	/* Finding the kernel's symbols takes long, so it waits until a sample needs them. */
	if (frame.space != FRAME_USER && (data->kernel.has_changed || !data->has_kernel)) {
		data->has_kernel = true;
		data->kernel.has_changed = false;
		OP_TRY(record_put(sink, &(struct record){ RECORD_MODULE_LOADED, .id = record.id }));
	}
	OP_TRY(perf_tasks_prepare(&data->tasks, sink, &record));
	if (decoded->sample.counts.size && (attr->read_format & PERF_FORMAT_ID))
		return put_for_each_count(data, decoded->sample.counts, event, &record);
	return record_put(sink, &record);
}

static struct op_error *put_lost_samples(struct perf_data *data,
					 const struct op_perf_record *decoded, uint32_t event)
{
	bool is_filtered = decoded->header.misc & MISC_LOST_TO_FILTER;

	if (!decoded->time_ns && !is_filtered) {
		data->lost_by_sums += decoded->lost;
		return NULL;
	}
	return record_put_loss(data->source.sink, data->latest_ns, event_of(data, event),
			       is_filtered ? OP_LOSS_FILTERED : OP_LOSS_HARDWARE, decoded->lost);
}

static struct op_error *put_lost(struct perf_data *data, uint64_t count)
{
	data->lost += count;
	/* The record has the id of whichever event wrote to the ring next. */
	return record_put_loss(data->source.sink, data->latest_ns,
			       data->source.events.count == 1 ? 0 : OP_NONE, OP_LOSS_PERF_RING_FULL,
			       count);
}

static struct op_error *put(struct perf_data *data, const struct op_perf_record *decoded,
			    uint32_t event)
{
	unsigned int mode = decoded->header.misc & PERF_RECORD_MISC_CPUMODE_MASK;

	switch (decoded->header.type) {
	case PERF_RECORD_SAMPLE:
		return put_sample(data, decoded, event);
	case PERF_RECORD_LOST:
		return put_lost(data, decoded->lost);
	case PERF_RECORD_LOST_SAMPLES:
		return put_lost_samples(data, decoded, event);
	case PERF_RECORD_THROTTLE:
		data->was_throttled = true;
		return NULL;
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		if (mode == PERF_RECORD_MISC_KERNEL)
			return perf_kernel_take_mapping(&data->kernel, header_of(data),
							&decoded->mapping);
		break;
	default:
		break;
	}
	if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
		return NULL;
	return perf_tasks_put(&data->tasks, data->source.sink, decoded);
}

static struct op_error *put_all(struct perf_data *data)
{
	for (;;) {
		struct op_perf_record decoded;
		uint32_t event;

		OP_TRY(op_perf_file_next(data->file, &decoded, &event));
		if (!decoded.header.type)
			return NULL;
		data->latest_ns = OP_MAX(data->latest_ns, (int64_t)decoded.time_ns);
		OP_TRY(put(data, &decoded, event));
		if (data->latest_ns - data->progress_ns < PROGRESS_NS)
			continue;
		data->progress_ns = data->latest_ns;
		OP_TRY(source_put_progress(&data->source, data->latest_ns));
	}
}

static struct op_error *perf_data_read(struct source *source, enum read_extent extent OP_UNUSED)
{
	struct perf_data *data = perf_data_of(source);

	if (data->has_ended)
		return NULL;
	data->has_ended = true;
	data->latest_ns = data->progress_ns = data->tasks.start_ns;

	struct op_error *error = put_all(data);

	if (error)
		return op_error_prefix(error, "cannot read perf's recording to its end");
	/* A ring's last losses get no record from the kernel, so only perf's sums have them. */
	OP_TRY(put_lost(data, data->lost_by_sums - OP_MIN(data->lost_by_sums, data->lost)));
	OP_TRY(record_put_loss(source->sink, data->latest_ns, OP_NONE, OP_LOSS_DAMAGED,
			       op_perf_file_flaws(data->file)->bad_samples));
	OP_TRY(source_put_progress(source, data->latest_ns + 1));
	return perf_data_put_notes(data);
}

static struct op_error *perf_data_prepare(struct source *source)
{
	struct perf_data *data = perf_data_of(source);
	struct op_error *error = op_perf_file_open(data->fds.items, data->fds.count, &data->file);

	if (!error)
		error = perf_data_describe(data);
	return error ? op_error_prefix(error, "cannot read perf's recording") : NULL;
}

static void perf_data_deinit(struct source *source)
{
	struct perf_data *data = perf_data_of(source);

	op_perf_file_destroy(data->file);
	op_vector_for_each(fd, &data->fds)
		op_close(fd);
	op_vector_deinit(&data->fds);
	op_vector_deinit(&data->event_of);
	op_table_deinit(&data->counts);
	perf_tasks_deinit(&data->tasks);
	perf_kernel_deinit(&data->kernel);
	finder_deinit(&data->finder);
}

static const struct source_ops ops = { .prepare = perf_data_prepare,
				       .read = perf_data_read,
				       .deinit = perf_data_deinit };

static struct op_error *add_input(struct perf_data *data, int folder, const char *name)
{
	int fd;

	OP_TRY(op_vector_reserve(&data->fds, data->fds.count + 1));
	OP_TRY(op_file_open_regular(folder, name, &fd));
	return op_vector_push(&data->fds, fd);
}

/* --threads adds a numbered file for each of perf's threads, and --kcore a copy of kallsyms. */
static struct op_error *open_directory(struct perf_data *data, int folder)
{
	char name[32] = "data";

	for (unsigned int i = 0; !i || faccessat(folder, name, F_OK, 0) == 0; i++) {
		if (i == OP_PERF_MOST_INPUTS)
			return op_error_create(OP_ERROR_UNSUPPORTED,
					       "it has over %d parts; record with fewer --threads",
					       OP_PERF_MOST_INPUTS);
		OP_TRY(add_input(data, folder, name));
		snprintf(name, sizeof(name), "data.%u", i);
	}
	if (data->kernel.given_kallsyms < 0)
		op_error_destroy(op_file_open_regular(folder, "kcore_dir/kallsyms",
						      &data->kernel.given_kallsyms));
	return NULL;
}

static struct op_error *open_inputs(struct perf_data *data, const char *path)
{
	if (!strcmp(path, "-"))
		return op_vector_push(&data->fds, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));

	OP_AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return folder < 0 ? add_input(data, AT_FDCWD, path) : open_directory(data, folder);
}

struct op_error *perf_data_open(const struct source_options *options, const char *path,
				const struct search_places *places, struct source **result)
{
	OP_AUTO(source_destroy)
	struct source *source = source_allocate(sizeof(struct perf_data), &ops, options);
	struct stat status = { 0 };

	if (!source)
		return op_error_no_memory();

	struct perf_data *data = perf_data_of(source);

	source->kind = SOURCE_OF_FILE;
	source->run = (struct op_run){ .source = "replay",
				       .backend = OP_PERF_DATA_BACKEND,
				       .separation = OP_SEPARATE_LIB | OP_SEPARATE_KERNEL };
	source->grants.reads_cached_kallsyms = true;
	data->counts = OP_TABLE_INIT_KEYED(struct last_count, key);
	data->kernel.given_kallsyms = -1;
	if (options->events.count)
		return op_error_create(OP_ERROR_INVALID,
				       "a perf.data file names its events; leave out --event");
	if (places->kallsyms)
		OP_TRY(op_file_open_regular(AT_FDCWD, places->kallsyms,
					    &data->kernel.given_kallsyms));
	OP_TRY(open_inputs(data, path));
	fstat(data->fds.items[0], &status);
	OP_TRY(finder_init(&data->finder, places, status.st_uid));
	*result = op_steal(source);
	return NULL;
}
