// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Rules for 32-bit ARM code without DWARF. .ARM.exidx is right only at calls, and much code has no
 * entry in it. So the instructions from an address on are followed, for what they do to the stack,
 * until they return or reach a call that the table describes. Failing that, they are followed from
 * the function's prologue up to the address.
 */
#include "libop/unwind/sources.h"

#include "libop/unwind/arm_frame.h"

#define MOST_INSTRUCTIONS_TO_RETURN 1024
#define MOST_INSTRUCTIONS_FROM_ENTRY 16384
#define LARGEST_FUNCTION 32768
#define MOST_ENTRIES_TRIED 4
#define MOST_OPEN_PATHS 256

struct search {
	const struct op_unwind_tables *tables;
	struct op_code_site origin;
	bool is_thumb;
	unsigned int budget;
	struct op_arm_path open[MOST_OPEN_PATHS];
	size_t open_count;
	/* A bit for each halfword that a path has been opened to. Far ones share it. */
	uint8_t opened[2 * LARGEST_FUNCTION / 16];
};

static void open_path(struct search *search, const struct op_arm_path *path)
{
	uint8_t *byte = &search->opened[path->target / 16 % sizeof(search->opened)];
	uint8_t bit = (uint8_t)(1 << path->target / 2 % 8);

	if ((*byte & bit) || search->open_count == MOST_OPEN_PATHS)
		return;
	*byte |= bit;
	search->open[search->open_count] = *path;
	search->open[search->open_count++].address = path->target;
}

static void begin(struct search *search, uint32_t address, unsigned int budget)
{
	memset(search->opened, 0, sizeof(search->opened));
	search->budget = budget;
	search->open_count = 1;
	search->open[0] = (struct op_arm_path){ .address = address };
	op_arm_frame_init(&search->open[0].frame);
}

/*
 * Past a call that never returns lies other code. That cannot lead to a wrong rule by returning,
 * since the link register is forgotten at the call, and stays so through a push and a pop.
 */
static bool follow_to_return(struct search *search, struct op_arm_path path, enum op_arm_flow flow,
			     struct op_unwind_rule *rule)
{
	const struct op_unwind_tables *tables = search->tables;

	for (; search->budget;
	     search->budget--, flow = op_arm_run(search->origin, search->is_thumb, &path)) {
		if (flow == OP_ARM_CALLS) {
			op_arm_frame_forget(&path.frame, OP_ARM_LR);
			if (op_arm_exidx_apply(tables->elf, path.address - 1, &path.frame))
				flow = OP_ARM_RETURNS;
		}
		/* A jump through a register is a tail call once the link register is back. */
		if (flow == OP_ARM_RETURNS ||
		    (flow == OP_ARM_IS_LOST && path.frame.registers[OP_ARM_LR].loads) ||
		    (flow == OP_ARM_JUMPS && op_unwind_has_stub(tables, path.target, 1)))
			return !path.frame.registers[OP_ARM_SP].loads &&
			       op_arm_frame_rule(&path.frame, rule);
		if (flow == OP_ARM_JUMPS || flow == OP_ARM_MAY_JUMP)
			open_path(search, &path);
		if (flow == OP_ARM_JUMPS || flow == OP_ARM_IS_LOST)
			break;
	}
	return false;
}

static bool find_return(struct search *search, bool at_call, struct op_unwind_rule *rule)
{
	begin(search, (uint32_t)search->origin.address, MOST_INSTRUCTIONS_TO_RETURN);
	for (enum op_arm_flow flow = at_call ? OP_ARM_CALLS : OP_ARM_GOES_ON; search->open_count;
	     flow = OP_ARM_GOES_ON)
		if (follow_to_return(search, search->open[--search->open_count], flow, rule))
			return true;
	return false;
}

static uint32_t word_at(const struct search *search, uint32_t address)
{
	int32_t distance = (int32_t)(address - (uint32_t)search->origin.address);
	const uint8_t *code = op_code_near(search->origin, distance, 4);

	return code ? op_instruction_at(code, 4) : 0;
}

static bool pushes_link(const struct search *search, uint32_t address)
{
	return op_arm_pushes_link(word_at(search, address), search->is_thumb);
}

/* Whether a path leads from the entry to the origin, or to a jump through a table before it. */
static bool come_from_entry(struct search *search, uint32_t entry, bool at_call,
			    struct op_arm_frame *frame)
{
	uint32_t goal = (uint32_t)search->origin.address - at_call;
	bool has_table = false;

	begin(search, entry, MOST_INSTRUCTIONS_FROM_ENTRY);
	while (search->open_count) {
		struct op_arm_path path = search->open[--search->open_count];

		for (; search->budget; search->budget--) {
			uint32_t address = path.address;

			/* A call that never returns has led into the next function. */
			if (path.frame.store_count && pushes_link(search, address))
				break;
			/* An exception can leave the PC in the middle of an instruction. */
			if (goal - address < 4)
				*frame = path.frame;

			enum op_arm_flow flow = op_arm_run(search->origin, search->is_thumb, &path);

			if (goal - address < path.address - address)
				return true;
			if (flow == OP_ARM_IS_LOST && address < goal) {
				*frame = path.frame;
				has_table = true;
			}
			if ((flow == OP_ARM_JUMPS || flow == OP_ARM_MAY_JUMP) &&
			    path.target - entry < LARGEST_FUNCTION)
				open_path(search, &path);
			if (flow == OP_ARM_JUMPS || flow == OP_ARM_IS_LOST ||
			    flow == OP_ARM_RETURNS)
				break;
		}
	}
	return has_table && at_call;
}

/* Arguments that came in registers may have been given room before the push. */
static uint32_t entry_by_push(const struct search *search, uint32_t push)
{
	uint32_t before = word_at(search, push - 4);

	if (search->is_thumb)
		return before >> 20 == 0xb40 || before >> 19 == 0xb080 >> 3 ? push - 2 : push;
	return (before & ~15U) == 0xe92d0000 || (before & ~31U) == 0xe24dd000 ? push - 4 : push;
}

/* For a function that does not return, or not by any way that can be followed. */
static bool find_prologue(struct search *search, bool at_call, struct op_unwind_rule *rule)
{
	uint32_t step = search->is_thumb ? 2 : 4, tried = 0;
	struct op_arm_frame frame;

	for (uint32_t distance = 0; distance < LARGEST_FUNCTION && tried < MOST_ENTRIES_TRIED;
	     distance += step) {
		uint32_t push = (uint32_t)search->origin.address - at_call * step - distance;

		if (!pushes_link(search, push))
			continue;
		tried++;
		if (come_from_entry(search, entry_by_push(search, push), at_call, &frame))
			return op_arm_frame_rule_from_entry(&frame, rule);
	}
	return false;
}

/* By its top byte: arithmetic, a load, a store or a branch. */
static bool may_be_conditional_arm(uint8_t top)
{
	return top < 0xe0 && ((top & 0x0f) <= 5 || (top & 0x0f) == 0x0a);
}

/* Under any condition. */
static bool is_arm_floating_point(const uint8_t *code)
{
	return (code[3] & 0x0f) >= 0x0c && (code[3] & 0x0f) <= 0x0e && (code[1] & 0x0e) == 0x0a;
}

/*
 * Neither perf_event nor a stripped file tells the instruction set. Most ARM instructions are
 * unconditional arithmetic, loads and stores, and few words of Thumb start like those. Calls,
 * floating point, vectors and constants look alike in both, so this looks outwards until it has
 * seen enough.
 */
static bool is_thumb(const struct op_unwind_tables *tables, struct op_code_site site)
{
	const int enough = 9, furthest = 128;
	int for_arm = 0;

	for (int i = 0; site.address % 4 == 0 && i < furthest && abs(for_arm) < enough; i++) {
		int distance = i % 2 ? -2 * (i + 1) : 2 * i;
		const uint8_t *code = op_code_near(site, distance, 4);
		/* The PLT is ARM code, whatever lies next to it. */
		bool counts =
			code && !op_unwind_has_stub(tables, site.address + (uint64_t)distance, 1);
		uint8_t top = counts && !is_arm_floating_point(code) ? code[3] : 0;

		if (top >= 0xe0 && top <= 0xe5)
			for_arm += 3;
		else if (top && top < 0xe8)
			for_arm -= may_be_conditional_arm(top) ? 1 : 3;
	}
	return for_arm <= 0;
}

static bool is_after_call(const struct op_unwind_tables *tables, struct op_code_site site)
{
	const uint8_t *code = op_code_near(site, -OP_CALL_BYTES, OP_CALL_BYTES);
	uint64_t callee;

	return code && tables->arch->ends_in_call(code, site.address, &callee);
}

/* The call that ends at the place mostly tells, since few look like one in both sets. */
static bool is_thumb_call(const struct op_unwind_tables *tables, struct op_code_site site)
{
	uint32_t call = op_instruction_at(op_code_near(site, -4, 4), 4);
	bool as_thumb = (call & 0xc000f800) == 0xc000f000 || (call & 0xff870000) == 0x47800000;

	if (!as_thumb)
		return false;
	return (call >> 24 != 0xeb && call >> 25 != 0x7d) || is_thumb(tables, site);
}

static bool find_in_exidx(const struct op_unwind_tables *tables, uint32_t address,
			  struct op_unwind_rule *rule)
{
	struct op_arm_frame frame;

	op_arm_frame_init(&frame);
	return op_arm_exidx_apply(tables->elf, address, &frame) && op_arm_frame_rule(&frame, rule);
}

/* A signal trampoline ends with its system call, so a thread in that is just past its entry. */
static bool is_in_sigreturn(const struct op_unwind_tables *tables, struct op_code_site site,
			    struct op_unwind_rule *rule)
{
	const uint8_t *code = op_code_near(site, -2, 2);
	struct op_unwind_rule before;

	if (!code || site.address % 2 || op_instruction_at(code, 2) != 0xdf00 ||
	    !find_in_exidx(tables, (uint32_t)site.address - 2, &before) ||
	    !(before.flags & OP_RULE_SIGNAL))
		return false;
	*rule = before;
	return true;
}

void op_arm_rule(const struct op_unwind_tables *tables, struct op_code_site site,
		 struct op_unwind_rule *rule)
{
	bool at_call = site.address % 2;
	struct search search;

	if (is_in_sigreturn(tables, site, rule) ||
	    (find_in_exidx(tables, (uint32_t)site.address, rule) &&
	     (at_call || (rule->flags & OP_RULE_SIGNAL))))
		return;
	site.address += at_call;
	site.offset += at_call;
	if (at_call && !is_after_call(tables, site))
		return;
	search.tables = tables;
	search.origin = site;
	search.is_thumb = at_call ? is_thumb_call(tables, site) : is_thumb(tables, site);
	if (find_return(&search, at_call, rule) || find_prologue(&search, at_call, rule))
		return;
	/* Thumb code keeps no frames that could be walked. */
	if (search.is_thumb && rule->kind == OP_RULE_FRAME_POINTER)
		rule->kind = OP_RULE_CUT;
}
