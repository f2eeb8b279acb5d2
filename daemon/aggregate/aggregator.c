// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/aggregate/aggregator.h"

#include "libop/base/clock.h"
#include "libop/base/text.h"
#include "libop/store/counts.h"
#include "libop/store/loss.h"

/* Only a slice that a hung disk keeps open comes near this. */
#define MOST_STACKS_IN_SLICE (1 << 22)

struct image_number {
	struct image *image;
	uint32_t number;
};

static struct slice *slice_create(int64_t start_ns, int64_t end_ns)
{
	struct slice *slice = malloc(sizeof(*slice));

	if (slice)
		*slice = (struct slice){
			.start_ns = start_ns,
			.end_ns = end_ns,
			.image_numbers = OP_TABLE_INIT(struct image_number, number),
			.contexts = OP_TABLE_INIT_SET(struct slice_context),
			.stacks = OP_TABLE_INIT_SET(struct slice_stack),
			.counts = OP_COUNTS_INIT,
			.names = OP_TABLE_INIT(struct slice_name, text),
		};
	return slice;
}

void slice_destroy(struct slice *slice)
{
	if (!slice)
		return;
	op_vector_for_each(image, &slice->images)
		image_release(*image);
	op_vector_deinit(&slice->images);
	op_table_deinit(&slice->image_numbers);
	op_string_pool_deinit(&slice->texts);
	op_table_deinit(&slice->contexts);
	op_table_deinit(&slice->stacks);
	op_vector_deinit(&slice->last_children);
	op_table_deinit(&slice->counts);
	op_vector_deinit(&slice->losses);
	op_table_deinit(&slice->names);
	op_string_pool_deinit(&slice->notes);
	free(slice);
}

bool slice_is_empty(const struct slice *slice)
{
	return !slice->counts.count && !slice->losses.count && !slice->names.count &&
	       !op_string_pool_count(&slice->notes);
}

void aggregator_deinit(struct aggregator *aggregator)
{
	while (aggregator->open_count)
		slice_destroy(aggregator->open[--aggregator->open_count]);
}

void aggregator_begin(struct aggregator *aggregator, int64_t time_ns, int64_t wall_offset_ns)
{
	aggregator_deinit(aggregator);
	aggregator->closed_ns = aggregator->latest_ns = time_ns;
	aggregator->wall_offset_ns = wall_offset_ns;
}

/* Slices end on whole seconds of the wall clock, so that those of different machines line up. */
int64_t aggregator_end_of_second(const struct aggregator *aggregator, int64_t time_ns)
{
	int64_t fraction =
		(time_ns + aggregator->wall_offset_ns % OP_NS_PER_SECOND + OP_NS_PER_SECOND) %
		OP_NS_PER_SECOND;

	return time_ns - fraction + OP_NS_PER_SECOND;
}

/* An exec's first samples have a placeholder for their program, which may be known by now. */
static struct image *latest_form(struct image *image)
{
	while (image->replacement)
		image = image->replacement;
	return image;
}

static bool awaits_image(const struct slice *slice)
{
	op_vector_for_each(image, &slice->images)
		if (latest_form(*image)->is_opening)
			return true;
	return false;
}

static struct op_error *close_oldest(struct aggregator *aggregator)
{
	struct slice *slice = aggregator->open[0];

	for (size_t i = 1; i < aggregator->open_count; i++)
		aggregator->open[i - 1] = aggregator->open[i];
	aggregator->open_count--;
	aggregator->closed_ns = slice->end_ns;
	op_vector_for_each(image, &slice->images)
		if (!latest_form(*image)->is_opening)
			image_assign(image, latest_form(*image));
	op_table_deinit(&slice->image_numbers);
	op_vector_deinit(&slice->last_children);
	return aggregator->sink.submit(aggregator->sink.state, slice);
}

/* The slice for that time, which is opened if need be. */
static struct op_error *find_slice(struct aggregator *aggregator, int64_t time_ns,
				   struct slice **slice)
{
	struct slice **open = aggregator->open;

	aggregator->latest_ns = OP_MAX(aggregator->latest_ns, time_ns);
	if (aggregator->open_count == MOST_OPEN_SLICES &&
	    time_ns >= open[MOST_OPEN_SLICES - 1]->end_ns &&
	    aggregator->sink.has_room(aggregator->sink.state))
		OP_TRY(close_oldest(aggregator));
	time_ns = OP_MAX(time_ns, aggregator->closed_ns);

	size_t place = 0, count = aggregator->open_count;

	while (place < count && open[place]->end_ns <= time_ns)
		place++;
	if (place < count && open[place]->start_ns <= time_ns) {
		*slice = open[place];
		return NULL;
	}

	int64_t end_ns = aggregator_end_of_second(aggregator, time_ns);
	int64_t start_ns = OP_MAX(end_ns - OP_NS_PER_SECOND, aggregator->closed_ns);

	/* With no room for another slice, the nearest one grows. */
	if (count == MOST_OPEN_SLICES) {
		*slice = open[OP_MIN(place, count - 1)];
		(*slice)->start_ns = OP_MIN((*slice)->start_ns, start_ns);
		(*slice)->end_ns = OP_MAX((*slice)->end_ns, end_ns);
		return NULL;
	}
	*slice = slice_create(start_ns, end_ns);
	if (!*slice)
		return op_error_no_memory();
	for (size_t i = aggregator->open_count++; i > place; i--)
		open[i] = open[i - 1];
	open[place] = *slice;
	return NULL;
}

struct op_error *aggregator_advance(struct aggregator *aggregator, int64_t time_ns)
{
	struct slice *current;

	while (aggregator->open_count && aggregator->open[0]->end_ns <= time_ns &&
	       !awaits_image(aggregator->open[0]) &&
	       aggregator->sink.has_room(aggregator->sink.state))
		OP_TRY(close_oldest(aggregator));
	/* Even an empty slice has its use: after a failed commit, it makes the store try again. */
	return find_slice(aggregator, time_ns, &current);
}

struct op_error *aggregator_flush(struct aggregator *aggregator, uint64_t flush)
{
	struct slice *last;

	OP_TRY(find_slice(aggregator, aggregator->latest_ns, &last));
	last->end_ns = OP_MAX(aggregator->latest_ns, last->start_ns);
	last->flush = flush;
	while (aggregator->open_count)
		OP_TRY(close_oldest(aggregator));
	return NULL;
}

static struct op_error *number_image(const struct aggregator *aggregator, struct slice *slice,
				     struct image *image, uint32_t *number)
{
	bool is_new;

	OP_TRY(op_vector_reserve(&slice->images, slice->images.count + 1));

	struct image_number *entry = op_table_insert(&slice->image_numbers, &image, &is_new);

	if (!entry)
		return op_error_no_memory();
	if (is_new) {
		entry->number = (uint32_t)slice->images.count;
		slice->images.items[slice->images.count++] = image_hold(image);
	}
	*number = entry->number;
	return is_new ? aggregator->sink.offer_image(aggregator->sink.state, image) : NULL;
}

static struct op_error *number_context(const struct aggregator *aggregator, struct slice *slice,
				       const struct sample *sample, uint32_t *number)
{
	const struct task *task = &sample->task;
	uint32_t separation = aggregator->options.separation;
	bool by_thread = separation & OP_SEPARATE_THREAD;
	bool by_cpu = (separation & OP_SEPARATE_CPU) || sample->is_on_unit;
	struct slice_context context = { .tgid = by_thread ? task->tgid : OP_NONE,
					 .tid = by_thread ? task->tid : OP_NONE,
					 .cpu = by_cpu ? sample->cpu : OP_NONE };

	memcpy(context.thread_name, task->name, strnlen(task->name, THREAD_NAME_SIZE - 1));
	OP_TRY(number_image(aggregator, slice, task->application, &context.application));
	OP_TRY(op_string_pool_add(&slice->texts, task->cgroup, &context.cgroup));

	const void *entry = op_table_insert(&slice->contexts, &context, NULL);

	if (!entry)
		return op_error_no_memory();
	*number = op_table_index(&slice->contexts, entry);
	return NULL;
}

static struct op_error *add_name(struct slice *slice, uint32_t image, struct location location)
{
	struct slice_name *name = op_table_insert(
		&slice->names, &(struct slice_name){ .offset = location.offset, .image = image },
		NULL);

	return name ? op_string_pool_add(&slice->texts, location.name, &name->text) :
		      op_error_no_memory();
}

/* Replaces `*number`, which is a stack's, with that of the same stack and one more frame. */
static struct op_error *add_frame(const struct aggregator *aggregator, struct slice *slice,
				  struct location frame, uint32_t *number)
{
	struct slice_stack stack = { .offset = frame.offset, .parent = *number };
	bool is_new;

	OP_TRY(number_image(aggregator, slice, frame.image, &stack.image));

	const struct slice_stack *entry = op_table_insert(&slice->stacks, &stack, &is_new);

	if (!entry)
		return op_error_no_memory();
	*number = OP_STACK_ROOTS + op_table_index(&slice->stacks, entry);
	/* Each slice brings its own names, since a session drops those of old samples. */
	return is_new && frame.name ? add_name(slice, stack.image, frame) : NULL;
}

/* A caller mostly has the same callee as in its last sample, which spares the hash table. */
static struct op_error *number_stack(const struct aggregator *aggregator, struct slice *slice,
				     const struct sample *sample, uint32_t *number)
{
	*number = sample->root;
	for (size_t i = sample->depth; i-- > 0;) {
		struct location frame = sample->frames[i];

		while (slice->last_children.count <= *number)
			OP_TRY(op_vector_push(&slice->last_children, 0));

		uint32_t *child = &slice->last_children.items[*number];
		const struct slice_stack *last =
			*child ? op_table_at(&slice->stacks, *child - OP_STACK_ROOTS) : NULL;

		if (last && last->offset == frame.offset &&
		    slice->images.items[last->image] == frame.image)
			*number = *child;
		else
			OP_TRY(add_frame(aggregator, slice, frame, number));
		*child = *number;
	}
	return NULL;
}

static bool is_in_list(const char *list, const char *path)
{
	for (const char *listed = list; listed; listed = strchr(listed, ',')) {
		listed += *listed == ',';

		const char *rest = op_text_after(listed, path);

		if (rest && (!*rest || *rest == ','))
			return true;
	}
	return false;
}

static bool is_listed(const struct aggregator_options *options, const struct image *image)
{
	return is_in_list(options->image_filter, image->path) ||
	       (image->kind == OP_IMAGE_KERNEL && options->vmlinux &&
		is_in_list(options->image_filter, options->vmlinux));
}

/* A listed application brings its libraries and the kernel only where they are filed under it. */
static bool passes_filter(const struct aggregator_options *options, const struct sample *sample)
{
	const struct image *image = sample->frames[0].image;
	uint32_t needed = image->kind == OP_IMAGE_KERNEL ? OP_SEPARATE_KERNEL : OP_SEPARATE_LIB;
	bool under_application =
		(options->separation & needed) || image->kind == OP_IMAGE_ANONYMOUS;

	return !options->image_filter || is_listed(options, image) ||
	       (under_application && is_listed(options, sample->task.application));
}

struct op_error *aggregator_add(struct aggregator *aggregator, const struct sample *sample)
{
	struct op_count count = { .event = sample->event, .samples = 1, .weight = sample->weight };
	const struct image *innermost = sample->frames[0].image;
	struct slice *slice;

	OP_TRY(find_slice(aggregator, sample->time_ns, &slice));

	const char *loss = !passes_filter(&aggregator->options, sample) ? OP_LOSS_FILTERED :
			   slice->stacks.count > MOST_STACKS_IN_SLICE	? OP_LOSS_STALLED :
									  NULL;

	if (loss)
		return aggregator_add_loss(aggregator, sample->time_ns,
					   (struct op_loss){ sample->event, loss, 1 });
	OP_TRY(number_context(aggregator, slice, sample, &count.context));
	OP_TRY(number_stack(aggregator, slice, sample, &count.stack));
	slice->unsampled += innermost->kind == OP_IMAGE_UNKNOWN &&
			    strcmp(innermost->path, OP_UNSAMPLED_PATH) == 0;
	return op_counts_add(&slice->counts, &count);
}

struct op_error *aggregator_add_loss(struct aggregator *aggregator, int64_t time_ns,
				     struct op_loss loss)
{
	struct slice *slice;
	uint32_t cause;

	OP_TRY(find_slice(aggregator, time_ns, &slice));
	OP_TRY(op_string_pool_add(&slice->texts, loss.cause, &cause));
	loss.cause = op_string_pool_text(&slice->texts, cause);
	op_vector_for_each(known, &slice->losses) {
		if (known->event == loss.event && known->cause == loss.cause) {
			known->samples += loss.samples;
			return NULL;
		}
	}
	return op_vector_push(&slice->losses, loss);
}

struct op_error *aggregator_add_note(struct aggregator *aggregator, const char *line)
{
	struct slice *slice;

	OP_TRY(find_slice(aggregator, aggregator->latest_ns, &slice));
	return op_string_pool_add(&slice->notes, line, &(uint32_t){ 0 });
}

/* The newest slice is committed last, so its name stands in the end. */
struct op_error *aggregator_rename(struct aggregator *aggregator, struct location location)
{
	struct slice *newest;
	uint32_t image;

	OP_TRY(find_slice(aggregator, aggregator->latest_ns, &newest));
	OP_TRY(number_image(aggregator, newest, location.image, &image));
	return add_name(newest, image, location);
}
