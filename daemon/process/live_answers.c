// SPDX-License-Identifier: GPL-2.0-or-later
/* The live host's answers to the questions of enum question. */
#include "daemon/process/host.h"

#include <errno.h>
#include <ftw.h>
#include <sched.h>

#include "daemon/system/cgroups.h"
#include "daemon/system/procfs.h"
#include "libop/arch/arch.h"
#include "libop/base/clock.h"

/* Numbers that are reused while /proc is read could make a circle of parents. */
#define MOST_GENERATIONS 1024

struct answer {
	struct sample_id id;
	struct op_buffer *items;
	int64_t wall_ns;
	bool is_kernel_thread;
	/* Until a thread beside the leader has been dated. One will do: the oldest comes first. */
	bool wants_start;
	int64_t slept_ns;
};

static struct op_error *add_mapping(void *state, const struct mapped_file *file, bool is_program)
{
	const struct answer *answer = state;
	struct record record = { RECORD_MAPPING, answer->id, .mapping = { *file, is_program } };

	/* The file is opened later, and must not have been rewritten by then. */
	record.mapping.file.mapped_ns = answer->wall_ns;
	record_encode(&record, answer->items);
	return NULL;
}

static struct op_error *add_thread(void *state, uint32_t tid)
{
	struct answer *answer = state;
	char name[THREAD_NAME_SIZE];
	struct record record = { RECORD_NAME,
				 { .tgid = answer->id.tgid, .tid = tid },
				 .name = { name, .is_kernel_thread = answer->is_kernel_thread } };

	if (answer->wants_start && tid != answer->id.tgid) {
		int64_t start_ns = procfs_thread_start_ns(answer->id.tgid, tid);

		answer->wants_start = !start_ns;
		record.id.time_ns = start_ns ? OP_MAX(start_ns - answer->slept_ns, 1) : 0;
	}
	if (procfs_thread_name(answer->id.tgid, tid, name))
		record_encode(&record, answer->items);
	return NULL;
}

static struct op_error *add_process(struct answer *answer)
{
	enum procfs_state state = procfs_process_state(answer->id.tgid);

	if (state == PROCFS_GONE)
		return NULL;
	answer->is_kernel_thread = state == PROCFS_KERNEL_THREAD;
	if (!answer->is_kernel_thread)
		OP_TRY(procfs_each_mapping(answer->id.tgid, true, add_mapping, answer));
	return procfs_each_thread(answer->id.tgid, add_thread, answer);
}

/* The recorder's own helpers descend from it, and are never part of a recording's target. */
static void add_ancestors(const struct answer *answer)
{
	uint32_t tgid = answer->id.tgid;

	for (int i = 0; i < MOST_GENERATIONS && tgid != (uint32_t)getpid(); i++) {
		struct record fork = { RECORD_FORK,
				       { .tgid = tgid },
				       .parent.tgid = procfs_parent_of(tgid) };

		tgid = fork.parent.tgid;
		if (!tgid || tgid == (uint32_t)getpid())
			break;
		record_encode(&fork, answer->items);
	}
}

/* nftw() passes no state. */
static _Thread_local struct {
	struct op_buffer *items;
	size_t mount_length;
} walk;

/* A cgroup's id is its folder's inode number. */
static int add_cgroup(const char *path, const struct stat *status, int type, struct FTW *position)
{
	struct record record = { RECORD_CGROUP,
				 .cgroup = { status->st_ino,
					     position->level ? path + walk.mount_length : "/" } };

	if (type == FTW_D || type == FTW_DNR)
		record_encode(&record, walk.items);
	return 0;
}

static void add_cgroups(struct op_buffer *items)
{
	OP_AUTO_FREE char *mount = cgroups_find_mount();

	if (!mount)
		return;
	walk.items = items;
	walk.mount_length = strlen(mount);
	nftw(mount, add_cgroup, 16, FTW_PHYS | FTW_MOUNT);
}

static void add_blocked_thread(const struct answer *answer)
{
	const struct op_arch *arch = op_arch_of_program();
	OP_AUTO_BUFFER struct op_buffer bytes = { 0 };
	struct blocked_stack blocked = { 0 };
	struct record_registers registers = { 0 };

	if (!procfs_thread_is_blocked(answer->id.tgid, answer->id.tid))
		return;
	/* Where we may not look at the stack, the thread has waited all the same. */
	op_error_destroy(broker_blocked_stack(answer->id.tid, &bytes, &blocked));

	struct record record = { RECORD_SAMPLE, answer->id,
				 .sample = {
					 .cpu = OP_NONE,
					 .flags = SAMPLE_FOUND_BLOCKED | SAMPLE_NEEDS_UNWINDING,
					 .frames = &(struct record_frame){ .address = blocked.pc },
					 .depth = 1,
					 .cgroup_id = cgroups_id_of(answer->id.tid),
					 .stack = blocked.bytes,
					 .stack_size = blocked.size } };

	if (arch && arch->compat && !(blocked.sp >> 32))
		arch = arch->compat;
	if (arch && arch->can_unwind) {
		registers =
			(struct record_registers){ .elf_machine = arch->elf_machine,
						   .unknown = ~(UINT32_C(1) << arch->sp),
						   .address_bits = op_arch_address_bits_here(arch),
						   .pc = blocked.pc };
		registers.values[arch->sp] = blocked.sp;
		record.sample.registers = &registers;
	}
	record_encode(&record, answer->items);
}

static void add_user(uint32_t tgid, struct op_buffer *items)
{
	struct procfs_identity identity;

	if (tgid != (uint32_t)getpid() && procfs_identity_of(tgid, &identity))
		op_buffer_append_varint(items, identity.user);
}

int64_t live_host_answer(struct host *host, enum question question, struct sample_id id,
			 struct op_buffer *items)
{
	struct answer answer = { .id = { id.tgid, id.tid, op_clock_ns(CLOCK_MONOTONIC) },
				 .items = items,
				 .wall_ns = op_clock_ns(CLOCK_REALTIME) };

	switch (question) {
	case QUESTION_RESYNC:
		answer.wants_start = true;
		answer.slept_ns = host->slept_ns;
		/* fall through */
	case QUESTION_PROCESS:
		op_error_destroy(add_process(&answer));
		break;
	case QUESTION_MAPPINGS:
		op_error_destroy(procfs_each_mapping(id.tgid, false, add_mapping, &answer));
		/* The asker needs a time by which every mapping that was shown had its record. */
		return op_clock_ns(CLOCK_MONOTONIC);
	case QUESTION_THREAD:
		op_error_destroy(add_thread(&answer, id.tid));
		break;
	case QUESTION_ANCESTORS:
		add_ancestors(&answer);
		break;
	case QUESTION_CGROUPS:
		add_cgroups(items);
		break;
	case QUESTION_USER:
		add_user(id.tgid, items);
		break;
	case QUESTION_GONE:
		/* Unlike /proc, this call hides no thread from anyone. */
		if (sched_getscheduler((pid_t)id.tid) < 0 && errno == ESRCH)
			record_encode(&(struct record){ RECORD_EXIT, .id = answer.id }, items);
		break;
	default:
		add_blocked_thread(&answer);
	}
	return answer.id.time_ns;
}
