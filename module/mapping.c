// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * An address must be looked up before its mapping changes, and a process may be gone a millisecond
 * after its sample. So the handler does it at once, if it can have the mmap lock without waiting.
 *
 * If it cannot, because a writer has the lock or because this is an NMI, the sample stays pending.
 * Whoever comes first then looks it up: the sync step, or the watch. The watch is a probe that runs
 * in each writer after it has taken the lock and before it changes anything, which covers munmap,
 * mremap, exec and exit.
 *
 * The probe's tracepoint slows every use of the lock, page faults too, so the watch is only on
 * while samples need it. A sample that needs it while it is off is counted as lost, never guessed
 * at.
 *
 * A pending sample has its address space in `pending`. Swapping that for CLAIMED gives the right to
 * change its locations, and clearing it hands them to the sync step. The reference in `held_mm` is
 * the sync step's to drop, so the address space cannot vanish while it waits for the lock.
 */
#include <linux/delay.h>
#include <linux/hash.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <trace/events/mmap_lock.h>

#include "cpu_buffer.h"
#include "mapping.h"
#include "sync.h"

#define CLAIMED ((struct mm_struct *)1)
#define PENDING_HASH_BITS 10
#define COUNT_BITS 20
#define COUNT_MASK (BIT(COUNT_BITS) - 1)
#define CPU_GROUPS (BITS_PER_LONG - COUNT_BITS)

/* This bounds the share of samples that are lost because the watch was off. */
#define QUIET_SAMPLES_TO_STOP_WATCH 4096

enum watch_policy {
	WATCH_AUTO,
	WATCH_ALWAYS,
	WATCH_NEVER,
};

static enum watch_policy watch_policy;
static bool watching;
static bool watch_needed;
static unsigned long quiet_samples;

/*
 * For each hash of an address space: in the low bits the number of pending samples, and above them
 * a bit for each group of CPUs that has had one since that number was 0. So nearly every writer
 * sees at a glance that nothing of its own is pending, and the others search few rings.
 */
static atomic_long_t pending_by_hash[1 << PENDING_HASH_BITS];

static atomic_long_t *pending_of(const struct mm_struct *mm)
{
	return &pending_by_hash[hash_ptr(mm, PENDING_HASH_BITS)];
}

/* False if the number is at its limit. */
static bool add_pending(const struct mm_struct *mm, unsigned int cpu)
{
	unsigned long group = BIT(COUNT_BITS + cpu % CPU_GROUPS);
	long old = atomic_long_read(pending_of(mm));

	do {
		if ((old & COUNT_MASK) == COUNT_MASK)
			return false;
	} while (!atomic_long_try_cmpxchg(pending_of(mm), &old, (old + 1) | group));
	return true;
}

static void remove_pending(const struct mm_struct *mm)
{
	long old = atomic_long_read(pending_of(mm));

	while (!atomic_long_try_cmpxchg(pending_of(mm), &old, (old & COUNT_MASK) > 1 ? old - 1 : 0))
		cpu_relax();
}

/* The backtrace ends at the first caller that is not code. */
static noinline void look_up_callers(struct op_cpu_buffer *buffer, struct op_entry *sample,
				     struct mm_struct *mm, struct vm_area_struct *vma)
{
	unsigned long position = sample - buffer->entries;
	unsigned int i;

	for (i = 1; i <= sample->callers; i++) {
		struct op_location *location = &op_cpu_buffer_at(buffer, position + i)->location;
		unsigned long address = location->address;

		if (location->place != OP_PLACE_USER)
			continue;
		if (!vma || address < vma->vm_start || address >= vma->vm_end)
			vma = vma_lookup(mm, address);
		if (!vma || !(vma->vm_flags & VM_EXEC)) {
			op_lose(location, OPROFILE_LOST_NO_MAPPING);
			return;
		}
		op_locate(location, vma);
	}
}

/* With the mmap lock held. */
static __always_inline void look_up_locked(struct op_cpu_buffer *buffer, struct op_entry *sample,
					   struct mm_struct *mm)
{
	struct vm_area_struct *vma = NULL;

	if (sample->location.place == OP_PLACE_USER) {
		vma = vma_lookup(mm, sample->location.address);
		if (!vma) {
			op_lose(&sample->location, OPROFILE_LOST_NO_MAPPING);
			return;
		}
		op_locate(&sample->location, vma);
	}
	if (sample->callers)
		look_up_callers(buffer, sample, mm, vma);
	if (sample->has_stack)
		op_user_stack_find_code(op_cpu_buffer_stack(buffer, sample), mm);
}

/* A sample in the kernel keeps its kernel frames; the encoder stops at the first user address. */
static void give_up(struct op_entry *sample)
{
	if (sample->location.place == OP_PLACE_USER)
		op_lose(&sample->location, OPROFILE_LOST_MAPPING_CHANGED);
}

void op_mapping_look_up(struct op_cpu_buffer *buffer, struct op_entry *sample, bool is_locked)
{
	struct mm_struct *mm = current->mm;

	if (is_locked) {
		look_up_locked(buffer, sample, mm);
		up_read(&mm->mmap_lock);
		return;
	}

	if (!READ_ONCE(watch_needed))
		WRITE_ONCE(watch_needed, true);
	if (!READ_ONCE(watching) || !add_pending(mm, buffer->cpu)) {
		give_up(sample);
		if (watch_policy != WATCH_NEVER)
			op_sync_hurry();
		return;
	}
	mmgrab(mm);
	sample->held_mm = mm;
	atomic_inc(&buffer->held_mms);
	/* Pairs with claim(). */
	smp_store_release(&sample->pending, mm);
}

static bool claim(struct op_entry *entry, struct mm_struct *mm)
{
	return READ_ONCE(entry->pending) == mm && cmpxchg(&entry->pending, mm, CLAIMED) == mm;
}

static void finish_claim(struct op_entry *entry, struct mm_struct *mm)
{
	remove_pending(mm);
	/* Pairs with the acquire in settle_sample(). */
	smp_store_release(&entry->pending, NULL);
}

static void look_up_if_pending(struct op_cpu_buffer *buffer, unsigned long position,
			       struct mm_struct *mm)
{
	struct op_entry *entry = op_cpu_buffer_at(buffer, position);

	if (claim(entry, mm)) {
		look_up_locked(buffer, entry, mm);
		finish_claim(entry, mm);
	}
}

/* Never sleeps on the lock itself: any user can keep that for as long as they like. */
static void settle_sample(struct op_cpu_buffer *buffer, unsigned long position,
			  unsigned long deadline)
{
	struct op_entry *sample = op_cpu_buffer_at(buffer, position);
	struct mm_struct *mm = sample->held_mm;

	/* Pairs with finish_claim(). */
	while (smp_load_acquire(&sample->pending)) {
		if (down_read_trylock(&mm->mmap_lock)) {
			look_up_if_pending(buffer, position, mm);
			up_read(&mm->mmap_lock);
		} else if (time_after(jiffies, deadline) && claim(sample, mm)) {
			give_up(sample);
			finish_claim(sample, mm);
		} else {
			usleep_range(100, 1000);
		}
	}
	sample->held_mm = NULL;
	atomic_dec(&buffer->held_mms);
	mmdrop(mm);
}

void op_mapping_settle(struct op_cpu_buffer *buffer, unsigned long head, unsigned long deadline)
{
	unsigned long position;

	for (position = buffer->tail; position != head && atomic_read(&buffer->held_mms);
	     position++) {
		const struct op_entry *entry = op_cpu_buffer_at(buffer, position);

		if (entry->kind == OP_ENTRY_SAMPLE && entry->held_mm)
			settle_sample(buffer, position, deadline);
	}
}

#ifdef CONFIG_TRACING
/*
 * Newest first, since the samples are recent. The ring moves on meanwhile, but claim() only takes
 * what is a whole pending sample of this address space at that moment.
 */
static void look_up_all_pending(struct op_cpu_buffer *buffer, struct mm_struct *mm)
{
	unsigned long head = op_cpu_buffer_head(buffer), position = head;
	long left = head - READ_ONCE(buffer->tail);

	while (left-- > 0 && atomic_long_read(pending_of(mm)))
		look_up_if_pending(buffer, --position, mm);
	atomic_long_add(head - position, &op_stats.watch_searched);
}

static void mmap_lock_taken(void *unused, MMAP_LOCK_PROBE_ARGUMENTS)
{
	unsigned int group, cpu;
	unsigned long groups;

	if (!write || !success)
		return;
	groups = (unsigned long)atomic_long_read(pending_of(mm)) >> COUNT_BITS;
	for_each_set_bit(group, &groups, CPU_GROUPS) {
		for (cpu = group; cpu < nr_cpu_ids; cpu += CPU_GROUPS) {
			struct op_cpu_buffer *buffer =
				cpu_possible(cpu) ? op_cpu_buffer_of(cpu) : NULL;

			if (buffer && atomic_read(&buffer->held_mms))
				look_up_all_pending(buffer, mm);
		}
	}
}

static int add_probe(void)
{
	return register_trace_mmap_lock_acquire_returned(mmap_lock_taken, NULL);
}

static void remove_probe(void)
{
	unregister_trace_mmap_lock_acquire_returned(mmap_lock_taken, NULL);
}

void op_mapping_await_probes(void)
{
	tracepoint_synchronize_unregister();
}
#else
static int add_probe(void)
{
	return -EOPNOTSUPP;
}

static void remove_probe(void)
{
}

void op_mapping_await_probes(void)
{
}
#endif

int op_mapping_choose_watch(const char *policy)
{
	static const char *const names[] = {
		[WATCH_AUTO] = "auto",
		[WATCH_ALWAYS] = "always",
		[WATCH_NEVER] = "never",
	};
	int index = sysfs_match_string(names, policy);

	if (index < 0) {
		pr_err("watch_mappings must be auto, always or never\n");
		return -EINVAL;
	}
	watch_policy = IS_ENABLED(CONFIG_TRACING) ? index : WATCH_NEVER;
	if (watch_policy != index)
		pr_info("without CONFIG_TRACING, samples that meet a changing mapping are lost\n");
	return 0;
}

bool op_mapping_can_look_up(void)
{
	return watch_policy != WATCH_NEVER ||
	       !(op_run.backend->raises_nmis || IS_ENABLED(CONFIG_PREEMPT_RT));
}

void op_mapping_start_watch(void)
{
	quiet_samples = 0;
	if (!watching && watch_policy != WATCH_NEVER && !add_probe())
		WRITE_ONCE(watching, true);
}

void op_mapping_adapt_watch(unsigned long samples)
{
	if (READ_ONCE(watch_needed)) {
		WRITE_ONCE(watch_needed, false);
		op_mapping_start_watch();
		return;
	}
	quiet_samples += samples;
	if (watch_policy == WATCH_AUTO && quiet_samples >= QUIET_SAMPLES_TO_STOP_WATCH)
		op_mapping_stop_watch();
}

void op_mapping_stop_watch(void)
{
	unsigned long deadline;
	unsigned int cpu;

	if (!watching)
		return;
	WRITE_ONCE(watching, false);
	/* Handlers run with interrupts off, so after this IPI none takes the watch to be on. */
	kick_all_cpus_sync();
	deadline = jiffies + OP_SYNC_TIMEOUT;
	for_each_possible_cpu(cpu) {
		struct op_cpu_buffer *buffer = op_cpu_buffer_of(cpu);

		if (buffer)
			op_mapping_settle(buffer, op_cpu_buffer_head(buffer), deadline);
	}
	remove_probe();
}
