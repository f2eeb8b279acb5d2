// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Unwinds RISC-V code that has no table, such as the vdso and the C code of GCC before 13. Any way
 * from an instruction to its function's return undoes the frame, so this runs along one, and keeps
 * each register's value in terms of the registers at the start. Where no way leads to a return, it
 * runs from the nearest prologue to the instruction instead.
 */
#include "libop/arch/machines.h"
#include "libop/arch/riscv_instruction.h"

#define MOST_INSTRUCTIONS 2048
#define MOST_OPEN_PATHS 24
#define MOST_STORES 32
#define FARTHEST_PROLOGUE 32768
#define MOST_PROLOGUES 2
#define TARGET_BITS 8192
#define SAVED_IN_FRAME (OP_RISCV_PRESERVED | 1U << OP_RISCV_RA)
#define KEPT_BY_CALL (OP_RISCV_PRESERVED | 1U << OP_RISCV_SP | 1U << OP_RISCV_ZERO)

static const struct op_traced_value unknown = { .base = OP_NO_REGISTER };

struct path {
	/* Of the next instruction, from the site. */
	int64_t distance;
	/* A constant is counted from the zero register. */
	struct op_traced_value registers[OP_TRACED_REGISTERS];
	/* Where the path has saved registers, so that loading them gives their values back. */
	struct store {
		struct op_traced_value address, value;
	} stores[MOST_STORES];
	size_t store_count;
	/* An indirect jump is then a tail call, and not through a jump table. */
	bool is_leaving;
};

struct search {
	struct op_code_site site;
	unsigned int budget;
	/* The taken sides of the branches that have been passed. */
	struct path open[MOST_OPEN_PATHS];
	size_t open_count;
	uint8_t reached_targets[TARGET_BITS / 8];
};

enum flow {
	GOES_ON,
	RETURNS,
	IS_LOST,
};

static bool is_constant(struct op_traced_value value)
{
	return value.base == OP_RISCV_ZERO && !value.loads;
}

static struct op_traced_value plus(struct op_traced_value value, int32_t addend)
{
	if (addend && (value.loads || __builtin_add_overflow(value.offset, addend, &value.offset)))
		return unknown;
	return value;
}

static struct op_traced_value sum(struct op_traced_value one, struct op_traced_value other)
{
	if (is_constant(other))
		return plus(one, other.offset);
	return is_constant(one) ? plus(other, one.offset) : unknown;
}

static bool is_plain(struct op_traced_value value)
{
	return value.base != OP_NO_REGISTER && !value.loads;
}

/* `store_count` if the path has stored nothing there. */
static size_t find_store(const struct path *path, struct op_traced_value address)
{
	size_t i = 0;

	while (i < path->store_count && (path->stores[i].address.base != address.base ||
					 path->stores[i].address.offset != address.offset))
		i++;
	return i;
}

static struct op_traced_value load(const struct path *path, struct op_traced_value address)
{
	size_t index = find_store(path, address);

	if (!is_plain(address))
		return unknown;
	address.loads = true;
	return index < path->store_count ? path->stores[index].value : address;
}

static enum flow store(struct path *path, struct op_traced_value address, uint8_t source)
{
	size_t index = find_store(path, address);

	if (!is_plain(address) || (index == path->store_count && !(SAVED_IN_FRAME >> source & 1)))
		return GOES_ON;
	if (index == MOST_STORES)
		return IS_LOST;
	path->stores[index] = (struct store){ address, path->registers[source] };
	path->store_count += index == path->store_count;
	return GOES_ON;
}

static enum flow pass_call(struct path *path)
{
	for (unsigned int number = 0; number < OP_TRACED_REGISTERS; number++)
		if (!(KEPT_BY_CALL >> number & 1))
			path->registers[number] = unknown;
	path->is_leaving = false;
	return GOES_ON;
}

static bool is_first_to_reach(struct search *search, int64_t target)
{
	uint64_t index = (uint64_t)target / 2 % TARGET_BITS;
	uint8_t *byte = &search->reached_targets[index / 8], bit = (uint8_t)(1U << index % 8);
	bool is_first = !(*byte & bit);

	*byte |= bit;
	return is_first;
}

static enum flow jump_through_register(struct path *path, struct op_riscv_instruction jump,
				       bool follows_auipc)
{
	if (jump.rd == OP_RISCV_RA)
		return pass_call(path);
	/* A PLT stub links in t1, and leaves the return address alone. */
	if (jump.rd)
		return jump.rd == OP_RISCV_T1 ? RETURNS : IS_LOST;
	return jump.rs1 == OP_RISCV_RA || follows_auipc || path->is_leaving ? RETURNS : IS_LOST;
}

static enum flow execute(struct search *search, struct path *path, struct op_riscv_instruction next,
			 bool follows_auipc)
{
	struct op_traced_value *registers = path->registers, result = unknown;
	struct op_traced_value operand = plus(registers[next.rs1], next.immediate);
	int64_t target = path->distance + next.immediate;

	path->distance += next.size;
	switch (next.operation) {
	case OP_RISCV_ADD:
		result = sum(operand, registers[next.rs2]);
		if (next.rd == OP_RISCV_SP)
			path->is_leaving = next.rs1 == OP_RISCV_SP && next.immediate > 0;
		break;
	case OP_RISCV_LOAD:
		result = load(path, operand);
		break;
	case OP_RISCV_STORE:
		return store(path, operand, next.rs2);
	case OP_RISCV_BRANCH:
		if (search->open_count < MOST_OPEN_PATHS && is_first_to_reach(search, target)) {
			search->open[search->open_count] = *path;
			search->open[search->open_count++].distance = target;
		}
		return GOES_ON;
	case OP_RISCV_JAL:
		if (next.rd == OP_RISCV_RA)
			return pass_call(path);
		path->distance = target;
		return !next.rd && is_first_to_reach(search, target) ? GOES_ON : IS_LOST;
	case OP_RISCV_JALR:
		return jump_through_register(path, next, follows_auipc);
	case OP_RISCV_TRAP:
		return IS_LOST;
	default:
		break;
	}
	if (next.rd)
		registers[next.rd] = result;
	return GOES_ON;
}

/* A path that runs past a call that never returns, into other code, mostly fails this. */
static bool has_undone_frame(const struct path *path)
{
	for (unsigned int number = 0; number < OP_TRACED_REGISTERS; number++) {
		struct op_traced_value value = path->registers[number];

		if ((SAVED_IN_FRAME >> number & 1) &&
		    (value.base == OP_NO_REGISTER || value.base == OP_RISCV_ZERO))
			return false;
	}
	return is_plain(path->registers[OP_RISCV_SP]) && !is_constant(path->registers[OP_RISCV_SP]);
}

/* Runs a path until it returns, or with `stops_at_site` until it comes to the site's instruction.
 */
static bool follow(struct search *search, struct path *path, bool stops_at_site)
{
	enum flow flow = GOES_ON;

	for (bool follows_auipc = false; flow == GOES_ON && search->budget; search->budget--) {
		const uint8_t *code = op_code_near(search->site, path->distance, 4);

		if (!code)
			return false;

		struct op_riscv_instruction next = op_riscv_decode(op_instruction_at(code, 4));

		if (stops_at_site && path->distance <= 0 && path->distance + next.size > 0)
			return true;
		flow = execute(search, path, next, follows_auipc);
		follows_auipc = next.operation == OP_RISCV_AUIPC;
	}
	return !stops_at_site && flow == RETURNS && has_undone_frame(path);
}

static struct path path_from(int64_t distance)
{
	struct path path = { .distance = distance };

	for (uint8_t number = 0; number < OP_TRACED_REGISTERS; number++)
		path.registers[number].base = number;
	return path;
}

/* Tries each way on from `path`, and leaves there the first that succeeds. */
static bool search_from(struct op_code_site site, struct path *path, bool stops_at_site)
{
	struct search search = { site, MOST_INSTRUCTIONS, .open_count = 0 };

	while (!follow(&search, path, stops_at_site)) {
		if (!search.open_count)
			return false;
		*path = search.open[--search.open_count];
	}
	return true;
}

static bool is_on_stack(struct op_traced_value value)
{
	return value.base == OP_RISCV_SP && !value.loads;
}

/* Turns a path from a prologue to the site around. It must have saved the return address. */
static bool undo_prologue(const struct path *path, struct path *undone)
{
	uint8_t base = is_on_stack(path->registers[OP_RISCV_SP]) ? OP_RISCV_SP : OP_RISCV_S0;
	int32_t depth = path->registers[base].offset;

	if (!is_on_stack(path->registers[base]) || depth > 0 || depth == INT32_MIN)
		return false;

	struct op_traced_value cfa = { -depth, .base = base };

	*undone = path_from(0);
	undone->registers[OP_RISCV_SP] = cfa;
	for (size_t i = path->store_count; i-- > 0;) {
		struct store saved = path->stores[i];

		if (is_on_stack(saved.address) && is_plain(saved.value) && !saved.value.offset &&
		    (SAVED_IN_FRAME >> saved.value.base & 1))
			undone->registers[saved.value.base] =
				load(undone, plus(cfa, saved.address.offset));
	}
	return undone->registers[OP_RISCV_RA].loads;
}

static bool lowers_stack(const uint8_t *code)
{
	struct op_riscv_instruction add = op_riscv_decode(op_instruction_at(code, 4));

	return add.operation == OP_RISCV_ADD && add.rd == OP_RISCV_SP && add.rs1 == OP_RISCV_SP &&
	       add.immediate < 0 && add.immediate % 16 == 0;
}

/*
 * A path can run past a call that never returns, into the next function. If that makes a call at
 * the site, it has a nearer prologue of its own. Any other site must be reached without a call.
 */
static bool trace_from_prologue(struct op_code_site site, bool is_call, struct path *undone)
{
	unsigned int tried = 0;

	for (int64_t distance = is_call - 2;
	     distance > -FARTHEST_PROLOGUE && tried < MOST_PROLOGUES; distance -= 2) {
		const uint8_t *code = op_code_near(site, distance, 4);

		if (!code)
			break;
		if (!lowers_stack(code))
			continue;

		struct path path = path_from(distance);

		tried++;
		if (!search_from(site, &path, true))
			return false;
		/* A large frame is made in two steps, and the return address is saved in between.
		 */
		if (undo_prologue(&path, undone))
			return is_call || is_plain(path.registers[OP_RISCV_RA]);
	}
	return false;
}

bool op_riscv_trace_to_return(struct op_code_site site,
			      struct op_traced_value registers[OP_TRACED_REGISTERS])
{
	/* An odd address is the last byte of a call. */
	bool is_call = site.address % 2;
	struct path path = path_from(is_call);

	if (is_call)
		pass_call(&path);
	if (!search_from(site, &path, false) && !trace_from_prologue(site, is_call, &path))
		return false;
	memcpy(registers, path.registers, sizeof(path.registers));
	return true;
}
