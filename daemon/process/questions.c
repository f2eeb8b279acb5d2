// SPDX-License-Identifier: GPL-2.0-or-later
/* The tracker's questions to the host, and what it makes of the answers. */
#include "daemon/process/resync.h"
#include "daemon/process/tracker.h"
#include "libop/store/notes.h"

#define MOST_VERDICTS 4096
/* Twice as many as the kernel lets a process have by default. */
#define MOST_UNCHECKED_MAPPINGS 131072

struct question_job {
	struct job job;
	struct tracker *tracker;
	struct question_key key;
	struct record answer;
	struct op_buffer items;
};

static void question_run(struct job *job)
{
	struct question_job *asked = (struct question_job *)job;
	struct host *host = asked->tracker->images->host;
	struct record_answer *answer = &asked->answer.answer;

	if (host->ops->answer)
		answer->read_ns =
			host->ops->answer(host, answer->question, asked->answer.id, &asked->items);
	answer->items = asked->items.bytes;
	answer->size = asked->items.size;
}

static struct op_error *question_finish(struct job *job)
{
	struct question_job *asked = (struct question_job *)job;
	struct tracker *tracker = asked->tracker;

	op_table_remove(&tracker->questions, op_table_find(&tracker->questions, &asked->key));
	OP_TRY(op_buffer_check(&asked->items));
	return record_put(tracker->sink, &asked->answer);
}

static void question_deinit(struct job *job)
{
	op_buffer_deinit(&((struct question_job *)job)->items);
}

/* The parentheses keep out the macro that Clang's analyser gets for this name. */
struct op_error *(tracker_ask)(struct tracker *tracker, enum question question, struct sample_id id)
{
	static const struct job_ops ops = { sizeof(struct question_job), question_run,
					    question_finish, question_deinit };
	bool is_of_thread = question == QUESTION_THREAD || question == QUESTION_BLOCKED ||
			    question == QUESTION_GONE;
	struct question_key key = { question, question == QUESTION_CGROUPS ? 0 :
					      is_of_thread		   ? id.tid :
									     id.tgid };
	struct question_job asked = { .tracker = tracker,
				      .key = key,
				      .answer = { RECORD_ANSWER, id,
						  .answer.question = question } };
	bool is_new;

	if (!op_table_insert(&tracker->questions, &key, &is_new))
		return op_error_no_memory();
	if (is_new)
		OP_TRY(jobs_submit(tracker->images->jobs, JOBS_QUESTIONS, &ops, &asked));
	return job_pending();
}

static struct op_error *take_process_item(struct tracker *tracker, struct process *process,
					  const struct record *item)
{
	const struct mapped_file *file = &item->mapping.file;
	struct thread *thread;
	struct image *image;

	if (item->kind == RECORD_NAME) {
		if (item->name.is_kernel_thread)
			image_assign(&process->application, tracker->images->kernel);
		return process_table_add_thread(&tracker->table, process, item->id.tid,
						item->name.text, &thread);
	}
	if (item->kind != RECORD_MAPPING)
		return NULL;
	/* A resync knows the program's mappings by their image, so they share one placeholder. */
	if (item->mapping.is_program && process->application)
		return address_space_map(&process->space,
					 (struct mapping){ file->start, file->end, file->offset,
							   process->application, file->device,
							   file->inode });
	OP_TRY(process_map(process, &tracker->table, tracker->images, file, &image));
	if (item->mapping.is_program)
		image_assign(&process->application, image);
	return NULL;
}

/* An exec ends all threads but the leader, so the program is at least as old as any other thread.
 */
static int64_t running_since(const struct record *record, struct op_cursor items)
{
	OP_SCOPED(record_reader_deinit) struct record_reader reader = { .bytes = items };
	int64_t since_ns = record->answer.read_ns;

	for (struct record item; record_read(&reader, &item);)
		if (item.kind == RECORD_NAME && item.id.tid != record->id.tgid && item.id.time_ns)
			since_ns = OP_MIN(since_ns, item.id.time_ns);
	return since_ns;
}

/* Takes a running process's state from the answer. Its earlier records are then ignored. */
static struct op_error *add_running(struct tracker *tracker, const struct record *record,
				    struct record_reader *items, struct process **result)
{
	struct sample_id leader = { record->id.tgid, record->id.tgid, record->answer.read_ns };
	const struct process *former = process_table_process(&tracker->table, leader.tgid);
	int64_t since_ns = running_since(record, items->bytes);
	bool is_same =
		former && (!tracker_has_missed(tracker, former) || since_ns < former->followed_ns);
	int64_t birth_ns = is_same ? former->birth_ns : leader.time_ns;
	bool saw_birth = is_same && former->saw_birth;
	struct thread *thread;

	OP_TRY(process_table_add_process(&tracker->table, leader, "", &thread));

	struct process *process = *result = thread->process;

	/* Its generated code is known by its birth. */
	process->birth_ns = birth_ns;
	process->saw_birth = saw_birth;
	process->scanned_ns = leader.time_ns;
	process->running_since_ns = since_ns;
	process->is_unsettled = true;
	for (struct record item; record_read(items, &item);)
		OP_TRY(take_process_item(tracker, process, &item));
	process->scanned_mappings = process->space.mappings.count;
	return NULL;
}

static struct op_error *take_process(struct tracker *tracker, const struct record *record,
				     struct record_reader *items)
{
	struct process *process;
	struct thread *thread;

	if (record->answer.size)
		return add_running(tracker, record, items, &process);
	/* A question without a time was asked at the start, and no record waits for its answer. */
	if (!record->id.time_ns && tracker->images->host->ops->answer)
		return NULL;
	return process_table_add_process(&tracker->table, record->id, "", &thread);
}

static struct op_error *resync(struct tracker *tracker, const struct record *record,
			       struct record_reader *items)
{
	struct sample_id id = record->id;
	struct process *process = process_table_process(&tracker->table, id.tgid);
	OP_SCOPED(resync_belief_deinit) struct resync_belief belief = resync_take_belief(process);
	struct verdict *verdict = op_table_find(&tracker->verdicts, &id.tgid);
	bool may_be_another = !process || tracker_has_missed(tracker, process);
	struct thread *thread;

	if (verdict)
		op_table_remove(&tracker->verdicts, verdict);
	if (record->answer.size) {
		/* Threads that the answer lacks stay with it, and must be sought in the new one. */
		if (process)
			process->needs_resync = true;
		OP_TRY(add_running(tracker, record, items, &process));
		return resync_begin(process, &belief);
	}
	/* The process has gone, so nothing can confirm what it ran. */
	if (!process) {
		OP_TRY(process_table_add_process(&tracker->table, id, "", &thread));
		thread->exit_ns = id.time_ns;
		process = thread->process;
	}
	process->scanned_ns = OP_MAX(record->answer.read_ns, tracker->gap_end_ns);
	process->needs_resync = false;
	process->scanned_mappings = 0;
	if (may_be_another)
		process_renew(process, process->scanned_ns, false);
	return NULL;
}

/* Mappings come first. A process that has closed its /proc to us still shows its threads. */
static bool shows_mappings(struct op_cursor items)
{
	OP_SCOPED(record_reader_deinit) struct record_reader reader = { .bytes = items };
	struct record first;

	return record_read(&reader, &first) && first.kind == RECORD_MAPPING;
}

/* Mappings that were only too many are still right, so they stay if the host has none to show. */
static struct op_error *take_resync(struct tracker *tracker, const struct record *record,
				    struct record_reader *items)
{
	struct process *process = process_table_process(&tracker->table, record->id.tgid);

	if (!process || !resync_is_overgrown(process) || process->needs_resync ||
	    tracker_has_missed(tracker, process) || shows_mappings(items->bytes))
		return resync(tracker, record, items);
	if (process->space.mappings.count <= MOST_UNCHECKED_MAPPINGS) {
		process->scanned_mappings = process->space.mappings.count;
		return NULL;
	}
	OP_TRY(resync(tracker, record, items));
	return record_put_note(tracker->sink, OP_NOTE_LOST_TRACK
			       " without their /proc, so some of their samples are unknown");
}

static struct op_error *take_thread(struct tracker *tracker, struct sample_id id,
				    struct record_reader *items)
{
	struct process *process = process_table_process(&tracker->table, id.tgid);
	struct record item;
	bool is_alive = record_read(items, &item) && item.kind == RECORD_NAME;
	struct thread *thread;

	if (!process)
		return NULL;
	OP_TRY(process_table_add_thread(&tracker->table, process, id.tid,
					is_alive ? item.name.text : "", &thread));
	thread->exit_ns = is_alive ? 0 : id.time_ns;
	return NULL;
}

static void take_gone(struct tracker *tracker, const struct record *record)
{
	struct thread *thread = process_table_thread(&tracker->table, record->id.tid);

	if (!record->answer.size || !thread || thread->process->tgid != record->id.tgid)
		return;
	tracker->checked_threads -= tracker->checked_threads > 0;
	if (!thread->exit_ns)
		thread->exit_ns = record->answer.read_ns;
}

/* The comparison itself has to wait until the records have reached the time of the answer. */
static struct op_error *take_mappings(struct tracker *tracker, const struct record *record)
{
	struct process *process = process_table_process(&tracker->table, record->id.tgid);

	if (!process || !process->is_comparing)
		return NULL;
	process->compared_ns = record->answer.read_ns;
	if (record->answer.size)
		op_buffer_append(&process->shown, record->answer.items, record->answer.size);
	else
		process->is_comparing = false;
	return op_buffer_check(&process->shown);
}

/* NULL means no memory. */
static struct verdict *add_verdict(struct tracker *tracker, uint32_t tgid)
{
	if (tracker->verdicts.count == MOST_VERDICTS)
		op_table_deinit(&tracker->verdicts);
	return op_table_insert(&tracker->verdicts, &tgid, NULL);
}

static struct op_error *take_user(struct tracker *tracker, const struct record *record,
				  struct op_cursor answer)
{
	struct verdict *verdict = add_verdict(tracker, record->id.tgid);

	if (!verdict)
		return op_error_no_memory();
	verdict->is_member = op_cursor_left(&answer) &&
			     op_cursor_varint(&answer) == tracker->source->target.user;
	verdict->read_ns = OP_MAX(record->answer.read_ns, record->id.time_ns);
	return NULL;
}

static struct op_error *take_ancestors(struct tracker *tracker, uint32_t tgid,
				       struct record_reader *items)
{
	struct verdict *verdict = add_verdict(tracker, tgid);

	if (!verdict)
		return op_error_no_memory();
	verdict->is_member = tgid && tgid == tracker->awaited_command;
	for (struct record item; record_read(items, &item) && item.kind == RECORD_FORK;)
		verdict->is_member |= item.parent.tgid == tracker->awaited_command ||
				      process_table_process(&tracker->table, item.parent.tgid);
	return NULL;
}

static struct op_error *take_cgroups(struct tracker *tracker, const struct record *record,
				     struct record_reader *items)
{
	tracker->listed_cgroups = 0;
	tracker->cgroups_listed_ns = OP_MAX(record->answer.read_ns, record->id.time_ns);
	for (struct record item; record_read(items, &item) && item.kind == RECORD_CGROUP;) {
		tracker->listed_cgroups++;
		OP_TRY(tracker_add_cgroup(tracker, item.cgroup.id, item.cgroup.path));
	}
	return NULL;
}

struct op_error *tracker_take_answer(struct tracker *tracker, const struct record *record)
{
	OP_SCOPED(record_reader_deinit)
	struct record_reader items = { .bytes = op_cursor_over(record->answer.items,
							       record->answer.size, false) };

	switch (record->answer.question) {
	case QUESTION_PROCESS:
		return take_process(tracker, record, &items);
	case QUESTION_RESYNC:
		return take_resync(tracker, record, &items);
	case QUESTION_MAPPINGS:
		return take_mappings(tracker, record);
	case QUESTION_THREAD:
		return take_thread(tracker, record->id, &items);
	case QUESTION_ANCESTORS:
		return take_ancestors(tracker, record->id.tgid, &items);
	case QUESTION_CGROUPS:
		return take_cgroups(tracker, record, &items);
	case QUESTION_USER:
		return take_user(tracker, record, items.bytes);
	case QUESTION_GONE:
		take_gone(tracker, record);
		return NULL;
	default:
		return NULL;
	}
}
