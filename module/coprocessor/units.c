// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/log2.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/timekeeping.h>

#include "context.h"
#include "event_buffer.h"
#include "stats.h"
#include "sync.h"
#include "units.h"

/* Small beside the smallest event buffer. */
#define SAMPLES_PER_RECORD 256

struct unit_entry {
	u64 time;
	/* A switch has a reference to its context, and a sample has NULL. */
	struct oprofile_context *context;
	u32 offset;
};

struct unit {
	/* Covers this part, and changes of `tail`. */
	spinlock_t lock;
	bool is_sampling;
	struct oprofile_context *context;
	bool context_is_logged;
	/* As of the last batch or switch; zeros if they could not be read. */
	u32 guards[OP_MAX_OVERLAY_BUFFERS];
	struct unit_entry *entries;
	unsigned long head;

	/* The sync step's, with the context as of `tail`. */
	unsigned long tail;
	struct oprofile_context *tail_context;
	bool tail_context_is_announced;
};

static const struct oprofile_coprocessor *registered;
static struct unit *units;
static unsigned long capacity;
static unsigned long mask;
static bool is_sampling;
static atomic_long_t unreported[OP_LOSS_CAUSE_LIMIT];

/* Under the sync lock. */
static bool is_open;
static bool is_introduced;

#define for_each_unit(unit) for ((unit) = units; (unit) < units + registered->units; (unit)++)

static struct unit_entry *entry_at(const struct unit *unit, unsigned long position)
{
	return &unit->entries[position & mask];
}

static void lose(enum oprofile_loss_cause cause, size_t samples)
{
	atomic_long_add(samples, &op_unit_stats.lost[cause]);
	atomic_long_add(samples, &unreported[cause]);
}

static bool append(struct unit *unit, struct unit_entry entry)
{
	if (unit->head - unit->tail == capacity)
		return false;
	*entry_at(unit, unit->head++) = entry;
	if (unit->head - unit->tail == capacity / 2)
		op_sync_hurry();
	return true;
}

/* A switch that finds the ring full is tried again with each batch. */
static bool log_context(struct unit *unit)
{
	if (!unit->context_is_logged &&
	    append(unit, (struct unit_entry){ .context = unit->context })) {
		op_context_get(unit->context);
		unit->context_is_logged = true;
	}
	return unit->context_is_logged;
}

/* Returns whether they have changed. */
static bool read_guards(struct unit *unit)
{
	const struct op_image_map *map = unit->context->map;
	size_t size = map->buffer_count * sizeof(u32);
	u32 guards[OP_MAX_OVERLAY_BUFFERS];
	bool changed;

	if (!size)
		return false;
	if (!registered->read_local ||
	    registered->read_local(unit - units, map->guards_address, guards, size))
		memset(guards, 0, size);
	if (map->big_endian)
		be32_to_cpu_array(guards, (__force __be32 *)guards, map->buffer_count);
	else
		le32_to_cpu_array(guards, map->buffer_count);
	changed = memcmp(unit->guards, guards, size);
	memcpy(unit->guards, guards, size);
	return changed;
}

static void begin_context(struct unit *unit)
{
	unit->context_is_logged = false;
	if (!unit->is_sampling || !unit->context || !unit->context->map)
		return;
	read_guards(unit);
	log_context(unit);
}

static struct unit *find_unit(const struct oprofile_coprocessor *driver, unsigned int number)
{
	if (driver == READ_ONCE(registered) && number < driver->units)
		return &units[number];
	pr_err_ratelimited("%s has registered no unit %u\n", driver->name, number);
	return NULL;
}

int oprofile_unit_switch(const struct oprofile_coprocessor *driver, unsigned int number,
			 struct oprofile_context *context)
{
	struct unit *unit = find_unit(driver, number);
	unsigned long flags;

	if (!unit || IS_ERR(context))
		return -EINVAL;
	op_context_get(context);
	spin_lock_irqsave(&unit->lock, flags);
	swap(unit->context, context);
	begin_context(unit);
	spin_unlock_irqrestore(&unit->lock, flags);
	oprofile_context_put(context);
	return 0;
}
EXPORT_SYMBOL_GPL(oprofile_unit_switch);

/*
 * Returns why the whole batch is lost, or 0. Keeping those of its samples that are outside the
 * overlays would tilt the profile toward them.
 */
static int log_batch(struct unit *unit, const u32 *pcs, size_t count)
{
	struct unit_entry entry = { .time = ktime_get_mono_fast_ns() };
	size_t i;

	if (!unit->context)
		return OPROFILE_LOST_EMPTY_UNIT;
	if (!unit->context->map)
		return OPROFILE_LOST_BAD_IMAGE;
	if (read_guards(unit))
		return OPROFILE_LOST_OVERLAY_CHANGED;
	if (!log_context(unit))
		return OPROFILE_LOST_CPU_BUFFER_FULL;
	for (i = 0; i < count; i++) {
		if (!op_image_map_find(unit->context->map, unit->guards, pcs[i], &entry.offset))
			lose(OPROFILE_LOST_OVERLAY_UNKNOWN, 1);
		else if (!append(unit, entry))
			lose(OPROFILE_LOST_CPU_BUFFER_FULL, 1);
	}
	return 0;
}

int oprofile_unit_samples(const struct oprofile_coprocessor *driver, unsigned int number,
			  const u32 *pcs, size_t count)
{
	struct unit *unit = find_unit(driver, number);
	unsigned long flags;
	int cause;

	if (!unit) {
		if (READ_ONCE(is_sampling)) {
			atomic_long_add(count, &op_unit_stats.received);
			lose(OPROFILE_LOST_BAD_UNIT, count);
		}
		return -EINVAL;
	}
	spin_lock_irqsave(&unit->lock, flags);
	if (unit->is_sampling) {
		atomic_long_add(count, &op_unit_stats.received);
		cause = log_batch(unit, pcs, count);
		if (cause)
			lose(cause, count);
	}
	spin_unlock_irqrestore(&unit->lock, flags);
	return 0;
}
EXPORT_SYMBOL_GPL(oprofile_unit_samples);

int oprofile_add_records(const struct oprofile_coprocessor *driver, const unsigned long *words,
			 size_t count)
{
	int error = -ENODEV;

	mutex_lock(&op_sync_lock);
	if (is_open && driver == registered)
		error = op_event_buffer_add_foreign(words, count);
	mutex_unlock(&op_sync_lock);
	return error;
}
EXPORT_SYMBOL_GPL(oprofile_add_records);

static bool introduce(void)
{
	struct oprofile_unit_form form = { .counter = OPROFILE_UNIT_COUNTER };

	if (is_introduced)
		return true;
	op_event_buffer_add_extended(OPROFILE_UNIT_FORM, &form, sizeof(form), NULL, 0);
	op_event_buffer_add_code(OPROFILE_SPU_PROFILING);
	op_event_buffer_add(registered->units);
	is_introduced = op_event_buffer_commit();
	return is_introduced;
}

/* This and the next return 0, or why they could not write. */
static int announce(struct unit *unit)
{
	int cause;

	if (unit->tail_context_is_announced)
		return 0;
	if (!introduce())
		return OPROFILE_LOST_EVENT_BUFFER_FULL;
	cause = op_context_announce(unit->tail_context, unit - units);
	unit->tail_context_is_announced = !cause;
	return cause;
}

static int write_samples(struct unit *unit, unsigned int count)
{
	static u32 offsets[SAMPLES_PER_RECORD];
	struct oprofile_time time = { .nanoseconds = entry_at(unit, unit->tail)->time };
	struct oprofile_unit_samples samples = { .unit = unit - units, .count = count };
	unsigned int i;

	for (i = 0; i < count; i++)
		offsets[i] = entry_at(unit, unit->tail + i)->offset;
	op_event_buffer_add_extended(OPROFILE_TIME, &time, sizeof(time), NULL, 0);
	op_event_buffer_add_extended(OPROFILE_UNIT_SAMPLES, &samples, sizeof(samples), offsets,
				     count * sizeof(*offsets));
	return op_event_buffer_commit() ? 0 : OPROFILE_LOST_EVENT_BUFFER_FULL;
}

/* Returns the number of entries taken: none if the samples are to wait for room. */
static unsigned int take_samples(struct unit *unit, unsigned long held, bool may_wait)
{
	u64 time = entry_at(unit, unit->tail)->time;
	unsigned int count = 1;
	int cause;

	for (; count < min_t(unsigned long, held, SAMPLES_PER_RECORD); count++) {
		const struct unit_entry *entry = entry_at(unit, unit->tail + count);

		if (entry->context || entry->time != time)
			break;
	}
	cause = announce(unit) ?: write_samples(unit, count);
	if (cause == OPROFILE_LOST_EVENT_BUFFER_FULL && may_wait)
		return 0;
	if (cause)
		lose(cause, count);
	return count;
}

/* As with a CPU's buffer, up to `keep` entries wait for room, and older ones are dropped. */
static bool drain_unit(struct unit *unit, unsigned long keep)
{
	unsigned long head;

	spin_lock_irq(&unit->lock);
	head = unit->head;
	spin_unlock_irq(&unit->lock);
	while (unit->tail != head) {
		struct oprofile_context *context = entry_at(unit, unit->tail)->context;
		unsigned int taken = 1;

		if (context) {
			oprofile_context_put(unit->tail_context);
			unit->tail_context = context;
			unit->tail_context_is_announced = false;
			announce(unit);
		} else {
			taken = take_samples(unit, head - unit->tail, head - unit->tail <= keep);
		}
		if (!taken)
			return false;
		spin_lock_irq(&unit->lock);
		unit->tail += taken;
		spin_unlock_irq(&unit->lock);
		cond_resched();
	}
	return true;
}

/* A context that has left is let go at once, since it holds files. */
static void release_departed(struct unit *unit)
{
	struct oprofile_context *departed = NULL;

	spin_lock_irq(&unit->lock);
	if (unit->head == unit->tail && (!unit->is_sampling || !unit->context_is_logged))
		swap(departed, unit->tail_context);
	spin_unlock_irq(&unit->lock);
	oprofile_context_put(departed);
}

static bool write_losses(void)
{
	unsigned int cause;

	for (cause = 1; cause < OP_LOSS_CAUSE_LIMIT; cause++) {
		struct oprofile_loss loss = {
			.samples = (unsigned long)atomic_long_read(&unreported[cause]),
			.cause = cause,
			.counter = OPROFILE_UNIT_COUNTER,
		};

		if (!loss.samples)
			continue;
		op_event_buffer_add_extended(OPROFILE_LOSS, &loss, sizeof(loss), NULL, 0);
		if (!op_event_buffer_commit())
			return false;
		atomic_long_sub(loss.samples, &unreported[cause]);
	}
	return true;
}

static bool drain_units(unsigned long keep)
{
	bool emptied = introduce();
	struct unit *unit;

	for_each_unit(unit) {
		emptied &= drain_unit(unit, keep);
		release_departed(unit);
	}
	return emptied;
}

bool op_units_drain(bool may_drop)
{
	bool emptied;

	lockdep_assert_held(&op_sync_lock);
	write_losses();
	emptied = !is_open || drain_units(may_drop ? capacity / 4 : ULONG_MAX);
	return write_losses() && emptied;
}

void op_units_forget_losses(void)
{
	memset(unreported, 0, sizeof(unreported));
}

int op_units_init(const struct oprofile_coprocessor *driver)
{
	struct unit *unit;

	units = kvcalloc(driver->units, sizeof(*units), GFP_KERNEL);
	if (!units)
		return -ENOMEM;
	WRITE_ONCE(registered, driver);
	for_each_unit(unit)
		spin_lock_init(&unit->lock);
	return 0;
}

void op_units_deinit(void)
{
	struct unit *unit;

	for_each_unit(unit)
		oprofile_context_put(unit->context);
	WRITE_ONCE(registered, NULL);
	kvfree(units);
}

static void free_rings(void)
{
	struct unit *unit;

	for_each_unit(unit) {
		kvfree(unit->entries);
		unit->entries = NULL;
	}
}

int op_units_open(unsigned long entries)
{
	struct unit *unit;

	capacity = entries;
	mask = roundup_pow_of_two(entries) - 1;
	for_each_unit(unit) {
		unit->entries = kvmalloc_array(mask + 1, sizeof(*unit->entries),
					       GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
		if (!unit->entries) {
			free_rings();
			return -ENOMEM;
		}
	}
	mutex_lock(&op_sync_lock);
	is_open = true;
	is_introduced = false;
	mutex_unlock(&op_sync_lock);
	return 0;
}

void op_units_close(void)
{
	mutex_lock(&op_sync_lock);
	drain_units(0);
	is_open = false;
	mutex_unlock(&op_sync_lock);
	free_rings();
}

static void set_sampling(bool sampling)
{
	struct unit *unit;

	WRITE_ONCE(is_sampling, sampling);
	for_each_unit(unit) {
		spin_lock_irq(&unit->lock);
		unit->is_sampling = sampling;
		begin_context(unit);
		spin_unlock_irq(&unit->lock);
	}
}

void op_units_start(void)
{
	set_sampling(true);
}

void op_units_stop(void)
{
	set_sampling(false);
}
