// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/process/tracker.h"

#include "daemon/process/resync.h"
#include "daemon/system/cgroups.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"

/* A little less than the longest pause between two readings of the rings. */
#define COMPARISON_INTERVAL_NS (90 * OP_NS_PER_MS)
/* What can be saved up for comparisons, in samples. */
#define MOST_COMPARISON_CREDIT 1024
#define SWEEP_INTERVAL_NS (OP_NS_PER_SECOND / 2)
#define ROOT_CGROUP 1
/* No record tells that a process has changed its user, so it is asked about again this often. */
#define USER_INTERVAL_NS (OP_NS_PER_SECOND / 2)
/* How far a table may outgrow twice what the host last showed, before the host is asked again. */
#define SPARE_THREADS 1024
#define SPARE_CGROUPS 1024

void tracker_init(struct tracker *tracker)
{
	const struct source_target *target = &tracker->source->target;

	process_table_init(&tracker->table);
	tracker->questions = OP_TABLE_INIT_SET(struct question_key);
	tracker->verdicts = OP_TABLE_INIT_KEYED(struct verdict, tgid);
	tracker->cgroups = OP_TABLE_INIT_KEYED(struct cgroup, id);
	tracker->comparison_credit = MOST_COMPARISON_CREDIT;
	tracker->awaited_command = target->kind == TARGET_COMMAND ? *target->pids : 0;
}

static void forget_cgroups(struct tracker *tracker)
{
	op_table_deinit(&tracker->cgroups);
	op_arena_deinit(&tracker->cgroup_paths);
	tracker->cgroups_listed_ns = 0;
}

void tracker_deinit(struct tracker *tracker)
{
	process_table_deinit(&tracker->table);
	op_table_deinit(&tracker->questions);
	op_table_deinit(&tracker->verdicts);
	op_vector_deinit(&tracker->described_space.mappings);
	forget_cgroups(tracker);
}

bool tracker_is_member(const struct tracker *tracker, struct sample_id id)
{
	return !tracker->source->sees_other_programs ||
	       process_table_process(&tracker->table, id.tgid);
}

/* Whether the host's answer, which is of a later moment, has told of this record's news. */
static bool is_known_already(const struct tracker *tracker, struct sample_id id)
{
	const struct process *process = process_table_process(&tracker->table, id.tgid);

	return process && id.time_ns < process->scanned_ns;
}

bool tracker_has_missed(const struct tracker *tracker, const struct process *process)
{
	return OP_MAX(process->birth_ns, process->scanned_ns) < tracker->gap_end_ns;
}

static bool needs_resync(const struct tracker *tracker, const struct process *process)
{
	return process->needs_resync || tracker_has_missed(tracker, process);
}

/* Asks the host about a thread, or a process, whose beginning we did not hear of. */
static struct op_error *find_thread(struct tracker *tracker, struct sample_id id,
				    struct thread **thread)
{
	struct process *process = process_table_process(&tracker->table, id.tgid);

	if (!process)
		return tracker_ask(
			tracker,
			id.time_ns < tracker->gap_end_ns ? QUESTION_RESYNC : QUESTION_PROCESS, id);
	resync_advance(process, id.time_ns);
	*thread = process_table_thread(&tracker->table, id.tid);
	if (*thread && (*thread)->process == process)
		return NULL;
	if (id.tid && id.tid != OP_NONE)
		return tracker_ask(tracker, QUESTION_THREAD, id);
	/* A thread that is about to be freed has no number any more. */
	OP_TRY(process_table_add_thread(&tracker->table, process, id.tid, "", thread));
	(*thread)->exit_ns = id.time_ns;
	return NULL;
}

static struct op_error *take_fork(struct tracker *tracker, struct sample_id parent,
				  struct sample_id child)
{
	struct thread *creator, *thread;

	if (is_known_already(tracker, child) || child.tid == parent.tid)
		return NULL;
	OP_TRY(find_thread(tracker, parent, &creator));

	const struct process *original = creator->process;

	if (child.tgid == parent.tgid)
		return process_table_add_thread(&tracker->table, creator->process, child.tid,
						creator->name, &thread);
	OP_TRY(process_table_add_process(&tracker->table, child, creator->name, &thread));

	struct process *process = thread->process;

	process->parent_tgid = parent.tgid;
	process->is_forked = true;
	process->needs_resync = original->is_resyncing || needs_resync(tracker, original);
	process->reuses_addresses = original->reuses_addresses;
	process->scanned_mappings = original->scanned_mappings;
	process->is_unsettled = true;
	image_assign(&process->application, original->application);
	return address_space_copy(&original->space, &process->space);
}

/* A process of another program has been given the number of a member that has ended. */
static void take_foreign_fork(struct tracker *tracker, struct sample_id child)
{
	struct process *process = process_table_process(&tracker->table, child.tgid);

	if (process && !is_known_already(tracker, child))
		process_table_retire(&tracker->table, process);
}

static struct op_error *take_name(struct tracker *tracker, const struct record *record)
{
	struct sample_id id = record->id;
	const struct process *former = process_table_process(&tracker->table, id.tgid);
	uint32_t parent_tgid = former ? former->parent_tgid : 0;
	struct thread *thread;

	if (is_known_already(tracker, id))
		return NULL;
	if (!record->name.is_exec) {
		OP_TRY(find_thread(tracker, id, &thread));
		thread_rename(thread, record->name.text);
		return NULL;
	}
	OP_TRY(process_table_add_process(&tracker->table, id, record->name.text, &thread));
	thread->process->parent_tgid = parent_tgid;
	thread->process->awaits_program = true;
	return NULL;
}

static struct op_error *take_mapping(struct tracker *tracker, const struct record *record)
{
	const struct mapped_file *file = &record->mapping.file;
	struct sample_id id = record->id;
	struct thread *thread;
	struct image *image;

	OP_TRY(find_thread(tracker, id, &thread));

	struct process *process = thread->process;

	if (process->is_resyncing)
		return resync_map(process, file);
	if (is_known_already(tracker, id))
		return NULL;
	if (resync_is_overgrown(process))
		return tracker_ask(tracker, QUESTION_RESYNC, id);
	if (process->awaits_program)
		thread->exit_ns = 0;

	const struct mapping *former = address_space_find(&process->space, file->start);

	process->mapped_ns = id.time_ns;
	process->reuses_addresses |= former && former->inode && former->inode != file->inode;
	OP_TRY(process_map(process, &tracker->table, tracker->images, file, &image));
	if (record->mapping.is_program && !process->awaits_program)
		image_assign(&process->application, image);
	if (image->kind != OP_IMAGE_FILE ||
	    (!process->awaits_program &&
	     (process->application || op_text_after(file->path, "/memfd:"))))
		return NULL;
	/* The samples of the kernel's work on the exec so far were for this program. */
	if (process->application)
		image_assign(&process->application->replacement, image);
	image_assign(&process->application, image);
	process->awaits_program = false;
	return NULL;
}

/*
 * The kernel also announces an exit when it takes a process's own events away, in the exec of a
 * setuid or unreadable program. That shows as an exit before the program's first mapping.
 */
static struct op_error *take_exit(struct tracker *tracker, struct sample_id id)
{
	struct thread *thread = process_table_thread(&tracker->table, id.tid);

	if (!thread)
		return NULL;
	thread->exit_ns = id.time_ns;
	thread->saw_exit = true;
	/* Before the end of a gap, the mappings may just have been lost. */
	if (!thread->process->awaits_program || !tracker->source->follows_tasks ||
	    thread->process->birth_ns < tracker->gap_end_ns)
		return NULL;
	return record_put_note(
		tracker->sink,
		"%s and its children are left out, since the kernel lets no one follow a setuid or unreadable program; to include them, use 'sudo operf --system-wide'",
		thread->name);
}

struct op_error *tracker_add_cgroup(struct tracker *tracker, uint64_t id, const char *path)
{
	if (op_table_find(&tracker->cgroups, &id))
		return NULL;

	const char *copy = op_arena_strdup(&tracker->cgroup_paths, path);
	struct cgroup *cgroup = copy ? op_table_insert(&tracker->cgroups, &id, NULL) : NULL;

	if (!cgroup)
		return op_error_no_memory();
	cgroup->path = copy;
	return NULL;
}

static void take_gap(struct tracker *tracker, const struct record *record)
{
	struct process *process;

	for (size_t i = 0; (process = process_table_at(&tracker->table, i)); i++) {
		if (!tracker_has_missed(tracker, process) ||
		    record->id.time_ns < process->followed_ns)
			process->followed_ns = record->id.time_ns;
		/* A resync may have shown a later program than the one whose birth it kept. */
		if (record->id.time_ns < process->running_since_ns)
			process_renew(process, process->scanned_ns, false);
	}
	tracker->gap_end_ns = OP_MAX(tracker->gap_end_ns, record->gap.end_ns);
	op_table_deinit(&tracker->verdicts);
}

/* Whether a process that is no member is the target user's, by an answer at most `age_ns` old. */
static struct op_error *check_user(struct tracker *tracker, struct sample_id id, int64_t age_ns,
				   bool *is_users)
{
	const struct verdict *verdict = op_table_find(&tracker->verdicts, &id.tgid);

	*is_users = false;
	if (!tracker->source->target.has_user || !id.tgid || id.tgid == OP_NONE)
		return NULL;
	if (!verdict || id.time_ns - verdict->read_ns > age_ns)
		return tracker_ask(tracker, QUESTION_USER, id);
	*is_users = verdict->is_member;
	return NULL;
}

/* A running process of the target user's becomes a member by being read from the host. */
static struct op_error *admit_by_user(struct tracker *tracker, struct sample_id id)
{
	bool is_users;

	OP_TRY(check_user(tracker, id, USER_INTERVAL_NS, &is_users));
	return is_users ? tracker_ask(tracker, QUESTION_RESYNC, id) : NULL;
}

static bool is_birth(const struct record *record)
{
	return record->kind == RECORD_FORK ? record->id.tgid != record->parent.tgid :
					     record->kind == RECORD_NAME && record->name.is_exec;
}

struct op_error *tracker_take(struct tracker *tracker, const struct record *record, bool *is_member)
{
	struct sample_id id = record->id;
	const struct cgroup *cgroup;

	/* The host's answer was of this program, and not of the one whose birth the resync kept. */
	if (is_birth(record) && is_known_already(tracker, id))
		process_renew(process_table_process(&tracker->table, id.tgid), id.time_ns, true);
	*is_member = true;
	switch (record->kind) {
	case RECORD_CGROUP:
		cgroup = op_table_find(&tracker->cgroups, &record->cgroup.id);
		*is_member = cgroup && cgroup->is_sampled;
		return tracker_add_cgroup(tracker, record->cgroup.id, record->cgroup.path);
	case RECORD_GAP:
		if (record->gap.has_lost_sideband)
			take_gap(tracker, record);
		return NULL;
	case RECORD_FORK:
		*is_member = tracker_is_member(tracker, record->parent);
		if (*is_member)
			return take_fork(tracker, record->parent, id);
		OP_TRY(admit_by_user(tracker, record->parent));
		take_foreign_fork(tracker, id);
		return NULL;
	case RECORD_NAME:
		if (record->name.is_exec && id.tgid && id.tgid == tracker->awaited_command)
			tracker->awaited_command = 0;
		else
			*is_member = tracker_is_member(tracker, id);
		if (!*is_member && record->name.is_exec)
			OP_TRY(check_user(tracker, id, 0, is_member));
		return *is_member ? take_name(tracker, record) : NULL;
	case RECORD_MAPPING:
		*is_member = tracker_is_member(tracker, id);
		return *is_member ? take_mapping(tracker, record) : NULL;
	default:
		*is_member = tracker_is_member(tracker, id);
		return *is_member ? take_exit(tracker, id) : NULL;
	}
}

static bool is_comparison_due(const struct tracker *tracker, const struct thread *thread,
			      int64_t time_ns)
{
	const struct process *process = thread->process;

	if (tracker->source->kind != SOURCE_OF_PERF_EVENT || tracker->comparison_credit < 0 ||
	    thread->exit_ns || !process->space.mappings.count || time_ns < process->scanned_ns ||
	    time_ns <= process->compared_ns)
		return false;
	/* Code that is moved has mostly just been mapped, so the intervals start short then. */
	return op_clock_ns(CLOCK_MONOTONIC) - process->compared_ns >=
	       OP_MIN(COMPARISON_INTERVAL_NS, process->compared_ns - process->mapped_ns);
}

/* No record tells of mremap, so a busy process is compared with /proc before its samples count. */
static struct op_error *look_for_moved_code(struct tracker *tracker, const struct thread *thread,
					    struct sample_id id)
{
	struct process *process = thread->process;

	if (!process->is_comparing) {
		if (process->superseded || !is_comparison_due(tracker, thread, id.time_ns))
			return NULL;
		process->is_comparing = true;
		tracker->comparison_credit -= resync_comparison_cost(process);
	}
	if (!process->shown.size)
		return tracker_ask(tracker, QUESTION_MAPPINGS, id);

	OP_SCOPED(record_reader_deinit)
	struct record_reader items = { .bytes = op_cursor_over(process->shown.bytes,
							       process->shown.size, false) };

	for (struct record item; !process->needs_resync && record_read(&items, &item);) {
		if (resync_is_as_recorded(process, &item.mapping.file))
			continue;
		/* The mapping's record may still be in a ring. */
		if (tracker->source_ns < process->compared_ns) {
			tracker->wants_records = true;
			return job_pending();
		}
		process->needs_resync = !tracker->is_announced(tracker->sink.state, process->tgid,
							       &item.mapping.file);
	}
	op_buffer_deinit(&process->shown);
	process->is_comparing = false;
	return NULL;
}

static struct op_error *find_sampled_thread(struct tracker *tracker, struct sample_id id,
					    struct thread **thread)
{
	*thread = process_table_thread(&tracker->table, id.tid);

	/* A thread that has exited may still belong to the process's former program. */
	const struct process *known = *thread ? (*thread)->process : NULL;

	if (!known || known->tgid != id.tgid || known->is_resyncing ||
	    (known->superseded && needs_resync(tracker, known)))
		OP_TRY(find_thread(tracker, id, thread));

	struct process *process = (*thread)->process;

	OP_TRY(process_settle(process, tracker->images));
	if (!needs_resync(tracker, process))
		OP_TRY(look_for_moved_code(tracker, *thread, id));
	return needs_resync(tracker, process) ? tracker_ask(tracker, QUESTION_RESYNC, id) : NULL;
}

/* A member whose fork may have been lost is known by its ancestors, and then becomes known. */
static struct op_error *check_membership(struct tracker *tracker, struct sample_id id,
					 bool *is_member)
{
	*is_member = tracker_is_member(tracker, id);
	if (!*is_member && tracker->source->target.has_user)
		return admit_by_user(tracker, id);
	if (*is_member || !tracker->gap_end_ns)
		return NULL;

	const struct verdict *verdict = op_table_find(&tracker->verdicts, &id.tgid);

	if (verdict && !verdict->is_member)
		return NULL;
	return tracker_ask(tracker, verdict ? QUESTION_RESYNC : QUESTION_ANCESTORS, id);
}

/* The path is empty for a cgroup that has gone unseen. */
static struct op_error *find_cgroup(struct tracker *tracker, const struct record *record,
				    const char **path)
{
	uint64_t id = record->sample.cgroup_id;
	struct cgroup *cgroup = id > ROOT_CGROUP ? op_table_find(&tracker->cgroups, &id) : NULL;

	*path = cgroup ? cgroup->path : id == ROOT_CGROUP ? "/" : "";
	if (cgroup && !cgroup->is_sampled) {
		cgroup->is_sampled = true;
		return record_put(tracker->sink, &(struct record){ RECORD_CGROUP, record->id,
								   .cgroup = { id, *path } });
	}
	if (cgroup || id <= ROOT_CGROUP)
		return NULL;
	return tracker->cgroups_listed_ns < record->id.time_ns ?
		       tracker_ask(tracker, QUESTION_CGROUPS, record->id) :
		       tracker_add_cgroup(tracker, id, "");
}

static struct op_error *describe_space(struct tracker *tracker, const struct record *record)
{
	tracker->described_space.mappings.count = 0;
	for (size_t i = 0; i < record->sample.code_count; i++) {
		const struct record_code_range *code = &record->sample.code[i];
		struct mapping mapping = { code->start, code->end, .offset = code->first.address };

		OP_TRY(images_of_frame(tracker->images, &code->first, record->id, &mapping.image));
		OP_TRY(op_vector_push(&tracker->described_space.mappings, mapping));
	}
	return NULL;
}

/* The module's samples bring their task with them. */
static struct op_error *take_described_task(struct tracker *tracker, const struct record *record,
					    struct task *task)
{
	const struct record_sample *sample = &record->sample;

	task->name = sample->thread_name;
	task->cgroup = sample->cgroup;
	task->space = &tracker->described_space;
	OP_TRY(describe_space(tracker, record));
	if (sample->application != RECORD_NO_FILE)
		return images_file(tracker->images, sample->application, &task->application);
	if (task->tgid)
		return images_kernel(tracker->images, &task->application);
	return images_label(tracker->images, OP_IMAGE_UNKNOWN, IDLE_LABEL, &task->application);
}

struct op_error *tracker_find_task(struct tracker *tracker, const struct record *record,
				   struct task *task)
{
	const char *wanted_cgroup = tracker->source->target.cgroup;
	struct sample_id id = record->id;
	struct thread *thread;
	bool is_member;

	*task = (struct task){ .tgid = id.tgid, .tid = id.tid };
	if (record->sample.flags & SAMPLE_DESCRIBES_TASK)
		return take_described_task(tracker, record, task);
	OP_TRY(check_membership(tracker, id, &is_member));
	if (!is_member)
		return NULL;
	if (wanted_cgroup) {
		OP_TRY(find_cgroup(tracker, record, &task->cgroup));
		if (!cgroups_contain(wanted_cgroup, task->cgroup))
			return NULL;
	}
	OP_TRY(find_sampled_thread(tracker, id, &thread));
	/* A thread that has exited leaves its CPU for good, which is no wait. */
	if (thread->exit_ns && (record->sample.flags & SAMPLE_BEGINS_WAIT))
		return NULL;
	OP_TRY(find_cgroup(tracker, record, &task->cgroup));

	struct process *process = thread->process;

	tracker->comparison_credit += tracker->comparison_credit < MOST_COMPARISON_CREDIT;
	/* A placeholder, for a program that is not known, or not yet. */
	if (!process->application)
		OP_TRY(image_create(OP_IMAGE_UNKNOWN,
				    id.tgid ? UNKNOWN_LABEL : tracker->images->host->idle_label,
				    &process->application));
	task->name = thread->name;
	task->space = &process->space;
	task->is_exiting = thread->exit_ns && thread->saw_exit;
	task->is_forked = process->is_forked;
	task->birth_ns = process->birth_ns;
	task->application = process->application;
	return NULL;
}

/* A thread whose exit was lost would otherwise stay for good, with its process and its images. */
static struct op_error *look_for_lost_exits(struct tracker *tracker, int64_t time_ns)
{
	const struct thread *thread;
	size_t alive = 0;

	/* While the records lag behind, a thread that has gone may still have some to come. */
	if (!tracker->images->host->ops->answer || tracker->source_ns - time_ns > OP_NS_PER_SECOND)
		return NULL;
	for (size_t i = 0; (thread = process_table_thread_at(&tracker->table, i)); i++)
		alive += !thread->exit_ns;
	if (alive <= 2 * tracker->checked_threads + SPARE_THREADS)
		return NULL;
	tracker->checked_threads = alive;
	for (size_t i = 0; (thread = process_table_thread_at(&tracker->table, i)); i++) {
		struct sample_id id = { thread->process->tgid, thread->tid, time_ns };
		struct op_error *error =
			thread->exit_ns ? NULL : tracker_ask(tracker, QUESTION_GONE, id);

		if (!job_is_pending(error))
			OP_TRY(error);
	}
	return NULL;
}

struct op_error *tracker_sweep(struct tracker *tracker, int64_t time_ns)
{
	struct process *process;

	if (time_ns - tracker->swept_ns < SWEEP_INTERVAL_NS)
		return NULL;
	tracker->swept_ns = time_ns;
	process_table_sweep(&tracker->table, time_ns);
	/* Otherwise a process that is never sampled would keep a placeholder for each mapping. */
	for (size_t i = 0; (process = process_table_at(&tracker->table, i)); i++) {
		struct op_error *error = process_settle(process, tracker->images);

		if (error && !job_is_pending(error))
			return error;
	}
	OP_TRY(look_for_lost_exits(tracker, time_ns));
	/* Once most of the cgroups have gone, a live host is asked for the others again. */
	if (tracker->cgroups.count > 2 * tracker->listed_cgroups + SPARE_CGROUPS &&
	    tracker->images->host->ops->answer)
		forget_cgroups(tracker);
	return images_sweep(tracker->images);
}
