// SPDX-License-Identifier: LGPL-2.1-or-later
/* Which events can be sampled together, and on which counters. */
#include "libop/events/internal.h"

/* A matching of events to counters, grown one event at a time along augmenting paths. */
struct matching {
	struct op_event *holders[OP_MAX_COUNTERS];
	/* The counters that the current search has looked at. */
	uint64_t visited;
};

static struct op_error *check_pair(const struct op_cpu_type *type, const struct op_event *a,
				   const struct op_event *b)
{
	const struct op_native_event *x = &a->native, *y = &b->native;

	if (strcmp(a->name, OP_TIMER_EVENT) == 0 || strcmp(b->name, OP_TIMER_EVENT) == 0)
		return op_error_create(OP_ERROR_INVALID, OP_TIMER_EVENT
				       " cannot go with another event; " OP_CLOCK_EVENT " can");
	if (strcmp(a->name, b->name) == 0 && a->mask == b->mask && a->count == b->count &&
	    a->kernel == b->kernel && a->user == b->user)
		return op_error_create(
			OP_ERROR_INVALID,
			"two masks of %s have the same number, so a session would add their samples up; give them different counts",
			a->name);
	if (!x->known || !y->known || !(x->has_mapping || op_text_after(type->name, "ppc64/")))
		return NULL;
	/* On these CPUs one set of control registers programs all the counters. */
	if (x->mmcr0 != y->mmcr0 || x->mmcr1 != y->mmcr1 || x->mmcra != y->mmcra)
		return op_error_create(OP_ERROR_INVALID,
				       "%s and %s are of different groups; choose from one group",
				       a->name, b->name);
	if (a->kernel != b->kernel || a->user != b->user)
		return op_error_create(
			OP_ERROR_INVALID,
			"%s and %s must have the same kernel and user fields on this CPU", a->name,
			b->name);
	return NULL;
}

/* Takes the lowest free counter, or else one whose holder can move. */
/* NOLINTNEXTLINE(misc-no-recursion): each level visits another counter. */
static bool place(struct matching *matching, struct op_event *event)
{
	for (int evicting = 0; evicting <= 1; evicting++) {
		for (int counter = 0; counter < OP_MAX_COUNTERS; counter++) {
			uint64_t bit = UINT64_C(1) << counter;
			struct op_event *holder = matching->holders[counter];

			if (!(event->native.counters & ~matching->visited & bit) ||
			    (holder && !evicting))
				continue;
			matching->visited |= bit;
			if (holder && !place(matching, holder))
				continue;
			matching->holders[counter] = event;
			event->counter = counter;
			return true;
		}
	}
	return false;
}

/* Names the events that clash. The failed search visited just the counters that they share. */
static struct op_error *clash_error(const struct matching *matching, const struct op_event *event,
				    const struct op_cpu_type *type)
{
	OP_AUTO_BUFFER struct op_buffer names = { 0 };
	OP_AUTO_BUFFER struct op_buffer numbers = { 0 };
	struct op_cpu_set counters = { .words = { matching->visited } };
	unsigned int count = op_cpu_set_count(&counters);

	if (!count)
		return op_error_create(OP_ERROR_INVALID, "%s needs a counter that the %s lacks",
				       event->name, type->display_name);
	op_cpu_set_for_each(counter, &counters)
		op_buffer_printf(&names, "%s%s", names.size ? ", " : "",
				 matching->holders[counter]->name);
	op_cpu_set_append_text(&numbers, &counters);
	return op_error_create(
		OP_ERROR_INVALID,
		"%s and %s clash: they are %u events, and the %s can count them only on counter%s %s; leave one out",
		op_buffer_text(&names), event->name, count + 1, type->display_name,
		count > 1 ? "s" : "", op_buffer_text(&numbers));
}

struct op_error *op_events_assign(const struct op_catalog *catalog, enum op_assignment purpose,
				  struct op_event *events, size_t count)
{
	const struct op_cpu_type *type = op_catalog_cpu_type(catalog);
	struct matching matching = { 0 };

	OP_TRY(op_events_check_distinct(events, count));
	for (size_t i = 0; i < count; i++) {
		events[i].counter = OP_NO_COUNTER;
		for (size_t j = 0; j < i; j++)
			OP_TRY(check_pair(type, &events[j], &events[i]));
	}
	for (struct op_event *event = events; event < events + count; event++) {
		if (event->kind != OP_EVENT_HARDWARE || event->native.extension ||
		    (purpose == OP_ASSIGN_FOR_PERF && !event->from_files))
			continue;
		if (!event->native.known)
			return op_error_create(OP_ERROR_UNSUPPORTED,
					       "the event files of %s do not have %s", type->name,
					       event->name);
		matching.visited = 0;
		if (!place(&matching, event))
			return clash_error(&matching, event, type);
	}
	return NULL;
}
