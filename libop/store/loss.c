// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/store/loss.h"

#include <string.h>

#include "libop/base/macros.h"

static const struct {
	const char *cause;
	const char *explanation;
} explanations[] = {
	{ OP_LOSS_RING_FULL,
	  "the kernel's ring filled before it was read; lower the rate with --frequency, or raise --cpu-buffer-size or kernel.perf_event_mlock_kb" },
	{ OP_LOSS_PERF_RING_FULL,
	  "perf did not keep up with the kernel; give 'perf record' a larger -m or a lower -F" },
	{ OP_LOSS_DAMAGED, "their records in the file are damaged; copy it again" },
	{ OP_LOSS_SKIPPED,
	  "the kernel did not take them though its ring had room, as happens at rates that it cannot keep; lower the rate" },
	{ OP_LOSS_HARDWARE, "the PMU dropped them; lower the rate, or use --precise=0" },
	{ OP_LOSS_NO_CONTEXT,
	  "the stream did not say whether they were in the kernel or in user space; it has probably lost its beginning" },
	{ OP_LOSS_UNKNOWN_COUNTER,
	  "they came from a counter that has no event; give an --event for each counter" },
	{ OP_LOSS_UNSUPPORTED_RECORD,
	  "they came in records that opscope does not decode, such as AMD's instruction-based samples" },
	{ OP_LOSS_DISK,
	  "the disk was down to the reserve that recorders leave free, or could not be written for longer than they could be kept in memory; make room on it, or bound the session with --max-size" },
	{ OP_LOSS_STALLED,
	  "reading a sampled file or writing the session hung until memory for samples ran out; see 'dmesg' for a disk or a network file system that does not answer" },
	{ OP_LOSS_FILTERED, "--image left them out" },
	{ "cpu-buffer-full",
	  "a CPU's or unit's buffer in the module was full; raise --cpu-buffer-size or lower the rate" },
	{ "event-buffer-full",
	  "the module's event buffer was full; raise --buffer-size or lower the rate" },
	{ "no-address-space", "their process had gone before its mappings could be read" },
	{ "no-mapping", "their addresses lay in no mapping" },
	{ "invalid-address", "the CPU reported an address that cannot be one" },
	{ "no-memory", "the kernel was short of memory" },
	{ "mapping-changed", "their mapping changed before it could be read" },
	{ "overlay-changed",
	  "a co-processor loaded another overlay during their batch; smaller batches lose fewer" },
	{ "overlay-unknown",
	  "they were in a co-processor's overlay that is not known to be resident; keep the image's _ovly symbols when stripping it" },
	{ "bad-image", "their co-processor image could not be read; 'dmesg' may say why" },
	{ "bad-unit", "they came from a co-processor unit that was never announced" },
	{ "empty-unit", "their co-processor unit had no known context" },
};

const char *op_loss_explain(const char *cause)
{
	for (size_t i = 0; i < OP_COUNT_OF(explanations); i++)
		if (strcmp(explanations[i].cause, cause) == 0)
			return explanations[i].explanation;
	return "this opscope does not know that cause; a newer one may";
}
