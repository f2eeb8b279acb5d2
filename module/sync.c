// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/cgroup.h>
#include <linux/irq_work.h>
#include <linux/module.h>
#include <linux/workqueue.h>

#include "coprocessor/units.h"
#include "encoder.h"
#include "event_buffer.h"
#include "mapping.h"
#include "sync.h"

#define SYNC_INTERVAL (HZ / 10)

static void sync_periodically(struct work_struct *work);
static void hurry(struct irq_work *work);

DEFINE_MUTEX(op_sync_lock);

/* Under that lock. */
static bool has_reader;
static bool is_sampling;
static bool has_backlog;
static bool module_was_loaded;
static enum oprofile_sync_answer sync_mode;
static unsigned long samples_taken;

static struct workqueue_struct *queue;
static DECLARE_DELAYED_WORK(sync_work, sync_periodically);
static DEFINE_IRQ_WORK(hurry_work, hurry);

static void forget_task(struct op_cpu_buffer *buffer)
{
	op_cookie_put(buffer->application);
	if (buffer->task.cgroup)
		cgroup_put(buffer->task.cgroup);
}

static void take_task(struct op_cpu_buffer *buffer, const struct op_entry *entry)
{
	struct op_cookie *application = op_cookie_get(&entry->application);

	forget_task(buffer);
	buffer->task = entry->task;
	buffer->application = application;
	op_encoder_task_changed();
}

static void exchange_file_for_cookie(struct op_location *location)
{
	struct op_cookie *cookie = op_cookie_get(&location->file);

	if (cookie) {
		location->place = OP_PLACE_COOKIE;
		location->cookie = cookie;
	} else {
		location->place = OP_PLACE_LOST;
		location->cause = OPROFILE_LOST_NO_MEMORY;
	}
}

/* Returns how many frames have a known place, counting from the sample itself. */
static unsigned int prepare_frames(struct op_cpu_buffer *buffer, unsigned int frames)
{
	unsigned int known = frames;
	unsigned int i;

	for (i = 0; i < frames; i++) {
		struct op_location *location =
			&op_cpu_buffer_at(buffer, buffer->tail + i)->location;

		if (location->place == OP_PLACE_FILE)
			exchange_file_for_cookie(location);
		if (location->place == OP_PLACE_LOST || location->place == OP_PLACE_USER)
			known = min(known, i);
	}
	return known;
}

static void release_frames(struct op_cpu_buffer *buffer, unsigned int frames)
{
	unsigned int i;

	for (i = 0; i < frames; i++) {
		struct op_location *location =
			&op_cpu_buffer_at(buffer, buffer->tail + i)->location;

		if (location->place == OP_PLACE_COOKIE)
			op_cookie_put(location->cookie);
	}
}

/* A backtrace that is larger than the whole event buffer is cut until it fits. */
static bool write_sample(struct op_cpu_buffer *buffer, unsigned int callers)
{
	for (;;) {
		bool had_all_room = op_event_buffer_is_empty();

		if (op_encoder_write_sample(buffer, callers))
			return true;
		if (!had_all_room || !op_event_buffer_is_empty() || !callers)
			return false;
		callers /= 2;
	}
}

/* Returns the number of entries taken: none if the sample is to wait for room. */
static unsigned int take_sample(struct op_cpu_buffer *buffer, bool may_wait)
{
	const struct op_entry *sample = op_cpu_buffer_at(buffer, buffer->tail);
	unsigned int frames = 1 + sample->callers;
	unsigned int known = prepare_frames(buffer, frames);

	if (!known) {
		op_cpu_buffer_count_loss(buffer, sample->location.cause, sample->counter);
	} else if (has_reader && write_sample(buffer, known - 1)) {
		if (known < frames)
			atomic_long_inc(&op_stats.backtrace_unmapped);
	} else if (may_wait) {
		return 0;
	} else {
		op_cpu_buffer_count_loss(buffer, OPROFILE_LOST_EVENT_BUFFER_FULL, sample->counter);
	}
	release_frames(buffer, frames);
	samples_taken++;
	return frames;
}

/*
 * When the event buffer is full, up to `keep` entries wait in the CPU buffer. The older ones are
 * dropped here rather than left to overflow it, so that the loss names its true cause and the files
 * that they hold are let go. Returns whether the CPU buffer was emptied.
 */
static bool take_entries(struct op_cpu_buffer *buffer, unsigned long keep, unsigned long deadline)
{
	unsigned long head = op_cpu_buffer_head(buffer);

	op_mapping_settle(buffer, head, deadline);
	while (buffer->tail != head) {
		const struct op_entry *entry = op_cpu_buffer_at(buffer, buffer->tail);
		unsigned int taken = 1;

		if (entry->kind == OP_ENTRY_TIME)
			buffer->time = entry->time;
		else if (entry->kind == OP_ENTRY_TASK)
			take_task(buffer, entry);
		else
			taken = take_sample(buffer, head - buffer->tail <= keep);
		if (!taken)
			return false;
		/* Pairs with the acquire in the handler. */
		smp_store_release(&buffer->tail, buffer->tail + taken);
		if (need_resched())
			cond_resched();
	}
	return true;
}

/* Losses go first too, or a buffer that is always full would never have room for them. */
static bool drain_cpu(struct op_cpu_buffer *buffer, bool may_drop, unsigned long deadline)
{
	bool emptied;

	op_encoder_begin_batch();
	op_encoder_write_losses(buffer);
	emptied = take_entries(buffer, may_drop ? buffer->capacity / 4 : ULONG_MAX, deadline);
	return op_encoder_write_losses(buffer) && emptied;
}

/* Only the periodic sync may drop samples: any other has a reader that is about to make room. */
static void drain(bool may_drop)
{
	unsigned long deadline = jiffies + OP_SYNC_TIMEOUT;
	bool finished = true;
	unsigned int cpu;

	lockdep_assert_held(&op_sync_lock);
	if (module_was_loaded)
		module_was_loaded = !op_encoder_write_module_loaded();
	for_each_possible_cpu(cpu) {
		struct op_cpu_buffer *buffer = op_cpu_buffer_of(cpu);

		if (buffer && sync_mode == OPROFILE_SYNC_GENERIC)
			finished &= drain_cpu(buffer, may_drop, deadline);
	}
	finished &= op_units_drain(may_drop);
	WRITE_ONCE(has_backlog, !finished || module_was_loaded);
}

static void sync_periodically(struct work_struct *work)
{
	mutex_lock(&op_sync_lock);
	if (is_sampling) {
		op_mapping_adapt_watch(samples_taken);
		samples_taken = 0;
		drain(true);
		queue_delayed_work(queue, &sync_work, SYNC_INTERVAL);
	}
	mutex_unlock(&op_sync_lock);
}

static void hurry(struct irq_work *work)
{
	mod_delayed_work(queue, &sync_work, 0);
}

void op_sync_hurry(void)
{
	irq_work_queue(&hurry_work);
}

void op_sync_dump(void)
{
	mutex_lock(&op_sync_lock);
	if (has_reader) {
		drain(false);
		op_event_buffer_wake();
	}
	mutex_unlock(&op_sync_lock);
}

void op_sync_catch_up(void)
{
	if (READ_ONCE(has_backlog))
		op_sync_dump();
}

/*
 * Earlier samples go out first, since a new module may lie where an old one did. The reader is also
 * woken when one is about to go, which is its last chance to see the symbols.
 */
static int module_changes(struct notifier_block *block, unsigned long state, void *module)
{
	if (state != MODULE_STATE_COMING && state != MODULE_STATE_GOING)
		return NOTIFY_DONE;
	mutex_lock(&op_sync_lock);
	drain(false);
	if (state == MODULE_STATE_COMING) {
		module_was_loaded = true;
		drain(false);
	}
	op_event_buffer_wake();
	mutex_unlock(&op_sync_lock);
	return NOTIFY_OK;
}

static struct notifier_block module_notifier = { .notifier_call = module_changes };

void op_sync_start(void)
{
	mutex_lock(&op_sync_lock);
	is_sampling = true;
	samples_taken = 0;
	op_mapping_start_watch();
	queue_delayed_work(queue, &sync_work, SYNC_INTERVAL);
	mutex_unlock(&op_sync_lock);
}

void op_sync_stop(void)
{
	mutex_lock(&op_sync_lock);
	is_sampling = false;
	op_mapping_stop_watch();
	mutex_unlock(&op_sync_lock);
	irq_work_sync(&hurry_work);
	cancel_delayed_work_sync(&sync_work);
	op_sync_dump();
}

void op_sync_set_mode(enum oprofile_sync_answer mode)
{
	mutex_lock(&op_sync_lock);
	sync_mode = mode;
	mutex_unlock(&op_sync_lock);
}

int op_sync_init(const struct op_settings *settings)
{
	int error = op_event_buffer_init(settings->buffer_size, settings->buffer_watershed);

	if (error)
		return error;
	queue = alloc_workqueue("oprofile", WQ_UNBOUND | WQ_HIGHPRI, 1);
	if (!queue) {
		error = -ENOMEM;
		goto deinit_event_buffer;
	}
	op_cpu_buffers_init(settings->cpu_buffer_size);
	op_encoder_init();
	op_units_forget_losses();
	error = register_module_notifier(&module_notifier);
	if (error)
		goto destroy_queue;
	mutex_lock(&op_sync_lock);
	has_reader = true;
	mutex_unlock(&op_sync_lock);
	return 0;

destroy_queue:
	op_cpu_buffers_deinit();
	destroy_workqueue(queue);
deinit_event_buffer:
	op_event_buffer_deinit();
	return error;
}

void op_sync_deinit(void)
{
	unsigned int cpu;

	unregister_module_notifier(&module_notifier);
	mutex_lock(&op_sync_lock);
	has_reader = false;
	has_backlog = false;
	module_was_loaded = false;
	for_each_possible_cpu(cpu) {
		struct op_cpu_buffer *buffer = op_cpu_buffer_of(cpu);

		if (buffer) {
			take_entries(buffer, 0, jiffies);
			forget_task(buffer);
		}
	}
	op_cookies_clear();
	mutex_unlock(&op_sync_lock);
	op_cpu_buffers_deinit();
	destroy_workqueue(queue);
	op_event_buffer_deinit();
}
