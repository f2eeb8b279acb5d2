// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/system/procfs.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "libop/base/clock.h"
#include "libop/base/cursor.h"
#include "libop/base/table.h"
#include "libop/base/text.h"
#include "libop/base/vector.h"

#define PF_EXITING 0x00000004
#define PF_KTHREAD 0x00200000
#define INITIAL_PID_NAMESPACE_INODE 0xeffffffcU

/* The fields of /proc/PID/stat that are of use here. All zeros is a task that has gone. */
struct task_stat {
	char state;
	uint32_t parent;
	uint32_t flags;
	uint32_t threads;
	uint64_t start_ticks;
};

/* A `tid` of 0 reads the whole process. */
static struct task_stat read_stat(uint32_t tgid, uint32_t tid)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };
	struct task_stat stat = { 0 };

	op_error_destroy(tid ? broker_read_proc(&text, "%u/task/%u/stat", tgid, tid) :
			       broker_read_proc(&text, "%u/stat", tgid));

	/* Field 2 is a name that can hold anything. proc(5) numbers ours 3, 4, 9, 20 and 22. */
	const char *name_end = strrchr(op_buffer_text(&text), ')');

	if (name_end)
		sscanf(name_end,
		       ") %c %u %*s %*s %*s %*s %u %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %u %*s %" SCNu64,
		       &stat.state, &stat.parent, &stat.flags, &stat.threads, &stat.start_ticks);
	return stat;
}

/* After `unshare --pid`, /proc is still the outer namespace's, where each number is another's. */
static bool has_our_numbers(void)
{
	char self[16] = "";

	return readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	       strtol(self, NULL, 10) == getpid();
}

enum procfs_state procfs_process_state(uint32_t tgid)
{
	struct task_stat stat = read_stat(tgid, 0);

	if (!stat.state || !has_our_numbers())
		return PROCFS_GONE;
	if (stat.flags & PF_KTHREAD)
		return PROCFS_KERNEL_THREAD;
	return strchr("ZX", stat.state) && stat.threads <= 1 ? PROCFS_GONE : PROCFS_RUNNING;
}

bool procfs_is_exiting(uint32_t tgid)
{
	return read_stat(tgid, 0).flags & PF_EXITING;
}

bool procfs_is_stopped(uint32_t tgid)
{
	return tolower(read_stat(tgid, 0).state) == 't';
}

bool procfs_thread_is_blocked(uint32_t tgid, uint32_t tid)
{
	char state = read_stat(tgid, tid).state;

	return state && strchr("SDITt", state);
}

uint32_t procfs_parent_of(uint32_t tgid)
{
	return read_stat(tgid, 0).parent;
}

int64_t procfs_thread_start_ns(uint32_t tgid, uint32_t tid)
{
	struct task_stat stat = read_stat(tgid, tid);

	return stat.state ?
		       (int64_t)(stat.start_ticks + 1) * (OP_NS_PER_SECOND / sysconf(_SC_CLK_TCK)) :
		       0;
}

bool procfs_thread_name(uint32_t tgid, uint32_t tid, char name[THREAD_NAME_SIZE])
{
	OP_AUTO_BUFFER struct op_buffer comm = { 0 };

	if (!op_succeeds(broker_read_proc(&comm, "%u/task/%u/comm", tgid, tid)) || !comm.size)
		return false;
	snprintf(name, THREAD_NAME_SIZE, "%.*s", (int)comm.size - 1, comm.bytes);
	return true;
}

/* The last number on the line of /proc/PID/status that starts with `label`, or `fallback`. */
static uint32_t status_number(const struct op_buffer *status, const char *label, uint32_t fallback)
{
	const char *line = strstr(op_buffer_text(status), label);
	const char *tab = line ? memrchr(line, '\t', strcspn(line + 1, "\n")) : NULL;

	return tab ? (uint32_t)strtoul(tab + 1, NULL, 10) : fallback;
}

bool procfs_identity_of(uint32_t tgid, struct procfs_identity *identity)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	if (procfs_process_state(tgid) == PROCFS_GONE ||
	    !op_succeeds(broker_read_proc(&text, "%u/status", tgid)))
		return false;
	identity->own_pid = status_number(&text, "\nNStgid:", tgid);
	identity->user = status_number(&text, "\nUid:", 0);

	struct task_stat stat = read_stat(tgid, 0);

	identity->start_ticks = stat.start_ticks;
	return stat.state;
}

struct op_error *procfs_tgid_of(uint32_t tid, uint32_t *tgid)
{
	OP_AUTO_BUFFER struct op_buffer status = { 0 };

	if (!has_our_numbers())
		return op_error_create(
			OP_ERROR_UNSUPPORTED,
			"/proc does not show this pid namespace; mount one that does, as 'unshare --mount-proc' does");
	op_error_destroy(broker_read_proc(&status, "%u/status", tid));
	*tgid = status_number(&status, "\nTgid:", 0);
	if (!*tgid || procfs_process_state(*tgid) == PROCFS_GONE)
		return op_error_create(OP_ERROR_NOT_FOUND,
				       "no running process has the id %u; 'ps ax' lists them", tid);
	return NULL;
}

/* The ids of the process's threads, as varints in `ids`. */
static struct op_cursor list_tasks(uint32_t tgid, struct op_buffer *ids)
{
	if (has_our_numbers())
		op_error_destroy(broker_list_tasks(tgid, ids));
	return op_cursor_over(ids->bytes, ids->size, false);
}

struct op_error *procfs_each_thread(uint32_t tgid, procfs_id_visitor *visit, void *state)
{
	OP_AUTO_BUFFER struct op_buffer ids = { 0 };

	for (struct op_cursor list = list_tasks(tgid, &ids); op_cursor_left(&list);)
		OP_TRY(visit(state, (uint32_t)op_cursor_varint(&list)));
	return NULL;
}

struct op_error *procfs_each_process(procfs_id_visitor *visit, void *state)
{
	return procfs_each_thread(BROKER_ALL_PROCESSES, visit, state);
}

struct birth {
	uint32_t child;
	uint32_t parent;
};

struct op_error *procfs_each_descendant(const uint32_t *tgids, size_t count,
					procfs_id_visitor *visit, void *state)
{
	OP_SCOPED(op_table_deinit) struct op_table found = OP_TABLE_INIT_SET(uint32_t);
	OP_SCOPED(op_vector_deinit) OP_VECTOR(struct birth) births = { 0 };
	OP_AUTO_BUFFER struct op_buffer ids = { 0 };

	for (struct op_cursor all = list_tasks(BROKER_ALL_PROCESSES, &ids); op_cursor_left(&all);) {
		uint32_t id = (uint32_t)op_cursor_varint(&all);

		if (id != (uint32_t)getpid())
			OP_TRY(op_vector_push(&births, (struct birth){ id, procfs_parent_of(id) }));
	}
	for (size_t i = 0; i < count; i++)
		if (!op_table_insert(&found, &tgids[i], NULL))
			return op_error_no_memory();
	for (size_t i = 0; i < found.count; i++) {
		uint32_t tgid = *(const uint32_t *)op_table_at(&found, i);

		OP_TRY(visit(state, tgid));
		op_vector_for_each(birth, &births)
			if (birth->parent == tgid && !op_table_insert(&found, &birth->child, NULL))
				return op_error_no_memory();
	}
	return NULL;
}

/* The maps file writes a newline in a path as an octal escape. */
static void restore_newlines(char *path)
{
	for (char *escape; (escape = strstr(path, "\\012")); path = escape + 1) {
		*escape = '\n';
		memmove(escape + 1, escape + 4, strlen(escape + 4) + 1);
	}
}

static bool parse_executable_mapping(char *line, struct mapped_file *file)
{
	unsigned int major_number, minor_number;
	const char *access = strchrnul(line, ' ');
	int path_at = 0;

	if (!memchr(access, 'x', strnlen(access, strlen(" rwx"))) ||
	    sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &file->start, &file->end, &file->offset, &major_number, &minor_number,
		   &file->inode, &path_at) < 6)
		return false;
	file->device = makedev(major_number, minor_number);
	file->path = line + path_at;
	restore_newlines(line + path_at);
	return true;
}

struct op_error *procfs_each_mapping(uint32_t tgid, bool finds_program,
				     procfs_mapping_visitor *visit, void *state)
{
	OP_AUTO_BUFFER struct op_buffer ids = { 0 }, maps = { 0 };
	char program[PATH_MAX] = "";
	uint32_t tid = tgid;

	if (has_our_numbers())
		op_error_destroy(broker_read_proc(&maps, "%u/maps", tid));
	/* A leader that has exited has no mappings, but its threads have. */
	for (struct op_cursor list = maps.size ? (struct op_cursor){ 0 } : list_tasks(tgid, &ids);
	     !maps.size && op_cursor_left(&list);) {
		tid = (uint32_t)op_cursor_varint(&list);
		op_error_destroy(broker_read_proc(&maps, "%u/maps", tid));
	}
	if (finds_program)
		broker_program_path(tid, program, sizeof(program));
	for (char *rest = maps.bytes; rest;) {
		struct mapped_file file = { .tid = tid };

		if (!parse_executable_mapping(strsep(&rest, "\n"), &file))
			continue;

		bool is_program = *program && strcmp(file.path, program) == 0;

		broker_trim_deleted_mark((char *)file.path);
		OP_TRY(visit(state, &file, is_program));
	}
	return NULL;
}

bool procfs_is_initial_pid_namespace(void)
{
	struct stat status;

	return stat("/proc/self/ns/pid", &status) < 0 ||
	       status.st_ino == INITIAL_PID_NAMESPACE_INODE;
}
