// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/file/perf_tasks.h"

#include <limits.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "daemon/source/perf/convert.h"
#include "daemon/system/procfs.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define KTHREADD 2

/* A process that has been given a name, and has neither mapped nor run user code since. */
struct unmapped {
	uint32_t tgid;
	enum {
		/* It has had no mapping at all. */
		MAY_BE_KERNEL_THREAD,
		IS_KERNEL_THREAD,
		/* A program's mapping would show that the new name was an exec's. */
		MAY_BE_IN_EXEC,
		/* perf's command, which is sampled from a moment before its exec renames it. */
		IS_COMMAND,
	} state;
	char name[THREAD_NAME_SIZE];
};

void perf_tasks_init(struct perf_tasks *tasks)
{
	tasks->files = OP_TABLE_INIT_KEYED(struct perf_mapped_file, key);
	tasks->unmapped = OP_TABLE_INIT_KEYED(struct unmapped, tgid);
	op_vector_for_each(event, &tasks->header->events) {
		tasks->marks_execs |= event->attr.comm_exec;
		tasks->has_command |= event->attr.enable_on_exec;
	}
}

void perf_tasks_deinit(struct perf_tasks *tasks)
{
	op_table_deinit(&tasks->files);
	op_table_deinit(&tasks->unmapped);
}

static struct op_error *remember(struct perf_tasks *tasks, struct unmapped process,
				 const char *name)
{
	struct unmapped *entry = op_table_insert(&tasks->unmapped, &process.tgid, NULL);

	if (!entry)
		return op_error_no_memory();
	*entry = process;
	if (name)
		snprintf(entry->name, sizeof(entry->name), "%s", name);
	return NULL;
}

static void forget(struct perf_tasks *tasks, uint32_t tgid)
{
	struct unmapped *entry = op_table_find(&tasks->unmapped, &tgid);

	if (entry)
		op_table_remove(&tasks->unmapped, entry);
}

/* perf's own records have no time. */
static bool is_made_by_perf(const struct perf_tasks *tasks, const struct op_perf_record *decoded)
{
	return (tasks->start_ns && !decoded->time_ns) ||
	       (decoded->header.type == PERF_RECORD_FORK &&
		decoded->header.misc & PERF_RECORD_MISC_FORK_EXEC);
}

static struct op_error *number_file(struct perf_tasks *tasks, const struct op_perf_mapping *mapping,
				    uint64_t *key)
{
	struct perf_mapped_file file = { .device = makedev(mapping->major, mapping->minor),
					 .inode = mapping->inode,
					 .generation = mapping->generation,
					 .build_id = mapping->build_id };

	/* 'perf inject --jit' gives all its files this generation, whatever they have. */
	if (file.generation == 1)
		file.generation = 0;
	if (!file.build_id.size)
		file.build_id = op_perf_header_build_id(tasks->header, mapping->path);

	const uint64_t parts[] = { op_hash_bytes(mapping->path, strlen(mapping->path)), file.device,
				   file.inode, file.generation,
				   op_hash_bytes(&file.build_id, sizeof(file.build_id)) };

	*key = file.key = op_hash_bytes(parts, sizeof(parts)) | 1;

	struct perf_mapped_file *entry = op_table_insert(&tasks->files, key, NULL);

	if (!entry)
		return op_error_no_memory();
	*entry = file;
	return NULL;
}

static bool could_be_program(const char *path)
{
	return *path == '/' && path[1] != '/' && !op_text_after(path, "/dev/") &&
	       !strstr(op_file_base_name(path), ".so");
}

static struct op_error *put_mapping(struct perf_tasks *tasks, struct record_sink sink,
				    const struct op_perf_mapping *mapping, struct sample_id id,
				    bool was_running)
{
	const struct unmapped *process = op_table_find(&tasks->unmapped, &id.tgid);
	char path[PATH_MAX];
	struct mapped_file file = { .start = mapping->start,
				    .end = mapping->start + mapping->size,
				    .offset = mapping->offset,
				    .path = path,
				    .mapped_ns = OP_MAX(id.time_ns, tasks->start_ns) +
						 tasks->wall_offset_ns };

	if (file.end <= file.start)
		return NULL;
	snprintf(path, sizeof(path), "%s", mapping->path);
	broker_trim_deleted_mark(path);

	bool may_be_program = could_be_program(path);
	struct record record = { RECORD_MAPPING, id, .mapping.file = file };

	/* A program that renames itself may load a library next, but never another program. */
	if (process && process->state == MAY_BE_IN_EXEC && may_be_program)
		OP_TRY(record_put(sink, &(struct record){ RECORD_NAME, id,
							  .name = { process->name, true } }));
	/* perf lists a running process's mappings by address, and libraries can come first. */
	record.mapping.is_program = was_running && may_be_program && tasks->last_listed != id.tgid;
	if (record.mapping.is_program)
		tasks->last_listed = id.tgid;
	forget(tasks, id.tgid);
	tasks->address_bits |= UINT64_MAX >> __builtin_clzll((file.end - 1) | 1);
	OP_TRY(number_file(tasks, mapping, &record.mapping.file.inode));
	return record_put(sink, &record);
}

static struct op_error *put_first_name(struct perf_tasks *tasks, struct record_sink sink,
				       struct record record)
{
	struct sample_id id = record.id;
	struct unmapped process = { id.tgid, .state = tasks->has_command ? IS_COMMAND :
									   MAY_BE_KERNEL_THREAD };

	if (id.tid != id.tgid)
		OP_TRY(record_put(sink, &(struct record){ RECORD_FORK, id,
							  .parent = { id.tgid, id.tgid, 0 } }));
	else
		OP_TRY(remember(tasks, process, record.name.text));
	record.name.is_exec = tasks->has_command && id.tid == id.tgid;
	return record_put(sink, &record);
}

static struct op_error *put_name(struct perf_tasks *tasks, struct record_sink sink,
				 struct record record)
{
	const struct unmapped *known = op_table_find(&tasks->unmapped, &record.id.tgid);
	struct unmapped process = { record.id.tgid, .state = MAY_BE_IN_EXEC };

	if (record.id.tid != record.id.tgid)
		return record_put(sink, &record);
	if (known && known->state == IS_COMMAND)
		record.name.is_exec = false;
	else if (record.name.is_exec)
		forget(tasks, process.tgid);
	else if (known || !tasks->marks_execs)
		OP_TRY(remember(tasks, tasks->marks_execs && known ? *known : process,
				record.name.text));
	return record_put(sink, &record);
}

static struct op_error *put_fork(struct perf_tasks *tasks, struct record_sink sink,
				 const struct record *record)
{
	const struct unmapped *parent = op_table_find(&tasks->unmapped, &record->parent.tgid);
	uint32_t tgid = record->id.tgid;

	if (parent && parent->state != MAY_BE_IN_EXEC && record->parent.tgid == KTHREADD)
		OP_TRY(remember(tasks, (struct unmapped){ tgid, .state = MAY_BE_KERNEL_THREAD },
				"kthreadd"));
	else if (tgid != record->parent.tgid)
		forget(tasks, tgid);
	return record_put(sink, record);
}

struct op_error *perf_tasks_put(struct perf_tasks *tasks, struct record_sink sink,
				const struct op_perf_record *decoded)
{
	struct record record = { .id = { decoded->tgid, decoded->tid, (int64_t)decoded->time_ns } };
	uint32_t type = decoded->header.type;
	bool was_running = is_made_by_perf(tasks, decoded);

	if (type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2)
		return decoded->header.misc & PERF_RECORD_MISC_MMAP_DATA ?
			       NULL :
			       put_mapping(tasks, sink, &decoded->mapping, record.id, was_running);
	if (!perf_convert_sideband(decoded, &record) || record.kind == RECORD_SWITCH)
		return NULL;
	if (record.kind == RECORD_NAME)
		return was_running ? put_first_name(tasks, sink, record) :
				     put_name(tasks, sink, record);
	/* perf lists a running process's own mappings, so it must not get its parent's. */
	if (record.kind == RECORD_FORK)
		return was_running ? NULL : put_fork(tasks, sink, &record);
	if (record.kind == RECORD_EXIT && record.id.tid == record.id.tgid)
		forget(tasks, record.id.tgid);
	return record_put(sink, &record);
}

/* In the form in which a live host answers for one. */
static struct op_error *put_kernel_thread(struct record_sink sink, struct sample_id id,
					  const char *name)
{
	OP_AUTO_BUFFER struct op_buffer items = { 0 };

	record_encode(
		&(struct record){ RECORD_NAME, id, .name = { name, .is_kernel_thread = true } },
		&items);
	OP_TRY(op_buffer_check(&items));
	return record_put(sink, &(struct record){ RECORD_ANSWER, id,
						  .answer = { QUESTION_PROCESS, id.time_ns,
							      items.bytes, items.size } });
}

struct op_error *perf_tasks_prepare(struct perf_tasks *tasks, struct record_sink sink,
				    const struct record *sample)
{
	struct unmapped *process = op_table_find(&tasks->unmapped, &sample->id.tgid);
	const struct record_sample *taken = &sample->sample;

	if (!process)
		return NULL;
	if (taken->frames->space == FRAME_USER || taken->registers) {
		if (process->state != MAY_BE_IN_EXEC || taken->frames->space == FRAME_USER)
			op_table_remove(&tasks->unmapped, process);
		return NULL;
	}
	if (process->state != MAY_BE_KERNEL_THREAD || sample->id.tid != sample->id.tgid)
		return NULL;
	process->state = IS_KERNEL_THREAD;
	return put_kernel_thread(sink, sample->id, process->name);
}
