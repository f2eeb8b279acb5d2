// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/process/process_table.h"

#include <stdio.h>

#include "libop/base/clock.h"

/* A thread goes on running in the kernel, and being sampled, after its exit is announced. */
#define LINGER_NS (2 * OP_NS_PER_SECOND)

struct slot {
	uint32_t id;
	void *item;
};

static void *look_up(const struct op_table *table, uint32_t id)
{
	const struct slot *slot = op_table_find(table, &id);

	return slot ? slot->item : NULL;
}

struct process *process_table_process(const struct process_table *table, uint32_t tgid)
{
	return look_up(&table->by_tgid, tgid);
}

struct thread *process_table_thread(const struct process_table *table, uint32_t tid)
{
	return look_up(&table->by_tid, tid);
}

struct process *process_table_at(const struct process_table *table, size_t index)
{
	if (index >= table->by_tgid.count)
		return NULL;
	return ((const struct slot *)op_table_at(&table->by_tgid, index))->item;
}

void process_table_retire(struct process_table *table, struct process *process)
{
	if (!process->superseded)
		op_table_remove(&table->by_tgid, op_table_find(&table->by_tgid, &process->tgid));
	process->superseded = true;
}

static void leave_process(struct process_table *table, struct process *process)
{
	if (!process || --process->threads)
		return;
	process_table_retire(table, process);
	address_space_deinit(&process->space);
	address_space_deinit(&process->scanned_space);
	image_release(process->application);
	image_release(process->scanned_application);
	free(process);
}

static void forget_thread(struct process_table *table, struct slot *slot)
{
	struct thread *thread = slot->item;

	if (thread)
		leave_process(table, thread->process);
	free(thread);
	op_table_remove(&table->by_tid, slot);
}

void process_table_init(struct process_table *table)
{
	table->by_tgid = table->by_tid = OP_TABLE_INIT_KEYED(struct slot, id);
}

void process_table_deinit(struct process_table *table)
{
	while (table->by_tid.count)
		forget_thread(table, op_table_at(&table->by_tid, table->by_tid.count - 1));
	op_table_deinit(&table->by_tid);
	op_table_deinit(&table->by_tgid);
}

void thread_rename(struct thread *thread, const char *name)
{
	snprintf(thread->task.name, sizeof(thread->task.name), "%s", name);
	thread->task.slice_serial = 0;
}

struct op_error *process_table_add_thread(struct process_table *table, struct process *process,
					  uint32_t tid, const char *name, struct thread **result)
{
	OP_AUTO_FREE struct thread *thread = calloc(1, sizeof(*thread));
	struct slot *slot = thread ? op_table_insert(&table->by_tid, &tid, NULL) : NULL;

	if (!slot)
		return op_error_no_memory();

	OP_AUTO_FREE struct thread *former = slot->item;

	*thread = (struct thread){ .task = { .tgid = process->tgid, .tid = tid },
				   .process = process };
	thread_rename(thread, name);
	process->threads++;
	if (former)
		leave_process(table, former->process);
	*result = slot->item = op_steal(thread);
	return NULL;
}

struct op_error *process_table_add_process(struct process_table *table, struct actor actor,
					   const char *name, struct thread **thread)
{
	OP_AUTO_FREE struct process *process = calloc(1, sizeof(*process));

	if (!process)
		return op_error_no_memory();
	*process = (struct process){ .tgid = actor.tgid,
				     .birth_ns = actor.time_ns,
				     .superseded = true };
	OP_TRY(process_table_add_thread(table, process, actor.tid, name, thread));

	struct process *added = op_steal(process);
	struct slot *slot = op_table_insert(&table->by_tgid, &actor.tgid, NULL);

	if (!slot)
		return op_error_no_memory();
	if (slot->item)
		((struct process *)slot->item)->superseded = true;
	slot->item = added;
	added->superseded = false;
	return NULL;
}

void process_table_sweep(struct process_table *table, int64_t now_ns)
{
	for (size_t i = table->by_tid.count; i-- > 0;) {
		struct slot *slot = op_table_at(&table->by_tid, i);
		struct thread *thread = slot->item;

		/* A thread that execs takes its leader's number, and its own gets no exit. */
		if (!thread->exit_ns && thread->process->superseded)
			thread->exit_ns = now_ns;
		if (thread->exit_ns && now_ns - thread->exit_ns > LINGER_NS)
			forget_thread(table, slot);
	}
}
