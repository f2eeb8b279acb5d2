// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/process/processes.h"

#include "daemon/process/locator.h"
#include "daemon/process/resync.h"
#include "daemon/system/procfs.h"
#include "libop/base/clock.h"

/* A little less than the longest pause between two readings of the rings. */
#define COMPARISON_INTERVAL_NS (90 * OP_NS_PER_MS)
/* What can be saved up for comparisons, in samples. */
#define MOST_COMPARISON_CREDIT 1024

struct processes {
	struct tally *tally;
	struct process_table table;
	struct locator locator;
	int64_t doubted_ns;
	int64_t swept_ns;
	/* Or NULL, and then nothing is compared with /proc. */
	processes_change_finder *is_announced;
	void *finder_state;
	/* Each sample earns one, which bounds the comparisons' share of the recorder's time. */
	int64_t comparison_credit;
};

struct op_error *processes_create(struct tally *tally, struct processes **result)
{
	OP_AUTO_FREE struct processes *processes = calloc(1, sizeof(*processes));

	if (!processes)
		return op_error_no_memory();
	processes->tally = tally;
	process_table_init(&processes->table);
	OP_TRY(locator_init(&processes->locator, &processes->table,
			    settings_callgraph(tally->settings)));
	*result = op_steal(processes);
	return NULL;
}

void processes_destroy(struct processes *processes)
{
	if (!processes)
		return;
	process_table_deinit(&processes->table);
	locator_deinit(&processes->locator);
	free(processes);
}

struct scan {
	struct processes *processes;
	struct process *process;
};

static struct op_error *scan_mapping(void *state, const struct mapped_file *file, bool is_program)
{
	struct scan *scan = state;
	struct image *image;

	OP_TRY(locator_map(&scan->processes->locator, scan->process, file, &image));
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
	return process_table_add_thread(&scan->processes->table, scan->process, tid, name, &thread);
}

struct op_error *processes_scan(struct processes *processes, uint32_t tgid)
{
	struct actor leader = { tgid, tgid, op_clock_ns(CLOCK_MONOTONIC) };
	enum procfs_state state = procfs_process_state(tgid);
	struct thread *thread;

	if (state == PROCFS_GONE)
		return NULL;
	OP_TRY(process_table_add_process(&processes->table, leader, "", &thread));

	struct scan scan = { processes, thread->process };

	scan.process->scanned_ns = leader.time_ns;
	if (state == PROCFS_KERNEL_THREAD)
		image_assign(&scan.process->application, processes->locator.kernel);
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
	const struct process *process = process_table_process(&processes->table, actor.tgid);

	return process && actor.time_ns < process->scanned_ns;
}

void processes_watch_for_moved_code(struct processes *processes,
				    processes_change_finder *is_announced, void *state)
{
	processes->is_announced = is_announced;
	processes->finder_state = state;
	processes->comparison_credit = MOST_COMPARISON_CREDIT;
}

bool processes_is_known(const struct processes *processes, uint32_t tgid)
{
	return process_table_process(&processes->table, tgid);
}

void processes_forget(struct processes *processes, struct actor actor)
{
	struct process *process = process_table_process(&processes->table, actor.tgid);

	if (process && !is_known_already(processes, actor))
		process_table_retire(&processes->table, process);
}

void processes_each_running(const struct processes *processes, processes_visitor *visit,
			    void *state)
{
	const struct process *process;

	for (size_t i = 0; (process = process_table_at(&processes->table, i)); i++) {
		char name[THREAD_NAME_SIZE];

		if (procfs_process_state(process->tgid) == PROCFS_RUNNING &&
		    !procfs_is_exiting(process->tgid) &&
		    procfs_thread_name(process->tgid, process->tgid, name))
			visit(state, process->tgid, name);
	}
}

static bool needs_resync(const struct processes *processes, const struct process *process)
{
	return process->needs_resync ||
	       OP_MAX(process->birth_ns, process->scanned_ns) < processes->doubted_ns;
}

static struct op_error *resync(struct processes *processes, struct actor actor)
{
	struct process *former = process_table_process(&processes->table, actor.tgid);
	OP_SCOPED(resync_belief_deinit) struct resync_belief belief = resync_take_belief(former);
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	struct thread *thread;

	OP_TRY(processes_scan(processes, actor.tgid));

	struct process *process = process_table_process(&processes->table, actor.tgid);

	if (process && process->scanned_ns >= now_ns)
		return resync_begin(process, &belief);
	/* It has gone, so nothing can confirm what it ran. */
	if (!process) {
		OP_TRY(process_table_add_process(&processes->table, actor, "", &thread));
		thread->exit_ns = actor.time_ns;
		process = thread->process;
	}
	process->scanned_ns = now_ns;
	process->needs_resync = false;
	return NULL;
}

struct op_error *processes_adopt(struct processes *processes, struct actor actor)
{
	return resync(processes, actor);
}

/* Makes up for a thread, or a process, whose beginning we did not hear of. */
static struct op_error *find_thread(struct processes *processes, struct actor actor,
				    struct thread **thread)
{
	struct process *process = process_table_process(&processes->table, actor.tgid);

	if (!process) {
		OP_TRY(actor.time_ns < processes->doubted_ns ?
			       resync(processes, actor) :
			       processes_scan(processes, actor.tgid));
		process = process_table_process(&processes->table, actor.tgid);
	}
	if (!process)
		return process_table_add_process(&processes->table, actor, "", thread);
	resync_advance(process, actor.time_ns);
	*thread = process_table_thread(&processes->table, actor.tid);
	if (*thread && (*thread)->process == process)
		return NULL;

	char name[THREAD_NAME_SIZE] = "";
	bool is_alive = procfs_thread_name(actor.tgid, actor.tid, name);

	OP_TRY(process_table_add_thread(&processes->table, process, actor.tid, name, thread));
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
		return process_table_add_thread(&processes->table, creator->process, child.tid,
						creator->task.name, &thread);
	OP_TRY(process_table_add_process(&processes->table, child, creator->task.name, &thread));
	thread->process->parent_tgid = parent.tgid;
	thread->process->needs_resync =
		creator->process->is_resyncing || needs_resync(processes, creator->process);
	thread->process->reuses_addresses = creator->process->reuses_addresses;
	image_assign(&thread->process->application, creator->process->application);
	return address_space_copy(&creator->process->space, &thread->process->space);
}

struct op_error *processes_exec(struct processes *processes, struct actor actor)
{
	const struct process *former = process_table_process(&processes->table, actor.tgid);
	uint32_t parent_tgid = former ? former->parent_tgid : 0;
	struct thread *thread;

	if (is_known_already(processes, actor))
		return NULL;
	OP_TRY(process_table_add_process(&processes->table, actor, "", &thread));
	thread->process->parent_tgid = parent_tgid;
	thread->process->awaits_program = true;
	return NULL;
}

struct op_error *processes_rename(struct processes *processes, struct actor actor, const char *name)
{
	struct thread *thread;

	OP_TRY(find_thread(processes, actor, &thread));
	if (!is_known_already(processes, actor))
		thread_rename(thread, name);
	return NULL;
}

struct op_error *processes_map(struct processes *processes, struct actor actor,
			       const struct mapped_file *file)
{
	struct thread *thread;
	struct image *image;

	OP_TRY(find_thread(processes, actor, &thread));

	struct process *process = thread->process;

	if (process->is_resyncing)
		return resync_map(process, file);
	if (is_known_already(processes, actor))
		return NULL;
	if (process->awaits_program)
		thread->exit_ns = 0;

	const struct mapping *former = address_space_find(&process->space, file->start);

	process->mapped_ns = actor.time_ns;
	process->reuses_addresses |= former && former->inode && former->inode != file->inode;
	OP_TRY(locator_map(&processes->locator, process, file, &image));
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
	return locator_map_kernel_code(&processes->locator, start, size, name);
}

const char *processes_exit(struct processes *processes, struct actor actor)
{
	struct thread *thread = process_table_thread(&processes->table, actor.tid);

	if (!thread)
		return NULL;
	thread->exit_ns = actor.time_ns;
	/* Its mappings may just have been lost. */
	if (thread->process->birth_ns < processes->doubted_ns)
		return NULL;
	return thread->process->awaits_program ? thread->task.name : NULL;
}

bool processes_has_exited(const struct processes *processes, struct actor actor)
{
	const struct thread *thread = process_table_thread(&processes->table, actor.tid);

	return thread && thread->exit_ns;
}

/* For a process whose program is not known, or not yet. */
static struct op_error *stand_in_for_program(const struct thread *thread)
{
	const char *label = thread->task.tgid ? UNKNOWN_LABEL : procfs_label_of_pid_zero();

	return image_create(OP_IMAGE_UNKNOWN, label, &thread->process->application);
}

static struct op_error *look_for_moved_code(struct processes *processes, struct thread *thread,
					    int64_t time_ns)
{
	struct process *process = thread->process;

	if (!processes->is_announced || processes->comparison_credit < 0 || thread->exit_ns ||
	    !process->space.mappings.count || time_ns < process->scanned_ns ||
	    time_ns <= process->compared_ns)
		return NULL;

	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);

	/* Code that is moved has mostly just been mapped, so the intervals start short then. */
	if (now_ns - process->compared_ns <
	    OP_MIN(COMPARISON_INTERVAL_NS, process->compared_ns - process->mapped_ns))
		return NULL;
	process->compared_ns = now_ns;
	processes->comparison_credit -= resync_comparison_cost(process);
	return resync_compare(process, processes->is_announced, processes->finder_state);
}

static struct op_error *find_sampled_thread(struct processes *processes, struct actor actor,
					    struct thread **thread)
{
	*thread = process_table_thread(&processes->table, actor.tid);
	if (!*thread || (*thread)->task.tgid != actor.tgid || (*thread)->process->is_resyncing)
		OP_TRY(find_thread(processes, actor, thread));
	OP_TRY(look_for_moved_code(processes, *thread, actor.time_ns));
	if (!needs_resync(processes, (*thread)->process))
		return NULL;
	/* A thread that has exited since the last resync still belongs to the former process. */
	if (!(*thread)->process->superseded)
		OP_TRY(resync(processes, actor));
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

const struct address_space *processes_known_space(const struct processes *processes, uint32_t tgid)
{
	const struct process *process = process_table_process(&processes->table, tgid);

	return process ? &process->space : NULL;
}

struct op_error *processes_sample(struct processes *processes, struct actor actor,
				  const char *cgroup, const struct raw_frame *frames,
				  struct sample *sample)
{
	struct thread *thread;

	OP_TRY(find_sampled_thread(processes, actor, &thread));
	processes->comparison_credit += processes->comparison_credit < MOST_COMPARISON_CREDIT;
	if (!thread->process->application)
		OP_TRY(stand_in_for_program(thread));
	if (thread->task.application != thread->process->application ||
	    thread->task.cgroup != cgroup) {
		thread->task.cgroup = cgroup;
		thread->task.application = thread->process->application;
		thread->task.slice_serial = 0;
	}
	OP_TRY(locator_locate(&processes->locator, thread->process, frames, sample->depth));
	sample->task = &thread->task;
	sample->frames = processes->locator.frames;
	return tally_sample(processes->tally, sample);
}

void processes_sweep(struct processes *processes, int64_t now_ns)
{
	if (now_ns - processes->swept_ns < OP_NS_PER_SECOND / 2)
		return;
	processes->swept_ns = now_ns;
	process_table_sweep(&processes->table, now_ns);
	image_set_sweep(&processes->locator.images);
}
