// SPDX-License-Identifier: LGPL-2.1-or-later
#include "libop/events/cpu_set.h"

#include <ctype.h>

#include "libop/base/file.h"

int op_cpu_set_next(const struct op_cpu_set *set, int cpu)
{
	for (cpu++; cpu < OP_MAX_CPUS; cpu = (cpu | 63) + 1) {
		uint64_t rest = set->words[cpu / 64] >> (cpu % 64);

		if (rest)
			return cpu + __builtin_ctzll(rest);
	}
	return -1;
}

unsigned int op_cpu_set_count(const struct op_cpu_set *set)
{
	unsigned int count = 0;

	for (size_t i = 0; i < OP_COUNT_OF(set->words); i++)
		count += (unsigned int)__builtin_popcountll(set->words[i]);
	return count;
}

/* Steps over a CPU's number and the spaces around it. Gives -1 when there is none. */
static int take_cpu(const char **text)
{
	char *end;

	while (**text == ' ')
		++*text;
	if (!isdigit((unsigned char)**text))
		return -1;

	unsigned long cpu = strtoul(*text, &end, 10);

	for (*text = end; **text == ' ';)
		++*text;
	return cpu < OP_MAX_CPUS ? (int)cpu : -1;
}

struct op_error *op_cpu_set_parse(const char *text, struct op_cpu_set *set)
{
	struct op_cpu_set parsed = { 0 };

	for (const char *at = text; *at; at += *at == ',') {
		int first = take_cpu(&at);
		int last = first;

		if (*at == '-') {
			at++;
			last = take_cpu(&at);
		}
		if (first < 0 || last < first || (*at && *at != ','))
			return op_error_create(OP_ERROR_INVALID,
					       "'%s' is not a list of CPUs, such as 0,2,4-7", text);
		for (int cpu = first; cpu <= last; cpu++)
			op_cpu_set_add(&parsed, cpu);
	}
	*set = parsed;
	return NULL;
}

void op_cpu_set_append_text(struct op_buffer *buffer, const struct op_cpu_set *set)
{
	const char *separator = "";

	op_cpu_set_for_each(cpu, set) {
		if (!op_cpu_set_has(set, cpu - 1))
			op_buffer_printf(buffer, "%s%d", separator, cpu);
		else if (!op_cpu_set_has(set, cpu + 1))
			op_buffer_printf(buffer, "-%d", cpu);
		separator = ",";
	}
}

struct op_error *op_cpu_set_online(struct op_cpu_set *set)
{
	OP_AUTO_BUFFER struct op_buffer text = { 0 };

	if (op_succeeds(op_file_read_value(AT_FDCWD, "/sys/devices/system/cpu/online", &text)))
		return op_cpu_set_parse(op_buffer_text(&text), set);

	/* Without sysfs, take all configured CPUs. Trying an offline one is harmless. */
	long count = sysconf(_SC_NPROCESSORS_CONF);

	*set = (struct op_cpu_set){ .words = { 1 } };
	for (int cpu = 1; cpu < count && cpu < OP_MAX_CPUS; cpu++)
		op_cpu_set_add(set, cpu);
	return NULL;
}
