// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: make_session FOLDER. Writes a session from the records on stdin, whose fields each end in
 * a zero byte. tests/support/sessions.py writes those. Things are numbered in the order given.
 */

#include "cli/message.h"
#include "libop/base/cursor.h"
#include "libop/base/file.h"
#include "libop/store/tasks.h"
#include "libop/store/writer.h"

#define MOST 64

struct maker {
	struct op_cursor input;
	struct op_store *store;
	struct op_stored_event events[MOST];
	uint32_t event_ids[MOST];
	size_t event_count;
	struct op_stored_image images[MOST];
	struct op_segment layouts[MOST][MOST];
	uint32_t image_ids[MOST];
	size_t image_count;
	/* Their images are places in `images`. */
	OP_VECTOR(struct op_name) names;
};

static struct op_error *store_name(const struct maker *maker, struct op_name name)
{
	name.image = maker->image_ids[name.image];
	return op_store_name(maker->store, &name);
}

/* For a new segment, which knows nothing of the one before. */
static struct op_error *store_all_again(struct maker *maker)
{
	for (size_t i = 0; i < OP_MIN(maker->image_count, MOST); i++)
		OP_TRY(op_store_image(maker->store, &maker->images[i], &maker->image_ids[i]));
	op_vector_for_each(name, &maker->names)
		OP_TRY(store_name(maker, *name));
	return NULL;
}

static const char *text(struct maker *maker)
{
	return op_cursor_string(&maker->input);
}

static uint64_t wide(struct maker *maker)
{
	return strtoull(text(maker), NULL, 10);
}

static uint32_t number(struct maker *maker)
{
	return (uint32_t)wide(maker);
}

static struct op_error *add_event(struct maker *maker)
{
	struct op_stored_event *event = &maker->events[maker->event_count++ % MOST];

	event->name = text(maker);
	event->description = text(maker);
	event->mask_description = "";
	event->count = wide(maker);
	event->unit_mask = wide(maker);
	event->frequency = number(maker);
	event->precise = number(maker);
	event->timed = number(maker);
	event->kernel = event->user = true;
	return NULL;
}

static struct op_error *begin_run(struct maker *maker)
{
	struct op_run run = { .cpu_type = "arm/armv7-ca15",
			      .cpu_name = "ARM Cortex-A15",
			      .source = "perf",
			      .cpu_khz = 1500000 };

	run.word_size = number(maker);
	run.separation = number(maker);
	run.notes = text(maker);
	run.vmlinux = text(maker);
	run.target = text(maker);
	run.wall_start_ns = (int64_t)wide(maker);
	run.monotonic_start_ns = (int64_t)wide(maker);
	OP_TRY(op_store_begin_run(maker->store, &run, maker->events, maker->event_count,
				  maker->event_ids));
	return store_all_again(maker);
}

static struct op_error *add_image(struct maker *maker)
{
	size_t index = maker->image_count++ % MOST;
	struct op_segment *segments = maker->layouts[index];
	struct op_stored_image image = { .segments = segments };

	image.kind = number(maker);
	image.identity = text(maker);
	image.path = text(maker);
	image.mtime_ns = (int64_t)wide(maker);
	image.tgid = number(maker);
	image.generation = number(maker);
	image.segment_count = number(maker) % MOST;
	for (uint32_t i = 0; i < image.segment_count; i++) {
		segments[i].offset = wide(maker);
		segments[i].size = wide(maker);
		segments[i].address = wide(maker);
	}
	maker->images[index] = image;
	return op_store_image(maker->store, &image, &maker->image_ids[index]);
}

static struct op_name read_name(struct maker *maker)
{
	struct op_name name = { .image = number(maker) % MOST };

	name.offset = wide(maker);
	name.size = wide(maker);
	name.text = text(maker);
	return name;
}

static struct op_error *add_name(struct maker *maker)
{
	struct op_name name = read_name(maker);

	OP_TRY(op_vector_push(&maker->names, name));
	return store_name(maker, name);
}

static struct op_error *add_rename(struct maker *maker)
{
	struct op_name name = read_name(maker);

	OP_TRY(op_vector_push(&maker->names, name));
	name.image = maker->image_ids[name.image];
	return op_store_rename(maker->store, &name);
}

/* A runtime's frame is a function's name, file and first line, and then the frame's own line. */
static struct op_error *read_frame(struct maker *maker, struct op_frame *frame)
{
	uint32_t image = number(maker) % MOST, id;
	struct op_function function = { .image = maker->image_ids[image] };

	frame->image = function.image;
	if (maker->images[image].kind != OP_IMAGE_RUNTIME) {
		frame->offset = wide(maker);
		return NULL;
	}
	function.name = text(maker);
	function.file = text(maker);
	function.line = number(maker);
	OP_TRY(op_store_function(maker->store, &function, &id));
	frame->offset = op_runtime_offset(id, number(maker));
	return NULL;
}

static struct op_error *add_count(struct maker *maker)
{
	struct op_count count = { .event = maker->event_ids[number(maker) % MOST] };
	struct op_context context = { .application = maker->image_ids[number(maker) % MOST] };

	context.thread_name = text(maker);
	context.cgroup = text(maker);
	context.tgid = number(maker);
	context.tid = number(maker);
	context.cpu = number(maker);

	struct op_task task = { .tgid = number(maker) };

	task.tid = number(maker);
	task.cpu = number(maker);
	op_context_set_task(&context, task);
	OP_TRY(op_store_context(maker->store, &context, &count.context));
	count.samples = wide(maker);
	count.weight = wide(maker);
	count.stack = number(maker);
	for (uint32_t depth = number(maker); depth; depth--) {
		struct op_stack stack = { .parent = count.stack };
		struct op_frame frame;

		OP_TRY(read_frame(maker, &frame));
		OP_TRY(op_store_frame(maker->store, frame, &stack.frame, NULL));
		OP_TRY(op_store_stack(maker->store, stack, &count.stack));
	}
	return op_store_count(maker->store, &count);
}

static struct op_error *add_loss(struct maker *maker)
{
	struct op_loss loss = { .event = OP_NONE, .cause = text(maker) };

	loss.samples = wide(maker);
	return op_store_loss(maker->store, &loss);
}

static struct op_error *end_slice(struct maker *maker)
{
	int64_t start_ns = (int64_t)wide(maker);
	struct op_trim trim;

	OP_TRY(op_store_commit(maker->store, start_ns, (int64_t)wide(maker)));
	OP_TRY(op_store_trim(maker->store, (struct op_store_limits){ 0 }, &trim));
	return trim.renumbered ? store_all_again(maker) : NULL;
}

static struct op_error *end_run(struct maker *maker)
{
	int64_t duration_ns = (int64_t)wide(maker);

	return number(maker) ? op_store_end_run(maker->store, duration_ns) :
			       op_store_commit(maker->store, 0, duration_ns);
}

static struct op_error *read_record(struct maker *maker)
{
	static const struct {
		const char *name;
		struct op_error *(*read)(struct maker *maker);
	} records[] = { { "event", add_event }, { "run", begin_run },	{ "image", add_image },
			{ "name", add_name },	{ "count", add_count }, { "loss", add_loss },
			{ "slice", end_slice }, { "end", end_run },	{ "rename", add_rename } };
	const char *name = text(maker);

	for (size_t i = 0; i < OP_COUNT_OF(records); i++) {
		if (!strcmp(name, records[i].name))
			return records[i].read(maker);
	}
	return op_error_create(OP_ERROR_INVALID, "unknown record '%s'", name);
}

static struct op_error *run(const char *folder)
{
	OP_AUTO_BUFFER struct op_buffer input = { 0 };
	OP_AUTO(op_store_close) struct op_store *store = NULL;

	OP_TRY(op_file_read_fd(STDIN_FILENO, "stdin", SIZE_MAX / 2, &input));
	OP_TRY(op_store_open(folder, &store));

	static struct maker maker;

	maker.input = op_cursor_over(input.bytes, input.size, false);
	maker.store = store;
	while (op_cursor_left(&maker.input))
		OP_TRY(read_record(&maker));
	return NULL;
}

int main(int argc, char **argv)
{
	return argc == 2 ? cli_finish(run(argv[1]), 1) : 2;
}
