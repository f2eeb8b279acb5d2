// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/members.h"

#include "libop/base/clock.h"

void perf_members_add(struct perf_members *members, uint32_t tgid)
{
	if (members->marks[tgid % PERF_MEMBER_MARKS])
		return;
	members->marks[tgid % PERF_MEMBER_MARKS] = true;
	members->mark_count++;
}

void perf_members_follow_fork(struct perf_members *members, const struct perf_ring *ring)
{
	uint64_t word = perf_ring_word(ring, sizeof(struct perf_event_header));
	struct {
		uint32_t child, parent;
	} tgids;

	memcpy(&tgids, &word, sizeof(tgids));
	if (members->marks[tgids.parent % PERF_MEMBER_MARKS])
		perf_members_add(members, tgids.child);
}

/* Moves the view past what the ring's reader has consumed. Returns whether it had to. */
static bool skip_consumed(struct perf_ring *view)
{
	/* The record's bytes are read first. Pairs with perf_ring_consume(). */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (__atomic_load_n(&view->control->data_tail, __ATOMIC_ACQUIRE) <= view->tail)
		return false;
	perf_ring_rejoin(view);
	return true;
}

/* Returns how far it has come. */
static uint64_t follow_ring(struct perf_members *members, struct perf_ring view, int64_t until_ns)
{
	perf_ring_look(&view);
	for (struct perf_event_header header;;) {
		bool is_due = perf_ring_peek(&view, &header) &&
			      perf_ring_time(&view, &header) <= until_ns;

		if (is_due && header.type == PERF_RECORD_FORK)
			perf_members_follow_fork(members, &view);
		if (skip_consumed(&view))
			continue;
		if (!is_due)
			return view.tail;
		view.tail += header.size;
	}
}

void perf_members_catch_up(struct perf_members *members, struct perf_ring *views, size_t count)
{
	int64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	unsigned int before;

	/* A parent's own birth may be in a later ring than that of its child. */
	do {
		before = members->mark_count;
		for (size_t i = 0; i < count; i++)
			views[i].foreseen = follow_ring(members, views[i], now_ns);
	} while (before != members->mark_count);
	for (size_t i = 0; i < count; i++)
		views[i].tail = views[i].foreseen;
	members->followed_ns = now_ns;
}

bool perf_members_exclude(const struct perf_members *members, uint32_t tgid, int64_t time_ns)
{
	return time_ns < members->followed_ns && !members->marks[tgid % PERF_MEMBER_MARKS];
}
