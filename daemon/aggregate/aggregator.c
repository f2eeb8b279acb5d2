// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/aggregate/aggregator.h"

#include <string.h>

#include "libop/base/clock.h"
#include "libop/store/counts.h"
#include "libop/store/loss.h"

#define MOST_SLICES_WAITING 8
/* Only a slice that a hung disk keeps open comes near this. */
#define MOST_STACKS_IN_SLICE (1 << 22)
/* Keeps sums of times in range, whatever a replayed stream says. About 36 years. */
#define LONGEST_RUN_NS (INT64_C(1) << 60)

void tally_deinit(struct tally *tally)
{
	slice_destroy(op_steal(tally->slice));
	tally->waiting_counts = tally->waiting_leaves = 0;
	jits_destroy(op_steal(tally->jits));
}

/* Slices end on whole seconds of the wall clock, so that those of different machines line up. */
static int64_t start_of_second(const struct tally *tally, int64_t run_ns)
{
	return run_ns - (tally->wall_start_ns + run_ns) % OP_NS_PER_SECOND;
}

static struct op_error *open_slice(struct tally *tally, int64_t start_ns)
{
	tally->serial++;
	tally->slice_limit_ns = start_of_second(tally, start_ns) + OP_NS_PER_SECOND;
	return slice_create(start_ns, &tally->slice);
}

struct op_error *tally_begin_run(struct tally *tally, const struct op_run *run)
{
	tally_deinit(tally);
	tally->wall_start_ns = run->wall_start_ns;
	tally->monotonic_start_ns = run->monotonic_start_ns;
	tally->latest_ns = 0;
	if (!tally->replays)
		OP_TRY(jits_create(tally, &tally->jits));
	return open_slice(tally, 0);
}

static inline struct op_error *add_stack(struct op_table *stacks, const struct slice_stack *stack,
					 uint32_t *number)
{
	const struct slice_stack *entry = op_table_insert(stacks, stack, NULL);

	if (!entry)
		return op_error_no_memory();
	*number = OP_STACK_ROOTS + (uint32_t)(entry - (struct slice_stack *)stacks->entries);
	return NULL;
}

static struct op_error *add_counts(struct tally *tally)
{
	struct op_table *counts = &tally->slice->counts;
	const struct slice_stack *leaf = tally->leaves;
	size_t length = tally->waiting_counts;

	op_table_warm(&tally->slice->stacks, leaf, sizeof(*leaf), tally->waiting_leaves);
	tally->waiting_counts = tally->waiting_leaves = 0;
	for (size_t i = 0; i < length; i++)
		if (tally->counts[i].stack == OP_NONE)
			OP_TRY(add_stack(&tally->slice->stacks, leaf++, &tally->counts[i].stack));
	op_table_warm(counts, tally->counts, sizeof(*tally->counts), length);
	for (size_t i = 0; i < length; i++)
		OP_TRY(op_counts_add(counts, &tally->counts[i]));
	return NULL;
}

static struct op_error *close_slice(struct tally *tally, int64_t end_ns, int64_t next_start_ns)
{
	struct slice *closed = tally->slice;

	OP_TRY(add_counts(tally));
	OP_TRY(open_slice(tally, next_start_ns));
	op_table_expect(&tally->slice->stacks, closed->stacks.count);
	op_table_expect(&tally->slice->counts, closed->counts.count);
	closed->end_ns = end_ns;
	if (!slice_is_empty(closed) || committer_is_failing(tally->committer))
		return committer_submit(tally->committer, closed);
	slice_destroy(closed);
	return NULL;
}

struct op_error *tally_cut(struct tally *tally)
{
	return close_slice(tally, tally->latest_ns, tally->latest_ns);
}

struct op_error *tally_advance(struct tally *tally, int64_t time_ns)
{
	if (time_ns <= tally->monotonic_start_ns + tally->latest_ns)
		return NULL;
	tally->latest_ns = OP_MIN(time_ns - tally->monotonic_start_ns, LONGEST_RUN_NS);
	if (tally->latest_ns < tally->slice_limit_ns)
		return NULL;

	int64_t second_ns = start_of_second(tally, tally->latest_ns);

	if (committer_backlog(tally->committer) >= MOST_SLICES_WAITING) {
		if (!tally->replays) {
			tally->slice_limit_ns = second_ns + OP_NS_PER_SECOND;
			return NULL;
		}
		committer_wait(tally->committer);
	}
	return close_slice(tally, tally->slice_limit_ns, second_ns);
}

static struct op_error *number_image(struct tally *tally, struct image *image, uint32_t *index)
{
	if (image->slice_serial != tally->serial) {
		/* The sooner a file is read, the less chance that it has been overwritten. */
		if (!image->slice_serial)
			OP_TRY(committer_prepare(tally->committer, image));
		OP_TRY(op_vector_push(&tally->slice->images, image));
		image_hold(image);
		image->slice_serial = tally->serial;
		image->slice_index = (uint32_t)tally->slice->images.count - 1;
	}
	*index = image->slice_index;
	return NULL;
}

void tally_replace_image(struct tally *tally, struct image *stand_in, struct image *image)
{
	if (stand_in->slice_serial != tally->serial)
		return;
	stand_in->slice_serial--;
	image_assign(&tally->slice->images.items[stand_in->slice_index], image);
}

static struct op_error *number_context(struct tally *tally, const struct sample *sample)
{
	struct task *task = sample->task;
	uint32_t separation = tally->settings->separation;
	bool by_thread = separation & OP_SEPARATE_THREAD;
	uint32_t cpu = (separation & OP_SEPARATE_CPU) || sample->is_on_unit ? sample->cpu : OP_NONE;

	if (task->slice_serial == tally->serial && task->slice_cpu == cpu)
		return NULL;

	struct slice *slice = tally->slice;
	struct slice_context context = { .tgid = by_thread ? task->tgid : OP_NONE,
					 .tid = by_thread ? task->tid : OP_NONE,
					 .cpu = cpu };

	OP_TRY(number_image(tally, task->application, &context.application));
	OP_TRY(op_string_pool_add(&slice->texts, task->name, &context.thread_name));
	OP_TRY(op_string_pool_add(&slice->texts, task->cgroup ? task->cgroup : "",
				  &context.cgroup));

	const void *entry = op_table_insert(&slice->contexts, &context, NULL);

	if (!entry)
		return op_error_no_memory();
	task->slice_serial = tally->serial;
	task->slice_cpu = cpu;
	task->slice_context = op_table_index(&slice->contexts, entry);
	return NULL;
}

static bool is_listed(const struct tally *tally, struct image *image)
{
	if (image->filter == IMAGE_UNDECIDED) {
		const char *vmlinux = tally->settings->vmlinux;
		bool listed = settings_list_image(tally->settings, image->path) ||
			      (image->kind == OP_IMAGE_KERNEL && vmlinux &&
			       settings_list_image(tally->settings, vmlinux));

		image->filter = listed ? IMAGE_WANTED : IMAGE_UNWANTED;
	}
	return image->filter == IMAGE_WANTED;
}

/* A listed application brings its libraries and the kernel only where they are filed under it. */
static bool passes_filter(const struct tally *tally, const struct sample *sample)
{
	struct image *image = sample->frames[0].image;
	uint32_t needed = image->kind == OP_IMAGE_KERNEL ? OP_SEPARATE_KERNEL : OP_SEPARATE_LIB;
	bool under_application =
		(tally->settings->separation & needed) || image->kind == OP_IMAGE_ANONYMOUS;

	return !tally->settings->image_filter || is_listed(tally, image) ||
	       (under_application && is_listed(tally, sample->task->application));
}

/* All of a stack's key but its parent and its hash. */
static inline struct op_error *describe_frame(struct tally *tally, const struct sample *sample,
					      size_t level, struct slice_stack *stack)
{
	struct location location = sample->frames[sample->depth - 1 - level];

	if (location.image->may_be_jit && tally->jits)
		OP_TRY(jits_place(tally->jits, sample->time_ns, &location));
	stack->offset_low = (uint32_t)location.offset;
	stack->offset_high = (uint32_t)(location.offset >> 32);
	stack->image = location.image->slice_index;
	if (location.image->slice_serial == tally->serial)
		return NULL;
	return number_image(tally, location.image, &stack->image);
}

static inline uint32_t hash_below(uint32_t parents_hash, const struct slice_stack *stack)
{
	return op_hash_step(parents_hash + stack->image, slice_stack_offset(stack));
}

static struct op_error *put_off_leaf(struct tally *tally, const struct sample *sample)
{
	struct slice_stack *leaf = &tally->leaves[tally->waiting_leaves];

	OP_TRY(describe_frame(tally, sample, 0, leaf));
	leaf->parent = sample->root;
	leaf->hash = hash_below(sample->root, leaf);
	tally->waiting_leaves++;
	return NULL;
}

/* How far a sample's frames have been numbered, from the root on. */
struct descent {
	uint32_t *trail;
	size_t level;
	uint32_t parent;
	uint32_t hash;
};

/* A CPU's next stack mostly starts like its last, and a guess is checked faster than a hash. */
static struct op_error *follow_trail(struct tally *tally, const struct sample *sample,
				     struct descent *at)
{
	const struct op_table *stacks = &tally->slice->stacks;

	for (; at->level + 1 < sample->depth; at->level++) {
		uint32_t index = at->trail[at->level % TRAIL_LENGTH];
		struct slice_stack stack;

		if (index >= stacks->count)
			break;
		OP_TRY(describe_frame(tally, sample, at->level, &stack));

		const struct slice_stack *guess =
			(const struct slice_stack *)stacks->entries + index;

		if (guess->parent != at->parent || guess->image != stack.image ||
		    slice_stack_offset(guess) != slice_stack_offset(&stack))
			break;
		at->parent = OP_STACK_ROOTS + index;
		at->hash = guess->hash;
	}
	return NULL;
}

static struct op_error *number_stack(struct tally *tally, const struct sample *sample,
				     uint32_t *number)
{
	struct op_table *stacks = &tally->slice->stacks;
	struct descent at = { tally->trails[sample->cpu % TRAILS], 0, sample->root, sample->root };

	OP_TRY(follow_trail(tally, sample, &at));
	for (size_t length; (length = OP_MIN(sample->depth - at.level, OP_TABLE_BATCH));) {
		struct slice_stack keys[OP_TABLE_BATCH];

		for (size_t i = 0; i < length; i++) {
			OP_TRY(describe_frame(tally, sample, at.level + i, &keys[i]));
			keys[i].hash = at.hash = hash_below(at.hash, &keys[i]);
		}
		if (length > 1)
			op_table_warm(stacks, keys, sizeof(*keys), length);
		for (size_t i = 0; i < length; i++) {
			keys[i].parent = at.parent;
			OP_TRY(add_stack(stacks, &keys[i], &at.parent));
			at.trail[at.level++ % TRAIL_LENGTH] = at.parent - OP_STACK_ROOTS;
		}
	}
	*number = at.parent;
	return NULL;
}

struct op_error *tally_sample(struct tally *tally, const struct sample *sample)
{
	OP_TRY(tally_advance(tally, sample->time_ns));
	if (!passes_filter(tally, sample))
		return tally_loss(tally, sample->event, OP_LOSS_FILTERED, 1);
	if (tally->slice->stacks.count > MOST_STACKS_IN_SLICE)
		return tally_loss(tally, sample->event, OP_LOSS_STALLED, 1);
	OP_TRY(number_context(tally, sample));

	struct op_count count = { sample->event, sample->task->slice_context, OP_NONE, 1,
				  sample->weight };

	OP_TRY(sample->depth == 1 ? put_off_leaf(tally, sample) :
				    number_stack(tally, sample, &count.stack));
	tally->counted++;
	tally->counts[tally->waiting_counts++] = count;
	return tally->waiting_counts == OP_TABLE_BATCH ? add_counts(tally) : NULL;
}

struct op_error *tally_loss(struct tally *tally, uint32_t event, const char *cause,
			    uint64_t samples)
{
	if (!samples)
		return NULL;
	if (strcmp(cause, OP_LOSS_FILTERED) != 0)
		tally->lost += samples;
	op_vector_for_each(loss, &tally->slice->losses) {
		if (loss->event == event && strcmp(loss->cause, cause) == 0) {
			loss->samples += samples;
			return NULL;
		}
	}
	return op_vector_push(&tally->slice->losses, (struct op_loss){ event, cause, samples });
}

struct op_error *tally_name(struct tally *tally, struct location location, const char *text)
{
	struct slice_name name = { .offset = location.offset };

	OP_TRY(number_image(tally, location.image, &name.image));
	OP_TRY(op_string_pool_add(&tally->slice->texts, text, &name.text));
	return op_vector_push(&tally->slice->names, name);
}

struct op_error *tally_note(struct tally *tally, const char *line)
{
	uint32_t id;

	return op_string_pool_add(&tally->slice->notes, line, &id);
}
