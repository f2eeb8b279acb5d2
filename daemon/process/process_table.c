// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/process/process_table.h"

#include <stdio.h>

#include "libop/base/clock.h"
#include "libop/base/text.h"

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

static void *item_at(const struct op_table *table, size_t index)
{
	return index < table->count ? ((const struct slot *)op_table_at(table, index))->item : NULL;
}

struct process *process_table_at(const struct process_table *table, size_t index)
{
	return item_at(&table->by_tgid, index);
}

struct thread *process_table_thread_at(const struct process_table *table, size_t index)
{
	return item_at(&table->by_tid, index);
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
	op_buffer_deinit(&process->shown);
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
	snprintf(thread->name, sizeof(thread->name), "%s", name);
}

struct op_error *process_table_add_thread(struct process_table *table, struct process *process,
					  uint32_t tid, const char *name, struct thread **result)
{
	OP_AUTO_FREE struct thread *thread = calloc(1, sizeof(*thread));
	struct slot *slot = thread ? op_table_insert(&table->by_tid, &tid, NULL) : NULL;

	if (!slot)
		return op_error_no_memory();

	OP_AUTO_FREE struct thread *former = slot->item;

	*thread = (struct thread){ .tid = tid, .process = process };
	thread_rename(thread, name);
	process->threads++;
	if (former)
		leave_process(table, former->process);
	*result = slot->item = op_steal(thread);
	return NULL;
}

struct op_error *process_table_add_process(struct process_table *table, struct sample_id id,
					   const char *name, struct thread **thread)
{
	OP_AUTO_FREE struct process *process = calloc(1, sizeof(*process));

	if (!process)
		return op_error_no_memory();
	*process = (struct process){
		.tgid = id.tgid, .birth_ns = id.time_ns, .saw_birth = true, .superseded = true
	};
	OP_TRY(process_table_add_thread(table, process, id.tid, name, thread));

	struct process *added = op_steal(process);
	struct slot *slot = op_table_insert(&table->by_tgid, &id.tgid, NULL);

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

void process_renew(struct process *process, int64_t birth_ns, bool saw_birth)
{
	if (process->birth_ns >= birth_ns)
		return;
	process->birth_ns = birth_ns;
	process->saw_birth = saw_birth;
	process->is_unsettled = true;
}

static bool is_plain_memory(const char *path)
{
	return !*path || op_text_after(path, "//") || op_text_after(path, "/dev/zero") ||
	       op_text_after(path, "/anon_hugepage") || op_text_after(path, "/SYSV");
}

/* In anonymous memory, an address is its own offset. */
static struct op_error *make_anonymous(const struct process *process, struct images *images,
				       const char *label, struct mapping *mapping)
{
	struct image *image;

	OP_TRY(images_anonymous(images, label, process->tgid, process->birth_ns, &image));
	image->saw_birth = process->saw_birth;
	image_assign(&mapping->image, image);
	mapping->offset = mapping->start;
	return NULL;
}

struct op_error *process_map(struct process *process, const struct process_table *table,
			     struct images *images, const struct mapped_file *file,
			     struct image **image)
{
	struct mapping mapping = { file->start, file->end,    file->offset,
				   NULL,	file->device, file->inode };
	bool is_vdso = strcmp(file->path, VDSO_LABEL) == 0;
	uint32_t ancestors[HOST_ANCESTORS] = { 0 };
	const struct process *ancestor = process_table_process(table, process->parent_tgid);
	struct op_error *error;

	for (size_t i = 0; i < HOST_ANCESTORS && ancestor; i++) {
		ancestors[i] = ancestor->tgid;
		ancestor = process_table_process(table, ancestor->parent_tgid);
	}
	if (is_vdso || (*file->path != '[' && !is_plain_memory(file->path)))
		error = images_open_mapping(images, file, ancestors, &mapping.image);
	else
		error = make_anonymous(process, images, *file->path == '[' ? file->path : "",
				       &mapping);
	if (is_vdso)
		mapping.offset = 0;
	process->is_unsettled = true;
	if (!error)
		error = address_space_map(&process->space, mapping);
	/* The job that opens it holds it too, also where the mapping was empty. */
	*image = mapping.image;
	image_release(mapping.image);
	return error;
}

static struct op_error *settle_space(struct process *process, struct images *images,
				     struct address_space *space, const struct image *application)
{
	op_vector_for_each(mapping, &space->mappings) {
		OP_TRY(image_resolve(&mapping->image));

		const struct image *image = mapping->image;

		/* Some runtimes generate code in a memfd, mapped once to write, once to run. */
		if (op_text_after(image->path, "/memfd:") && !image->is_elf && image != application)
			OP_TRY(make_anonymous(process, images, "", mapping));
		/* Memory that was inherited, or taken for an earlier program's, is its own now. */
		else if (image->kind == OP_IMAGE_ANONYMOUS &&
			 (image->tgid != process->tgid || image->mtime_ns != process->birth_ns))
			OP_TRY(make_anonymous(process, images, image->path, mapping));
	}
	return NULL;
}

struct op_error *process_settle(struct process *process, struct images *images)
{
	if (!process->is_unsettled)
		return NULL;
	OP_TRY(image_resolve(&process->application));
	OP_TRY(image_resolve(&process->scanned_application));
	OP_TRY(settle_space(process, images, &process->space, process->application));
	OP_TRY(settle_space(process, images, &process->scanned_space,
			    process->scanned_application));
	process->is_unsettled = false;
	return NULL;
}
