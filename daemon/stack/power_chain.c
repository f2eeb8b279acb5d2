// SPDX-License-Identifier: GPL-2.0-or-later
/* Takes the stale entries out of POWER's call chains, as unwinder.h describes. */
#include "daemon/stack/unwinder.h"

#include <linux/perf_event.h>

#include "module/frame_walk.h"

#define MOST_SCANNED_BYTES 4096

static bool read_instruction(void *context, __u64 address, unsigned int size, __u64 *value)
{
	uint32_t instruction;

	if (size != sizeof(instruction) ||
	    !unwinder_read_code(context, address, &instruction, size))
		return false;
	*value = instruction;
	return true;
}

/* Compilers end each function with a traceback table, which starts with a zero word. */
static bool is_one_function(struct unwinder *unwinder, uint64_t first, uint64_t last)
{
	__u64 word;

	if (last - first > MOST_SCANNED_BYTES)
		return false;
	for (uint64_t done = 0; done < last - first; done += 4)
		if (!read_instruction(unwinder, first + done, 4, &word) || !word)
			return false;
	return true;
}

/* Whether the address was left by an earlier call from the link register's function to another. */
static bool is_from_earlier_call(struct unwinder *unwinder, uint64_t saved, uint64_t link)
{
	__u64 call;

	if (!is_one_function(unwinder, OP_MIN(saved, link), OP_MAX(saved, link)) ||
	    !read_instruction(unwinder, saved - 4, 4, &call))
		return false;

	bool is_direct = (call & 0xfc000003) == 0x48000001;
	uint64_t callee = saved - 4 + (((call & 0x3fffffc) ^ 0x2000000) - 0x2000000);

	return !is_direct || !is_one_function(unwinder, callee, link);
}

static enum op_frame_link judge_user(struct unwinder *unwinder, uint64_t pc, uint64_t link,
				     uint64_t saved)
{
	struct op_frame_walk walk = { .machine = OP_FRAME_PPC64,
				      .registers = { .pc = pc, .lr = link },
				      .read = read_instruction,
				      .context = unwinder };
	enum op_frame_link verdict = op_frame_walk_judge_link(&walk, saved);

	/* The leaf has made a frame, on a path that could not be retraced. */
	if (verdict == OP_LINK_PRECEDES_SAVED && is_from_earlier_call(unwinder, saved, link))
		return OP_LINK_REPLACES_SAVED;
	return verdict;
}

/* The kernel has put 0 for a word that equals the register, and for either if it is not code. */
static enum op_frame_link judge_kernel(struct unwinder *unwinder, uint64_t pc, uint64_t link,
				       uint64_t saved)
{
	if (!link)
		return OP_LINK_IS_STALE;

	enum kernel_relation relation =
		unwind_cache_relate(&unwinder->cache, unwinder->kernel, pc, link - 1);

	if (relation == KERNEL_SAME_FUNCTION || (relation == KERNEL_RELATION_UNKNOWN && saved))
		return OP_LINK_IS_STALE;
	if (!saved)
		return OP_LINK_REPLACES_SAVED;
	return unwind_cache_relate(&unwinder->cache, unwinder->kernel, link - 1, saved - 1) ==
			       KERNEL_SAME_FUNCTION ?
		       OP_LINK_REPLACES_SAVED :
		       OP_LINK_PRECEDES_SAVED;
}

size_t power_chain_mend(struct unwinder *unwinder, const uint64_t *chain, size_t length,
			uint64_t *mended)
{
	size_t kept = 0;

	for (size_t start = 0, end; start < length; start = end) {
		const uint64_t *part = chain + start;
		size_t stale = length;

		for (end = start + 1; end < length && chain[end] < PERF_CONTEXT_MAX;)
			end++;
		if (end - start > 2) {
			uint64_t saved = end - start > 3 ? part[3] : 0;
			enum op_frame_link link =
				part[0] == PERF_CONTEXT_USER ?
					judge_user(unwinder, part[1], part[2], saved) :
					judge_kernel(unwinder, part[1], part[2], saved);

			if (link != OP_LINK_PRECEDES_SAVED)
				stale = start + (link == OP_LINK_IS_STALE ? 2 : 3);
		}
		for (size_t i = start; i < end; i++)
			if (i != stale)
				mended[kept++] = chain[i];
	}
	return kept;
}
