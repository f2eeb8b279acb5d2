// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/aggregate/aggregator.h"

#include "libop/base/text.h"
#include "libop/store/loss.h"
#include "libop/store/notes.h"

/* Only a slice that a hung disk keeps open comes near these. */
#define MOST_ENTRIES_IN_SLICE (1 << 22)
#define MOST_IMAGES_IN_SLICE (1 << 16)
#define MOST_NOTES_IN_SLICE 1000
/* A short run needs a fine time line for its error bars. Later, that would only take room. */
#define FINE_TIME_NS (120 * OP_NS_PER_SECOND)

static struct slice *slice_create(int64_t start_ns, int64_t end_ns, bool is_fine)
{
	struct slice *slice = malloc(sizeof(*slice));

	if (!slice)
		return NULL;
	*slice = (struct slice){
		.start_ns = start_ns,
		.end_ns = end_ns,
		.steps = is_fine ? STEPS_PER_SECOND : 1,
		.second_ns = end_ns - OP_NS_PER_SECOND,
		.image_numbers = OP_TABLE_INIT_SET(struct image *),
		.contexts = OP_TABLE_INIT_SET(struct slice_context),
		.callers = OP_TABLE_INIT_SET(struct slice_stack),
		.names = OP_TABLE_INIT(struct slice_name, text),
	};
	for (uint32_t step = 0; step < slice->steps; step++)
		slice->counts[step] = OP_TABLE_INIT(struct slice_count, samples);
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
	op_table_deinit(&slice->callers);
	for (uint32_t step = 0; step < slice->steps; step++)
		op_table_deinit(&slice->counts[step]);
	op_vector_deinit(&slice->losses);
	op_table_deinit(&slice->names);
	op_string_pool_deinit(&slice->notes);
	free(slice);
}

static size_t count_entries(const struct slice *slice)
{
	size_t entries = 0;

	for (uint32_t step = 0; step < slice->steps; step++)
		entries += slice->counts[step].count;
	return entries;
}

bool slice_is_empty(const struct slice *slice)
{
	return !count_entries(slice) && !slice->losses.count && !slice->names.count &&
	       !op_string_pool_count(&slice->notes);
}

int64_t slice_step_start(const struct slice *slice, uint32_t step)
{
	if (!step || step == slice->steps)
		return step ? slice->end_ns : slice->start_ns;
	return OP_MIN(OP_MAX(slice->second_ns + step * STEP_NS, slice->start_ns), slice->end_ns);
}

static uint32_t step_of(const struct slice *slice, int64_t time_ns)
{
	int64_t step = (OP_MAX(time_ns, slice->start_ns) - slice->second_ns) / STEP_NS;

	return (uint32_t)OP_MIN(OP_MAX(step, 0), (int64_t)slice->steps - 1);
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
	aggregator->fine_until_ns = time_ns + FINE_TIME_NS;
}

/* Slices end on whole seconds of the wall clock, so that those of different machines line up. */
static int64_t end_of_second(const struct aggregator *aggregator, int64_t time_ns)
{
	int64_t fraction =
		(time_ns + aggregator->wall_offset_ns % OP_NS_PER_SECOND + OP_NS_PER_SECOND) %
		OP_NS_PER_SECOND;

	return time_ns - fraction + OP_NS_PER_SECOND;
}

int64_t aggregator_end_of_step(const struct aggregator *aggregator, int64_t time_ns)
{
	int64_t end_ns = end_of_second(aggregator, time_ns);

	if (end_ns > aggregator->fine_until_ns)
		return end_ns;
	return end_ns - (end_ns - time_ns - 1) / STEP_NS * STEP_NS;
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

	int64_t end_ns = end_of_second(aggregator, time_ns);
	int64_t start_ns = OP_MAX(end_ns - OP_NS_PER_SECOND, aggregator->closed_ns);

	/* With no room for another slice, the nearest one grows. */
	if (count == MOST_OPEN_SLICES) {
		*slice = open[OP_MIN(place, count - 1)];
		(*slice)->start_ns = OP_MIN((*slice)->start_ns, start_ns);
		(*slice)->end_ns = OP_MAX((*slice)->end_ns, end_ns);
		return NULL;
	}
	*slice = slice_create(start_ns, end_ns, end_ns <= aggregator->fine_until_ns);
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
	bool is_new = false;

	OP_TRY(op_vector_reserve(&slice->images, slice->images.count + 1));
	OP_TRY(op_table_number(&slice->image_numbers, &image, number, &is_new));
	if (!is_new)
		return NULL;
	slice->images.items[slice->images.count++] = image_hold(image);
	return aggregator->sink.offer_image(aggregator->sink.state, image);
}

static struct op_error *number_context(const struct aggregator *aggregator, struct slice *slice,
				       const struct sample *sample, uint32_t *number)
{
	const struct task *task = &sample->task;
	struct slice_context context = { .task = { task->tgid, task->tid, sample->cpu },
					 .birth = (uint32_t)task->birth_ns,
					 .separation = aggregator->options.separation |
						       (sample->is_on_unit ? OP_SEPARATE_CPU : 0) };

	memcpy(context.thread_name, task->name, strnlen(task->name, THREAD_NAME_SIZE - 1));
	OP_TRY(number_image(aggregator, slice, task->application, &context.application));
	OP_TRY(op_string_pool_add(&slice->texts, task->cgroup, &context.cgroup));
	return op_table_number(&slice->contexts, &context, number, NULL);
}

/* Each slice brings its own names, since a session drops those of old samples. */
static struct op_error *add_name(struct slice *slice, uint32_t image, struct location location,
				 bool is_rename)
{
	struct slice_name *name = op_table_insert(
		&slice->names, &(struct slice_name){ .offset = location.offset, .image = image },
		NULL);

	if (!name)
		return op_error_no_memory();
	name->is_rename |= is_rename;
	return op_string_pool_add(&slice->texts, location.name, &name->text);
}

/* Numbers the sample's callers, from the outermost on, and leaves its whole stack in `stack`. */
static struct op_error *number_callers(const struct aggregator *aggregator, struct slice *slice,
				       const struct sample *sample, struct slice_stack *stack)
{
	stack->parent = sample->root;
	for (size_t i = sample->depth - 1;; i--) {
		const struct location *frame = &sample->frames[i];
		uint32_t index;
		bool is_new;

		if (i + 1 == sample->depth || frame->image != frame[1].image)
			OP_TRY(number_image(aggregator, slice, frame->image, &stack->image));
		stack->offset = frame->offset;
		if (!i)
			return NULL;
		OP_TRY(op_table_number(&slice->callers, stack, &index, &is_new));
		stack->parent = OP_STACK_ROOTS + index;
		if (frame->name && is_new)
			OP_TRY(add_name(slice, stack->image, *frame, false));
	}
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

static bool is_full(const struct slice *slice)
{
	return slice->callers.count + count_entries(slice) + slice->contexts.count >
		       MOST_ENTRIES_IN_SLICE ||
	       slice->images.count > MOST_IMAGES_IN_SLICE;
}

struct op_error *aggregator_add(struct aggregator *aggregator, const struct sample *sample)
{
	struct slice_count key = { .event = sample->event };
	const struct image *innermost = sample->frames[0].image;
	struct slice *slice;

	OP_TRY(find_slice(aggregator, sample->time_ns, &slice));

	const char *loss = !passes_filter(&aggregator->options, sample) ? OP_LOSS_FILTERED :
			   is_full(slice)				? OP_LOSS_STALLED :
									  NULL;

	if (loss)
		return aggregator_add_loss(aggregator, sample->time_ns,
					   (struct op_loss){ sample->event, loss, 1 });
	OP_TRY(number_context(aggregator, slice, sample, &key.context));
	slice->unsampled += innermost->kind == OP_IMAGE_UNKNOWN &&
			    strcmp(innermost->path, OP_UNSAMPLED_PATH) == 0;
	OP_TRY(number_callers(aggregator, slice, sample, &key.stack));

	bool is_new;
	struct slice_count *count =
		op_table_insert(&slice->counts[step_of(slice, sample->time_ns)], &key, &is_new);

	if (!count)
		return op_error_no_memory();
	count->samples++;
	count->weight += OP_MIN(sample->weight, UINT64_MAX - count->weight);
	return is_new && sample->frames->name ?
		       add_name(slice, key.stack.image, *sample->frames, false) :
		       NULL;
}

struct op_error *aggregator_add_loss(struct aggregator *aggregator, int64_t time_ns,
				     struct op_loss loss)
{
	struct slice *slice;
	uint32_t cause;

	OP_TRY(find_slice(aggregator, time_ns, &slice));
	OP_TRY(op_string_pool_add(&slice->texts, loss.cause, &cause));
	loss.cause = op_string_pool_text(&slice->texts, cause);

	uint32_t step = step_of(slice, time_ns);

	op_vector_for_each(known, &slice->losses) {
		if (known->loss.event == loss.event && known->loss.cause == loss.cause &&
		    known->step == step) {
			known->loss.samples += loss.samples;
			return NULL;
		}
	}
	return op_vector_push(&slice->losses, (struct slice_loss){ loss, step });
}

unsigned int slice_note_kind(const char *line)
{
	static const char *const phrases[NOTE_KINDS] = { NULL,
							 OP_NOTE_THROTTLED,
							 OP_NOTE_LOST_TRACK,
							 OP_NOTE_STARVED,
							 OP_NOTE_PERF_DATA,
							 OP_NOTE_ABSENT };
	unsigned int kind = NOTE_KINDS - 1;

	while (kind && !strstr(line, phrases[kind]))
		kind--;
	return kind;
}

struct op_error *aggregator_add_note(struct aggregator *aggregator, const char *line)
{
	size_t most = slice_note_kind(line) ? 2 * MOST_NOTES_IN_SLICE : MOST_NOTES_IN_SLICE;
	struct slice *slice;

	OP_TRY(find_slice(aggregator, aggregator->latest_ns, &slice));
	if (op_string_pool_count(&slice->notes) >= most)
		return NULL;
	return op_string_pool_add(&slice->notes, line, &(uint32_t){ 0 });
}

/* The newest slice is committed last, so its name stands in the end. */
struct op_error *aggregator_rename(struct aggregator *aggregator, struct location location)
{
	struct slice *newest;
	uint32_t image;

	OP_TRY(find_slice(aggregator, aggregator->latest_ns, &newest));
	OP_TRY(number_image(aggregator, newest, location.image, &image));
	return add_name(newest, image, location, true);
}
