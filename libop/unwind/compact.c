// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/unwind/compact.h"

#define MOST_REACH 4095
#define LAST_LINK_SLOT 127
#define WIDEST_FP_GAP 15

struct op_compact_row op_compact_make(const struct op_arch *machine, uint64_t cfa_base,
				      int64_t cfa_offset, int64_t link_offset, int64_t fp_offset)
{
	int shift = __builtin_ctz(machine->word);
	uint64_t words = (uint64_t)cfa_offset >> shift;
	uint64_t link_slot = -(uint64_t)link_offset >> shift;
	uint64_t fp_gap = fp_offset ? ((uint64_t)link_offset - (uint64_t)fp_offset) >> shift : 0;

	if ((cfa_base != machine->sp && cfa_base != machine->fp) ||
	    ((uint64_t)(cfa_offset | link_offset | fp_offset) & (machine->word - 1U)) ||
	    words >= MOST_REACH || link_slot > LAST_LINK_SLOT || fp_gap > WIDEST_FP_GAP ||
	    (fp_offset && (!link_slot || !fp_gap)) ||
	    (!link_slot && machine->link == OP_NO_REGISTER))
		return (struct op_compact_row){ 0 };
	return (struct op_compact_row){ .reach = (words + 1) & MOST_REACH,
					.from_fp = cfa_base == machine->fp,
					.link_slot = link_slot & LAST_LINK_SLOT,
					.fp_gap = fp_gap & WIDEST_FP_GAP };
}

static bool is_below_cfa(struct op_unwind_value value)
{
	return op_unwind_is_slot(value) && value.offset < 0;
}

struct op_compact_row op_compact_of_rule(const struct op_arch *machine,
					 const struct op_unwind_rule *rule)
{
	struct op_unwind_value link = rule->return_address;
	bool saves_fp = rule->saved_count && rule->saved[0].number == machine->fp;
	bool keeps_link = link.base == machine->link && !link.loads && !link.offset;

	if (rule->kind != OP_RULE_STEP || (rule->flags & ~OP_RULE_BRIEF) || rule->cfa.loads ||
	    !(keeps_link || is_below_cfa(link)) ||
	    (saves_fp && !is_below_cfa(rule->saved[0].value)))
		return (struct op_compact_row){ 0 };
	return op_compact_make(machine, rule->cfa.base, rule->cfa.offset, link.offset,
			       saves_fp ? rule->saved[0].value.offset : 0);
}

void op_compact_expand(const struct op_arch *machine, struct op_compact_row brief,
		       struct op_unwind_rule *rule)
{
	int32_t link_offset = -(int32_t)brief.link_slot * machine->word;

	rule->kind = OP_RULE_STEP;
	rule->flags = OP_RULE_BRIEF;
	rule->saved_count = 0;
	rule->cfa = (struct op_unwind_value){ .base = brief.from_fp ? machine->fp : machine->sp,
					      .offset = (brief.reach - 1) * machine->word };
	rule->return_address = op_unwind_word_at(OP_UNWIND_CFA, link_offset);
	if (!brief.link_slot && machine->link != OP_NO_REGISTER)
		rule->return_address = (struct op_unwind_value){ .base = machine->link };
	if (brief.fp_gap)
		op_unwind_rule_save(rule, machine->fp,
				    op_unwind_word_at(OP_UNWIND_CFA,
						      link_offset - brief.fp_gap * machine->word));
}

bool op_compact_table_is_sound(const struct op_compact_table *table, size_t size)
{
	bool is_sound =
		size > sizeof(*table) && table->firsts[0] && size == op_compact_table_size(table);

	for (size_t i = 0; is_sound && i < OP_COMPACT_BUCKETS; i++)
		is_sound = table->firsts[i] <= table->firsts[i + 1];
	return is_sound;
}
