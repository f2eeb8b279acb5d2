// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/attribute/processes.h"

#include <stdio.h>
#include <string.h>

#include "daemon/attribute/procfs.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"

/* A thread goes on running in the kernel, and being sampled, after its exit is announced. */
#define LINGER_NS (2 * OP_NS_PER_SECOND)
#define ANCESTORS_TO_ASK 4

/* One program's life in a process: an exec starts another. */
struct process {
	uint32_t tgid;
	/* Or 0. */
	uint32_t parent_tgid;
	unsigned int threads;
	int64_t birth_ns;
	/* What happened before this is in `space` already. */
	int64_t scanned_ns;
	struct image *application;
	/* Between an exec and its first mapping, which is the program. */
	bool awaits_program;
	/* Another has its number now. */
	bool superseded;
	struct address_space space;
};

struct thread {
	struct task task;
	struct process *process;
	int64_t exit_ns;
};

struct slot {
	uint32_t id;
	void *item;
};

struct processes {
	struct tally *tally;
	struct image_set images;
	struct image *kernel;
	/* What the kernel has generated while we listened, such as BPF programs. */
	struct address_space kernel_code;
	/* Of struct slot. Threads own their processes. */
	struct op_table by_tgid, by_tid;
	int64_t doubted_ns;
	int64_t swept_ns;
	struct location frames[MAX_STACK_DEPTH];
};

static void *look_up(const struct op_table *table, uint32_t id)
{
	const struct slot *slot = op_table_find(table, &id);

	return slot ? slot->item : NULL;
}

static void leave_process(struct processes *processes, struct process *process)
{
	if (!process || --process->threads)
		return;
	if (!process->superseded)
		op_table_remove(&processes->by_tgid,
				op_table_find(&processes->by_tgid, &process->tgid));
	address_space_deinit(&process->space);
	image_release(process->application);
	free(process);
}

static void forget_thread(struct processes *processes, struct slot *slot)
{
	struct thread *thread = slot->item;

	if (thread)
		leave_process(processes, thread->process);
	free(thread);
	op_table_remove(&processes->by_tid, slot);
}

static void set_name(struct thread *thread, const char *name)
{
	snprintf(thread->task.name, sizeof(thread->task.name), "%s", name);
	thread->task.slice_serial = 0;
}

/* Replaces any thread that had the number. */
static struct op_error *add_thread(struct processes *processes, struct process *process,
				   uint32_t tid, const char *name, struct thread **result)
{
	OP_AUTO_FREE struct thread *thread = calloc(1, sizeof(*thread));
	struct slot *slot = thread ? op_table_insert(&processes->by_tid, &tid, NULL) : NULL;

	if (!slot)
		return op_error_no_memory();

	OP_AUTO_FREE struct thread *former = slot->item;

	*thread = (struct thread){ .task = { .tgid = process->tgid, .tid = tid },
				   .process = process };
	set_name(thread, name);
	process->threads++;
	if (former)
		leave_process(processes, former->process);
	*result = slot->item = op_steal(thread);
	return NULL;
}

/* Replaces any process that had the number. It starts with the one thread `actor`. */
static struct op_error *add_process(struct processes *processes, struct actor actor,
				    const char *name, struct thread **thread)
{
	OP_AUTO_FREE struct process *process = calloc(1, sizeof(*process));

	if (!process)
		return op_error_no_memory();
	*process = (struct process){ .tgid = actor.tgid,
				     .birth_ns = actor.time_ns,
				     .superseded = true };
	OP_TRY(add_thread(processes, process, actor.tid, name, thread));

	struct process *added = op_steal(process);
	struct slot *slot = op_table_insert(&processes->by_tgid, &actor.tgid, NULL);

	if (!slot)
		return op_error_no_memory();
	if (slot->item)
		((struct process *)slot->item)->superseded = true;
	slot->item = added;
	added->superseded = false;
	return NULL;
}

struct op_error *processes_create(struct tally *tally, struct processes **result)
{
	OP_AUTO_FREE struct processes *processes = calloc(1, sizeof(*processes));

	if (!processes)
		return op_error_no_memory();
	processes->tally = tally;
	processes->by_tgid = processes->by_tid = OP_TABLE_INIT_KEYED(struct slot, id);
	image_set_init(&processes->images);
	processes->images.keeps_code = settings_callgraph(tally->settings);
	OP_TRY(image_create(OP_IMAGE_KERNEL, KERNEL_LABEL, &processes->kernel));
	*result = op_steal(processes);
	return NULL;
}

void processes_destroy(struct processes *processes)
{
	if (!processes)
		return;
	while (processes->by_tid.count)
		forget_thread(processes,
			      op_table_at(&processes->by_tid, processes->by_tid.count - 1));
	op_table_deinit(&processes->by_tid);
	op_table_deinit(&processes->by_tgid);
	image_set_deinit(&processes->images);
	address_space_deinit(&processes->kernel_code);
	image_release(processes->kernel);
	free(processes);
}

static bool is_plain_memory(const char *path)
{
	return !*path || op_text_after(path, "//") || op_text_after(path, "/dev/zero") ||
	       op_text_after(path, "/anon_hugepage") || op_text_after(path, "/SYSV");
}

/* A process in a container can be gone before we look. Its ancestors have the same files. */
static struct op_error *find_file(struct processes *processes, const struct process *process,
				  struct mapped_file file, struct image **image)
{
	OP_TRY(image_set_file(&processes->images, &file, image));
	for (int i = 0; (*image)->is_missing && i < ANCESTORS_TO_ASK; i++) {
		process = look_up(&processes->by_tgid, process->parent_tgid);
		if (!process || !process->tgid)
			break;
		file.tid = process->tgid;
		OP_TRY(image_set_file(&processes->images, &file, image));
	}
	return NULL;
}

static struct op_error *add_mapping(struct processes *processes, struct process *process,
				    const struct mapped_file *file, struct image **image)
{
	struct mapping mapping = { .start = file->start, .end = file->end };

	if (strcmp(file->path, "[vdso]") == 0) {
		OP_TRY(image_set_vdso(&processes->images, file->start, file->tid, &mapping.image));
	} else if (!is_plain_memory(file->path) && *file->path != '[') {
		mapping.offset = file->offset;
		OP_TRY(find_file(processes, process, *file, &mapping.image));
		/* Some runtimes generate code in a memfd, to map it once to write and once to run.
		 */
		if (op_text_after(file->path, "/memfd:") && !mapping.image->is_elf &&
		    !process->awaits_program)
			mapping.image = NULL;
	}
	if (!mapping.image) {
		mapping.offset = file->start;
		OP_TRY(image_set_anonymous(&processes->images, *file->path == '[' ? file->path : "",
					   process->tgid, process->birth_ns, &mapping.image));
		mapping.image->saw_birth = !process->scanned_ns;
	}
	*image = mapping.image;
	return address_space_map(&process->space, mapping);
}

struct scan {
	struct processes *processes;
	struct process *process;
};

static struct op_error *scan_mapping(void *state, const struct mapped_file *file, bool is_program)
{
	struct scan *scan = state;
	struct image *image;

	OP_TRY(add_mapping(scan->processes, scan->process, file, &image));
	if (is_program)
		image_assign(&scan->process->application, image);
	return NULL;
}

static struct op_error *scan_thread(void *state, uint32_t tid)
{
	struct scan *scan = state;
	char name[THREAD_NAME_SIZE];
	struct thread *thread;

	if (!procfs_thread_name(scan->process->tgid, tid, name))
		return NULL;
	return add_thread(scan->processes, scan->process, tid, name, &thread);
}

struct op_error *processes_scan(struct processes *processes, uint32_t tgid)
{
	struct actor leader = { tgid, tgid, op_clock_ns(CLOCK_MONOTONIC) };
	enum procfs_state state = procfs_process_state(tgid);
	struct thread *thread;

	if (state == PROCFS_GONE)
		return NULL;
	OP_TRY(add_process(processes, leader, "", &thread));

	struct scan scan = { processes, thread->process };

	scan.process->scanned_ns = leader.time_ns;
	if (state == PROCFS_KERNEL_THREAD)
		image_assign(&scan.process->application, processes->kernel);
	else
		OP_TRY(procfs_each_mapping(tgid, scan_mapping, &scan));
	return procfs_each_thread(tgid, scan_thread, &scan);
}

static struct op_error *scan_process(void *processes, uint32_t tgid)
{
	return processes_scan(processes, tgid);
}

struct op_error *processes_scan_all(struct processes *processes)
{
	return procfs_each_process(scan_process, processes);
}

void processes_doubt(struct processes *processes)
{
	processes->doubted_ns = op_clock_ns(CLOCK_MONOTONIC);
}

static bool is_known_already(const struct processes *processes, struct actor actor)
{
	const struct process *process = look_up(&processes->by_tgid, actor.tgid);

	return process && actor.time_ns < process->scanned_ns;
}

/* Makes up for a thread, or a process, whose beginning we did not hear of. */
static struct op_error *find_thread(struct processes *processes, struct actor actor,
				    struct thread **thread)
{
	struct process *process = look_up(&processes->by_tgid, actor.tgid);

	if (!process) {
		OP_TRY(processes_scan(processes, actor.tgid));
		process = look_up(&processes->by_tgid, actor.tgid);
	}
	if (!process)
		return add_process(processes, actor, "", thread);
	*thread = look_up(&processes->by_tid, actor.tid);
	if (*thread && (*thread)->process == process)
		return NULL;

	char name[THREAD_NAME_SIZE] = "";
	bool is_alive = procfs_thread_name(actor.tgid, actor.tid, name);

	OP_TRY(add_thread(processes, process, actor.tid, name, thread));
	(*thread)->exit_ns = is_alive ? 0 : actor.time_ns;
	return NULL;
}

struct op_error *processes_fork(struct processes *processes, struct actor parent,
				struct actor child)
{
	struct thread *creator, *thread;

	if (is_known_already(processes, child) || child.tid == parent.tid)
		return NULL;
	OP_TRY(find_thread(processes, parent, &creator));
	if (child.tgid == parent.tgid)
		return add_thread(processes, creator->process, child.tid, creator->task.name,
				  &thread);
	OP_TRY(add_process(processes, child, creator->task.name, &thread));
	thread->process->parent_tgid = parent.tgid;
	image_assign(&thread->process->application, creator->process->application);
	return address_space_copy(&creator->process->space, &thread->process->space);
}

struct op_error *processes_exec(struct processes *processes, struct actor actor)
{
	const struct process *former = look_up(&processes->by_tgid, actor.tgid);
	uint32_t parent_tgid = former ? former->parent_tgid : 0;
	struct thread *thread;

	if (is_known_already(processes, actor))
		return NULL;
	OP_TRY(add_process(processes, actor, "", &thread));
	thread->process->parent_tgid = parent_tgid;
	thread->process->awaits_program = true;
	return NULL;
}

struct op_error *processes_rename(struct processes *processes, struct actor actor, const char *name)
{
	struct thread *thread;

	OP_TRY(find_thread(processes, actor, &thread));
	if (!is_known_already(processes, actor))
		set_name(thread, name);
	return NULL;
}

struct op_error *processes_map(struct processes *processes, struct actor actor,
			       const struct mapped_file *file)
{
	struct thread *thread;
	struct image *image;

	OP_TRY(find_thread(processes, actor, &thread));
	if (is_known_already(processes, actor))
		return NULL;

	struct process *process = thread->process;

	if (process->awaits_program)
		thread->exit_ns = 0;
	OP_TRY(add_mapping(processes, process, file, &image));
	if (image->kind == OP_IMAGE_FILE && (process->awaits_program || !process->application)) {
		/* The kernel's work on the exec so far was for this program. */
		if (process->application)
			tally_replace_image(processes->tally, process->application, image);
		image_assign(&process->application, image);
		process->awaits_program = false;
	}
	return NULL;
}

struct op_error *processes_kernel_code(struct processes *processes, uint64_t start, uint32_t size,
				       const char *name)
{
	OP_AUTO(image_release) struct image *image = NULL;
	struct mapping mapping = { start, start + size, start, processes->kernel };

	if (name) {
		OP_TRY(image_create(OP_IMAGE_MODULE, name, &image));
		image->size = size;
		mapping.offset = 0;
		mapping.image = image;
	}
	return address_space_map(&processes->kernel_code, mapping);
}

const char *processes_exit(struct processes *processes, struct actor actor)
{
	struct thread *thread = look_up(&processes->by_tid, actor.tid);

	if (!thread)
		return NULL;
	thread->exit_ns = actor.time_ns;
	return thread->process->awaits_program ? thread->task.name : NULL;
}

bool processes_has_exited(const struct processes *processes, struct actor actor)
{
	const struct thread *thread = look_up(&processes->by_tid, actor.tid);

	return thread && thread->exit_ns;
}

static struct op_error *locate(struct processes *processes, struct process *process,
			       struct raw_frame frame, struct mapping **latest,
			       struct location *location)
{
	struct image_set *images = &processes->images;
	struct mapping *mapping = NULL;

	*location = (struct location){ 0 };
	switch (frame.where) {
	case IN_KERNEL:
		*location = (struct location){ processes->kernel, frame.address };
		mapping = address_space_find(&processes->kernel_code, frame.address);
		if (!mapping)
			return NULL;
		break;
	case IN_HYPERVISOR:
		return image_set_label(images, OP_IMAGE_HYPERVISOR, HYPERVISOR_LABEL,
				       &location->image);
	case IN_GUEST:
		return image_set_label(images, OP_IMAGE_UNKNOWN, "[guest]", &location->image);
	case IN_USER_SPACE:
		mapping = *latest = address_space_find(&process->space, frame.address);
	}
	if (!mapping)
		return image_set_label(images, OP_IMAGE_UNKNOWN, UNKNOWN_LABEL, &location->image);
	*location = (struct location){ mapping->image,
				       frame.address - mapping->start + mapping->offset };
	if (mapping->image->kind == OP_IMAGE_ANONYMOUS && mapping->image->tgid != process->tgid) {
		/* It was inherited, and is this process's own memory now. */
		OP_TRY(image_set_anonymous(images, mapping->image->path, process->tgid,
					   process->birth_ns, &location->image));
		image_assign(&mapping->image, location->image);
	}
	return NULL;
}

/* A caller is mostly in the same mapping. */
static struct op_error *locate_all(struct processes *processes, struct process *process,
				   const struct raw_frame *frames, size_t depth)
{
	struct mapping *latest = NULL;

	for (size_t i = 0; i < depth; i++) {
		uint64_t address = frames[i].address;

		if (latest && frames[i].where == IN_USER_SPACE && address >= latest->start &&
		    address < latest->end)
			processes->frames[i] =
				(struct location){ latest->image,
						   address - latest->start + latest->offset };
		else
			OP_TRY(locate(processes, process, frames[i], &latest,
				      &processes->frames[i]));
	}
	return NULL;
}

/* For a process whose program is not known, or not yet. */
static struct op_error *stand_in_for_program(const struct thread *thread)
{
	const char *label = thread->task.tgid ? UNKNOWN_LABEL : procfs_label_of_pid_zero();

	return image_create(OP_IMAGE_UNKNOWN, label, &thread->process->application);
}

static struct op_error *find_sampled_thread(struct processes *processes, struct actor actor,
					    struct thread **thread)
{
	*thread = look_up(&processes->by_tid, actor.tid);
	if (!*thread || (*thread)->task.tgid != actor.tgid)
		OP_TRY(find_thread(processes, actor, thread));

	struct process *process = (*thread)->process;

	if (OP_MAX(process->birth_ns, process->scanned_ns) >= processes->doubted_ns)
		return NULL;
	/* If it has gone, what we know is all there is. */
	process->scanned_ns = processes->doubted_ns;
	OP_TRY(processes_scan(processes, actor.tgid));
	return find_thread(processes, actor, thread);
}

struct op_error *processes_address_space(struct processes *processes, struct actor actor,
					 const struct address_space **space)
{
	struct thread *thread;

	OP_TRY(find_sampled_thread(processes, actor, &thread));
	*space = &thread->process->space;
	return NULL;
}

struct op_error *processes_sample(struct processes *processes, struct actor actor,
				  const char *cgroup, const struct raw_frame *frames,
				  struct sample *sample)
{
	struct thread *thread;

	OP_TRY(find_sampled_thread(processes, actor, &thread));
	if (!thread->process->application)
		OP_TRY(stand_in_for_program(thread));
	if (thread->task.application != thread->process->application ||
	    thread->task.cgroup != cgroup) {
		thread->task.cgroup = cgroup;
		thread->task.application = thread->process->application;
		thread->task.slice_serial = 0;
	}
	OP_TRY(locate_all(processes, thread->process, frames, sample->depth));
	sample->task = &thread->task;
	sample->frames = processes->frames;
	return tally_sample(processes->tally, sample);
}

void processes_sweep(struct processes *processes, int64_t now_ns)
{
	if (now_ns - processes->swept_ns < OP_NS_PER_SECOND / 2)
		return;
	processes->swept_ns = now_ns;
	for (size_t i = processes->by_tid.count; i-- > 0;) {
		struct slot *slot = op_table_at(&processes->by_tid, i);
		struct thread *thread = slot->item;

		/* A thread that execs takes its leader's number, and its own gets no exit. */
		if (!thread->exit_ns && thread->process->superseded)
			thread->exit_ns = now_ns;
		if (thread->exit_ns && now_ns - thread->exit_ns > LINGER_NS)
			forget_thread(processes, slot);
	}
	image_set_sweep(&processes->images);
}
