// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/records.h"

#include "libop/store/counts.h"
#include "libop/store/tasks.h"

void op_record_append(struct op_buffer *blob, enum op_tag tag, const struct op_buffer *body)
{
	blob->failed |= body->failed;
	if (!body->size)
		return;
	op_buffer_append_varint(blob, tag);
	op_buffer_append_varint(blob, body->size);
	op_buffer_append(blob, body->bytes, body->size);
}

bool op_record_next(struct op_cursor *blob, uint64_t *tag, struct op_cursor *body)
{
	if (!op_cursor_left(blob))
		return false;
	*tag = op_cursor_varint(blob);

	uint64_t size = op_cursor_varint(blob);

	*body = op_cursor_over(op_cursor_take(blob, size), (size_t)size, false);
	return !blob->failed;
}

/* Adding one turns OP_NONE into 0, which takes a single byte. */
static void encode_optional(struct op_buffer *body, uint32_t number)
{
	op_buffer_append_varint(body, (uint32_t)(number + 1));
}

static uint32_t decode_optional(struct op_cursor *body)
{
	return (uint32_t)op_cursor_varint(body) - 1;
}

static uint32_t decode_number(struct op_cursor *body, size_t count)
{
	uint64_t number = op_cursor_varint(body);

	body->failed |= number >= count;
	return (uint32_t)number;
}

static void encode_tasks(const struct op_profile *profile, struct op_buffer *blob)
{
	OP_AUTO_BUFFER struct op_buffer tasks = { 0 };

	if (!op_tasks_exist(profile))
		return;
	op_buffer_append_varint(&tasks, profile->contexts.count);
	op_vector_for_each(context, &profile->contexts) {
		struct op_task task = op_context_task(context);

		encode_optional(&tasks, task.tgid);
		encode_optional(&tasks, task.tid);
		encode_optional(&tasks, task.cpu);
	}
	op_record_append(blob, OP_TAG_TASKS, &tasks);
}

void op_records_encode_names(const struct op_profile *profile, struct op_buffer *blob)
{
	OP_AUTO_BUFFER struct op_buffer contexts = { 0 };
	OP_AUTO_BUFFER struct op_buffer names = { 0 };
	OP_AUTO_BUFFER struct op_buffer functions = { 0 };

	op_vector_for_each(context, &profile->contexts) {
		op_buffer_append_varint(&contexts, context->application);
		op_buffer_append_string(&contexts, context->thread_name);
		op_buffer_append_string(&contexts, context->cgroup);
		encode_optional(&contexts, context->tgid);
		encode_optional(&contexts, context->tid);
		encode_optional(&contexts, context->cpu);
	}
	op_vector_for_each(name, &profile->names) {
		op_buffer_append_varint(&names, name->image);
		op_buffer_append_varint(&names, name->offset);
		op_buffer_append_varint(&names, name->size);
		op_buffer_append_string(&names, name->text);
	}
	op_vector_for_each(function, &profile->functions) {
		op_buffer_append_varint(&functions, function->image);
		op_buffer_append_varint(&functions, function->line);
		op_buffer_append_string(&functions, function->name);
		op_buffer_append_string(&functions, function->file);
	}
	op_record_append(blob, OP_TAG_CONTEXTS, &contexts);
	encode_tasks(profile, blob);
	op_record_append(blob, OP_TAG_NAMES, &names);
	op_record_append(blob, OP_TAG_FUNCTIONS, &functions);
}

static struct op_error *decode_context(struct op_cursor *body, struct op_profile *profile)
{
	struct op_context context = { .application = decode_number(body, profile->images.count) };

	context.thread_name = op_cursor_string(body);
	context.cgroup = op_cursor_string(body);
	context.tgid = decode_optional(body);
	context.tid = decode_optional(body);
	context.cpu = decode_optional(body);
	return op_vector_push(&profile->contexts, context);
}

/* The tasks are those of the last contexts so far. */
static struct op_error *decode_tasks(struct op_cursor *body, struct op_profile *profile)
{
	size_t count = profile->contexts.count;

	for (size_t i = count - decode_number(body, count + 1); i < count && !body->failed; i++) {
		struct op_context *context = &profile->contexts.items[i];
		struct op_task task = { .tgid = decode_optional(body) };

		task.tid = decode_optional(body);
		task.cpu = decode_optional(body);
		op_context_set_task(context, task);
	}
	return NULL;
}

static struct op_error *decode_name(struct op_cursor *body, struct op_profile *profile)
{
	struct op_name name = { .image = decode_number(body, profile->images.count) };

	name.offset = op_cursor_varint(body);
	name.size = op_cursor_varint(body);
	name.text = op_cursor_string(body);
	return op_vector_push(&profile->names, name);
}

static struct op_error *decode_function(struct op_cursor *body, struct op_profile *profile)
{
	struct op_function function = { .image = decode_number(body, profile->images.count) };

	function.line = decode_number(body, UINT32_MAX);
	function.name = op_cursor_string(body);
	function.file = op_cursor_string(body);
	return op_vector_push(&profile->functions, function);
}

/* A parent is a root or, mostly, the stack just before. This makes both take one byte. */
static uint32_t parent_code(size_t stack, uint32_t parent)
{
	return parent < OP_STACK_ROOTS ? parent : (uint32_t)stack - parent - 1 + OP_STACK_ROOTS;
}

void op_records_encode_stacks(const struct op_profile *profile, size_t first_stack,
			      struct op_buffer *blob)
{
	OP_AUTO_BUFFER struct op_buffer frames = { 0 };
	OP_AUTO_BUFFER struct op_buffer stacks = { 0 };
	/* Frames are numbered as stacks first use them, so a new one needs no number written. */
	uint32_t unused = 0;

	op_vector_for_each(frame, &profile->frames) {
		op_buffer_append_varint(&frames, frame->image);
		op_buffer_append_varint(&frames, frame->offset);
	}
	for (size_t i = OP_MAX(first_stack, OP_STACK_ROOTS); i < profile->stacks.count; i++) {
		struct op_stack stack = profile->stacks.items[i];

		op_buffer_append_varint(&stacks, parent_code(i, stack.parent));
		op_buffer_append_varint(&stacks,
					stack.frame == unused ? 0 : stack.frame + UINT64_C(1));
		unused = OP_MAX(unused, stack.frame + 1);
	}
	op_record_append(blob, OP_TAG_FRAMES, &frames);
	op_record_append(blob, OP_TAG_STACKS, &stacks);
}

static struct op_error *decode_frame(struct op_cursor *body, struct op_profile *profile)
{
	struct op_frame frame = { .image = decode_number(body, profile->images.count) };

	frame.offset = op_cursor_varint(body);
	if (!body->failed && profile->images.items[frame.image].kind == OP_IMAGE_RUNTIME) {
		uint32_t function = op_runtime_function(frame.offset);

		body->failed = function >= profile->functions.count ||
			       profile->functions.items[function].image != frame.image;
	}
	return op_vector_push(&profile->frames, frame);
}

/* It takes the whole record, since a frame's number can follow from those before it. */
static struct op_error *decode_stacks(struct op_cursor *body, struct op_profile *profile)
{
	for (uint32_t unused = 0; op_cursor_left(body);) {
		size_t number = profile->stacks.count;
		/* The code of a parent is its own inverse. */
		struct op_stack stack = { .parent = parent_code(number,
								decode_number(body, number)) };
		uint32_t code = decode_number(body, UINT32_MAX);

		stack.frame = code ? code - 1 : unused;
		body->failed |= stack.frame >= profile->frames.count;
		unused = OP_MAX(unused, stack.frame + 1);
		OP_TRY(op_vector_push(&profile->stacks, stack));
	}
	return NULL;
}

static const struct {
	const char *name;
	struct op_error *(*decode)(struct op_cursor *body, struct op_profile *profile);
} kinds[] = {
	[OP_TAG_CONTEXTS] = { "contexts", decode_context },
	[OP_TAG_NAMES] = { "names", decode_name },
	[OP_TAG_FUNCTIONS] = { "functions", decode_function },
	[OP_TAG_FRAMES] = { "frames", decode_frame },
	[OP_TAG_STACKS] = { "stacks", decode_stacks },
	[OP_TAG_TASKS] = { "tasks", decode_tasks },
};

struct op_error *op_records_decode(const struct op_buffer *blob, struct op_profile *profile)
{
	struct op_cursor records = op_cursor_over(blob->bytes, blob->size, false), body;

	for (uint64_t tag; op_record_next(&records, &tag, &body);) {
		if (tag >= OP_COUNT_OF(kinds) || !kinds[tag].decode)
			continue;
		while (op_cursor_left(&body))
			OP_TRY(kinds[tag].decode(&body, profile));
		if (body.failed)
			return op_sql_damaged(kinds[tag].name);
	}
	return op_counts_decode(blob, &profile->counts);
}
