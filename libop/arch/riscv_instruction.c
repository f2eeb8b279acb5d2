// SPDX-License-Identifier: GPL-2.0-or-later
#include "libop/arch/riscv_instruction.h"

#define ECALL 0x73
#define INSTRUCTION(name, ...) \
	((struct op_riscv_instruction){ .operation = OP_RISCV_##name, __VA_ARGS__ })

/* Bits `high` down to `low`, moved so that the lowest is bit `to`. */
static uint32_t field(uint32_t bits, unsigned int high, unsigned int low, unsigned int to)
{
	return (bits >> low & ((2U << (high - low)) - 1)) << to;
}

static uint8_t register_at(uint32_t bits, unsigned int low)
{
	return bits >> low & 31;
}

/* Most compressed instructions can name only x8 to x15. */
static uint8_t short_register_at(uint32_t bits, unsigned int low)
{
	return (uint8_t)(8 + (bits >> low & 7));
}

static struct op_riscv_instruction decode_quadrant_0(uint32_t bits)
{
	uint8_t data = short_register_at(bits, 2), base = short_register_at(bits, 7);
	int32_t offset = (int32_t)(field(bits, 12, 10, 3) | field(bits, 6, 5, 6));
	int32_t distance = (int32_t)(field(bits, 12, 11, 4) | field(bits, 10, 7, 6) |
				     field(bits, 6, 6, 2) | field(bits, 5, 5, 3));

	switch (bits >> 13) {
	case 0: /* c.addi4spn */
		if (!distance)
			return INSTRUCTION(TRAP);
		return INSTRUCTION(ADD, .rd = data, .rs1 = OP_RISCV_SP, .immediate = distance);
	case 2: /* c.lw */
		return INSTRUCTION(OTHER, .rd = data);
	case 3:
		return INSTRUCTION(LOAD, .rd = data, .rs1 = base, .immediate = offset);
	case 4: /* Zcb's loads and stores of bytes and halves */
		return INSTRUCTION(OTHER, .rd = bits & 0x800 ? OP_RISCV_ZERO : data);
	case 7:
		return INSTRUCTION(STORE, .rs1 = base, .rs2 = data, .immediate = offset);
	default:
		return INSTRUCTION(OTHER);
	}
}

static struct op_riscv_instruction decode_quadrant_1(uint32_t bits)
{
	uint8_t rd = register_at(bits, 7);
	int32_t small = op_signed_field(field(bits, 12, 12, 5) | field(bits, 6, 2, 0), 6);
	uint32_t frame = field(bits, 12, 12, 9) | field(bits, 6, 6, 4) | field(bits, 5, 5, 6) |
			 field(bits, 4, 3, 7) | field(bits, 2, 2, 5);
	uint32_t jump = field(bits, 12, 12, 11) | field(bits, 11, 11, 4) | field(bits, 10, 9, 8) |
			field(bits, 8, 8, 10) | field(bits, 7, 7, 6) | field(bits, 6, 6, 7) |
			field(bits, 5, 3, 1) | field(bits, 2, 2, 5);
	uint32_t branch = field(bits, 12, 12, 8) | field(bits, 11, 10, 3) | field(bits, 6, 5, 6) |
			  field(bits, 4, 3, 1) | field(bits, 2, 2, 5);

	switch (bits >> 13) {
	case 0: /* c.addi */
		return INSTRUCTION(ADD, .rd = rd, .rs1 = rd, .immediate = small);
	case 1: /* c.addiw */
		return INSTRUCTION(OTHER, .rd = rd);
	case 2: /* c.li */
		return INSTRUCTION(ADD, .rd = rd, .immediate = small);
	case 3: /* c.addi16sp and c.lui. With an immediate of 0, the shadow stack's operations. */
		if (rd == OP_RISCV_SP)
			return INSTRUCTION(ADD, .rd = rd, .rs1 = rd,
					   .immediate = op_signed_field(frame, 10));
		return INSTRUCTION(ADD, .rd = small ? rd : OP_RISCV_ZERO,
				   .immediate = small * 4096);
	case 4:
		return INSTRUCTION(OTHER, .rd = short_register_at(bits, 7));
	case 5:
		return INSTRUCTION(JAL, .immediate = op_signed_field(jump, 12));
	default:
		return INSTRUCTION(BRANCH, .immediate = op_signed_field(branch, 9));
	}
}

static struct op_riscv_instruction decode_quadrant_2(uint32_t bits)
{
	uint8_t rd = register_at(bits, 7), rs2 = register_at(bits, 2);
	uint32_t loaded = field(bits, 12, 12, 5) | field(bits, 6, 5, 3) | field(bits, 4, 2, 6);
	uint32_t stored = field(bits, 12, 10, 3) | field(bits, 9, 7, 6);
	bool adds_or_links = bits & 0x1000;

	switch (bits >> 13) {
	case 0: /* c.slli */
	case 2: /* c.lwsp */
		return INSTRUCTION(OTHER, .rd = rd);
	case 3:
		return INSTRUCTION(LOAD, .rd = rd, .rs1 = OP_RISCV_SP,
				   .immediate = (int32_t)loaded);
	case 4: /* c.mv, c.add, c.ebreak, c.jr and c.jalr */
		if (rs2)
			return INSTRUCTION(ADD, .rd = rd, .rs1 = adds_or_links ? rd : OP_RISCV_ZERO,
					   .rs2 = rs2);
		if (!rd)
			return INSTRUCTION(TRAP);
		return INSTRUCTION(JALR, .rd = adds_or_links ? OP_RISCV_RA : OP_RISCV_ZERO,
				   .rs1 = rd);
	case 7:
		return INSTRUCTION(STORE, .rs1 = OP_RISCV_SP, .rs2 = rs2,
				   .immediate = (int32_t)stored);
	default:
		return INSTRUCTION(OTHER);
	}
}

/* Most floating-point and vector instructions name a register of their own kind as rd. */
static struct op_riscv_instruction decode_other(uint32_t bits)
{
	struct op_riscv_instruction writes = INSTRUCTION(OTHER, .rd = register_at(bits, 7));
	uint32_t minor = field(bits, 14, 12, 0), function = bits >> 27;

	switch (bits & 0x7f) {
	case 0x03: /* loads */
	case 0x13: /* arithmetic */
	case 0x1b:
	case 0x2f: /* atomics */
	case 0x33:
	case 0x3b:
		return writes;
	case 0x07: /* floating-point and vector loads */
	case 0x0f: /* fences */
	case 0x23: /* stores */
	case 0x27:
	case 0x43: /* fused multiplications */
	case 0x47:
	case 0x4b:
	case 0x4f:
	case 0x77: /* vector cryptography */
		return INSTRUCTION(OTHER);
	case 0x53: /* comparisons, conversions and moves */
		return function == 0x14 || function == 0x18 || function == 0x1c ?
			       writes :
			       INSTRUCTION(OTHER);
	case 0x57: /* vsetvl and its like, vmv.x.s, vcpop and vfirst */
		return minor == 7 || (minor == 2 && bits >> 26 == 0x10) ? writes :
									  INSTRUCTION(OTHER);
	case 0x73:
		if (bits == ECALL)
			return INSTRUCTION(OTHER, .rd = OP_RISCV_A0);
		return minor && bits != 0xc0001073 /* unimp */ ? writes : INSTRUCTION(TRAP);
	default:
		return INSTRUCTION(TRAP);
	}
}

static struct op_riscv_instruction decode_full_size(uint32_t bits)
{
	uint8_t rd = register_at(bits, 7), rs1 = register_at(bits, 15), rs2 = register_at(bits, 20);
	int32_t low = op_signed_field(bits >> 20, 12), high = (int32_t)(bits & 0xfffff000);
	uint32_t stored = field(bits, 31, 25, 5) | field(bits, 11, 7, 0);
	uint32_t branch = field(bits, 31, 31, 12) | field(bits, 30, 25, 5) | field(bits, 11, 8, 1) |
			  field(bits, 7, 7, 11);
	uint32_t jump = field(bits, 31, 31, 20) | field(bits, 30, 21, 1) | field(bits, 20, 20, 11) |
			field(bits, 19, 12, 12);

	switch (bits & 0x7f) {
	case 0x17:
		return INSTRUCTION(AUIPC, .rd = rd, .immediate = high);
	case 0x37: /* lui */
		return INSTRUCTION(ADD, .rd = rd, .immediate = high);
	case 0x63:
		return INSTRUCTION(BRANCH, .immediate = op_signed_field(branch, 13));
	case 0x6f:
		return INSTRUCTION(JAL, .rd = rd, .immediate = op_signed_field(jump, 21));
	default:
		break;
	}
	switch (bits & 0x707f) {
	case 0x0013: /* addi */
		return INSTRUCTION(ADD, .rd = rd, .rs1 = rs1, .immediate = low);
	case 0x0033:
		return bits >> 25 ? decode_other(bits) :
				    INSTRUCTION(ADD, .rd = rd, .rs1 = rs1, .rs2 = rs2);
	case 0x0067:
		return INSTRUCTION(JALR, .rd = rd, .rs1 = rs1, .immediate = low);
	case 0x3003:
		return INSTRUCTION(LOAD, .rd = rd, .rs1 = rs1, .immediate = low);
	case 0x3023:
		return INSTRUCTION(STORE, .rs1 = rs1, .rs2 = rs2,
				   .immediate = op_signed_field(stored, 12));
	default:
		return decode_other(bits);
	}
}

struct op_riscv_instruction op_riscv_decode(uint32_t bits)
{
	static struct op_riscv_instruction (*const quadrants[])(uint32_t) = {
		decode_quadrant_0, decode_quadrant_1, decode_quadrant_2, decode_full_size
	};
	bool is_compressed = (bits & 3) != 3;
	struct op_riscv_instruction decoded =
		quadrants[bits & 3](is_compressed ? bits & 0xffff : bits);

	decoded.size = is_compressed ? 2 : 4;
	return decoded;
}
