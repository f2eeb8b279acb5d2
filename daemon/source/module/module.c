// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/module/module.h"

#include <errno.h>
#include <fcntl.h>

#include "daemon/system/broker.h"
#include "daemon/system/oprofilefs.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/counters/perf.h"

/* What is read at a time. It stays in the CPU's cache, and jobs get their turn in between. */
#define MOST_READ_BYTES (512 << 10)
/* A busy module never runs empty. Its samples before a dump are taken to have come by then. */
#define LONGEST_DUMP_NS OP_NS_PER_SECOND

struct module_source {
	struct source source;
	struct stream_form form;
	struct stream *stream;
	/* Opened while we are root, so that a dump needs no request to the broker. */
	int dump;
	/* The second of the wall clock in which the last dump was made. */
	int64_t dumped_second;
	/* Unless 0, the time of a dump whose samples have not all been read. */
	int64_t dump_ns;
	char *bytes;
};

static struct module_source *module_of(const struct source *source)
{
	return OP_CONTAINER_OF(source, struct module_source, source);
}

const struct stream_form *module_source_form(const struct source *source)
{
	return &module_of(source)->form;
}

static struct op_error *module_start(struct source *source)
{
	struct op_error *error = broker_enable_module(true);

	source->backlog_since_ns = 0;
	return error ? op_error_advise(error, "'dmesg' may say why") :
		       coprocessor_check_start(source);
}

static struct op_error *module_stop(struct source *source OP_UNUSED)
{
	return broker_enable_module(false);
}

/* The module hands over whole records, so only an empty read shows that a backtrace has ended. */
static struct op_error *read_held(struct module_source *module, size_t *size)
{
	ssize_t got =
		TEMP_FAILURE_RETRY(read(module->source.poll_fd, module->bytes, MOST_READ_BYTES));
	size_t used;

	if (got < 0 && errno != EAGAIN)
		return op_error_from_errno(errno, "cannot read the module's buffer");
	*size = (size_t)OP_MAX(got, 0);
	OP_TRY(record_put(module->source.sink,
			  &(struct record){ RECORD_STREAM, .stream = { module->bytes, *size } }));

	struct op_error *error = stream_feed(module->stream, module->bytes, *size, &used);

	if (!error && used != *size)
		error = op_error_create(OP_ERROR_INVALID, "a record is cut short");
	if (error)
		return op_error_prefix(error, "cannot follow the module's stream");
	return *size ? NULL : stream_end_trace(module->stream);
}

/*
 * Only a dump makes sure that no CPU still holds earlier samples. Slices end with the seconds of
 * the wall clock, so there is a dump just after each.
 */
static struct op_error *module_read(struct source *source, enum read_extent extent)
{
	struct module_source *module = module_of(source);
	int64_t second = (op_clock_ns(CLOCK_REALTIME) - OP_NS_PER_MS) / OP_NS_PER_SECOND;
	size_t size, total = 0;
	bool is_dumped;

	if (extent == READ_EVERYTHING || (second != module->dumped_second && !module->dump_ns)) {
		module->dumped_second = second;
		module->dump_ns = op_clock_ns(CLOCK_MONOTONIC);
		OP_TRY(op_file_write_fd(module->dump, OPROFILEFS "/dump", "1", 1));
	}
	/* A dump that finds too little room in the event buffer goes on with each read. */
	do {
		OP_TRY(read_held(module, &size));
		total += size;
		is_dumped = module->dump_ns && (!size || stream_time_ns(module->stream) >
								 module->dump_ns + LONGEST_DUMP_NS);
	} while (module->dump_ns && !is_dumped &&
		 (extent == READ_EVERYTHING || total < MOST_READ_BYTES / 2));
	if (!is_dumped)
		return NULL;

	int64_t dump_ns = module->dump_ns;

	module->dump_ns = 0;
	if (extent == READ_EVERYTHING)
		OP_TRY(stream_put_notes(module->stream));
	return source_put_progress(source, dump_ns);
}

static void module_deinit(struct source *source)
{
	struct module_source *module = module_of(source);

	op_close(&source->poll_fd);
	op_close(&module->dump);
	stream_destroy(module->stream);
	free(module->bytes);
}

/* Whether the options name the clock, which needs the module's timer back end. */
static bool wants_timer(const struct source_options *options)
{
	const char *spec = options->events.count == 1 ? options->events.items[0] : "";

	return op_text_after(spec, OP_CLOCK_EVENT) || op_text_after(spec, OP_TIMER_EVENT);
}

static struct op_error *connect_module(const struct source_options *options, bool insists,
				       bool *is_only_pmu, struct source **result)
{
	static const struct source_ops ops = { module_start, module_stop, module_read,
					       .deinit = module_deinit };
	OP_AUTO(source_destroy)
	struct source *source = source_allocate(sizeof(struct module_source), &ops, options);

	if (!source)
		return op_error_no_memory();

	struct module_source *module = module_of(source);

	module->dump = open(OPROFILEFS "/dump", O_WRONLY | O_CLOEXEC);
	if (module->dump < 0)
		return op_error_from_errno(errno, "cannot open " OPROFILEFS "/dump");
	module->form.big_endian = OP_HOST_BIG_ENDIAN;
	OP_TRY(module_setup(source, insists, &module->form, is_only_pmu));
	source->kind = SOURCE_OF_MODULE;
	source->run.source = "module";
	source->run.word_size = module->form.word_size;
	source->grants.drives_module = true;
	OP_TRY(module_open_buffer(&source->poll_fd));
	/* It is readable only when much has come, and stays so until all has been read. */
	source->rest_ms = 0;
	source->is_urgent = source->copies_stacks;
	module->bytes = malloc(MOST_READ_BYTES);
	if (!module->bytes)
		return op_error_no_memory();
	OP_TRY(stream_create(source, &module->form, &module->stream));
	*result = op_steal(source);
	return NULL;
}

struct op_error *module_source_open(const struct source_options *options, bool insists,
				    bool *is_only_pmu, struct source **source)
{
	bool was_loaded = oprofilefs_is_loaded();
	bool is_precise = options->precise && *options->precise != '0';

	*is_only_pmu = is_precise && op_perf_pmu_owner() != OP_PMU_OF_KERNEL_OR_NONE;
	/* The module's best precision is 0. That will do only where no other source may be used. */
	if (is_precise && !((insists || *is_only_pmu) && strcmp(options->precise, "best") == 0))
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"--precise is for perf_event, and the module has no such mode");
	*is_only_pmu = false;
	if (options->off_cpu)
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"--off-cpu is for perf_event, since the module does not see threads block");

	struct op_error *error = oprofilefs_init(wants_timer(options));

	if (!error)
		error = connect_module(options, insists, is_only_pmu, source);
	if (error && !was_loaded)
		op_error_destroy(oprofilefs_deinit());
	return error && insists && !*is_only_pmu ?
		       op_error_advise(error, "--source=perf does without the module") :
		       error;
}
