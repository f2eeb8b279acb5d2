// SPDX-License-Identifier: GPL-2.0-or-later
#include "daemon/source/perf/convert.h"

/* The default of kernel.perf_event_max_stack, which holds for an event that sets no limit. */
#define USUAL_MOST_FRAMES 127

static enum frame_space space_of(uint16_t misc)
{
	switch (misc & PERF_RECORD_MISC_CPUMODE_MASK) {
	case PERF_RECORD_MISC_KERNEL:
		return FRAME_KERNEL;
	case PERF_RECORD_MISC_HYPERVISOR:
		return FRAME_HYPERVISOR;
	case PERF_RECORD_MISC_GUEST_KERNEL:
	case PERF_RECORD_MISC_GUEST_USER:
		return FRAME_GUEST;
	default:
		return FRAME_USER;
	}
}

struct record_frame perf_convert_address(const struct op_perf_record *sample)
{
	return (struct record_frame){ .address = sample->sample.address,
				      .space = space_of(sample->header.misc) };
}

/* 'perf record --user-regs' can leave out registers that the unwinder would ask for. */
static uint32_t unsampled_registers(const struct op_arch *arch, uint64_t mask)
{
	uint32_t unknown = arch->general;

	for (; mask; mask &= mask - 1) {
		uint8_t number = arch->perf_registers[__builtin_ctzll(mask)];

		unknown &= number < 32 ? ~(UINT32_C(1) << number) : UINT32_MAX;
	}
	return unknown;
}

const struct op_arch *perf_convert_stack(const struct op_perf_sample *decoded,
					 const struct perf_event_attr *attr,
					 const struct op_arch *recorder,
					 struct perf_stack_room *room, struct record_sample *sample)
{
	struct record_registers *registers = &room->registers;

	for (struct op_cursor chain = decoded->chain; op_cursor_left(&chain);)
		room->chain[sample->chain_length++] = op_cursor_u64(&chain);
	sample->chain = room->chain;
	sample->flags |= SAMPLE_NEEDS_UNWINDING;
	if (sample->chain_length <=
	    (attr->sample_max_stack ? attr->sample_max_stack : USUAL_MOST_FRAMES))
		sample->flags |= SAMPLE_CHAIN_IS_WHOLE;
	if (recorder && recorder->chain_has_link_register)
		sample->flags |= SAMPLE_CHAIN_HAS_LINK_REGISTER;
	if (!decoded->abi || !recorder || !recorder->can_unwind ||
	    !(attr->sample_type & PERF_SAMPLE_STACK_USER))
		return NULL;
	*registers = (struct record_registers){ 0 };

	const struct op_arch *arch = op_perf_user_registers(
		decoded, recorder, attr->sample_regs_user, &registers->pc, registers->values);

	if (!arch)
		return NULL;
	registers->elf_machine = arch->elf_machine;
	if (recorder->perf_register_mask & ~attr->sample_regs_user)
		registers->unknown = unsampled_registers(arch, attr->sample_regs_user);
	sample->registers = registers;
	sample->stack = decoded->stack;
	sample->stack_size = decoded->stack_size;
	return arch;
}

bool perf_convert_sideband(const struct op_perf_record *decoded, struct record *record)
{
	uint16_t misc = decoded->header.misc;

	switch (decoded->header.type) {
	case PERF_RECORD_COMM:
		record->kind = RECORD_NAME;
		record->name.text = decoded->name;
		record->name.is_exec = misc & PERF_RECORD_MISC_COMM_EXEC;
		return true;
	case PERF_RECORD_FORK:
		record->kind = RECORD_FORK;
		record->parent = (struct sample_id){ decoded->parent.tgid, decoded->parent.tid,
						     record->id.time_ns };
		return true;
	case PERF_RECORD_EXIT:
		record->kind = RECORD_EXIT;
		return true;
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		record->kind = RECORD_SWITCH;
		record->switch_kind = !(misc & PERF_RECORD_MISC_SWITCH_OUT) ? SWITCH_IN :
				      misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ?
									      SWITCH_PREEMPTED :
									      SWITCH_OUT;
		return true;
	case PERF_RECORD_KSYMBOL:
		record->kind = RECORD_KERNEL_SYMBOL;
		record->id.tgid = record->id.tid = 0;
		record->kernel_symbol.start = decoded->kernel_symbol.start;
		record->kernel_symbol.size = decoded->kernel_symbol.size;
		record->kernel_symbol.name =
			decoded->kernel_symbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER ?
				"" :
				decoded->kernel_symbol.name;
		return true;
	case PERF_RECORD_CGROUP:
		record->kind = RECORD_CGROUP;
		record->cgroup.id = decoded->cgroup.id;
		record->cgroup.path = decoded->cgroup.path;
		return true;
	default:
		return false;
	}
}
