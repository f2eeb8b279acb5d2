// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/process/family.h"

#define MOST_STRANGERS 4096
/* Numbers that are reused while /proc is read could make a circle of parents. */
#define MOST_GENERATIONS 1024

struct birth {
	uint32_t child;
	uint32_t parent;
};

typedef OP_VECTOR(struct birth) birth_list;

static struct op_error *list_birth(void *births, uint32_t tgid)
{
	if (tgid == (uint32_t)getpid())
		return NULL;
	return op_vector_push((birth_list *)births, (struct birth){ tgid, procfs_parent_of(tgid) });
}

static struct op_error *add_tgid(struct op_table *set, uint32_t tgid)
{
	return op_table_insert(set, &tgid, NULL) ? NULL : op_error_no_memory();
}

struct op_error *family_each(const uint32_t *named, size_t count, procfs_id_visitor *visit,
			     void *state)
{
	OP_SCOPED(op_table_deinit) struct op_table members = OP_TABLE_INIT_SET(uint32_t);
	OP_SCOPED(op_vector_deinit) birth_list births = { 0 };

	OP_TRY(procfs_each_process(list_birth, &births));
	for (size_t i = 0; i < count; i++)
		OP_TRY(add_tgid(&members, named[i]));
	for (size_t i = 0; i < members.count; i++) {
		uint32_t member = *(const uint32_t *)op_table_at(&members, i);

		OP_TRY(visit(state, member));
		op_vector_for_each(birth, &births)
			if (birth->parent == member)
				OP_TRY(add_tgid(&members, birth->child));
	}
	return NULL;
}

void family_init(struct family *family, uint32_t awaited)
{
	*family = (struct family){ .awaited = awaited, .strangers = OP_TABLE_INIT_SET(uint32_t) };
}

void family_deinit(struct family *family)
{
	op_table_deinit(&family->strangers);
}

void family_note_lost_forks(struct family *family)
{
	family->lost_forks = true;
	op_table_deinit(&family->strangers);
}

static bool descends_from_member(const struct family *family, const struct processes *processes,
				 uint32_t tgid)
{
	for (int i = 0; i < MOST_GENERATIONS && tgid && tgid != (uint32_t)getpid(); i++) {
		if (tgid == family->awaited || processes_is_known(processes, tgid))
			return true;
		tgid = procfs_parent_of(tgid);
	}
	return false;
}

struct op_error *family_includes(struct family *family, struct processes *processes,
				 struct actor actor, bool *is_member)
{
	*is_member = processes_is_known(processes, actor.tgid);
	if (*is_member || !family->lost_forks || op_table_find(&family->strangers, &actor.tgid))
		return NULL;
	*is_member = descends_from_member(family, processes, actor.tgid);
	if (*is_member)
		return processes_adopt(processes, actor);
	if (family->strangers.count == MOST_STRANGERS)
		op_table_deinit(&family->strangers);
	return add_tgid(&family->strangers, actor.tgid);
}
