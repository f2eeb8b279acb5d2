// SPDX-License-Identifier: GPL-2.0-or-later
/* The tables of ARM's Exception Handling ABI, which libdw does not read. */
#include "libop/unwind/arm_frame.h"

#define ENTRY_SIZE 8
#define CANNOT_UNWIND 1
#define COMPACT (UINT32_C(1) << 31)
#define FINISH 0xb0

/* Opcodes are packed into words, from the top byte down. */
struct opcodes {
	uint32_t word;
	unsigned int bytes_left;
	unsigned int words_left;
	struct op_cursor more;
};

static uint8_t next_opcode(struct opcodes *opcodes)
{
	if (!opcodes->bytes_left) {
		if (!opcodes->words_left)
			return FINISH;
		opcodes->words_left--;
		opcodes->word = op_cursor_u32(&opcodes->more);
		opcodes->bytes_left = 4;
	}
	return (uint8_t)(opcodes->word >> 8 * --opcodes->bytes_left);
}

static uint32_t relative_address(uint64_t place, uint32_t word)
{
	return (uint32_t)place + (uint32_t)op_signed_field(word, 31);
}

/* The second word of the last entry that starts at or before the address, and where that is. */
static uint32_t find_entry(const struct op_elf *elf, uint32_t address, uint64_t *place)
{
	GElf_Phdr segment;
	size_t index = 0;
	uint32_t found = CANNOT_UNWIND;

	if (!op_elf_next_segment(elf, PT_ARM_EXIDX, &index, &segment))
		return found;

	struct op_cursor entries = op_elf_range(elf, segment.p_offset, segment.p_filesz);

	for (size_t low = 0, high = op_cursor_left(&entries) / ENTRY_SIZE; low < high;) {
		size_t middle = low + (high - low) / 2;
		uint64_t entry = segment.p_vaddr + middle * ENTRY_SIZE;

		op_cursor_seek(&entries, middle * ENTRY_SIZE);
		if ((relative_address(entry, op_cursor_u32(&entries)) & ~1U) > address) {
			high = middle;
			continue;
		}
		found = op_cursor_u32(&entries);
		*place = entry + 4;
		low = middle + 1;
	}
	return found;
}

static bool find_opcodes(const struct op_elf *elf, uint32_t address, struct opcodes *opcodes)
{
	uint64_t place = 0;

	*opcodes = (struct opcodes){ .word = find_entry(elf, address, &place), .bytes_left = 3 };
	if (opcodes->word == CANNOT_UNWIND)
		return false;
	if (!(opcodes->word & COMPACT)) {
		opcodes->more = op_elf_loaded(elf, relative_address(place, opcodes->word));
		opcodes->word = op_cursor_u32(&opcodes->more);
	}
	if (!(opcodes->word & COMPACT)) {
		/* That was a personality routine. GCC's and LLVM's are followed by the opcodes. */
		opcodes->word = op_cursor_u32(&opcodes->more);
		opcodes->words_left = opcodes->word >> 24;
	} else if (opcodes->word >> 24 != 0x80) {
		opcodes->words_left = opcodes->word >> 16 & 0xff;
		opcodes->bytes_left = 2;
	}
	return true;
}

static int64_t take_large_size(struct opcodes *opcodes)
{
	int64_t words = 0;
	uint8_t byte = 0x80;

	for (unsigned int shift = 0; (byte & 0x80) && shift < 32; shift += 7) {
		byte = next_opcode(opcodes);
		words |= (int64_t)(byte & 0x7f) << shift;
	}
	return 0x204 + 4 * words;
}

static bool apply(struct opcodes *opcodes, uint8_t opcode, struct op_arm_frame *frame)
{
	int64_t low = opcode & 7, size = 0;

	if (opcode < 0x80) {
		size = (int64_t)((opcode & 0x3f) + 1) * (opcode & 0x40 ? -4 : 4);
	} else if (opcode < 0x90) {
		uint32_t mask = (opcode & 0x0fU) << 12 | (uint32_t)next_opcode(opcodes) << 4;

		op_arm_frame_pop(frame, mask);
		return mask != 0;
	} else if (opcode < 0xa0) {
		op_arm_frame_add(frame, OP_ARM_SP, opcode & 0x0f, 0);
	} else if (opcode < 0xb0) {
		op_arm_frame_pop(frame,
				 ((2U << low) - 1) << 4 | (opcode & 8 ? 1U << OP_ARM_LR : 0));
	} else if (opcode == 0xb1) {
		op_arm_frame_pop(frame, next_opcode(opcodes) & 0x0f);
	} else if (opcode == 0xb2) {
		size = take_large_size(opcodes);
	} else if (opcode == 0xb3 || opcode == 0xc8 || opcode == 0xc9) {
		/* The rest pop floating-point registers, some with a word of padding. */
		size = 8 * ((next_opcode(opcodes) & 0x0f) + 1) + (opcode == 0xb3 ? 4 : 0);
	} else if ((opcode & 0xf8) == 0xb8 || (opcode & 0xf8) == 0xd0) {
		size = 8 * (low + 1) + (opcode < 0xd0 ? 4 : 0);
	} else {
		return false;
	}
	op_arm_frame_add(frame, OP_ARM_SP, OP_ARM_SP, size);
	return true;
}

bool op_arm_exidx_apply(const struct op_elf *elf, uint32_t address, struct op_arm_frame *frame)
{
	struct opcodes opcodes;

	if (!find_opcodes(elf, address, &opcodes))
		return false;

	struct op_arm_frame left = *frame;

	for (uint8_t opcode; (opcode = next_opcode(&opcodes)) != FINISH;)
		if (!apply(&opcodes, opcode, &left))
			return false;
	if (opcodes.more.failed)
		return false;
	*frame = left;
	return true;
}
