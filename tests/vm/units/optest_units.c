// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * A co-processor that exists only as this driver. It plays what is written, a line at a time, to
 * /sys/module/optest_units/parameters/play:
 *
 *	create SLOT TID OFFSET APPLICATION IMAGE	makes a context
 *	destroy SLOT
 *	poke SLOT ADDRESS WORD		stores a big-endian word in its local memory
 *	place UNIT SLOT			with slot -1, empties the unit
 *	run UNIT PC TIMES		the unit's hardware collects PCs
 *	batch UNIT			an interrupt hands them over
 *	add WORD...			adds words to the event buffer; -1 is the escape
 *	unplug				unregisters, as when the device goes
 */
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/smp.h>

#include "oprofile_coprocessor.h"

#define UNITS 8
#define SLOTS 32
#define LOCAL_BYTES 0x4000
#define MAX_PCS 4096
#define MAX_WORDS 16
#define MIN_COUNT 1000

struct slot {
	struct oprofile_context *context;
	u8 local[LOCAL_BYTES];
};

struct unit {
	struct slot *slot;
	u32 pcs[MAX_PCS];
	size_t held;
	int error;
};

static const struct oprofile_coprocessor driver;
static bool is_registered;

static DEFINE_MUTEX(lock);
static struct slot slots[SLOTS];
/* The last is one too many, for a driver's mistakes. */
static struct unit units[UNITS + 1];

static int start_answer = OPROFILE_SYNC_GENERIC;
module_param(start_answer, int, 0644);
static int stop_answer = OPROFILE_SYNC_GENERIC;
module_param(stop_answer, int, 0644);

static void interrupt(void *argument)
{
	struct unit *unit = argument;

	unit->error = oprofile_unit_samples(&driver, unit - units, unit->pcs, unit->held);
	unit->held = 0;
}

static int hand_over(struct unit *unit)
{
	return smp_call_function_single(cpumask_last(cpu_online_mask), interrupt, unit, true) ?:
		       unit->error;
}

static void flush(void)
{
	unsigned int i;

	mutex_lock(&lock);
	for (i = 0; i < UNITS; i++)
		hand_over(&units[i]);
	mutex_unlock(&lock);
}

static int sync_start(void)
{
	pr_info("called sync_start\n");
	return start_answer;
}

static int sync_stop(void)
{
	pr_info("called sync_stop\n");
	return stop_answer;
}

static int start(unsigned long count)
{
	pr_info("called start:%lu\n", count);
	return count < MIN_COUNT ? -ERANGE : 0;
}

static void stop(void)
{
	pr_info("called stop\n");
	flush();
}

static int read_local(unsigned int unit, u32 address, void *bytes, size_t size)
{
	const struct slot *slot = READ_ONCE(units[unit].slot);

	if (!slot || address > LOCAL_BYTES || size > LOCAL_BYTES - address)
		return -EFAULT;
	memcpy(bytes, slot->local + address, size);
	return 0;
}

static const struct oprofile_coprocessor driver = {
	.owner = THIS_MODULE,
	.name = "optest",
	.event = "UNIT_CYCLES",
	.default_count = 100000,
	.units = UNITS,
	.sync_start = sync_start,
	.sync_stop = sync_stop,
	.start = start,
	.stop = stop,
	.flush = flush,
	.read_local = read_local,
};

static void destroy(struct slot *slot)
{
	oprofile_context_put(slot->context);
	slot->context = NULL;
}

static int create(struct slot *slot, pid_t tid, u64 offset, const char *program, const char *image)
{
	struct oprofile_context_info info = {
		.tid = tid,
		.tgid = tid / 100 * 100,
		.application = filp_open(program, O_RDONLY | O_LARGEFILE, 0),
		.image = filp_open(image, O_RDONLY | O_LARGEFILE, 0),
		.offset = offset,
	};
	int error = PTR_ERR_OR_ZERO(info.application) ?: PTR_ERR_OR_ZERO(info.image);

	if (!error) {
		destroy(slot);
		memset(slot->local, 0, sizeof(slot->local));
		slot->context = oprofile_context_create(&info);
		error = PTR_ERR_OR_ZERO(slot->context);
	}
	if (!IS_ERR(info.application))
		fput(info.application);
	if (!IS_ERR(info.image))
		fput(info.image);
	return error;
}

static int place(struct unit *unit, struct slot *slot)
{
	if (unit->held)
		hand_over(unit);
	WRITE_ONCE(unit->slot, slot);
	return oprofile_unit_switch(&driver, unit - units, slot ? slot->context : NULL);
}

static int run(struct unit *unit, u32 pc, unsigned int times)
{
	if (times > MAX_PCS - unit->held)
		return -ENOSPC;
	while (times--)
		unit->pcs[unit->held++] = pc;
	return 0;
}

static int add(const char *text)
{
	unsigned long words[MAX_WORDS];
	size_t count = 0;
	int length;

	while (count < MAX_WORDS && sscanf(text, "%li%n", &words[count], &length) == 1) {
		text += length;
		count++;
	}
	return oprofile_add_records(&driver, words, count);
}

static int play_locked(const char *line)
{
	char program[128], image[128];
	unsigned int number, first, second;
	u64 offset;
	int slot;

	if (sscanf(line, "create %u %u %llu %127s %127s", &number, &first, &offset, program,
		   image) == 5 &&
	    number < SLOTS)
		return create(&slots[number], first, offset, program, image);
	if (sscanf(line, "destroy %u", &number) == 1 && number < SLOTS) {
		destroy(&slots[number]);
		return 0;
	}
	if (sscanf(line, "poke %u %u %u", &number, &first, &second) == 3 && number < SLOTS &&
	    first <= LOCAL_BYTES - sizeof(__be32)) {
		__be32 word = cpu_to_be32(second);

		memcpy(slots[number].local + first, &word, sizeof(word));
		return 0;
	}
	if (sscanf(line, "place %u %d", &number, &slot) == 2 && number <= UNITS && slot < SLOTS)
		return place(&units[number], slot < 0 ? NULL : &slots[slot]);
	if (sscanf(line, "run %u %u %u", &number, &first, &second) == 3 && number <= UNITS)
		return run(&units[number], first, second);
	if (sscanf(line, "batch %u", &number) == 1 && number <= UNITS)
		return hand_over(&units[number]);
	return str_has_prefix(line, "add ") ? add(line + strlen("add ")) : -EBADMSG;
}

static void unplug(void)
{
	if (is_registered)
		oprofile_coprocessor_unregister(&driver);
	is_registered = false;
}

static int play(const char *line, const struct kernel_param *parameter)
{
	int error;

	if (sysfs_streq(line, "unplug")) {
		unplug();
		return 0;
	}
	mutex_lock(&lock);
	/* No flush comes between the steps of one line. */
	for (error = play_locked(line); !error && (line = strchr(line, ';'));)
		error = play_locked(++line);
	mutex_unlock(&lock);
	return error;
}

static const struct kernel_param_ops play_operations = { .set = play };
module_param_cb(play, &play_operations, NULL, 0200);

static int __init units_init(void)
{
	int error = oprofile_coprocessor_register(&driver);

	is_registered = !error;
	return error;
}
module_init(units_init);

static void __exit units_exit(void)
{
	unsigned int i;

	unplug();
	for (i = 0; i < SLOTS; i++)
		destroy(&slots[i]);
}
module_exit(units_exit);

MODULE_DESCRIPTION("Plays a co-processor for the tests of oprofile.ko");
MODULE_LICENSE("GPL");
