// SPDX-License-Identifier: GPL-2.0-or-later
#include "cli/duration.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "libop/base/macros.h"

static const struct unit {
	double seconds;
	const char *names[5];
} units[] = {
	{ 1, { "s", "sec", "second", "seconds" } }, { 60, { "min", "m", "minute", "minutes" } },
	{ 3600, { "h", "hour", "hours" } },	    { 86400, { "d", "day", "days" } },
	{ 604800, { "w", "week", "weeks" } },
};

const char *cli_duration_read(const char *text, bool needs_unit, double *seconds)
{
	const char *end = text + strspn(text, "0123456789.");
	const char *name = end + strspn(end, " ");
	size_t length = 0;
	char *parsed;

	*seconds = strtod(text, &parsed);
	if (end == text || parsed != end)
		return NULL;
	while (isalpha((unsigned char)name[length]))
		length++;
	if (!length)
		return needs_unit ? NULL : end;
	/* Whoever writes 6M means months, and would get six minutes. */
	if (length == 1 && *name == 'M')
		return NULL;
	for (const struct unit *unit = units; unit < units + OP_COUNT_OF(units); unit++) {
		for (const char *const *known = unit->names; *known; known++) {
			if (strlen(*known) == length && strncasecmp(name, *known, length) == 0) {
				*seconds *= unit->seconds;
				return name + length;
			}
		}
	}
	return NULL;
}

struct op_time_text cli_duration_text(int64_t ns)
{
	double seconds = (double)ns / (double)OP_NS_PER_SECOND;
	const struct unit *unit = units;
	struct op_time_text written;

	while (*unit->names[0] != 'd' && seconds >= 2 * unit[1].seconds)
		unit++;

	double amount = seconds / unit->seconds;

	snprintf(written.text, sizeof(written.text), "%.*f %s",
		 amount < 1 ? 2 : (amount < 10 ? 1 : 0), amount, *unit->names);
	return written;
}
