// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/notes.h"

#include <stdio.h>

#include "libop/base/text.h"
#include "libop/counters/perf.h"
#include "libop/store/notes.h"

static struct op_error *note_smaller_copy(const struct source *source, uint32_t copy)
{
	char line[256];

	if (copy == perf_sizes_wanted_copy(source->settings))
		return NULL;
	snprintf(
		line, sizeof(line),
		OP_NOTE_SMALL_COPIES
		" allows copies of only %u bytes of each stack, so deep ones are truncated; raise 'ulimit -l' or kernel.perf_event_mlock_kb, or lower the rate",
		copy);
	return tally_note(source->tally, line);
}

static struct op_error *note_missing_kernel(struct tally *tally)
{
	char line[256];

	snprintf(
		line, sizeof(line),
		OP_NOTE_NO_KERNEL
		", since kernel.perf_event_paranoid is %d; to include it, use sudo or 'sudo sysctl kernel.perf_event_paranoid=1'",
		op_perf_paranoid());
	return tally_note(tally, line);
}

struct op_error *perf_notes_on_start(const struct source *source,
				     const struct perf_counters *counters, bool kernel_left_out)
{
	OP_TRY(note_smaller_copy(source, counters->sizes.copy));
	if (kernel_left_out)
		OP_TRY(note_missing_kernel(source->tally));
	op_vector_for_each(event, &source->requested) {
		OP_AUTO_BUFFER struct op_buffer line = { 0 };

		if (!event->partial)
			continue;
		op_event_append_partial_note(&line, event);
		OP_TRY(tally_note(source->tally, op_buffer_text(&line)));
	}
	if (!counters->closed_processes)
		return NULL;
	return tally_note(
		source->tally,
		"some descendants are left out, since they are another user's or are protected; to include them, use sudo");
}

struct survivors {
	unsigned int count;
	/* Of the first. */
	uint32_t tgid;
	char name[THREAD_NAME_SIZE];
};

static void add_survivor(void *state, uint32_t tgid, const char *name)
{
	struct survivors *survivors = state;

	if (survivors->count++)
		return;
	survivors->tgid = tgid;
	snprintf(survivors->name, sizeof(survivors->name), "%s", name);
}

/* Waiting for them could take for ever: a build can leave a compiler's server behind. */
struct op_error *perf_notes_on_survivors(struct tally *tally, const struct processes *processes,
					 bool was_command)
{
	OP_AUTO_BUFFER struct op_buffer line = { 0 };
	struct survivors survivors = { 0 };

	processes_each_running(processes, add_survivor, &survivors);
	if (!survivors.count)
		return NULL;
	op_buffer_printf(&line, "the %s ended and left its child ",
			 was_command ? "command" : "process");
	op_text_append_escaped(&line, survivors.name);
	op_buffer_printf(&line, " (pid %u)", survivors.tgid);
	if (survivors.count > 1)
		op_buffer_printf(&line, " and %u more", survivors.count - 1);
	op_buffer_printf(
		&line,
		" still running; to profile the work that came later, keep it in the foreground or use 'operf --pid=%u'",
		survivors.tgid);
	return tally_note(tally, op_buffer_text(&line));
}
