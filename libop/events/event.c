// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/events/event.h"

#include <inttypes.h>
#include <string.h>

#include "libop/base/text.h"

void op_event_append_spec(struct op_buffer *buffer, const struct op_event *event)
{
	op_buffer_printf(buffer, "%s:", event->name);
	if (event->count)
		op_buffer_printf(buffer, "%" PRIu64, event->count);
	if (event->mask_name)
		op_buffer_printf(buffer, ":%s", event->mask_name);
	else
		op_buffer_printf(buffer, ":%#" PRIx64, event->mask);
	op_buffer_printf(buffer, ":%d:%d", event->kernel, event->user);
}

void op_event_cpus(const struct op_event *event, struct op_cpu_set *cpus)
{
	*cpus = (struct op_cpu_set){ 0 };
	for (size_t i = 0; i < event->encoding_count; i++) {
		const struct op_cpu_set *own = event->encodings[i].pmu->cpus;

		for (size_t word = 0; own && word < OP_COUNT_OF(cpus->words); word++)
			cpus->words[word] |= own->words[word];
	}
}

void op_event_append_partial_note(struct op_buffer *buffer, const struct op_event *event)
{
	struct op_cpu_set cpus;

	op_event_cpus(event, &cpus);
	op_buffer_printf(buffer, "%s is counted only on CPU%s ", event->name,
			 op_cpu_set_count(&cpus) > 1 ? "s" : "");
	op_cpu_set_append_text(buffer, &cpus);
	op_buffer_append_text(
		buffer,
		", so work on the other cores is left out; taskset can keep a program there");
}

struct op_error *op_event_count_only_error(const struct op_event *event, const struct op_pmu *pmu)
{
	return op_error_create(
		OP_ERROR_UNSUPPORTED,
		"%s cannot be sampled: the PMU %s has no overflow interrupt, so it can only count; use 'ocount %s-e %s'",
		event->name, pmu->name, pmu->system_only ? "--system-wide " : "", event->name);
}

struct op_error *op_event_check_sampling(const struct op_event *event)
{
	for (size_t i = 0; i < event->encoding_count; i++)
		if (event->encodings[i].pmu->count_only)
			return op_event_count_only_error(event, event->encodings[i].pmu);
	return NULL;
}

struct op_error *op_event_check_levels(const struct op_event *event)
{
	for (size_t i = 0; i < event->encoding_count; i++)
		if (event->encodings[i].pmu->count_only && !(event->kernel && event->user))
			return op_error_create(
				OP_ERROR_INVALID,
				"the PMU %s cannot tell kernel from user mode; leave those fields out",
				event->encodings[i].pmu->name);
	return NULL;
}

static bool same_event(const struct op_event *a, const struct op_event *b)
{
	return strcmp(a->name, b->name) == 0 && a->count == b->count && a->mask == b->mask &&
	       strcmp(a->mask_name ? a->mask_name : "", b->mask_name ? b->mask_name : "") == 0 &&
	       a->kernel == b->kernel && a->user == b->user;
}

struct op_error *op_events_check_distinct(const struct op_event *events, size_t count)
{
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < i; j++)
			if (same_event(&events[i], &events[j]))
				return op_error_create(OP_ERROR_INVALID,
						       "the event %s is given twice",
						       events[i].name);
	return NULL;
}

void op_encoding_append_text(struct op_buffer *buffer, const struct op_encoding *encoding)
{
	op_buffer_append_text(buffer, "pmu=");
	op_text_append_escaped(buffer, encoding->pmu->name);
	op_buffer_printf(buffer, " type=%" PRIu32 " config=0x%" PRIx64, encoding->type,
			 encoding->config[0]);
	for (int word = 1; word < OP_CONFIG_WORDS; word++)
		if (encoding->config[word])
			op_buffer_printf(buffer, " config%d=0x%" PRIx64, word,
					 encoding->config[word]);
	if (encoding->pmu->cpus) {
		op_buffer_append_text(buffer, " cpus=");
		op_cpu_set_append_text(buffer, encoding->pmu->cpus);
	}
}
