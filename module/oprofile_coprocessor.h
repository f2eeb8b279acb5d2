/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * For the driver of a co-processor: units that the kernel schedules but cannot interrupt, and whose
 * program counters arrive in batches. docs/reference/coprocessors.md shows how to write one.
 *
 * The driver says which context is on which unit, whether or not a run is under way, and hands over
 * the PCs of each unit in order with that. oprofile.ko turns them into offsets in the context's
 * image. Calls for one unit must not overlap; calls for different units may.
 */
#ifndef OPROFILE_COPROCESSOR_H
#define OPROFILE_COPROCESSOR_H

#include <linux/types.h>

struct file;
struct module;

#define OPROFILE_COPROCESSOR_NAME_SIZE 32

/* What a sync hook answers, unless it fails with an errno. */
enum oprofile_sync_answer {
	/* The driver's records are all there is to this run: the CPUs' are left out. */
	OPROFILE_SYNC_HANDLED,
	OPROFILE_SYNC_GENERIC,
};

/*
 * The operations are called one at a time and may sleep, except for read_local:
 *
 *	enable = 1	sync_start, start
 *	dump		  flush
 *	enable = 0	stop, sync_stop
 *
 * An error from any of them is what the write to `enable` returns. After a failed start, sync_stop
 * is still called. Only start and stop are required.
 */
struct oprofile_coprocessor {
	struct module *owner;
	const char *name;
	/* What the units count, as profiles will name it, such as "SPU_CYCLES". */
	const char *event;
	/* Events for each sample, unless the user gives a count. */
	unsigned long default_count;
	/* They are numbered from 0. At most OPROFILE_MAX_UNITS. */
	unsigned int units;

	int (*sync_start)(void);
	int (*sync_stop)(void);
	/* Starts all units, at one sample in `count` events. */
	int (*start)(unsigned long count);
	/* Stops them, and hands over their last PCs. */
	void (*stop)(void);
	/* Hands over the PCs that the hardware holds. */
	void (*flush)(void);

	/*
	 * Copies from the unit's local memory as it is, for the words that say which overlays are
	 * resident. Called with interrupts off, at the start of a run and from within
	 * oprofile_unit_switch() and oprofile_unit_samples(). Returns 0 or an errno.
	 */
	int (*read_local)(unsigned int unit, u32 address, void *bytes, size_t size);
};

/*
 * There is room for one driver; a second gets -EBUSY. It takes part in the runs whose `buffer` is
 * opened from now on, and its module is held while that is open. Both may sleep, and must not be
 * called with a lock that the operations take. Unregistering ends the driver's part in a run.
 */
int oprofile_coprocessor_register(const struct oprofile_coprocessor *driver);
void oprofile_coprocessor_unregister(const struct oprofile_coprocessor *driver);

struct oprofile_context;

struct oprofile_context_info {
	/* In the initial namespace. */
	pid_t tid;
	pid_t tgid;
	/* The program that the context works for, or NULL. */
	struct file *application;
	/* Open for reading. The context's ELF image starts at `offset` in it. */
	struct file *image;
	u64 offset;
};

/*
 * Reads the image's map, so it may sleep. The context takes its own references to the files. Only
 * a lack of memory fails: a bad image is explained in the kernel's log, and its samples are counted
 * as lost.
 */
struct oprofile_context *oprofile_context_create(const struct oprofile_context_info *info);

/* The context lives on while a unit or an unwritten record has it. Accepts NULL and errors. */
void oprofile_context_put(struct oprofile_context *context);

/*
 * These two, like oprofile_context_put(), work wherever a spinlock can be taken. A unit that does
 * not exist gives -EINVAL.
 *
 * Hand over a context's last PCs while its local memory is still in place, and announce the next
 * once its own is. NULL leaves the unit empty.
 */
int oprofile_unit_switch(const struct oprofile_coprocessor *driver, unsigned int unit,
			 struct oprofile_context *context);

/* All PCs since the unit's last batch or switch. Outside a run, they are ignored. */
int oprofile_unit_samples(const struct oprofile_coprocessor *driver, unsigned int unit,
			  const u32 *pcs, size_t count);

/*
 * Adds records to the event buffer, all or none: samples, classic records other than the units',
 * and extended records from OPROFILE_FIRST_DRIVER_CODE on. May sleep. Gives -EINVAL unless the
 * words are whole records of those kinds, -ENOSPC if they do not fit now, and -ENODEV if the driver
 * has no reader.
 */
int oprofile_add_records(const struct oprofile_coprocessor *driver, const unsigned long *words,
			 size_t count);

#endif
