// SPDX-License-Identifier: LGPL-2.1-or-later
/* Who holds which counter in this program, and whose scopes may overlap. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "libop/base/file.h"
#include "libop/counters/objects.h"

#define MAX_STATUS_BYTES ((size_t)1 << 20)
#define MAX_ANCESTORS 1024

static pthread_mutex_t claims_lock = PTHREAD_MUTEX_INITIALIZER;
static struct op_claim *claims;

/* A number in /proc/ID/status, or 0 when the task cannot be seen. */
static pid_t status_field(pid_t task, const char *field)
{
	OP_AUTO_BUFFER struct op_buffer status = { 0 };
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/status", task);
	if (!op_succeeds(op_file_read(AT_FDCWD, path, MAX_STATUS_BYTES, &status)))
		return 0;

	const char *line = strstr(op_buffer_text(&status), field);

	return line ? (pid_t)strtol(line + strlen(field), NULL, 10) : 0;
}

static struct op_error *check_cpu(int cpu)
{
	OP_AUTO_BUFFER struct op_buffer list = { 0 };
	struct op_cpu_set online;

	OP_TRY(op_cpu_set_online(&online));
	if (cpu == OPSCOPE_ALL_CPUS || op_cpu_set_has(&online, cpu))
		return NULL;
	op_cpu_set_append_text(&list, &online);
	return op_error_create(OP_ERROR_INVALID, "CPU %d is not online; these are: %s", cpu,
			       op_buffer_text(&list));
}

struct op_error *op_claim_set_scope(struct op_claim *claim, enum opscope_scope scope, int id)
{
	bool of_process = scope == OPSCOPE_SCOPE_PROCESS;

	claim->scope = scope;
	claim->id = id;
	if (scope == OPSCOPE_SCOPE_SYSTEM)
		return check_cpu(id);
	if (!of_process && scope != OPSCOPE_SCOPE_THREAD)
		return op_error_create(OP_ERROR_INVALID, "there is no scope %d", (int)scope);
	if (id == OPSCOPE_SELF)
		claim->id = of_process ? getpid() : gettid();
	claim->process = id == OPSCOPE_SELF ? getpid() : status_field(id, "\nTgid:");
	if (!claim->process)
		return op_error_from_errno(ESRCH, "cannot count %s %d",
					   of_process ? "process" : "thread", id);
	if (of_process && claim->process != claim->id)
		return op_error_create(OP_ERROR_INVALID,
				       "%d is a thread of process %d, not a process", id,
				       claim->process);
	return NULL;
}

/* Whether `outer` may be counting `inner`'s owner as one of its children. */
static bool may_inherit(const struct op_claim *outer, const struct op_claim *inner)
{
	pid_t ancestor = inner->process;

	if (!(outer->flags & OPSCOPE_RESERVE_CHILDREN))
		return false;
	for (int i = 0; ancestor && ancestor != outer->process && i < MAX_ANCESTORS; i++)
		ancestor = status_field(ancestor, "\nPPid:");
	return ancestor == outer->process;
}

static bool may_overlap(const struct op_claim *a, const struct op_claim *b)
{
	if (a->scope == OPSCOPE_SCOPE_SYSTEM && b->scope == OPSCOPE_SCOPE_SYSTEM)
		return a->id == b->id || a->id == OPSCOPE_ALL_CPUS || b->id == OPSCOPE_ALL_CPUS;
	if (a->scope == OPSCOPE_SCOPE_SYSTEM || b->scope == OPSCOPE_SCOPE_SYSTEM)
		return true;
	if (a->process == b->process && (a->id == b->id || a->scope == OPSCOPE_SCOPE_PROCESS ||
					 b->scope == OPSCOPE_SCOPE_PROCESS))
		return true;
	return may_inherit(a, b) || may_inherit(b, a);
}

static struct op_error *conflict_error(const struct op_claim *claim, const struct op_claim *holder)
{
	char who[64] = "the system";

	if (holder->scope == OPSCOPE_SCOPE_THREAD)
		snprintf(who, sizeof(who), "thread %d of process %d", holder->id, holder->process);
	else if (holder->scope == OPSCOPE_SCOPE_PROCESS)
		snprintf(who, sizeof(who), "process %d", holder->id);
	else if (holder->id != OPSCOPE_ALL_CPUS)
		snprintf(who, sizeof(who), "the system on CPU %d", holder->id);
	return op_error_create(
		OP_ERROR_BUSY, "cannot reserve %s: it is %sreserved for %s", claim->counter_name,
		holder->flags & OPSCOPE_RESERVE_EXCLUSIVE ? "exclusively " : "already ", who);
}

struct op_error *op_claim_take(struct op_claim *claim)
{
	OP_HOLD(&claims_lock);

	for (const struct op_claim *holder = claims; holder; holder = holder->next)
		if (((claim->flags | holder->flags) & OPSCOPE_RESERVE_EXCLUSIVE) &&
		    claim->key.monitor == holder->key.monitor &&
		    memcmp(claim->key.words, holder->key.words, sizeof(claim->key.words)) == 0 &&
		    may_overlap(claim, holder))
			return conflict_error(claim, holder);
	claim->next = claims;
	claims = claim;
	return NULL;
}

void op_claim_drop(struct op_claim *claim)
{
	OP_HOLD(&claims_lock);
	struct op_claim **link = &claims;

	while (*link && *link != claim)
		link = &(*link)->next;
	if (*link)
		*link = claim->next;
}
