// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/unwind/sources.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <sys/mman.h>

#include "libop/elf/debug_file.h"

#define CONSTANT OP_NO_REGISTER
#define DEEPEST_EXPRESSION 8

/*
 * Given sections, libdw misses the search table when it lies behind .eh_frame, and then reads the
 * whole of that for one address. Given none, it finds the table through the program header.
 */
static Elf *hide_sections(struct op_cfi *cfi)
{
	const struct op_elf *elf = cfi->elf;
	size_t index = 0;
	GElf_Phdr segment;

	if (!op_elf_next_segment(elf, PT_GNU_EH_FRAME, &index, &segment))
		return NULL;

	void *view = mmap(NULL, elf->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
			  elf->fd, 0);

	if (view == MAP_FAILED)
		return NULL;
	cfi->view = view;
	if (op_elf_word_size(elf) == 8) {
		Elf64_Ehdr *header = view;

		header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
	} else {
		Elf32_Ehdr *header = view;

		header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
	}
	return elf_memory(view, elf->size);
}

void op_cfi_init(struct op_cfi *cfi, const struct op_elf *elf)
{
	*cfi = (struct op_cfi){ .elf = elf };
	cfi->sectionless = hide_sections(cfi);
	if (cfi->sectionless)
		cfi->eh_frame = dwarf_getcfi_elf(cfi->sectionless);
	if (!cfi->eh_frame)
		cfi->eh_frame = dwarf_getcfi_elf(elf->handle);
}

void op_cfi_deinit(struct op_cfi *cfi)
{
	dwarf_end(cfi->dwarf);
	op_elf_destroy(cfi->debug_file);
	dwarf_cfi_end(cfi->eh_frame);
	elf_end(cfi->sectionless);
	if (cfi->view)
		munmap(cfi->view, cfi->elf->size);
}

/* Opening DWARF unpacks all of it, so that is done only for a file that has the section. */
static void open_debug_frame(struct op_cfi *cfi)
{
	const struct op_elf *holder = cfi->elf;
	/* It takes no warning: symbolizing the frames meets the same error, and reports it. */
	struct op_debug_search search = { .path = holder->path, .folder = -1 };
	struct op_section section;

	cfi->has_sought_debug_frame = true;
	if (!op_elf_find_section(holder, ".debug_frame", &section))
		holder = cfi->debug_file = op_debug_file_find(&search, holder);
	if (holder && op_elf_find_section(holder, ".debug_frame", &section))
		cfi->dwarf = dwarf_begin_elf(holder->handle, DWARF_C_READ, NULL);
}

/* A DWARF expression's value, evaluated as far as it can be without the registers' values. */
struct term {
	uint8_t base;
	bool loads;
	uint64_t offset;
	uint64_t addend;
};

struct reduction {
	const struct op_arch *arch;
	uint64_t address;
	struct term terms[DEEPEST_EXPRESSION];
	size_t depth;
	bool has_used_address;
};

static bool push(struct reduction *reduction, uint64_t base, uint64_t offset)
{
	if (reduction->depth == DEEPEST_EXPRESSION)
		return false;
	reduction->terms[reduction->depth++] = (struct term){ (uint8_t)base, .offset = offset };
	return true;
}

static bool push_register(struct reduction *reduction, uint64_t number, uint64_t offset)
{
	if (number != reduction->arch->pc)
		return number < OP_UNWIND_REGISTERS && push(reduction, number, offset);
	reduction->has_used_address = true;
	/* As in a PLT, where only the low bits count, which loading does not change. */
	return push(reduction, CONSTANT, reduction->address + offset);
}

static bool load(struct reduction *reduction)
{
	if (!reduction->depth)
		return false;

	struct term *top = &reduction->terms[reduction->depth - 1];

	if (top->loads || top->base == CONSTANT)
		return false;
	top->loads = true;
	return true;
}

static bool combine(struct reduction *reduction, uint8_t operation)
{
	if (reduction->depth < 2)
		return false;

	struct term right = reduction->terms[--reduction->depth];
	struct term *left = &reduction->terms[reduction->depth - 1];

	if (right.base != CONSTANT)
		return false;
	if (operation == DW_OP_plus || operation == DW_OP_minus) {
		*(left->loads ? &left->addend : &left->offset) +=
			operation == DW_OP_plus ? right.offset : -right.offset;
		return true;
	}
	if (operation == DW_OP_and)
		left->offset &= right.offset;
	else if (operation == DW_OP_ge)
		left->offset = left->offset >= right.offset;
	else if (operation == DW_OP_shl && right.offset < 64)
		left->offset <<= right.offset;
	else
		return false;
	return left->base == CONSTANT;
}

static bool apply(struct reduction *reduction, const Dwarf_Op *op)
{
	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
		return push(reduction, CONSTANT, op->atom - DW_OP_lit0);
	if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
		return push(reduction, CONSTANT, op->number);
	if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		return push_register(reduction, op->atom - DW_OP_breg0, op->number);
	switch (op->atom) {
	case DW_OP_bregx:
		return push_register(reduction, op->number, op->number2);
	case DW_OP_regx:
		return push_register(reduction, op->number, 0);
	case DW_OP_call_frame_cfa:
		return push(reduction, OP_UNWIND_CFA, 0);
	case DW_OP_plus_uconst:
		return push(reduction, CONSTANT, op->number) && combine(reduction, DW_OP_plus);
	case DW_OP_deref:
		return load(reduction);
	case DW_OP_stack_value:
		return true;
	default:
		return combine(reduction, op->atom);
	}
}

/* With `is_location`, the expression gives the value's address, unless it ends by denying that. */
static bool reduce(struct reduction *reduction, const Dwarf_Op *ops, size_t count, bool is_location,
		   struct op_unwind_value *value)
{
	reduction->depth = 0;
	for (size_t i = 0; i < count; i++)
		if (!apply(reduction, &ops[i]))
			return false;
	if (!reduction->depth || (is_location && ops[count - 1].atom != DW_OP_stack_value &&
				  ops[count - 1].atom != DW_OP_regx && !load(reduction)))
		return false;

	struct term top = reduction->terms[reduction->depth - 1];

	*value = (struct op_unwind_value){ (int32_t)top.offset, (int16_t)top.addend, top.base,
					   top.loads };
	return top.base != CONSTANT && (uint64_t)value->addend == top.addend &&
	       (reduction->arch->word == 4 || (uint64_t)value->offset == top.offset);
}

enum whereabouts {
	UNDEFINED,
	UNCHANGED,
	MOVED,
	OUT_OF_REACH,
};

static enum whereabouts find_register(struct reduction *reduction, Dwarf_Frame *frame, int number,
				      struct op_unwind_value *value)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, room, &ops, &count) != 0)
		return OUT_OF_REACH;
	if (!count)
		return ops ? UNDEFINED : UNCHANGED;
	return reduce(reduction, ops, count, true, value) ? MOVED : OUT_OF_REACH;
}

static void count_from_register(struct op_unwind_value *value, struct op_unwind_value cfa)
{
	if (value->base != OP_UNWIND_CFA)
		return;
	value->base = cfa.base;
	value->offset = (int32_t)((uint32_t)value->offset + (uint32_t)cfa.offset);
}

/* Some trampolines' tables call the saved context the CFA. Ours is always the stack pointer. */
static void make_cfa_of(struct op_unwind_rule *rule, struct op_unwind_value sp)
{
	count_from_register(&sp, rule->cfa);
	count_from_register(&rule->return_address, rule->cfa);
	for (size_t i = 0; i < rule->saved_count; i++)
		count_from_register(&rule->saved[i].value, rule->cfa);
	rule->cfa = sp;
}

static enum op_rule_kind translate(struct reduction *reduction, Dwarf_Frame *frame, int link,
				   struct op_unwind_rule *rule)
{
	const struct op_arch *arch = reduction->arch;
	uint32_t wanted = rule->flags & OP_RULE_SIGNAL ? arch->general : arch->preserved;
	enum whereabouts whereabouts = find_register(reduction, frame, link, &rule->return_address);
	struct op_unwind_value value;
	Dwarf_Op *ops;
	size_t count;

	if (whereabouts == UNDEFINED)
		return OP_RULE_ROOT;
	if (whereabouts == UNCHANGED && link == arch->link)
		rule->return_address = (struct op_unwind_value){ .base = arch->link };
	else if (whereabouts != MOVED)
		return OP_RULE_CUT;
	if (dwarf_frame_cfa(frame, &ops, &count) != 0 ||
	    !reduce(reduction, ops, count, false, &rule->cfa) || rule->cfa.base == OP_UNWIND_CFA)
		return OP_RULE_CUT;
	/* Highest first, so that the frame pointer and the link register always find room. */
	for (int number = OP_UNWIND_REGISTERS - 1; number >= 0; number--) {
		if (!(wanted >> number & 1) || number == arch->sp)
			continue;
		if (find_register(reduction, frame, number, &value) == MOVED)
			op_unwind_rule_save(rule, (uint32_t)number, value);
	}
	if (find_register(reduction, frame, arch->sp, &value) != MOVED)
		return OP_RULE_STEP;
	/* longjmp and its like go on with a stack pointer that is not the CFA. */
	if (!(rule->flags & OP_RULE_SIGNAL))
		return value.base == OP_UNWIND_CFA ? OP_RULE_STEP : OP_RULE_CUT;
	if (op_unwind_is_slot(value) && !rule->cfa.loads)
		make_cfa_of(rule, value);
	return OP_RULE_STEP;
}

static Dwarf_Frame *find_frame(Dwarf_CFI *table, uint64_t address)
{
	Dwarf_Frame *frame = NULL;

	return table && dwarf_cfi_addrframe(table, address, &frame) == 0 ? frame : NULL;
}

/* After DW_CFA_restore_state, libdw gives a row too early a start, so the start is checked. */
static struct op_unwind_stretch measure_row(Dwarf_CFI *table, Dwarf_Frame *frame, uint64_t address)
{
	Dwarf_Addr start = 0, end = 0, end_of_first = 0;

	dwarf_frame_info(frame, &start, &end, NULL);
	if (end <= address)
		return (struct op_unwind_stretch){ address, 1 };

	OP_AUTO_FREE Dwarf_Frame *first = start < address ? find_frame(table, start) : NULL;

	if (first)
		dwarf_frame_info(first, NULL, &end_of_first, NULL);
	if (end_of_first != end)
		start = address;
	return (struct op_unwind_stretch){ start, end - start };
}

bool op_cfi_find(struct op_cfi *cfi, uint64_t address, struct op_unwind_rule *rule,
		 struct op_unwind_stretch *stretch)
{
	struct reduction reduction = { .arch = cfi->elf->arch, .address = address };
	Dwarf_CFI *table = cfi->eh_frame;
	OP_AUTO_FREE Dwarf_Frame *frame = find_frame(table, address);
	bool is_signal = false;

	if (!frame) {
		if (!cfi->has_sought_debug_frame)
			open_debug_frame(cfi);
		table = dwarf_getcfi(cfi->dwarf);
		frame = find_frame(table, address);
	}
	if (!frame)
		return false;

	int link = dwarf_frame_info(frame, NULL, NULL, &is_signal);

	*rule = (struct op_unwind_rule){ .flags = is_signal ? OP_RULE_SIGNAL : 0 };
	rule->kind = (uint8_t)translate(&reduction, frame, link, rule);
	if (rule->kind != OP_RULE_STEP)
		*rule = (struct op_unwind_rule){ .kind = rule->kind };
	if (stretch)
		*stretch = reduction.has_used_address ? (struct op_unwind_stretch){ address, 1 } :
							measure_row(table, frame, address);
	return true;
}
