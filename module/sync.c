// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/cgroup.h>
#include <linux/file.h>
#include <linux/irq_work.h>
#include <linux/module.h>
#include <linux/pid_namespace.h>
#include <linux/workqueue.h>

#include "coprocessor/units.h"
#include "encoder.h"
#include "event_buffer.h"
#include "init_code.h"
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
static unsigned long next_sweep;
/* When the event buffer is short of room, the CPUs take turns at going first. */
static unsigned int first_cpu;

static struct workqueue_struct *queue;
static DECLARE_DELAYED_WORK(sync_work, sync_periodically);
/* On PREEMPT_RT it would otherwise run in a thread, which a real-time task can starve. */
static struct irq_work hurry_work = IRQ_WORK_INIT_HARD(hurry);

static void forget_task(struct op_cpu_buffer *buffer)
{
	op_cookie_put(buffer->application);
#ifdef CONFIG_CGROUPS
	if (buffer->task.cgroup)
		cgroup_put(buffer->task.cgroup);
#endif
	buffer->application = NULL;
	buffer->task.cgroup = NULL;
}

static void take_task(struct op_cpu_buffer *buffer, const struct op_entry *entry)
{
	struct op_cookie *application = op_cookie_get(&entry->application);

	forget_task(buffer);
	buffer->task = entry->task;
	buffer->application = application;
	op_encoder_task_changed();
}

/* Returns whether the address has a known place. */
static bool exchange_file_for_cookie(struct op_location *location)
{
	if (location->place == OP_PLACE_FILE) {
		location->cookie = op_cookie_get(&location->file);
		location->place = OP_PLACE_COOKIE;
		if (!location->cookie)
			op_lose(location, OPROFILE_LOST_NO_MEMORY);
	}
	return location->place != OP_PLACE_LOST && location->place != OP_PLACE_USER;
}

static void release_cookie(const struct op_location *location)
{
	if (location->place == OP_PLACE_COOKIE)
		op_cookie_put(location->cookie);
}

/* Returns how many frames have a known place, counting from the sample itself. */
static unsigned int prepare_frames(struct op_cpu_buffer *buffer, unsigned int frames,
				   struct op_user_stack *stack)
{
	unsigned int known = frames;
	unsigned int i;

	for (i = 0; i < frames; i++)
		if (!exchange_file_for_cookie(
			    &op_cpu_buffer_at(buffer, buffer->tail + i)->location))
			known = min(known, i);
	for (i = 0; stack && i < stack->mapping_count; i++)
		exchange_file_for_cookie(&stack->mappings[i].location);
	return known;
}

static void release_frames(struct op_cpu_buffer *buffer, unsigned int frames,
			   const struct op_user_stack *stack)
{
	unsigned int i;

	for (i = 0; i < frames; i++)
		release_cookie(&op_cpu_buffer_at(buffer, buffer->tail + i)->location);
	if (!stack)
		return;
	for (i = 0; i < stack->mapping_count; i++)
		release_cookie(&stack->mappings[i].location);
	op_stack_ring_release(&buffer->stacks, stack);
}

/* A backtrace that is larger than the whole event buffer is cut until it fits. */
static bool write_frames(struct op_cpu_buffer *buffer, unsigned int callers)
{
	for (;;) {
		bool had_all_room = op_event_buffer_is_empty();

		if (op_encoder_write_sample(buffer, callers, NULL))
			return true;
		if (!had_all_room || !op_event_buffer_is_empty() || !callers)
			return false;
		callers /= 2;
	}
}

/* A stack waits for room for as long as its sample may. Then the sample goes without it. */
static bool write_sample(struct op_cpu_buffer *buffer, struct op_entry *sample, unsigned int known,
			 bool may_wait)
{
	const struct op_user_stack *stack = op_cpu_buffer_stack(buffer, sample);
	bool had_all_room = op_event_buffer_is_empty();

	if (stack && known > sample->callers && !sample->trace_flags) {
		if (op_event_buffer_can_spare(op_encoder_stack_size(stack)) &&
		    op_encoder_write_sample(buffer, sample->callers, stack)) {
			return true;
		}
		op_event_buffer_wake();
		if (may_wait && !had_all_room)
			return false;
		sample->trace_flags = OPROFILE_TRACE_STACK_LOST;
	}
	return write_frames(buffer, known - 1);
}

/* Returns the number of entries taken: none if the sample is to wait for room. */
static unsigned int take_sample(struct op_cpu_buffer *buffer, struct op_entry *sample,
				bool may_wait, bool *is_written)
{
	struct op_user_stack *stack = op_cpu_buffer_stack(buffer, sample);
	unsigned int frames = 1 + sample->callers;
	unsigned int known = prepare_frames(buffer, frames, stack);

	*is_written = known && has_reader && write_sample(buffer, sample, known, may_wait);
	if (!known)
		op_cpu_buffer_count_loss(buffer, sample->location.cause, sample->counter);
	else if (!*is_written && may_wait)
		return 0;
	else if (!*is_written)
		op_cpu_buffer_count_loss(buffer, OPROFILE_LOST_EVENT_BUFFER_FULL, sample->counter);
	else if (known < frames)
		atomic_long_inc(&op_stats.backtrace_unmapped);
	if (*is_written && (sample->trace_flags & OPROFILE_TRACE_STACK_LOST))
		atomic_long_inc(&per_cpu(op_cpu_stats, buffer->cpu).stack_lost);
	release_frames(buffer, frames, stack);
	samples_taken++;
	return frames;
}

/*
 * Most flat samples differ from the one before only in their address and time. They need no cookie
 * looked up and no context stated, which is two thirds of the sync step's work. `last` has been let
 * go, but both entries held their files at once, so equal pointers are the same file.
 */
static bool take_repeat(struct op_cpu_buffer *buffer, const struct op_entry *sample,
			const struct op_entry *last)
{
	const struct op_location *location = &sample->location;
	const struct op_file_version *file = &location->file;

	if (sample->traced || location->place != last->location.place ||
	    sample->counter != last->counter || sample->period != last->period)
		return false;
	if (location->place == OP_PLACE_FILE ?
		    file->file != last->location.file.file ||
			    file->ctime_nanoseconds != last->location.file.ctime_nanoseconds ||
			    file->ctime_seconds != last->location.file.ctime_seconds :
		    location->place != OP_PLACE_KERNEL || !list_empty(&op_loading_modules))
		return false;
	if (!op_encoder_write_repeat(buffer, sample))
		return false;
	if (location->place == OP_PLACE_FILE)
		fput(file->file);
	samples_taken++;
	return true;
}

/*
 * When the event buffer is full, up to `keep` entries wait in the CPU buffer. The older ones are
 * dropped here rather than left to overflow it, so that the loss names its true cause and the files
 * that they hold are let go. Returns whether the CPU buffer was emptied.
 */
static bool take_entries(struct op_cpu_buffer *buffer, unsigned long keep, unsigned long deadline)
{
	unsigned long head = op_cpu_buffer_head(buffer);
	/* Whether the reader's context is that of `last`. */
	bool has_last = false;
	struct op_entry last;

	op_mapping_settle(buffer, head, deadline);
	while (buffer->tail != head) {
		struct op_entry *entry = op_cpu_buffer_at(buffer, buffer->tail);
		unsigned int taken = 1;

		if (entry->kind == OP_ENTRY_TIME) {
			buffer->time = entry->time;
		} else if (entry->kind == OP_ENTRY_TASK) {
			take_task(buffer, entry);
			has_last = false;
		} else if (!has_last || !take_repeat(buffer, entry, &last)) {
			last = *entry;
			taken = take_sample(buffer, entry, head - buffer->tail <= keep, &has_last);
			has_last &= !last.traced;
		}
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

/* No handler runs, and the CPU buffers are empty. Returns whether the reader has been told. */
static bool let_go_of_files(void)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu) {
		struct op_cpu_buffer *buffer = op_cpu_buffer_of(cpu);

		if (buffer) {
			forget_task(buffer);
			op_cpu_buffer_forget_task(buffer);
		}
	}
	return op_cookies_end(true);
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
	first_cpu = (first_cpu + has_backlog) % nr_cpu_ids;
	for_each_cpu_wrap(cpu, cpu_possible_mask, first_cpu) {
		struct op_cpu_buffer *buffer = op_cpu_buffer_of(cpu);

		if (buffer && sync_mode == OPROFILE_SYNC_GENERIC)
			finished &= drain_cpu(buffer, may_drop, deadline);
	}
	finished &= op_units_drain(may_drop);
	if (finished && !is_sampling && op_run.stack_size)
		finished = let_go_of_files();
	WRITE_ONCE(has_backlog, !finished || module_was_loaded);
}

/* An idle CPU may take no sample for hours, and its last task's program would stay in use. */
static void forget_ended_task(struct op_cpu_buffer *buffer)
{
	bool has_ended;

	rcu_read_lock();
	has_ended = !find_pid_ns(buffer->task.tid, &init_pid_ns);
	rcu_read_unlock();
	if (buffer->application && has_ended && buffer->tail == op_cpu_buffer_head(buffer))
		forget_task(buffer);
}

static void sweep_cookies(void)
{
	unsigned int cpu;

	if (!op_run.stack_size || time_before(jiffies, next_sweep))
		return;
	next_sweep = jiffies + HZ;
	for_each_possible_cpu(cpu)
		if (op_cpu_buffer_of(cpu))
			forget_ended_task(op_cpu_buffer_of(cpu));
	op_cookies_end(false);
}

static void sync_periodically(struct work_struct *work)
{
	mutex_lock(&op_sync_lock);
	if (is_sampling) {
		op_mapping_adapt_watch(samples_taken);
		samples_taken = 0;
		drain(true);
		sweep_cookies();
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
 * Code that is about to be freed may be replaced by another module's. So its addresses are erased
 * from the samples that the reader cannot see before then: those that wait in the CPU buffers, and
 * those of a boot.
 */
static void erase_freed_code(const struct module *module, bool is_going)
{
	unsigned long position, head;
	unsigned int cpu;

	if (is_going && op_run.holds_boot_samples)
		op_event_buffer_erase_addresses(module);
	for_each_possible_cpu(cpu) {
		struct op_cpu_buffer *buffer = op_cpu_buffer_of(cpu);

		if (!buffer)
			continue;
		head = op_cpu_buffer_head(buffer);
		for (position = buffer->tail; position != head; position++) {
			struct op_entry *entry = op_cpu_buffer_at(buffer, position);
			unsigned long address = entry->location.address;

			if (entry->kind >= OP_ENTRY_SAMPLE &&
			    entry->location.place == OP_PLACE_KERNEL &&
			    (within_module_init(address, module) ||
			     (is_going && within_module_core(address, module))))
				entry->location.address = 0;
		}
	}
}

/*
 * Earlier samples go out first, since a new module may lie where an old one did. The reader is also
 * woken when one is about to go, which is its last chance to see the symbols.
 */
static int module_changes(struct notifier_block *block, unsigned long state, void *module)
{
	mutex_lock(&op_sync_lock);
	drain(false);
	if (state == MODULE_STATE_COMING) {
		if (!has_backlog)
			op_init_code_add(module);
		module_was_loaded = true;
		drain(false);
	} else {
		op_init_code_remove(module);
		erase_freed_code(module, state == MODULE_STATE_GOING);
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
	next_sweep = jiffies;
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

int op_sync_resize(const struct op_settings *settings)
{
	int error;

	mutex_lock(&op_sync_lock);
	error = op_event_buffer_init(settings->buffer_size, settings->buffer_watershed);
	op_cpu_buffers_init(settings->cpu_buffer_size);
	mutex_unlock(&op_sync_lock);
	return error;
}

void op_sync_hand_over(void)
{
	mutex_lock(&op_sync_lock);
	WRITE_ONCE(op_run.holds_boot_samples, false);
	mutex_unlock(&op_sync_lock);
}

void op_sync_deinit(void)
{
	unsigned int cpu;

	/* First, so that no dump looks at a loading module that the notifier no longer follows. */
	mutex_lock(&op_sync_lock);
	has_reader = false;
	mutex_unlock(&op_sync_lock);
	unregister_module_notifier(&module_notifier);
	mutex_lock(&op_sync_lock);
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
	op_init_code_remove(NULL);
	mutex_unlock(&op_sync_lock);
	op_mapping_await_probes();
	op_cpu_buffers_deinit();
	destroy_workqueue(queue);
	op_event_buffer_deinit();
}
